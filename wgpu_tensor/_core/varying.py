"""A float that changes between the calls of a compiled function, and so is to be a parameter of its plan.

While a call is traced, a `Varying` stands where the float stood. Arithmetic on it gives another, and a
comparison becomes a condition of the replay. Tensor operators take it as a supplied scalar. Any other use
pins it: the recording then holds for that one value.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any, TypeAlias

from .._graph.node import Supplied
from .mode import MODE
from .trace import supplied

_Formula: TypeAlias = Callable[[Sequence[float]], Any]  # of the sources' values
DOORS: set[CodeType] = set()  # the functions that call `as_operand`, and do nothing else with the number
_MOST_CONDITIONS = 256


class VaryingNumbers:
    """Those of one traced call."""

    def __init__(self, values: Sequence[float] = ()) -> None:
        self.sources = range(len(values))
        self.values = values  # of the call that is being traced or replayed
        self.pinned: set[int] = set()
        self.is_tracing = True
        self._conditions: list[tuple[_Formula, Any]] = []

    def stand_in(self, source: int) -> Varying:
        return Varying(self.values[source], self, operator.itemgetter(source), frozenset([source]))

    def pin_all(self) -> None:
        self.pinned.update(self.sources)

    def require(self, formula: _Formula, outcome: Any) -> None:
        self._conditions.append((formula, outcome))
        if len(self._conditions) > _MOST_CONDITIONS:
            self.pin_all()

    def allow(self, values: Sequence[float]) -> bool:
        """Whether the call would take the same course with these."""
        try:
            return all(formula(values) is outcome for formula, outcome in self._conditions)
        except (ArithmeticError, TypeError):
            return False


class Varying(float):
    __slots__ = ("_formula", "_numbers", "_sources")
    _formula: _Formula
    _numbers: VaryingNumbers
    _sources: frozenset[int]

    def __new__(
        cls, value: float, numbers: VaryingNumbers, formula: _Formula, sources: frozenset[int]
    ) -> Varying:
        made = super().__new__(cls, value)
        made._numbers, made._formula, made._sources = numbers, formula, sources
        return made

    def pin(self) -> float:
        if self._numbers.is_tracing:
            self._numbers.pinned |= self._sources
        return float.__float__(self)

    def as_operand(self) -> Supplied | float:
        numbers, formula = self._numbers, self._formula
        is_followed = numbers.is_tracing and MODE.get().level is None
        return supplied(lambda: formula(numbers.values)) if is_followed else self.pin()

    def _combined(self, function: Callable[..., Any], *others: Any) -> Any:
        numbers, operands = self._numbers, (self, *others)
        if not all(isinstance(each, int | float) for each in others):
            return NotImplemented
        if not numbers.is_tracing or any(not _is_plain_or_among(each, numbers) for each in others):
            return function(*(each.pin() if type(each) is Varying else each for each in operands))
        varying = [each for each in operands if type(each) is Varying]
        parts = [each._formula if type(each) is Varying else _constant(each) for each in operands]

        def formula(values: Sequence[float]) -> Any:
            return function(*[part(values) for part in parts])

        try:
            result = formula(numbers.values)
        except ArithmeticError:  # which the caller may catch
            numbers.pin_all()
            raise
        if type(result) is bool:
            numbers.require(formula, result)
        elif type(result) is float:
            numbers.require(lambda values: type(formula(values)), float)
            return Varying(result, numbers, formula, frozenset().union(*(each._sources for each in varying)))
        else:
            numbers.pin_all()
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (self.pin(),)

    @property
    def real(self) -> float:
        return self


def _is_plain_or_among(value: Any, numbers: VaryingNumbers) -> bool:
    return type(value) in (int, float, bool) or (type(value) is Varying and value._numbers is numbers)


def _constant(value: Any) -> _Formula:
    return lambda values: value


def _following(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *others: self._combined(function, *others)


def _reflected(function: Callable[..., Any]) -> Callable[..., Any]:
    return _following(lambda own, other: function(other, own))


def _pinning(name: str) -> Callable[..., Any]:
    return lambda self, *arguments: getattr(self.pin(), name)(*arguments)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    setattr(Varying, f"__{_name}__", _following(getattr(operator, _name)))
    setattr(Varying, f"__r{_name}__", _reflected(getattr(operator, _name)))
for _name in ("neg", "pos", "abs", "eq", "ne", "lt", "le", "gt", "ge"):
    setattr(Varying, f"__{_name}__", _following(getattr(operator, _name)))
setattr(Varying, "__bool__", _following(bool))  # noqa: B010
for _name in (
    "float",
    "int",
    "hash",
    "repr",
    "str",
    "format",
    "round",
    "trunc",
    "floor",
    "ceil",
    "divmod",
    "rdivmod",
):
    setattr(Varying, f"__{_name}__", _pinning(f"__{_name}__"))
