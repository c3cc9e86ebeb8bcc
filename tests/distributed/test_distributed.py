"""Jobs of several MPI ranks, on this machine's loopback alone."""

import numpy as np
import pytest
import torch
from support.processes import PYTHON, RUN, SCRIPTS, mpiexec, start, two_drivers
from support.scripts.data_parallel import INPUTS, STEPS, TARGETS, new_model

import wgpu_tensor
from wgpu_tensor import distributed
from wgpu_tensor.utils.data import DistributedSampler


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """What each of two ranks saved, one on lavapipe and one on SwiftShader."""
    folder = tmp_path_factory.mktemp("ranks")
    ranks = [
        ["-env", "WGPU_TENSOR_DEVICE", name, *PYTHON, SCRIPTS / "data_parallel.py", folder]
        for name in ("llvmpipe", "swiftshader")
    ]
    start(mpiexec(*ranks), **two_drivers())
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


def test_two_drivers_end_with_the_weights_of_one_process_on_the_whole_batch(trained):
    model, optimizer = new_model(torch, seed=0)
    rows_of_rank_one = torch.arange(8)[:, None] % 2
    for x, y in zip(torch.tensor(INPUTS).chunk(STEPS), torch.tensor(TARGETS).chunk(STEPS), strict=True):
        optimizer.zero_grad()
        (model(x, rows_of_rank_one) - y).square().mean().backward()
        optimizer.step()
    assert "llvmpipe" in trained[0]["adapter"] and "SwiftShader" in trained[1]["adapter"]
    for rank in trained:
        torch.testing.assert_close(rank["weights"], model.state_dict())


def test_gradients_cost_one_read_back_a_bucket_and_none_under_no_sync(trained):
    assert [rank["read_backs"] for rank in trained] == [[0, 3] * STEPS] * 2


def test_a_compiled_function_that_communicates_is_never_replayed(trained):
    assert all("communicates with other processes" in rank["warning"] for rank in trained)


def test_collectives_on_three_ranks():
    result = start(mpiexec(*[[*RUN, SCRIPTS / "collectives.py"]] * 3))
    assert "".join(result.stdout.split()) == "ok" * 3  # the ranks' lines may interleave


DYING = """
import datetime, os, sys, time
import wgpu_tensor as torch
from wgpu_tensor import distributed

{before}
distributed.init_process_group()
distributed.destroy_process_group()
distributed.init_process_group(timeout=datetime.timedelta(seconds={timeout}))  # starting may take longer
try:
    {after}
    distributed.all_reduce(torch.ones(1))
finally:
    distributed.destroy_process_group()
"""
DEATHS = {
    "exception": ({"after": "raise KeyError('the cause')"}, "KeyError: 'the cause'"),
    "exit": ({"after": "sys.exit(0)"}, "but rank 1 has exited"),
    "kill": ({"after": "os.kill(os.getpid(), 9)"}, "signal 9"),
    "before-joining": ({"before": "sys.exit('no data')"}, "but rank 1 has exited"),
    "stuck": ({"after": "time.sleep(1000)"}, "timed out after 0.5 s"),
}


@pytest.mark.parametrize(("death", "message"), DEATHS.values(), ids=DEATHS)
def test_a_rank_that_dies_ends_the_job_with_an_error(death, message):
    healthy = {"before": "", "after": "", "timeout": 0.5 if "timed out" in message else 1000}
    ranks = [[*PYTHON, "-c", DYING.format(**each)] for each in (healthy, healthy | death)]
    result = start(mpiexec(*ranks), status=None)
    assert result.returncode != 0
    assert message in result.stdout + result.stderr


def test_the_wait_for_a_rank_that_never_starts_times_out():
    program = """
import datetime, wgpu_tensor
wgpu_tensor.distributed.init_process_group(timeout=datetime.timedelta(seconds=1))
"""
    result = start(mpiexec([*PYTHON, "-c", program], [*PYTHON, "-c", "import absent"]), status=None)
    assert result.returncode != 0
    assert "Timeout (0:00:01)" in result.stderr and "init_process_group" in result.stderr


def test_one_process_needs_no_launcher_but_must_not_pass_for_several():
    program = """
import os, pytest
from wgpu_tensor import distributed

os.environ["WORLD_SIZE"] = "2"
with pytest.raises(distributed.DistError, match="2 processes according to WORLD_SIZE.*mpiexec -n 2"):
    distributed.init_process_group()
del os.environ["WORLD_SIZE"]
with pytest.raises(distributed.DistError, match="according to world_size"):
    distributed.init_process_group(world_size=4, rank=0)
distributed.init_process_group()
print(distributed.get_rank(), distributed.get_world_size())
"""
    assert start([*PYTHON, "-c", program]).stdout == "0 1\n"


def test_nothing_works_before_the_group_is_initialized():
    assert distributed.is_available() and not distributed.is_initialized()
    wrap = wgpu_tensor.nn.parallel.DistributedDataParallel
    for call in (distributed.barrier, lambda: DistributedSampler([1]), lambda: wrap(wgpu_tensor.nn.ReLU())):
        with pytest.raises(ValueError, match="init_process_group"):
            call()


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("length", [0, 1, 6, 7])
def test_the_sampler_shares_out_as_pytorchs_does(length, drop_last):
    for rank in range(3):
        options = {"num_replicas": 3, "rank": rank, "shuffle": False, "drop_last": drop_last}
        ours = DistributedSampler(range(length), **options)
        expected = torch.utils.data.DistributedSampler(range(length), **options)
        assert (list(ours), len(ours)) == (list(expected), len(expected))


def test_shuffled_shares_cover_the_dataset_and_change_with_the_epoch():
    def order(epoch):
        samplers = [DistributedSampler(range(30), 3, rank, seed=5) for rank in range(3)]
        for sampler in samplers:
            sampler.set_epoch(epoch)
        return np.concatenate([list(each) for each in samplers]).tolist()

    assert sorted(order(0)) == sorted(order(1)) == list(range(30))
    assert order(0) == order(0) != order(1)
