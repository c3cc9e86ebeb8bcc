"""The routes, on Starlette, and the server that runs them, on uvicorn."""

from __future__ import annotations

import asyncio
import json
import socket
import time
from collections.abc import AsyncIterator, Callable
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from ..models import Chat
from .access import Access
from .answer import Answer
from .errors import ApiError
from .parameters import read_completion
from .worker import Job, Worker

LARGEST_BODY_BYTES = 4 << 20
_BODY_SECONDS = 60
_SHUTDOWN_SECONDS = 5


class _Routes:
    def __init__(self, chat: Chat, name: str, worker: Worker, most_requests: int, context: int) -> None:
        self._chat, self._name, self._worker = chat, name, worker
        self._places, self._context = most_requests, context
        self._card = {"id": name, "object": "model", "created": int(time.time()), "owned_by": "wgpu-tensor"}
        self._watchers: set[asyncio.Task[None]] = set()  # the loop holds its tasks only weakly

    async def models(self, request: Request) -> Response:
        return _json({"object": "list", "data": [self._card]})

    async def model(self, request: Request) -> Response:
        if request.path_params["name"] != self._name:
            raise ApiError(404, f"The only model here is {self._name!r}.", "model", "model_not_found")
        return _json(self._card)

    async def complete(self, request: Request) -> Response:
        body = await _read_body(request)
        if not self._places:
            raise ApiError(429, "Too many requests are waiting. Try again later.", code="queue_full")
        self._places -= 1
        try:
            completion = await asyncio.to_thread(read_completion, body, self._chat, self._context)
            job = self._worker.submit(completion.request)
        except BaseException:
            self._places += 1
            raise
        self._watchers.add(watcher := asyncio.create_task(self._watch(request, job)))
        watcher.add_done_callback(self._watchers.discard)
        answer = Answer(completion, job, self._chat._prompting, self._name)
        if not completion.streams:
            return _json(await answer.whole())
        headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        return StreamingResponse(_events(answer), headers=headers, media_type="text/event-stream")

    async def _watch(self, request: Request, job: Job) -> None:
        """ASGI reports a disconnect when the client leaves, and also once the response has been sent."""
        try:
            while (await request.receive())["type"] != "http.disconnect":
                pass
        finally:
            self._places += 1
            self._worker.cancel(job)


async def _read_body(request: Request) -> bytes:
    too_large = ApiError(413, f"The body is over {LARGEST_BODY_BYTES:,} bytes.", code="request_too_large")
    if int(request.headers.get("content-length", 0)) > LARGEST_BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > LARGEST_BODY_BYTES:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise ApiError(408, f"The body did not arrive within {_BODY_SECONDS} seconds.") from None
    return bytes(body)


async def _events(answer: Answer) -> AsyncIterator[str]:
    try:
        async for chunk in answer.chunks():
            yield f"data: {json.dumps(chunk)}\n\n"
    except ApiError as error:  # the status has been sent already
        yield f"data: {json.dumps(error.body)}\n\n"
    yield "data: [DONE]\n\n"


def _json(body: object, status: int = 200, headers: Any = None) -> Response:
    # In ASCII, since an error may quote text that is not valid Unicode.
    return Response(json.dumps(body), status, headers, "application/json")


async def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        message = f"{error.detail}: {request.method} {request.scope['path'][:80]}"
        return _json(ApiError(error.status_code, message).body, error.status_code, error.headers)
    if not isinstance(error, ApiError):
        error = ApiError(500, f"The server failed: {type(error).__name__}.")
    return _json(error.body, error.status, {"Retry-After": "1"} if error.status == 429 else None)


def _checking(app: ASGIApp, check: Callable[[Headers], None]) -> ASGIApp:
    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            check(Headers(scope=scope))
        except ApiError as error:
            await _json(error.body, error.status)(scope, receive, send)
        else:
            await app(scope, receive, send)

    return checked


class Server(uvicorn.Server):
    """Decodes up to `parallel` requests together, and lets `queue` more wait."""

    def __init__(
        self, chat: Chat, name: str, access: Access, parallel: int, queue: int, context: int
    ) -> None:
        self.worker = Worker(chat.model, parallel)
        routes = _Routes(chat, name, self.worker, parallel + queue, context)
        app = Starlette(
            routes=[
                Route("/v1/models", routes.models),
                Route("/v1/models/{name:path}", routes.model),
                Route("/v1/chat/completions", routes.complete, methods=["POST"]),
            ],
            middleware=[
                Middleware(_checking, access.check_source),
                # A browser's preflight carries no key, so it is answered first.
                Middleware(CORSMiddleware, list(access.origins), ["GET", "POST"], allow_headers=["*"]),
                Middleware(_checking, access.check_key),
            ],
            exception_handlers=dict.fromkeys((ApiError, HTTPException, Exception), _refusal),
        )
        super().__init__(
            uvicorn.Config(
                app,
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,
                timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
            )
        )

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self.worker.failure is not None

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await asyncio.to_thread(self.worker.stop)  # first, so that each client is told why its reply ends
        await super().shutdown(sockets)
