"""The calls that all ranks of a group make together. Each reads its tensor back once."""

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
from ._group import member_of
from ._process_group import ProcessGroup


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
    """What `async_op=True`, `isend` and `irecv` return. A collective has finished by then."""

    def wait(self, timeout: Any = None) -> bool:
        """Waits until the call has finished, and returns True."""
        return True

    def is_completed(self) -> bool:
        """Whether the call has finished."""
        return True


def _finished(async_op: bool) -> Work | None:
    return Work() if async_op else None


def check_tensor(call: str, tensor: Tensor) -> None:
    if not is_tensor(tensor):
        raise TypeError(f"{call}: expected a Tensor, not {type(tensor).__name__}.")


def _start(group: ProcessGroup, call: str, tensor: Tensor, sends: bool = True) -> host.Array:
    """The flat bits to send, or room for them. A read can raise, so it comes before the ranks commit."""
    check_tensor(call, tensor)
    bits = read(tensor).ravel() if sends else np.empty(tensor.numel(), tensor.dtype._storage)
    group._agree_on(f"{call} with {tensor.numel()} elements of {tensor.dtype}")
    return bits


def store(tensor: Tensor, bits: host.Array) -> None:
    tensor.detach().copy_(holding(bits, contiguous(tensor.shape), tensor.dtype, tensor._executor))


# Reductions


def _operator(op: ReduceOp, of: dtypes.dtype) -> str:
    """MPI's name for the operation."""
    if not isinstance(op, ReduceOp):
        raise TypeError(f"op must be a ReduceOp, not {op!r}.")
    is_whole = not dtypes.is_differentiable(of)
    suits = {"AVG": not is_whole, "MIN": not of.is_complex, "MAX": not of.is_complex}
    if not suits.get(op.name, is_whole or op.name in ("SUM", "PRODUCT")):
        raise ValueError(f"Tensors of {of} have no {op.value}.")
    if of is dtypes.bool_:
        return {"SUM": "BOR", "MAX": "BOR", "PRODUCT": "BAND", "MIN": "BAND"}.get(op.name, op.name)
    return {"AVG": "SUM", "PRODUCT": "PROD"}.get(op.name, op.name)


def _reduced(group: ProcessGroup, call: str, tensor: Tensor, op: ReduceOp) -> host.Array:
    """The bits of the result, which are the same on every rank. Narrower floats are combined in float32."""
    values = host.decode(_start(group, f"{call}({op})", tensor), tensor.dtype)
    operator = _operator(op, tensor.dtype)
    if tensor.dtype is dtypes.bool_:
        values = values.view(np.uint8)
    is_nan = None
    if tensor.dtype.is_floating_point and op in (ReduceOp.MIN, ReduceOp.MAX):
        is_nan = np.isnan(values)  # whether MPI keeps a NaN depends on the order of the ranks
        group._collectives.all_reduce(is_nan.view(np.uint8), "BOR")
    group._collectives.all_reduce(values, operator)
    if is_nan is not None:
        values[is_nan] = np.nan
    if op is ReduceOp.AVG:
        values /= group.size()
    return host.encode(values, tensor.dtype)


def all_reduce(
    tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: Any = None, async_op: bool = False
) -> Work | None:
    """Replaces `tensor` on every rank with the ranks' tensors, combined element by element."""
    if (group := member_of(group)) is None:
        return None
    store(tensor, _reduced(group, "all_reduce", tensor, op))
    return _finished(async_op)


def reduce(
    tensor: Tensor, dst: int, op: ReduceOp = ReduceOp.SUM, group: Any = None, async_op: bool = False
) -> Work | None:
    """`all_reduce` that changes only the tensor of rank `dst`."""
    if (group := member_of(group)) is None:
        return None
    root = group._position_of("dst", dst)
    bits = _reduced(group, f"reduce[dst={dst}]", tensor, op)
    if group.rank() == root:
        store(tensor, bits)
    return _finished(async_op)


# Copies


def broadcast(tensor: Tensor, src: int, group: Any = None, async_op: bool = False) -> Work | None:
    """Replaces `tensor` on every rank with that of rank `src`."""
    if (group := member_of(group)) is None:
        return None
    root = group._position_of("src", src)
    bits = _start(group, f"broadcast(src={src})", tensor, sends=group.rank() == root)
    group._collectives.broadcast(bits.view(np.uint8), root)
    if group.rank() != root:
        store(tensor, bits)
    return _finished(async_op)


def _gathered(group: ProcessGroup, tensor: Tensor, outputs: Sequence[Tensor], count: int) -> host.Array:
    """The bits of every rank's tensor, a row each, for `count` outputs that share them equally."""
    mine = _start(group, "all_gather", tensor)
    bits = np.empty((group.size(), tensor.numel()), tensor.dtype._storage)
    group._collectives.all_gather(mine.view(np.uint8), bits.reshape(-1).view(np.uint8))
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
    if (group := member_of(group)) is None:
        return None
    for output, bits in zip(tensor_list, _gathered(group, tensor, tensor_list, group.size()), strict=True):
        store(output, bits)
    return _finished(async_op)


def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: Any = None, async_op: bool = False
) -> Work | None:
    """`all_gather` into one tensor, in which the ranks' tensors follow each other along the first dim."""
    if (group := member_of(group)) is None:
        return None
    store(output_tensor, _gathered(group, input_tensor, [output_tensor], 1).ravel())
    return _finished(async_op)


def all_gather_object(object_list: list[Any], obj: Any, group: Any = None) -> None:
    """Sets `object_list[i]` on every rank to a pickled copy of the object of rank i."""
    if (group := member_of(group)) is None:
        return
    mine = pickle.dumps(obj)
    group._agree_on("all_gather_object")
    object_list[: group.size()] = map(pickle.loads, group._exchange("all_gather_object", mine))


def broadcast_object_list(
    object_list: list[Any], src: int = 0, group: Any = None, device: Any = None
) -> None:
    """Replaces the items of `object_list` on every rank with pickled copies of those of rank `src`."""
    if (group := member_of(group)) is None:
        return
    root = group._position_of("src", src)
    mine = pickle.dumps(object_list if group.rank() == root else None)
    group._agree_on(f"broadcast_object_list(src={src}) with {len(object_list)} objects")
    received = group._exchange("broadcast_object_list", mine)[root]
    if group.rank() != root:
        object_list[:] = pickle.loads(received)


def barrier(group: Any = None, async_op: bool = False, device_ids: Any = None) -> Work | None:
    """Waits until every rank has called it."""
    if (group := member_of(group)) is None:
        return None
    group._agree_on("barrier")
    return _finished(async_op)
