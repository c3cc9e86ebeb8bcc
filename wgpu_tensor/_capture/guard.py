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
    overlap: Hashable  # of the arguments with those
    numbers: VaryingNumbers
    varying: dict[int, Place]  # the facts whose floats are among those numbers, after the arguments'

    def values(self, tensors: Sequence[Tensor], floats: Sequence[float]) -> list[float] | None:
        """Those of its varying numbers in a call with these arguments. None if it does not hold."""
        if overlap(tensors, self.reached) != self.overlap or self.facts.changes(self.varying):
            return None
        values = [*floats, *(place.get() for place in self.varying.values())]
        return values if self.numbers.allow(values) else None


def overlap(tensors: Sequence[Tensor], reached: Collection[int]) -> Hashable:
    """Which arguments, or their storage or history, the function also has another way to."""
    parts = (part for each in tensors for part in (each, each._cell, (history(each) or (None,))[0]))
    return tuple([id(part) if id(part) in reached else None for part in parts])
