import asyncio
from unittest.mock import Mock

import pytest
from pyodide.code import run_js
from pyodide.ffi import run_sync
from support.device_helpers import add_constant, download, shared_gpu, upload

from wgpu_tensor._runtime import adapters, browser
from wgpu_tensor._runtime.backend import Copy, Limits, OutOfMemoryError
from wgpu_tensor._runtime.gpu import Gpu


@pytest.fixture
def gpu():
    return shared_gpu()


@pytest.fixture
def spare_gpu():
    """A device of its own, for a test that spoils it."""
    (adapter,) = run_sync(browser.discover(adapters.limits_to_request))
    return Gpu(adapter)


def without_blocking(function):
    """Calls it as an event handler would."""
    return run_js("(f) => f()")(function)


def test_the_adapter_is_described(gpu):
    assert gpu.adapter.backend == "WebGPU"
    assert gpu.adapter.limits.buffer_bytes >= Limits().buffer_bytes
    if "swiftshader" in gpu.adapter.name.lower():
        assert gpu.adapter.kind == "software"


def test_a_refused_command_raises_at_the_next_read_only(gpu):
    first, second = upload(gpu, [1]), upload(gpu, [2])
    earlier = gpu.start_download(first, 0, 4)
    gpu.submit([Copy(first.handle, second.handle, 1 << 20)])
    with pytest.raises(RuntimeError, match="WebGPU refused a command"):
        download(gpu, second, 1)
    assert earlier.wait()[1][0] == 1
    assert download(gpu, second, 1) == [2]


def test_a_read_that_cannot_block_names_the_way_out_and_loses_no_error(gpu):
    first, second = upload(gpu, [1]), upload(gpu, [2])
    gpu.submit([Copy(first.handle, second.handle, 1 << 20)])
    with pytest.raises(RuntimeError, match=r"webgpu\.start\(\).*numpy_async\(\)"):
        without_blocking(lambda: download(gpu, first, 1))
    with pytest.raises(RuntimeError, match="WebGPU refused a command"):
        download(gpu, first, 1)


def test_running_out_of_memory_raises_and_is_survived(spare_gpu):
    gpu = spare_gpu
    # Filling a software adapter would fill the machine, so its device is made to report one refusal.
    run_js("""(device) => {
        device.popErrorScope = () => {
            delete device.popErrorScope;
            return device.popErrorScope().then(() => new GPUOutOfMemoryError("full"));
        };
    }""")(gpu.backend._script.device)
    refused = gpu.pool.allocate(1 << 20)
    with pytest.raises(OutOfMemoryError, match="1,048,576 bytes"):
        download(gpu, refused, 1)
    del refused
    gpu.pool.collect()
    gpu.pool.trim(0)
    assert download(gpu, upload(gpu, [7]), 1) == [7]


def test_a_lost_device_raises_at_every_read(spare_gpu):
    buffer = upload(spare_gpu, [1])
    spare_gpu.backend._script.device.destroy()
    for _ in range(2):
        with pytest.raises(RuntimeError, match="device was lost"):
            download(spare_gpu, buffer, 1)


def test_tasks_that_block_and_tasks_that_await_each_get_their_own_data(gpu):
    async def count_from(start):
        buffer = upload(gpu, [start])
        commands = [add_constant(gpu, buffer, 1)]
        seen = []
        for _ in range(4):
            gpu.submit(commands)
            read = gpu.start_download(buffer, 0, 4)
            _, data = read.wait() if start % 20 else await read.wait_async()
            seen.append(data[0])
        return seen

    starts = range(0, 60, 10)
    results = run_sync(asyncio.gather(*map(count_from, starts)))
    assert results == [list(range(start + 1, start + 5)) for start in starts]


def test_dropped_handles_leave_the_table(spare_gpu):
    gpu = spare_gpu
    buffer = upload(gpu, [0])
    for _ in range(300):
        gpu.submit([add_constant(gpu, buffer, 1)])
    assert download(gpu, buffer, 1) == [300]
    assert gpu.backend._script.table.length < 12


def test_an_unused_bind_group_of_a_destroyed_buffer_is_harmless(gpu):
    buffer = upload(gpu, [0] * 1000)
    add_constant(gpu, buffer, 1)
    del buffer
    gpu.pool.collect()
    gpu.pool.trim(0)
    other = upload(gpu, [3])
    gpu.submit([add_constant(gpu, other, 1)])
    assert download(gpu, other, 1) == [4]


def test_a_list_of_dispatches_crosses_into_javascript_once(gpu, monkeypatch):
    buffers = [upload(gpu, [0]) for _ in range(50)]
    commands = [add_constant(gpu, buffer, 1) for buffer in buffers] * 40
    crossing = Mock(wraps=gpu.backend._submit)
    monkeypatch.setattr(gpu.backend, "_submit", crossing)
    gpu.submit(commands)
    assert crossing.call_count == 1
    assert download(gpu, buffers[0], 1) == [40]


def test_work_keeps_its_order_behind_a_slow_compile(spare_gpu):
    gpu = spare_gpu
    run_js("""(device) => {
        const create = device.createComputePipelineAsync.bind(device);
        const pause = () => new Promise((resolve) => setTimeout(resolve, 100));
        device.createComputePipelineAsync = (descriptor) => pause().then(() => create(descriptor));
    }""")(gpu.backend._script.device)
    buffer = upload(gpu, [1])
    gpu.submit([add_constant(gpu, buffer, 10)])
    first = gpu.start_download(buffer, 0, 4)
    gpu.upload(buffer, memoryview(bytes([50, 0, 0, 0])))
    gpu.submit([add_constant(gpu, buffer, 7)])
    assert (download(gpu, buffer, 1), first.wait()[1][0]) == ([57], 11)


def test_a_wait_times_out_and_the_result_can_be_read_later(spare_gpu):
    gpu, buffer = spare_gpu, upload(spare_gpu, [4])
    gpu.backend._timeout = 0.05
    run_js("(backend) => backend.waitFor(new Promise((resolve) => setTimeout(resolve, 300)))")(
        gpu.backend._script
    )
    with pytest.raises(TimeoutError, match=r"within 0\.05 seconds"):
        download(gpu, buffer, 1)
    gpu.backend._timeout = None
    assert download(gpu, buffer, 1) == [4]


def test_a_loop_that_never_reads_waits_for_the_device(spare_gpu):
    gpu, buffer = spare_gpu, upload(spare_gpu, [0])
    finished = run_js("""({ queue }) => {
        const [submit, count] = [queue.submit.bind(queue), { value: 0 }];
        queue.submit = (buffers) => (submit(buffers), queue.onSubmittedWorkDone().then(() => count.value++));
        return count;
    }""")(gpu.backend._script.device)
    commands = [add_constant(gpu, buffer, 1)]
    for _ in range(200):
        gpu.get_ready()
        gpu.submit(commands)
    assert finished.value >= 200 - 64
