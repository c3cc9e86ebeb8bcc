"""Extends or crops the ends of dims."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..._api.export import export
from ..base.arguments import with_size
from .join import cat

if TYPE_CHECKING:
    from ..._tensor import Tensor


Margins = Sequence[tuple[int, int]]  # (before, after) for each of the last dims, in their order


@export("torch.nn.functional")
def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """Extends dims by `pad = (before, after, ...)`, starting with the last. Negative amounts crop.

    `mode` is "constant", "reflect", "replicate" or "circular".
    """
    amounts = [operator.index(amount) for amount in pad]
    if len(amounts) % 2 or len(amounts) > 2 * input.ndim:
        raise RuntimeError(f"pad: {tuple(amounts)} is not two amounts each for up to {input.ndim} dims")
    margins = list(zip(amounts[::2], amounts[1::2], strict=True))[::-1]
    if mode == "constant":
        result = pad_with(input, margins, value or 0)
        return result if max(amounts, default=0) > 0 else result.clone()
    if mode not in ("reflect", "replicate", "circular"):
        raise NotImplementedError(f"pad: mode must be constant, reflect, replicate or circular, not {mode!r}")
    if value:
        raise RuntimeError(f"pad: mode {mode!r} takes no value")
    if not (1 <= len(margins) <= 3 and 1 <= input.ndim - len(margins) <= 2):
        raise NotImplementedError(
            f"pad: mode {mode!r} pads 1 to 3 dims that follow a channel dim and an optional batch dim, "
            f"not {len(margins)} of the dims of {tuple(input.shape)}"
        )
    for dim, (before, after) in enumerate(margins, -len(margins)):
        input = _extend(input, dim, before, after, mode)
    return input


def _cropped(input: Tensor, dim: int, before: int, after: int) -> Tensor:
    start = max(-before, 0)
    length = input.shape[dim] - start - max(-after, 0)
    if length < 0:
        raise RuntimeError(
            f"pad: ({before}, {after}) crops more than the {input.shape[dim]} elements of dim {dim}"
        )
    return input if length == input.shape[dim] else input.narrow(dim, start, length)


def pad_with(input: Tensor, margins: Margins, value: float) -> Tensor:
    """Constant padding. Where there is nothing to add, the result is a view."""
    for dim, (before, after) in enumerate(margins, -len(margins)):
        input = _cropped(input, dim, before, after)
    shape, inside = list(input.shape), []
    for dim, (before, after) in enumerate(margins, -len(margins)):
        inside.append(slice(max(before, 0), max(before, 0) + shape[dim]))
        shape[dim] = inside[-1].stop + max(after, 0)
    if shape == list(input.shape):
        return input
    result = input.new_full(shape, value)
    result[..., *inside] = input
    return result


def _extend(input: Tensor, dim: int, before: int, after: int, mode: str) -> Tensor:
    if mode == "circular":  # it wraps around what the cropping leaves
        input = _cropped(input, dim, before, after)
        before, after = max(before, 0), max(after, 0)
    size, left, right = input.shape[dim], max(before, 0), max(after, 0)
    most = {"reflect": size - 1, "circular": size}.get(mode, math.inf)
    if max(left, right) > most or not size:
        raise RuntimeError(f"pad: ({before}, {after}) is too much {mode} padding for a dim of size {size}")
    if mode == "reflect":
        head, tail = (
            input.narrow(dim, 1, left).flip(dim),
            input.narrow(dim, size - 1 - right, right).flip(dim),
        )
    elif mode == "circular":
        head, tail = input.narrow(dim, size - left, left), input.narrow(dim, 0, right)
    else:
        head, tail = _repeated(input, dim, 0, left), _repeated(input, dim, size - 1, right)
    return _cropped(cat([head, input, tail], dim), dim, before, after).contiguous()


def _repeated(input: Tensor, dim: int, index: int, count: int) -> Tensor:
    shape = list(input.shape)
    shape[dim] = count
    return input.narrow(dim, index, 1).expand(shape)


def resized(input: Tensor, dim: int, length: int) -> Tensor:
    """Cuts a dim short, or pads its end with zeros."""
    missing = length - input.shape[dim]
    if missing <= 0:
        return input.narrow(dim, 0, length) if missing else input
    return cat([input, input.new_zeros(with_size(input.shape, dim, missing))], dim)
