"""Makes PyTorch's autograd engine safe for a device that is written in Python."""

from __future__ import annotations

import ctypes
import itertools
import threading
from types import FrameType
from typing import Any

import torch

from .._runtime.interrupts import uninterrupted
from ._devices import DEVICES
from ._distributed import pinning_in_reducer
from ._torch_internals import AutogradEngine, DeviceGuard, hide_from_compiler

_TYPE = torch.autograd.DeviceType.PrivateUse1
_constant_type = itertools.repeat(_TYPE).__next__  # runs no bytecode, in which a signal's handler could raise
_raise_if_pending = ctypes.pythonapi.PyErr_Occurred  # ctypes raises whatever error is set after a call
_set_aside: dict[int, BaseException] = {}  # by thread
_running_passes = 0
_counting = threading.RLock()


class Guard(DeviceGuard):  # type: ignore[misc]
    """PyTorch calls `type_` from destructors and the like, where any exception aborts the process.

    Its binding runs pending signal handlers first. So outside `_guarded_pass`, Ctrl-C can still do that.
    """

    __slots__ = ()
    type_: Any = _constant_type


def _type_in_backward(guard: Guard) -> Any:
    """While a hook's or a Function's error unwinds the engine, a call fails unless it takes that error."""
    try:
        _raise_if_pending()
    except BaseException as error:
        _set_aside[threading.get_ident()] = error
    return _TYPE


def _count_pass(change: int) -> None:
    global _running_passes
    with _counting:
        _running_passes += change
        Guard.type_ = _type_in_backward if _running_passes else _constant_type


class _guarded_pass(uninterrupted):
    """Puts `_type_in_backward` to use. A signal that arrives within that is handled when the pass ends."""

    def __enter__(self) -> None:
        super().__enter__()
        _count_pass(1)

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if frame is not None and frame.f_globals is globals():
            super().__call__(number, frame)
        else:
            self._handlers[number](number, frame)

    def __exit__(self, *exception: object) -> None:
        _count_pass(-1)
        super().__exit__()


class Engine(AutogradEngine):  # type: ignore[misc]
    """Runs a pass on the thread that asked for it, since PyTorch has no thread for our devices."""

    def run_backward(self, *args: Any, **kwargs: Any) -> Any:
        if not DEVICES:
            return super().run_backward(*args, **kwargs)
        try:
            with (
                torch.autograd.set_multithreading_enabled(False),
                pinning_in_reducer(),
                _guarded_pass(),
            ):
                return super().run_backward(*args, **kwargs)
        except Exception:  # perhaps only the engine's complaint that the error has gone
            if threading.get_ident() not in _set_aside:
                raise
        raise _set_aside.pop(threading.get_ident())


for _function in (_type_in_backward, _guarded_pass.__enter__, _guarded_pass.__exit__, pinning_in_reducer):
    hide_from_compiler(_function)
hide_from_compiler(Engine.run_backward, callees_too=False)


def start_without_threads() -> None:
    """The first pass starts a thread for each device that there is, after which a fork can run no pass."""
    with torch.inference_mode(False):
        torch.ones((), device="cpu", requires_grad=True).backward()
