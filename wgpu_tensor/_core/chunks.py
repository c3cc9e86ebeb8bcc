"""Carries primitives out in chunks, when a tensor is larger than one binding.

A job's dims are named as in `einsum`. It is halved along whichever dim most shrinks a tensor that is too
large, until all fit. This runs below the tape and the transforms.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from .._graph.primitives import Primitive, Shared
from .dispatch import apply
from .limits import fits, too_large_to_bind
from .state import is_tensor

if TYPE_CHECKING:
    from .._tensor import Tensor

Names: TypeAlias = Sequence[Hashable]  # one for each of a tensor's dims; None for a dim that must stay whole
ACROSS = "across"  # a dim of the operands that the result's elements depend on as a whole


def _dim_to_halve(primitive: Primitive, tensors: Sequence[Any], names: Sequence[Names]) -> Hashable:
    """None if every tensor fits."""
    for tensor, own in zip(tensors, names, strict=True):
        if is_tensor(tensor) and not fits(tensor):
            dims = zip(own, tensor._layout.shape, tensor._layout.strides, strict=True)
            choices = [
                (abs(step) * size, size, name) for name, size, step in dims if name is not None and size > 1
            ]
            if not choices:
                raise too_large_to_bind(primitive, tensor._executor)
            return max(choices, key=lambda choice: choice[:2])[2]
    return None


def _halves(tensors: Sequence[Any], names: Sequence[Names], name: Hashable) -> list[list[Any]]:
    halves: list[list[Any]] = [[], []]
    for tensor, own in zip(tensors, names, strict=True):
        is_split = name in own and tensor.shape[own.index(name)] > 1
        for half, part in zip(
            halves, tensor.chunk(2, own.index(name)) if is_split else [tensor] * 2, strict=True
        ):
            half.append(part)
    return halves


def split(
    primitive: Primitive, tensors: Sequence[Any], names: Sequence[Names]
) -> Iterator[tuple[int, list[Any]]]:
    """Jobs that fit, in order, each with where its first tensor starts along `ACROSS`."""
    jobs = [(0, list(tensors))]
    while jobs:
        start, job = jobs.pop()
        name = _dim_to_halve(primitive, job, names)
        if name is None:
            yield start, job
        else:
            low, high = _halves(job, names, name)
            skipped = low[0].shape[names[0].index(name)] if name == ACROSS else 0
            jobs += [(start + skipped, high), (start, low)]


def fill(
    primitive: Primitive,
    tensors: Sequence[Any],
    names: Sequence[Names],
    attrs: Any,
    by_halves: Callable[..., Tensor] | None = None,
) -> None:
    """Computes the first tensor from the others. `by_halves` does so where `ACROSS` has to be halved."""
    jobs = [list(tensors)]
    while jobs:
        out, *operands = job = jobs.pop()
        name = _dim_to_halve(primitive, job, names)
        if name is None:
            out.copy_(apply(primitive, *operands, attrs=attrs))
        elif name == ACROSS and by_halves is not None:
            out.copy_(by_halves(*operands))
        else:
            jobs += _halves(job, names, name)


def from_the_end(operand: Any, *last: Hashable) -> Names:
    """Names that line up as broadcasting does."""
    return [*range(-operand._layout.ndim, -len(last)), *last] if is_tensor(operand) else []


def across(tensor: Tensor, dim: int) -> Names:
    return [ACROSS if each == dim else each for each in range(tensor.ndim)]


def _keeping_whole(last_dims: int) -> Shared:
    def rule(primitive: Primitive, out: Tensor, operands: Sequence[Any], attrs: Any) -> None:
        tensors = [out, *operands]
        fill(primitive, tensors, [from_the_end(each, *[None] * last_dims) for each in tensors], attrs)

    return Shared(rule)


ELEMENTWISE = _keeping_whole(0)
WHOLE_ROWS = _keeping_whole(1)
WHOLE_MATRICES = _keeping_whole(2)
