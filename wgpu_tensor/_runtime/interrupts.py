"""Defers Ctrl-C and similar signals while the GPU and our records of it disagree."""

from __future__ import annotations

# The public module wraps each call in enums, which makes a block four times as costly.
import _signal as signal  # type: ignore[import-not-found]
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

# Programs give these a handler that raises, or that saves a checkpoint.
_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGALRM", "SIGUSR1") if hasattr(signal, name)
]


@contextmanager
def uninterrupted() -> Iterator[None]:
    """The handler of a signal that arrives within the block runs when the block ends."""
    if threading.current_thread() is not threading.main_thread():  # only that one runs handlers
        yield
        return
    handlers = {number: each for number in _SIGNALS if callable(each := signal.getsignal(number))}
    arrived: list[int] = []
    is_holding = True

    def hold(number: int, frame: FrameType | None) -> None:
        if is_holding:
            arrived.append(number)
        else:  # another signal stopped us from putting this one's handler back
            handlers[number](number, frame)

    try:
        for number in handlers:
            signal.signal(number, hold)
        yield
    finally:
        is_holding = False
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number in arrived:
            handlers[number](number, sys._getframe())
