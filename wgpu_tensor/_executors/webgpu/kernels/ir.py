"""What the compiler hands to the kernels, and what it gets back."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from typing import Any, NamedTuple

from ...._graph.dtypes import dtype
from ...._graph.layout import Layout, Shape, contiguous
from ...._graph.primitives import Primitive
from ...._runtime.pool import padded


class Parameter(NamedTuple):
    """A word of the parameter vector, which is known only when a plan runs."""

    floating: bool
    position: int


class Constant(NamedTuple):
    """A scalar operand: its Python type, and its place among the floats or integers of that vector."""

    type: type
    position: int


class Chunk(NamedTuple):
    """The bytes to bind, of a buffer that is too large to bind whole."""

    start: int
    size: int


@dataclass(eq=False, slots=True)
class Value:
    """A node as the compiler sees it. Inputs and scratch space have no primitive."""

    dtype: dtype
    shape: Shape
    primitive: Primitive | None = None
    attrs: Any = None
    operands: tuple[Any, ...] = ()  # of View and Constant

    @property
    def op(self) -> str | None:
        """Its primitive's name."""
        return None if self.primitive is None else self.primitive.name

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def padded_bytes(self) -> int:
        return padded(self.size * self.dtype.itemsize)

    def whole(self) -> View:
        return View(self, contiguous(self.shape), None, True, None)


class View(NamedTuple):
    value: Value
    layout: Layout
    offset: (
        int | None
    )  # its place among the integer parameters; None if the view is the whole value, in order
    aligned: bool  # whether the offset is a multiple of 4
    chunk: Chunk | None


@dataclass(slots=True)
class Group:
    """Values that one kernel computes. Any other value that they use is read from its buffer."""

    members: set[Value]
    outputs: list[Value]  # the members to store; the first is the last to be computed
    anchor: Value | None = None  # the one member, if any, that needs a kernel of its own
    twin: Value | None = None  # a second matmul with the anchor's left operand, in the same kernel
    is_general: bool = False  # whether its shader should also serve other sizes
    is_ragged: bool = False  # and those whose rows are not whole vec4s


class Binding(NamedTuple):
    value: Value | None  # None is the device's fault word
    chunk: Chunk | None
    writable: bool


@dataclass(slots=True)
class Launch:
    kernel: str  # the name of its main file
    source: str
    grid: tuple[int, int, int]
    work: int  # about how many arithmetic operations
    bindings: list[Binding] = field(default_factory=list)
    words: list[int | Parameter] = field(default_factory=list)
    can_share: bool = False  # whether it may be one of the parts of shaders/runtime/side_by_side.wgsl
    workgroup_bytes: int | None = None  # at most; known for those that may be or have a prologue there


class Reads(IntEnum):
    """How often a kernel reads each element of an operand."""

    NEVER = -1  # as a limit on recomputation: too costly to fuse into any reader
    ONCE = 0
    REPEATEDLY = 1
    IN_INNER_LOOP = 2
    FROM_MEMORY = 3  # the operand must be a buffer


class Role(Enum):
    """What a step may share a kernel with."""

    INPUT = auto()
    ELEMENTWISE = auto()
    UPDATE = auto()  # ends an elementwise kernel, and is never part of another
    ANCHOR = auto()  # needs a kernel of its own, which elementwise steps may join on either side
    HOT_ANCHOR = auto()  # an anchor whose kernel is slow to compile, and so takes only a short epilogue
    ALONE = auto()
