"""The device's part of a recorded call: a plan, and the scalars that it is run with."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import starmap
from typing import Any

from .._core.trace import Trace
from .._executors.webgpu.planner.plan import Plan
from .._executors.webgpu.planner.program import Program
from .._graph.node import Node
from .._runtime.pool import Buffer


class Graph:
    def __init__(self, trace: Trace, program: Program) -> None:
        self.executor = trace.executor
        self._key = program.key
        self._vectors = program.integers, program.floats
        self._patches = program.supplied
        self._supplied = trace.supplied  # in order, with those that only have an effect on the host
        self._outputs = [(None, (), None, node.dtype, (node.size,), node.size) for node in program.outputs]
        self._plan: Plan | None = None

    @property
    def identity(self) -> Hashable:
        parameters = repr(self._parameters([0] * len(self._patches)))  # as text, so that NaN equals NaN
        return self._key, parameters, len(self._supplied)

    def prepare(self, repeats: bool = True) -> Sequence[int]:
        """Builds the plan. Returns the donated inputs, whose buffers it reuses."""
        self._plan = self.executor.plan(self._key, repeats) if self._outputs else None
        return self._plan.donated_inputs if self._plan else ()

    def _parameters(self, values: Sequence[Any]) -> tuple[list[int], list[float]]:
        integers, floats = (each.copy() for each in self._vectors)
        for (_, position, kind), value in zip(self._patches, values, strict=True):
            if kind is complex:
                floats[position : position + 2] = value.real, value.imag
            else:
                (floats if kind is float else integers)[position] = value
        return integers, floats  # type: ignore[return-value]

    def supply(self) -> None:
        for scalar in self._supplied:
            scalar.value = scalar.supply()

    def _start(self) -> tuple[list[int], list[float]]:
        if self._plan and self._plan.has_checks:
            self.executor.gpu.faults.note_check()
        values = [scalar.value for scalar, _, _ in self._patches]
        return self._parameters(values) if values else self._vectors

    def run_on(self, buffers: list[Buffer]) -> list[Buffer]:
        """After a failure, the buffers that it writes in place hold nothing of use."""
        return self._plan.run(buffers, *self._start()) if self._plan else []

    def run(self, inputs: Sequence[Node]) -> list[Node]:
        if self._plan is None:
            return []
        buffers = self.executor.run(self._plan, inputs, *self._start())
        nodes = list(starmap(Node, self._outputs))
        for node, buffer in zip(nodes, buffers, strict=True):
            node.data = buffer
        return nodes
