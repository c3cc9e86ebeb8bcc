"""`apply`, through which every operation goes."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from .._graph.dtypes import dtype
from .._graph.layout import CACHED_LAYOUTS, Layout, contiguous
from .._graph.node import Cell, Node
from .._graph.primitives import EMPTY, Primitive, Signature, View
from .allocation import allocate, make_tensor
from .limits import all_fit, too_large_to_bind
from .mode import MODE, changed_mode
from .placement import on_one_device
from .state import TensorState, is_tensor, live, wrap

if TYPE_CHECKING:
    from .._tensor import Tensor


_record_history: Callable[[Tensor, Primitive, tuple[Any, ...], Any], None]


def register_tape(record_history: Callable[..., None]) -> None:
    """The tape's own rules go through `apply`, so it lies above this module."""
    global _record_history
    _record_history = record_history


@lru_cache(CACHED_LAYOUTS)
def _signature(primitive: Primitive, operands: tuple[Layout | None, ...], attrs: Any) -> Signature:
    return primitive.signature(operands, attrs)


def apply(primitive: Primitive, *operands: Any, attrs: Any = None) -> Tensor:
    """Applies a primitive to tensors and Python scalars, under the current transforms and grad mode."""
    grad_enabled, level, trace, _ = MODE.get()
    if level is not None:
        return level.apply(primitive, _reconciled(operands), attrs)

    first: Any = None
    last: Any = None
    tracked = False
    given: list[Layout | None] = []
    reach = 0  # at least the elements of any operand, and quicker to find than their maximum
    for operand in operands:
        if not isinstance(operand, TensorState):
            given.append(None)
            continue
        if first is None:
            first = operand
        if operand._level is not None or (
            operand._executor is not first._executor
            and not (operand._executor.is_host and first._executor.is_host)
        ):
            return apply(primitive, *_reconciled(operands), attrs=attrs)
        last = operand
        given.append(operand._layout)
        tracked = tracked or operand._history is not None or operand._base is not None
        reach += operand._cell.node.size + operand._layout.numel

    executor = first._executor
    if type(primitive) is View:
        layout, shift = primitive.move(first._layout, attrs)
        result = wrap(first._cell, layout, first._offset + shift, first.dtype, executor)
        tracked = True
    elif primitive.composite is not None:
        with changed_mode(grad_enabled=False, autocast=None):
            result = primitive.composite(*operands, attrs=attrs)
        result._cell.node.write = None  # if it fails, a half-made result is nothing to fall back to
    else:
        layout, shape, views, node_attrs = _signature(primitive, tuple(given), attrs)
        of = primitive.result_dtype(first.dtype, last.dtype, attrs)
        if not layout.numel:
            result = make_tensor(EMPTY, (), None, of, shape, layout, executor, trace)
        elif 8 * (reach + layout.numel) > executor.binding_bytes and not all_fit(operands, layout, of):
            result = _apply_in_chunks(primitive, operands, attrs, layout, of)
        else:
            sources: tuple[Any, ...] = ()
            with executor.cell_lock:
                for view in views:  # twice as quick as a comprehension over `zip`
                    operand = operands[len(sources)]
                    sources += (operand if view is None else (operand._cell.node, view, operand._offset),)
                result = make_tensor(primitive, sources, node_attrs, of, shape, layout, executor, trace)
    if tracked and grad_enabled:
        _record_history(result, primitive, operands, attrs)
    return result


def apply_binary(primitive: Primitive, first: Any, second: Any) -> Tensor:
    """`apply`, at half the cost for the usual elementwise op: one contiguous layout, on a lazy device."""
    grad_enabled, level, trace, _ = MODE.get()
    executor, layout, cell = first._executor, first._layout, Cell()
    has_two = isinstance(second, TensorState)
    if (
        level is not None
        or trace is not None
        or first._level is not None
        or primitive.has_checks
        or not (executor.is_lazy and layout.contiguous and 0 < 32 * layout.numel <= executor.binding_bytes)
        or (has_two and (second._layout is not layout or second._executor is not executor or second._level))
    ):
        return apply(primitive, first, second)
    of = primitive.result_dtype(first.dtype, first.dtype, None)
    with executor.cell_lock:
        other = (second._cell.node, layout, second._offset) if has_two else second
        sources = (first._cell.node, layout, first._offset), other
        executor.record(Node(primitive, sources, None, of, layout.shape, layout.numel), cell)
    result = wrap(cell, contiguous(layout.shape), 0, of, executor)
    if grad_enabled and (
        first._history
        or first._base is not None
        or (has_two and (second._history or second._base is not None))
    ):
        _record_history(result, primitive, (first, second), None)
    return result


def _reconciled(operands: tuple[Any, ...]) -> tuple[Any, ...]:
    operands = tuple(live(each) if is_tensor(each) else each for each in operands)
    if MODE.get().level is None and any(getattr(each, "_level", None) for each in operands):
        raise RuntimeError(
            "A tensor from inside a function transform was used outside it, or on another thread."
        )
    return on_one_device(operands)


def _apply_in_chunks(
    primitive: Primitive, operands: tuple[Any, ...], attrs: Any, layout: Layout, of: dtype
) -> Tensor:
    executor = next(each._executor for each in operands if isinstance(each, TensorState))
    if primitive.in_chunks is None:
        raise too_large_to_bind(primitive, executor)
    with changed_mode(grad_enabled=False, autocast=None):
        result = allocate(layout, of, executor)
        primitive.in_chunks(result, operands, attrs)
    return result
