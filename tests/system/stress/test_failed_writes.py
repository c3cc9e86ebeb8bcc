"""A flush that fails leaves the tensors that it was to write as they were."""

import copy
import itertools
import threading

import pytest
from support.device_helpers import refusing_buffers

import wgpu_tensor as torch
from wgpu_tensor import nn, optim, webgpu
from wgpu_tensor._executors.webgpu import executor

LARGE = 5000


@pytest.fixture
def refusing(gpu):
    """Within it, the pool refuses the sizes for which a function is true."""
    webgpu.synchronize()

    def within(refuses=lambda size: size >= 4 * LARGE):
        return refusing_buffers(gpu.gpu.pool, refuses)

    return within


def doomed():
    """Four numbers that cannot be computed without a large buffer."""
    return torch.arange(float(LARGE)).cumsum(0).cumsum(0)[:4]


def fail(refusing):
    with refusing(), pytest.raises(torch.OutOfMemoryError):
        webgpu.synchronize()
    webgpu.synchronize()


WRITES = {
    "whole": lambda x: x.add_(doomed()),
    "copy": lambda x: x.copy_(doomed()),
    "part": lambda x: x[1:3].copy_(doomed()[:2]),
    "scatter": lambda x: x.index_add_(0, torch.arange(4), doomed()),
    "chain": lambda x: x.add_(doomed()).mul_(2)[0].fill_(7),
}


@pytest.mark.parametrize("is_computed", [True, False])
@pytest.mark.parametrize("name", WRITES)
def test_a_failed_write_leaves_the_last_good_value(name, is_computed, refusing):
    x = torch.arange(4.0)
    if is_computed:
        webgpu.synchronize()
    view = x[2:]
    x[3] = 9
    x += 1
    WRITES[name](x)
    fail(refusing)
    assert (x.tolist(), view.tolist()) == ([1, 2, 3, 10], [3, 10])


def test_writes_that_do_not_depend_on_the_failure_stand(refusing):
    replaced, other = torch.zeros(4), torch.zeros(4)
    lost = doomed()
    replaced.add_(lost).fill_(3)
    other += 1
    fail(refusing)
    assert (replaced.tolist(), other.tolist()) == ([3] * 4, [1] * 4)


def test_a_write_of_a_lost_result_raises_and_changes_nothing(refusing):
    x, lost = torch.ones(4), doomed()
    fail(refusing)
    x += lost
    fail(refusing)
    assert x.tolist() == [1] * 4


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64])
def test_a_fill_needs_no_second_buffer_and_outlasts_a_failure(dtype, refusing):
    x = torch.arange(4 * LARGE).to(dtype)
    webgpu.synchronize()
    before = webgpu.memory_allocated()
    webgpu.reset_peak_memory_stats()
    x.zero_()
    webgpu.synchronize()
    assert webgpu.max_memory_allocated() == before
    x.fill_(3).add_(1)
    fail(refusing)
    assert set(x.tolist()) == {3}


def test_state_that_found_no_room_in_the_first_step_starts_at_zero(refusing):
    param = torch.ones(LARGE, requires_grad=True)
    param.sum().backward()
    optimizer = optim.Adam([param], lr=0.5)
    with refusing(), pytest.raises(torch.OutOfMemoryError):
        optimizer.step()
    optimizer.step()
    torch.testing.assert_close(param.detach(), torch.full((LARGE,), 0.5))


RESULTS = {
    "cat": lambda x: torch.cat([x, doomed()]),
    "pad": lambda x: nn.functional.pad(doomed(), (1, 1)),
    "index_add": lambda x: x.index_add(0, torch.arange(4), doomed()),
    "half index_add": lambda x: x.half().index_add(0, torch.arange(4), doomed().half()),
    "index_put": lambda x: x.index_put((torch.arange(4),), doomed()),
    "slice_scatter": lambda x: x.slice_scatter(doomed()[:2], 0, 0, 2),
    "diag": lambda x: doomed().diag(),
    "empty": lambda x: torch.empty(4).copy_(doomed()),
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_that_is_built_by_writes_is_lost_and_not_half_made(name, refusing):
    result = RESULTS[name](torch.ones(4))
    fail(refusing)
    with pytest.raises(torch.OutOfMemoryError):
        result.tolist()


def test_a_thread_hears_that_another_threads_flush_dropped_its_write(refusing):
    x = torch.ones(4)
    x += doomed()
    thread = threading.Thread(target=fail, args=(refusing,))
    thread.start()
    thread.join()
    with pytest.raises(torch.OutOfMemoryError):
        x.tolist()
    assert x.tolist() == [1] * 4


def test_a_failed_backward_pass_adds_to_no_gradient(refusing):
    old, new, starved = (torch.ones(4, requires_grad=True) for _ in range(3))
    (old + starved).sum().backward()
    with refusing(), pytest.raises(torch.OutOfMemoryError):
        (old + new + starved * doomed()).sum().backward()
    (old + new + starved).sum().backward()
    assert [each.grad.tolist() for each in (old, new, starved)] == [[2] * 4, [1] * 4, [2] * 4]


class Training:
    def __init__(self, model, wrap):
        self.model = copy.deepcopy(model)
        self.optimizer = optim.Adam(self.model.parameters(), lr=0.1)
        self.step = wrap(self._step)

    def _step(self, x):
        self.optimizer.zero_grad()
        loss = self.model(x).square().mean()
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def numbers(self):
        state = [each for own in self.optimizer.state.values() for each in own.values()]
        tensors = [*self.model.parameters(), *state, self.model[1].running_mean, self.model[1].running_var]
        return [each.tolist() for each in tensors]


def network():
    return nn.Sequential(nn.Linear(4, 8, bias=False), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 1))


@pytest.mark.parametrize("steps_before", [0, 4])
@pytest.mark.parametrize("wrap", [lambda step: step, torch.compile], ids=["eager", "compiled"])
def test_training_goes_on_as_if_an_oversize_batch_had_not_come(wrap, steps_before, refusing):
    model, x = network(), torch.randn(8, 4)
    hurt, spared = Training(model, wrap), Training(model, wrap)
    for run in (hurt, spared) * steps_before:
        run.step(x)
    with refusing(), pytest.raises(torch.OutOfMemoryError):
        hurt.step(torch.randn(LARGE, 4))
    for run in (hurt, spared):
        run.step(x)
    torch.testing.assert_close(hurt.numbers(), spared.numbers(), rtol=1e-4, atol=1e-5)


def from_the(number):
    numbers = itertools.count()
    return lambda size: next(numbers) >= number


@pytest.mark.parametrize("number", [0, 3, 10, 25])
def test_a_step_that_runs_out_of_memory_midway_is_not_applied(number, refusing):
    run = Training(network(), lambda step: step)
    run.step(torch.randn(8, 4))
    before, plans = run.numbers(), itertools.count()
    refuses = from_the(number)
    with refusing(lambda size: not next(plans) or refuses(size)), pytest.raises(torch.OutOfMemoryError):
        run.optimizer.step()
    assert run.numbers() == before


def test_a_replay_that_is_refused_changes_nothing(refusing):
    run, x = Training(network(), torch.compile), torch.randn(8, 4)
    for _ in range(5):
        run.step(x)
    before = run.numbers()
    with refusing(from_the(5)), pytest.raises(torch.OutOfMemoryError):
        run.step(x)
    assert run.numbers() == before


@pytest.mark.parametrize("refused", ["create_buffer", "create_bind_group", "write"])
def test_a_replay_is_refused_before_it_takes_over_a_buffer(refused, gpu, monkeypatch):
    cache, param = torch.arange(4.0), torch.zeros(1, requires_grad=True)
    param.grad = torch.ones(1)
    optimizer = optim.SGD([param], lr=1)

    @torch.compile
    def step():
        cache[0] += 1
        optimizer.step()
        return cache.cumsum(0)

    def refuse(*arguments):
        raise torch.OutOfMemoryError("The device is full.")

    for _ in range(4):
        step()
    webgpu.synchronize()
    webgpu.empty_cache()
    with monkeypatch.context() as patch, pytest.raises(torch.OutOfMemoryError):
        patch.setattr(gpu.gpu.backend, refused, refuse)
        step()
    assert (cache.tolist(), param.item()) == ([4, 1, 2, 3], -4)


def test_a_traced_call_writes_all_or_nothing(refusing):
    cache = torch.arange(4.0)

    @torch.compile
    def step():
        cache[0] = 5
        return doomed()

    with refusing(), pytest.raises(torch.OutOfMemoryError):
        step()
    assert cache.tolist() == [0, 1, 2, 3]


def test_the_error_says_if_an_earlier_flush_applied_part_of_a_step(refusing, monkeypatch):
    params = [torch.ones(size, requires_grad=True) for size in (*[4] * 20, LARGE)]
    sum(each.sum() for each in params).backward()
    monkeypatch.setattr(executor, "_SOFT_NODE_LIMIT", 8)
    monkeypatch.setattr(executor, "_HARD_NODE_LIMIT", 8)
    with refusing(), pytest.raises(torch.OutOfMemoryError) as raised:
        optim.SGD(params, lr=1).step()
    assert "those remain" in raised.value.__notes__[0]
    assert (params[0][0].item(), params[-1][0].item()) == (0, 1)
