"""The state that decides what an op does besides computing: per thread, and per asyncio task."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from .._graph.dtypes import dtype
    from .autograd.levels import Level
    from .trace import Trace


class Mode(NamedTuple):
    grad_enabled: bool = True
    level: Level | None = None  # the innermost transform
    trace: Trace | None = None  # set while `compile` watches a call
    autocast: dtype | None = None


MODE = ContextVar("wgpu_tensor_mode", default=Mode())  # noqa: B039 (a NamedTuple is immutable)


@contextmanager
def changed_mode(**changes: Any) -> Iterator[None]:
    token = MODE.set(MODE.get()._replace(**changes))
    try:
        yield
    finally:
        MODE.reset(token)
