"""Carries primitives out in pieces, when a tensor is larger than one binding.

A job's dims are named as in `einsum`. It is halved along whichever dim most shrinks a tensor that is too
large, until all fit. This runs below the tape and the transforms.

Most functions here are, or make, a primitive's `in_windows`: given the empty result, the operands and the
attrs, it fills the result and returns it.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from .._core import apply, fits, is_tensor, overwrite, too_large_to_bind, update
from .._graph import dtypes, primitives
from .._graph.primitives import Primitive, Reduce
from .arguments import with_size
from .promotion import cast, widened

if TYPE_CHECKING:
    from .._tensor import Tensor

Names: TypeAlias = Sequence[Hashable]  # one for each of a tensor's dims; None for a dim that must stay whole
InWindows: TypeAlias = Callable[["Tensor", Sequence[Any], Any], "Tensor"]
_ACROSS = "across"  # a dim of the operands that the result's elements depend on as a whole


def _dim_to_halve(primitive: Primitive, tensors: Sequence[Any], names: Sequence[Names]) -> Hashable:
    """None if every tensor fits."""
    for tensor, own in zip(tensors, names, strict=True):
        if is_tensor(tensor) and not fits(tensor):
            dims = zip(own, tensor._layout.shape, tensor._layout.strides, strict=True)
            choices = [
                (abs(step) * size, size, name) for name, size, step in dims if name is not None and size > 1
            ]
            if not choices:
                raise too_large_to_bind(primitive, tensor._executor)
            return max(choices, key=lambda choice: choice[:2])[2]
    return None


def _halves(tensors: Sequence[Any], names: Sequence[Names], name: Hashable) -> list[list[Any]]:
    halves: list[list[Any]] = [[], []]
    for tensor, own in zip(tensors, names, strict=True):
        is_split = name in own and tensor.shape[own.index(name)] > 1
        for half, part in zip(
            halves, tensor.chunk(2, own.index(name)) if is_split else [tensor] * 2, strict=True
        ):
            half.append(part)
    return halves


def _pieces(
    primitive: Primitive, tensors: Sequence[Any], names: Sequence[Names]
) -> Iterator[tuple[int, list[Any]]]:
    """Jobs that fit, in order, each with where its first tensor starts along `_ACROSS`."""
    jobs = [(0, list(tensors))]
    while jobs:
        start, job = jobs.pop()
        name = _dim_to_halve(primitive, job, names)
        if name is None:
            yield start, job
        else:
            low, high = _halves(job, names, name)
            skipped = low[0].shape[names[0].index(name)] if name == _ACROSS else 0
            jobs += [(start + skipped, high), (start, low)]


def _fill(
    primitive: Primitive,
    tensors: Sequence[Any],
    names: Sequence[Names],
    attrs: Any,
    by_halves: Callable[..., Tensor] | None = None,
) -> Tensor:
    """Computes the first tensor from the others. `by_halves` does so where `_ACROSS` has to be halved."""
    jobs = [list(tensors)]
    while jobs:
        out, *operands = job = jobs.pop()
        name = _dim_to_halve(primitive, job, names)
        if name is None:
            overwrite(out, apply(primitive, *operands, attrs=attrs))
        elif name == _ACROSS and by_halves is not None:
            overwrite(out, cast(by_halves(*operands), out.dtype))
        else:
            jobs += _halves(job, names, name)
    return tensors[0]


def _from_the_end(operand: Any, *last: Hashable) -> Names:
    """Names that line up as broadcasting does."""
    return [*range(-operand._layout.ndim, -len(last)), *last] if is_tensor(operand) else []


def _across(tensor: Tensor, dim: int) -> Names:
    return [_ACROSS if each == dim else each for each in range(tensor.ndim)]


def _keeping_whole(primitive: Primitive, last_dims: int) -> InWindows:
    def rule(out: Tensor, operands: Sequence[Any], attrs: Any) -> Tensor:
        tensors = [out, *operands]
        names = [_from_the_end(each, *[None] * last_dims) for each in tensors]
        return _fill(primitive, tensors, names, attrs)

    return rule


def elementwise(primitive: Primitive) -> InWindows:
    """For a primitive that can be cut along any dim."""
    return _keeping_whole(primitive, 0)


def rows(primitive: Primitive) -> InWindows:
    """For a primitive that needs each row in one binding."""
    return _keeping_whole(primitive, 1)


def whole_matrices(primitive: Primitive) -> InWindows:
    """For a primitive that needs each matrix in one binding."""
    return _keeping_whole(primitive, 2)


def reduction(primitive: Reduce, combine: Callable[..., Tensor]) -> InWindows:
    """For a reduction whose results over two halves `combine` into that over the whole."""

    def rule(out: Tensor, operands: Sequence[Any], dims: Sequence[int]) -> Tensor:
        (source,) = operands
        outermost = max(
            dims, key=lambda dim: (source.shape[dim] > 1, abs(source.stride(dim)), source.shape[dim])
        )
        kept = [None if dim in dims else dim for dim in range(out.ndim)]
        names = [_ACROSS if dim == outermost else name for dim, name in enumerate(kept)]

        def by_halves(part: Tensor) -> Tensor:
            return combine(
                *(apply(primitive, widened(half), attrs=dims) for half in part.chunk(2, outermost))
            )

        return _fill(primitive, [out, source], [kept, names], dims, by_halves)

    return rule


def cumsum(out: Tensor, operands: Sequence[Any], dim: int) -> Tensor:
    """Each piece starts from the totals of those before it."""
    carried = out.new_zeros(with_size(out._layout.shape, dim, 1), dtype=dtypes.accumulator(out.dtype))
    tensors = [out, *operands, carried]
    for _, (part, source, before) in _pieces(primitives.CUMSUM, tensors, [_across(out, dim)] * 3):
        sums = apply(primitives.CUMSUM, widened(source), attrs=dim) + before
        overwrite(part, cast(sums, out.dtype))
        overwrite(before, sums.narrow(dim, -1, 1))
    return out


def matmul(out: Tensor, operands: Sequence[Any], attrs: None) -> Tensor:
    """Cuts the batch, the rows, the columns or the inner dim. Partial products add up in float32."""

    def by_halves(left: Tensor, right: Tensor) -> Tensor:
        pairs = zip(left.chunk(2, -1), right.chunk(2, -2), strict=True)
        first, second = (apply(primitives.MATMUL, *map(widened, pair)) for pair in pairs)
        return first + second

    left, right = operands
    names = [
        _from_the_end(out, "m", "n"),
        _from_the_end(left, "m", _ACROSS),
        _from_the_end(right, _ACROSS, "n"),
    ]
    return _fill(primitives.MATMUL, [out, left, right], names, attrs, by_halves)


def patch_matmul(out: Tensor, operands: Sequence[Any], k_dims: int) -> Tensor:
    """As `matmul`. Of the inner dims it cuts the first long one, whose halves are runs of the left's rows."""
    left, right = operands
    batch, columns = [*range(left.ndim - 2)], [*range(left.ndim - 1, out.ndim)]
    inner = range(len(batch), len(batch) + k_dims)
    cut = max(inner, key=lambda dim: right.shape[dim] > 1)

    def by_halves(left: Tensor, right: Tensor) -> Tensor:
        halves = right.chunk(2, cut)
        lengths = [half.shape[inner.start : inner.stop].numel() for half in halves]
        pairs = zip(left.split(lengths, -1), halves, strict=True)
        first, second = (apply(primitives.PATCH_MATMUL, widened(a), b, attrs=k_dims) for a, b in pairs)
        return first + second

    names = [
        [*batch, "m", *columns],
        [*batch, "m", _ACROSS],
        [*batch, *(_ACROSS if dim == cut else None for dim in inner), *columns],
    ]
    return _fill(primitives.PATCH_MATMUL, [out, left, right], names, k_dims, by_halves)


def quantized_matmul(out: Tensor, operands: Sequence[Any], packing: primitives.Packing) -> Tensor:
    """As `matmul`, but a stored row of blocks stays whole."""

    def by_halves(left: Tensor, blocks: Tensor) -> Tensor:
        pairs = zip(left.chunk(2, 1), blocks.chunk(2), strict=True)
        first, second = (apply(primitives.QUANTIZED_MATMUL, widened(a), b, attrs=packing) for a, b in pairs)
        return first + second

    by_columns: list[Names] = [["m", "n"], ["m", None], ["n", None]]
    by_terms: list[Names] = [["m", None], ["m", _ACROSS], [_ACROSS, None]]
    names = by_columns if packing.transposed else by_terms
    return _fill(primitives.QUANTIZED_MATMUL, [out, *operands], names, packing, by_halves)


def attention(out: Tensor, operands: Sequence[Any], causal: bool) -> Tensor:
    """Cuts the batch and the heads, and the queries too unless their positions decide what they see."""
    queries = None if causal else "queries"
    tensors = [out, *operands]
    dims = [queries, queries, None, None, None, queries]
    return _fill(primitives.ATTENTION, tensors, [*map(_from_the_end, tensors, dims, [None] * 6)], causal)


def gather(out: Tensor, operands: Sequence[Any], dim: int) -> Tensor:
    """Looks every index up in both halves of the table, and keeps the value from the half that has it."""

    def by_halves(table: Tensor, index: Tensor) -> Tensor:
        low, high = table.chunk(2, dim)
        # An embedding repeats each index along a row, and the copies would outweigh the result.
        distinct = index[tuple(slice(None if step else 1) for step in index._layout.strides)]
        is_low = distinct < low.shape[dim]
        places = distinct.where(is_low, 0), (distinct - low.shape[dim]).where(~is_low, 0)
        below, above = (
            apply(primitives.GATHER, half, place.expand(index.shape), attrs=dim)
            for half, place in zip((low, high), places, strict=True)
        )
        return below.where(is_low, above)

    table, index = operands
    names = [range(out.ndim), _across(table, dim), range(out.ndim)]
    return _fill(primitives.GATHER, [out, table, index], names, dim, by_halves)


def write(target: Tensor, values: Tensor) -> None:
    """Replaces `target`'s elements in place, in as many pieces as it takes."""
    for _, piece in _pieces(primitives.WRITE, [target, values], [range(target.ndim)] * 2):
        overwrite(*piece)


def scatter(target: Tensor, index: Tensor, values: Tensor, dim: int, add: bool) -> None:
    """Updates `target` in place. Each piece of it sees every index, and skips those that lie elsewhere."""
    names = [_across(target, dim), range(index.ndim), range(index.ndim)]
    for start, (part, *operands) in _pieces(primitives.SCATTER, [target, index, values], names):
        update(primitives.SCATTER, part, tuple(operands), (dim, add, start, target.shape[dim]))
