"""Greatest common divisors and least common multiples."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..._api.export import export
from ..._graph.dtypes import Category
from ..._graph.primitives import Cost
from ..base.promotion import Operand
from .arithmetic import div
from .declare import binary, pointwise

if TYPE_CHECKING:
    from ..._tensor import Tensor


_gcd = binary(pointwise("gcd", np.gcd, cost=Cost.LOOPING), (Category.INTEGER,))


@export(out=True)
def gcd(input: Operand, other: Operand) -> Tensor:
    """Elementwise: the greatest common divisor."""
    return _gcd(input, other)


@export(out=True)
def lcm(input: Tensor, other: Tensor) -> Tensor:
    """Elementwise: the least common multiple, or zero if either operand is."""
    common = gcd(input, other)
    return (div(input, common + (common == 0), rounding_mode="trunc") * other).abs()
