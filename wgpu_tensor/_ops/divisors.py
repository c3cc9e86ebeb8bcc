"""Greatest common divisors and least common multiples."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._graph.dtypes import Category
from .._graph.primitives import Cost
from .arithmetic import div
from .declare import binary, pointwise

if TYPE_CHECKING:
    from .._tensor import Tensor

gcd = binary(pointwise("gcd", np.gcd, cost=Cost.LOOPING), (Category.INTEGER,), "the greatest common divisor")


def lcm(input: Tensor, other: Tensor) -> Tensor:
    """Elementwise: the least common multiple, or zero if either operand is."""
    common = gcd(input, other)
    return (div(input, common + (common == 0), rounding_mode="trunc") * other).abs()
