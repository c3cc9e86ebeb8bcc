"""The forms of a primitive's rules. All are written in ordinary tensor operations, so transforms nest.

`primitive.vjp` has a `Rule`, or None, for each operand; the last serves any further ones.
`primitive.jvp(operands, tangents, out, attrs)` gives the result's tangent; a missing tangent is None.
`primitive.batch(size, operands, batched, attrs)` gives the result with a leading batch dim, from operands
that have one where `batched` says so.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from .._graph.dtypes import dtype
from .._graph.executor import Executor
from .._graph.layout import Layout, Shape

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
