"""Adds and removes hooks: those of tensors, of modules and of optimizers. Their owners run them."""

from __future__ import annotations

import itertools
import weakref
from collections import OrderedDict
from typing import Any, Self

_keys = itertools.count()


def add_hook(table: OrderedDict[int, Any], hook: Any, prepend: bool = False) -> RemovableHandle:
    """Puts a hook last in its table, or first."""
    key = next(key for key in _keys if key not in table)  # an unpickled table brings its own keys
    table[key] = hook
    table.move_to_end(key, last=not prepend)
    return RemovableHandle(table, key)


class RemovableHandle:
    """Removes its hook on `remove()`, or at the end of a `with` block. It keeps nothing alive."""

    def __init__(self, table: OrderedDict[int, Any], key: int) -> None:
        self._table = weakref.ref(table)
        self.id = key

    def remove(self) -> None:
        """Takes the hook off. A second call does nothing."""
        if (table := self._table()) is not None:
            table.pop(self.id, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    def __reduce__(self) -> tuple[Any, ...]:
        # A copied module's handles must remove the copy's hooks.
        table = self._table()
        return RemovableHandle, (OrderedDict() if table is None else table, self.id)
