"""The inside of a worker process: its main loop, and its end of the pipe to the parent.

Threads do the reading and writing, so that the parent never blocks on a send, the worker goes on to its
next task while a batch waits to be read, and the worker ends with its parent even in the middle of a task.
"""

from __future__ import annotations

import gc
import multiprocessing
import os
import pickle
import signal
import threading
import traceback
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, NamedTuple

from ..._executors import registry
from ..._graph.host import Array
from ._gpu_tensors import borrow, pickled_for_parent
from ._worker import Outcome, Result, Task, Worker

POLL_SECONDS = 0.25  # a pipe does not close with a process whose other children have inherited it
STOP = None


class StorageRequest(NamedTuple):
    key: int


class StorageReply(NamedTuple):
    bits: Array | None


class Failure(NamedTuple):
    """An exception as text, since not all can be pickled, and none keeps its traceback."""

    kind: type[Exception]
    message: str

    @classmethod
    def of(cls, error: Exception, worker: int) -> Failure:
        where = f"Caught {type(error).__name__} in DataLoader worker process {worker}."
        kind = next(each for each in type(error).__mro__ if issubclass(each, Exception) and _pickles(each))
        return cls(kind, f"{where}\nOriginal {''.join(traceback.format_exception(error))}")

    def exception(self) -> Exception:
        try:
            return self.kind(_Verbatim(self.message) if issubclass(self.kind, KeyError) else self.message)
        except Exception:  # its class needs other arguments
            return RuntimeError(self.message)


class _Verbatim(str):
    """KeyError shows its argument's `repr`, which would put a traceback on one line."""

    def __repr__(self) -> str:
        return str(self)


def _pickles(kind: type) -> bool:
    try:
        pickle.dumps(kind)
    except (pickle.PicklingError, AttributeError):
        return False
    return True


def main(worker: Worker, connection: Any, inherited: list[Any]) -> None:
    gc.freeze()  # collecting the parent's garbage would run its finalizers, and copy its pages
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which may carry on
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # and so is a handler that saves a checkpoint
    registry.hide_gpus()
    parent = _Parent(connection)
    borrow(inherited, parent.fetch_storage)
    worker.start()
    while (task := parent.next_task()) is not STOP:
        parent.send(_pickled_result(worker.run(task), worker.info.id))


def _pickled_result(result: Result, worker: int) -> bytes:
    error = result.value
    if result.outcome is not Outcome.ERROR:
        try:
            return pickled_for_parent(result)
        except Exception as unpicklable:
            error = unpicklable
    return pickle.dumps(Result(result.number, Outcome.ERROR, Failure.of(error, worker)))


def _parent_id() -> int | None:
    """It changes when the parent dies, except on Windows."""
    return None if os.name == "nt" else os.getppid()


class _Parent:
    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._pid = _parent_id()
        self._epoch: int | None = None  # of the newest task; None once told to stop
        self._tasks = SimpleQueue[Task | None]()
        self._replies = SimpleQueue[StorageReply | None]()
        self._outgoing = SimpleQueue[bytes]()
        self._fetching = threading.Lock()  # a dataset may have threads of its own
        for loop in (self._read, self._write):
            threading.Thread(target=loop, daemon=True).start()

    def next_task(self) -> Task | None:
        """Skips those of an epoch that was abandoned."""
        while (task := self._tasks.get()) is not STOP and task.epoch != self._epoch:
            pass
        return task

    def send(self, message: bytes) -> None:
        self._outgoing.put(message)

    def fetch_storage(self, key: int) -> Array | None:
        with self._fetching:
            self.send(pickle.dumps(StorageRequest(key)))
            reply = self._replies.get()
        if reply is STOP:
            raise SystemExit
        return reply.bits

    def _read(self) -> None:
        process: Any = multiprocessing.parent_process()
        try:
            with suppress(EOFError, OSError):
                while _parent_id() == self._pid and process.is_alive():
                    if self._connection.poll(POLL_SECONDS):
                        self._deliver(self._connection.recv())
        except Exception:  # an index that cannot be unpickled
            traceback.print_exc()
        os._exit(1)

    def _deliver(self, message: Task | StorageReply | None) -> None:
        if not isinstance(message, StorageReply):
            self._epoch = None if message is STOP else message.epoch
            self._tasks.put(message)
        if not isinstance(message, Task):
            self._replies.put(message)

    def _write(self) -> None:
        with suppress(OSError):
            while True:
                self._connection.send_bytes(self._outgoing.get())
