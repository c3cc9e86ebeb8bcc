"""This process's part in a job: joining it, exchanging messages with the other ranks, and leaving.

A transport carries the messages. This module matches them to the calls that wait for them, and sees that
no wait outlasts its timeout, or the rank that it is for.
"""

from __future__ import annotations

import atexit
import math
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from ._mpi import MpiTransport
from ._transport import EXITED, DistError, Transport

DEFAULT_TIMEOUT_SECONDS = 30 * 60
_LAUNCHER_SIZES = "PMI_SIZE", "OMPI_COMM_WORLD_SIZE"  # MPICH and its kin; Open MPI
# Tells a rank's child processes, which inherit the rest of its environment, that they are not ranks.
_GUARDED = "WGPU_TENSOR_RANK_PID"
_LONGEST_PAUSE_SECONDS = 0.01

_joined: Job | None = None


def launched_size() -> int:
    """How many processes the launcher says that it started. This does not start MPI."""
    return max(int(os.environ.get(name, 1)) for name in _LAUNCHER_SIZES)


def join(timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS) -> Job:
    """This process's MPI job. The first call starts MPI."""
    global _joined
    if _joined is None:
        transport = MpiTransport(timeout_seconds)
        transport.check_size("the launcher", launched_size() if launched_size() > 1 else transport.size)
        transport.check_size("WORLD_SIZE", int(os.environ.get("WORLD_SIZE", transport.size)))
        _joined = Job(transport)
        if transport.size > 1:
            transport.abort_on_uncaught_exception()
            atexit.register(_joined.leave)
    return _joined


def guard_against_early_exit() -> None:
    """Under MPICH's launcher, a rank that exits before it starts MPI would leave the others waiting."""
    is_rank = "MPI_LOCALRANKID" in os.environ and launched_size() > 1 and _GUARDED not in os.environ
    if is_rank and find_spec("mpi4py") is not None:
        os.environ[_GUARDED] = str(os.getpid())
        atexit.register(_join_and_leave)


def _join_and_leave() -> None:
    if "mpi4py.MPI" not in sys.modules:  # otherwise a Job, or the user's own code, is in charge
        join().leave()


@dataclass(eq=False)
class Receipt:
    """A place for the next message on a channel from any of `sources`."""

    channel: Hashable
    sources: Collection[int]
    sender: int | None = None  # set when it has come
    value: Any = None

    def accept(self, sender: int, channel: Hashable, value: Any) -> bool:
        if channel != self.channel or sender not in self.sources:
            return False
        self.sender, self.value = sender, value
        return True


class Job:
    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.rank, self.size = transport.rank, transport.size
        self.exited: set[int] = set()
        self.groups_made = Counter[tuple[int, ...]]()  # by their ranks
        self._expected: list[Receipt] = []
        self._unclaimed: list[tuple[int, Hashable, Any]] = []
        self._is_waiting = False
        # What PyTorch's launcher would set, since scripts read their rank from there.
        os.environ.update(
            RANK=str(self.rank),
            WORLD_SIZE=str(self.size),
            LOCAL_RANK=str(transport.local_rank),
            LOCAL_WORLD_SIZE=str(transport.local_size),
        )

    def expect(self, channel: Hashable, sources: Collection[int]) -> Receipt:
        """Receipts are filled in the order in which they were made."""
        receipt = Receipt(channel, sources)
        for position, message in enumerate(self._unclaimed):
            if receipt.accept(*message):
                del self._unclaimed[position]
                return receipt
        self._expected.append(receipt)
        return receipt

    def is_settled(self, receipt: Receipt) -> bool:
        """Whether its message has come, or never will."""
        return receipt.sender is not None or self.exited.issuperset(receipt.sources)

    def take_messages(self, pause_seconds: float = 0) -> None:
        """Files all that have come. If there is none, it waits up to `pause_seconds`."""
        while (message := self.transport.poll(pause_seconds)) is not None:
            pause_seconds = 0
            if message[1] == EXITED:
                self.exited.add(message[0])
            elif receipt := next((each for each in self._expected if each.accept(*message)), None):
                self._expected.remove(receipt)
            else:
                self._unclaimed.append(message)

    def check_in_step(self, call: str) -> None:
        if self._is_waiting:  # the other ranks would go ahead with the earlier call
            self.transport.abort(
                f"Rank {self.rank} is in {call}, after it was interrupted in an earlier call."
            )

    def wait_until(self, is_done: Callable[[], bool], call: str, timeout_seconds: float) -> None:
        self._is_waiting = True
        start = time.monotonic()
        self.take_messages()
        while not is_done():
            waited = time.monotonic() - start
            if waited > timeout_seconds:  # what was sent cannot be withdrawn, so there is no carrying on
                self.transport.abort(
                    f"Rank {self.rank} is in {call}, and timed out after {timeout_seconds:g} s."
                )
            self.take_messages(min(waited / 20, _LONGEST_PAUSE_SECONDS))
        self._is_waiting = False

    def error_for_exit(self, call: str, ranks: Collection[int]) -> DistError:
        return DistError(f"Rank {self.rank} is in {call}, but rank {min(ranks)} has exited.")

    def leave(self) -> None:
        """Tells the other ranks, and waits until they have left too, as MPI needs before it shuts down."""
        if not self.transport.is_open():
            return
        self.check_in_step("its exit")
        others = set(range(self.size)) - {self.rank}
        for rank in others:
            self.transport.post(rank, EXITED, None)
        self.wait_until(lambda: self.exited >= others and self.transport.is_flushed(), "its exit", math.inf)
