"""Reads `shaders/`: unrolls a kernel's marked loops, and links in the library functions that it calls."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache, lru_cache

from ...._support.assets import asset_folder
from ...._support.assets import read_shader as read_shader

_NAME = re.compile(r"[A-Za-z_]\w*")
_DECLARATION = re.compile(r"^(?:fn|const) (\w+).*?(?=^(?:fn|const) |\Z)", re.MULTILINE | re.DOTALL)
_OWN_NAME = re.compile(r"\b(?:fn|^const) +(\w+)", re.MULTILINE)
_UNROLLED_LOOP = re.compile(
    r"^(?P<indent> *)for \(var (?P<name>\w+) = 0u; (?P=name) < (?P<count>\w+); (?P=name)\+\+\) \{ // unroll"
    r"(?P<is_optional> unless ROLLED)?\n(?P<body>.*?)^(?P=indent)\}$",
    re.MULTILINE | re.DOTALL,
)


def without_comments(source: str) -> str:
    return re.sub("//.*", "", source)


@cache
def _library() -> dict[str, str]:
    declarations = {}
    for path in sorted((asset_folder("shaders") / "lib").glob("*.wgsl")):
        text = without_comments(path.read_text(encoding="utf-8"))
        declarations.update({match[1]: match[0].strip() for match in _DECLARATION.finditer(text)})
    return declarations


@lru_cache(1024)
def link(source: str) -> str:
    """Appends the library declarations that `source` needs, so that its own line numbers stand."""
    library = _library()
    needed: set[str] = set()
    unread = [without_comments(source)]
    own = set(_OWN_NAME.findall(unread[0]))
    while unread:
        found = (library.keys() & _NAME.findall(unread.pop())) - needed - own
        needed |= found
        unread.extend(library[name] for name in found)
    return "\n".join([source, *(library[name] for name in sorted(needed))])


@lru_cache(1024)
def with_float16(source: str) -> str:
    """The directive shares line 1, to keep the numbers."""
    return f"enable f16; {source}" if re.search(r"\bf16\(", source) else source


def unroll(source: str, constants: Mapping[str, int]) -> str:
    """Expands each `for (var i = 0u; i < COUNT; i++) { // unroll`, keeping the number of lines.

    Drivers keep an array in registers only if every index is a constant, and do not unroll the
    guarded loops that WGSL compilers emit. A loop marked `// unroll unless ROLLED` indexes no such array.
    """

    def expand(loop: re.Match[str]) -> str:
        if loop["is_optional"] and constants["ROLLED"]:
            return loop[0].replace(loop["body"], unroll(loop["body"], constants))
        count = loop["count"]
        iterations = int(count[:-1]) if count[0].isdigit() else constants[count]
        body = " ".join(without_comments(unroll(loop["body"], constants)).split())
        copies = " ".join(
            f"{{ const {loop['name']} = {iteration}u; {body} }}" for iteration in range(iterations)
        )
        return copies + "\n" * loop[0].count("\n")

    return _UNROLLED_LOOP.sub(expand, source)
