"""Makes tensors from data, from constants and from ranges."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from ..._api.export import export
from ..._api.keywords import Options
from ..._core import (
    adopted,
    cast,
    check_storage,
    generate,
    holding,
    is_tensor,
    live,
)
from ..._core.autograd.levels import Level, batch_levels_of, running_levels
from ..._core.autograd.tape import detach
from ..._core.mode import MODE, changed_mode
from ..._core.updates import Filler, counting, filled
from ..._executors.interface import Executor
from ..._executors.registry import able_to_hold, executor_for
from ..._graph import dtypes, host
from ..._graph import layout as layouts
from ..._graph.dtypes import OF_PYTHON, Category, Number, dtype
from ..._graph.layout import Shape, contiguous, memory_format, preserve_format
from ..._graph.primitives import FILL
from .arguments import new_shape
from .scalars import as_number, checked_scalar

if TYPE_CHECKING:
    from ..._tensor import Tensor


_PYTHON_TYPES: dict[Any, dtype] = {**OF_PYTHON, float: dtypes.float64, complex: dtypes.complex128}


def as_dtype(given: Any) -> dtype:
    """A `dtype=` argument, which may also be a Python type such as `float`."""
    found = _PYTHON_TYPES.get(given, given) if isinstance(given, type) else given
    if not isinstance(found, dtype):
        raise TypeError(f"dtype must be a torch.dtype, not {given!r}")
    return found


def resolved(options: Options, default: dtype, like: Tensor | None = None) -> tuple[dtype, Executor]:
    """The dtype and executor that `options` ask for. The device defaults to that of `like`."""
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"got an unexpected keyword argument {unknown.pop()!r}")
    if options.get("layout") not in (None, layouts.layout.strided):
        raise NotImplementedError("This makes dense tensors only. Use sparse_coo_tensor, or to_sparse().")
    of, device = options.get("dtype"), options.get("device")
    of = default if of is None else as_dtype(of)
    executor = like._executor if like is not None and device is None else executor_for(device)
    if of not in executor.dtypes:
        executor = able_to_hold(of, executor, warn=device is not None or like is not None)
    return of, executor


def _with_requires_grad(fresh: Tensor, options: Options) -> Tensor:
    return fresh.requires_grad_() if options.get("requires_grad") else fresh


def generated(
    source: Filler | None,
    shape: Shape,
    default: dtype,
    options: Options,
    like: Tensor | None = None,
    order: Sequence[int] | None = None,
    batches: Collection[Level] | None = None,
) -> Tensor:
    """A new dense tensor. Under `vmap` it has the batch dims of `like`, unless `batches` names others."""
    of, executor = resolved(options, default, like)
    layout = contiguous(shape) if order is None else layouts.dense_in_order(shape, order)
    if MODE.get().level is None:
        return _with_requires_grad(filled(source, layout, of, executor), options)

    if batches is None:
        batches = () if like is None else set(batch_levels_of(live(like)))
    levels = [level for level in running_levels() if level in batches or not level.batches]
    for level in levels:
        if level.batches:
            layout = layouts.layout_of((level.size, *layout.shape), (max(layout.numel, 1), *layout.strides))
    with changed_mode(level=None):
        fresh = filled(source, layout, of, executor)
    for level in reversed(levels):
        fresh = level.wrap(fresh)
    return _with_requires_grad(fresh, options)


def order_like(input: Tensor, format: memory_format) -> Shape:
    """The order in memory of the dims of a tensor that is made to resemble `input`."""
    if format is not preserve_format:
        return format.order(input.ndim)
    layout = input._layout
    return layouts.storage_order(layout) if layout.dense else layouts.memory_order(layout)


def _constant(value: Any) -> Filler:
    return lambda start, count, of, executor: generate(
        FILL, contiguous((count,)), of, executor, checked_scalar(value, of)
    )


def _dtype_of(value: Any) -> dtype:
    value = value if is_tensor(value) else as_number(value)
    return value.dtype if is_tensor(value) else OF_PYTHON[type(getattr(value, "value", value))]


@export(out=True)
def empty(
    *shape: Any,
    size: Sequence[int] | None = None,
    memory_format: memory_format | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """A tensor whose values are not set."""
    sizes = new_shape(shape, size)
    return generated(
        None, sizes, dtypes.default(), options, order=memory_format and memory_format.order(len(sizes))
    )


@export(out=True)
def zeros(*shape: Any, size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor of zeros, by default float32. The sizes come one by one or as a sequence."""
    return generated(_constant(0), new_shape(shape, size), dtypes.default(), options)


@export(out=True)
def ones(*shape: Any, size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor of ones, by default float32. The sizes come one by one or as a sequence."""
    return generated(_constant(1), new_shape(shape, size), dtypes.default(), options)


@export(out=True)
def full(size: Sequence[int], fill_value: Number | Tensor, **options: Unpack[Options]) -> Tensor:
    """A tensor with `fill_value` everywhere. By default the value's type decides the dtype."""
    return generated(_constant(fill_value), new_shape(size), _dtype_of(fill_value), options)


@export()
def scalar_tensor(s: Number, **options: Unpack[Options]) -> Tensor:
    """A zero-dimensional tensor, of float32 whatever the number is unless given a dtype."""
    return generated(_constant(s), (), dtypes.default(), options)


def like(source: Filler | None, input: Tensor, format: memory_format, options: Options) -> Tensor:
    """`generated`, with the shape and by default the dtype, device and stride order of `input`."""
    return generated(source, input._layout.shape, input.dtype, options, input, order_like(input, format))


@export()
def empty_like(
    input: Tensor, *, memory_format: memory_format = preserve_format, **options: Unpack[Options]
) -> Tensor:
    """`empty`, with the shape and by default the dtype, device and stride order of `input`."""
    return like(None, input, memory_format, options)


@export()
def zeros_like(
    input: Tensor, *, memory_format: memory_format = preserve_format, **options: Unpack[Options]
) -> Tensor:
    """`zeros`, with the shape and by default the dtype, device and stride order of `input`."""
    return like(_constant(0), input, memory_format, options)


@export()
def ones_like(
    input: Tensor, *, memory_format: memory_format = preserve_format, **options: Unpack[Options]
) -> Tensor:
    """`ones`, with the shape and by default the dtype, device and stride order of `input`."""
    return like(_constant(1), input, memory_format, options)


@export()
def full_like(
    input: Tensor,
    fill_value: Number,
    *,
    memory_format: memory_format = preserve_format,
    **options: Unpack[Options],
) -> Tensor:
    """`full`, with the shape and by default the dtype, device and stride order of `input`."""
    return like(_constant(fill_value), input, memory_format, options)


def new_empty(
    self: Tensor, *shape: Any, size: Sequence[int] | None = None, **options: Unpack[Options]
) -> Tensor:
    """`empty`, by default with this tensor's dtype and device."""
    return generated(None, new_shape(shape, size), self.dtype, options, self)


def new_zeros(
    self: Tensor, *shape: Any, size: Sequence[int] | None = None, **options: Unpack[Options]
) -> Tensor:
    """`zeros`, by default with this tensor's dtype and device."""
    return generated(_constant(0), new_shape(shape, size), self.dtype, options, self)


def new_ones(
    self: Tensor, *shape: Any, size: Sequence[int] | None = None, **options: Unpack[Options]
) -> Tensor:
    """`ones`, by default with this tensor's dtype and device."""
    return generated(_constant(1), new_shape(shape, size), self.dtype, options, self)


def new_full(self: Tensor, size: Sequence[int], fill_value: Any, **options: Unpack[Options]) -> Tensor:
    """`full`, by default with this tensor's dtype and device."""
    return generated(_constant(fill_value), new_shape(size), self.dtype, options, self)


def new_tensor(self: Tensor, data: Any, **options: Unpack[Options]) -> Tensor:
    """A copy of `data`, by default with this tensor's dtype and device."""
    of, executor = resolved(options, self.dtype, self)
    return tensor(data, dtype=of, device=executor.device, requires_grad=options.get("requires_grad", False))


def _asks_for_integers(options: Options) -> bool:
    return as_dtype(options.get("dtype") or dtypes.default())._category is Category.INTEGER


@export(out=True)
def arange(start: Any = 0, end: Any = None, step: Any = 1, **options: Unpack[Options]) -> Tensor:
    """start, start + step... up to but not including `end`. With one number, that is the end."""
    bounds = [0, start, step] if end is None else [start, end, step]
    start, end, step = (each.item() if hasattr(each, "item") else each for each in bounds)
    if options.get("dtype") is dtypes.int64:  # PyTorch truncates before it counts, for this dtype alone
        start, end, step = int(start), int(end), int(step)
    whole = all(isinstance(each, int) for each in (start, end, step))
    if not step or not math.isfinite(end - start) or (end - start) * step < 0:
        raise RuntimeError(f"arange cannot go from {start} to {end} in steps of {step}")
    count = -((start - end) // step) if whole else math.ceil((end - start) / step)
    if _asks_for_integers(options):
        start, step = int(start), int(step)

    def source(first: int, count: int, of: dtype, executor: Executor) -> Tensor:
        if start % 1 or step % 1 or max(abs(start), abs(end)) > 2**62:
            # Each is worked out in double precision, which only the host has
            values = start + step * np.arange(first, first + count, dtype=np.float64)
            return holding(host.encode(values, of), contiguous((count,)), of, executor)
        if (start, step) == (0, 1) and of._category is Category.INTEGER:
            return counting(first, count, of, executor)
        return cast(counting(first, count, dtypes.int64, executor) * int(step) + int(start), of)

    return generated(source, (count,), dtypes.int64 if whole else dtypes.default(), options)


def _evenly_spaced(start: Any, end: Any, steps: int, options: Options) -> host.Array:
    start, end = (each.item() if hasattr(each, "item") else each for each in (start, end))
    if _asks_for_integers(options):
        start, end = int(start), int(end)
    (steps,) = new_shape([steps])
    check_storage(steps, *resolved(options, dtypes.default()))
    return np.linspace(start, end, steps)


@export(out=True)
def linspace(start: Any, end: Any, steps: int, **options: Unpack[Options]) -> Tensor:
    """`steps` evenly spaced values from `start` to `end`, both included."""
    values = _evenly_spaced(start, end, steps, options)
    return _from_array(values, OF_PYTHON[complex if values.dtype.kind == "c" else float], options)


@export(out=True)
def logspace(start: Any, end: Any, steps: int, base: float = 10.0, **options: Unpack[Options]) -> Tensor:
    """`base ** linspace(start, end, steps)`."""
    values = base ** _evenly_spaced(start, end, steps, options)
    return _from_array(values, OF_PYTHON[complex if values.dtype.kind == "c" else float], options)


@export(out=True)
def eye(n: int, m: int | None = None, **options: Unpack[Options]) -> Tensor:
    """An n by m matrix with ones on its diagonal."""
    of, executor = resolved(options, dtypes.default())
    sizes = new_shape([n, n if m is None else m])
    check_storage(math.prod(sizes), of, executor)
    rows, columns = (arange(size, dtype=dtypes.int32, device=executor.device) for size in sizes)
    return _with_requires_grad(cast(rows[:, None] == columns, of), options)


# From data


def _from_array(array: host.Array, default: dtype, options: Options, order: Shape | None = None) -> Tensor:
    of, executor = resolved(options, default)
    layout = contiguous(array.shape) if order is None else layouts.dense_in_order(array.shape, order)
    stored = host.encode(array if order is None else array.transpose(order), of).flatten()
    return _with_requires_grad(adopted(holding(stored, layout, of, executor)), options)


@export()
def tensor(data: Any, **options: Unpack[Options]) -> Tensor:
    """A copy of a number, a nested list, an array or a tensor. float64 data stays so, on the CPU."""
    if is_tensor(data):
        source: Any = data
        of, _ = resolved(options, source.dtype, source)
        return _with_requires_grad(detach(source).to(options.get("device"), of, copy=True), options)
    if isinstance(data, np.ndarray):
        order = tuple(sorted(range(data.ndim), key=lambda dim: -abs(data.strides[dim])))
        dense = data.flags.c_contiguous or not data.transpose(order).flags.c_contiguous
        return _from_array(data, dtypes.of_numpy(data.dtype), options, None if dense else order)
    leaves: set[dtype] = set()
    array = np.array(_nested_lists(data, leaves, depth=0))
    if array.dtype.kind not in "bifc" and not (array.dtype.kind == "u" and array.max() < 1 << 63):
        raise ValueError("an integer in the data does not fit in 64 bits")
    default = dtypes.bool_ if leaves else dtypes.default()
    for each in leaves:
        default = dtypes.promote_types(default, each)
    of = as_dtype(options.get("dtype") or default)
    if of._category is Category.INTEGER and array.size:
        checked_scalar(array.min(), of)
        checked_scalar(array.max(), of)
    return _from_array(array, default, options)


def _nested_lists(data: Any, leaves: set[dtype], depth: int) -> Any:
    """Nested lists that NumPy can read. Notes the dtype that each leaf would have alone."""
    if type(data) in OF_PYTHON:
        leaves.add(OF_PYTHON[type(data)])
        return data
    if isinstance(data, np.ndarray | np.generic):
        leaves.add(dtypes.of_numpy(data.dtype))
        return data
    if is_tensor(data):
        leaves.add(data.dtype)
        return data.tolist()
    if data is None:
        raise RuntimeError("Could not infer the dtype of None")
    if isinstance(data, str | bytes) or not isinstance(data, Sequence):
        return _nested_lists(as_number(data), leaves, depth)
    if depth > 64:
        raise ValueError("the data is nested more than 64 deep")
    types = set(map(type, data))
    if types <= OF_PYTHON.keys():
        leaves.update(OF_PYTHON[each] for each in types)
        return data
    return [_nested_lists(item, leaves, depth + 1) for item in data]
