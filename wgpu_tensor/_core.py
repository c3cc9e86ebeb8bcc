"""A tensor's state, and `apply`, through which every operation goes."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from threading import current_thread
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from ._debugging import is_debugging
from ._graph import layout as layouts
from ._graph.dtypes import dtype
from ._graph.executor import Executor
from ._graph.host import Array
from ._graph.layout import CACHED_LAYOUTS, Layout, Shape
from ._graph.node import Cell, Node, Scalar, Source, Supplied
from ._graph.primitives import COPY, EMPTY, FILL, TRANSFER, WRITE, Primitive, Signature, View
from ._graph.transactions import CURRENT, Write
from ._mode import MODE, changed_mode
from ._runtime.backend import OFFSET_ALIGNMENT, OutOfMemoryError
from ._runtime.call_sites import current_site
from ._runtime.pool import PADDING_BYTES

if TYPE_CHECKING:
    from ._autograd.levels import Level
    from ._autograd.tape import Edge
    from ._tensor import Tensor

_MOST_ELEMENTS = (1 << 31) - 1  # kernels count with 32 bits


class TensorState:
    """A handle to a storage cell and a strided layout."""

    __slots__ = (
        "__dict__",
        "__weakref__",
        "_base",
        "_cell",
        "_executor",
        "_history",
        "_layout",
        "_level",
        "_offset",
        "dtype",
    )

    dtype: dtype
    _cell: Cell
    _layout: Layout
    _offset: int
    _executor: Executor
    _level: Level | None  # the transform that this tensor belongs to
    _history: Edge | None  # where its gradient goes; None if it needs none
    _base: Tensor | None  # the tensor that it is a view of

    # Most tensors never set these.
    _inner: Tensor  # under a transform: the tensor one level down
    _tangent: Tensor | None = None
    _base_seen: object = None  # the base's history or tangent, when this view's own was derived from it
    _grad: Tensor | None = None
    _after_accumulate: dict[object, Callable[[Tensor], None]] | None = None


_tensor_class: Any = None
_record_history: Callable[[Tensor, Primitive, tuple[Any, ...], Any], None]
_new = object.__new__


def register(tensor_class: type[Tensor], record_history: Callable[..., None]) -> None:
    global _tensor_class, _record_history
    _tensor_class, _record_history = tensor_class, record_history


def is_tensor(obj: object) -> TypeGuard[Tensor]:
    """Whether `obj` is a Tensor, or of a subclass such as Parameter."""
    return isinstance(obj, TensorState)


def wrap(cell: Cell, layout: Layout, offset: int, of: dtype, executor: Executor) -> Tensor:
    tensor: Tensor = _new(_tensor_class)
    tensor._cell = cell
    tensor._layout = layout
    tensor._offset = offset
    tensor.dtype = of
    tensor._executor = executor
    tensor._level = tensor._history = tensor._base = None
    return tensor


def alias(tensor: Tensor) -> Tensor:
    """The same elements, with no history and no transform."""
    return wrap(tensor._cell, tensor._layout, tensor._offset, tensor.dtype, tensor._executor)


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
        if operand._level is not None or operand._executor is not first._executor:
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
            result = _make(EMPTY, (), None, of, shape, layout, executor, trace)
        elif 8 * (reach + layout.numel) > executor.window_bytes and not all_fit(operands, layout, of):
            result = _apply_in_windows(primitive, operands, attrs, layout, of)
        else:
            sources: tuple[Any, ...] = ()
            with executor.cell_lock:
                for view in views:  # twice as quick as a comprehension over `zip`
                    operand = operands[len(sources)]
                    sources += (operand if view is None else (operand._cell.node, view, operand._offset),)
                result = _make(primitive, sources, node_attrs, of, shape, layout, executor, trace)
    if tracked and grad_enabled:
        _record_history(result, primitive, operands, attrs)
    return result


def _make(
    primitive: Primitive,
    sources: tuple[Source | Scalar, ...],
    attrs: Any,
    of: dtype,
    shape: Shape,
    layout: Layout,
    executor: Executor,
    trace: Any,
) -> Tensor:
    if primitive.has_checks and executor.is_gpu:
        sources += (current_site(primitive.label),)
    cell = Cell()
    node = Node(primitive, sources, attrs, of, shape, layout.numel)
    if executor.is_gpu and not of._kind:
        raise no_double_precision(of)
    if trace is None:
        executor.record(node, cell)
    else:
        _record_in(trace, executor, node, cell)
    return wrap(cell, layout, 0, of, executor)


def _record_in(trace: Any, executor: Executor, node: Node, cell: Cell) -> None:
    if is_debugging():
        run_eagerly("runs under launch blocking or anomaly detection")
    trace.record(executor, node, cell)


def no_double_precision(of: dtype) -> TypeError:
    return TypeError(f"WebGPU has no {of}. Use torch.float32, or move the tensor with .cpu() first.")


def live(tensor: Tensor) -> Tensor:
    """Sheds the transforms that have ended."""
    while tensor._level is not None and not tensor._level.active:
        tensor = tensor._level.outlive(tensor)
    return tensor


def _reconciled(operands: tuple[Any, ...]) -> tuple[Any, ...]:
    operands = tuple(live(each) if isinstance(each, _tensor_class) else each for each in operands)
    if MODE.get().level is None and any(getattr(each, "_level", None) for each in operands):
        raise RuntimeError(
            "A tensor from inside a function transform was used outside it, or on another thread."
        )
    return on_one_device(operands)


def on_one_device(operands: tuple[Any, ...]) -> tuple[Any, ...]:
    """Uploads the CPU tensors that stand beside GPU ones."""
    executors = {each._executor for each in operands if isinstance(each, TensorState)}
    if len(executors) < 2:
        return operands
    target, *others = (each for each in executors if each.is_gpu)
    if others:
        raise RuntimeError(
            f"Expected all tensors on the same device, but found {target.device} and {others[0].device}."
        )
    return tuple(
        apply(TRANSFER, each, attrs=target) if getattr(each, "_executor", target) is not target else each
        for each in operands
    )


# Tensors larger than a binding


def fits(tensor: Tensor) -> bool:
    """Whether one binding can reach all of a tensor's elements."""
    limit, itemsize = tensor._executor.window_bytes, tensor.dtype.itemsize
    if tensor._executor.is_gpu and tensor._layout.numel > _MOST_ELEMENTS:
        return False
    slack = OFFSET_ALIGNMENT + PADDING_BYTES
    return tensor._cell.node.size * itemsize <= limit or tensor._layout.span * itemsize + slack <= limit


def all_fit(operands: tuple[Any, ...], result: Layout, of: dtype) -> bool:
    tensors = [each for each in operands if isinstance(each, _tensor_class)]
    return all(map(fits, tensors)) and result.numel * of.itemsize <= tensors[0]._executor.window_bytes


def _apply_in_windows(
    primitive: Primitive, operands: tuple[Any, ...], attrs: Any, layout: Layout, of: dtype
) -> Tensor:
    executor = next(each._executor for each in operands if isinstance(each, TensorState))
    if primitive.in_windows is None:
        raise too_large_to_bind(primitive, executor)
    with changed_mode(grad_enabled=False, autocast=None):
        return primitive.in_windows(allocate(layout, of, executor), operands, attrs)


def too_large_to_bind(primitive: Primitive, executor: Executor) -> RuntimeError:
    return RuntimeError(
        f"{primitive.label}: this needs more of one tensor at a time than the binding limit of "
        f"{executor.window_bytes:,} bytes on {executor.device}. Split the tensor, or use a smaller dtype."
    )


def check_storage(count: int, of: dtype, executor: Executor) -> None:
    if executor.is_gpu and not of._kind:
        raise no_double_precision(of)
    if count * of.itemsize > executor.storage_bytes:
        raise OutOfMemoryError(
            f"A tensor of {count * of.itemsize:,} bytes is larger than the buffer limit of "
            f"{executor.storage_bytes:,} bytes on {executor.device}."
        )


# New tensors. These belong to no transform until `adopted`.


def allocate(layout: Layout, of: dtype, executor: Executor) -> Tensor:
    """A dense tensor whose values are not set."""
    check_storage(layout.numel, of, executor)
    return _make(EMPTY, (), None, of, (layout.numel,), layout, executor, MODE.get().trace)


def generate(primitive: Primitive, layout: Layout, of: dtype, executor: Executor, *scalars: Scalar) -> Tensor:
    """A dense tensor from a primitive that has no tensor operand. It must fit one binding."""
    primitive = primitive if layout.numel else EMPTY
    return _make(primitive, scalars, None, of, (layout.numel,), layout, executor, MODE.get().trace)


def holding(data: Any, layout: Layout, of: dtype, executor: Executor) -> Tensor:
    """A dense tensor over a buffer, or over flat bits that wait on the host until a kernel needs them."""
    check_storage(layout.numel, of, executor)
    cell = Cell()
    cell.point_at(Node.holding(data, of, layout.numel))
    if isinstance(data, np.ndarray):
        executor.note_host_data(data.nbytes)
    trace = MODE.get().trace
    if trace is not None:
        trace.constants.add(cell.node)
        if not isinstance(data, np.ndarray):
            run_eagerly("loads a tensor from a file")
    return wrap(cell, layout, 0, of, executor)


def adopted(fresh: Tensor) -> Tensor:
    level = MODE.get().level
    return fresh if level is None else level.adopt(fresh)


def supplied(supply: Callable[[], Any]) -> Supplied:
    """A scalar operand that `compile` asks for again before each replay."""
    trace = MODE.get().trace
    if trace is None:
        return Supplied(supply)
    with changed_mode(trace=None):
        trace.supplied.append(Supplied(supply))
    return trace.supplied[-1]


def run_eagerly(reason: str) -> None:
    """Tells `compile` that this call cannot be replayed. The reason follows the word "it"."""
    trace = MODE.get().trace
    if trace is not None:
        trace.abandon(reason)


def on_host(effect: Callable[[], Any]) -> None:
    """Runs Python that `compile` must run again at each replay, in order with the supplied scalars."""
    supplied(effect)


# Writes. These know nothing of history or transforms; see `_autograd/writes.py`.


def overwrite(target: Tensor, values: Tensor) -> None:
    """Replaces a tensor's elements with others of its shape, dtype and device."""
    layout, base = target._layout, target._cell.node
    if not layout.numel:
        return
    if not (fits(target) and fits(values)):
        assert WRITE.in_windows is not None
        with changed_mode(grad_enabled=False, autocast=None):
            WRITE.in_windows(target, unshared(values, target))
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


def _permuted(tensor: Tensor, order: Shape) -> Tensor:
    return wrap(
        tensor._cell, layouts.permuted(tensor._layout, order), tensor._offset, tensor.dtype, tensor._executor
    )


def update(primitive: Primitive, target: Tensor, operands: tuple[Tensor, ...], attrs: Any) -> None:
    """Points a tensor's cell at its old storage, with the tensor's region updated by WRITE or SCATTER."""
    with target._executor.cell_lock:
        tensors = [target, *(unshared(each, target) for each in operands)]
        sources = tuple((each._cell.node, each._layout, each._offset) for each in tensors)
        site = (current_site(primitive.label),) if primitive.has_checks and target._executor.is_gpu else ()
        size = target._cell.node.size
        _repoint(target, Node(primitive, sources + site, attrs, target.dtype, (size,), size))


def unshared(tensor: Tensor, target: Tensor) -> Tensor:
    """`tensor`, copied if it lies in the storage that is about to be written."""
    if tensor._cell.node is not target._cell.node:
        return tensor
    return apply(COPY, alias(tensor), attrs=(tensor.dtype, False))


def _repoint(target: Tensor, node: Node) -> None:
    cell, executor, trace = target._cell, target._executor, MODE.get().trace
    if executor.is_gpu:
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
        _record_in(trace, executor, node, cell)
    if executor.is_gpu and transaction is not None:
        transaction.writes += 1


def _as_fill(write: Node) -> Node | None:
    """A write of one number can fall back to that number, and so lets go of the old buffer at once."""
    values: Node = write.sources[0][0]  # type: ignore[index]
    if write.primitive is COPY and values.primitive is FILL and values.data is None:
        return Node(FILL, values.sources, None, write.dtype, write.shape, write.size)
    return None


# Reads


def read(tensor: Tensor) -> Array:
    """A tensor's stored bits, in memory that the caller owns."""
    tensor = _readable(tensor)
    return tensor._executor.read(tensor._cell, tensor._layout, tensor._offset)


async def read_async(tensor: Tensor) -> Array:
    tensor = _readable(tensor)
    return await tensor._executor.read_async(tensor._cell, tensor._layout, tensor._offset)


def _readable(tensor: Tensor) -> Tensor:
    while tensor._level is not None:
        tensor = tensor._level.readable(tensor)
    node, layout, trace = tensor._cell.node, tensor._layout, MODE.get().trace
    if trace is not None and node not in trace.constants:
        run_eagerly("reads a tensor back")
    is_sparse = layout.span > 2 * layout.numel + 4096
    if is_sparse and not isinstance(node.data, np.ndarray):
        with changed_mode(level=None):
            return apply(COPY, alias(tensor), attrs=(tensor.dtype, False))
    return tensor
