"""Small pieces of matrix algebra that the families share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn

from ..._autograd.rules import Rule
from ..._core import apply, read
from ..._graph import dtypes
from ..._graph.host import Array
from ..._graph.layout import broadcast_shapes, contiguous_format
from ..._graph.primitives import Primitive
from ..._kernels.factorization import PANEL_WIDTHS, tallest_panel
from ..creation import eye
from ..declare import aligned
from ..join import cat

if TYPE_CHECKING:
    from ..._tensor import Tensor

_MOST_CPU_ROWS = 1 << 24  # a panel returns its pivots as floats


def broadcasts_batches(primitive: Primitive) -> None:
    """The `vmap` rule of a primitive whose operands are all stacks of matrices."""
    primitive.batch = lambda size, operands, batched, attrs: apply(
        primitive, *aligned(operands, batched), attrs=attrs
    )


def has_no_derivative(primitive: Primitive, way_out: str) -> None:
    """Makes both modes of differentiation raise, and name what to use instead."""

    def refuse(*unused: Any) -> NoReturn:
        raise NotImplementedError(f"{primitive} has no derivative. {way_out}")

    primitive.vjp, primitive.jvp = (Rule(refuse),), refuse


def panels(name: str, A: Tensor) -> list[tuple[int, int]]:
    """The ranges of columns in which a factorization goes down the diagonal."""
    rows, steps = A.shape[-2], min(A.shape[-2:])
    limit = tallest_panel(1) if A.is_cuda else _MOST_CPU_ROWS
    if rows > limit:
        raise RuntimeError(f"{name}: {A.device} factors at most {limit:,} rows, but got {rows:,}")
    width = next(each for each in PANEL_WIDTHS if not A.is_cuda or rows <= tallest_panel(each))
    return [(start, min(start + width, steps)) for start in range(0, steps, width)]


def column_major(A: Tensor) -> Tensor:
    """A copy with the strides that LAPACK, and so PyTorch, gives its results."""
    return A.mT.clone(memory_format=contiguous_format).mT


def with_extra_column(A: Tensor) -> Tensor:
    """A copy to factor in. It is column-major, so that one binding reaches a panel of any matrix."""
    return cat([A.mT, A.new_zeros(*A.shape[:-2], 1, A.shape[-2])], -2).mT


def read_batch(tensor: Tensor) -> Array:
    """A tensor's values; under `vmap`, those of the whole batch."""
    while tensor._level is not None:
        tensor = tensor._inner
    return read(tensor)


def spread(A: Tensor, other: Tensor) -> Tensor:
    """`A`, expanded to the batch that it shares with `other`."""
    return A.expand(*broadcast_shapes(A.shape[:-2], other.shape[:-2]), *A.shape[-2:])


def identity_like(A: Tensor) -> Tensor:
    """One matrix of the shape of those in `A`."""
    return eye(A.shape[-2], A.shape[-1], dtype=A.dtype, device=A.device)


def diagonal_mask(A: Tensor) -> Tensor:
    """One bool matrix of the shape of those in `A`, true on its diagonal."""
    return eye(A.shape[-2], A.shape[-1], dtype=dtypes.bool_, device=A.device)


def diagonal_of(A: Tensor) -> Tensor:
    """The diagonal of each matrix: (..., n)."""
    return A.diagonal(0, -2, -1)


def diagonal_row(A: Tensor) -> Tensor:
    """The diagonal of each matrix, as a row: (..., 1, n)."""
    return diagonal_of(A)[..., None, :]


def with_diagonal(A: Tensor, values: Tensor) -> Tensor:
    """Square matrices, with their diagonals replaced by a row of values each."""
    return values.where(diagonal_mask(A), A)


def lower_half(A: Tensor) -> Tensor:
    """The lower triangle with its diagonal halved: of a Hermitian matrix, the T that makes it T + T.mH."""
    return (A / 2).where(diagonal_mask(A), A.tril())


def tied_to(value: Tensor, source: Tensor) -> Tensor:
    """`value`, on the tape with a derivative of zero by `source`."""
    return value.where(source.new_ones((), dtype=dtypes.bool_), source)


def quotient(top: Tensor, bottom: Tensor) -> Tensor:
    """`top / bottom`, where 0 / 0 is 0: a result that the loss never used must not spoil its gradient."""
    return top / bottom.where((bottom != 0) | (top != 0), 1)
