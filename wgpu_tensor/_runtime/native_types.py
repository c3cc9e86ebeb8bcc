"""Spares start-up the time that cffi takes to look up the C types that wgpu-py names."""

from __future__ import annotations

import re
from typing import Any

from cffi import model  # type: ignore[import-untyped]
from wgpu.backends.wgpu_native import ffi

_PLAIN_TYPE = re.compile(r"(WGPU\w+) ?(\*|\[\])?")


def look_up_types_directly() -> None:
    """For each new type name, cffi would parse all 400 typedefs of webgpu.h again."""
    parser = ffi._parser
    parse = parser.parse_type

    def look_up(text: str) -> Any:
        plain = _PLAIN_TYPE.fullmatch(text)
        declared = plain and parser._declarations.get(f"typedef {plain[1]}")
        if not (plain and declared):
            return parse(text)
        of = declared[0]
        return {None: of, "*": model.PointerType(of), "[]": model.ArrayType(of, None)}[plain[2]]

    parser.parse_type = look_up
