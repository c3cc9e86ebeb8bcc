"""Matrix products with a sparse operand."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .._core import is_tensor, most_terms, widened
from .._core.autograd.function import Function
from .._graph import dtypes
from .._graph.layout import Size
from .._ops.base.conversion import moved
from .._ops.base.creation import arange
from .._ops.base.promotion import autocasted
from .._ops.indexing.searching import searchsorted
from .._ops.shape.join import cat, stack
from .._tensor import Tensor
from ._tensor import Entries, SparseTensor, implements, unsupported


def _pieces(beside: Tensor, *vectors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Runs of entries, so short that a row of `beside` for each of them takes a bounded room."""
    length = max(most_terms(beside) // max(beside.shape[1], 1), 1)
    return zip(*(each.split(length) for each in vectors), strict=True)


class _SparseTimesDense(Function):
    """`out[rows[k]] += values[k] * dense[columns[k]]`.

    Left to the tape, the gathered rows would be kept until the backward pass: entries times features.
    """

    @staticmethod
    def forward(
        ctx: Any, values: Tensor, dense: Tensor, rows: Tensor, columns: Tensor, height: int
    ) -> Tensor:
        ctx.save_for_backward(values, dense, rows, columns)
        ctx.save_for_forward(values, dense, rows, columns)
        ctx.height = height
        out = None
        for weights, targets, sources in _pieces(dense, values, rows, columns):
            terms = widened(dense.index_select(0, sources)) * widened(weights).unsqueeze(1)
            if out is None:  # not in place, so that under `vmap` it gets the batch dims of the terms
                out = terms.new_zeros(height, dense.shape[1]).index_add(0, targets, terms)
            else:
                out.index_add_(0, targets, terms)
        assert out is not None
        return out.to(dense.dtype)

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        (g,), (values, dense, rows, columns) = grad_outputs, ctx.saved_tensors
        by_values = by_dense = None
        if ctx.needs_input_grad[0]:
            products = (
                widened(g.index_select(0, targets)) * widened(dense.index_select(0, sources)).conj()
                for targets, sources in _pieces(dense, rows, columns)
            )
            by_values = cat([each.sum(1) for each in products])
        if ctx.needs_input_grad[1]:
            by_dense = _SparseTimesDense.apply(values.conj(), g, columns, rows, len(dense))
        return by_values, by_dense, None, None, None

    @staticmethod
    def jvp(ctx: Any, *grad_inputs: Any) -> Any:
        values, dense, *indices = ctx.saved_tensors
        first = _SparseTimesDense.apply(grad_inputs[0], dense, *indices, ctx.height)
        return first + _SparseTimesDense.apply(values, grad_inputs[1], *indices, ctx.height)


def _factors(left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    left, right = autocasted(left, right)
    if left.dtype is not right.dtype:
        raise RuntimeError(f"matmul: both sides need the same dtype, but got {left.dtype} and {right.dtype}")
    if left.dtype is dtypes.bool_:
        raise unsupported("A matrix product of bool")
    return left, right


def _times_dense(matrix: Entries, dense: Tensor) -> Tensor:
    """The product along the first dim of `dense`, whose other dims all count as features."""
    values, dense = _factors(matrix.values, dense)
    rows, columns = moved(matrix.indices, values._executor, None)
    features = dense.shape[1:]
    flat = dense.reshape(len(dense), features.numel())
    return _SparseTimesDense.apply(values, flat, rows, columns, matrix.shape[0]).view(
        matrix.shape[0], *features
    )


def _times_sparse(left: Entries, right: Entries) -> Entries:
    """Pairs each entry on the left with the row that its column names on the right, and sums the pairs."""
    right = right.coalesced()
    weights, others = _factors(left.values, right.values)
    rows, inner = moved(left.indices, weights._executor, None)
    right_rows, columns = moved(right.indices, weights._executor, None)
    starts = searchsorted(right_rows, inner)
    counts = searchsorted(right_rows, inner, right=True) - starts
    ends = counts.cumsum(0)
    pairs = arange(int(ends[-1]) if left.nnz else 0, device=ends.device)
    on_left = searchsorted(ends, pairs, right=True)
    on_right = pairs + (starts + counts - ends).index_select(0, on_left)
    indices = stack([rows.index_select(0, on_left), columns.index_select(0, on_right)])
    terms = widened(weights).index_select(0, on_left) * widened(others).index_select(0, on_right)
    product = Entries(indices, terms, Size((left.shape[0], right.shape[1])))
    product = product.in_layout(left.layout, left.index_dtype)
    return product._replace(values=product.values.to(weights.dtype))


@implements("matmul")
def _matmul(input: Tensor, other: Tensor) -> Tensor:
    for each in (input, other):
        if not is_tensor(each):
            raise TypeError(f"matmul takes tensors, not {type(each).__name__}")
        if isinstance(each, SparseTensor) and (each.sparse_dim(), each.dense_dim()) != (2, 0):
            raise unsupported("A product with anything but a matrix of two sparse dims")
    inner = max(other.ndim - 2, 0)
    if not input.ndim or not other.ndim or input.shape[-1] != other.shape[inner]:
        raise RuntimeError(
            f"matmul: shapes {tuple(input.shape)} and {tuple(other.shape)} cannot be multiplied"
        )
    if isinstance(input, SparseTensor) and isinstance(other, SparseTensor):
        return SparseTensor(_times_sparse(input._entries, other._entries))
    if isinstance(input, SparseTensor):
        return _times_dense(input._entries, other.movedim(inner, 0)).movedim(0, inner).contiguous()
    assert isinstance(other, SparseTensor)
    return _times_dense(other._entries.transposed(), input.movedim(-1, 0)).movedim(0, -1).contiguous()


@implements("__rmatmul__")
def _reflected_matmul(input: Tensor, other: Tensor) -> Tensor:
    return _matmul(other, input)


def _of_ranks(name: str, left: Tensor, right: Tensor, *ranks: int) -> Tensor:
    if is_tensor(left) and is_tensor(right) and (left.ndim, right.ndim) != ranks:
        raise RuntimeError(
            f"{name} takes tensors of {ranks[0]} and {ranks[1]} dims, but got shapes {tuple(left.shape)} and "
            f"{tuple(right.shape)}"
        )
    return left.matmul(right) if is_tensor(left) else _matmul(left, right)


@implements("mm")
def spmm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of two matrices, either or both of which may be sparse."""
    return _of_ranks("mm", input, mat2, 2, 2)


def mm(mat1: Tensor, mat2: Tensor, reduce: str = "sum") -> Tensor:
    """The product of two matrices, which is sparse if both are. A sparse one's gradient is sparse too."""
    if reduce != "sum":
        raise unsupported(f"mm with reduce={reduce!r}")
    return spmm(mat1, mat2)


@implements("mv")
def _mv(input: Tensor, vec: Tensor) -> Tensor:
    return _of_ranks("mv", input, vec, 2, 1)


@implements("addmm")
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """`beta * input + alpha * mm(mat1, mat2)`. With a `beta` of 0, NaN in `input` is ignored."""
    product = spmm(mat1, mat2)
    if not isinstance(input, SparseTensor):
        input, product = input.expand(product.shape), product.to_dense()
    scaled = product if alpha == 1 else product * alpha
    return scaled if beta == 0 else scaled + (input if beta == 1 else input * beta).to(product.dtype)


@implements("linear")
def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product = input.matmul(weight.t())
    return product if bias is None else product + bias.to(product.dtype)
