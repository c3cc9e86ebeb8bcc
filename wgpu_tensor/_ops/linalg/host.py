"""Hands matrices to NumPy, for the decompositions that have no kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from ..._core import holding, read, run_eagerly
from ..._graph import host
from ..._graph.dtypes import dtype
from ..._graph.host import Array
from ..._graph.layout import contiguous
from .failures import LinAlgError, raise_first

if TYPE_CHECKING:
    from ..._tensor import Tensor


def through_numpy(name: str, function: Callable[[Array], Array], A: Tensor, of: dtype) -> Tensor:
    """`function` of a stack of matrices, as a tensor on their device. This runs below the transforms."""
    run_eagerly(f"calls {name}, which runs on the host")
    matrices = read(A)
    # LAPACK may loop forever on NaN or infinity.
    raise_first(
        name, np.asarray(~np.isfinite(matrices).all((-2, -1))), "the input contains non-finite values."
    )
    try:
        with np.errstate(all="ignore"):
            values = function(matrices)
    except np.linalg.LinAlgError as error:
        raise LinAlgError(f"{name}: the algorithm failed to converge.") from error
    return holding(host.encode(values, of).flatten(), contiguous(values.shape), of, A._executor)
