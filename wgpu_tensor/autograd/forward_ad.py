"""Forward-mode derivatives with dual tensors. `func.jvp` is the same thing as a transform."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from .._core.autograd.levels import DualLevel, JvpLevel, running_levels
from .._tensor import Tensor

__all__ = ["UnpackedDualTensor", "dual_level", "make_dual", "unpack_dual"]


class UnpackedDualTensor(NamedTuple):
    """A tensor's value, and its tangent or None."""

    primal: Tensor
    tangent: Tensor | None


@contextmanager
def dual_level() -> Iterator[None]:
    """The block in which dual tensors carry their tangents."""
    with DualLevel().running():
        yield


def _level() -> JvpLevel | None:
    return next((level for level in running_levels() if isinstance(level, JvpLevel)), None)


def make_dual(tensor: Tensor, tangent: Tensor) -> Tensor:
    """`tensor`, moving in the direction `tangent`."""
    level = _level()
    if level is None:
        raise RuntimeError("make_dual must be called inside `with dual_level():`")
    return level.dual(level.unwrap(tensor), level.unwrap(tangent))


def unpack_dual(tensor: Tensor) -> UnpackedDualTensor:
    """The value and the tangent, which is None if the tensor depends on no dual."""
    level = _level()
    if level is None:
        return UnpackedDualTensor(tensor, None)
    return UnpackedDualTensor(level.unwrap(tensor), level.tangent(tensor))
