"""Turns an argument given once into one value for each spatial dim. Other libraries import these names."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any


def _ntuple(count: int, value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, Iterable) else (value,) * count


_single, _pair, _triple, _quadruple = (partial(_ntuple, count) for count in (1, 2, 3, 4))
