"""The lazy graph: immutable nodes, and the cells through which tensors hold them."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from .dtypes import Number, dtype
from .host import Array
from .layout import Layout, Shape

if TYPE_CHECKING:
    from .primitives import Primitive
    from .transactions import Write


class Supplied:
    """A scalar operand that changes from call to call, so that a replay must ask for it again."""

    __slots__ = ("supply", "value")

    def __init__(self, supply: Callable[[], Number]) -> None:
        self.supply = supply
        self.value = supply()


Scalar: TypeAlias = Number | Supplied
# A strided view of a node: (node, layout, offset).
Source: TypeAlias = tuple["Node", Layout, int]


def _nothing() -> None:
    return None


class Node:
    """Flat storage whose value never changes: `primitive` of `sources`, in row-major order of `shape`.

    `data` is None until the node is computed, when it drops its sources. It is then an array on the
    host, a device buffer, or the exception that stopped it.
    """

    __slots__ = (
        "__weakref__", "attrs", "data", "dtype", "owner", "pin", "primitive", "shape", "size", "sources",
        "write",
    )  # fmt: skip

    def __init__(
        self,
        primitive: Primitive | None,
        sources: tuple[Source | Scalar, ...],
        attrs: Any,
        of: dtype,
        shape: Shape,
        size: int,
    ) -> None:
        self.primitive = primitive
        self.sources = sources
        self.attrs = attrs
        self.dtype = of
        self.shape = shape
        self.size = size
        self.data: Any = None
        self.write: Write | None = None  # while it is pending
        # Weak references to the only two cells that can hold a node: the one that its tensors write
        # through, and the frozen one that the tape shares.
        self.owner: Callable[[], Cell | None] = _nothing
        self.pin: Callable[[], Cell | None] = _nothing

    @classmethod
    def holding(cls, data: Any, of: dtype, size: int) -> Node:
        node = cls(None, (), None, of, (size,), size)
        node.data = data
        return node

    def is_held(self) -> bool:
        """Whether anything but a pending node can still read this one."""
        owner = self.owner()
        return (owner is not None and owner.node is self) or self.pin() is not None

    @property
    def op(self) -> str | None:
        """Its primitive's name."""
        return None if self.primitive is None else self.primitive.name

    def host_data(self) -> Array:
        """Of a node of the NumPy executor, which may be one that has expired."""
        if isinstance(self.data, Exception):
            raise self.data
        return self.data

    def source_nodes(self) -> list[Node]:
        return [source[0] for source in self.sources if type(source) is tuple]

    def has_checks(self) -> bool:
        """Whether computing it can report bad data."""
        return self.primitive is not None and self.primitive.has_checks

    def pinned(self) -> Cell:
        """A cell that keeps this value whatever is written later."""
        cell = self.pin()
        if cell is None:
            cell = Cell()
            cell.node = self
            cell.frozen = True
            self.pin = weakref.ref(cell)
        return cell


class Cell:
    """The storage that a tensor and its views share. A write points it at a new node."""

    __slots__ = ("__weakref__", "copies", "frozen", "is_lent", "node")
    node: Node

    def __init__(self) -> None:
        self.frozen = False  # whether it refuses writes
        self.is_lent = False  # whether it is the memory of one of real PyTorch's storages
        # The read-only copies that stand in for views of it, and that a write to it makes stale.
        self.copies: weakref.WeakSet[Cell] | None = None

    def point_at(self, node: Node) -> None:
        node.owner = weakref.ref(self)
        self.node = node

    def expire_copies(self) -> None:
        """After a write. A view would show the new values, so a copy must not go on showing the old ones."""
        copies, self.copies = self.copies, None
        for copy in copies or ():
            error = RuntimeError(
                "This tensor is a copy that stands in for a view, as `real`, `conj()` and `view(dtype)` are, "
                "and its source has been written since. Take it again after the write, or clone() it before."
            )
            copy.point_at(Node.holding(error, copy.node.dtype, copy.node.size))
