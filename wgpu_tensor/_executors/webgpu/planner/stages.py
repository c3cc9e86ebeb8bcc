"""A plan's kernels in order, and which of them can share a dispatch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ...._graph.primitives import GATE, UPDATES
from ..kernels import merging
from ..kernels.ir import Group, Launch, Value

_FARTHEST_MOVE = 4  # moving a stage up keeps its results in memory for longer


@dataclass(eq=False)
class Stage:
    group: Group
    launches: list[Launch]

    @cached_property
    def base(self) -> Value | None:
        """What an update starts from."""
        result = self.group.outputs[0]
        return result.operands[0].value if result.op in UPDATES else None

    @cached_property
    def values(self) -> list[Value]:
        bound = [binding.value for launch in self.launches for binding in launch.bindings]
        return list(dict.fromkeys(filter(None, [self.base, *self.group.outputs, *bound])))

    @cached_property
    def is_small(self) -> bool:
        return len(self.launches) == 1 and merging.is_small(self.launches[0])

    @cached_property
    def has_checks(self) -> bool:
        return any(binding.value is None for launch in self.launches for binding in launch.bindings)

    def must_follow(self, earlier: Stage) -> bool:
        is_gate = GATE in (self.group.outputs[0].primitive, earlier.group.outputs[0].primitive)
        if is_gate and self.has_checks and earlier.has_checks:
            return True
        # An update takes over its base's buffer, so that counts as written too.
        reads_its_result = any(each in self.values for each in (*earlier.group.outputs, earlier.base))
        return reads_its_result or self.base in earlier.values


def side_by_side(stages: Sequence[Stage], most_buffers: int) -> list[list[Stage]]:
    """Moves each small stage up to the nearest one that it can share a dispatch with."""
    batches: list[list[Stage]] = []

    def place_for(stage: Stage) -> list[Stage] | None:
        for batch in batches[: -_FARTHEST_MOVE - 1 : -1]:
            if any(map(stage.must_follow, batch)):
                return None
            if batch[0].is_small and merging.can_merge(
                [each.launches[0] for each in (*batch, stage)], most_buffers
            ):
                return batch
        return None

    for stage in stages:
        batch = place_for(stage) if stage.is_small else None
        if batch is None:
            batches.append([stage])
        else:
            batch.append(stage)
    return batches
