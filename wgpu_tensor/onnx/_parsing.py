"""Reads a ModelProto into a `Graph`, with calls of the model's own functions written out in place.

The numbers here are those of the fields in onnx.proto.
"""

from __future__ import annotations

import graphlib
import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._runtime.sources import ByteSource
from ..formats._refusals import not_a, opening_of, refuse_lfs_pointer
from ._constants import Stored, from_array, read_tensor
from ._graph import Declaration, Graph, Node
from ._wire import Message, Reader, Span

_Callee: TypeAlias = tuple[str, str, str]  # a domain, a name and an overload

DEEPEST_NESTING = 32  # of subgraphs and function calls
MOST_INLINED_NODES = 100_000
_IDENTITY_OPSET = 16  # from which it passes on every kind of value
_GRAPH = 5  # a kind of attribute
_CONTAINERS = {4: "seq", 9: "optional"}
_OTHER_TYPES = {5: "map", 7: "opaque", 8: "sparse_tensor"}


class Unreadable(NamedTuple):
    """Stands for an attribute of a kind that no operator here takes."""

    kind: int


@dataclass(frozen=True)
class ParsedModel:
    name: str  # for messages
    graph: Graph
    ir_version: int
    metadata: dict[str, Any]


class _Scope(NamedTuple):
    """What the nodes of a graph, or of one call of a function, are read with."""

    opsets: Mapping[str, int]
    rename: Callable[[str], str] = str
    arguments: Mapping[str, Any] | None = None  # the call's attributes
    depth: int = 0


def parse(source: ByteSource) -> ParsedModel:
    refuse_lfs_pointer(source)
    reader = Reader(source)
    # The format has no magic number, but every writer starts with the first field, the IR version.
    if not opening_of(source).startswith(b"\x08"):
        raise not_a("an ONNX model", source)
    model = Message(reader, Span(0, source.size))
    if 7 not in model or 8 not in model:
        raise ValueError(f"{source.name} is truncated, or is not an ONNX model: it has no graph or no opset.")
    top = model.message(7)
    graph = _Parser(model).graph(top, _Scope(_opsets(model, 8)))
    if undefined := graph.captures():
        raise reader.damaged(f"nothing computes the value {undefined[0]!r}")
    metadata = {
        "producer_name": model.text(2),
        "graph_name": top.text(2),
        "domain": model.text(4),
        "description": model.text(6),
        "graph_description": top.text(10),
        "version": model.integer(5),
        "custom_metadata_map": {each.text(1): each.text(2) for each in model.messages(14)},
    }
    return ParsedModel(source.name, graph, model.integer(1), metadata)


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _callee(node: Message) -> _Callee:
    return _domain(node.text(7)), node.text(4), node.text(8)


def _opsets(message: Message, field: int) -> dict[str, int]:
    return {_domain(each.text(1)): each.integer(2) for each in message.messages(field)}


def _declaration(message: Message, scope: _Scope) -> Declaration:
    containers: list[str] = []
    of = message.message(2)
    while (field := next((each for each in _CONTAINERS if each in of), 0)) and len(containers) < 4:
        containers.append(_CONTAINERS[field])
        of = of.message(field).message(1)
    containers += [name for field, name in _OTHER_TYPES.items() if field in of]
    tensor = of.message(1)
    sizes: list[int | str | None] = [
        each.integer(1) if 1 in each and each.integer(1) >= 0 else each.text(2) or None
        for each in tensor.message(2).messages(1)
    ]
    name = scope.rename(message.text(1))
    return Declaration(name, tuple(containers), tensor.integer(1), sizes if 2 in tensor else None)


def _constant_of(node: Node) -> Stored | None:
    """The value of a Constant node, unless it is sparse or text."""
    if node.op != "Constant" or len(node.attributes) != 1 or len(node.outputs) != 1:
        return None
    ((key, value),) = node.attributes.items()
    if isinstance(value, Stored):
        return replace(value, name=node.outputs[0])
    numbers = value if isinstance(value, list) else [value]
    if not all(isinstance(each, int | float) for each in numbers):
        return None
    return from_array(node.outputs[0], np.array(value, np.int64 if "int" in key else np.float32))


class _Parser:
    def __init__(self, model: Message) -> None:
        self._reader = model.reader
        self._functions = {
            (_domain(each.text(10)), each.text(1), each.text(13)): (each, each.messages(7))
            for each in model.messages(25)
        }
        self._calls = itertools.count()
        self._inlined = 0
        self._sizes: dict[_Callee, int] = {}

    def _deeper(self, scope: _Scope) -> _Scope:
        if scope.depth >= DEEPEST_NESTING:
            raise ValueError(
                f"{self._reader.source.name} nests subgraphs or functions more than {DEEPEST_NESTING} deep."
            )
        return scope._replace(depth=scope.depth + 1)

    def graph(self, message: Message, scope: _Scope) -> Graph:
        if 15 in message:
            raise NotImplementedError(f"{self._reader.source.name} has sparse initializers: not supported.")
        constants = {
            scope.rename(each.name): replace(each, is_initializer=True)
            for each in map(read_tensor, message.messages(5))
        }
        nodes = []
        for node in (node for each in message.messages(1) for node in self._nodes(each, scope)):
            if (constant := _constant_of(node)) is None:
                nodes.append(node)
            else:
                constants[node.outputs[0]] = constant
        inputs, outputs = ([_declaration(each, scope) for each in message.messages(at)] for at in (11, 12))
        return Graph(inputs, outputs, self._in_order(nodes, constants), constants)

    def _in_order(self, nodes: list[Node], constants: Mapping[str, Stored]) -> list[Node]:
        """Files should have their nodes in order, but those edited by hand often do not."""
        maker: dict[str, int] = {}
        for at, node in enumerate(nodes):
            for name in filter(None, node.outputs):
                if name in maker or name in constants:
                    raise self._reader.damaged(f"the value {name!r} is computed twice")
                maker[name] = at
        needs = {at: {maker[name] for name in node.reads() if name in maker} for at, node in enumerate(nodes)}
        if all(max(earlier, default=-1) < at for at, earlier in needs.items()):
            return nodes
        try:
            return [nodes[at] for at in graphlib.TopologicalSorter(needs).static_order()]
        except graphlib.CycleError:
            raise self._reader.damaged("its nodes form a cycle") from None

    def _expanded_size(self, callee: _Callee, scope: _Scope) -> int:
        """The nodes that a call stands for, outside subgraphs. It is known before any is made."""
        if callee in self._functions and callee not in self._sizes:
            body, inner = self._functions[callee][1], self._deeper(scope)
            self._sizes[callee] = sum(1 + self._expanded_size(_callee(each), inner) for each in body)
        return self._sizes.get(callee, 0)

    def _nodes(self, message: Message, scope: _Scope) -> list[Node]:
        domain, op, _ = callee = _callee(message)
        if self._inlined + self._expanded_size(callee, scope) > MOST_INLINED_NODES:
            raise ValueError(
                f"The functions in {self._reader.source.name} expand to over {MOST_INLINED_NODES:,} nodes."
            )
        self._inlined += scope.arguments is not None
        inputs, outputs = ([name and scope.rename(name) for name in message.texts(at)] for at in (1, 2))
        attributes = self._attributes(message.messages(5), scope)
        full_name = f"{domain}.{op}" if domain else op
        node = Node(full_name, inputs, outputs, attributes, scope.opsets.get(domain, 0), message.text(3))
        function = self._functions.get(callee)
        return [node] if function is None else self._inline(node, *function, self._deeper(scope))

    def _inline(self, call: Node, function: Message, body: list[Message], scope: _Scope) -> list[Node]:
        prefix = f"{call.op}#{next(self._calls)}/"
        names = dict(zip(function.texts(4), itertools.chain(call.inputs, itertools.repeat("")), strict=False))

        def rename(name: str) -> str:
            return names.get(name, prefix + name)

        arguments = self._attributes(function.messages(11), scope) | call.attributes
        inner = _Scope({**scope.opsets, **_opsets(function, 9)}, rename, arguments, scope.depth)
        results = zip(function.texts(5), call.outputs, strict=False)
        return [
            *(node for each in body for node in self._nodes(each, inner)),
            *(Node("Identity", [rename(own)], [out], version=_IDENTITY_OPSET) for own, out in results if out),
        ]

    def _attributes(self, messages: list[Message], scope: _Scope) -> dict[str, Any]:
        found = {each.text(1): self._attribute(each, scope) for each in messages}
        return {name: value for name, value in found.items() if value is not None}

    def _attribute(self, message: Message, scope: _Scope) -> Any:
        if reference := message.text(21):
            argument = (scope.arguments or {}).get(reference)
            # A subgraph used in several places would escape the limits on size and depth.
            return Unreadable(_GRAPH) if isinstance(argument, Graph) else argument
        readers: dict[int, Callable[[], Any]] = {
            1: lambda: [0.0, *message.floats(2)][-1],
            2: lambda: message.integer(3),
            3: lambda: message.text(4),
            4: lambda: read_tensor(message.message(5)),
            _GRAPH: lambda: self.graph(message.message(6), self._deeper(scope)),
            6: lambda: message.floats(7),
            7: lambda: message.integers(8),
            8: lambda: message.texts(9),
        }
        kind = message.integer(20)
        return readers[kind]() if kind in readers else Unreadable(kind)
