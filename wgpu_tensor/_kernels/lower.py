"""Sends each group to the kernel family of its anchor."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

from .._graph import primitives
from .._graph.primitives import Custom, Primitive
from .._runtime.backend import MAX_GRID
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
from .ir import Group, Launch
from .tuning import Tuning, ceil_div

KERNELS: dict[Primitive | None, Callable[[Group, Tuning], list[Launch]]] = {
    primitives.EMPTY: lambda group, tuning: [],
    primitives.SUM: reduce.lower_reduce,
    primitives.PROD: reduce.lower_reduce,
    primitives.AMAX: reduce.lower_reduce,
    primitives.AMIN: reduce.lower_reduce,
    primitives.CUMSUM: scan.lower,
    primitives.SOFTMAX: rows.lower,
    primitives.NORMALIZE: rows.lower,
    primitives.MATMUL: matmul.lower,
    primitives.PATCH_MATMUL: matmul.lower,
    primitives.PADDED_PATCH_MATMUL: matmul.lower,
    primitives.QUANTIZED_MATMUL: matmul.lower,
    primitives.INT8_MATMUL: int8.lower,
    primitives.DEPTHWISE: depthwise.lower,
    primitives.DEQUANTIZE: blocks.lower_dequantize,
    primitives.ATTENTION: attention.lower,
    primitives.ATTENTION_SWEEP: attention.lower_sweep,
    primitives.ORDER: order.lower,
    primitives.TOP_K: top_k.lower,
    **factorization.KERNELS,
}


def lower(group: Group, tuning: Tuning) -> list[Launch]:
    if group.anchor is not None and isinstance(group.anchor.primitive, Custom):
        return custom.lower(group, tuning)
    family = elementwise.lower if group.anchor is None else KERNELS[group.anchor.primitive]
    launches = [_linked(launch, tuning) for launch in family(group, tuning)]
    return [piece for launch in launches for piece in _pieces(launch, tuning.dispatch_work)]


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
