"""The one process group, which holds every process of the job."""

from __future__ import annotations

import sys
from datetime import timedelta
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

from ._job import DistError, Job, join

group = SimpleNamespace(WORLD=None)


def is_available() -> bool:
    """Whether the `distributed` extra is installed."""
    return sys.platform != "emscripten" and find_spec("mpi4py") is not None


def is_initialized() -> bool:
    """Whether `init_process_group` has been called, and the group not destroyed since."""
    return group.WORLD is not None


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    *,
    device_id: Any = None,
) -> None:
    """Joins the processes that `mpiexec` started, and sets RANK, WORLD_SIZE and LOCAL_RANK.

    MPI carries the data and numbers the ranks, whatever `backend`, `init_method` and `device_id` say. If a
    rank waits longer than `timeout` for the others, here or in a collective, the job ends with an error.
    """
    if is_initialized():
        raise ValueError("The process group is already initialized.")
    job = join(None if timeout is None else timeout.total_seconds())
    if world_size != -1:
        job.check_size("world_size", world_size)
    if rank not in (-1, job.rank):
        raise DistError(f"rank={rank} was given, but MPI made this process rank {job.rank}. Leave rank out.")
    group.WORLD = job


def destroy_process_group(group: Any = None) -> None:
    """Ends the use of collectives until `init_process_group` is called again."""
    job_of(group)
    _forget()


def _forget() -> None:
    group.WORLD = None


def job_of(given: Any) -> Job:
    if group.WORLD is None:
        raise ValueError("The process group has not been initialized. Call init_process_group() first.")
    if given not in (None, group.WORLD):
        raise ValueError(f"The only group is that of all processes, None or group.WORLD, but got {given!r}.")
    return group.WORLD


def get_rank(group: Any = None) -> int:
    """The number of this process, counting from 0."""
    return job_of(group).rank


def get_world_size(group: Any = None) -> int:
    """How many processes the job has."""
    return job_of(group).size


def get_backend(group: Any = None) -> str:
    """Always "mpi", whichever backend `init_process_group` was asked for."""
    job_of(group)
    return "mpi"
