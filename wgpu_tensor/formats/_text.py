"""Reads the text and JSON files that come with a model."""

from __future__ import annotations

import json
from typing import Any, TypeGuard

from .._runtime.sources import ByteSource
from ._refusals import refuse_lfs_pointer

LARGEST_TEXT_BYTES = 100_000_000


def read_text(source: ByteSource) -> str:
    refuse_lfs_pointer(source)
    if source.size > LARGEST_TEXT_BYTES:
        raise ValueError(f"{source.name} is too large for a text file: over {LARGEST_TEXT_BYTES:,} bytes.")
    data = source.read(0, source.size)
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        first_bad = error.start
    else:
        if "\0" not in text:  # UTF-16 would otherwise pass for UTF-8, with a zero beside each letter
            return text
        first_bad = data.index(0)
    raise ValueError(f"{source.name} is not UTF-8 text (at byte {first_bad}). Save it as UTF-8.")


def read_json(source: ByteSource) -> dict[str, Any]:
    return parse_object(read_text(source), source.name)


def parse_object(text: str | bytes, name: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{name} is not valid JSON: {error}.") from None
    if not isinstance(value, dict):
        raise ValueError(f"{name} is not a JSON object.")
    return value


def is_count(value: object) -> TypeGuard[int]:
    """JSON's `true` is an int to Python, but no count."""
    return type(value) is int and 0 <= value < 1 << 63
