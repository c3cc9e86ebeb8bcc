"""Adds and removes hooks: those of tensors, of modules and of optimizers. Their owners run them."""

from __future__ import annotations

import itertools
import weakref
from collections import OrderedDict
from typing import TYPE_CHECKING, Any, Self

from .._trace import note_rebinding

if TYPE_CHECKING:
    from .._tensor import Tensor

_keys = itertools.count()


def add_hook(
    table: OrderedDict[int, Any], hook: Any, prepend: bool = False, tensor: Tensor | None = None
) -> RemovableHandle:
    """Puts a hook last in its table, or first. A `tensor`'s hook concerns only the replays that use it."""
    key = next(key for key in _keys if key not in table)  # an unpickled table brings its own keys
    table[key] = hook
    table.move_to_end(key, last=not prepend)
    note_rebinding(tensor)
    return RemovableHandle(table, key, tensor)


class RemovableHandle:
    """Removes its hook on `remove()`, or at the end of a `with` block. It keeps nothing alive."""

    def __init__(self, table: OrderedDict[int, Any], key: int, tensor: Tensor | None = None) -> None:
        self._table = weakref.ref(table)
        self._tensor = None if tensor is None else weakref.ref(tensor)
        self.id = key

    def remove(self) -> None:
        """Takes the hook off. A second call does nothing."""
        table = self._table()
        if table is None or table.pop(self.id, None) is None:
            return
        if self._tensor is None:
            note_rebinding()
        elif (tensor := self._tensor()) is not None:
            note_rebinding(tensor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    def __reduce__(self) -> tuple[Any, ...]:
        # A copied module's handles must remove the copy's hooks.
        table = self._table()
        return RemovableHandle, (OrderedDict() if table is None else table, self.id)
