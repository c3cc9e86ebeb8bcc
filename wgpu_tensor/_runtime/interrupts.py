"""Defers Ctrl-C and similar signals while the GPU and our records of it disagree."""

from __future__ import annotations

# The public module wraps each call in enums, which makes a block four times as costly.
import _signal as signal  # type: ignore[import-not-found]
import sys
import threading
from types import FrameType
from typing import Any

# Programs give these a handler that raises, or that saves a checkpoint.
_NAMES = "SIGINT", "SIGBREAK", "SIGTERM", "SIGALRM", "SIGUSR1"
_SIGNALS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]


class uninterrupted:
    """The handler of a signal that arrives within the block runs when the block ends."""

    __slots__ = ("_arrived", "_handlers", "_is_holding")

    def __enter__(self) -> None:
        self._handlers: dict[int, Any] = {}
        self._arrived: list[int] = []
        self._is_holding = True
        if threading.get_ident() != threading.main_thread().ident:  # only that one runs handlers
            return
        try:
            for number in _SIGNALS:
                handler = signal.getsignal(number)
                if type(handler) is uninterrupted and handler._is_holding:  # an outer block
                    return
                if callable(handler):
                    self._handlers[number] = handler
                    signal.signal(number, self)
        except BaseException:
            self.__exit__()
            raise

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if self._is_holding:
            self._arrived.append(number)
        else:  # another signal stopped us from putting this one's handler back
            self._handlers[number](number, frame)

    def __exit__(self, *exception: object) -> None:
        self._is_holding = False
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        for number in self._arrived:
            self._handlers[number](number, sys._getframe())
