"""The table of kernels, which picks a group's kernel by its anchor."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from ...._runtime.backend import MAX_GRID
from . import (
    attention,
    blocks,
    custom,
    depthwise,
    elementwise,
    factorization,
    int8,
    matmul,
    order,
    reduce,
    rows,
    scan,
    top_k,
    wgsl,
)
from .ir import Group, Launch, Reads, Role
from .tuning import Tuning, ceil_div


class Kernel(NamedTuple):
    lower: Callable[[Group, Tuning], list[Launch]]
    role: Role = Role.ALONE
    reads: Reads = Reads.FROM_MEMORY
    floats_only: bool = False


_PRODUCT = Kernel(matmul.lower, Role.HOT_ANCHOR, Reads.IN_INNER_LOOP, floats_only=True)
_REDUCTION = Kernel(reduce.lower_reduce, Role.ANCHOR, Reads.ONCE)

# By the primitive's name. Elementwise ones need no row.
KERNELS = {
    "empty": Kernel(lambda group, tuning: []),
    "write": Kernel(elementwise.lower, Role.UPDATE, Reads.ONCE),
    "scatter": Kernel(elementwise.lower, Role.UPDATE, Reads.ONCE),
    "sum": _REDUCTION,
    "prod": _REDUCTION,
    "amax": _REDUCTION,
    "amin": _REDUCTION,
    "cumsum": Kernel(scan.lower, Role.ANCHOR, Reads.REPEATEDLY),
    "softmax": Kernel(rows.lower, Role.ANCHOR, Reads.REPEATEDLY),
    "normalize": Kernel(rows.lower, Role.ANCHOR, Reads.REPEATEDLY),
    "order": Kernel(order.lower),
    "top_k": Kernel(top_k.lower, Role.ANCHOR),
    "matmul": _PRODUCT,
    "patch_matmul": _PRODUCT,
    "padded_patch_matmul": _PRODUCT,
    "quantized_matmul": _PRODUCT,
    "expert_matmul": Kernel(matmul.lower, Role.HOT_ANCHOR, floats_only=True),
    "int8_matmul": Kernel(int8.lower, Role.HOT_ANCHOR),
    "depthwise": Kernel(depthwise.lower, Role.ANCHOR, Reads.IN_INNER_LOOP, floats_only=True),
    "dequantize": Kernel(blocks.lower_dequantize, Role.ANCHOR),
    "attention": Kernel(attention.lower, Role.HOT_ANCHOR, Reads.IN_INNER_LOOP),
    "attention_sweep": Kernel(attention.lower_sweep),
    "cholesky_panel": Kernel(factorization.lower_panel),
    "lu_panel": Kernel(factorization.lower_panel),
    "qr_panel": Kernel(factorization.lower_panel),
    "substitute": Kernel(factorization.lower_substitute),
    "row_order": Kernel(factorization.lower_row_order),
    "reinterpret": Kernel(custom.lower_reinterpret),
    "custom": Kernel(custom.lower),
}


def lower(group: Group, tuning: Tuning) -> list[Launch]:
    family = elementwise.lower if group.anchor is None else KERNELS[str(group.anchor.op)].lower
    launches = family(group, tuning)
    if family in (custom.lower, custom.lower_reinterpret):  # whole shaders, which cannot be cut
        return launches
    return [piece for launch in launches for piece in _pieces(_linked(launch, tuning), tuning.dispatch_work)]


def _linked(launch: Launch, tuning: Tuning) -> Launch:
    own_rounding = "\n" + wgsl.read_shader("native_halves") if tuning.native_halves else ""
    return replace(launch, source=wgsl.link(launch.source + own_rounding))


def _pieces(launch: Launch, most_work: int) -> list[Launch]:
    """Cuts a launch that the system's watchdog might stop into several, each with some of its workgroups."""
    if launch.work <= most_work:
        return [launch]
    total = math.prod(launch.grid)
    step = min(ceil_div(total, ceil_div(launch.work, most_work)), MAX_GRID)
    counts = {first: min(step, total - first) for first in range(0, total, step)}
    return [
        replace(
            launch, grid=(count, 1, 1), work=launch.work * count // total, words=[first, *launch.words[1:]]
        )
        for first, count in counts.items()
    ]
