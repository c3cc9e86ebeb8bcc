"""Each test here starts a browser and runs tests, or a script, inside it."""

import numpy as np


def test_portable_suite(pyodide):
    pyodide.run_pytest("portable")


def test_backend_and_sources(pyodide):
    np.arange(40 << 20, dtype=np.uint32).tofile(pyodide.folder / "weights.bin")
    pyodide.run_pytest("browser/inside", "-rP")


def test_blocking_calls_without_jspi(pyodide):
    pyodide.run_pytest("browser/inside/without_jspi.py", without=["jspi"])


def test_awaiting_works_without_jspi(pyodide):
    (pyodide.folder / "digits").write_bytes(b"0123456789")
    script = """
import js
from wgpu_tensor._runtime import adapters, gpu, sources

device = gpu.Gpu(adapters.all_adapters()[0])
source = await sources.open_source_async(f"{js.location.origin}/job/digits")
buffer = device.pool.allocate(5)
source.upload(device, buffer, 3, 5)
bytes((await device.start_download(buffer, 0, 5).wait_async())[1]).decode()
"""
    assert pyodide.run_script(script, without=["jspi"]) == "34567"


def test_a_plain_page_without_jspi_must_start_first(pyodide):
    script = """
from wgpu_tensor._runtime import adapters

try:
    adapters.all_adapters()
except RuntimeError as error:
    message = str(error)
await adapters.start()
assert len(adapters.all_adapters()) == 1
message
"""
    message = pyodide.run_script(script, without=["jspi"], in_worker=False)
    assert "await wgpu_tensor.webgpu.start()" in message


def test_a_plain_page_needs_no_start_and_tasks_share_one_device(pyodide):
    script = """
import asyncio
from wgpu_tensor._runtime import adapters, gpu

async def first_use():
    return gpu.Gpu(adapters.all_adapters()[0])

one, two = await asyncio.gather(first_use(), first_use())
assert one.backend is two.backend
buffer = one.pool.allocate(5)
one.upload(buffer, memoryview(b"hello"))
bytes(one.start_download(buffer, 0, 5).wait()[1]).decode()
"""
    assert pyodide.run_script(script, in_worker=False) == "hello"


def test_no_webgpu_means_no_adapter_and_no_waiting(pyodide):
    script = """
from wgpu_tensor._runtime import adapters

assert adapters.chosen_index() is None
await adapters.start()
adapters.DRIVER_ADVICE
"""
    assert "browser with WebGPU" in pyodide.run_script(script, without=["webgpu", "jspi"], in_worker=False)
