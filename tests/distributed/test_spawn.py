"""Processes from `multiprocessing.spawn`, and the jobs that they form."""

import datetime
import os
import pickle
import signal
import sys
import time

import pytest
from support.processes import RUN, SCRIPTS, needs_fork, start

import wgpu_tensor
from wgpu_tensor import distributed as dist
from wgpu_tensor import multiprocessing as mp


def forked(function, *args, nprocs=2, **options):
    return mp.start_processes(function, args, nprocs, start_method="fork", **options)


def test_spawned_ranks_make_every_call_with_no_mpi():
    assert "".join(start([*RUN, SCRIPTS / "collectives.py", "spawn"]).stdout.split()) == "ok" * 3


@needs_fork
def test_a_context_is_joined_as_its_processes_end():
    def work(index, queue, release):
        queue.put(wgpu_tensor.tensor([index], device="cpu"))
        release.wait(60)

    queue, release = mp.get_context("fork").Queue(), mp.get_context("fork").Event()
    context = forked(work, queue, release, join=False)
    assert sorted(queue.get(timeout=60).item() for _ in context.pids()) == [0, 1]
    assert context.join(timeout=0.01) is False
    release.set()
    assert context.join() or context.join()
    assert [each.exitcode for each in context.processes] == [0, 0]


@needs_fork
@pytest.mark.parametrize(
    ("failure", "kind", "message", "details"),
    [
        (lambda: {}["x" * 100_000], mp.ProcessRaisedException, "Traceback(.|\n)*KeyError", {}),
        (lambda: sys.exit(3), mp.ProcessExitedException, "exit code 3", {"exit_code": 3}),
        (lambda: signal.raise_signal(9), mp.ProcessExitedException, "SIGKILL", {"signal_name": "SIGKILL"}),
    ],
    ids=["exception", "exit", "kill"],
)
def test_one_failure_ends_all_the_processes(failure, kind, message, details):
    context = forked(lambda index: failure() if index else time.sleep(1000), join=False)
    with pytest.raises(kind, match=message) as caught:
        context.join()
    expected = details | {"error_index": 1, "pid": context.pids()[1]}
    assert expected.items() <= vars(pickle.loads(pickle.dumps(caught.value))).items()
    assert not any(each.is_alive() for each in context.processes)


@needs_fork
@pytest.mark.parametrize(
    ("other", "call", "message"),
    [
        (lambda: None, dist.barrier, "rank 1 has exited"),
        (lambda: None, lambda: dist.recv(wgpu_tensor.ones(1, device="cpu"), 1), "rank 1 has exited"),
        (lambda: 1 / 0, dist.barrier, "Process 1(.|\n)*ZeroDivisionError"),
        (
            lambda: time.sleep(1000),
            lambda: dist.irecv(wgpu_tensor.ones(1, device="cpu")).wait(datetime.timedelta(seconds=0.1)),
            "timed out after 0.1 s",
        ),
    ],
    ids=["collective", "recv", "exception", "stuck"],
)
def test_no_rank_waits_for_one_that_is_lost(other, call, message):
    def work(rank):
        dist.init_process_group("gloo", "tcp://127.0.0.1:29500", rank=rank, world_size=2)
        other() if rank else call()

    with pytest.raises(mp.ProcessRaisedException, match=message):
        forked(work)


@needs_fork
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 2}, "rank from 0"),
        ({"rank": 0, "timeout": datetime.timedelta(seconds=0.1)}, r"ranks \[1\] have not called it"),
    ],
)
def test_a_job_that_cannot_form_says_why(options, message):
    def work(_):
        os.environ.pop("MASTER_ADDR", None)
        dist.init_process_group(world_size=2, **options)

    with pytest.raises(mp.ProcessRaisedException, match=message):
        forked(work, nprocs=1)
