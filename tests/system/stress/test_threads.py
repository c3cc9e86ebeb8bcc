import asyncio
import copy
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import wgpu_tensor as torch

THREADS = 8


@pytest.fixture
def in_threads():
    """Maps a function over thread numbers, with switches as frequent as Python allows."""
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(THREADS) as pool:
        yield lambda work: list(pool.map(work, range(THREADS)))
    sys.setswitchinterval(before)


def test_threads_compute_write_and_read_at_once(device, in_threads):
    shared = torch.arange(8.0)

    def work(number):
        own, totals = torch.zeros(8), []
        for step in range(40):
            own[step % 8] += number
            totals.append((own + shared).sum().item())
        return totals

    assert in_threads(work) == [[28 + number * step for step in range(1, 41)] for number in range(THREADS)]


def test_threads_run_backward_and_transforms_at_once(device, in_threads):
    def work(number):
        x = torch.full((3,), float(number), requires_grad=True)
        for _ in range(10):
            (x * x).sum().backward()
        return x.grad.tolist(), torch.func.vmap(torch.func.grad(torch.square))(x.detach()).tolist()

    assert in_threads(work) == [([20 * number] * 3, [2 * number] * 3) for number in range(THREADS)]


def test_threads_share_a_compiled_function(gpu, in_threads):
    compiled = torch.compile(lambda x: (x * 2).sum())

    def work(number):
        return [compiled(torch.tensor([float(number), step])).item() for step in range(20)]

    assert in_threads(work) == [[2 * (number + step) for step in range(20)] for number in range(THREADS)]


def small_model():
    return torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))


def test_threads_infer_and_train_at_once_as_they_would_alone(gpu, in_threads):
    torch.manual_seed(0)
    shared, inputs = small_model(), torch.randn(THREADS, 16, 8)

    def infer(x):
        with torch.no_grad():
            return [shared(x * step).sum().item() for step in range(12)]

    def train(x, compiled):
        model = copy.deepcopy(shared)
        optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

        def step():
            optimizer.zero_grad()
            loss = (model(x) - 1).square().mean()
            loss.backward()
            optimizer.step()
            return loss.detach()

        run = torch.compile(step, disable=not compiled)
        return [run().item() for _ in range(8)]

    def work(number):
        return infer(inputs[number]) if number % 2 else train(inputs[number], compiled=number == 0)

    for together, alone in zip(in_threads(work), map(work, range(THREADS)), strict=True):
        assert together == pytest.approx(alone, rel=1e-4, abs=1e-5)


def test_threads_fill_their_own_rows_of_one_tensor(device, in_threads):
    table = torch.zeros(THREADS, 4)

    def work(number):
        seen = []
        for _ in range(25):
            table[number] += number
            seen.append(table[number, 0].item())
        return seen

    assert in_threads(work) == [[number * step for step in range(1, 26)] for number in range(THREADS)]


def test_threads_accumulate_into_one_gradient(device, in_threads):
    weight = torch.ones(3, requires_grad=True)
    in_threads(lambda number: [(weight * 2).sum().backward() for _ in range(20)])
    assert weight.grad.tolist() == [40 * THREADS] * 3


def test_threads_never_draw_the_same_numbers(device, in_threads):
    torch.manual_seed(0)
    draws = in_threads(lambda number: [tuple(torch.rand(4).tolist()) for _ in range(25)])
    assert len({draw for own in draws for draw in own}) == 25 * THREADS


def gathered(index):
    return torch.arange(4).gather(0, index)


def scattered(index):
    return torch.zeros(4).scatter(0, index, 1.0)


def divided(index):
    return 12 // (index - 9)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("function", [gathered, scattered, divided])
def test_a_fault_reaches_its_own_thread_when_another_finds_it_first(gpu, function, compiled):
    run = torch.compile(function, disable=not compiled)
    with ThreadPoolExecutor(1) as worker:
        for _ in range(4):  # the last calls are replays
            result = worker.submit(run, torch.ones(1, dtype=torch.int64) + 8).result()
            with pytest.raises((IndexError, RuntimeError), match="since the last read-back"):
                torch.webgpu.synchronize()
            with pytest.raises((IndexError, RuntimeError), match="since the last read-back"):
                worker.submit(result.tolist).result()
            assert worker.submit(lambda: torch.ones(3).sum().item()).result() == 3


def test_a_fault_spares_a_thread_whose_checks_have_passed(gpu):
    with ThreadPoolExecutor(1) as worker:
        result = worker.submit(gathered, torch.ones(1, dtype=torch.int64) + 1).result()
        torch.webgpu.synchronize()
        with pytest.raises(IndexError):
            gathered(torch.ones(1, dtype=torch.int64) + 8).tolist()
        assert worker.submit(result.tolist).result() == [2]


def test_no_thread_takes_a_clamped_value_for_a_result(gpu, in_threads):
    def work(number):
        errors = 0
        for _ in range(30):
            try:
                gathered(torch.ones(1, dtype=torch.int64) + 8).tolist()
            except IndexError:
                errors += 1
        return errors

    assert in_threads(work) == [30] * THREADS
    assert torch.ones(3).sum().item() == 3


def test_grad_mode_belongs_to_its_thread(in_threads):
    barrier = threading.Barrier(THREADS, timeout=60)

    def work(number):
        with torch.set_grad_enabled(number % 2 == 0):
            barrier.wait()
            enabled = torch.is_grad_enabled()
            barrier.wait()
        return enabled

    assert in_threads(work) == [True, False] * (THREADS // 2)


def test_grad_mode_belongs_to_its_task(device):
    async def work(enabled):
        with torch.set_grad_enabled(enabled):
            await torch.ones(1).numpy_async()
            await asyncio.sleep(0)
            return torch.is_grad_enabled()

    async def both():
        return await asyncio.gather(work(False), work(True))

    assert asyncio.run(both()) == [False, True]


@pytest.mark.parametrize(
    "use", [lambda weight: weight, lambda weight: weight + 0, torch.compile(torch.clone)]
)
def test_another_thread_may_use_a_tensor_that_a_trace_has_written(gpu, use):
    weight = torch.ones(4)
    for _ in range(4):
        use(weight)
    with ThreadPoolExecutor(1) as worker:

        def step():
            weight.mul_(2)
            seen = worker.submit(lambda: use(weight).tolist()).result()
            return seen, weight.add_(1).tolist()

        with pytest.warns(RuntimeWarning):
            compiled = torch.compile(step)
            assert [compiled() for _ in range(3)] == [([k] * 4, [k + 1] * 4) for k in (2, 6, 14)]
