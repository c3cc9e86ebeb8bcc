"""A lost device, a failed submit, a hung wait, and work that a watchdog would stop."""

import math
from dataclasses import replace

import numpy as np
import pytest
import wgpu
from support.child_process import printed_by

import wgpu_tensor as torch
from wgpu_tensor._conformance.variants import reconfigured
from wgpu_tensor._executors.webgpu.planner import plan
from wgpu_tensor._runtime.native.wgpu_internals import Encoder

AFTERWARDS = """
for action in (x.tolist, (x + 1).tolist, x.cumsum(0).tolist, torch.webgpu.synchronize):
    print(error_of(action))
leaf = torch.ones(2, device="cpu", requires_grad=True)
pending = x * 2
(leaf * 3).sum().backward()
print(leaf.grad.tolist())
"""


@pytest.mark.parametrize("first", ["x.tolist", "(x + 1).tolist", "x.sin().tolist"])
def test_a_lost_device_raises_at_every_use_and_the_cpu_goes_on(first):
    *errors, on_cpu = printed_by(
        f"""
import logging
logging.disable()
x = torch.arange(4.0)
x.tolist(), (x + 1).tolist()
gpu.backend._device.destroy()
print(error_of({first}))
{AFTERWARDS}"""
    )
    assert len(errors) == 5 and all("DeviceLostError: The GPU device was lost" in each for each in errors)
    assert on_cpu == "[3.0, 3.0]"


def test_work_that_the_driver_drops_is_an_error_and_not_a_stale_number():
    *errors, on_cpu = printed_by(
        f"""
x = torch.arange(4.0)
x.tolist()
queue = gpu.backend._queue._raw
submit = queue.submit
queue.submit = lambda commands: submit([])
x += 1
torch.webgpu.memory_allocated()
del queue.submit
{AFTERWARDS}"""
    )
    assert len(errors) == 4 and all("DeviceLostError" in each and "dropped" in each for each in errors)
    assert on_cpu == "[3.0, 3.0]"


def test_a_hung_wait_times_out_and_the_result_can_be_read_later():
    # A hung GPU, as we see one: polling brings nothing.
    lines = printed_by(
        """
import asyncio
x = torch.arange(3.0) * 2
torch.webgpu.memory_allocated()
queue = gpu.backend._queue._raw
for read in (x.tolist, lambda: asyncio.run(x.numpy_async())):
    queue.poll = lambda: None
    print(error_of(read))
    later = x + 1
    print(error_of(later.tolist))
    del queue.poll
    while error_of(gpu.backend.check):
        time.sleep(0.01)
    gpu.backend._queue._timeout = 60
    print(later.tolist())
    gpu.backend._queue._timeout = 0.2
""",
        WGPU_TENSOR_TIMEOUT="0.2",
    )
    assert len(lines) == 6
    for first, second, values in (lines[:3], lines[3:]):
        assert first.startswith("TimeoutError: The GPU did not finish its work within 0.2 seconds")
        assert second.startswith("TimeoutError: The GPU has still not finished")
        assert values == "[1.0, 3.0, 5.0]"


def test_a_timeout_that_is_no_number_is_refused(gpu, monkeypatch):
    monkeypatch.setenv("WGPU_TENSOR_TIMEOUT", "soon")
    with pytest.raises(ValueError, match="WGPU_TENSOR_TIMEOUT='soon'"):
        gpu.gpu.adapter.open(gpu.gpu.limits)


@pytest.fixture
def fail_submits(gpu, monkeypatch):
    """Makes wgpu refuse the submits, counted from now, for which a function is true."""
    finish = Encoder.finish

    def start(fails):
        torch.webgpu.synchronize()
        numbers = iter(range(10_000))

        def refusing(encoder):
            if fails(next(numbers)):
                raise wgpu.GPUValidationError("The encoder is invalid")
            return finish(encoder)

        monkeypatch.setattr(Encoder, "finish", refusing)

    return start


def test_a_failed_submit_spoils_only_its_results(fail_submits):
    x = torch.arange(3.0)
    fail_submits(lambda number: number < 2)
    spoiled = x + 1
    for _ in range(2):
        with pytest.raises(RuntimeError, match="WebGPU refused a command: The encoder is invalid"):
            spoiled.tolist()
    assert (x + 2).tolist() == [2, 3, 4]


def test_a_write_whose_submit_failed_once_is_made_once(fail_submits):
    x = torch.arange(3.0)
    fail_submits(lambda number: number == 0)
    x[1:] += 10
    assert x.tolist() == [0, 11, 12]


def test_a_plan_that_failed_halfway_does_not_write_twice(gpu, fail_submits, monkeypatch):
    monkeypatch.setattr(plan, "_WORK_PER_SUBMIT", 1)
    with reconfigured(gpu):
        x, index, one = torch.arange(3.0), torch.arange(1), torch.arange(1.0, 2.0)
        fail_submits(lambda number: number == 1)
        x.index_add_(0, index, one)
        with pytest.raises(RuntimeError, match="failed halfway"):
            x.cumsum(0).tolist()
        assert (one + 1).tolist() == [2]


LONG_WORK = {
    "matmul": lambda x: x @ x.T,
    "elementwise": lambda x: (x * 2).tanh(),
    "sum": lambda x: x.sum(1),
    "softmax": lambda x: x.softmax(1),
    "sort": lambda x: x.sort(1).values,
    "index_add": lambda x: torch.zeros_like(x).index_add(0, torch.arange(300, device=x.device) % 7, x),
    "conv2d": lambda x: torch.nn.functional.conv2d(x.view(2, 6, 50, 50), x[:8, :54].view(8, 6, 3, 3)),
    "attention": lambda x: torch.nn.functional.scaled_dot_product_attention(*[x.view(15, 100, 20)] * 3),
}


@pytest.mark.parametrize("name", LONG_WORK)
def test_long_kernels_are_cut_into_short_dispatches_and_submits(name, gpu, kernel_variants, monkeypatch):
    x = torch.tensor(np.random.default_rng(0).standard_normal((300, 100), np.float32))
    whole = LONG_WORK[name](x).numpy()
    monkeypatch.setattr(plan, "_WORK_PER_SUBMIT", 20_000)
    with reconfigured(gpu, replace(gpu.tuning, dispatch_work=20_000)):
        before = torch.webgpu.stats()
        cut = LONG_WORK[name](x).numpy()
    assert torch.webgpu.stats()["submits"] - before["submits"] >= 4
    np.testing.assert_allclose(cut, whole, rtol=0, atol=1e-5 if name == "index_add" else 0)


def test_no_dispatch_of_a_huge_product_is_over_the_budget(gpu, monkeypatch):
    planned = []
    with reconfigured(gpu), monkeypatch.context() as patch:
        a = torch.empty(4096, 8192)
        gpu.flush()
        patch.setattr(gpu.gpu, "submit", lambda commands, labels: planned.extend(labels))  # too slow to run
        product = a @ a.T
        gpu.flush()
    works = [each.launch.work for each in planned]
    assert sum(works) == pytest.approx(product.numel() * 8192)
    assert max(works) < 1.01 * gpu.tuning.dispatch_work
    assert all(math.prod(each.launch.grid) >= 64 for each in planned)
