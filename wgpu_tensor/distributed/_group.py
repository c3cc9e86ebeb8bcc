"""Makes and destroys process groups, and says where this process stands in them."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable
from datetime import timedelta
from types import SimpleNamespace
from typing import Any

from . import _rendezvous
from ._job import DEFAULT_TIMEOUT_SECONDS
from ._process_group import ProcessGroup

_NOT_A_MEMBER = -100  # PyTorch's value
group = GroupMember = SimpleNamespace(WORLD=None, NON_GROUP_MEMBER=_NOT_A_MEMBER)
_live: list[ProcessGroup] = []


def is_available() -> bool:
    """Whether there can be several processes, which is everywhere but in a browser."""
    return sys.platform != "emscripten"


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
    """Joins the other processes of the job, and sets RANK, WORLD_SIZE and LOCAL_RANK.

    Under `mpiexec`, MPI carries the data and numbers the ranks. Processes from `multiprocessing` give their
    `rank` and `world_size`, and talk through local sockets. `backend` and `device_id` change neither. If a
    rank waits longer than `timeout` for the others, here or in a later call, the job ends with an error.
    """
    if is_initialized():
        raise ValueError("The process group is already initialized.")
    seconds = timeout.total_seconds() if timeout else DEFAULT_TIMEOUT_SECONDS
    job = _rendezvous.join(backend, init_method, rank, world_size, seconds)
    group.WORLD = ProcessGroup(job, range(job.size), seconds)
    _live.append(group.WORLD)


def new_group(
    ranks: Iterable[int] | None = None,
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: Any = None,
    use_local_synchronization: bool = False,
    group_desc: str | None = None,
    device_id: Any = None,
) -> Any:
    """A group of some of the job's ranks, by default all. The others get `GroupMember.NON_GROUP_MEMBER`.

    It waits for the members, which must make their groups in the same order. `timeout` defaults to the
    job's, and the arguments after it change nothing.
    """
    world = _checked(None)
    members = list(world._ranks) if ranks is None else sorted(map(int, ranks))
    if len(set(members)) < len(members) or not set(members) <= set(world._ranks):
        raise ValueError(f"ranks must be distinct, and from 0 to {world.size() - 1}, but are {members}.")
    if world.rank() not in members:
        return _NOT_A_MEMBER
    made = ProcessGroup(world._job, members, timeout.total_seconds() if timeout else world._timeout_seconds)
    _live.append(made)
    return made


def destroy_process_group(group: Any = None) -> None:
    """Ends the use of one group, or by default of all, until `init_process_group` is called again."""
    if group == _NOT_A_MEMBER:
        return
    group = _checked(group)
    if group is GroupMember.WORLD:
        GroupMember.WORLD = None
    for each in [group] if is_initialized() else list(_live):
        _live.remove(each)
        each._collectives.close()


def _checked(given: Any) -> ProcessGroup:
    if group.WORLD is None:
        raise ValueError("The process group has not been initialized. Call init_process_group() first.")
    if given is not None and given not in _live:
        raise ValueError(f"{given!r} is not a group that this process is in, or it has been destroyed.")
    return given or group.WORLD


def member_of(given: Any) -> ProcessGroup | None:
    """The group of a call. If this process is not in it, None, with a warning."""
    if given == _NOT_A_MEMBER:
        warnings.warn(f"Rank {get_rank()} is not in the group, so this call does nothing.", stacklevel=3)
        return None
    return _checked(given)


def get_rank(group: Any = None) -> int:
    """The number of this process in the group, counting from 0, or -1 if it is not a member."""
    return -1 if group == _NOT_A_MEMBER else _checked(group).rank()


def get_world_size(group: Any = None) -> int:
    """How many processes the group has, or -1 if this one is not a member."""
    return -1 if group == _NOT_A_MEMBER else _checked(group).size()


def get_process_group_ranks(group: Any) -> list[int]:
    """The members of a group, as the whole job numbers them."""
    return list(_checked(group)._ranks)


def get_global_rank(group: Any, group_rank: int) -> int:
    """The job's number for a member of a group."""
    ranks = _checked(group)._ranks
    if not 0 <= group_rank < len(ranks):
        raise ValueError(f"group_rank={group_rank} is not a rank: the group has {len(ranks)} processes.")
    return ranks[group_rank]


def get_group_rank(group: Any, global_rank: int) -> int:
    """A group's number for a rank of the job."""
    return _checked(group)._position_of("global_rank", global_rank)


def get_backend(group: Any = None) -> str:
    """Under `mpiexec`, "mpi". Otherwise the name that `init_process_group` was given, or "gloo"."""
    return _checked(group)._job.transport.backend
