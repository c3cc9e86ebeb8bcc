"""Checks of a tensor's values that cost no read-back."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..._core import apply, read
from ..._graph.primitives import Check
from .declare import pointwise

if TYPE_CHECKING:
    from ..._tensor import Tensor

_REQUIRE = pointwise("bitwise_and", np.bitwise_and, check=Check.DOMAIN)


def holds_on_cpu(condition: Tensor) -> bool:
    """Whether all of a CPU tensor is true; under `vmap`, for the whole batch."""
    while condition._level is not None:
        condition = condition._inner
    return bool(read(condition).all())


def provided(condition: Tensor, result: Tensor, complaint: str) -> Tensor:
    """`result`, if all of `condition` holds. If not, the CPU raises at once, and a GPU at its next read."""
    if condition._executor.is_lazy:
        holds = condition.all()
        # In a lazy graph, a check that no result depends on never runs.
        return result.where(apply(_REQUIRE, holds, holds), 0)
    if not holds_on_cpu(condition):
        raise RuntimeError(complaint)
    return result
