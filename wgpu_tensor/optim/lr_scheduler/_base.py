"""What all schedulers share. Their attributes have PyTorch's names, which are the keys of saved state."""

from __future__ import annotations

import copy
import types
from collections.abc import Callable, Sequence
from typing import Any

from ..._core import at_each_replay, run_eagerly
from ..._core.autograd.grad_mode import no_grad
from ..._core.mode import MODE
from ..._tensor import Tensor
from ..optimizer import Optimizer


class LRScheduler:
    """The base of all schedulers. A subclass defines `get_lr`.

    `last_epoch` counts the calls of `step`, and `base_lrs` holds each group's first learning rate.
    """

    _is_initial = False  # true during the step that the constructor takes

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer = checked(optimizer)
        for number, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", float(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(
                    f"param_groups[{number}] has no 'initial_lr'. To resume at last_epoch={last_epoch}, "
                    "load the optimizer's state first."
                )
        self.base_lrs: list[float] = [float(group["initial_lr"]) for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._take_first_step()

    def _take_first_step(self) -> None:
        self._step_count = 0
        self._is_initial = True
        self.step()
        self._is_initial = False

    def _undo_first_step(self) -> None:
        self.last_epoch -= 1

    def get_lr(self) -> list[float]:
        """Computes each group's learning rate for `last_epoch`. To look at them, use `get_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr().")

    def get_last_lr(self) -> list[float]:
        """Each group's learning rate, as this scheduler last set it."""
        run_eagerly("reads a learning rate")
        return self._last_lr

    def step(self, epoch: int | None = None) -> None:
        """Moves on by one epoch, or jumps to `epoch`."""
        self._now_and_on_replay(lambda: self._advance(epoch))

    def _now_and_on_replay(self, change: Callable[[], None]) -> None:
        """Makes a change now, and at each replay of the compiled function that is running."""
        if MODE.get().trace is not None:
            if not self.optimizer._supplies_settings():
                run_eagerly(f"schedules {type(self.optimizer).__name__}, which reads its settings in Python")
            elif any(isinstance(group["lr"], Tensor) for group in self.optimizer.param_groups):
                run_eagerly("schedules a learning rate that is a tensor")
        at_each_replay(change)

    def _advance(self, epoch: Any) -> None:
        self._step_count += 1
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._set_rates(self.get_lr() if epoch is None else self._get_closed_form_lr())

    def _get_closed_form_lr(self) -> list[float]:
        """The rates at `last_epoch`, computed without the present ones."""
        return self.get_lr()

    def _rates(self) -> list[float]:
        return [float(group["lr"]) for group in self.optimizer.param_groups]

    def _set_rates(self, rates: Sequence[float]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates, strict=False):
            set_rate(group, rate)
        added_later = [group["lr"] for group in self.optimizer.param_groups[len(rates) :]]
        self._last_lr = [float(rate) for rate in (*rates, *added_later)]

    def state_dict(self) -> dict[str, Any]:
        """Every attribute but the optimizer."""
        return {name: copy.copy(value) for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Takes up where `state_dict` was saved. The present rates are part of the optimizer's state."""
        vars(self).update(state_dict)


def checked(optimizer: Optimizer) -> Optimizer:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"{type(optimizer).__name__} is not an Optimizer")
    return optimizer


def set_rate(group: dict[str, Any], rate: float) -> None:
    if isinstance(group["lr"], Tensor):
        with no_grad():
            group["lr"].fill_(rate)
    else:
        group["lr"] = rate


def per_group(optimizer: Optimizer, name: str, value: Any) -> list[Any]:
    count = len(checked(optimizer).param_groups)
    if not isinstance(value, list | tuple):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"{name} has {len(value)} values, but the optimizer has {count} parameter groups")
    return list(value)


def state_of_callable(function: Any) -> dict[str, Any] | None:
    """The attributes of a callable object. A plain function is code, which checkpoints do not hold."""
    is_object = hasattr(function, "__dict__") and not isinstance(
        function, types.FunctionType | types.MethodType
    )
    return dict(vars(function)) if is_object else None


def restore_callable(function: Any, state: dict[str, Any] | None) -> None:
    if state:
        vars(function).update(state)
