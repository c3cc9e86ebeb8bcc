"""The classes and functions that a program lets `load` call, besides those that it always accepts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from ._pytorch_names import find_ours, is_in_either_library, pytorch_name
from ._survey import modern_name

SafeGlobal: TypeAlias = Callable[..., Any] | tuple[Callable[..., Any], str]

_added: list[SafeGlobal] = []


def add_safe_globals(safe_globals: Iterable[SafeGlobal]) -> None:
    """Lets `load` call these classes and functions with a file's arguments, and set their objects' state.

    A pair `(callable, "module.name")` stands for what the file names by that path.
    """
    entries = list(safe_globals)
    for entry in entries:
        is_pair = isinstance(entry, tuple) and len(entry) == 2 and isinstance(entry[1], str)
        if not is_pair and not hasattr(entry, "__qualname__"):
            raise TypeError(
                f"A safe global is a class, a function, or a pair of one and its path, not {entry!r}."
            )
    _added.extend(entry for entry in dict.fromkeys(entries) if entry not in _added)


def get_safe_globals() -> list[SafeGlobal]:
    """What `add_safe_globals` and open `safe_globals` blocks have added."""
    return list(_added)


def clear_safe_globals() -> None:
    """Takes back all that was added."""
    _added.clear()


@contextmanager
def safe_globals(safe_globals: Iterable[SafeGlobal]) -> Iterator[None]:
    """`add_safe_globals`, until the `with` block ends. What was safe before it stays so."""
    new = [entry for entry in safe_globals if entry not in _added]
    add_safe_globals(new)
    try:
        yield
    finally:
        _added[:] = [entry for entry in _added if entry not in new]


def find_added(module: str, name: str) -> Any:
    """What the program allows under this name, or None. It imports nothing that the file names."""
    if not _added:
        return None
    ours = find_ours(module, name, may_import=False) if is_in_either_library(module) else None
    for entry in _added:
        if isinstance(entry, tuple):
            if ".".join(modern_name(*entry[1].rpartition(".")[::2])) == f"{module}.{name}":
                return entry[0]
        elif entry is ours or (module, name) in (
            pytorch_name(entry),
            modern_name(getattr(entry, "__module__", None) or "", entry.__qualname__),
        ):
            return entry
    return None
