"""Rewrites a shader so that any index past the end of an array sets a bit of the fault word.

Our kernels run on the desktop with no bounds checks. The usual checks would hide a stray index by clamping
it, so the tests run with these instead, which report it.
"""

from __future__ import annotations

import re
from dataclasses import replace

from . import wgsl
from .ir import Binding, Launch

_FAULTS = Binding(None, None, True)
_FAULT_WORD = re.compile(r"var<storage, read_write> (\w+): atomic<u32>")
_ARRAY = re.compile(r"\b(\w+)(?:: | = )array<\w+(?:<\w+>)?(?:, ([^>]*))?>")
_INDEXING = re.compile(r"(\w*)\[|\]")
_MAIN = re.compile(r"^(fn main\(.*?)^\}", re.MULTILINE | re.DOTALL)
_LONGEST_VECTOR = "4u"  # what is not declared as an array is a vector, a matrix or a `Vec4`


def audited(launch: Launch) -> Launch:
    source, bindings = wgsl.without_comments(launch.source), launch.bindings
    if _FAULTS not in bindings:
        bindings = [*bindings, _FAULTS]
        source += f"\n@group(0) @binding({len(bindings)}) var<storage, read_write> faults: atomic<u32>;"
    source, mains = _MAIN.subn(_with_report, source)
    assert mains == 1
    (faults,) = _FAULT_WORD.findall(source)
    shared = _lengths("\n".join(re.findall(r"^(?:@group|var<).*|^struct [^}]*", source, re.MULTILINE)))
    functions = re.split(r"(?=\bfn )", source)
    rewritten = "".join(_with_audits(each, shared | _lengths(each)) for each in functions)
    auditor = wgsl.read_shader("audit").replace("&faults", f"&{faults}")
    return replace(launch, source=f"{rewritten}\n{auditor}", bindings=bindings)


def _with_report(main: re.Match[str]) -> str:
    return main[1].replace("return;", "report_strays(); return;") + "report_strays(); }"


def _lengths(declarations: str) -> dict[str, str]:
    return {name: length or f"arrayLength(&{name})" for name, length in _ARRAY.findall(declarations)}


def _with_audits(function: str, lengths: dict[str, str]) -> str:
    constants = set(re.findall(r"\bconst (\w+)", function))
    texts, arrays, done = [""], [], 0  # a text for each open bracket, after that of the whole
    for bracket in _INDEXING.finditer(function):
        texts[-1] += function[done : bracket.start()]
        done = bracket.end()
        if bracket[0] != "]":
            arrays.append(bracket[1])
            texts.append("")
            continue
        array, index = arrays.pop(), texts.pop()
        if set(re.findall(r"\b[a-z]\w*", index)) - constants:  # the compiler checks a constant one
            index = f"audited(u32({index}), {lengths.get(array, _LONGEST_VECTOR)})"
        texts[-1] += f"{array}[{index}]"
    return texts[0] + function[done:]
