"""Sums, products, extremes and statistics over dims."""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Unpack, overload

from ..._api.export import export
from ..._core import TensorState, apply, cast, chunks, widened
from ..._core.autograd.tape import is_tracked
from ..._core.rules import (
    LINEAR,
    Rule,
    batch_in_front,
)
from ..._graph import dtypes
from ..._graph.layout import Shape, broadcast_shapes
from ..._graph.primitives import (
    Reduce,
    Rules,
)
from ..base.arguments import Dims, integers, with_size, wrap_dim, wrap_dims
from ..base.concatenation import CONCAT
from ..base.creation import arange
from ..base.promotion import check_not_complex, in_full_precision, invalid_dtype, unsupported
from ..base.results import ValuesAndIndices
from ..elementwise.comparison import maximum, minimum, where
from ..elementwise.declare import BITS

if TYPE_CHECKING:
    from ..._tensor import Tensor


def _reduction(
    name: str, combine: str, of_halves: Callable[..., Tensor], **derivatives: Unpack[Rules]
) -> Reduce:
    """`of_halves` gives the result over a whole dim from those over its two halves."""

    def in_chunks(out: Tensor, operands: Sequence[Any], dims: Sequence[int]) -> None:
        (source,) = operands
        outermost = builtins.max(
            dims, key=lambda dim: (source.shape[dim] > 1, abs(source.stride(dim)), source.shape[dim])
        )
        kept = [None if dim in dims else dim for dim in range(out.ndim)]
        names = [chunks.ACROSS if dim == outermost else name for dim, name in enumerate(kept)]

        def by_halves(part: Tensor) -> Tensor:
            return of_halves(
                *(apply(primitive, widened(half), attrs=dims) for half in part.chunk(2, outermost))
            )

        chunks.fill(primitive, [out, source], [kept, names], dims, by_halves)

    batch = batch_in_front(lambda dims, size: tuple(dim + 1 for dim in dims))
    primitive = Reduce(name, combine, **derivatives | Rules(batch=batch, in_chunks=in_chunks))
    return primitive


def _by_slope(slope: Callable[..., Tensor]) -> Rules:
    """`slope(x, out, dims)` is the derivative of the result by each element."""
    return Rules(
        vjp=[Rule(lambda g, x, out, attrs: g * slope(x, out, attrs).conj())],
        jvp=lambda operands, tangents, out, dims: (tangents[0] * slope(*operands, out, dims)).sum(dims, True),
    )


def _share_of_extreme(x: Tensor, out: Tensor, dims: Shape) -> Tensor:
    chosen = widened(cast((x == out) | x.isnan(), x.dtype))
    return cast(chosen / chosen.sum(dims, True), x.dtype)


def _product_of_others(x: Tensor, out: Tensor, dims: Shape) -> Tensor:
    # Zeros are set aside rather than divided by. A lone one stays in, for the second derivative's sake.
    is_zero = x == 0
    nonzero, zero = where(is_zero, 1, x), where(is_zero, x, 0)
    other_zeros = is_zero.sum(dims, True, dtype=dtypes.int32) - is_zero.int()
    factor = where(other_zeros == 0, 1, where(other_zeros == 1, zero.sum(dims, True) - zero, 0))
    return apply(PROD, nonzero, attrs=dims) / nonzero * factor


SUM = _reduction("sum", "add", operator.add, vjp=[Rule(lambda g, spec: g.expand(spec.shape))], jvp=LINEAR)
PROD = _reduction("prod", "mul", operator.mul, **_by_slope(_product_of_others))
AMAX = _reduction("amax", "maximum", maximum, **_by_slope(_share_of_extreme))
AMIN = _reduction("amin", "minimum", minimum, **_by_slope(_share_of_extreme))


def reduced_dims(input: Tensor, dim: Dims) -> Shape:
    """The dims that a `dim=` argument names, in order. None and () name them all."""
    ndim = input._layout.ndim
    dims = () if dim is None else wrap_dims(dim, ndim)
    return tuple(sorted(dims)) if dims and ndim else tuple(range(ndim))


def _count(input: Tensor, dims: Shape) -> int:
    return math.prod(input._layout.shape[dim] for dim in dims)


def _squeezed(result: Tensor, dims: Shape, keepdim: bool) -> Tensor:
    if keepdim or not dims:
        return result
    return result.view([size for dim, size in enumerate(result._layout.shape) if dim not in dims])


def _fold(
    primitive: Reduce, input: Tensor, dims: Shape, keepdim: bool, identity: int | None = None
) -> Tensor:
    if not dims:
        return input.clone()
    for dim in dims if not input._layout.numel else ():
        if input.shape[dim]:
            continue
        if identity is None:
            raise IndexError(f"{primitive}(): cannot reduce over dimension {dim}, which has size zero")
        input = apply(
            CONCAT, input, input.new_full(with_size(input._layout.shape, dim, 1), identity), attrs=dim
        )
    return _squeezed(apply(primitive, input, attrs=dims), dims, keepdim)


def _for_totals(input: Tensor, of: dtypes.dtype | None) -> Tensor:
    if of is not None:
        return cast(input, of)
    return cast(input, dtypes.int64) if input.dtype._category in BITS else in_full_precision(input)


def _sum_as(input: Tensor, of: dtypes.dtype, dims: Shape, keepdim: bool) -> Tensor:
    """The sum in a wider dtype. A cast too large to bind would be stored, so it is made in halves."""
    if of.itemsize == input.itemsize or input.numel() * of.itemsize <= input._executor.binding_bytes:
        return _fold(SUM, cast(input, of), dims, keepdim, identity=0)
    shape, strides = input._layout.shape, input._layout.strides
    dim = builtins.max(range(input.ndim), key=lambda each: (shape[each] > 1, abs(strides[each])))
    first, second = (_sum_as(half, of, dims, True) for half in input.chunk(2, dim))
    return _squeezed(
        first + second if dim in dims else apply(CONCAT, first, second, attrs=dim), dims, keepdim
    )


@export(out=True)
def sum(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None
) -> Tensor:
    """The sum over dims. Integers widen to int64, and half types accumulate in float32."""
    if dtype is None and input.dtype._category in BITS:
        return _sum_as(input, dtypes.int64, reduced_dims(input, dim), keepdim)
    return _fold(SUM, _for_totals(input, dtype), reduced_dims(input, dim), keepdim, identity=0)


@export(out=True)
def prod(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None
) -> Tensor:
    """The product over dims."""
    return _fold(PROD, _for_totals(input, dtype), reduced_dims(input, dim), keepdim, identity=1)


def sum_to_size(self: Tensor, *size: Any) -> Tensor:
    """Undoes a broadcast by summing."""
    own = self._layout.shape
    shape = own if size == (own,) else integers(size)  # the tape calls this for every gradient
    if shape == own and (own or self.dtype._category not in BITS):
        return self
    if broadcast_shapes(shape, own) != own:
        raise RuntimeError(f"size {shape} is not expandable to size {own}")
    padded = (1,) * (len(own) - len(shape)) + shape
    dims = tuple(dim for dim in range(len(own)) if padded[dim] != own[dim])
    terms = cast(self, dtypes.int64) if self.dtype._category in BITS else self
    return (_fold(SUM, terms, dims, True, identity=0) if dims else terms).reshape(shape)


def inexact(name: str, input: Tensor, of: dtypes.dtype | None = None) -> Tensor:
    input = cast(input, of or input.dtype)
    if not dtypes.is_differentiable(input.dtype):
        raise RuntimeError(f"{name}() takes a floating point or complex tensor, but got {input.dtype}")
    return input


@export(out=True)
def mean(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None
) -> Tensor:
    """The average over dims."""
    input, dims = inexact("mean", input, dtype), reduced_dims(input, dim)
    total = _sum_as(input, dtypes.accumulator(input.dtype), dims, keepdim)
    return cast(total / _count(input, dims), input.dtype)


def _variance(
    input: Tensor, dim: Any, unbiased: bool | None, keepdim: bool, correction: float | None
) -> Tensor:
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    if correction is None:
        correction = 1 if unbiased is None else int(unbiased)
    wide, dims = widened(inexact("var", input)), reduced_dims(input, dim)
    centred = wide - mean(wide, dims, True)
    squares = (centred * centred.conj()).real
    return sum(squares, dims, keepdim) / builtins.max(_count(input, dims) - correction, 0)


def _safe_sqrt(squares: Tensor) -> Tensor:
    """A square root whose slope at zero is zero."""
    if not is_tracked(squares):
        return squares.sqrt()
    return where(squares == 0, 0, where(squares == 0, 1, squares).sqrt())


@export(out=True)
def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The sum of squared distances from the mean, over n - correction. The correction defaults to 1."""
    return cast(_variance(input, dim, unbiased, keepdim, correction), input.dtype.to_real())


@export(out=True)
def std(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The square root of `var`."""
    return cast(_safe_sqrt(_variance(input, dim, unbiased, keepdim, correction)), input.dtype.to_real())


@export()
def var_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """`var` and `mean` over the same dims."""
    spread = var(input, dim, unbiased, keepdim, correction=correction)
    return spread, mean(input, None if isinstance(dim, bool) else dim, keepdim)


@export()
def std_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """`std` and `mean` over the same dims."""
    spread = std(input, dim, unbiased, keepdim, correction=correction)
    return spread, mean(input, None if isinstance(dim, bool) else dim, keepdim)


def p_norm(input: Tensor, p: float | str | None, dim: Dims, keepdim: bool) -> Tensor:
    """The vector norm over dims, of floating point or complex values."""
    wide = widened(input)
    if p in ("fro", None, 2):
        result = _safe_sqrt(sum((wide * wide.conj()).real, dim, keepdim))
    elif isinstance(p, str) or p is None:
        raise RuntimeError(f"norm: p must be a number, 'fro' or 'nuc', not {p!r}")
    elif math.isinf(p):
        result = (amax if p > 0 else amin)(wide.abs(), dim, keepdim)
    elif p in (0, 1):
        result = sum(wide.abs() if p else wide.abs().sign(), dim, keepdim)
    else:
        sizes = wide.abs()
        total = sum(
            where(sizes == 0, 0.0 if p > 0 else math.inf, where(sizes == 0, 1, sizes) ** p), dim, keepdim
        )
        result = where(total == 0, 0, where(total == 0, 1, total) ** (1 / p))
    return cast(result, input.dtype.to_real())


@export("torch", "torch.special", out=True)
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """log(sum(exp(input))) over dims, without overflow."""
    of = input.dtype if dtypes.is_differentiable(input.dtype) else dtypes.default()
    wide, dims = cast(input, dtypes.accumulator(of)), reduced_dims(input, dim)
    highest = _fold(AMAX, wide.detach().real, dims, True, identity=0)
    shift = where(highest.isinf(), 0, highest)
    return cast(_squeezed(sum((wide - shift).exp(), dims, True).log() + shift, dims, keepdim), of)


def _logical_reduction(primitive: Reduce, input: Tensor, dim: Dims, keepdim: bool, identity: bool) -> Tensor:
    dims = () if isinstance(dim, Sequence) and not dim else reduced_dims(input, dim)
    result = _fold(primitive, cast(input, dtypes.bool_), dims, keepdim, identity)
    return cast(result, dtypes.uint8) if input.dtype is dtypes.uint8 else result


@export(out=True)
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether any element over dims is not zero."""
    return _logical_reduction(AMAX, input, dim, keepdim, identity=False)


@export(out=True)
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether no element over dims is zero."""
    return _logical_reduction(AMIN, input, dim, keepdim, identity=True)


@export()
def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    """How many elements over dims are not zero, as int64."""
    return sum(input != 0, dim)


# Extremes. All of them propagate NaN.


def _extreme(primitive: Reduce, input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    if input.dtype.is_complex:
        raise unsupported(primitive.name, input.dtype)
    if not input._layout.numel and dim in (None, ()):
        raise RuntimeError(f"{primitive}(): an empty tensor has no extreme. Give a dim that is not empty.")
    return _fold(primitive, input, reduced_dims(input, dim), keepdim)


@export(out=True)
def amax(input: Tensor, dim: Dims = (), keepdim: bool = False) -> Tensor:
    """The greatest value over dims."""
    return _extreme(AMAX, input, dim, keepdim)


@export(out=True)
def amin(input: Tensor, dim: Dims = (), keepdim: bool = False) -> Tensor:
    """The least value over dims."""
    return _extreme(AMIN, input, dim, keepdim)


def _extreme_with_index(primitive: Reduce, input: Tensor, dim: int) -> ValuesAndIndices:
    """The extreme along a dim, which is kept, and the first index that holds it. No gradient flows."""
    check_not_complex(primitive.name, input)
    source = input.detach()
    best = _extreme(primitive, source, dim, True)
    if not input.ndim:
        return ValuesAndIndices(best, best.new_zeros((), dtype=dtypes.int64))
    size = input.shape[dim]
    places = arange(size, dtype=dtypes.int32, device=input.device).view(
        with_size((1,) * input.ndim, dim, size)
    )
    is_best = (source == best) | source.isnan() if input.dtype.is_floating_point else source == best
    return ValuesAndIndices(best, cast(amin(where(is_best, places, size), dim, True), dtypes.int64))


def _arg_extreme(primitive: Reduce, input: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    if input.dtype is dtypes.bool_:
        raise invalid_dtype("argmax or argmin", input.dtype)
    if dim is None:
        return _extreme_with_index(primitive, input.reshape(input.numel()), 0).indices.view(
            (1,) * input.ndim * keepdim
        )
    return _squeezed(
        _extreme_with_index(primitive, input, wrap_dim(dim, input.ndim)).indices,
        reduced_dims(input, dim),
        keepdim,
    )


@export(out=True)
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The first index of the greatest value, along a dim or in the flattened tensor."""
    return _arg_extreme(AMAX, input, dim, keepdim)


@export(out=True)
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The first index of the least value, along a dim or in the flattened tensor."""
    return _arg_extreme(AMIN, input, dim, keepdim)


def _max_or_min(primitive: Reduce, input: Tensor, dim: Any, keepdim: bool, other: Tensor | None) -> Any:
    if other is not None or isinstance(dim, TensorState):
        return (maximum if primitive is AMAX else minimum)(input, dim if other is None else other)
    if dim is None:
        return _extreme(primitive, input, None, False)
    values, indices = _extreme_with_index(primitive, input, wrap_dim(dim, input.ndim))
    if is_tracked(input):
        values = input.gather(dim, indices)  # the whole gradient goes to that one element
    dims = reduced_dims(input, dim)
    return ValuesAndIndices(_squeezed(values, dims, keepdim), _squeezed(indices, dims, keepdim))


@overload
def max(input: Tensor, dim: Tensor | None = None, *, other: Tensor | None = None) -> Tensor: ...
@overload
def max(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@export(out=True)
def max(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor | None = None) -> Any:
    """The greatest value; along a dim, with its index; or beside another tensor, `maximum`."""
    return _max_or_min(AMAX, input, dim, keepdim, other)


@overload
def min(input: Tensor, dim: Tensor | None = None, *, other: Tensor | None = None) -> Tensor: ...
@overload
def min(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@export(out=True)
def min(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor | None = None) -> Any:
    """The least value; along a dim, with its index; or beside another tensor, `minimum`."""
    return _max_or_min(AMIN, input, dim, keepdim, other)
