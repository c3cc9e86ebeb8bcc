"""This process's part in an MPI job: joining it, keeping in step with the other ranks, and leaving.

MPI waits for ever for a rank that has left or is in another call. So each collective starts with the ranks
telling each other what they are about to do, and a rank that exits says so in the same way.
"""

from __future__ import annotations

import atexit
import faulthandler
import math
import os
import sys
import time
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NoReturn

import numpy as np

from .._core import run_eagerly

_LAUNCHER_SIZES = "PMI_SIZE", "OMPI_COMM_WORLD_SIZE"  # MPICH and its kin; Open MPI
# Tells a rank's child processes, which inherit the rest of its environment, that they are not ranks.
_GUARDED = "WGPU_TENSOR_RANK_PID"
_ANNOUNCEMENT = np.dtype("S160")
_STDERR = 2  # sys.stderr need not be a file
_EXITED = "has exited"
_LONGEST_PAUSE_SECONDS = 0.01
_LAST_WORDS_SECONDS = 1  # on an abort, the launcher drops the output that it has not yet passed on
_DEFAULT_TIMEOUT_SECONDS = 30 * 60

_joined: Job | None = None


class DistError(RuntimeError):
    """The ranks disagree about what to do, or one has left."""


def launched_size() -> int:
    """How many processes the launcher says that it started. This does not start MPI."""
    return max(int(os.environ.get(name, 1)) for name in _LAUNCHER_SIZES)


def join(timeout_seconds: float | None = None) -> Job:
    """This process's job, with a limit on each wait for the other ranks. The first call starts MPI."""
    global _joined
    timeout_seconds = timeout_seconds or _DEFAULT_TIMEOUT_SECONDS
    _joined = _joined or Job(_start_mpi(timeout_seconds))
    _joined.timeout_seconds = timeout_seconds
    return _joined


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


def guard_against_early_exit() -> None:
    """Under MPICH's launcher, a rank that exits before it starts MPI would leave the others waiting."""
    is_rank = "MPI_LOCALRANKID" in os.environ and launched_size() > 1 and _GUARDED not in os.environ
    if is_rank and find_spec("mpi4py") is not None:
        os.environ[_GUARDED] = str(os.getpid())
        atexit.register(_join_and_leave)


def _join_and_leave() -> None:
    if "mpi4py.MPI" not in sys.modules:  # otherwise a Job, or the user's own code, is in charge
        join().leave()


class Job:
    def __init__(self, mpi: Any) -> None:
        self.mpi = mpi
        self.ranks = mpi.COMM_WORLD.Dup()  # apart from any messages of the user's own
        self.rank: int = self.ranks.rank
        self.size: int = self.ranks.size
        self.timeout_seconds = math.inf
        self._unfinished: Any = None  # the announcement in flight
        self.check_size("the launcher", launched_size() if launched_size() > 1 else self.size)
        self.check_size("WORLD_SIZE", int(os.environ.get("WORLD_SIZE", self.size)))
        self._set_environment()
        if self.size > 1:
            self._show_exception, sys.excepthook = sys.excepthook, self._fail
            atexit.register(self.leave)

    def check_size(self, source: str, size: int) -> None:
        if size != self.size:
            raise DistError(
                f"There are {size} processes according to {source}, but MPI has {self.size}. Start them with "
                f"`mpiexec -n {size} python SCRIPT`, using the mpiexec of the MPI library that mpi4py loads."
            )

    def _set_environment(self) -> None:
        """Sets what PyTorch's launcher would, since scripts read their rank from there."""
        machine = self.ranks.Split_type(self.mpi.COMM_TYPE_SHARED)
        os.environ.update(
            RANK=str(self.rank),
            WORLD_SIZE=str(self.size),
            LOCAL_RANK=str(machine.rank),
            LOCAL_WORLD_SIZE=str(machine.size),
        )
        machine.Free()

    def agree_on(self, call: str) -> None:
        """Waits for all the ranks, and raises on each unless they are all making the same call."""
        run_eagerly("communicates with other processes")
        mine = f"is in {call}"
        heard = self._announce(mine, self.timeout_seconds)
        for rank, theirs in enumerate(heard):
            if theirs != heard[self.rank]:
                raise DistError(f"Rank {self.rank} {mine}, but rank {rank} {theirs}.")

    def _announce(self, state: str, timeout_seconds: float) -> list[str]:
        if self._unfinished is not None:  # the other ranks would go ahead with it
            self._abort(f"Rank {self.rank} {state}, after it was interrupted in an earlier call.")
        mine, heard = np.array([state], _ANNOUNCEMENT), np.empty(self.size, _ANNOUNCEMENT)
        self._unfinished = request = self.ranks.Iallgather(mine.view(np.uint8), heard.view(np.uint8))
        start = time.monotonic()
        while not request.Test():  # MPI's own wait spins, which takes a core from the ranks that are working
            waited = time.monotonic() - start
            if waited > timeout_seconds:  # the request cannot be withdrawn, so there is no carrying on
                self._abort(f"Rank {self.rank} {state}, and timed out after {timeout_seconds:g} s.")
            time.sleep(min(waited / 20, _LONGEST_PAUSE_SECONDS))
        self._unfinished = None
        return [each.decode() for each in heard]

    def leave(self) -> None:
        """Answers each collective of the other ranks with "exited", until they have exited too."""
        while not self.mpi.Is_finalized() and set(self._announce(_EXITED, math.inf)) != {_EXITED}:
            pass

    def _fail(self, *exception: Any) -> None:
        try:
            self._show_exception(*exception)
        finally:
            self._abort(f"Rank {self.rank} failed.")

    def _abort(self, reason: str) -> NoReturn:
        sys.stdout.flush()
        print(reason, "Ending the job.", file=sys.stderr, flush=True)
        time.sleep(_LAST_WORDS_SECONDS)
        self.mpi.COMM_WORLD.Abort(1)
        os._exit(1)
