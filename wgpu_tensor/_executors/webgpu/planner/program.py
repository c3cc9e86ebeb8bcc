"""Separates pending nodes into a key, which decides the plan, and the data that the plan runs on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...._graph.dtypes import Number, dtype
from ...._graph.layout import Layout, Shape
from ...._graph.node import Node, Supplied
from ...._graph.primitives import GATE, UPDATES, Pointwise, Primitive
from ...._runtime.backend import OFFSET_ALIGNMENT
from ...._runtime.pool import padded
from ..kernels.ir import Chunk

_LARGE_BROADCAST = 1 << 18  # elements
_LONGEST_FORMULA = 32  # nodes from a broadcast to the end of the function that reduces it


class Step(NamedTuple):
    """One item of a key. Keys hold plain tuples of this shape, which are quicker to make."""

    primitive: Primitive | None  # None for an input
    attrs: Any
    dtype: dtype
    shape: Shape
    held: bool  # whether it must be stored, and left as it is
    operands: tuple[tuple[Any, ...], ...]  # an Edge, or a Constant


class Edge(NamedTuple):
    step: int
    layout: Layout
    offset: int | None
    aligned: bool
    chunk: Chunk | None


@dataclass(slots=True)
class Program:
    key: tuple[tuple[Any, ...], ...] = ()
    inputs: list[Node] = field(default_factory=list)
    outputs: list[Node] = field(default_factory=list)
    # The parameter vector, on which the plan does not depend.
    floats: list[float] = field(default_factory=list)
    integers: list[int] = field(default_factory=list)
    supplied: list[tuple[Supplied, int, type]] = field(default_factory=list)  # with each one's place and type

    def add_scalar(self, scalar: Number | Supplied) -> tuple[type, int]:
        value = scalar.value if isinstance(scalar, Supplied) else scalar
        if isinstance(value, int):
            position = len(self.integers)
            self.integers.append(value)
        else:
            position = len(self.floats)
            self.floats += (value,) if isinstance(value, float) else (value.real, value.imag)
        if isinstance(scalar, Supplied):
            self.supplied.append((scalar, position, type(value)))
        return type(value), position


def live_nodes(pending: Sequence[Node]) -> dict[Node, bool]:
    """The nodes that someone can still see, newest first, and whether each is itself held."""
    live: dict[Node, bool] = {}
    read: set[Node] = set()
    is_gated = False  # a gate depends on every check before it, as on that of a loss which nobody kept
    for node in reversed(pending):
        owner = node.owner()  # `is_held`, without a call
        held = (owner is not None and owner.node is node) or node.pin() is not None
        if held or node in read or (is_gated and node.has_checks()):
            live[node] = held
            if node.primitive is GATE:
                is_gated = True
            for source in node.sources:
                if type(source) is tuple:
                    read.add(source[0])
    return live


def holds_broadcast(pending: Sequence[Node]) -> bool:
    """Whether a tensor holds a recent elementwise node that is far larger than all that it comes from."""
    spread: set[Node] = set()
    for node in pending[-_LONGEST_FORMULA:]:
        if node.size >= _LARGE_BROADCAST and isinstance(node.primitive, Pointwise):
            sources = node.source_nodes()
            if sources and all(each in spread or 4 * each.size <= node.size for each in sources):
                spread.add(node)
    return any(node.is_held() for node in spread)


def serialize(pending: Sequence[Node], binding_bytes: int) -> Program:
    program = Program()
    floats = program.floats
    steps: list[tuple[Any, ...]] = []
    step_of: dict[Node, int] = {}
    offset_of: dict[tuple[Layout, int], int] = {}  # equal views share a parameter, so fusion sees them as one

    for node, held in reversed(live_nodes(pending).items()):
        operands: list[tuple[Any, ...]] = []
        for source in node.sources:
            if type(source) is float:
                operands.append((float, len(floats)))
                floats.append(source)
                continue
            if not isinstance(source, tuple):
                operands.append(program.add_scalar(source))
                continue
            below, layout, offset = source
            step = step_of.get(below)
            if step is None:
                step = step_of[below] = len(steps)
                steps.append((None, None, below.dtype, (below.size,), True, ()))
                program.inputs.append(below)
            if layout.contiguous and layout.numel == below.size:
                operands.append((step, layout, None, True, None))
                continue
            chunk = None
            if below.size * below.dtype.itemsize > binding_bytes:
                chunk, offset = _chunk(below, layout, offset)
            position = offset_of.setdefault((layout, offset), len(program.integers))
            if position == len(program.integers):
                program.integers.append(offset)
            operands.append((step, layout, position, offset % 4 == 0, chunk))

        primitive: Any = node.primitive
        if primitive.name in UPDATES:
            # Only here does it matter whether an input is held, so only here does it vary the key.
            base, step = node.sources[0][0], operands[0][0]  # type: ignore[index]
            if steps[step][0] is None and not base.is_held():
                steps[step] = Step(*steps[step])._replace(held=False)
        step_of[node] = len(steps)
        steps.append((primitive, node.attrs, node.dtype, node.shape, held, tuple(operands)))
        if held:
            program.outputs.append(node)

    program.key = tuple(steps)
    return program


def _chunk(node: Node, layout: Layout, offset: int) -> tuple[Chunk, int]:
    """The bytes that a view reaches, and its offset within them."""
    itemsize = node.dtype.itemsize
    start = (offset + layout.low) * itemsize // OFFSET_ALIGNMENT * OFFSET_ALIGNMENT
    end = padded((offset + layout.high + 1) * itemsize)
    return Chunk(start, end - start), offset - start // itemsize
