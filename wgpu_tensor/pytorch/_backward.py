"""Makes PyTorch's autograd engine safe for a device that is written in Python."""

from __future__ import annotations

import ctypes
import threading
from types import FrameType
from typing import Any

import torch

from .._runtime.interrupts import uninterrupted
from ._devices import DEVICES
from ._distributed import pinning_in_reducer
from ._torch_internals import AutogradEngine, DeviceGuard, hide_from_compiler

_TYPE = torch.autograd.DeviceType.PrivateUse1
_raise_if_pending = ctypes.pythonapi.PyErr_Occurred  # ctypes raises whatever error is set after a call
_set_aside: dict[int, BaseException] = {}  # by thread


class Guard(DeviceGuard):  # type: ignore[misc]
    """The engine calls `type_` from destructors, where any exception aborts the process."""

    __slots__ = ()

    def type_(self) -> Any:
        try:
            _raise_if_pending()  # one is, while a hook's or a Function's error unwinds the engine
        except BaseException as error:
            _set_aside[threading.get_ident()] = error
        return _TYPE


class _signals_kept_out_of_guard(uninterrupted):
    def __call__(self, number: int, frame: FrameType | None) -> None:
        if frame is not None and frame.f_code is Guard.type_.__code__:
            super().__call__(number, frame)
        else:
            self._handlers[number](number, frame)


class Engine(AutogradEngine):  # type: ignore[misc]
    """Runs a pass on the thread that asked for it, since PyTorch has no thread for our devices."""

    def run_backward(self, *args: Any, **kwargs: Any) -> Any:
        if not DEVICES:
            return super().run_backward(*args, **kwargs)
        try:
            with (
                torch.autograd.set_multithreading_enabled(False),
                pinning_in_reducer(),
                _signals_kept_out_of_guard(),
            ):
                return super().run_backward(*args, **kwargs)
        except Exception:  # perhaps only the engine's complaint that the error has gone
            if threading.get_ident() not in _set_aside:
                raise
        raise _set_aside.pop(threading.get_ident())


hide_from_compiler(Guard.type_)
hide_from_compiler(Engine.run_backward, callees_too=False)


def start_without_threads() -> None:
    """The first pass starts a thread for each device that there is, after which a fork can run no pass."""
    with torch.inference_mode(False):
        torch.ones((), device="cpu", requires_grad=True).backward()
