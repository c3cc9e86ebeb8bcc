"""Small helpers that other libraries import by these names."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any

__all__ = ["consume_prefix_in_state_dict_if_present"]


def _ntuple(count: int, value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, Iterable) else (value,) * count


_single, _pair, _triple, _quadruple = (partial(_ntuple, count) for count in (1, 2, 3, 4))


def consume_prefix_in_state_dict_if_present(state_dict: dict[str, Any], prefix: str) -> None:
    """Takes a prefix, such as a wrapper's "module.", off the keys that have it."""
    for key in [each for each in state_dict if each.startswith(prefix)]:
        state_dict[key.removeprefix(prefix)] = state_dict.pop(key)
