"""Checks each collective on three ranks. It ends without destroying the group, as many scripts do."""

import copy
import functools
import os

import pytest

import wgpu_tensor as torch
from wgpu_tensor import distributed as dist
from wgpu_tensor import nn
from wgpu_tensor._graph.dtypes import BY_NAME
from wgpu_tensor.distributed import ReduceOp
from wgpu_tensor.nn.parallel import DistributedDataParallel

early = [os.environ[name] for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE")]  # from `wgpu-tensor run`
dist.init_process_group()
rank, size = dist.get_rank(), dist.get_world_size()
assert early == [str(rank), str(rank), "3"]


def share(rank, dtype):
    """A rank's tensor, which is not contiguous."""
    values = torch.tensor([[rank, 1, 0], [3 - rank, 0, 2 * rank + 1]]).T
    return (values * (1 + 1j) if dtype.is_complex else values).to(dtype)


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
        assert torch.equal(mine, functools.reduce(combine, shares)), (dtype, op)

    mine = share(rank, dtype)
    dist.reduce(mine, dst=1)
    assert torch.equal(mine, functools.reduce(torch.add, shares) if rank == 1 else shares[rank])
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


for dtype in BY_NAME.values():
    check_collectives(dtype)
check_corners()
check_disagreements()
check_buffers_follow_the_first_rank()
check_mixed_dtypes_copies_and_thawed_parameters()
dist.destroy_process_group()
dist.init_process_group()
dist.barrier()
print("ok", end=" ")
