"""Diagonals, triangles and blocks."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, Unpack

from ..._api.export import export
from ..._api.keywords import Options
from ..._core import cast, check_storage, on_one_device
from ..._graph import dtypes
from ..base.arguments import new_shape, wrap_dims
from ..base.creation import arange, resolved
from ..shape.arranging import atleast_2d
from ..shape.join import cat, stack
from .selecting import repeat_interleave

if TYPE_CHECKING:
    from ..._tensor import Tensor


@export()
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Square matrices of zeros, with the last dim of `input` on a diagonal."""
    size = input.size(-1) + abs(offset)
    dims = wrap_dims((dim1, dim2), input.ndim + 1)
    shape = list(input.shape[:-1])
    for dim in sorted(dims):
        shape.insert(dim, size)
    result = input.new_zeros(shape)
    result.diagonal(offset, *dims).copy_(input)
    return result


@export(out=True)
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """The matrix with a vector on a diagonal, or a copy of a matrix's diagonal."""
    if input.ndim not in (1, 2):
        raise RuntimeError(f"diag takes a vector or a matrix, but got {input.ndim} dims")
    return diag_embed(input, diagonal) if input.ndim == 1 else input.diagonal(diagonal).clone()


@export()
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """The matrix with all of a tensor's elements on a diagonal."""
    return diag_embed(input.flatten(), offset)


@export()
def adjoint(input: Tensor) -> Tensor:
    """The conjugate transpose of each matrix."""
    return input.mH


@export()
def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    if input.ndim != 2:
        raise RuntimeError(f"trace takes a matrix, but got {input.ndim} dims")
    return input.diagonal().sum()


def fill_diagonal_(self: Tensor, fill_value: Any, wrap: bool = False) -> Tensor:
    """Sets the elements whose indices are all equal. With `wrap`, a tall matrix's diagonal starts over."""
    if self.ndim < 2 or (self.ndim > 2 and len(set(self.shape)) > 1):
        raise RuntimeError(f"fill_diagonal_ takes a matrix or a cube, but got shape {tuple(self.shape)}")
    if wrap and self.ndim == 2:
        rows, columns = (arange(size, dtype=dtypes.int32, device=self.device) for size in self.shape)
        return self.masked_fill_(rows[:, None] % (len(columns) + 1) == columns, fill_value)
    diagonal = self
    while diagonal.ndim > 1:
        diagonal = diagonal.diagonal()
    diagonal.fill_(fill_value)
    return self


@export()
def block_diag(*tensors: Tensor) -> Tensor:
    """A matrix of zeros with the given matrices corner to corner along its diagonal."""
    if not tensors:
        return arange(0.0).view(1, 0)
    if any(each.ndim > 2 for each in tensors):
        raise RuntimeError("block_diag takes tensors of at most 2 dims")
    of = functools.reduce(dtypes.promote_types, [each.dtype for each in tensors])
    blocks = [cast(each, of) for each in atleast_2d(on_one_device(tensors))]
    bands, before, after = [], 0, sum(each.shape[1] for each in blocks)
    for block in blocks:
        rows, columns = block.shape
        after -= columns
        bands.append(cat([block.new_zeros(rows, before), block, block.new_zeros(rows, after)], 1))
        before += columns
    return cat(bands)


def _triangle_indices(row: int, col: int, offset: int, upper: bool, options: Options) -> Tensor:
    of, executor = resolved(options, dtypes.int64)
    row, col = new_shape([row, col])
    check_storage(row, of, executor)  # before the loop over the rows
    cut = offset if upper else offset + 1  # row i is cut before column i + cut
    lower_count = sum(min(max(each + cut, 0), col) for each in range(row))
    count = row * col - lower_count if upper else lower_count
    cuts = (arange(row, device=executor.device) + cut).clamp(0, col)
    lengths, ends = (col - cuts, col) if upper else (cuts, cuts)
    rows = repeat_interleave(lengths, output_size=count)
    columns = arange(count, device=executor.device) + (ends - lengths.cumsum(0)).gather(0, rows)
    return cast(stack([rows, columns]), of)


@export()
def tril_indices(row: int, col: int, offset: int = 0, **options: Unpack[Options]) -> Tensor:
    """The rows and the columns of the elements on and below a diagonal, stacked."""
    return _triangle_indices(row, col, offset, False, options)


@export()
def triu_indices(row: int, col: int, offset: int = 0, **options: Unpack[Options]) -> Tensor:
    """The rows and the columns of the elements on and above a diagonal, stacked."""
    return _triangle_indices(row, col, offset, True, options)


def _diagonal_numbers(name: str, input: Tensor) -> Tensor:
    if input.ndim < 2:
        raise RuntimeError(f"{name}: input tensor must have at least 2 dimensions")
    rows, columns = (arange(size, dtype=dtypes.int32, device=input.device) for size in input.shape[-2:])
    return columns - rows[:, None]


@export(out=True)
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """Zeros the elements above a diagonal."""
    return input.masked_fill(_diagonal_numbers("tril", input) > diagonal, 0)


@export(out=True)
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """Zeros the elements below a diagonal."""
    return input.masked_fill(_diagonal_numbers("triu", input) < diagonal, 0)
