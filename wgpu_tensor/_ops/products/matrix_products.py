"""Matrix products."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..._api.export import export
from ..._core import apply, cast, chunks, narrowed, widened
from ..._core.rules import Rule, Spec, aligned
from ..._graph import dtypes
from ..._graph.layout import Shape, broadcast_shapes
from ..._graph.primitives import (
    Primitive,
    stacked_matrices,
)
from ..base.pieces import reduced_in_pieces
from ..base.promotion import autocasted, unsupported
from ..elementwise.arithmetic import complex_

if TYPE_CHECKING:
    from ..._tensor import Tensor

_FEWEST_WORTH_FOLDING = 1 << 16  # elements of a product


def batch_folded(left: Tensor, right: Tensor, shape: Shape) -> tuple[Tensor, Tensor]:
    """Factors whose product has the same sum to `shape`, but is not far larger than they are.

    A sum of products is one product with a longer inner dim. That costs a copy of each factor.
    """
    if left._layout.ndim == right._layout.ndim == 2:
        return left, right
    batch = broadcast_shapes(left._layout.shape[:-2], right._layout.shape[:-2])
    kept = (1,) * (len(batch) + 2 - len(shape)) + shape[:-2]
    summed = [dim for dim, size in enumerate(batch) if size != kept[dim]]
    (rows, inner), columns = left._layout.shape[-2:], right._layout.shape[-1]
    is_large = math.prod(batch) * rows * columns >= _FEWEST_WORTH_FOLDING
    if not (summed and is_large and rows * columns > inner * (rows + columns)):
        return left, right
    others = [dim for dim in range(len(batch)) if dim not in summed]
    terms, last = inner * math.prod(batch[dim] for dim in summed), len(batch) + 1
    left = left.expand(*batch, rows, inner).permute(*others, last - 1, *summed, last)
    right = right.expand(*batch, inner, columns).permute(*others, *summed, last - 1, last)
    return left.reshape(*kept, rows, terms), right.reshape(*kept, terms, columns)


def product_for(operand: Spec, left: Tensor, right: Tensor) -> Tensor:
    """`left @ right` as the gradient of an operand, which the tape goes on to sum to that one's shape."""
    return _product(*batch_folded(left, right, operand.shape))


def _product_like(spec: Spec, left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`, column-major if the operand that it is the gradient of is, as a Linear's weight is."""
    left, right = batch_folded(left, right, spec.shape)
    if spec.layout.strides[-2] == 1 and spec.layout.strides[-1] != 1:
        return _product(right.mT, left.mT).mT
    return _product(left, right)


def _tangent(operands: Sequence[Tensor], tangents: Sequence[Any], out: Tensor, attrs: None) -> Tensor:
    (left, right), (by_left, by_right) = operands, tangents
    if by_left is None or by_right is None:
        return _product(left if by_left is None else by_left, right if by_right is None else by_right)
    return _product(by_left, right) + _product(left, by_right)


def _matmul_in_chunks(out: Tensor, operands: Sequence[Any], attrs: None) -> None:
    """Cuts the batch, the rows, the columns or the inner dim. Partial products add up in float32."""

    def by_halves(left: Tensor, right: Tensor) -> Tensor:
        pairs = zip(left.chunk(2, -1), right.chunk(2, -2), strict=True)
        first, second = (apply(MATMUL, *map(widened, pair)) for pair in pairs)
        return first + second

    left, right = operands
    names = [
        chunks.from_the_end(out, "m", "n"),
        chunks.from_the_end(left, "m", chunks.ACROSS),
        chunks.from_the_end(right, chunks.ACROSS, "n"),
    ]
    chunks.fill(MATMUL, [out, left, right], names, attrs, by_halves)


MATMUL = Primitive(
    "matmul",
    stacked_matrices,
    vjp=[
        Rule(lambda g, y, spec: _product_like(spec, g, y.mT)),
        Rule(lambda g, x, spec: _product_like(spec, x.mT, g)),
    ],
    jvp=_tangent,
    batch=lambda size, operands, batched, attrs: _product(*aligned(operands, batched)),
    in_chunks=_matmul_in_chunks,
    label="mm",
)


def _product(left: Tensor, right: Tensor) -> Tensor:
    """Of two stacks of matrices, of one dtype."""
    of, shape = left.dtype, left._layout.shape
    if of.is_complex:
        a, b, c, d = left.real, left.imag, right.real, right.imag
        return complex_(_product(a, c) - _product(b, d), _product(a, d) + _product(b, c))
    if not shape[-1] or not (of.is_floating_point or left._executor.has_kernel("matmul", of)):
        factors = left.unsqueeze(-1), right.unsqueeze(-3)
        return reduced_in_pieces(lambda a, b: (a * b).sum(-2, True, dtype=of), factors, [-2]).squeeze(-2)
    if len(shape) > 2 and right._layout.ndim == 2:  # one tall product has fuller tiles, and one gradient
        rows = left.reshape(math.prod(shape[:-1]), shape[-1])
        return apply(MATMUL, rows, right).view(*shape[:-1], right._layout.shape[1])
    return apply(MATMUL, left, right)


@export("torch", "torch.linalg", out=True)
def matmul(input: Tensor, other: Tensor) -> Tensor:
    """The matrix product over the last two dims, broadcasting the rest. A vector is a row or a column."""
    left, right = autocasted(input, other)
    rows, columns = left._layout.shape, right._layout.shape
    if not rows or not columns:
        raise RuntimeError(
            f"both arguments to matmul need to be at least 1D, but have shapes {rows} and {columns}"
        )
    if rows[-1] != columns[-2 if len(columns) > 1 else 0]:
        raise RuntimeError(
            f"matmul: shapes {rows} and {columns} cannot be multiplied: their inner sizes differ. "
            "If the right side is an (out, in) weight, pass weight.T."
        )
    if left.dtype is not right.dtype:
        raise RuntimeError(
            f"matmul: expected both sides to have the same dtype, but got {left.dtype} and {right.dtype}"
        )
    if left.dtype is dtypes.bool_:
        raise unsupported("matmul", left.dtype)
    result = _product(
        left if len(rows) > 1 else left.unsqueeze(0), right if len(columns) > 1 else right.unsqueeze(1)
    )
    result = result if len(rows) > 1 else result.squeeze(-2)
    return result if len(columns) > 1 else result.squeeze(-1)


def _of_ranks(name: str, left: Tensor, right: Tensor, *ranks: int) -> Tensor:
    rows, columns = left._layout.shape, right._layout.shape
    if (len(rows), len(columns)) != ranks or rows[:-2] != columns[:-2]:
        raise RuntimeError(
            f"{name} takes tensors of {ranks[0]} and {ranks[1]} dims that need no broadcasting, but got "
            f"shapes {rows} and {columns}"
        )
    return matmul(left, right)


@export(out=True)
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of two matrices."""
    return _of_ranks("mm", input, mat2, 2, 2)


@export(out=True)
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """The products of two equally long stacks of matrices."""
    return _of_ranks("bmm", input, mat2, 3, 3)


@export(out=True)
def mv(input: Tensor, vec: Tensor) -> Tensor:
    """A matrix times a vector."""
    return _of_ranks("mv", input, vec, 2, 1)


@export(out=True)
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """The sum of the products of two vectors' elements."""
    input, tensor = narrowed(input, tensor)
    if input.ndim != 1 or input.shape != tensor.shape or input.dtype is not tensor.dtype:
        raise RuntimeError(
            f"dot takes two vectors of one size and dtype, but got {tuple(input.shape)} of {input.dtype} "
            f"and {tuple(tensor.shape)} of {tensor.dtype}"
        )
    wide = widened(input) * widened(tensor)
    return cast(wide.sum(dtype=wide.dtype), input.dtype)


@export(out=True)
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """`out[i, j] = input[i] * vec2[j]`."""
    if input.ndim != 1 or vec2.ndim != 1:
        raise RuntimeError(
            f"outer takes two vectors, but got shapes {tuple(input.shape)} and {tuple(vec2.shape)}"
        )
    return input.unsqueeze(1) * vec2


def _scaled_sum(input: Tensor, product: Tensor, beta: Any, alpha: Any) -> Tensor:
    start, product = autocasted(input.expand(product.shape), product)
    if not dtypes.is_differentiable(product.dtype):
        beta, alpha = int(beta), int(alpha)
    scaled = widened(product) if alpha == 1 else widened(product) * alpha
    if not beta:  # `input` is then ignored, even its NaNs
        start = start.masked_fill(start.new_ones((), dtype=dtypes.bool_), 0)
    return cast(scaled.add(start, alpha=beta), product.dtype)


@export(out=True)
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """beta * input + alpha * mm(mat1, mat2)."""
    return _scaled_sum(input, mm(mat1, mat2), beta, alpha)


@export(out=True)
def baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """beta * input + alpha * bmm(batch1, batch2)."""
    return _scaled_sum(input, bmm(batch1, batch2), beta, alpha)
