"""A set of ranks that make collective calls together.

A transport would wait for ever for a rank that is in another call. So each collective starts with the
members telling each other what they are about to do.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NoReturn, Self

from .._core import run_eagerly
from ._job import Job
from ._transport import DistError


class ProcessGroup:
    """What `new_group` gives, and what the `group` of a call takes."""

    def __init__(self, job: Job, ranks: Sequence[int], timeout_seconds: float) -> None:
        self._job = job
        self._ranks = tuple(ranks)  # as the job numbers them
        self._timeout_seconds = timeout_seconds
        self._channel = self._ranks, job.groups_made[self._ranks]
        job.groups_made[self._ranks] += 1
        if len(ranks) < job.size:
            self._agree_on("new_group")
        self._collectives = job.transport.collectives(self._ranks, partial(self._swap, "a collective"))

    def rank(self) -> int:
        """This process's number within the group."""
        return self._ranks.index(self._job.rank)

    def size(self) -> int:
        """How many processes the group has."""
        return len(self._ranks)

    def __repr__(self) -> str:
        return f"ProcessGroup(ranks={list(self._ranks)})"

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("A ProcessGroup cannot be pickled. To save a model, save its state_dict().")

    def _position_of(self, name: str, rank: int) -> int:
        if rank not in self._ranks:
            raise ValueError(f"{name}={rank} is not one of the group's ranks, which are {list(self._ranks)}.")
        return self._ranks.index(rank)

    def _agree_on(self, call: str) -> None:
        """Waits for all the members, and raises on each unless they are all making the same call."""
        for rank, theirs in zip(self._ranks, self._exchange(call, call), strict=True):
            if theirs != call:
                raise DistError(f"Rank {self._job.rank} is in {call}, but rank {rank} is in {theirs}.")

    def _exchange(self, call: str, value: Any) -> list[Any]:
        """Every member's value."""
        return self._swap(call, dict.fromkeys(range(self.size()), value), range(self.size()))

    def _swap(self, call: str, outgoing: Mapping[int, Any], sources: Sequence[int]) -> list[Any]:
        run_eagerly("communicates with other processes")
        job, me = self._job, self.rank()
        job.check_in_step(call)
        for position, value in outgoing.items():
            if position != me:
                job.transport.post(self._ranks[position], self._channel, value)
        receipts = {each: job.expect(self._channel, [self._ranks[each]]) for each in sources if each != me}
        job.wait_until(
            lambda: all(map(job.is_settled, receipts.values())) and job.transport.is_flushed(),
            call,
            self._timeout_seconds,
        )
        if gone := [self._ranks[each] for each, receipt in receipts.items() if receipt.sender is None]:
            raise job.error_for_exit(call, gone)
        return [outgoing[me] if each == me else receipts[each].value for each in sources]
