"""Measures how far one array is from another, in units of the last place."""

from __future__ import annotations

import numpy as np

from .._graph import dtypes, host
from .._graph.host import Array

# WGSL lets a driver flush anything smaller to zero.
_SMALLEST_NORMAL = float(np.finfo(np.float32).tiny)


def errors_in_ulp(got: Array, want: Array, of: dtypes.dtype, floor: float | None) -> Array:
    """For values of dtype `of`, against exact ones. A wrong NaN, infinity or integer is infinitely far."""
    if not dtypes.is_differentiable(of):
        return np.where(got == want, 0.0, np.inf)
    limits = dtypes.finfo(of)
    rounded = host.decode(host.encode(want, of), of)
    parts = (np.real, np.imag) if of.is_complex else (np.real,)
    with np.errstate(all="ignore"):
        sizes = np.hypot.reduce(
            [np.where(np.isfinite(part(want)), part(want), 0.0) for part in parts], initial=0
        )
        least = max(sizes.max(initial=0) if floor is None else floor, limits.tiny)
        unit = np.exp2(np.floor(np.log2(np.maximum(sizes, least)))) * limits.eps
        worst = np.zeros(want.shape)
        for part in parts:
            ours, exact = part(got).astype(np.float64), part(want)
            is_flushed = (ours == 0) & (np.abs(exact) < _SMALLEST_NORMAL)
            is_special = (np.isnan(ours) & np.isnan(exact)) | (np.isinf(ours) & (ours == part(rounded)))
            distance = np.nan_to_num(np.abs(ours - exact) / unit, nan=np.inf, posinf=np.inf)
            worst = np.maximum(worst, np.where(is_special | is_flushed, 0, distance))
    return worst
