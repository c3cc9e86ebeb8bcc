"""The calls that all ranks make together. Each reads its tensor back once, and hands the array to MPI."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from enum import Enum
from typing import Any

import numpy as np

from .._core import holding, is_tensor, read
from .._graph import dtypes, host
from .._graph.layout import contiguous
from .._tensor import Tensor
from ._group import job_of
from ._job import Job


class ReduceOp(Enum):
    """How the ranks' elements are combined. AVG needs fractions, and the bitwise ones whole numbers."""

    SUM = "sum"
    AVG = "average"
    PRODUCT = "product"
    MIN = "minimum"
    MAX = "maximum"
    BAND = "bitwise and"
    BOR = "bitwise or"
    BXOR = "bitwise xor"


class Work:
    """What `async_op=True` returns. The call has finished by then."""

    def wait(self, timeout: Any = None) -> bool:
        """Returns True at once."""
        return True

    def is_completed(self) -> bool:
        """Always True."""
        return True


def _finished(async_op: bool) -> Work | None:
    return Work() if async_op else None


def _start(job: Job, call: str, tensor: Tensor, sends: bool = True) -> host.Array:
    """The flat bits to send, or room for them. A read can raise, so it comes before the ranks commit."""
    if not is_tensor(tensor):
        raise TypeError(f"{call}: expected a Tensor, not {type(tensor).__name__}.")
    bits = read(tensor).ravel() if sends else np.empty(tensor.numel(), tensor.dtype._storage)
    job.agree_on(f"{call} with {tensor.numel()} elements of {tensor.dtype}")
    return bits


def _check_rank(job: Job, name: str, rank: int) -> None:
    if not 0 <= rank < job.size:
        raise ValueError(f"{name}={rank} is not a rank: there are {job.size} processes.")


def _store(tensor: Tensor, bits: host.Array) -> None:
    tensor.detach().copy_(holding(bits, contiguous(tensor.shape), tensor.dtype, tensor._executor))


# Reductions


def _operator(job: Job, op: ReduceOp, of: dtypes.dtype) -> Any:
    if not isinstance(op, ReduceOp):
        raise TypeError(f"op must be a ReduceOp, not {op!r}.")
    is_whole = not dtypes.is_differentiable(of)
    suits = {"AVG": not is_whole, "MIN": not of.is_complex, "MAX": not of.is_complex}
    if not suits.get(op.name, is_whole or op.name in ("SUM", "PRODUCT")):
        raise ValueError(f"Tensors of {of} have no {op.value}.")
    if of is dtypes.bool_:
        return getattr(
            job.mpi, {"SUM": "BOR", "MAX": "BOR", "PRODUCT": "BAND", "MIN": "BAND"}.get(op.name, op.name)
        )
    return getattr(job.mpi, {"AVG": "SUM", "PRODUCT": "PROD"}.get(op.name, op.name))


def _reduced(job: Job, call: str, tensor: Tensor, op: ReduceOp) -> host.Array:
    """The bits of the result, which are the same on every rank. Half types are combined in float32."""
    values = host.decode(_start(job, f"{call}({op})", tensor), tensor.dtype)
    operator = _operator(job, op, tensor.dtype)
    if tensor.dtype is dtypes.bool_:
        values = values.view(np.uint8)
    is_nan = None
    if tensor.dtype.is_floating_point and op in (ReduceOp.MIN, ReduceOp.MAX):
        is_nan = np.isnan(values)  # whether MPI keeps a NaN depends on the order of the ranks
        job.ranks.Allreduce(job.mpi.IN_PLACE, is_nan, job.mpi.LOR)
    job.ranks.Allreduce(job.mpi.IN_PLACE, values, operator)
    if is_nan is not None:
        values[is_nan] = np.nan
    if op is ReduceOp.AVG:
        values /= job.size
    return host.encode(values, tensor.dtype)


def all_reduce(
    tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: Any = None, async_op: bool = False
) -> Work | None:
    """Replaces `tensor` on every rank with the ranks' tensors, combined element by element."""
    _store(tensor, _reduced(job_of(group), "all_reduce", tensor, op))
    return _finished(async_op)


def reduce(
    tensor: Tensor, dst: int, op: ReduceOp = ReduceOp.SUM, group: Any = None, async_op: bool = False
) -> Work | None:
    """`all_reduce` that changes only the tensor of rank `dst`."""
    job = job_of(group)
    _check_rank(job, "dst", dst)
    bits = _reduced(job, f"reduce[dst={dst}]", tensor, op)
    if job.rank == dst:
        _store(tensor, bits)
    return _finished(async_op)


# Copies


def broadcast(tensor: Tensor, src: int, group: Any = None, async_op: bool = False) -> Work | None:
    """Replaces `tensor` on every rank with that of rank `src`."""
    job = job_of(group)
    _check_rank(job, "src", src)
    bits = _start(job, f"broadcast(src={src})", tensor, sends=job.rank == src)
    job.ranks.Bcast(bits.view(np.uint8), src)
    if job.rank != src:
        _store(tensor, bits)
    return _finished(async_op)


def _gathered(job: Job, tensor: Tensor, outputs: Sequence[Tensor], count: int) -> host.Array:
    """The bits of every rank's tensor, a row each, for `count` outputs that share them equally."""
    mine = _start(job, "all_gather", tensor)
    bits = np.empty((job.size, tensor.numel()), tensor.dtype._storage)
    job.ranks.Allgather(mine.view(np.uint8), bits.reshape(-1).view(np.uint8))
    # Checked after the collective, so that a rank that raises does not leave the others waiting.
    expected = [(bits.size // count, tensor.dtype)] * count
    found = [(each.numel(), each.dtype) for each in outputs]
    if found != expected:
        raise ValueError(
            f"all_gather needs outputs with these sizes and dtypes: {expected}, but got {found}."
        )
    return bits


def all_gather(
    tensor_list: Sequence[Tensor], tensor: Tensor, group: Any = None, async_op: bool = False
) -> Work | None:
    """Fills `tensor_list[i]` on every rank with the tensor of rank i. All must be of one size."""
    job = job_of(group)
    for output, bits in zip(tensor_list, _gathered(job, tensor, tensor_list, job.size), strict=True):
        _store(output, bits)
    return _finished(async_op)


def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: Any = None, async_op: bool = False
) -> Work | None:
    """`all_gather` into one tensor, in which the ranks' tensors follow each other along the first dim."""
    _store(output_tensor, _gathered(job_of(group), input_tensor, [output_tensor], 1).ravel())
    return _finished(async_op)


def all_gather_object(object_list: list[Any], obj: Any, group: Any = None) -> None:
    """Sets `object_list[i]` on every rank to a pickled copy of the object of rank i."""
    job = job_of(group)
    mine = pickle.dumps(obj)
    job.agree_on("all_gather_object")
    object_list[: job.size] = map(pickle.loads, job.ranks.allgather(mine))


def broadcast_object_list(
    object_list: list[Any], src: int = 0, group: Any = None, device: Any = None
) -> None:
    """Replaces the items of `object_list` on every rank with pickled copies of those of rank `src`."""
    job = job_of(group)
    _check_rank(job, "src", src)
    mine = pickle.dumps(object_list if job.rank == src else None)
    job.agree_on(f"broadcast_object_list(src={src}) with {len(object_list)} objects")
    received = job.ranks.bcast(mine, src)
    if job.rank != src:
        object_list[:] = pickle.loads(received)


def barrier(group: Any = None, async_op: bool = False, device_ids: Any = None) -> Work | None:
    """Waits until every rank has called it."""
    job_of(group).agree_on("barrier")
    return _finished(async_op)
