"""Checks the arguments that a pickle passes, which are whatever the file's author chose."""

from __future__ import annotations

from typing import Any

from .._graph.layout import Size


def of_type(value: Any, *types: type) -> Any:
    if type(value) not in types:
        raise TypeError(f"expected {types[0].__name__}, found {type(value).__name__}")
    return value


def counts_of(values: Any) -> tuple[int, ...]:
    counts = tuple(of_type(each, int) for each in of_type(values, tuple, list, Size))
    if any(count < 0 for count in counts):
        raise ValueError(f"a size, stride or offset is negative: {counts}")
    return counts
