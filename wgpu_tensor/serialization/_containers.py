"""What the loader asks of a checkpoint's file, whichever format it has."""

from __future__ import annotations

from typing import Protocol

from .._graph.host import Array


class Container(Protocol):
    description: bytes  # the pickle of the object
    devices: dict[str, str]  # by key, for the storages whose device the pickle does not give
    size: int  # the bytes that it takes up, after which another save may follow

    def storage_bytes(self, key: str) -> int: ...

    def read_storage(self, key: str) -> Array: ...
