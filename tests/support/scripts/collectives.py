"""Checks each call on three ranks, which `mpiexec` starts, or with the argument "spawn", the script itself.

It ends without destroying the group, as many scripts do.
"""

import copy
import functools
import os
import sys

import pytest

import wgpu_tensor as torch
from wgpu_tensor import distributed as dist
from wgpu_tensor import nn
from wgpu_tensor._graph.dtypes import BY_NAME
from wgpu_tensor.distributed import ReduceOp
from wgpu_tensor.nn.parallel import DistributedDataParallel

rank, size = None, 3
# These can be stored and converted, but have no arithmetic.
STORAGE_ONLY = torch.uint16, torch.uint32, torch.uint64, torch.float8_e4m3fn, torch.float8_e5m2


def share(rank, dtype):
    """A rank's tensor, which is not contiguous."""
    values = torch.tensor([[rank, 1, 0], [3 - rank, 0, 2 * rank + 1]]).T
    return (values * (1 + 1j) if dtype.is_complex else values).to(dtype)


def combined(combine, shares):
    dtype = shares[0].dtype
    wide = dtype if dtype not in STORAGE_ONLY else torch.float32 if dtype.is_floating_point else torch.int64
    return functools.reduce(combine, [each.to(wide) for each in shares]).to(dtype)


def check_collectives(dtype):
    shares = [share(each, dtype) for each in range(size)]
    ops = {ReduceOp.SUM: torch.add, ReduceOp.PRODUCT: torch.mul}
    if not dtype.is_complex:
        ops |= {ReduceOp.MIN: torch.minimum, ReduceOp.MAX: torch.maximum}
    if not dtype.is_complex and not dtype.is_floating_point:
        ops |= {ReduceOp.BAND: torch.bitwise_and, ReduceOp.BOR: torch.bitwise_or}
        ops |= {ReduceOp.BXOR: torch.bitwise_xor}
    for op, combine in ops.items():
        mine = share(rank, dtype)
        dist.all_reduce(mine, op)
        assert torch.equal(mine, combined(combine, shares)), (dtype, op)

    mine = share(rank, dtype)
    dist.reduce(mine, dst=1)
    assert torch.equal(mine, combined(torch.add, shares) if rank == 1 else shares[rank])
    mine = share(rank, dtype)
    assert dist.broadcast(mine, src=2, async_op=True).wait()
    assert torch.equal(mine, shares[2])
    outputs, joined = [torch.empty_like(mine) for _ in shares], torch.empty(9, 2, dtype=dtype)
    dist.all_gather(outputs, shares[rank])
    dist.all_gather_into_tensor(joined, shares[rank])
    assert torch.equal(torch.cat(outputs), torch.cat(shares)) and torch.equal(joined, torch.cat(shares))


def reduced(values, op, dtype=None):
    mine = torch.tensor(values[rank], dtype=dtype)
    dist.all_reduce(mine, op)
    return mine


def check_corners():
    assert reduced([60000, 60000, 60000], ReduceOp.AVG, torch.float16) == 60000
    assert reduced([256, 1, 1], ReduceOp.SUM, torch.bfloat16) == 258
    assert reduced([2**62, 1, -2], ReduceOp.SUM).item() == 2**62 - 1
    assert reduced([[], [], []], ReduceOp.SUM).shape == (0,)
    for values in ([torch.nan, 1.0, 2.0], [1.0, torch.nan, 2.0], [1.0, 2.0, torch.nan]):
        assert reduced(values, ReduceOp.MAX).isnan()
    for dtype in STORAGE_ONLY[:3]:
        largest = torch.tensor(-1).to(dtype)
        mine = largest.clone() if rank == 1 else torch.tensor(1).to(dtype)
        dist.all_reduce(mine, ReduceOp.MAX)
        assert mine.item() == torch.iinfo(dtype).max, dtype
    objects = [None] * size
    dist.all_gather_object(objects, {"rank": rank})
    assert objects == [{"rank": each} for each in range(size)]
    objects = [rank, "text"]
    dist.broadcast_object_list(objects, src=1)
    assert objects == [1, "text"]


def check_disagreements():
    with pytest.raises(dist.DistError, match=r"with 1 elements.*with 2 elements|with 2 elements.*with 1 el"):
        reduced([[1], [1], [1, 2]], ReduceOp.SUM)
    with pytest.raises(dist.DistError, match="barrier"):
        dist.barrier() if rank else reduced([1], ReduceOp.SUM)
    with pytest.raises(ValueError, match="no average"):
        reduced([1, 2, 3], ReduceOp.AVG)
    with pytest.raises(ValueError, match="src=3"):
        dist.broadcast(torch.ones(1), 3)
    with pytest.raises(ValueError, match="outputs"):
        dist.all_gather([torch.ones(1)], torch.ones(1))
    with pytest.raises(RuntimeError, match=r"rank 0 has weight.*\[3, 2\] where rank 1 has weight.*\[2, 3\]"):
        DistributedDataParallel(nn.Linear(3, 2) if rank else nn.Linear(2, 3))


def check_buffers_follow_the_first_rank():
    model = DistributedDataParallel(nn.BatchNorm1d(1, momentum=0.5))
    for _ in range(2):
        model(torch.full((2, 1), 4.0 + rank)).sum().backward()
    assert model.module.running_mean.item() == 1 + (4 + rank) / 2
    with torch.no_grad():
        model.eval()(torch.ones(2, 1))
        assert model.module.running_mean.item() == 3
        if rank == 0:
            model(torch.ones(2, 1))


def check_mixed_dtypes_copies_and_thawed_parameters():
    class Scales(nn.ParameterList):
        def forward(self, x):
            return sum((each * x).real.float().sum() for each in self)

    dtypes = torch.float16, torch.float32, torch.bfloat16, torch.complex64
    model = DistributedDataParallel(Scales(torch.ones(2, dtype=each) for each in dtypes))
    model.module[1].requires_grad_(False)
    model(float(rank)).backward()
    assert [each.grad is None or each.grad.tolist() for each in model.module] == [
        [1, 1],
        True,
        [1, 1],
        [1, 1],
    ]
    for each in (model, copy.deepcopy(model)):
        each.zero_grad()
        each.module.requires_grad_(False)[1].requires_grad_()
        each(2.0 * rank).backward()
        assert each.module[1].grad.tolist() == [2, 2]
    model.zero_grad()
    model.module(float(rank)).backward()  # not through the wrapper, so it stays local
    assert model.module[1].grad.tolist() == [rank, rank]


def check_subgroups():
    outer, last = dist.new_group([2, 0]), dist.new_group([1, 2])
    mine = torch.tensor([rank + 1.0])
    if rank == 1:
        assert outer == dist.GroupMember.NON_GROUP_MEMBER and dist.get_rank(outer) == -1
        with pytest.warns(UserWarning, match="not in the group"):
            dist.all_reduce(mine, group=outer)
    else:
        assert (dist.get_rank(outer), dist.get_world_size(outer)) == (rank // 2, 2)
        assert dist.get_process_group_ranks(outer) == [0, 2] and dist.get_global_rank(outer, 1) == 2
        dist.all_reduce(mine, ReduceOp.AVG, outer)
        with pytest.raises(ValueError, match="src=1"):
            dist.broadcast(mine, 1, outer)
    assert mine.item() == 2
    if rank:
        mine, objects = torch.tensor(rank), [rank]
        dist.broadcast(mine, 2, last)
        dist.broadcast_object_list(objects, 1, last)
        assert (mine.item(), objects) == (2, [1])
        layer = nn.Linear(1, 1, bias=False)
        nn.init.constant_(layer.weight, rank)
        model = copy.deepcopy(DistributedDataParallel(layer, process_group=last))
        model(torch.tensor([float(rank)])).backward()
        assert (model.module.weight.item(), model.module.weight.grad.item()) == (1, 1.5)
        dist.destroy_process_group(last)
        with pytest.raises(ValueError, match="destroyed"):
            dist.barrier(last)


def check_point_to_point():
    after, before = (rank + 1) % size, (rank - 1) % size
    large = torch.empty(1 << 18)
    dist.send(torch.full_like(large, rank), after)  # all send first, which must not deadlock
    assert dist.recv(large) == before and (large == before).all()

    boxes = torch.zeros(2, 3, dtype=torch.int64).T
    receiving = [dist.irecv(box, before, tag=tag) for box, tag in zip(boxes, (2, 1, 1), strict=True)]
    assert not receiving[0].is_completed()
    dist.barrier()
    sending = [dist.isend(torch.tensor([rank, step]), after, tag=tag) for step, tag in enumerate((1, 1, 2))]
    assert all(each.wait() and each.is_completed() for each in reversed(sending + receiving))
    assert boxes.tolist() == [[before, 2], [before, 0], [before, 1]]

    dist.send(torch.ones(2), after)
    with pytest.raises(dist.DistError, match="sent 2 elements"):
        dist.recv(torch.ones(3), before)
    with pytest.raises(ValueError, match="own rank"):
        dist.send(large, rank)


def main(spawned_as=None):
    global rank
    given = {} if spawned_as is None else {"rank": spawned_as, "world_size": size}
    early = [os.environ.get(name) for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE")]  # from `wgpu-tensor run`
    dist.init_process_group(**given)
    rank = dist.get_rank()
    assert "mpi4py" not in sys.modules if given else early == [str(rank), str(rank), "3"]
    for dtype in BY_NAME.values():
        check_collectives(dtype)
    check_corners()
    check_disagreements()
    check_buffers_follow_the_first_rank()
    check_mixed_dtypes_copies_and_thawed_parameters()
    check_subgroups()
    check_point_to_point()
    dist.destroy_process_group()
    dist.init_process_group(**given)
    dist.barrier()
    print("ok", end=" ")


if __name__ == "__main__":
    torch.multiprocessing.spawn(main, nprocs=size) if sys.argv[1:] == ["spawn"] else main()
