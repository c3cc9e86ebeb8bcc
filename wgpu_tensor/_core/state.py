"""A tensor's state: a strided layout over a storage cell, and its place on the tape."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeGuard

from .._executors.interface import Executor
from .._graph.dtypes import dtype
from .._graph.layout import Layout
from .._graph.node import Cell

if TYPE_CHECKING:
    from .._tensor import Tensor
    from .autograd.levels import Level
    from .autograd.tape import Edge


class TensorState:
    """A handle to a storage cell and a strided layout."""

    __slots__ = (
        "__dict__",
        "__weakref__",
        "_base",
        "_cell",
        "_executor",
        "_history",
        "_layout",
        "_level",
        "_offset",
        "dtype",
    )

    dtype: dtype
    _cell: Cell
    _layout: Layout
    _offset: int
    _executor: Executor
    _level: Level | None  # the transform that this tensor belongs to
    _history: Edge | None  # where its gradient goes; None if it needs none
    _base: Tensor | None  # the tensor that it is a view of

    # Most tensors never set these.
    _inner: Tensor  # under a transform: the tensor one level down
    _tangent: Tensor | None = None
    _base_seen: object = None  # the base's history or tangent, when this view's own was derived from it
    _detached_edges: tuple[Edge, ...] = ()  # histories that it shed with no write, which its views keep
    _grad: Tensor | None = None
    _after_accumulate: dict[object, Callable[[Tensor], None]] | None = None


_tensor_class: Any = None
_new = object.__new__


def register_class(tensor_class: type[Tensor]) -> None:
    """The class lies above the ops that make its instances."""
    global _tensor_class
    _tensor_class = tensor_class


def is_tensor_class(kind: type) -> bool:
    """Whether it is Tensor itself, and no subclass."""
    return kind is _tensor_class


def is_tensor(obj: object) -> TypeGuard[Tensor]:
    """Whether `obj` is a Tensor, or of a subclass such as Parameter."""
    return isinstance(obj, TensorState)


def wrap(cell: Cell, layout: Layout, offset: int, of: dtype, executor: Executor) -> Tensor:
    tensor: Tensor = _new(_tensor_class)
    tensor._cell = cell
    tensor._layout = layout
    tensor._offset = offset
    tensor.dtype = of
    tensor._executor = executor
    tensor._level = tensor._history = tensor._base = None
    return tensor


def alias(tensor: Tensor) -> Tensor:
    """The same elements, with no history and no transform."""
    return wrap(tensor._cell, tensor._layout, tensor._offset, tensor.dtype, tensor._executor)


def live(tensor: Tensor) -> Tensor:
    """Sheds the transforms that have ended."""
    while tensor._level is not None and not tensor._level.active:
        tensor = tensor._level.outlive(tensor)
    return tensor
