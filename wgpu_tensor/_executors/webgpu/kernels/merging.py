"""Joins small launches into one, since on a GPU a dispatch can cost more than its work."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from . import wgsl
from .ir import Binding, Chunk, Launch, Parameter, Value
from .shader import grid_of

_MOST_WORK = 1 << 26
_LONGEST_SOURCE = 32_000  # a part is compiled again for each combination that it is in
_MOST_PARTS = 4

_PARAMS = re.compile(r"struct Params \{(.*)\}\n.*var<uniform>.*\n")
_STORAGE = re.compile(r"@group\(0\) @binding\(\d+\) var<storage, \w+> (\w+): (.*);")
_ENTRY = re.compile(r"@compute @workgroup_size\((.*)\)")
_BUILTIN = re.compile(r"@builtin\((\w+)\) ")
_OWN_NAME = re.compile(r"^(?:fn|const|alias|struct|var<\w+>) (\w+)", re.MULTILINE)
_ARGUMENTS = {
    "workgroup_id": "vec3(group - first, 0u, 0u)",
    "num_workgroups": "vec3(1u)",
    "local_invocation_id": "place",
    "local_invocation_index": "thread",
}
_ELEMENT_BYTES = {"array<u32>": 4, "array<vec2<u32>>": 8, "array<vec4<u32>>": 16}

_Buffer: TypeAlias = tuple[Value | None, Chunk | None, str]  # with its type in WGSL


class _Part(NamedTuple):
    """A whole shader, taken apart."""

    code: str  # with no bindings, and `main` a plain function
    fields: list[str]
    storage: list[tuple[str, str]]  # each binding's name and type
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


def threads_of(launch: Launch) -> int:
    return math.prod(_part(launch.source).workgroup)


def _declared(launch: Launch) -> list[_Buffer]:
    kinds = _part(launch.source).storage
    return [(each.value, each.chunk, kind) for each, (_, kind) in zip(launch.bindings, kinds, strict=True)]


def _buffers(launches: Sequence[Launch]) -> dict[_Buffer, bool]:
    """Whether each is written. Parts share one if they declare it alike."""
    buffers: dict[_Buffer, bool] = {}
    for launch in launches:
        for buffer, binding in zip(_declared(launch), launch.bindings, strict=True):
            buffers[buffer] = buffers.get(buffer, False) or binding.writable
    return buffers


def can_merge(launches: Sequence[Launch], most_buffers: int) -> bool:
    """For small launches, none of which touches what another writes."""
    kinds = {(each.kernel, _part(each.source).workgroup) for each in launches}
    return len(kinds) == 1 and len(launches) <= _MOST_PARTS and len(_buffers(launches)) <= most_buffers


def can_precede(
    prologue: Sequence[Launch], parts: Sequence[Launch], local: Collection[Value], most_buffers: int
) -> bool:
    """What is written must be declared alike everywhere, and not be atomic, since it is written again."""
    launches = [*prologue, *parts]
    buffers = _buffers(launches)
    values = [value for value, _, _ in buffers]
    for (value, _, kind), is_written in _buffers(prologue).items():
        if is_written and value is not None and ("atomic" in kind or values.count(value) > 1):
            return False
    is_one_size = len({_part(each.source).workgroup for each in launches}) == 1
    return is_one_size and len(buffers) - len(local) <= most_buffers


def merged(parts: Sequence[Launch], prologue: Sequence[Launch] = (), local: Collection[Value] = ()) -> Launch:
    buffers = _buffers([*prologue, *parts])
    bindings: list[Binding] = []
    spaces = []
    for (value, chunk, kind), is_written in buffers.items():
        if value is not None and value in local:
            length = value.padded_bytes // _ELEMENT_BYTES[kind]
            spaces.append(("var<workgroup>", f"{kind[:-1]}, {length}>"))
        else:
            bindings.append(Binding(value, chunk, is_written))
            access = "read_write" if is_written else "read"
            spaces.append((f"@group(0) @binding({len(bindings)}) var<storage, {access}>", kind))
    places = {each: place for place, each in enumerate(buffers)}
    wiring = tuple(
        (each.source, tuple(map(places.__getitem__, _declared(each)))) for each in (*prologue, *parts)
    )
    stores = tuple(
        any(each.writable and each.value is not None and each.value not in local for each in launch.bindings)
        for launch in prologue
    )

    words: list[int | Parameter] = []
    end = 0
    for launch in prologue:
        words += [math.prod(launch.grid), *launch.words]
    for launch in parts:
        words += [end, *launch.words]
        end += math.prod(launch.grid)
    source, work = _source(wiring, tuple(spaces), stores), sum(each.work for each in parts)
    return Launch(parts[0].kernel, source, grid_of(end), work, bindings, words)


@lru_cache(256)
def _source(
    wiring: tuple[tuple[str, tuple[int, ...]], ...],
    spaces: tuple[tuple[str, str], ...],
    stores: tuple[bool, ...],
) -> str:
    """The first kernels are the prologue. `stores` says for each of those whether it writes to a buffer."""
    fields, codes, rounds, calls = [], [], [], []
    for number, (source, places) in enumerate(wiring):
        part = _part(source)
        names = {name: f"{name}_{number}" for name in _OWN_NAME.findall(part.code)}
        names |= {name: f"shared{place}" for place, (name, _) in zip(places, part.storage, strict=True)}
        codes.append(_renamed(part.code, names, number))
        fields += [f"{each}_{number}: u32" for each in ("edge", *part.fields)]
        call, edge = f"main_{number}({part.arguments});", f"params.edge_{number}"
        if number < len(stores):
            barriers = "workgroupBarrier();" + " storageBarrier();" * stores[number]
            rounds.append(f"for (var group = 0u; group < {edge}; group++) {{ {call} }} {barriers}")
        else:
            calls.append(f"first = {edge}; if group >= first {{ {call} return; }}")
    across, down = part.workgroup
    prelude = [
        f"const ACROSS = {across}u; const DOWN = {down}u;",
        f"struct Params {{ {', '.join(fields)} }}",
        "@group(0) @binding(0) var<uniform> params: Params;",
        *(f"{space} shared{place}: {kind};" for place, (space, kind) in enumerate(spaces)),
        "fn run_prologue(place: vec3<u32>, thread: u32) {\n    let first = 0u;",
        *(f"    {each}" for each in rounds),
        "}",
        "fn run_part(group: u32, place: vec3<u32>, thread: u32) {\n    var first: u32;",
        *(f"    {call}" for call in reversed(calls)),
        "}",
    ]
    return wgsl.link("\n".join([wgsl.read_shader("side_by_side"), *prelude, *codes]))


def _renamed(code: str, names: dict[str, str], number: int) -> str:
    code = re.sub(r"(?<![\w.])[A-Za-z_]\w*", lambda found: names.get(found[0], found[0]), code)
    return re.sub(r"\bparams\.\w+", rf"\g<0>_{number}", code)
