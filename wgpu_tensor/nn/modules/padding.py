"""Padding as layers. `padding` is one amount for all sides, or the tuple that `functional.pad` takes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from ..._tensor import Tensor
from .. import functional as F
from ..functional._shared import Sizes, check_rank
from ._base import describe
from .module import Module

# fmt: off
__all__ = [
    "CircularPad1d", "CircularPad2d", "CircularPad3d", "ConstantPad1d", "ConstantPad2d", "ConstantPad3d",
    "ReflectionPad1d", "ReflectionPad2d", "ReflectionPad3d", "ReplicationPad1d", "ReplicationPad2d",
    "ReplicationPad3d", "ZeroPad1d", "ZeroPad2d", "ZeroPad3d",
]
# fmt: on


class _PadNd(Module):
    _rank: ClassVar[int]
    _mode: ClassVar[str] = "constant"
    value = 0.0

    def __init__(self, padding: Sizes) -> None:
        super().__init__()
        self.padding = tuple(padding) if isinstance(padding, Sequence) else (padding,) * (2 * self._rank)

    def forward(self, input: Tensor) -> Tensor:
        if self._mode == "circular":
            check_rank(self._get_name(), input, self._rank + 1, self._rank + 2, error=ValueError)
        return F.pad(input, self.padding, self._mode, self.value)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ConstantPadNd(_PadNd):
    def __init__(self, padding: Sizes, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def extra_repr(self) -> str:
        return describe(self, "padding", "value")


class ConstantPad1d(_ConstantPadNd):
    """Pads the last dim with `value`."""

    _rank = 1


class ConstantPad2d(_ConstantPadNd):
    """Pads the last two dims with `value`."""

    _rank = 2


class ConstantPad3d(_ConstantPadNd):
    """Pads the last three dims with `value`."""

    _rank = 3


class _ZeroPadNd(_ConstantPadNd):
    def __init__(self, padding: Sizes) -> None:
        _PadNd.__init__(self, padding)

    extra_repr = _PadNd.extra_repr


class ZeroPad1d(_ZeroPadNd, ConstantPad1d):
    """Pads the last dim with zeros."""


class ZeroPad2d(_ZeroPadNd, ConstantPad2d):
    """Pads the last two dims with zeros."""


class ZeroPad3d(_ZeroPadNd, ConstantPad3d):
    """Pads the last three dims with zeros."""


class _ReflectionPadNd(_PadNd):
    _mode = "reflect"


class ReflectionPad1d(_ReflectionPadNd):
    """Pads the last dim by mirroring at the edges."""

    _rank = 1


class ReflectionPad2d(_ReflectionPadNd):
    """Pads the last two dims by mirroring at the edges."""

    _rank = 2


class ReflectionPad3d(_ReflectionPadNd):
    """Pads the last three dims by mirroring at the edges."""

    _rank = 3


class _ReplicationPadNd(_PadNd):
    _mode = "replicate"


class ReplicationPad1d(_ReplicationPadNd):
    """Pads the last dim by repeating the edges."""

    _rank = 1


class ReplicationPad2d(_ReplicationPadNd):
    """Pads the last two dims by repeating the edges."""

    _rank = 2


class ReplicationPad3d(_ReplicationPadNd):
    """Pads the last three dims by repeating the edges."""

    _rank = 3


class _CircularPadNd(_PadNd):
    _mode = "circular"


class CircularPad1d(_CircularPadNd):
    """Pads the last dim by wrapping around."""

    _rank = 1


class CircularPad2d(_CircularPadNd):
    """Pads the last two dims by wrapping around."""

    _rank = 2


class CircularPad3d(_CircularPadNd):
    """Pads the last three dims by wrapping around."""

    _rank = 3
