"""Schedules made of others."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

from ..optimizer import Optimizer
from ._base import LRScheduler, set_rate
from ._plateau import ReduceLROnPlateau


class _Combined(LRScheduler):
    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None) -> None:
        name = type(self).__name__
        if not schedulers:
            raise ValueError(f"{name} needs at least one scheduler")
        for number, scheduler in enumerate(schedulers):
            if not hasattr(scheduler, "optimizer"):
                raise TypeError(f"{name}: item {number} is a {type(scheduler).__name__}, not a scheduler")
            if isinstance(scheduler, ReduceLROnPlateau):
                raise ValueError(f"{name} cannot hold ReduceLROnPlateau, whose step needs a metric")
            if scheduler.optimizer is not (optimizer or schedulers[0].optimizer):
                raise ValueError(f"{name}: scheduler {number} belongs to another optimizer")
        self.optimizer = schedulers[0].optimizer
        self._schedulers = list(schedulers)

    def step(self) -> None:  # type: ignore[override]
        """Moves on by one epoch."""
        super().step()

    def _undo_first_step(self) -> None:
        for scheduler in self._schedulers:
            scheduler._undo_first_step()

    def _return_to_first_rates(self) -> None:
        for group in self.optimizer.param_groups:
            set_rate(group, group["initial_lr"])

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [each.state_dict() for each in self._schedulers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for scheduler, state in zip(self._schedulers, state_dict["_schedulers"], strict=True):
            scheduler.load_state_dict(state)
        super().load_state_dict(state_dict | {"_schedulers": self._schedulers})


class ChainedScheduler(_Combined):
    """Steps all of `schedulers` each time, so that their factors multiply."""

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None) -> None:
        super().__init__(schedulers, optimizer)
        self._last_lr = self._rates()

    def _take_first_step(self) -> None:
        self._advance(None)

    def _advance(self, epoch: int | None) -> None:
        if epoch == 0:  # a SequentialLR has reached this chain
            self._return_to_first_rates()
        for scheduler in self._schedulers:
            if epoch == 0:
                scheduler._take_first_step()
            else:
                scheduler.step()
        self._last_lr = self._rates()


class SequentialLR(_Combined):
    """Runs `schedulers` one after another. At each of `milestones` the next starts, from the first rates."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: list[int],
        last_epoch: int = -1,
    ) -> None:
        super().__init__(schedulers, optimizer)
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(
                f"{len(schedulers)} schedulers need {len(schedulers) - 1} milestones, not {len(milestones)}"
            )
        self._milestones = milestones
        self.last_epoch = last_epoch
        # Every scheduler took a step when it was made, and only the first one's should count.
        super()._undo_first_step()
        self._return_to_first_rates()
        self._take_first_step()

    def _take_first_step(self) -> None:
        self.last_epoch += 1
        self._schedulers[0]._take_first_step()
        self._last_lr = self._schedulers[0]._last_lr

    def _undo_first_step(self) -> None:
        self.last_epoch -= 1
        self._schedulers[0]._undo_first_step()

    def _advance(self, epoch: int | None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        number = bisect_right(self._milestones, self.last_epoch)
        current = self._schedulers[number]
        if epoch == 0 or self.last_epoch in self._milestones:
            current._advance(0)
        else:
            current.step()
        self._last_lr = current._last_lr
