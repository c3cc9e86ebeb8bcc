"""Writes into storage. They know nothing of history or transforms, which `autograd/writes.py` adds."""

from __future__ import annotations

import math
from collections.abc import Callable
from threading import current_thread
from typing import TYPE_CHECKING, Any

from .._executors.interface import Executor
from .._graph import dtypes
from .._graph import layout as layouts
from .._graph.dtypes import dtype
from .._graph.layout import Layout, Selection, Shape, contiguous
from .._graph.node import Node
from .._graph.primitives import FILL, IOTA, Primitive, View
from .._graph.transactions import CURRENT, Write
from .._runtime.call_sites import current_site
from .allocation import allocate, generate
from .chunks import split
from .copies import COPY, copied
from .dispatch import apply
from .limits import check_storage, fits, most_terms
from .mode import MODE, changed_mode
from .rules import LINEAR, Rule, batch_in_front
from .state import alias, wrap
from .trace import record_traced

if TYPE_CHECKING:
    from .._tensor import Tensor


def overwrite(target: Tensor, values: Tensor) -> None:
    """Replaces a tensor's elements with others of its shape, dtype and device."""
    layout, base = target._layout, target._cell.node
    if not layout.numel:
        return
    if not (fits(target) and fits(values)):
        with changed_mode(grad_enabled=False, autocast=None):
            for _, chunk in split(WRITE, [target, unshared(values, target)], [range(target.ndim)] * 2):
                overwrite(*chunk)
    elif layout.dense and layout.numel == base.size:
        view = values._layout
        if not layout.contiguous:
            view = layouts.permuted(view, layouts.storage_order(layout))
        with target._executor.cell_lock:
            source = values._cell.node, view, values._offset
            _repoint(target, Node(COPY, (source,), None, target.dtype, view.shape, base.size))
    else:
        order = layouts.memory_order(layout)
        update(WRITE, _permuted(target, order), (_permuted(values, order),), None)


def handed_over(target: Tensor, fresh: Tensor) -> bool:
    """`overwrite` at half the cost, where the pending node of a temporary can be the write. It says if so."""
    cell, layout = target._cell, target._layout
    with target._executor.cell_lock:
        node = fresh._cell.node
        is_alike = fresh._layout is layout and fresh.dtype is target.dtype and layout.contiguous
        is_whole = is_alike and layout.numel == node.size == cell.node.size
        is_temporary = node.data is None and node.write is None and not fresh._cell.is_lent
        if not (is_whole and is_temporary) or fresh._cell.frozen or cell.copies is not None or cell.frozen:
            return False
        if MODE.get().trace is not None or CURRENT.get() is not None:
            return False
        node.write = Write(cell.node, None, current_thread())
        cell.point_at(node)
    return True


def _permuted(tensor: Tensor, order: Shape) -> Tensor:
    return wrap(
        tensor._cell, layouts.permuted(tensor._layout, order), tensor._offset, tensor.dtype, tensor._executor
    )


def update(primitive: Primitive, target: Tensor, operands: tuple[Tensor, ...], attrs: Any) -> None:
    """Points a tensor's cell at its old storage, with the tensor's region updated by a write or a scatter."""
    with target._executor.cell_lock:
        tensors = [target, *(unshared(each, target) for each in operands)]
        sources = tuple((each._cell.node, each._layout, each._offset) for each in tensors)
        site = (current_site(primitive.label),) if primitive.has_checks and target._executor.is_lazy else ()
        size = target._cell.node.size
        _repoint(target, Node(primitive, sources + site, attrs, target.dtype, (size,), size))


def unshared(tensor: Tensor, target: Tensor) -> Tensor:
    """`tensor`, copied if it lies in the storage that is about to be written."""
    if tensor._cell.node is not target._cell.node:
        return tensor
    return copied(alias(tensor))


def _repoint(target: Tensor, node: Node) -> None:
    cell, executor, trace = target._cell, target._executor, MODE.get().trace
    if executor.is_lazy:
        transaction = CURRENT.get()
        if transaction is not None and transaction.includes(cell, node):
            node = transaction.guarded(node, cell.node, executor)
        else:
            transaction = None
        filled = _as_fill(node) if transaction is None and trace is None else None
        node.write = Write(filled or cell.node, transaction, current_thread())
    if trace is None:
        executor.record(node, cell)
    else:
        trace.first_values.setdefault(cell, cell.node)
        record_traced(trace, executor, node, cell)
    if executor.is_lazy and transaction is not None:
        transaction.writes += 1
    if cell.copies is not None:
        cell.expire_copies()


def _as_fill(write: Node) -> Node | None:
    """A write of one number can fall back to that number, and so lets go of the old buffer at once."""
    values: Node = write.sources[0][0]  # type: ignore[index]
    if write.primitive is COPY and values.primitive is FILL and values.data is None:
        return Node(FILL, values.sources, None, write.dtype, write.shape, write.size)
    return None


# Gives `count` flat elements, from element `start`.
Filler = Callable[[int, int, dtype, Executor], "Tensor"]


def filled(filler: Filler | None, layout: Layout, of: dtype, executor: Executor) -> Tensor:
    count = layout.numel
    if filler is None or not count:
        return allocate(layout, of, executor)
    check_storage(count, of, executor)
    # A filler may work in 64 bits, and a chunk must fit one binding at any offset.
    step = executor.binding_bytes // 16
    if count <= step:
        flat = filler(0, count, of, executor)
    else:
        flat = allocate(contiguous((count,)), of, executor)
        for start in range(0, count, step):
            overwrite(flat[start : start + step], filler(start, min(step, count - start), of, executor))
    return wrap(flat._cell, layout, 0, of, executor)


def counting(start: int, count: int, of: dtype, executor: Executor) -> Tensor:
    """The `count` integers from `start` on."""
    numbers = generate(IOTA, contiguous((count,)), of, executor)
    return numbers + start if start else numbers


def unselected(g: Tensor, selection: Selection, shape: Shape) -> Tensor:
    """The transpose of selecting from a tensor of `shape`."""
    if not layouts.may_overlap(layouts.selected(contiguous(shape), selection)[0]):
        return apply(WRITE, g.new_zeros(shape), g, attrs=selection)
    size = math.prod(shape)
    positions = apply(SELECT, filled(counting, contiguous(shape), dtypes.int32, g._executor), attrs=selection)
    return _added_at(g.new_zeros(size), positions, g).view(shape)


def _added_at(total: Tensor, positions: Tensor, values: Tensor) -> Tensor:
    """Overlapping windows can hold far more elements than their source, and so more than a binding."""
    if values._layout.numel <= most_terms(values):
        return total.scatter_add(0, positions.flatten(), values.flatten())
    dim = next(dim for dim, size in enumerate(values.shape) if size > 1)
    for half in zip(positions.chunk(2, dim), values.chunk(2, dim), strict=True):
        total = _added_at(total, *half)
    return total


def _written(base: Tensor, values: Tensor, attrs: Selection) -> Tensor:
    result = base.clone()
    overwrite(apply(SELECT, result, attrs=attrs), values)
    return result


# attrs: the `Selection` to view
SELECT = View(
    "select",
    layouts.selected,
    vjp=[Rule(lambda g, attrs, spec: unselected(g, attrs, spec.shape))],
    jvp=LINEAR,
    batch=batch_in_front(Selection.batched),
)
# (base, values); attrs: the `Selection` of base to replace
WRITE: Primitive = Primitive(
    "write",
    composite=_written,
    vjp=[
        Rule(lambda g, attrs: apply(WRITE, g, g.new_zeros(attrs.shape), attrs=attrs)),
        Rule(lambda g, attrs: apply(SELECT, g, attrs=attrs)),
    ],
    jvp=LINEAR,
    batch=batch_in_front(Selection.batched),
)
