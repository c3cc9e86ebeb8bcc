"""Declares the buffers and parameters of a shader that sees whole buffers, as a user's own does."""

from __future__ import annotations

from collections.abc import Sequence

from ...._graph.primitives import Custom
from . import wgsl
from .interface import TYPES
from .ir import Binding, Constant, Group, Launch, Parameter, Value
from .shader import grid_of
from .tuning import Tuning, ceil_div


def lower(group: Group, tuning: Tuning) -> list[Launch]:
    result = group.outputs[0]
    assert isinstance(result.primitive, Custom)
    return _declared(result, result.primitive.source, result.primitive.operand_names, result.attrs, tuning)


def lower_reinterpret(group: Group, tuning: Tuning) -> list[Launch]:
    result = group.outputs[0]
    per_word = 4 // result.dtype.itemsize
    prelude = (
        f"alias Word = {result.dtype._kind};\nconst THREADS = {tuning.threads}u;\nconst WIDTH = {per_word}u;"
    )
    source = "\n".join([wgsl.read_shader("reinterpret"), wgsl.read_shader("elementwise"), prelude])
    grid = grid_of(ceil_div(result.size, per_word * tuning.threads))
    return _declared(result, source, ("source", "first_word"), grid, tuning)


def _declared(
    result: Value, source: str, names: Sequence[str], grid: tuple[int, int, int] | None, tuning: Tuning
) -> list[Launch]:
    """With no `grid`, the source has only `element`, which a thread calls for each element of the result."""
    launch = Launch("custom", "", grid or grid_of(ceil_div(result.size, tuning.threads)), 64 * result.size)
    fields = ["size: u32"]
    launch.words.append(result.size)
    lines = [source]

    def bind(name: str, binding: Binding) -> None:
        assert binding.value is not None
        launch.bindings.append(binding)
        space = "storage, read_write" if binding.writable else "storage, read"
        element = TYPES[binding.value.dtype._kind]
        lines.append(f"@group(0) @binding({len(launch.bindings)}) var<{space}> {name}: array<{element}>;")

    for name, operand in zip(names, result.operands, strict=True):
        if isinstance(operand, Constant):
            floating = operand.type is float
            fields.append(f"{name}: {'f32' if floating else 'i32'}")
            launch.words.append(Parameter(floating, operand.position if floating else 2 * operand.position))
        else:
            bind(name, Binding(operand.value, None, False))
    bind("result", Binding(result, None, True))
    launch.words.append(0)
    lines.append(f"struct Params {{ {', '.join(fields)}, unseen_zero: u32 }}")
    lines.append("fn unseen_zero() -> u32 { return params.unseen_zero; }")
    lines.append("@group(0) @binding(0) var<uniform> params: Params;")
    if grid is None:
        lines.append(wgsl.read_shader("elementwise"))
        lines.append(f"const THREADS = {tuning.threads}u;\nconst WIDTH = 1u;")
        lines.append("fn compute(i: u32) { result[i] = element(i); }")
    launch.source = wgsl.link("\n".join(lines))
    return [launch]
