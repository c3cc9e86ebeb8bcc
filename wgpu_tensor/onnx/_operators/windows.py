"""Where the windows of pools and convolutions lie."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypedDict

import numpy as np

from wgpu_tensor import Tensor

from ..._graph.host import Array
from ..._ops.shape.padding import pad_with
from ...nn.functional import _padding


class Window(TypedDict, total=False):
    auto_pad: Literal["NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"]
    dilations: list[int]
    pads: list[int]
    strides: list[int]


class Axis(NamedTuple):
    size: int
    kernel: int
    stride: int
    dilation: int
    before: int  # padding
    after: int

    @property
    def reach(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def steps(self, ceil_mode: int = 0) -> int:
        room = self.before + self.size + self.after - self.reach
        if not ceil_mode:
            return room // self.stride + 1
        steps = -(-room // self.stride) + 1
        return steps - ((steps - 1) * self.stride >= self.before + self.size)  # none starts in the padding

    def taps(self, ceil_mode: int = 0) -> Array:
        """The position in the input of each (step, tap)."""
        starts = np.arange(self.steps(ceil_mode)) * self.stride - self.before
        return starts[:, None] + np.arange(self.kernel) * self.dilation


def padding_before(total: int, window: Window) -> int:
    return total // 2 if window.get("auto_pad") == "SAME_UPPER" else total - total // 2


def is_same(window: Window) -> bool:
    return window.get("auto_pad", "").startswith("SAME")


def given_axes(sizes: Sequence[int], kernel: Sequence[int], window: Window) -> list[Axis]:
    """With the padding that the node states."""
    rank = len(sizes)
    pads = (window.get("auto_pad") != "VALID" and window.get("pads")) or [0] * 2 * rank
    steps = [kernel, window.get("strides") or [1] * rank, window.get("dilations") or [1] * rank]
    if len(pads) != 2 * rank or any(len(each) != rank or min(each, default=0) < 1 for each in steps):
        raise ValueError(f"a kernel of shape {list(kernel)} with {window} does not suit {rank} spatial dims")
    return list(map(Axis, sizes, *steps, pads[:rank], pads[rank:]))


def sliding_axes(sizes: Sequence[int], kernel: Sequence[int], window: Window) -> list[Axis]:
    """With the padding that `auto_pad` asks for, if it does."""
    axes = given_axes(sizes, kernel, window)
    for at, axis in enumerate(axes if is_same(window) else ()):
        total = max((axis.size - 1) // axis.stride * axis.stride + axis.reach - axis.size, 0)
        before = padding_before(total, window)
        axes[at] = axis._replace(before=before, after=total - before)
    return axes


def windows(x: Tensor, axes: Sequence[Axis], fill: float, ceil_mode: int = 0) -> Tensor:
    """Views (..., *sizes) as (..., *steps, *kernel), with `fill` outside the input."""
    if any(axis.steps(ceil_mode) < 1 for axis in axes):
        raise ValueError(f"an input of shape {tuple(x.shape)} is too small for one window")
    margins, padded = [], []
    for axis in axes:
        covered = (axis.steps(ceil_mode) - 1) * axis.stride + axis.reach
        margins.append((axis.before, covered - axis.before - axis.size))
        padded.append(_padding.Axis(covered, axis.kernel, axis.stride, 0, axis.dilation, False))
    return _padding.windows(pad_with(x, margins, fill), padded, fill)
