"""Functions of how a float is stored: its mantissa and exponent, and its neighbours."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..._api.export import export
from ..._core import apply
from ..._graph import dtypes
from ..._graph.primitives import Pointwise
from ..base.promotion import invalid_dtype, promoted, unsupported
from .arithmetic import flat, neg
from .composites import ldexp
from .declare import pointwise

if TYPE_CHECKING:
    from ..._tensor import Tensor


@export("torch.return_types")
class MantissaAndExponent(NamedTuple):
    """The result of `frexp`."""

    mantissa: Tensor
    exponent: Tensor


# C leaves the exponent of NaN and infinity open, and a browser's is not zero.
_EXPONENT = pointwise(
    "frexp_exponent", lambda x: np.where(np.isfinite(x), np.frexp(x)[1], 0), result=lambda of: dtypes.int32
)
_MANTISSA = pointwise(
    "frexp_mantissa", lambda x: np.frexp(x)[0], lambda g, x: ldexp(g, neg(apply(_EXPONENT, x)))
)


@export(out=True)
def frexp(input: Tensor) -> MantissaAndExponent:
    """Elementwise: m and e such that input = m * 2 ** e, with |m| in [0.5, 1) unless input is zero."""
    if not input.dtype.is_floating_point:
        raise invalid_dtype("frexp", input.dtype)
    return MantissaAndExponent(apply(_MANTISSA, input), apply(_EXPONENT, input))


def _next_bfloat16(start: Any, goal: Any) -> Any:
    near = np.asarray(np.nextafter(start, goal))
    # A bfloat16 is the high half of a float32. A step away from zero sets the lowest bit: round that up.
    bits = near.view(np.uint32)
    outwards = np.where((bits & 0xFFFF) == 1, bits + np.uint32(0xFFFF), bits)
    return np.asarray(outwards & np.uint32(0xFFFF0000)).view(np.float32)


def _neighbour(name: str, numpy: Any) -> Pointwise:
    return pointwise(f"nextafter_{name}", numpy, lambda g, x, y: g.where(x != y, 0), flat, label="nextafter")


_NEIGHBOUR = _neighbour("float32", np.nextafter)  # float64 too, which never reaches a shader
_HALF_NEIGHBOURS = {
    dtypes.float16: _neighbour("float16", lambda x, y: np.nextafter(np.float16(x), np.float16(y))),
    dtypes.bfloat16: _neighbour("bfloat16", _next_bfloat16),
}


@export(out=True)
def nextafter(input: Tensor, other: Tensor) -> Tensor:
    """Elementwise: the next value of the dtype after `input`, in the direction of `other`."""
    of, operands = promoted(input, other)
    if not of.is_floating_point:
        raise unsupported("nextafter", of)
    return apply(_HALF_NEIGHBOURS.get(of, _NEIGHBOUR), *operands)
