"""Chooses the GPU that "cuda" with no index means. The choice holds for all threads."""

from __future__ import annotations

from .._executors import registry
from .._executors.registry import DeviceLike
from ..webgpu import _index, current_device


def _names_none(device: DeviceLike) -> bool:
    return device is None or (isinstance(device, int) and device < 0)


def set_device(device: DeviceLike) -> None:
    """Makes `device` the current GPU, where new tensors go too. A negative index changes nothing."""
    if not _names_none(device):
        registry.set_current_gpu(_index(device))


class device:
    """`set_device` for the length of a `with` block."""

    def __init__(self, device: DeviceLike) -> None:
        self._device = device
        self._outer: list[int | None] = []

    def __enter__(self) -> None:
        self._outer.append(None if _names_none(self._device) else current_device())
        set_device(self._device)

    def __exit__(self, *exception: object) -> None:
        set_device(self._outer.pop())
