"""The form of a gradient's rule, and the rules that many primitives share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .._executors.interface import Executor
from .._graph.dtypes import dtype
from .._graph.layout import Layout, Shape
from .._graph.primitives import Primitive, Shared
from .dispatch import apply
from .state import TensorState

if TYPE_CHECKING:
    from .._tensor import Tensor

OPERAND_NAMES = ("x", "y", "z")


class Spec(NamedTuple):
    """What the tape knows of a tensor without keeping its values."""

    layout: Layout
    dtype: dtype
    executor: Executor

    @property
    def shape(self) -> Shape:
        return self.layout.shape


class Rule:
    """One operand's gradient. The function's parameters say what it needs, and the tape keeps nothing else.

    `g`: the result's gradient. `x`, `y`, `z`: the first three operands. `operands`: all of them. `out`: the
    result. `attrs`. `index`: which operand is meant. `spec`, `specs`: the `Spec` of that one, and of all.
    `shared`: a dict in which the operands' rules may leave work for one another.

    A `holomorphic` rule is a plain derivative, which a complex gradient has to be conjugated around.
    """

    def __init__(self, function: Callable[..., Any], holomorphic: bool = False) -> None:
        self._function = function
        self._holomorphic = holomorphic
        self.names = function.__code__.co_varnames[: function.__code__.co_argcount]
        self.values = tuple(name for name in self.names if name in (*OPERAND_NAMES, "operands", "out"))

    def forward(self, g: Tensor, known: Mapping[str, Any]) -> Tensor:
        return self._function(*[g if name == "g" else known[name] for name in self.names])

    def backward(self, g: Tensor, known: Mapping[str, Any]) -> Tensor:
        if self._holomorphic and g.dtype.is_complex:
            return self.forward(g.conj(), known).conj()
        return self.forward(g, known)


def linear_except(constant: int | None) -> Shared:
    """The tangent of a primitive that is linear in its operands together, except the one at `constant`."""

    def jvp(
        primitive: Primitive, operands: Sequence[Any], tangents: Sequence[Any], out: Tensor, attrs: Any
    ) -> Tensor:
        filled = [
            operand if index == constant else operand.new_zeros(operand.shape) if tangent is None else tangent
            for index, (operand, tangent) in enumerate(zip(operands, tangents, strict=True))
        ]
        return apply(primitive, *filled, attrs=attrs)

    return Shared(jvp)


def no_tangent(operands: Sequence[Any], tangents: Sequence[Any], out: Tensor, attrs: Any) -> None:
    return None


def batch_in_front(shifted: Callable[[Any, int], Any] = lambda attrs, size: attrs) -> Shared:
    """Batches every operand, and applies the primitive with attrs `shifted(attrs, size)` past the new dim."""

    def batch(
        primitive: Primitive, size: int, operands: Sequence[Any], batched: Sequence[bool], attrs: Any
    ) -> Tensor:
        spread = [
            each if has or not hasattr(each, "expand") else each.expand(size, *each.shape)
            for each, has in zip(operands, batched, strict=True)
        ]
        return apply(primitive, *spread, attrs=shifted(attrs, size))

    return Shared(batch)


def aligned(operands: Sequence[Any], batched: Sequence[bool]) -> list[Any]:
    """Gives batched operands enough dims that the batch stays in front when they broadcast."""
    pairs = list(zip(operands, batched, strict=True))
    ndim = max(each._layout.ndim - has for each, has in pairs if isinstance(each, TensorState))
    return [
        each[(slice(None),) + (None,) * (ndim + 1 - each.ndim)] if has and each.ndim <= ndim else each
        for each, has in pairs
    ]


LINEAR = linear_except(None)
# The batching rule of a primitive whose operands broadcast in their leading dims.
BROADCAST = Shared(
    lambda primitive, size, operands, batched, attrs: apply(
        primitive, *aligned(operands, batched), attrs=attrs
    )
)
