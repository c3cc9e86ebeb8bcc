"""Each test here starts a browser and runs tests, or a script, inside it."""

import numpy as np
import pytest


def test_portable_suite(pyodide):
    pyodide.run_pytest("system/portable")


def test_backend_and_sources(pyodide):
    np.arange(40 << 20, dtype=np.uint32).tofile(pyodide.folder / "weights.bin")
    pyodide.run_pytest("system/browser/inside", "-rP")


def test_blocking_calls_without_jspi(pyodide):
    pyodide.run_pytest("system/browser/inside/without_jspi.py", without=["jspi"])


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


@pytest.mark.long
def test_the_profiler_can_be_awaited(pyodide):
    script = """
import wgpu_tensor as torch

x = torch.ones(512, 512)
async with torch.profiler.profile() as profiler:
    y = (x @ x).softmax(1)
assert (await y.numpy_async())[0, 0] == 1 / 512
*_, product, last = profiler.events()
assert product.device_time_total > 0 and product.start < last.start
f"{product.flops} {last.name}"
"""
    assert pyodide.run_script(script, without=["jspi"]) == f"{2 * 512**3} softmax"


@pytest.mark.long
def test_the_benchmark_can_be_awaited(pyodide):
    script = """
from wgpu_tensor._benchmark import language_model, suite

language_model.SMOLLM2_135M |= {"vocab_size": 512, "hidden_size": 72, "num_hidden_layers": 1}
rows = [row async for row in suite.run(["gemv-q4_k", "decode-step"], 0.001)]
" ".join(row["wgpu_tensor"].get("error", row["name"]) for row in rows)
"""
    assert pyodide.run_script(script, without=["jspi"]) == "multiply-add copy gemv-q4_k decode-step"


def test_a_plain_page_without_jspi_must_start_first_and_await_its_reads(pyodide):
    script = """
import wgpu_tensor as torch

def error_of(action):
    try:
        action()
    except RuntimeError as error:
        return str(error)

assert "await wgpu_tensor.webgpu.start()" in error_of(lambda: torch.ones(1))
await torch.webgpu.start()
x = torch.arange(3.0, requires_grad=True)
(x * x).sum().backward()
for read in (x.grad.sum().item, x.grad.tolist, x.grad.__repr__):
    assert "await tensor.numpy_async()" in error_of(read)
f"{x.device.type} {(await x.grad.numpy_async()).tolist()}"
"""
    assert pyodide.run_script(script, without=["jspi"], in_worker=False) == "webgpu [0.0, 2.0, 4.0]"


def test_a_plain_page_needs_no_start_and_tasks_share_one_device_but_not_grad_mode(pyodide):
    script = """
import asyncio
import wgpu_tensor as torch

async def first_use(grad_enabled):
    with torch.set_grad_enabled(grad_enabled):
        x = torch.arange(3.0, requires_grad=True)
        assert x.sum().item() == 3
        return x * 2

one, two = await asyncio.gather(first_use(True), first_use(False))
assert one.requires_grad and not two.requires_grad and one._executor is two._executor
f"{one.device.type} {(one + two).tolist()}"
"""
    assert pyodide.run_script(script, in_worker=False) == "webgpu [0.0, 4.0, 8.0]"


def test_without_webgpu_numpy_serves_with_one_warning(pyodide):
    script = """
import warnings
import wgpu_tensor as torch

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    x = torch.arange(3.0) + torch.ones(3)
    await torch.webgpu.start()
(warning,) = caught
assert "browser with WebGPU" in str(warning.message) and not torch.webgpu.is_available()
f"{x.device.type} {x.tolist()}"
"""
    assert pyodide.run_script(script, without=["webgpu", "jspi"], in_worker=False) == "cpu [1.0, 2.0, 3.0]"
