"""A tensor as text, laid out as PyTorch does. A summary reads back only the elements that it shows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from .._graph import dtypes
from .._ops.shape.join import cat

if TYPE_CHECKING:
    from . import Tensor

_OPENING = "tensor("


@dataclass(frozen=True)
class _Options:
    precision: int = 4
    threshold: float = 1000
    edgeitems: int = 3
    linewidth: int = 80
    sci_mode: bool | None = None


_PROFILES = {
    "default": _Options(),
    "short": _Options(precision=2, edgeitems=2),
    "full": _Options(threshold=math.inf),
}
_options = _Options()


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Sets how tensors print.

    A tensor of more than `threshold` elements shows only `edgeitems` at each end of each dim. `profile` is
    "default", "short" or "full", and the other arguments override it. `sci_mode` forces exponents on or
    off; a call without it lets the values decide again.
    """
    global _options
    given: dict[str, Any] = {
        "precision": precision,
        "threshold": threshold,
        "edgeitems": edgeitems,
        "linewidth": linewidth,
    }
    changes = {name: value for name, value in given.items() if value is not None}
    _options = replace(_PROFILES.get(profile or "", _options), sci_mode=sci_mode, **changes)


class _Column:
    """One notation and one width for a set of real numbers, so that they line up."""

    def __init__(self, numbers: Sequence[Any], floating: bool, options: _Options) -> None:
        self._spec = ""
        self._point = ""
        if floating:
            # Zeros, NaN and infinities suit any notation, so they have no say in it.
            numbers = [number for number in numbers if number and math.isfinite(number)]
            if numbers and _wants_exponents(numbers, options):
                self._spec = f".{options.precision}e"
            elif all(number.is_integer() for number in numbers):
                self._spec, self._point = ".0f", "."
            else:
                self._spec = f".{options.precision}f"
        self.width = max((len(self.bare(number)) for number in numbers), default=1)

    def bare(self, number: Any) -> str:
        return format(number, self._spec) + (self._point if math.isfinite(number) else "")

    def padded(self, number: Any) -> str:
        return self.bare(number).rjust(self.width)


def _wants_exponents(numbers: Sequence[float], options: _Options) -> bool:
    if options.sci_mode is not None:
        return options.sci_mode
    smallest, largest = min(map(abs, numbers)), max(map(abs, numbers))
    return largest / smallest > 1000 or largest > 1e8 or smallest < 1e-4


def _cells(numbers: Sequence[Any], of: dtypes.dtype, options: _Options) -> tuple[list[str], int]:
    """Each number as text, and the width to plan lines with."""
    if not of.is_complex:
        column = _Column(numbers, of.is_floating_point, options)
        return [column.padded(number) for number in numbers], column.width
    real = _Column([number.real for number in numbers], True, options)
    imaginary = _Column([number.imag for number in numbers], True, options)
    cells = []
    for number in numbers:
        part = imaginary.bare(number.imag)
        cells.append(f"{real.padded(number.real)}{'' if part.startswith('-') else '+'}{part}j")
    return cells, real.width + imaginary.width + 1


def _edges(tensor: Tensor, cut: Sequence[bool], count: int) -> Tensor:
    for dim, size in enumerate(tensor.shape):
        if cut[dim]:
            tensor = cat([tensor.narrow(dim, 0, count), tensor.narrow(dim, size - count, count)], dim)
    return tensor


def _nested(cells: list[str], sizes: Sequence[int], cut: Sequence[bool], width: int, indent: int) -> str:
    """Brackets row-major `cells`, with an ellipsis in the middle of each dim that is cut."""
    margin = " " * (indent + 1)
    if len(sizes) == 1:
        items = list(cells)
        if cut[0]:
            items.insert(len(items) // 2, " ..." if items else "...")
        per_line = max((_options.linewidth - indent) // (width + 2), 1)
        parts = [", ".join(items[start : start + per_line]) for start in range(0, len(items), per_line)]
        gap = "\n"
    else:
        step = math.prod(sizes[1:])
        parts = [
            _nested(cells[row * step : (row + 1) * step], sizes[1:], cut[1:], width, indent + 1)
            for row in range(sizes[0])
        ]
        if cut[0]:
            parts.insert(len(parts) // 2, "...")
        gap = "\n" * (len(sizes) - 1)
    return "[" + f",{gap}{margin}".join(parts) + "]"


def _values(tensor: Tensor) -> str:
    if tensor.is_meta:
        return "..."
    if not tensor.numel():
        return "[]"
    options = _options
    is_summary = tensor.numel() > options.threshold
    cut = [is_summary and size > 2 * options.edgeitems for size in tensor.shape]
    shown = _edges(tensor.detach(), cut, options.edgeitems)
    cells, width = _cells(shown.reshape(-1).tolist(), tensor.dtype, options)
    return _nested(cells, shown.shape, cut, width, len(_OPENING)) if tensor.ndim else cells[0]


def _suffixes(tensor: Tensor) -> list[str]:
    suffixes = []
    if tensor.device.type != "cpu":
        suffixes.append(f"device='{tensor.device}'")
    if tensor.is_meta or (not tensor.numel() and tensor.ndim != 1):
        suffixes.append(f"size={tuple(tensor.shape)}")
    # With no values to show, the kind cannot be told from them.
    has_values = tensor.numel() and not tensor.is_meta
    if tensor.dtype not in (dtypes.OF_PYTHON.values() if has_values else [dtypes.default()]):
        suffixes.append(f"dtype={tensor.dtype}")
    if tensor.grad_fn is not None:
        suffixes.append(f"grad_fn=<{tensor.grad_fn.name()}>")
    elif tensor.requires_grad:
        suffixes.append("requires_grad=True")
    return suffixes


def format_tensor(tensor: Tensor) -> str:
    text = _OPENING + _values(tensor)
    # PyTorch breaks the line that ends the values two columns sooner than the later ones.
    used = len(text.rpartition("\n")[2]) + 2
    for suffix in _suffixes(tensor):
        used += len(", ") + len(suffix)
        if used > _options.linewidth:
            text += ",\n" + " " * len(_OPENING) + suffix
            used = len(_OPENING) + len(suffix)
        else:
            text += ", " + suffix
    return text + ")"
