"""The transport among the processes that one program started through `multiprocessing`.

It uses Unix sockets or Windows' named pipes, so it opens no network port. A peer must know the secret key
that `multiprocessing` hands down to a program's children.
"""

from __future__ import annotations

import functools
import hmac
import multiprocessing
import os
import pickle
import sys
import tempfile
import threading
import time
from collections.abc import Hashable, Sequence
from contextlib import suppress
from multiprocessing.connection import Client, Listener
from queue import Empty, SimpleQueue
from typing import Any, NoReturn

import numpy as np

from .._graph.host import Array
from ._transport import EXITED, DistError, Message, Swap

_RETRY_SECONDS = 0.01
_OPERATORS: dict[str, np.ufunc] = {
    "SUM": np.add,
    "PROD": np.multiply,
    "MIN": np.minimum,
    "MAX": np.maximum,
    "BAND": np.bitwise_and,
    "BOR": np.bitwise_or,
    "BXOR": np.bitwise_xor,
}


class LocalTransport:
    def __init__(self, name: str, rank: int, size: int, backend: str, timeout_seconds: float) -> None:
        """Connects to every other rank that gives the same `name`."""
        self.backend = backend
        self.rank = self.local_rank = rank
        self.size = self.local_size = size
        self._key = bytes(multiprocessing.current_process().authkey)
        self._name = name
        self._connections: dict[int, Any] = {}
        self._inbox = SimpleQueue[tuple[int, bytes]]()
        deadline = time.monotonic() + timeout_seconds
        with Listener(self._address(rank), backlog=size, authkey=self._key) as listener:
            accepting = threading.Thread(target=self._accept_higher_ranks, args=(listener,), daemon=True)
            accepting.start()
            for lower in range(rank):
                self._connect(lower, deadline)
            accepting.join(max(deadline - time.monotonic(), 0))
        if missing := sorted(set(range(size)) - {rank, *self._connections}):
            raise DistError(
                f"Rank {rank} timed out after {timeout_seconds:g} s in init_process_group: ranks {missing} "
                "have not called it with the same world_size and init_method."
            )
        for peer, connection in self._connections.items():
            threading.Thread(target=self._read, args=(peer, connection), daemon=True).start()

    def _address(self, rank: int) -> str:
        digest = hmac.digest(self._key, f"{self._name} {rank}/{self.size}".encode(), "sha256")
        name = f"wgpu_tensor-{digest.hex()[:24]}"
        # Linux's abstract names need no file, so a rank that is killed leaves none behind.
        prefix = {"linux": "\0", "win32": "\\\\.\\pipe\\"}.get(sys.platform)
        return prefix + name if prefix else os.path.join(tempfile.gettempdir(), name)

    def _accept_higher_ranks(self, listener: Listener) -> None:
        with suppress(OSError):
            while sum(peer > self.rank for peer in list(self._connections)) < self.size - 1 - self.rank:
                with suppress(multiprocessing.AuthenticationError, EOFError, ConnectionError):
                    connection = listener.accept()
                    self._connections[connection.recv()] = connection

    def _connect(self, peer: int, deadline: float) -> None:
        while time.monotonic() < deadline:
            try:
                connection = Client(self._address(peer), authkey=self._key)
            except (FileNotFoundError, ConnectionError):
                time.sleep(_RETRY_SECONDS)
            else:
                connection.send(self.rank)
                self._connections[peer] = connection
                return

    def _read(self, peer: int, connection: Any) -> None:
        """On a thread, so that a sender never waits for this rank to be ready."""
        with suppress(EOFError, OSError):
            while True:
                self._inbox.put((peer, connection.recv_bytes()))
        self._inbox.put((peer, pickle.dumps((EXITED, None))))

    def post(self, rank: int, channel: Hashable, value: Any) -> None:
        with suppress(ConnectionError):  # `_read` reports that the rank has exited
            self._connections[rank].send_bytes(pickle.dumps((channel, value), 5))

    def poll(self, pause_seconds: float) -> Message | None:
        try:
            sender, message = self._inbox.get(timeout=pause_seconds)
        except Empty:
            return None
        channel, value = pickle.loads(message)
        return sender, channel, value

    def is_flushed(self) -> bool:
        return True

    def is_open(self) -> bool:
        return True

    def collectives(self, ranks: Sequence[int], swap: Swap) -> _MessageCollectives:
        return _MessageCollectives(ranks.index(self.rank), len(ranks), swap)

    def check_size(self, source: str, size: int) -> None:
        if size != self.size:
            raise DistError(f"There are {size} processes according to {source}, but the job has {self.size}.")

    def abort(self, reason: str) -> NoReturn:
        raise DistError(reason)


class _MessageCollectives:
    def __init__(self, position: int, size: int, swap: Swap) -> None:
        self._position = position
        self._everyone = range(size)
        self._swap = swap

    def all_reduce(self, values: Array, operator: str) -> None:
        """Each member combines one slice and shares the result, so all get the same bits."""
        slices = self._swap(dict(enumerate(np.array_split(values, len(self._everyone)))), self._everyone)
        with np.errstate(all="ignore"):
            self.all_gather(functools.reduce(_OPERATORS[operator], slices), values)

    def broadcast(self, data: Array, root: int) -> None:
        (data[:],) = self._swap(dict.fromkeys(self._everyone, data) if self._position == root else {}, [root])

    def all_gather(self, mine: Array, gathered: Array) -> None:
        np.concatenate(self._swap(dict.fromkeys(self._everyone, mine), self._everyone), out=gathered)

    def close(self) -> None:
        pass
