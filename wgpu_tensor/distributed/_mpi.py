"""The transport among the processes that `mpiexec` started, on one machine or many."""

from __future__ import annotations

import faulthandler
import os
import sys
import time
from collections.abc import Hashable, Sequence
from importlib import import_module
from typing import Any, NoReturn

from .._graph.host import Array
from ._transport import DistError, Message, Swap

_STDERR = 2  # sys.stderr need not be a file
_LAST_WORDS_SECONDS = 1  # on an abort, the launcher drops the output that it has not yet passed on


def _start_mpi(timeout_seconds: float) -> Any:
    # MPI waits here for a rank that died before it imported this package, and no Python runs meanwhile.
    faulthandler.dump_traceback_later(timeout_seconds, exit=True, file=_STDERR)
    try:
        return import_module("mpi4py.MPI")
    except (ImportError, RuntimeError) as error:  # the second, if mpi4py finds no MPI library
        raise ImportError(
            f"MPI could not be loaded: {error}. Install the `distributed` extra: in a checkout, `pip install "
            '".[distributed]"`.'
        ) from None
    finally:
        faulthandler.cancel_dump_traceback_later()


class MpiTransport:
    backend = "mpi"

    def __init__(self, timeout_seconds: float) -> None:
        self._mpi = _start_mpi(timeout_seconds)
        self._world = self._mpi.COMM_WORLD.Dup()  # apart from any messages of the user's own
        self.rank: int = self._world.rank
        self.size: int = self._world.size
        machine = self._world.Split_type(self._mpi.COMM_TYPE_SHARED)
        self.local_rank: int = machine.rank
        self.local_size: int = machine.size
        machine.Free()
        self._sending: list[Any] = []
        self._receiving: Any = None

    def post(self, rank: int, channel: Hashable, value: Any) -> None:
        self.is_flushed()  # lets go of those that are done
        self._sending.append(self._world.isend((self.rank, channel, value), rank))

    def poll(self, pause_seconds: float) -> Message | None:
        if self._receiving is None and (found := self._world.improbe()) is not None:
            self._receiving = found.irecv()
        is_whole, message = (False, None) if self._receiving is None else self._receiving.test()
        if is_whole:
            self._receiving = None
        elif pause_seconds:  # MPI's own wait spins, which takes a core from the ranks that are working
            time.sleep(pause_seconds)
        return message

    def is_flushed(self) -> bool:
        self._sending = [each for each in self._sending if not each.Test()]
        return not self._sending

    def is_open(self) -> bool:
        return not self._mpi.Is_finalized()

    def collectives(self, ranks: Sequence[int], swap: Swap) -> _MpiCollectives:
        if len(ranks) == self.size:
            return _MpiCollectives(self._mpi, self._world, is_owned=False)
        everyone = self._world.Get_group()
        members = everyone.Incl(list(ranks))
        communicator = self._world.Create_group(members)
        members.Free()
        everyone.Free()
        return _MpiCollectives(self._mpi, communicator, is_owned=True)

    def check_size(self, source: str, size: int) -> None:
        if size != self.size:
            raise DistError(
                f"There are {size} processes according to {source}, but MPI has {self.size}. Start them with "
                f"`mpiexec -n {size} python SCRIPT`, using the mpiexec of the MPI library that mpi4py loads, "
                "or with multiprocessing.spawn."
            )

    def abort_on_uncaught_exception(self) -> None:
        show = sys.excepthook

        def fail(*exception: Any) -> None:
            try:
                show(*exception)
            finally:
                self.abort(f"Rank {self.rank} failed.")

        sys.excepthook = fail

    def abort(self, reason: str) -> NoReturn:
        sys.stdout.flush()
        print(reason, "Ending the job.", file=sys.stderr, flush=True)
        time.sleep(_LAST_WORDS_SECONDS)
        self._mpi.COMM_WORLD.Abort(1)
        os._exit(1)


class _MpiCollectives:
    def __init__(self, mpi: Any, communicator: Any, is_owned: bool) -> None:
        self._mpi = mpi
        self._communicator = communicator
        self._is_owned = is_owned

    def all_reduce(self, values: Array, operator: str) -> None:
        self._communicator.Allreduce(self._mpi.IN_PLACE, values, getattr(self._mpi, operator))

    def broadcast(self, data: Array, root: int) -> None:
        self._communicator.Bcast(data, root)

    def all_gather(self, mine: Array, gathered: Array) -> None:
        self._communicator.Allgather(mine, gathered)

    def close(self) -> None:
        if self._is_owned:
            self._communicator.Free()
