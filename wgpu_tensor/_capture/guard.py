"""Decides whether a function would do again just what it did in a recorded call."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

from .._core.autograd.tape import history
from .._core.varying import VaryingNumbers
from .._tensor import Tensor
from .facts import Facts, Place


class Guard(NamedTuple):
    facts: Facts
    reached: Collection[int]  # the ids of the objects that the facts are about
    overlap: Hashable  # which arguments were among those objects
    numbers: VaryingNumbers
    varying: dict[int, Place]  # by fact index; in `numbers`, these floats follow the arguments'

    def values(self, tensors: Sequence[Tensor], floats: Sequence[float]) -> list[float] | None:
        """The values of the varying floats for a call with these arguments, or None if the guard fails."""
        if overlap(tensors, self.reached) != self.overlap or self.facts.changes(self.varying):
            return None
        values = [*floats, *(place.get() for place in self.varying.values())]
        return values if self.numbers.allow(values) else None


def overlap(tensors: Sequence[Tensor], reached: Collection[int]) -> Hashable:
    """Which arguments, or their storage or history, the function also reaches from outside."""
    parts = (part for each in tensors for part in (each, each._cell, (history(each) or (None,))[0]))
    return tuple([id(part) if id(part) in reached else None for part in parts])
