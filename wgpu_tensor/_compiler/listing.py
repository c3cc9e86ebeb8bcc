"""WGPU_TENSOR_PRINT_PLANS=1 prints each plan as it is built, and each shader the first time it is in one."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from .._runtime.adapters import is_switched_on
from .plan import FAULT_SLOT, BufferCopy, PlannedLaunch

_shader_numbers: dict[str, int] = {}


def print_if_asked(
    actions: Sequence[PlannedLaunch | BufferCopy], slot_sizes: Sequence[int], inputs: int
) -> None:
    if not is_switched_on("WGPU_TENSOR_PRINT_PLANS"):
        return
    lines = [
        f"plan: {inputs} inputs, and {len(slot_sizes) - inputs} buffers of {sum(slot_sizes[inputs:]):,} bytes"
    ]
    shaders = []
    for action in actions:
        if isinstance(action, BufferCopy):
            lines.append(f"  b{action.destination} = copy of b{action.source}")
            continue
        source, summary = action.launch.source, action.summary
        if source not in _shader_numbers:
            _shader_numbers[source] = len(_shader_numbers)
            shaders.append(f"// shader {_shader_numbers[source]}\n{source}\n")
        slots = zip(action.ranges, action.launch.bindings, strict=True)
        names = [(f"b{each.slot}", binding.writable) for each, binding in slots if each.slot != FAULT_SLOT]
        read, written = (", ".join(name for name, flag in names if flag is want) for want in (False, True))
        lines.append(
            f"  {written} = {summary.name}({read})  shape {list(summary.shape)}, "
            f"grid {list(action.launch.grid)}, {summary.kernel} shader {_shader_numbers[source]}"
        )
    print("\n".join([*lines, "", *shaders]), file=sys.stderr)
