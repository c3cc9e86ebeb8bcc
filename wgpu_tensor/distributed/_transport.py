"""What carries data between the ranks: MPI, or sockets among the processes of one program."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NoReturn, Protocol, TypeAlias

from .._graph.host import Array

EXITED = "exited"  # the channel of a rank's last message
Message: TypeAlias = tuple[int, Hashable, Any]  # its sender, channel and value
# Sends values to members of a group, and gives one value from each of some members. All are by position.
Swap: TypeAlias = Callable[[Mapping[int, Any], Sequence[int]], list[Any]]


class DistError(RuntimeError):
    """The ranks disagree about what to do, or one has left."""


class Collectives(Protocol):
    """In-place calls on flat arrays, which all the members of a group have agreed to make."""

    def all_reduce(self, values: Array, operator: str) -> None: ...

    def broadcast(self, data: Array, root: int) -> None: ...

    def all_gather(self, mine: Array, gathered: Array) -> None: ...

    def close(self) -> None: ...


class Transport(Protocol):
    backend: str
    rank: int
    size: int
    local_rank: int  # among those on this machine
    local_size: int

    def post(self, rank: int, channel: Hashable, value: Any) -> None:
        """Starts to send. The messages of one sender arrive in order."""

    def poll(self, pause_seconds: float) -> Message | None:
        """The next message that has come. If there is none, it first waits up to `pause_seconds`."""

    def is_flushed(self) -> bool:
        """Whether all that was posted will arrive with no more polling by this rank."""

    def is_open(self) -> bool: ...

    def collectives(self, ranks: Sequence[int], swap: Swap) -> Collectives:
        """For a new group, all of whose members make this call."""

    def check_size(self, source: str, size: int) -> None: ...

    def abort(self, reason: str) -> NoReturn: ...
