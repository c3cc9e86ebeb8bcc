"""Finds small trees of nodes.

A pattern is a variable, which stands for the same value wherever it appears; a number, for a constant with
that value; `("Op", *patterns)`, for a node and its first inputs; or a list of alternatives. With
`"Op:name"`, the match also holds the node under that name.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from .._constants import Stored, plain_value
from .._graph import Graph, Node

Match: TypeAlias = dict[str, Any]
_COMMUTATIVE = ("Add", "Mul")
_MOST_ELEMENTS = 8
_ROUNDING = 2e-7  # of a number to float32


class Matcher:
    def __init__(self, graph: Graph, outer: Matcher | None) -> None:
        self.graph = graph
        self._outer = outer
        self._makers = {name: node for node in graph.nodes for name in node.outputs if name}
        self._inputs = {each.name for each in graph.inputs}

    def holder(self, name: str) -> Graph | None:
        """The graph, this one or one around it, that has the value as a constant which no feed overrides."""
        if name in self._inputs or name in self._makers:
            return None
        if name in self.graph.constants:
            return self.graph
        return self._outer.holder(name) if self._outer else None

    def constant(self, name: str) -> Stored | None:
        holder = self.holder(name)
        return holder.constants[name] if holder else None

    def numbers(self, name: str) -> list[Any] | None:
        """The elements of a small constant."""
        stored = self.constant(name)
        if stored is None or stored.count > _MOST_ELEMENTS or stored.dtype.is_complex:
            return None
        return plain_value(stored).ravel().tolist()

    def scalar(self, name: str) -> float | None:
        """The value of a constant that cannot change the shape of any vector that it meets."""
        stored, numbers = self.constant(name), self.numbers(name)
        return numbers[0] if stored and numbers and stored.shape in ((), (1,)) else None

    def matches(self, pattern: Any, name: str, known: Match) -> Iterator[Match]:
        if isinstance(pattern, list):
            for alternative in pattern:
                yield from self.matches(alternative, name, known)
        elif isinstance(pattern, str):
            if known.get(pattern, name) == name:
                yield {**known, pattern: name}
        elif not isinstance(pattern, tuple):
            value = self.scalar(name)
            if value is not None and math.isclose(value, pattern, rel_tol=_ROUNDING):
                yield known
        elif (node := self._makers.get(name)) and node.outputs[0] == name:
            op, _, label = pattern[0].partition(":")
            if node.op == op and len(node.inputs) >= len(pattern) - 1:
                for inputs in (node.inputs, node.inputs[::-1])[: 1 + (op in _COMMUTATIVE)]:
                    yield from self._all(pattern[1:], inputs, {**known, label: node})

    def _all(self, patterns: Sequence[Any], names: Sequence[str], known: Match) -> Iterator[Match]:
        if not patterns:
            yield known
            return
        for match in self.matches(patterns[0], names[0], known):
            yield from self._all(patterns[1:], names[1:], match)

    def ending_at(self, node: Node, pattern: Any) -> Iterator[Match]:
        return self.matches(pattern, node.outputs[0], {}) if node.outputs else iter(())
