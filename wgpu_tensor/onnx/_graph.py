"""A model as plain data."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ._constants import Stored


class Declaration(NamedTuple):
    """What a graph says of one of its inputs or outputs."""

    name: str
    containers: tuple[str, ...]  # such as ("optional", "seq"), outermost first
    code: int  # of the element type; 0 if it is not given
    shape: list[int | str | None] | None


@dataclass(eq=False)
class Node:
    op: str  # "Add", or "domain.Name" outside the default domain
    inputs: list[str]  # "" for one that is left out
    outputs: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)
    version: int = 0  # of the domain's opset
    name: str = ""

    def subgraphs(self) -> list[Graph]:
        return [each for each in self.attributes.values() if isinstance(each, Graph)]

    def reads(self) -> list[str]:
        """Its inputs, and what its subgraphs take from outside."""
        captured = (name for graph in self.subgraphs() for name in graph.captures())
        return [*filter(None, self.inputs), *captured]


@dataclass(eq=False)
class Graph:
    inputs: list[Declaration]
    outputs: list[Declaration]
    nodes: list[Node]
    constants: dict[str, Stored]  # initializers, and the values of Constant nodes

    def own_names(self) -> set[str]:
        made = (name for node in self.nodes for name in node.outputs)
        return {*self.constants, *(each.name for each in self.inputs), *made}

    def captures(self) -> list[str]:
        own = self.own_names()
        used = [
            *(name for node in self.nodes for name in node.reads()),
            *(each.name for each in self.outputs),
        ]
        return [name for name in dict.fromkeys(used) if name not in own]

    def walk(self) -> Iterator[Graph]:
        """This graph, and all those inside it."""
        yield self
        for node in self.nodes:
            for graph in node.subgraphs():
                yield from graph.walk()
