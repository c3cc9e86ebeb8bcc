"""Joins small, independent launches into one, since on a GPU a dispatch can cost more than its work."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from . import wgsl
from .ir import Binding, Launch, Parameter
from .shader import grid_of

_MOST_WORK = 1 << 26
_LONGEST_SOURCE = 32_000  # a part is compiled again for each combination that it is in
_MOST_PARTS = 4

_PARAMS = re.compile(r"struct Params \{(.*)\}\n.*var<uniform>.*\n")
_STORAGE = re.compile(r"@group\(0\) @binding\(\d+\) (var<storage, \w+>) (\w+): (.*);")
_ENTRY = re.compile(r"@compute @workgroup_size\((.*)\)")
_BUILTIN = re.compile(r"@builtin\((\w+)\) ")
_OWN_NAME = re.compile(r"^(?:fn|const|alias|struct|var<\w+>) (\w+)", re.MULTILINE)
_ARGUMENTS = {
    "workgroup_id": "vec3(group - first, 0u, 0u)",
    "num_workgroups": "vec3(1u)",
    "local_invocation_id": "place",
    "local_invocation_index": "thread",
}


class _Part(NamedTuple):
    """A whole shader, taken apart."""

    code: str  # with no bindings, and `main` a plain function
    fields: list[str]
    storage: list[tuple[str, str, str]]  # each binding's address space, name and type
    workgroup: tuple[int, int]
    arguments: str


@lru_cache(256)
def _part(source: str) -> _Part:
    text = wgsl.without_comments(source)
    (fields,), (sides,) = _PARAMS.findall(text), _ENTRY.findall(text)
    sizes = [int(re.findall(rf"const {each} = (\d+)u", text)[0]) for each in sides.split(", ")]
    across, down, *_ = *sizes, 1
    arguments = ", ".join(_ARGUMENTS[each] for each in _BUILTIN.findall(text))
    storage = _STORAGE.findall(text)
    for pattern in (_PARAMS, _STORAGE, _ENTRY, _BUILTIN):
        text = pattern.sub("", text)
    return _Part(text, re.findall(r"(\w+): u32", fields), storage, (across, down), arguments)


def is_small(launch: Launch) -> bool:
    return launch.can_share and launch.work <= _MOST_WORK and len(launch.source) <= _LONGEST_SOURCE


def _buffers(launches: Sequence[Launch]) -> dict[tuple[Binding, str, str], int]:
    """The place of each binding. Parts share one if they declare it alike."""
    declared = (
        (binding, space, kind)
        for launch in launches
        for binding, (space, _, kind) in zip(launch.bindings, _part(launch.source).storage, strict=True)
    )
    return {each: place for place, each in enumerate(dict.fromkeys(declared))}


def can_merge(launches: Sequence[Launch], most_buffers: int) -> bool:
    """For small launches, none of which touches what another writes."""
    kinds = {(each.kernel, _part(each.source).workgroup) for each in launches}
    return len(kinds) == 1 and len(launches) <= _MOST_PARTS and len(_buffers(launches)) <= most_buffers


def merged(launches: Sequence[Launch]) -> Launch:
    buffers = _buffers(launches)
    words: list[int | Parameter] = []
    wiring, end = [], 0
    for launch in launches:
        declared = zip(launch.bindings, _part(launch.source).storage, strict=True)
        wiring.append(
            (launch.source, tuple(buffers[binding, space, kind] for binding, (space, _, kind) in declared))
        )
        words += [end, *launch.words]
        end += math.prod(launch.grid)
    work = sum(each.work for each in launches)
    bindings = [binding for binding, _, _ in buffers]
    return Launch(launches[0].kernel, _source(tuple(wiring)), grid_of(end), work, bindings, words)


@lru_cache(256)
def _source(wiring: tuple[tuple[str, tuple[int, ...]], ...]) -> str:
    fields, codes, calls, storage = [], [], [], {}
    for number, (source, places) in enumerate(wiring):
        part = _part(source)
        names = {name: f"{name}_{number}" for name in _OWN_NAME.findall(part.code)}
        for place, (space, name, kind) in zip(places, part.storage, strict=True):
            names[name] = f"shared{place}"
            storage[place] = f"@group(0) @binding({place + 1}) {space} shared{place}: {kind};"
        codes.append(_renamed(part.code, names, number))
        fields += [f"{each}_{number}: u32" for each in ("start", *part.fields)]
        calls.append(f"first = params.start_{number};")
        calls[-1] += f" if group >= first {{ main_{number}({part.arguments}); return; }}"
    across, down = part.workgroup
    prelude = [
        f"const ACROSS = {across}u; const DOWN = {down}u;",
        f"struct Params {{ {', '.join(fields)} }}",
        "@group(0) @binding(0) var<uniform> params: Params;",
        *storage.values(),
        "fn run_part(group: u32, place: vec3<u32>, thread: u32) {\n    var first: u32;",
        *(f"    {call}" for call in reversed(calls)),
        "}",
    ]
    return wgsl.link("\n".join([wgsl.read_shader("side_by_side"), *prelude, *codes]))


def _renamed(code: str, names: dict[str, str], number: int) -> str:
    code = re.sub(r"(?<![\w.])[A-Za-z_]\w*", lambda found: names.get(found[0], found[0]), code)
    return re.sub(r"\bparams\.\w+", rf"\g<0>_{number}", code)
