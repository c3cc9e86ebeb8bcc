"""The state that decides what an op does besides computing: per thread, and per asyncio task."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from .._graph.dtypes import dtype
    from .._tensor import Tensor
    from .autograd.levels import Level
    from .trace import Trace


class Autocast(NamedTuple):
    """The half type for each kind of device, or None where autocast is off."""

    cpu: dtype | None = None
    gpu: dtype | None = None


class Mode(NamedTuple):
    grad_enabled: bool = True
    level: Level | None = None  # the innermost transform
    trace: Trace | None = None  # set while `compile` watches a call
    autocast: Autocast | None = None  # None if it is off everywhere


MODE = ContextVar("wgpu_tensor_mode", default=Mode())  # noqa: B039 (a NamedTuple is immutable)


def autocast_dtype(tensor: Tensor) -> dtype | None:
    """The half type that autocast gives the ops on a tensor's device, if any."""
    setting, executor = MODE.get().autocast, tensor._executor
    if setting is None:
        return None
    return setting.cpu if executor.is_host else setting.gpu if executor.device._is_gpu else None


@contextmanager
def changed_mode(**changes: Any) -> Iterator[None]:
    token = MODE.set(MODE.get()._replace(**changes))
    try:
        yield
    finally:
        MODE.reset(token)
