"""The function transforms. Each running transform is a level, whose tensors wrap tensors of the level below.

A level carries an operation out by unwrapping the operands and applying primitives one level down.
Views and writes pass straight down too, so a wrapper shares storage exactly as its inner tensor does.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, Self

from ..._graph.dtypes import is_differentiable
from ..._graph.layout import layout_of
from ..._graph.primitives import Primitive, View
from ..dispatch import apply
from ..mode import MODE, changed_mode
from ..state import alias, is_tensor, live
from . import tape, writes
from .regions import Region

if TYPE_CHECKING:
    from ..._tensor import Tensor


class Level:
    tapes = False
    batches = False

    def __init__(self) -> None:
        self.active = False
        self._outer = MODE.get()

    @property
    def parent(self) -> Level | None:
        return self._outer.level

    @contextmanager
    def running(self) -> Iterator[Self]:
        self.active = True
        try:
            with changed_mode(level=self, grad_enabled=self.tapes or self._outer.grad_enabled):
                yield self
        finally:
            self.active = False

    def below(self) -> AbstractContextManager[None]:
        # `grad` works under an outer `no_grad`, which still holds for the levels below it.
        grad_enabled = MODE.get().grad_enabled and (self._outer.grad_enabled or not self.tapes)
        return changed_mode(level=self.parent, grad_enabled=grad_enabled)

    def owns(self, operand: Any) -> bool:
        return getattr(operand, "_level", None) is self

    def wrap(self, inner: Tensor) -> Tensor:
        tensor = alias(inner)
        tensor._level, tensor._inner = self, inner
        return tensor

    def unwrap(self, operand: Any) -> Any:
        return operand._inner if self.owns(operand) else operand

    def adopt(self, fresh: Tensor) -> Tensor:
        """Wraps a new tensor, so that the function may write values that carry derivatives into it."""
        return self.wrap(fresh if self.parent is None else self.parent.adopt(fresh))

    def outlive(self, tensor: Tensor) -> Tensor:
        """What a tensor of this level stands for once the transform has returned."""
        return tensor._inner

    def readable(self, tensor: Tensor) -> Tensor:
        return tensor._inner

    def copy_state(self, tensor: Tensor, snapshot: Tensor) -> None:
        """Copies what this level knows of a tensor."""

    def apply(self, primitive: Primitive, operands: Sequence[Any], attrs: Any) -> Tensor:
        raise NotImplementedError

    def assign(self, target: Tensor, values: Tensor) -> None:
        raise NotImplementedError


def _captured_write() -> RuntimeError:
    return RuntimeError(
        "A transformed function wrote values that carry a derivative into a tensor from outside it. "
        "Pass that tensor in as an argument, or use an out-of-place operation."
    )


class GradLevel(Level):
    """Reverse mode: its tensors keep a tape of their own."""

    tapes = True

    def copy_state(self, tensor: Tensor, snapshot: Tensor) -> None:
        snapshot._history = tape.history(tensor)

    def apply(self, primitive: Primitive, operands: Sequence[Any], attrs: Any) -> Tensor:
        with self.below():
            inner = apply(primitive, *map(self.unwrap, operands), attrs=attrs)
        if type(primitive) is View and not self.owns(operands[0]):
            return inner
        result = self.wrap(inner)
        if MODE.get().grad_enabled:
            tape.record(result, primitive, operands, attrs)
        return result

    def assign(self, target: Tensor, values: Tensor) -> None:
        if MODE.get().grad_enabled:
            if self.owns(target):
                writes.record_write(target, values)
            elif tape.edge_at(self, values):
                raise _captured_write()
        with self.below():
            writes.assign(self.unwrap(target), self.unwrap(values))


class JvpLevel(Level):
    """Forward mode: its tensors carry a tangent, which is None where it is zero."""

    def dual(self, primal: Tensor, tangent: Tensor) -> Tensor:
        if primal.shape != tangent.shape or not is_differentiable(primal.dtype):
            raise RuntimeError(
                f"A tangent of shape {tuple(tangent.shape)} does not suit a tensor of {primal.dtype} and "
                f"shape {tuple(primal.shape)}."
            )
        tensor = self.wrap(live(primal))
        tensor._tangent = live(tangent).to(primal)
        return tensor

    def tangent(self, operand: Any) -> Tensor | None:
        if not self.owns(operand):
            return None
        base = operand._base
        if base is not None and base._tangent is not operand._base_seen:
            operand._base_seen = base._tangent
            with self.below():
                operand._tangent = Region(operand, base).read(base._tangent)
        return operand._tangent

    def copy_state(self, tensor: Tensor, snapshot: Tensor) -> None:
        if self.active:
            snapshot._tangent = self.tangent(tensor)

    def apply(self, primitive: Primitive, operands: Sequence[Any], attrs: Any) -> Tensor:
        primals = [self.unwrap(operand) for operand in operands]
        tangents = [self.tangent(operand) for operand in operands]
        with self.below():
            inner = apply(primitive, *primals, attrs=attrs)
            if type(primitive) is View and not self.owns(operands[0]) and tangents[0] is None:
                return inner
            result = self.wrap(inner)
            if is_differentiable(inner.dtype) and any(tangent is not None for tangent in tangents):
                assert primitive.jvp is not None
                tangent = primitive.jvp(primals, tangents, inner, attrs)
                result._tangent = None if tangent is None else tangent.expand(inner.shape)
        if type(primitive) is View:
            result._base = base = operands[0] if operands[0]._base is None else operands[0]._base
            result._base_seen = base._tangent
        return result

    def assign(self, target: Tensor, values: Tensor) -> None:
        incoming = self.tangent(values)
        if incoming is not None and not self.owns(target):
            raise _captured_write()
        base = target if target._base is None else target._base
        with self.below():
            writes.assign(self.unwrap(target), self.unwrap(values))
            if not self.owns(target) or (incoming is None and base._tangent is None):
                return
            if incoming is None:
                incoming = target._inner.new_zeros(target.shape)
            if base is not target:
                whole = base._inner.new_zeros(base.shape) if base._tangent is None else base._tangent
                incoming = Region(target, base).replaced(whole, incoming)
            base._tangent = incoming


class DualLevel(JvpLevel):
    """`forward_ad`, where a backward pass inside the level carries tangents too.

    The tape lies below, and saves values without them, so this level remembers the tangent of each.
    """

    def __init__(self) -> None:
        super().__init__()
        self._remembered: dict[tuple[Any, ...], Tensor | None] = {}

    @staticmethod
    def _value(tensor: Tensor) -> tuple[Any, ...]:
        return tensor._cell.node, tensor._layout.shape, tensor._layout.strides, tensor._offset

    def tangent(self, operand: Any) -> Tensor | None:
        if not self.owns(operand) and is_tensor(operand) and operand._cell.frozen:
            return self._remembered.get(self._value(operand))
        return super().tangent(operand)

    def apply(self, primitive: Primitive, operands: Sequence[Any], attrs: Any) -> Tensor:
        result = super().apply(primitive, operands, attrs)
        if tape.requires_grad(result):
            for each in filter(self.owns, (*operands, result)):
                if self._remembered.get(self._value(each)) is None:
                    self._remembered[self._value(each)] = self.tangent(each)
        return result


class BatchLevel(Level):
    """`vmap`: its tensors hide the first dim of their inner tensor."""

    batches = True

    def __init__(self, size: int, randomness: str) -> None:
        super().__init__()
        self.size = size
        self.randomness = randomness

    def wrap(self, inner: Tensor) -> Tensor:
        tensor = super().wrap(inner)
        tensor._layout = layout_of(inner._layout.shape[1:], inner._layout.strides[1:])
        return tensor

    def adopt(self, fresh: Tensor) -> Tensor:
        return fresh if self.parent is None else self.parent.adopt(fresh)

    def with_batch(self, tensor: Tensor) -> Tensor:
        """The tensor one level down, with the batch as its first dim whether it varies or not."""
        while tensor._level not in (None, self) and not tensor._level.active:
            tensor = tensor._level.outlive(tensor)
        return tensor._inner if self.owns(tensor) else tensor.expand(self.size, *tensor.shape)

    def outlive(self, tensor: Tensor) -> Tensor:
        raise RuntimeError("A tensor escaped from inside vmap. Return it from the function instead.")

    def readable(self, tensor: Tensor) -> Tensor:
        raise RuntimeError(
            "vmap: a batched tensor has one value for each example, so it cannot be read, steer control "
            "flow, or decide a shape."
        )

    def apply(self, primitive: Primitive, operands: Sequence[Any], attrs: Any) -> Tensor:
        batched = [self.owns(operand) for operand in operands]
        with self.below():
            if not any(batched):
                return apply(primitive, *operands, attrs=attrs)
            assert primitive.batch is not None
            return self.wrap(primitive.batch(self.size, [*map(self.unwrap, operands)], batched, attrs))

    def assign(self, target: Tensor, values: Tensor) -> None:
        if self.owns(values) and not self.owns(target):
            raise RuntimeError(
                "vmap: cannot write a batched tensor into one that is not batched. Use an out-of-place "
                "operation, or make the destination from a batched tensor, as with x.new_zeros."
            )
        with self.below():
            inner = self.unwrap(target)
            writes.assign(inner, self.unwrap(values).expand(inner.shape))


def running_levels() -> Iterator[Any]:
    """From the innermost outwards."""
    level = MODE.get().level
    while level is not None:
        yield level
        level = level.parent


def batch_levels_of(tensor: Tensor) -> Iterator[BatchLevel]:
    while tensor._level is not None:
        if isinstance(tensor._level, BatchLevel):
            yield tensor._level
        tensor = tensor._inner
