"""Runs one primitive aside from the user's pending work, to time or to test a kernel variant."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._graph import dtypes
from ..._graph.host import Array
from ..._graph.layout import Layout, Shape, contiguous
from ..._graph.node import Node
from ..._graph.primitives import Pointwise, Primitive
from ..._runtime.backend import Range, ShaderError
from ..._runtime.gpu import Gpu
from ..._runtime.pool import Buffer, padded
from .kernels.tuning import Tuning
from .planner.build import build_plan
from .planner.plan import Plan
from .planner.program import serialize

Operand = tuple[Array, dtypes.dtype, Layout, int]  # stored values, their dtype, and a view of them


class Trial:
    def __init__(
        self,
        gpu: Gpu,
        primitive: Primitive,
        attrs: Any,
        of: dtypes.dtype,
        shape: Shape,
        operands: Sequence[Operand],
    ) -> None:
        self._gpu = gpu
        self._inputs: list[Buffer] = []
        sources = []
        for stored, own, layout, offset in operands:
            self._inputs.append(gpu.pool.allocate(stored.nbytes))
            gpu.upload(self._inputs[-1], stored.view(np.uint8).data)
            sources.append((Node.holding(self._inputs[-1], own, stored.size), layout, offset))
        self._result = Node(primitive, tuple(sources), attrs, of, shape, contiguous(shape).numel).pinned()
        self._program = serialize([self._result.node], gpu.limits.binding_bytes)

    def plan(self, tuning: Tuning) -> Plan:
        return build_plan(self._program.key, self._gpu, lambda group: tuning)

    def run(self, plan: Plan, times: int = 1, count: int | None = None) -> Array:
        """The first `count` stored values of the result, or all."""
        node = self._result.node
        count = node.size if count is None else count
        for _ in range(times):
            (result,) = plan.run(self._inputs, self._program.integers, [])
        # Not a download, which would clear faults that the user's next read has to report.
        read = self._gpu.backend.start_read([Range(result.handle, 0, padded(count * node.dtype.itemsize))])
        return np.frombuffer(read.wait(), node.dtype._storage, count)


def rounds_halves_exactly(gpu: Gpu, tuning: Tuning) -> bool:
    """Whether the device's own conversion to float16 agrees with IEEE's, which WGSL does not promise."""
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves + np.append(halves[1:], np.float32(65536))) / 2
    around = [np.nextafter(ties, np.float32(side)) for side in (0, np.inf)]
    sizes = np.concatenate([halves, ties, *around, np.array([1e-30, 1e5, 3e38, np.inf], np.float32)])
    values = np.concatenate([sizes, -sizes, np.array([np.nan], np.float32)])
    operand = values, dtypes.float32, contiguous(values.shape), 0
    trial = Trial(gpu, Pointwise("copy"), None, dtypes.float16, values.shape, [operand])
    try:
        found = trial.run(trial.plan(replace(tuning, native_halves=True))).view(np.float16)
    except ShaderError:
        return False
    with np.errstate(over="ignore"):
        return found[:-1].tobytes() == values[:-1].astype(np.float16).tobytes() and bool(np.isnan(found[-1]))
