"""Calls functions of `shaders/lib` on arrays, many functions to one shader."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from wgpu_tensor._executors.webgpu.kernels.wgsl import link
from wgpu_tensor._runtime.adapters import DRIVER_ADVICE, all_adapters, chosen_index
from wgpu_tensor._runtime.backend import Dispatch, Range
from wgpu_tensor._runtime.gpu import Gpu

LANES = 64


class Kind(NamedTuple):
    """How a value travels in a slot of two words, with the WGSL that reads and writes the slot."""

    dtype: type
    load: str
    store: str


KINDS = {
    "f32": Kind(np.float32, "bitcast<f32>({}.x)", "vec2(bitcast<u32>({}), 0u)"),
    "i32": Kind(np.int32, "bitcast<i32>({}.x)", "vec2(bitcast<u32>({}), 0u)"),
    "u32": Kind(np.uint32, "{}.x", "vec2({}, 0u)"),
    "i64": Kind(np.int64, "{}", "{}"),
    "bool": Kind(np.bool_, "({}.x != 0u)", "vec2(u32({}), 0u)"),
    "c64": Kind(np.complex64, "bitcast<vec2<f32>>({})", "bitcast<vec2<u32>>({})"),
}
_KIND_OF_DTYPE = {np.dtype(kind.dtype): name for name, kind in KINDS.items()}


def kind_of(values: np.ndarray) -> str:
    return _KIND_OF_DTYPE[values.dtype]


@cache
def _gpu() -> Gpu:
    index = chosen_index()
    assert index is not None, f"These tests need an adapter. {DRIVER_ADVICE}"
    return Gpu(all_adapters()[index])


def shader_source(results: Mapping[str, str], operand_kinds: Sequence[str]) -> str:
    """A kernel that passes the same operands to each function. `results` maps its name to its kind."""
    arguments = ", ".join(
        KINDS[kind].load.format(f"operands[{row}u * count + id.x]") for row, kind in enumerate(operand_kinds)
    )
    calls = "\n".join(
        f"    results[{row}u * count + id.x] = {KINDS[kind].store.format(f'{name}({arguments})')};"
        for row, (name, kind) in enumerate(results.items())
    )
    return link(f"""
@group(0) @binding(0) var<uniform> count: u32;
@group(0) @binding(1) var<storage, read> operands: array<vec2<u32>>;
@group(0) @binding(2) var<storage, read_write> results: array<vec2<u32>>;

@compute @workgroup_size({LANES})
fn main(@builtin(global_invocation_id) id: vec3<u32>) {{
    if (id.x >= count) {{
        return;
    }}
{calls}
}}""")


def evaluate(results: Mapping[str, str], operands: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """Applies each function in `results` to the operands, which are flat and of one length."""
    count = len(operands[0]) if operands else 1
    slots = np.zeros((max(len(operands), 1), count, 8), np.uint8)
    for row, values in enumerate(operands):
        slots[row, :, : values.itemsize] = np.ascontiguousarray(values).view(np.uint8).reshape(count, -1)
    source = shader_source(results, [kind_of(values) for values in operands])
    written = _run(source, slots, len(results))
    dtypes = {name: np.dtype(KINDS[kind].dtype) for name, kind in results.items()}
    return {
        name: row[:, : dtype.itemsize].copy().view(dtype).ravel()
        for row, (name, dtype) in zip(written, dtypes.items(), strict=True)
    }


def _run(source: str, slots: np.ndarray, result_rows: int) -> np.ndarray:
    gpu = _gpu()
    count = slots.shape[1]
    result_bytes = result_rows * count * 8
    with gpu.lock:
        uniform = gpu.backend.create_buffer(16, uniform=True)
        gpu.backend.write(uniform, 0, memoryview(count.to_bytes(16, "little")))
        operands = gpu.pool.allocate(slots.nbytes)
        results = gpu.pool.allocate(result_bytes)
        gpu.upload(operands, slots.ravel().data)
        pipeline = gpu.pipeline(source, (False, True))
        ranges = [Range(uniform, 0, 16), *(Range(part.handle, 0, part.size) for part in (operands, results))]
        group = gpu.backend.create_bind_group(pipeline, ranges)
        gpu.submit([Dispatch(pipeline, group, (-(-count // LANES), 1, 1))])
        download = gpu.start_download(results, 0, result_bytes)
    _, data = download.wait()
    return np.frombuffer(data, np.uint8).reshape(result_rows, count, 8)
