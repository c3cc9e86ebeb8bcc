"""Reads the machine code that Mesa's compilers print: ACO's for AMD, and NAK's for NVIDIA."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_KINDS = {
    "multiply-add": r"v_(dual_|pk_)?(fmac?|fma_mix|mac|dot\d\w*|wmma)_|ffma|hfma2",
    "shared read": r"ds_(read|load)|ld\.shared",
    "global read": r"(buffer|global)_load|ld\.global",
    # Scalar and uniform units, stores, waits and branches.
    "other": r"s_|ds_|buffer_|global_|scratch_|"
    r"ld|st\.|bra|bar|bclear|bssy|bsync|break|membar|cctl|warpsync|nop|exit|uniform",
    "vector": "",
}


class Loop(NamedTuple):
    own: Counter[str]  # instructions by kind, without those of inner loops
    inner: list[Loop]

    def walk(self) -> Iterator[Loop]:
        yield self
        for each in self.inner:
            yield from each.walk()


class Shader(NamedTuple):
    registers: int
    spills: bool
    shared_bytes: int | None
    loops: list[Loop]

    @property
    def hot_loop(self) -> Counter[str]:
        """The one with the most multiply-adds of its own."""
        loops = (each.own for outer in self.loops for each in outer.walk())
        return max(loops, key=lambda own: own["multiply-add"], default=Counter())

    def step(self, phase: int | None = None) -> Counter[str] | None:
        """A whole iteration of the outermost loop around the hot one. None if inner counts are unknown.

        Each inner loop runs until it has done `phase` multiply-adds.
        """
        hot = self.hot_loop
        outer = next((each for each in self.loops if any(loop.own is hot for loop in each.walk())), None)
        if outer is None or (outer.inner and phase is None):
            return None
        total = Counter(outer.own)
        for loop in (each for inner in outer.inner for each in inner.walk()):
            iterations = (
                max(round((phase or 0) / loop.own["multiply-add"]), 1) if loop.own["multiply-add"] else 1
            )
            total.update({kind: iterations * count for kind, count in loop.own.items()})
        return total


def vector_instructions(counts: Counter[str]) -> int:
    return counts["multiply-add"] + counts["vector"]


def share(counts: Counter[str]) -> float:
    """A kernel cannot reach more than this part of the chip's arithmetic peak."""
    return counts["multiply-add"] / max(vector_instructions(counts), 1)


def _kind(name: str) -> str:
    return next(kind for kind, pattern in _KINDS.items() if re.match(pattern, name))


class _Line(NamedTuple):
    label: str | None
    name: str = ""  # of an instruction
    operand: str = ""  # its first
    falls_through: bool = True


def _loops(given: Iterable[_Line]) -> list[Loop]:
    """A loop is all that leads to a backward branch from its target. Code that only lies between is not."""
    lines = list(given)
    labels = {line.label: at for at, line in enumerate(lines) if line.label}
    sources = defaultdict(list)
    for at, line in enumerate(lines):
        if line.falls_through:
            sources[at + 1].append(at)
        if "bra" in line.name and line.operand in labels:
            sources[labels[line.operand]].append(at)

    bodies = []
    for head in labels.values():
        body, unread = {head}, [each for each in sources[head] if each > head]
        while unread:
            if (at := unread.pop()) not in body:
                body.add(at)
                unread += sources[at]
        if len(body) > 1:
            bodies.append(body)

    def loop_of(body: set[int]) -> Loop:
        within = [each for each in bodies if each < body]
        inner = [each for each in within if not any(each < other for other in within)]
        own = (lines[at].name for at in body.difference(*inner) if not lines[at].label)
        return Loop(Counter(map(_kind, own)), [loop_of(each) for each in inner])

    return loop_of(set(range(len(lines)))).inner


def _from_aco(code: str, report: str) -> Shader:
    stats = {name: int(value) for name, value in re.findall(r"^(.+): (\d+)", report, re.MULTILINE)}
    lines = re.finditer(r"^(?:(BB\d+):|\t(\w+) ?(\w*))", code, re.MULTILINE)
    loops = _loops(
        _Line(each[1], each[2] or "", each[3], each[2] not in ("s_branch", "s_endpgm")) for each in lines
    )
    return Shader(
        stats["VGPRs"], stats["Spilled VGPRs"] + stats["Scratch size"] > 0, stats["LDS size"], loops
    )


def _from_nak(code: str) -> Shader:
    def lines() -> Iterator[_Line]:
        for line in code.splitlines():
            if block := re.match(r"block\S* \d+ (L\d+)", line):
                yield _Line(block[1])
            elif found := re.match(r"(@\S+)?\s*(?:(.*?) += )?([a-z][\w.]*) *(\w*).*// delay", line):
                condition, result, name, operand = found.groups("")
                name = "uniform" if result.startswith("u") else name
                yield _Line(None, name, operand, bool(condition) or name not in ("bra", "exit"))

    registers = max((int(each) + 1 for each in re.findall(r"\br(\d+)", code)), default=0)
    return Shader(registers, ".local" in code, None, _loops(lines()))


def shaders(log: str) -> list[Shader]:
    amd = re.findall(r"disasm:\n(.*?)\*\*\* SHADER STATS \*\*\*\n(.*?)\*{20}", log, re.DOTALL)
    nvidia = re.findall(r"NAK IR after calc_instr_deps:\n(.*?)Encoded shader:", log, re.DOTALL)
    return [*(_from_aco(*each) for each in amd), *map(_from_nak, nvidia)]
