"""Invertible functions with known Jacobians, as in `torch.distributions.transforms`."""

from __future__ import annotations

import copy
import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from .._graph.dtypes import finfo
from .._graph.layout import Size
from .._ops.base.creation import arange
from .._ops.elementwise.transcendental import logaddexp
from .._ops.shape.join import cat
from .._ops.shape.views import broadcast_shapes
from .._tensor import Tensor
from . import constraints
from ._formulas import softplus, sum_of_last, with_event_dim
from .constraints import Constraint
from .utils import broadcast_all

# fmt: off
__all__ = [
    "AbsTransform", "AffineTransform", "ComposeTransform", "ExpTransform", "IndependentTransform",
    "LowerCholeskyTransform", "PowerTransform", "ReshapeTransform", "SigmoidTransform", "SoftmaxTransform",
    "SoftplusTransform", "StickBreakingTransform", "TanhTransform", "Transform", "identity_transform",
]
# fmt: on


class Transform:
    """A subclass defines `_call`, `_inverse`, `log_abs_det_jacobian`, `domain` and `codomain`.

    With `cache_size=1` it remembers the last pair of tensors, so that inverting a result is exact.
    """

    bijective = False
    domain: Constraint
    codomain: Constraint

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"cache_size must be 0 or 1, not {cache_size}")
        self._cache_size = cache_size
        self._last: tuple[Tensor, Tensor] | None = None

    def __call__(self, x: Tensor) -> Tensor:
        if self._last is not None and self._last[0] is x:
            return self._last[1]
        return self._remembered(x, self._call(x))[1]

    def _inverse_call(self, y: Tensor) -> Tensor:
        if self._last is not None and self._last[1] is y:
            return self._last[0]
        return self._remembered(self._inverse(y), y)[0]

    def _remembered(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        self._last = (x, y) if self._cache_size else None
        return x, y

    def __eq__(self, other: object) -> bool:
        return self is other

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    @property
    def inv(self) -> Transform:
        """The transform that undoes this one."""
        return _Inverse(self)

    @property
    def event_dim(self) -> int:
        """How many trailing dims are transformed together, if input and result agree on that."""
        if self.domain.event_dim != self.codomain.event_dim:
            raise ValueError(
                f"{self} changes the dims of an event. Use domain.event_dim or codomain.event_dim."
            )
        return self.domain.event_dim

    @property
    def sign(self) -> Tensor | int:
        """1 where the function rises, and -1 where it falls."""
        raise NotImplementedError(f"{self} is not known to be monotonic")

    def with_cache(self, cache_size: int = 1) -> Transform:
        """The same transform, with another `cache_size`."""
        cached = copy.copy(self)
        Transform.__init__(cached, cache_size)
        return cached

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """log |det dy/dx| for each event, where y is the result for x."""
        raise NotImplementedError(f"{self} has no Jacobian determinant")

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        """The shape of the result for an input of this shape."""
        return shape

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        """The shape of the input that gives a result of this shape."""
        return shape

    def _call(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{self} does not define _call()")

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError(f"{self} has no inverse")


class _Comparable(Transform):
    """Equal to another of its class that has equal `_parameters`."""

    _parameters: tuple[str, ...] = ()

    def __eq__(self, other: object) -> bool:
        def same(left: Any, right: Any) -> bool:
            verdict = left is right or left == right
            return bool(verdict.all() if isinstance(verdict, Tensor) else verdict)

        names = self._parameters
        return type(other) is type(self) and all(
            same(getattr(self, each), getattr(other, each)) for each in names
        )

    def __hash__(self) -> int:
        return hash(type(self))


class _Inverse(_Comparable):
    _parameters = ("inv",)

    def __init__(self, transform: Transform) -> None:
        super().__init__()
        self._forward, self.bijective = transform, transform.bijective

    @property
    def domain(self) -> Constraint:  # type: ignore[override]
        return self._forward.codomain

    @property
    def codomain(self) -> Constraint:  # type: ignore[override]
        return self._forward.domain

    @property
    def inv(self) -> Transform:
        return self._forward

    @property
    def sign(self) -> Tensor | int:
        return self._forward.sign

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self._forward.with_cache(cache_size).inv

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._forward.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._forward.inverse_shape(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._forward.forward_shape(shape)

    def _call(self, x: Tensor) -> Tensor:
        return self._forward._inverse_call(x)


# Transforms made of others


class ComposeTransform(_Comparable):
    """Each of `parts` in turn."""

    _parameters: tuple[str, ...] = ("parts",)

    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__()
        self.parts = [part.with_cache(cache_size) if cache_size else part for part in parts]
        self.bijective = all(part.bijective for part in parts)
        # The dims that an event needs at the start, so that every part sees whole events of its own.
        needed = gained = 0
        for part in parts:
            needed = max(needed, part.domain.event_dim - gained)
            gained += part.codomain.event_dim - part.domain.event_dim
        self.domain = with_event_dim(parts[0].domain, needed) if parts else constraints.real
        self.codomain = with_event_dim(parts[-1].codomain, needed + gained) if parts else constraints.real

    @property
    def inv(self) -> Transform:
        return ComposeTransform([part.inv for part in reversed(self.parts)])

    @property
    def sign(self) -> Tensor | int:
        return functools.reduce(operator.mul, (part.sign for part in self.parts), 1)

    def with_cache(self, cache_size: int = 1) -> Transform:
        return ComposeTransform(self.parts, cache_size)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        event_dim, total = self.domain.event_dim, x.new_zeros(x.shape[: x.ndim - self.domain.event_dim])
        for number, part in enumerate(self.parts, 1):
            result, outer_dims = (
                y if number == len(self.parts) else part(x),
                event_dim - part.domain.event_dim,
            )
            total = total + sum_of_last(part.log_abs_det_jacobian(x, result), outer_dims)
            x, event_dim = result, outer_dims + part.codomain.event_dim
        return total

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return shape

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self.inv.forward_shape(shape)

    def _call(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x


identity_transform = ComposeTransform([])


class IndependentTransform(ComposeTransform):
    """`base_transform`, with more dims taken as one event: its log-determinants are summed over them."""

    _parameters = ("parts", "reinterpreted_batch_ndims")

    def __init__(
        self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0
    ) -> None:
        super().__init__([base_transform], cache_size)
        self.base_transform, self.reinterpreted_batch_ndims = self.parts[0], reinterpreted_batch_ndims
        self.domain = constraints.independent(self.domain, reinterpreted_batch_ndims)
        self.codomain = constraints.independent(self.codomain, reinterpreted_batch_ndims)

    @property
    def inv(self) -> Transform:
        return IndependentTransform(self.base_transform.inv, self.reinterpreted_batch_ndims)

    def with_cache(self, cache_size: int = 1) -> Transform:
        return IndependentTransform(self.base_transform, self.reinterpreted_batch_ndims, cache_size)


# Elementwise transforms


class _Rising(_Comparable):
    bijective = True
    domain = constraints.real
    sign = 1


class ExpTransform(_Rising):
    """`exp(x)`, onto the positive numbers."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


def _inside_unit_interval(y: Tensor) -> Tensor:
    limits = finfo(y.dtype)
    return y.clamp(limits.tiny, 1 - limits.eps)


class SigmoidTransform(_Rising):
    """`sigmoid`, kept off 0 and 1 so that the inverse is finite."""

    codomain = constraints.unit_interval

    def _call(self, x: Tensor) -> Tensor:
        return _inside_unit_interval(x.sigmoid())

    def _inverse(self, y: Tensor) -> Tensor:
        return _inside_unit_interval(y).logit()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -softplus(x) - softplus(-x)


class SoftplusTransform(_Rising):
    """`log(1 + exp(x))`, onto the positive numbers."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return softplus(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + (-(-y).expm1()).log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -softplus(-x)


class TanhTransform(_Rising):
    """`tanh`. It rounds to 1 or -1 beyond about 9, where only `cache_size=1` can still invert it."""

    codomain = constraints.interval(-1.0, 1.0)

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return 2 * (math.log(2) - logaddexp(x, -x))


class AbsTransform(_Comparable):
    """`|x|`. It is not one-to-one: its inverse takes the positive branch."""

    domain = constraints.real
    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> Tensor:
        return y


class _Broadcasting(_Comparable):
    """A bijection whose parameters broadcast against its operand."""

    bijective = True

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return broadcast_shapes(
            shape, *(getattr(getattr(self, name), "shape", ()) for name in self._parameters)
        )

    inverse_shape = forward_shape


class PowerTransform(_Broadcasting):
    """x ** exponent, for positive x."""

    domain = codomain = constraints.positive
    _parameters = ("exponent",)

    def __init__(self, exponent: Tensor | float, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        (self.exponent,) = broadcast_all(exponent)

    @property
    def sign(self) -> Tensor:
        return self.exponent.sign()

    def _call(self, x: Tensor) -> Tensor:
        return x**self.exponent

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** (1 / self.exponent)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (self.exponent * y / x).abs().log()


class AffineTransform(_Broadcasting):
    """loc + scale * x, on events of `event_dim` dims."""

    _parameters = ("loc", "scale", "event_dim")

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, event_dim: int = 0, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.loc, self.scale = loc, scale
        self.domain = self.codomain = with_event_dim(constraints.real, event_dim)

    @property
    def sign(self) -> Tensor | int:
        return (
            self.scale.sign() if isinstance(self.scale, Tensor) else int(self.scale > 0) - int(self.scale < 0)
        )

    def _call(self, x: Tensor) -> Tensor:
        return x * self.scale + self.loc

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        scale, _ = broadcast_all(self.scale, x)
        return sum_of_last(scale.abs().log(), self.event_dim)


# Transforms of vectors and matrices


class SoftmaxTransform(_Comparable):
    """`softmax` along the last dim. It is not a bijection, as `StickBreakingTransform` is."""

    domain = constraints.real_vector
    codomain = constraints.simplex

    def _call(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()


class StickBreakingTransform(_Comparable):
    """n numbers to n + 1 shares: each takes a sigmoid's share of what is left. Zeros give equal shares."""

    bijective = True
    domain = constraints.real_vector
    codomain = constraints.simplex

    @staticmethod
    def _stick_offsets(x: Tensor) -> Tensor:
        return arange(x.shape[-1], 0, -1, dtype=x.dtype, device=x.device).log()

    def _call(self, x: Tensor) -> Tensor:
        taken, whole = (
            _inside_unit_interval((x - self._stick_offsets(x)).sigmoid()),
            x.new_ones((*x.shape[:-1], 1)),
        )
        return cat([taken, whole], -1) * cat([whole, (1 - taken).cumprod(-1)], -1)

    def _inverse(self, y: Tensor) -> Tensor:
        taken, left = y[..., :-1], y[..., 1:].flip(-1).cumsum(-1).flip(-1)
        return taken.log() - left.clamp_min(finfo(y.dtype).tiny).log() + self._stick_offsets(taken)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (y[..., :-1].log() - softplus(x - self._stick_offsets(x))).sum(-1)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return Size((*shape[:-1], shape[-1] + 1))

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return Size((*shape[:-1], shape[-1] - 1))


class LowerCholeskyTransform(_Comparable):
    """The lower triangle of a matrix, with the exponential of its diagonal."""

    domain = constraints.independent(constraints.real, 2)
    codomain = constraints.lower_cholesky

    def _call(self, x: Tensor) -> Tensor:
        return x.tril(-1) + x.diagonal(0, -2, -1).exp().diag_embed()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.tril(-1) + y.diagonal(0, -2, -1).log().diag_embed()


def _with_ending(shape: Sequence[int], old: Size, new: Size) -> Size:
    kept = len(shape) - len(old)
    if kept < 0 or tuple(shape[kept:]) != old:
        raise ValueError(f"the shape {tuple(shape)} does not end in {tuple(old)}")
    return Size((*shape[:kept], *new))


class ReshapeTransform(_Comparable):
    """Gives each event of `in_shape` the shape `out_shape`."""

    bijective = True
    _parameters = ("in_shape", "out_shape")

    def __init__(self, in_shape: Sequence[int], out_shape: Sequence[int], cache_size: int = 0) -> None:
        if math.prod(in_shape) != math.prod(out_shape):
            raise ValueError(f"{tuple(in_shape)} and {tuple(out_shape)} differ in their number of elements")
        super().__init__(cache_size)
        self.in_shape, self.out_shape = Size(in_shape), Size(out_shape)
        self.domain = with_event_dim(constraints.real, len(in_shape))
        self.codomain = with_event_dim(constraints.real, len(out_shape))

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(self.forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self.inverse_shape(y.shape))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x.new_zeros(x.shape[: x.ndim - len(self.in_shape)])

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return _with_ending(shape, self.in_shape, self.out_shape)

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return _with_ending(shape, self.out_shape, self.in_shape)
