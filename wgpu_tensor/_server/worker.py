"""The one thread that runs the model. Requests reach it, and tokens leave it, through queues."""

from __future__ import annotations

import asyncio
import logging
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice

from ..models import Llama
from ..models._batch import Batch
from ..models._generation import is_plain
from ..models._request import Request
from ..webgpu import DeviceLostError
from .errors import ApiError

_log = logging.getLogger(__name__)


class Job:
    """A request as the event loop sees it."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self._loop = asyncio.get_running_loop()
        self._events = asyncio.Queue[int | ApiError]()

    def tell(self, event: int | ApiError) -> None:
        """From any thread."""
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._events.put_nowait, event)

    async def next_token(self) -> int:
        event = await self._events.get()
        if isinstance(event, ApiError):
            raise event
        return event


class Worker:
    def __init__(self, model: Llama, most_rows: int) -> None:
        self.failure: Exception | None = None  # which no later request could get past
        self._model = model  # the batch does not keep it alive
        self._batch = Batch(model, is_plain(model), most_rows=most_rows)
        self._most_rows = most_rows
        self._jobs: dict[Request, Job] = {}  # in the order in which they get rows
        self._orders = queue.SimpleQueue[Callable[[], None] | None]()
        self._is_closed = False
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self._run, name="model", daemon=True)
        self._thread.start()

    def submit(self, request: Request) -> Job:
        job = Job(request)
        with self._lock:
            if self._is_closed:
                raise self._closed()
            self._orders.put(partial(self._add, job))
        return job

    def cancel(self, job: Job) -> None:
        """Frees its row, if it still has one, and wakes whatever waits for its tokens."""
        self._orders.put(partial(self._drop, job.request))
        job.tell(ApiError(499, "The client has left."))

    def stop(self) -> None:
        """Ends the requests under way with an error, and waits for the thread."""
        self._orders.put(None)
        self._thread.join()

    def _closed(self) -> ApiError:
        return ApiError(503, f"The server is stopping. {self.failure or ''}".strip())

    def _add(self, job: Job) -> None:
        self._jobs[job.request] = job
        self._batch.add(job.request)

    def _drop(self, request: Request) -> None:
        if self._jobs.pop(request, None):
            self._batch.remove(request)

    def _run(self) -> None:
        try:
            while True:
                while not (self._jobs and self._orders.empty()):
                    if (order := self._orders.get()) is None:
                        return
                    order()
                self._advance()
        except Exception as error:
            self.failure = error
        finally:
            with self._lock:
                self._is_closed = True
            while not self._orders.empty():
                if order := self._orders.get():
                    order()
            for job in self._jobs.values():
                job.tell(self._closed())

    def _advance(self) -> None:
        try:
            served = self._batch.advance()
        except Exception as error:
            # The batch would take the same step again. The longest request sets the size of every row of
            # the cache, so it is the likeliest cause, and the others go on without it.
            self._fail(max(islice(self._jobs, self._most_rows), key=lambda each: len(each.sequence)), error)
            return
        for request in served:
            if request.error is not None:
                self._fail(request, request.error)
            else:
                self._jobs[request].tell(request.tokens[-1])
                if request.is_done:
                    del self._jobs[request]

    def _fail(self, request: Request, error: Exception) -> None:
        if isinstance(error, DeviceLostError):
            raise error
        message = f"The model failed on a request of {len(request.sequence)} tokens: {error}"
        _log.error(message)
        self._jobs[request].tell(ApiError(500, message))
        self._drop(request)
