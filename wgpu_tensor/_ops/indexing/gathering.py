"""Reads and writes by index tensors along one dim."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from ..._api.export import export
from ..._core import apply, in_precision_of, is_tensor, on_one_device
from ..._core.autograd.tape import is_tracked
from ..._core.autograd.writes import check_writable
from ..._graph import dtypes, host
from ..._graph.attributes import Scatter
from ..._graph.layout import Shape, contiguous_format
from ..base.arguments import with_size, wrap_dim
from ..base.conversion import moved
from ..base.creation import arange, zeros
from ..base.promotion import scalar_tensor
from ..base.scalars import checked_scalar
from ..shape.join import stack
from .gather_scatter import GATHER, SCATTER, scatter_into

if TYPE_CHECKING:
    from ..._tensor import Tensor


class IndexOutOfRange(IndexError, RuntimeError):
    """PyTorch raises one base from indexing, and the other from `gather` and `scatter`."""


def check_indices(index: Tensor, dim: int, size: int, lowest: int = 0) -> None:
    """Checks now what is known on the host. Kernels check the rest."""
    if not index._layout.numel:
        return
    if index.dtype is not dtypes.int64 and index.dtype is not dtypes.int32:
        raise RuntimeError(f"Expected dtype int32 or int64 for index, but got {index.dtype}")
    data = index._cell.node.data
    if not size:
        raise IndexOutOfRange(f"index is out of bounds for dimension {dim} with size 0")
    if isinstance(data, np.ndarray) and index._level is None:
        known = host.strided(data, index._layout, index._offset)
        for extreme in (known.min(), known.max()):
            if not lowest <= extreme < size:
                raise IndexOutOfRange(
                    f"index {extreme} is out of bounds for dimension {dim} with size {size}"
                )


def _narrowed_to_index(name: str, input: Tensor, dim: int | None, index: Tensor) -> Tensor:
    """The part of `input` that lines up with `index` in every dim but `dim`."""
    sizes = list(zip(input._layout.shape, index._layout.shape, strict=False))
    if input.ndim != index.ndim or any(own < asked for at, (own, asked) in enumerate(sizes) if at != dim):
        raise RuntimeError(
            f"{name}: an index of shape {tuple(index.shape)} does not fit {tuple(input.shape)}"
        )
    for at, (own, asked) in enumerate(sizes):
        if at != dim and own != asked:
            input = input.narrow(at, 0, asked)
    return input


def _at_least_1d(tensor: Tensor) -> Tensor:
    return tensor if tensor._layout.ndim else tensor.unsqueeze(0)


@export(out=True)
def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """`out[i, j] = input[i, index[i, j]]`, for dim 1 of a matrix, and likewise for any other."""
    if not input.ndim or not index.ndim:
        return gather(_at_least_1d(input), dim, _at_least_1d(index)).view(index.shape)
    dim = wrap_dim(dim, input.ndim)
    if not index._layout.numel:  # then neither its dtype nor its shape matters
        return input.flatten()[:0].clone().view(index.shape)
    check_indices(index, dim, input.shape[dim])
    return apply(GATHER, _narrowed_to_index("gather", input, dim, index), index, attrs=dim)


def spread_along(index: Tensor, dim: int, input: Tensor) -> Tensor:
    """A vector of indices, repeated across the other dims of `input`."""
    if index.ndim > 1:
        raise IndexError(f"the index is supposed to be a vector, but has shape {tuple(index.shape)}")
    if not input.ndim:
        return index.reshape(())
    dim, count = wrap_dim(dim, input.ndim), index.numel()
    return index.reshape(with_size((1,) * input.ndim, dim, count)).expand(
        with_size(input._layout.shape, dim, count)
    )


@export(out=True)
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """The slices along `dim` that a vector names."""
    input, index = on_one_device((input, index))
    return gather(input, dim, spread_along(index, dim, input))


def _scatter_operands(input: Tensor, dim: int, index: Tensor, src: Any) -> tuple[Tensor, Tensor, Tensor, int]:
    input, index = _at_least_1d(input), _at_least_1d(index)
    dim = wrap_dim(dim, input.ndim)
    check_indices(index, dim, input.shape[dim])
    if not index._layout.numel:  # then neither its dtype nor its shape matters
        index = index.long().view((0,) * input.ndim)
        src = src.flatten()[:0].view(index.shape) if is_tensor(src) else src
    src = in_precision_of(input, src)
    if not is_tensor(src):
        src = scalar_tensor(checked_scalar(src, input.dtype), input.dtype, input._executor).expand(
            index.shape
        )
    elif src.dtype is not input.dtype:
        raise RuntimeError(f"scatter: cannot write {src.dtype} into {input.dtype}")
    values = moved(_narrowed_to_index("scatter", _at_least_1d(src), None, index), input._executor, None)
    return _narrowed_to_index("scatter", input, dim, index), moved(index, input._executor, None), values, dim


def scatter_in_place(target: Tensor, dim: int, index: Tensor, src: Any, add: bool) -> Tensor:
    """Writes or adds `src` into `target`. Off the tape, this costs only the elements written."""
    region, index, values, dim = _scatter_operands(target, dim, index, src)
    if is_tracked(region, index, values):
        region.copy_(apply(SCATTER, region, index, values, attrs=Scatter(dim, add)))
    else:
        check_writable(region)
        scatter_into(region, index, values, dim, add)
    return target


def scattered(input: Tensor, dim: int, index: Tensor, src: Any, add: bool) -> Tensor:
    """A copy of `input` with `src` written or added into it."""
    src = in_precision_of(input, src)
    input, index, src = on_one_device((input, index, src))
    region, spread, values, dim = _scatter_operands(input, dim, index, src)
    if region is not input:
        return scatter_in_place(input.clone(memory_format=contiguous_format), dim, index, src, add)
    return apply(SCATTER, region, spread, values, attrs=Scatter(dim, add))


def _accumulates(reduce: str | None) -> bool:
    if reduce not in (None, "add"):
        raise RuntimeError(f"scatter: reduce must be 'add' or 'multiply', not {reduce!r}")
    return reduce == "add"


@export(out=True)
def scatter(
    input: Tensor, dim: int, index: Tensor, src: Any = None, *, value: Any = None, reduce: str | None = None
) -> Tensor:
    """The reverse of `gather`: `out[i, index[i, j]] = src[i, j]`. Of writes to one place, any may win."""
    src = value if src is None else src
    if reduce == "multiply":
        return input.scatter_reduce(
            dim, index, src if is_tensor(src) else input.new_full(index.shape, src), "prod"
        )
    return scattered(input, dim, index, src, _accumulates(reduce))


def scatter_(
    self: Tensor, dim: int, index: Tensor, src: Any = None, *, value: Any = None, reduce: str | None = None
) -> Tensor:
    """`scatter` in place: `self[i, index[i, j]] = src[i, j]`, for dim 1 of a matrix."""
    if reduce == "multiply":
        return self.copy_(scatter(self, dim, index, src, value=value, reduce=reduce))
    return scatter_in_place(self, dim, index, value if src is None else src, _accumulates(reduce))


@export(out=True)
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """`out[i, index[i, j]] += src[i, j]`, for dim 1 of a matrix."""
    return scattered(input, dim, index, src, add=True)


def scatter_add_(self: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """`scatter_add` in place: `self[i, index[i, j]] += src[i, j]`, for dim 1 of a matrix."""
    return scatter_in_place(self, dim, index, src, add=True)


def _slices(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    spread = spread_along(index, dim, input)
    if source.shape != spread.shape:
        raise RuntimeError(
            f"source has shape {tuple(source.shape)}, but the index names {tuple(spread.shape)}"
        )
    return spread


def _copied_slices(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    if input.ndim and source.ndim:
        return _slices(input, dim, index, source)
    return _slices(_at_least_1d(input), dim, index, _at_least_1d(source))


@export(out=True)
def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """`out[index[i]] = source[i]`, along any dim."""
    return scattered(input, dim, _copied_slices(input, dim, index, source), source, add=False)


def index_copy_(self: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """`index_copy` in place: `self[index[i]] = source[i]`, along any dim."""
    return scatter_in_place(self, dim, _copied_slices(self, dim, index, source), source, add=False)


@export(out=True)
def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Any = 1) -> Tensor:
    """`out[index[i]] += alpha * source[i]`, along any dim."""
    return scattered(
        input, dim, _slices(input, dim, index, source), source if alpha == 1 else source * alpha, True
    )


def index_add_(self: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Any = 1) -> Tensor:
    """`index_add` in place: `self[index[i]] += alpha * source[i]`, along any dim."""
    spread = _slices(self, dim, index, source)
    return scatter_in_place(self, dim, spread, source if alpha == 1 else source * alpha, add=True)


def flat_nonzero(input: Tensor) -> Tensor:
    """The row-major positions of the elements that are not zero. Their number is read back."""
    chosen = input.detach().bool().reshape(input.numel())
    if not input._executor.is_lazy:
        return zeros(0, dtype=dtypes.int64, device="cpu").new_tensor(np.flatnonzero(chosen.numpy()))
    ranks = chosen.cumsum(0, dtype=dtypes.int32)
    count = int(ranks[-1]) if len(ranks) else 0
    return _compacted(chosen, ranks, ranks.new_empty(count + 1)).long()


def _compacted(chosen: Tensor, ranks: Tensor, room: Tensor) -> Tensor:
    """Stream compaction: writes the chosen positions into `room`, whose last slot takes the discards."""
    spare = len(room) - 1
    places = (ranks - 1).where(chosen, spare).clamp_max(spare)
    return room.scatter_(0, places, arange(len(chosen), dtype=room.dtype, device=chosen.device))[:spare]


def _unravelled(positions: Tensor, shape: Shape) -> list[Tensor]:
    columns = []
    for size in reversed(shape[1:]):
        narrow = positions.int()  # a 64-bit division is emulated, and slow
        columns.append((narrow % max(size, 1)).long())
        positions = (narrow // max(size, 1)).long()
    return [positions, *reversed(columns)]


@overload
def nonzero(input: Tensor, *, as_tuple: Literal[False] = ...) -> Tensor: ...
@overload
def nonzero(input: Tensor, *, as_tuple: Literal[True]) -> tuple[Tensor, ...]: ...
@export(out=True)
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """The indices of the elements that are not zero, one to a row. Their number is read back."""
    positions = flat_nonzero(input)
    if not input.ndim and not as_tuple:
        return positions.new_empty(len(positions), 0)
    columns = _unravelled(positions, input.shape)
    return tuple(columns) if as_tuple else stack(columns).t()


@export(out=True)
def nonzero_static(input: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    """`nonzero`, cut or padded to `size` rows, so that nothing is read back."""
    if size < 0:
        raise RuntimeError(f"nonzero_static: size cannot be negative, but is {size}")
    chosen = input.detach().bool().reshape(input.numel())
    if not input.ndim:
        return chosen.new_empty(size, 0, dtype=dtypes.int64)
    room = chosen.new_full((size + 1,), -1, dtype=dtypes.int64)
    positions = _compacted(chosen, chosen.cumsum(0, dtype=dtypes.int32), room)
    return stack(_unravelled(positions, input.shape), 1).masked_fill(positions.unsqueeze(1) < 0, fill_value)
