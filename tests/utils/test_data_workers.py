"""A DataLoader's workers: in processes of their own, and taking turns in one, as in a browser."""

import gc
import multiprocessing
import os
import pickle
import random
import signal
import time

import numpy as np
import pytest
import torch
from support.both_libraries import assert_matches_torch, work_of
from support.processes import PYTHON, RUN, needs_fork, start

import wgpu_tensor
from wgpu_tensor._executors import registry
from wgpu_tensor.utils import data
from wgpu_tensor.utils.data import _processes, dataloader


@pytest.fixture(autouse=True)
def no_process_is_left():
    before = set(multiprocessing.active_children())
    yield
    assert set(multiprocessing.active_children()) <= before


@pytest.fixture(params=[pytest.param("processes", marks=needs_fork), "in-process"])
def workers(request, monkeypatch):
    monkeypatch.setattr(dataloader, "_HAS_PROCESSES", request.param == "processes")


class Calls:
    def __init__(self, function, length=4):
        self.function, self.length = function, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.function(index)


def loader_of(function, length=4, **options):
    return data.DataLoader(Calls(function, length), None, **{"num_workers": 2} | options)


@pytest.mark.parametrize(
    "code",
    [
        "DataLoader(Counting(), 2, num_workers=2, worker_init_fn=prepare)",
        "DataLoader(Counting(), None, num_workers=2, persistent_workers=True, prefetch_factor=1)",
        "DataLoader(Uneven(), 2, num_workers=3, persistent_workers=True)",
        "DataLoader(Uneven(), 2, num_workers=2, drop_last=True)",
    ],
)
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@needs_fork  # for PyTorch's workers, if not for ours
def test_order_sharding_and_state_match_torch(code, workers):
    def program(lib):
        info = lib.utils.data.get_worker_info

        class Counting:
            gain, reads = 1, 0

            def __len__(self):
                return 7

            def __getitem__(self, index):
                self.reads += 1
                return index * self.gain, self.reads, info().id, info().num_workers, index + 0.1

        class Uneven(lib.utils.data.IterableDataset):
            def __iter__(self):
                return (100 * info().id + index for index in range((3, 9, 0)[info().id]))

        def prepare(worker):
            info().dataset.gain = 10 + worker

        loader = eval(code, vars(lib.utils.data) | locals())
        return list(loader), list(loader), info() is None

    assert_matches_torch(program, rtol=0, atol=0)


def test_each_worker_has_its_own_seeded_streams(workers):
    def draws(_):
        seed = data.get_worker_info().seed
        assert wgpu_tensor.initial_seed() == seed
        return seed, wgpu_tensor.rand((), device="cpu").item(), random.random(), np.random.rand()

    def two_epochs():
        wgpu_tensor.manual_seed(3)
        return [*loader_of(draws), *loader_of(draws)]

    outside = random.getstate()
    rows = two_epochs()
    assert rows[1][0] == rows[0][0] + 1 and rows[0][2] == random.Random(rows[0][0]).random()
    assert len({value for row in rows for value in row[1:]}) == 24
    assert rows == two_epochs()
    assert random.getstate() == outside and wgpu_tensor.initial_seed() == 3


def test_the_number_of_workers_does_not_change_the_shuffling():
    def order(count):
        wgpu_tensor.manual_seed(0)
        loader = loader_of(int, 9, shuffle=True, num_workers=count)
        return list(loader), list(loader)

    assert order(0) == order(2)


@pytest.mark.parametrize("workers", ["processes", "in-process"], indirect=True)
def test_a_persistent_loader_starts_again_after_a_break_and_can_be_pickled(workers):
    loader = loader_of(int, 9, persistent_workers=True)
    assert next(iter(loader)) == 0
    assert list(loader) == list(pickle.loads(pickle.dumps(loader))) == list(range(9))


@needs_fork
def test_gpu_tensors_are_read_on_the_cpu_and_batches_return_to_their_devices(gpu, monkeypatch):
    table = wgpu_tensor.arange(8.0).view(4, 2) * 2  # still pending
    scale = wgpu_tensor.nn.Parameter(wgpu_tensor.tensor(3.0))
    monkeypatch.setitem(globals(), "OFFSETS", wgpu_tensor.arange(4) + 100)
    unused = wgpu_tensor.ones(1 << 16) + 1
    gpu.flush()

    def sample(index):
        made = wgpu_tensor.tensor(index, device="cuda")
        row = table[index] * scale.detach() + globals()["OFFSETS"][index]
        assert row.is_cpu and made.is_cpu and not registry.opened()
        return row, made, wgpu_tensor.from_numpy(np.ones(1, np.float32)), index / 3

    def run():
        epoch = iter(data.DataLoader(Calls(sample), 2, num_workers=2))
        table.zero_()  # too late for this epoch, as with any other data of a forked process
        batches.extend(epoch)

    batches = []
    assert work_of(run)["bytes_downloaded"] < unused.nbytes
    assert [each.device.type for each in batches[1]] == ["webgpu", "webgpu", "cpu", "cpu"]
    assert [each.tolist() for each in batches[1]] == [
        [[126, 132], [139, 145]],
        [2, 3],
        [[1], [1]],
        [2 / 3, 1],
    ]


@needs_fork
def test_gpu_tensors_are_found_after_the_collector_was_frozen(gpu):
    values = wgpu_tensor.arange(4) * 2
    gc.freeze()
    try:
        assert list(loader_of(lambda index: values[index].item())) == [0, 2, 4, 6]
    finally:
        gc.unfreeze()


@needs_fork
def test_doubles_that_were_meant_for_the_gpu_are_narrowed_on_the_cpu(gpu):
    doubles = wgpu_tensor.tensor(np.arange(2) / 4)
    samples = list(loader_of(lambda index: doubles[index].float() + 1, 2))
    assert [(each.item(), each.is_cuda) for each in samples] == [(1, True), (1.25, True)]


@needs_fork
def test_moving_a_sample_to_the_gpu_still_copies_it(gpu):
    array = np.ones(1, np.float32)
    loader = loader_of(lambda _: wgpu_tensor.from_numpy(array).cuda().mul_(2).item(), num_workers=1)
    assert list(loader) == [2] * 4


def test_a_plain_tensor_dataset_stays_on_the_gpu(gpu):
    batches, loader = [], data.DataLoader(data.TensorDataset(wgpu_tensor.arange(4) * 2), 2, num_workers=2)
    assert work_of(lambda: batches.extend(loader))["read_backs"] == 0
    assert [each.tolist() for (each,) in batches] == [[0, 2], [4, 6]]


@needs_fork
def test_work_is_prefetched_and_may_come_out_of_order():
    started, release = multiprocessing.Semaphore(0), multiprocessing.Event()

    def sample(index):
        started.release()
        assert index or release.wait(60)
        return index

    epoch = iter(loader_of(sample, 8, in_order=False, prefetch_factor=2))
    assert all(started.acquire(timeout=60) for _ in range(3)) and not started.acquire(timeout=0.05)
    early = [next(epoch) for _ in range(6)]
    release.set()
    assert early == [1, 3, 4, 5, 6, 7] and list(epoch) == [0, 2]


@needs_fork
def test_an_exception_comes_in_its_turn_with_its_traceback():
    def sample(index):
        return {0: 0, 2: (each for each in ()), 3: 3}[index]

    epoch = iter(loader_of(sample))
    assert next(epoch) == 0
    with pytest.raises(KeyError, match=r"worker process 1.\nOriginal Traceback(.|\n)*in sample"):
        next(epoch)
    with pytest.raises(TypeError, match="cannot pickle"):
        next(epoch)
    assert list(epoch) == [3]


def test_a_failing_init_function_is_reported(workers):
    epoch = iter(loader_of(int, worker_init_fn=lambda worker: 1 / worker))
    with pytest.raises(ZeroDivisionError):
        next(epoch)
    epoch._batches.workers.close()


def exit_with_7(index):
    os._exit(7)


def sleep_long(index):
    time.sleep(1000)


@pytest.mark.parametrize(
    ("sample", "options", "message"),
    [
        (exit_with_7, {}, "exited unexpectedly: it had exit code 7"),
        pytest.param(
            lambda _: os.kill(os.getpid(), signal.SIGKILL), {}, "killed by signal 9", marks=needs_fork
        ),
        (sleep_long, {"timeout": 0.1}, "timed out after 0.1 seconds"),
    ],
    ids=["exit", "kill", "stuck"],
)
def test_a_lost_worker_is_an_error(sample, options, message, monkeypatch):
    monkeypatch.setattr(_processes, "_GRACE_SECONDS", 0.2 if options else 60)
    with pytest.raises(RuntimeError, match=message):
        list(loader_of(sample, **options))


@needs_fork
def test_a_break_ends_workers_that_have_large_batches_waiting():
    for pid, _ in loader_of(lambda _: (os.getpid(), bytes(4 << 20)), 100):
        assert pid != os.getpid()
        break
    assert not os.path.exists(f"/proc/{pid}")


@needs_fork
def test_workers_end_with_their_parent():
    program = """
import os, time
from wgpu_tensor.utils.data import DataLoader

epoch = iter(DataLoader(range(9), None, num_workers=2, collate_fn=lambda n: time.sleep(1000 * (n > 1))))
print(next(epoch), next(epoch), flush=True)
os.kill(os.getpid(), 9)
"""
    # This returns only when the workers, which share the parent's output, have closed it.
    assert start([*PYTHON, "-c", program], status=-9).stdout == "None None\n"


SPAWNING = """
import sys
import torch
from torch.utils.data import DataLoader

OFFSET = torch.tensor(10.0).to("cuda")

class Rows:
    def __init__(self):
        self.rows = torch.tensor([1.0, 2.0])
    def __len__(self):
        return 2
    def __getitem__(self, index):
        return self.rows[index] + OFFSET, "wgpu" in sys.modules

if __name__ == "__main__":
    ((values, loaded_driver),) = DataLoader(Rows(), 2, num_workers=1, multiprocessing_context="spawn")
    print(values.tolist(), values.is_cuda, loaded_driver.tolist())
"""


def test_a_spawned_worker_never_loads_the_driver(tmp_path):
    (tmp_path / "script.py").write_text(SPAWNING)
    result = start([*RUN, tmp_path / "script.py"], WGPU_TENSOR_DEVICE="")
    assert result.stdout == "[11.0, 12.0] True [False, False]\n"


@pytest.mark.parametrize(
    "options",
    [{"multiprocessing_context": "threads"}, {"multiprocessing_context": 1}, {"prefetch_factor": -1}],
)
def test_bad_options_raise_what_torch_does(options):
    with pytest.raises((TypeError, ValueError)) as expected:
        torch.utils.data.DataLoader([1], num_workers=1, **options)
    with pytest.raises(expected.type, match=next(iter(options))):
        data.DataLoader([1], num_workers=1, **options)
