"""A quick check of a driver's arithmetic, the first time that it is opened.

It covers what a shader compiler may get wrong with no error: NaN, infinity, masks and rounding.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from .._executors.registry import CPU
from .._graph import dtypes
from .._graph.device import device
from .._ops.base.creation import tensor
from .._ops.nn.attention import scaled_dot_product_attention
from .._ops.shape.join import cat

if TYPE_CHECKING:
    from .._tensor import Tensor

_SPECIAL = [math.nan, math.inf, -math.inf, 0.0, -2.5, 3e38, 0.5, 1.5]
_TIES = [2.5, -0.5, 1 + 2**-11, 1 + 3 * 2**-11, 1 + 2**-8, 65520.0, 2**-25, 3 * 2**-25]


def _nan_and_infinity(where: device) -> Tensor:
    x = tensor(_SPECIAL, dtype=dtypes.float32, device=where)
    return (x - x).isnan() + 2 * (x * 0).isnan() + 4 * (x * 2).isinf() + 8 * x.relu().isnan() + x.sigmoid()


def _extremes(where: device) -> Tensor:
    rows = [[-math.inf] * 3, [1.0, math.nan, 2.0], [-math.inf, -3e38, -math.inf]]
    return tensor(rows, dtype=dtypes.float32, device=where).amax(1)


def _infinity_in_a_product(where: device) -> Tensor:
    """The tile is ragged, so padding that is multiplied in would turn infinities into NaN."""
    left = np.ones((5, 7), np.float32)
    left[1, 6] = math.inf
    return tensor(left, device=where) @ tensor(np.ones((7, 3), np.float32), device=where)


def _masks(where: device) -> Tensor:
    values = tensor(np.arange(24, dtype=np.float32).reshape(1, 1, 3, 8) / 24, device=where)
    hidden = np.triu(np.full((3, 3), -math.inf, np.float32), 1)
    mask = tensor(hidden, device=where)
    attended = scaled_dot_product_attention(values, values, values, mask)
    return cat([attended.flatten(), mask.softmax(1).flatten(), mask.isfinite().all(1)])


def _rounding(where: device) -> Tensor:
    x = tensor(_TIES, dtype=dtypes.float32, device=where)
    lost = x + 2.0**24 - 2.0**24
    return cat([x.round(), x.half().float(), x.bfloat16().float(), lost])


# With the relative error that is allowed.
_CHECKS: dict[str, tuple[Callable[[device], Tensor], float]] = {
    "NaN and infinity": (_nan_and_infinity, 1e-5),
    "maxima of NaN and infinity": (_extremes, 0),
    "infinity in a product": (_infinity_in_a_product, 0),
    "masks": (_masks, 1e-4),
    "rounding": (_rounding, 0),
}


def failed_checks(gpu: device) -> Iterator[str]:
    for name, (compute, tolerance) in _CHECKS.items():
        got, want = (compute(where).numpy() for where in (gpu, CPU.device))
        if not np.allclose(got, want, tolerance, 0, equal_nan=True):
            yield name
