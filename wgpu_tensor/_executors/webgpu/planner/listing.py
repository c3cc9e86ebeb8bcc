"""WGPU_TENSOR_PRINT_PLANS=1 prints each plan as it is built, and each shader the first time it is in one."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Sequence
from functools import lru_cache

from ...._runtime.adapters import is_switched_on
from .plan import FAULT_SLOT, BufferCopy, PlannedLaunch

_numbers = itertools.count()


@lru_cache(2048)
def _print_shader(source: str) -> int:
    """Gives the shader's number."""
    number = next(_numbers)
    print(f"// shader {number}\n{source}\n", file=sys.stderr)
    return number


def print_if_asked(
    actions: Sequence[PlannedLaunch | BufferCopy], slot_sizes: Sequence[int], inputs: int
) -> None:
    if not is_switched_on("WGPU_TENSOR_PRINT_PLANS"):
        return
    lines = [
        f"plan: {inputs} inputs, and {len(slot_sizes) - inputs} buffers of {sum(slot_sizes[inputs:]):,} bytes"
    ]
    for action in actions:
        if isinstance(action, BufferCopy):
            lines.append(f"  b{action.destination} = copy of b{action.source}")
            continue
        number, summary = _print_shader(action.launch.source), action.summary
        slots = zip(action.ranges, action.launch.bindings, strict=True)
        names = [(f"b{each.slot}", binding.writable) for each, binding in slots if each.slot != FAULT_SLOT]
        read, written = (", ".join(name for name, flag in names if flag is want) for want in (False, True))
        lines.append(
            f"  {written} = {summary.name}({read})  shape {list(summary.shape)}, "
            f"grid {list(action.launch.grid)}, {summary.kernel} shader {number}"
        )
    print("\n".join([*lines, ""]), file=sys.stderr)
