"""The small names that scripts written for CUDA or for PyTorch's compilers use."""

import time

import pytest

import wgpu_tensor as torch


def test_events_time_what_lies_between_them(gpu):
    first, second = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    before = time.perf_counter()
    first.record()
    with pytest.raises(ValueError, match="recorded"):
        first.elapsed_time(second)
    time.sleep(0.01)
    second.record()
    assert 10 <= first.elapsed_time(second) <= 1000 * (time.perf_counter() - before)


def test_the_gpus_random_state_is_restored(gpu):
    states = torch.cuda.get_rng_state_all()
    drawn = torch.rand(3, device="cpu").tolist()
    torch.cuda.set_rng_state_all(states)
    assert torch.rand(3, device="cpu").tolist() == drawn


@pytest.mark.parametrize("enabled", [True, False])
def test_a_forked_stream_goes_back(enabled):
    with torch.random.fork_rng(enabled=enabled):
        drawn = torch.rand(3, device="cpu").tolist()
    assert (torch.rand(3, device="cpu").tolist() == drawn) == enabled


def test_a_disabled_function_runs_at_every_call(gpu):
    calls = []
    note = torch.compiler.disable(calls.append)
    step = torch.compile(lambda x: note(1) or x + 1)
    with pytest.warns(RuntimeWarning, match="compiler.disable"):
        assert [step(torch.ones(1)).item() for _ in range(5)] == [2] * 5
    assert len(calls) == 5


def test_every_name_for_the_gpu_means_the_same_one(gpu):
    assert torch.ones(1, device=torch.accelerator.current_accelerator()).device == gpu.device
    assert torch.accelerator.current_device_index() == gpu.device.index
    assert torch.mps.current_allocated_memory() == torch.webgpu.memory_allocated()


def test_what_cannot_work_says_so():
    with pytest.raises(AttributeError, match="not implemented"):
        torch.jit.trace  # noqa: B018
