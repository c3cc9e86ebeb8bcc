"""Makes new tensors, which belong to no transform until `adopted`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._executors.interface import Executor
from .._graph.dtypes import dtype
from .._graph.layout import Layout, Shape
from .._graph.node import Cell, Node, Scalar, Source
from .._graph.primitives import EMPTY, Primitive
from .._runtime.call_sites import current_site
from .limits import check_storage, lacks_dtype
from .mode import MODE
from .state import wrap
from .trace import record_traced, run_eagerly

if TYPE_CHECKING:
    from .._tensor import Tensor


def make_tensor(
    primitive: Primitive,
    sources: tuple[Source | Scalar, ...],
    attrs: Any,
    of: dtype,
    shape: Shape,
    layout: Layout,
    executor: Executor,
    trace: Any,
) -> Tensor:
    if primitive.has_checks and executor.is_lazy:
        sources += (current_site(primitive.label),)
    if of not in executor.dtypes:
        raise lacks_dtype(of)
    cell = Cell()
    node = Node(primitive, sources, attrs, of, shape, layout.numel)
    if trace is None:
        executor.record(node, cell)
    else:
        record_traced(trace, executor, node, cell)
    return wrap(cell, layout, 0, of, executor)


def allocate(layout: Layout, of: dtype, executor: Executor) -> Tensor:
    """A dense tensor whose values are not set."""
    check_storage(layout.numel, of, executor)
    return make_tensor(EMPTY, (), None, of, (layout.numel,), layout, executor, MODE.get().trace)


def generate(primitive: Primitive, layout: Layout, of: dtype, executor: Executor, *scalars: Scalar) -> Tensor:
    """A dense tensor from a primitive that has no tensor operand. It must fit one binding."""
    primitive = primitive if layout.numel else EMPTY
    return make_tensor(primitive, scalars, None, of, (layout.numel,), layout, executor, MODE.get().trace)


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
