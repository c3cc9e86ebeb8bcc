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


class ZeroPad1d(_PadNd):
    """Pads the last dim with zeros."""

    _rank, _mode = 1, "constant"


class ZeroPad2d(_PadNd):
    """Pads the last two dims with zeros."""

    _rank, _mode = 2, "constant"


class ZeroPad3d(_PadNd):
    """Pads the last three dims with zeros."""

    _rank, _mode = 3, "constant"


class ReflectionPad1d(_PadNd):
    """Pads the last dim by mirroring at the edges."""

    _rank, _mode = 1, "reflect"


class ReflectionPad2d(_PadNd):
    """Pads the last two dims by mirroring at the edges."""

    _rank, _mode = 2, "reflect"


class ReflectionPad3d(_PadNd):
    """Pads the last three dims by mirroring at the edges."""

    _rank, _mode = 3, "reflect"


class ReplicationPad1d(_PadNd):
    """Pads the last dim by repeating the edges."""

    _rank, _mode = 1, "replicate"


class ReplicationPad2d(_PadNd):
    """Pads the last two dims by repeating the edges."""

    _rank, _mode = 2, "replicate"


class ReplicationPad3d(_PadNd):
    """Pads the last three dims by repeating the edges."""

    _rank, _mode = 3, "replicate"


class CircularPad1d(_PadNd):
    """Pads the last dim by wrapping around."""

    _rank, _mode = 1, "circular"


class CircularPad2d(_PadNd):
    """Pads the last two dims by wrapping around."""

    _rank, _mode = 2, "circular"


class CircularPad3d(_PadNd):
    """Pads the last three dims by wrapping around."""

    _rank, _mode = 3, "circular"
