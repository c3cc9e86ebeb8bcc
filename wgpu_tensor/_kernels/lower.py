"""Sends each group to the kernel family of its anchor."""

from __future__ import annotations

from collections.abc import Callable

from .._graph import primitives
from .._graph.primitives import Custom, Primitive
from . import attention, blocks, custom, depthwise, elementwise, factorization, matmul, order, reduce, rows
from .ir import Group, Launch
from .tuning import Tuning

KERNELS: dict[Primitive | None, Callable[[Group, Tuning], list[Launch]]] = {
    primitives.EMPTY: lambda group, tuning: [],
    primitives.SUM: reduce.lower_reduce,
    primitives.PROD: reduce.lower_reduce,
    primitives.AMAX: reduce.lower_reduce,
    primitives.AMIN: reduce.lower_reduce,
    primitives.CUMSUM: reduce.lower_cumsum,
    primitives.SOFTMAX: rows.lower,
    primitives.NORMALIZE: rows.lower,
    primitives.MATMUL: matmul.lower,
    primitives.PATCH_MATMUL: matmul.lower,
    primitives.QUANTIZED_MATMUL: matmul.lower,
    primitives.DEPTHWISE: depthwise.lower,
    primitives.DEQUANTIZE: blocks.lower_dequantize,
    primitives.ATTENTION: attention.lower,
    primitives.ATTENTION_SWEEP: attention.lower_sweep,
    primitives.ORDER: order.lower,
    **factorization.KERNELS,
}


def lower(group: Group, tuning: Tuning) -> list[Launch]:
    if group.anchor is None:
        return elementwise.lower(group, tuning)
    if isinstance(group.anchor.primitive, Custom):
        return custom.lower(group, tuning)
    return KERNELS[group.anchor.primitive](group, tuning)
