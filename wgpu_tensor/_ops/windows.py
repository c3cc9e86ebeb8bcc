"""Carries primitives out in pieces, when a tensor is larger than one binding.

A job's dims are named as in `einsum`. It is halved along whichever dim most shrinks a tensor that is too
large, until all fit. This runs below the tape and the transforms.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from .._core import apply, fits, is_tensor, overwrite, too_large_to_bind, update
from .._graph import primitives
from .._graph.primitives import Primitive, Reduce
from .promotion import cast, widened

if TYPE_CHECKING:
    from .._tensor import Tensor

Names: TypeAlias = Sequence[Hashable]  # one for each of a tensor's dims; None for a dim that must stay whole
InWindows: TypeAlias = Callable[["Tensor", Sequence[Any], Any], "Tensor"]
_ACROSS = "across"  # a dim of the operands that the result's elements depend on as a whole


def _dim_to_halve(primitive: Primitive, tensors: Sequence[Any], names: Sequence[Names]) -> Hashable:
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


def _fill(
    primitive: Primitive,
    tensors: Sequence[Any],
    names: Sequence[Names],
    attrs: Any,
    join: Callable[[list[Any], list[Any]], Tensor] | None = None,
) -> Tensor:
    """Computes the first tensor from the others. `join` does so from their halves along `_ACROSS`."""
    jobs = [list(tensors)]
    while jobs:
        out, *operands = job = jobs.pop()
        name = _dim_to_halve(primitive, job, names)
        if name is None:
            overwrite(out, apply(primitive, *operands, attrs=attrs))
        elif name == _ACROSS and join is not None:
            overwrite(out, cast(join(*_halves(operands, names[1:], name)), out.dtype))
        else:
            jobs += _halves(job, names, name)
    return tensors[0]


def _from_the_end(operand: Any, *last: Hashable) -> Names:
    """Names that line up as broadcasting does."""
    return [*range(-operand._layout.ndim, -len(last)), *last] if is_tensor(operand) else []


def _except(tensor: Tensor, dim: int, name: Hashable) -> Names:
    return [name if each == dim else each for each in range(tensor.ndim)]


def elementwise(primitive: Primitive) -> InWindows:
    def rule(out: Tensor, operands: Sequence[Any], attrs: Any) -> Tensor:
        return _fill(primitive, [out, *operands], [*map(_from_the_end, [out, *operands])], attrs)

    return rule


def rows(primitive: Primitive) -> InWindows:
    def rule(out: Tensor, operands: Sequence[Any], attrs: Any) -> Tensor:
        return _fill(
            primitive, [out, *operands], [_from_the_end(each, None) for each in (out, *operands)], attrs
        )

    return rule


def reduction(primitive: Reduce, combine: Callable[..., Tensor]) -> InWindows:
    def rule(out: Tensor, operands: Sequence[Any], dims: Sequence[int]) -> Tensor:
        (source,) = operands
        outermost = max(
            dims, key=lambda dim: (source.shape[dim] > 1, abs(source.stride(dim)), source.shape[dim])
        )
        kept = [None if dim in dims else dim for dim in range(out.ndim)]
        names = [_ACROSS if dim == outermost else name for dim, name in enumerate(kept)]

        def join(*halves: list[Any]) -> Tensor:
            return combine(*(apply(primitive, widened(half), attrs=dims) for (half,) in halves))

        return _fill(primitive, [out, source], [kept, names], dims, join)

    return rule


def cumsum(out: Tensor, operands: Sequence[Any], dim: int) -> Tensor:
    def join(*halves: list[Any]) -> Tensor:
        first, second = (apply(primitives.CUMSUM, widened(half), attrs=dim) for (half,) in halves)
        return apply(primitives.CONCAT, first, second + first.narrow(dim, -1, 1), attrs=dim)

    (source,) = operands
    if not fits(out) and not fits(
        out[(slice(1),) * dim + (slice(None),) + (slice(1),) * (out.ndim - dim - 1)]
    ):
        overwrite(out, cast(join(*([half] for half in source.chunk(2, dim))), out.dtype))
        return out
    return _fill(
        primitives.CUMSUM, [out, source], [_except(out, dim, None), _except(source, dim, _ACROSS)], dim, join
    )


def matmul(out: Tensor, operands: Sequence[Any], attrs: None) -> Tensor:
    def join(*halves: list[Any]) -> Tensor:
        first, second = (apply(primitives.MATMUL, *map(widened, half)) for half in halves)
        return first + second

    left, right = operands
    names = [
        _from_the_end(out, "m", "n"),
        _from_the_end(left, "m", _ACROSS),
        _from_the_end(right, _ACROSS, "n"),
    ]
    return _fill(primitives.MATMUL, [out, left, right], names, attrs, join)


def patch_matmul(out: Tensor, operands: Sequence[Any], k_dims: int) -> Tensor:
    left, right = operands
    batch, columns = [*range(left.ndim - 2)], [*range(left.ndim - 1, out.ndim)]
    names = [
        [*batch, "m", *columns],
        [*batch, "m", None],
        [*batch, _ACROSS, *[None] * (k_dims - 1), *columns],
    ]

    def join(*halves: list[Any]) -> Tensor:
        sizes = [half[1].shape[len(batch) : len(batch) + k_dims].numel() for half in halves]
        pairs = zip(halves[0][0].split(sizes, -1), (half[1] for half in halves), strict=True)
        first, second = (apply(primitives.PATCH_MATMUL, *pair, attrs=k_dims) for pair in pairs)
        return first + second

    return _fill(primitives.PATCH_MATMUL, [out, left, right], names, k_dims, join)


def quantized_matmul(out: Tensor, operands: Sequence[Any], packing: primitives.Packing) -> Tensor:
    def join(*halves: list[Any]) -> Tensor:
        first, second = (
            apply(primitives.QUANTIZED_MATMUL, widened(left), rows, attrs=packing) for left, rows in halves
        )
        return first + second

    by_columns: list[Names] = [["m", "n"], ["m", None], ["n", None]]
    by_terms: list[Names] = [["m", None], ["m", _ACROSS], [_ACROSS, None]]
    names = by_columns if packing.transposed else by_terms
    return _fill(primitives.QUANTIZED_MATMUL, [out, *operands], names, packing, join)


def whole_matrices(primitive: Primitive) -> InWindows:
    def rule(out: Tensor, operands: Sequence[Any], attrs: Any) -> Tensor:
        tensors = [out, *operands]
        return _fill(primitive, tensors, [_from_the_end(each, None, None) for each in tensors], attrs)

    return rule


def attention(out: Tensor, operands: Sequence[Any], causal: bool) -> Tensor:
    queries = None if causal else "queries"
    tensors = [out, *operands]
    dims = [queries, queries, None, None, None, queries]
    return _fill(primitives.ATTENTION, tensors, [*map(_from_the_end, tensors, dims, [None] * 6)], causal)


def gather(out: Tensor, operands: Sequence[Any], dim: int) -> Tensor:
    def join(low: list[Any], high: list[Any]) -> Tensor:
        index, middle = low[1], low[0].shape[dim]
        is_low = index < middle
        below = apply(primitives.GATHER, low[0], index.where(is_low, 0), attrs=dim)
        above = apply(primitives.GATHER, high[0], (index - middle).where(~is_low, 0), attrs=dim)
        return below.where(is_low, above)

    table, index = operands
    names = [range(out.ndim), _except(table, dim, _ACROSS), range(out.ndim)]
    return _fill(primitives.GATHER, [out, table, index], names, dim, join)


def write(target: Tensor, values: Tensor) -> None:
    names = [range(target.ndim)] * 2
    name = _dim_to_halve(primitives.WRITE, [target, values], names)
    for half in _halves([target, values], names, name):
        overwrite(*half)


def scatter(target: Tensor, index: Tensor, values: Tensor, dim: int, add: bool) -> None:
    """Updates `target` in place, in as many pieces as it takes."""
    total = target.shape[dim]
    names = [_except(target, dim, _ACROSS), range(index.ndim), range(index.ndim)]
    jobs = [(0, [target, index, values])]
    while jobs:
        first, job = jobs.pop()
        name = _dim_to_halve(primitives.SCATTER, job, names)
        if name is None:
            update(primitives.SCATTER, job[0], (job[1], job[2]), (dim, add, first, total))
        else:
            low, high = _halves(job, names, name)
            jobs += [(first + (low[0].shape[dim] if name == _ACROSS else 0), high), (first, low)]
