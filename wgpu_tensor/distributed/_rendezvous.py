"""Works out from `init_process_group`'s arguments which job this process belongs to, and joins it."""

from __future__ import annotations

import os
import sys
from typing import Any

from . import _job
from ._job import Job
from ._transport import DistError

_local_jobs: dict[tuple[int, str, int, int], Job] = {}  # by process too, since a fork inherits them


def join(backend: str | None, init_method: str | None, rank: int, size: int, timeout_seconds: float) -> Job:
    """`rank` and `size` are -1 if they were not given."""
    processes: Any = sys.modules.get("multiprocessing")
    if processes is not None:
        has_relatives = size > 1 and _job.launched_size() == 1 and processes.active_children()
        if processes.parent_process() is not None or has_relatives:
            return _join_locally(backend or "gloo", init_method or "env://", rank, size, timeout_seconds)
    job = _job.join(timeout_seconds)
    if size != -1:
        job.transport.check_size("world_size", size)
    if rank not in (-1, job.rank):
        raise DistError(f"rank={rank} was given, but MPI made this process rank {job.rank}. Leave rank out.")
    return job


def _join_locally(backend: str, init_method: str, rank: int, size: int, timeout_seconds: float) -> Job:
    import socket
    from urllib.parse import parse_qsl, urlsplit

    from ._local import LocalTransport

    url = urlsplit(init_method)
    query = dict(parse_qsl(url.query))
    size = int(query.get("world_size", os.environ.get("WORLD_SIZE", 1))) if size == -1 else size
    rank = int(query.get("rank", os.environ.get("RANK", 0 if size == 1 else -1))) if rank == -1 else rank
    if not 0 <= rank < size:
        raise ValueError(
            f"init_process_group needs a rank from 0 to world_size - 1, but has rank={rank} and "
            f"world_size={size}. Pass both, or set RANK and WORLD_SIZE."
        )
    host = os.environ.get("MASTER_ADDR") if url.scheme == "env" else url.hostname
    if (
        host
        and not host.startswith("127.")
        and host not in ("localhost", "::1", "0.0.0.0", socket.gethostname())
    ):
        raise DistError(
            f"Processes from multiprocessing meet only on their own machine, not at {host!r}. Use localhost, "
            "or for several machines, start the job with mpiexec."
        )
    # The port or the file only tells one program's jobs apart. Neither is opened.
    name = os.environ.get("MASTER_PORT", "") if url.scheme == "env" else str(url.port or url.path)
    key = os.getpid(), name, rank, size
    if key not in _local_jobs:
        _local_jobs[key] = Job(LocalTransport(name, rank, size, backend, timeout_seconds))
    return _local_jobs[key]
