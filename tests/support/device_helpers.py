"""Drives the device runtime directly, below the tensor layers."""

from functools import cache
from unittest import mock

import numpy as np

from wgpu_tensor._runtime import adapters
from wgpu_tensor._runtime.backend import Dispatch, OutOfMemoryError, Range
from wgpu_tensor._runtime.gpu import Gpu

ADD_CONSTANT = """
@group(0) @binding(0) var<uniform> amount: u32;
@group(0) @binding(1) var<storage, read_write> values: array<u32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if (id.x < arrayLength(&values)) { values[id.x] += amount; }
}
"""


@cache
def shared_gpu():
    found = adapters.all_adapters()
    assert found, f"These tests need an adapter. {adapters.DRIVER_ADVICE}"
    return Gpu(found[adapters.chosen_index() or 0])


def upload(gpu, values):
    data = np.asarray(values, np.uint32)
    buffer = gpu.pool.allocate(data.nbytes)
    gpu.upload(buffer, memoryview(data).cast("B"))
    return buffer


def download(gpu, buffer, count):
    _, data = gpu.start_download(buffer, 0, 4 * count).wait()
    return np.frombuffer(data, np.uint32).tolist()


def add_constant(gpu, buffer, amount, source=ADD_CONSTANT):
    uniform = gpu.backend.create_buffer(16, uniform=True)
    gpu.backend.write(uniform, 0, memoryview(amount.to_bytes(4, "little")))
    pipeline = gpu.pipeline(source, (True,))
    ranges = [Range(uniform, 0, 16), Range(buffer.handle, 0, buffer.size)]
    return Dispatch(pipeline, gpu.backend.create_bind_group(pipeline, ranges), (-(-buffer.size // 256), 1, 1))


def refusing_buffers(pool, refuses):
    """Within this, the pool is full for each size that `refuses` is true of."""
    allocate_all = pool.allocate_all

    def scarce(orders):
        if any(refuses(size) for size, _ in orders):
            raise OutOfMemoryError("The pool is full.")
        return allocate_all(orders)

    return mock.patch.object(pool, "allocate_all", scarce)
