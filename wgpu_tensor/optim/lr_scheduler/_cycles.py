"""Schedules that rise as well as fall."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from ..optimizer import Optimizer
from ._base import LRScheduler, checked, per_group, restore_callable, set_rate, state_of_callable
from ._decays import cosine_fall

_PerGroup: TypeAlias = float | Sequence[float]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Falls to `eta_min` along half a cosine, again and again.

    The first fall takes `T_0` epochs, and each is `T_mult` times as long as the last. `step(epoch)` takes
    fractions of an epoch.
    """

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        for name, value in (("T_0", T_0), ("T_mult", T_mult)):
            if not isinstance(value, int) or value < 1:
                raise ValueError(f"{name} must be a positive integer, not {value!r}")
        if not isinstance(eta_min, int | float):
            raise ValueError(f"eta_min must be a number, not {eta_min!r}")
        self.T_0 = self.T_i = T_0
        self.T_mult = T_mult
        self.eta_min = eta_min
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        height = cosine_fall(self.T_cur / self.T_i)
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]

    def _advance(self, epoch: float | None) -> None:
        if epoch is None and self.last_epoch >= 0:
            self.last_epoch += 1
            self.T_cur += 1
            if self.T_cur >= self.T_i:
                self.T_cur, self.T_i = self.T_cur % self.T_i, self.T_i * self.T_mult
        elif epoch is not None and epoch < 0:
            raise ValueError(f"epoch must be 0 or more, not {epoch}")
        else:
            self.T_cur, self.T_i = epoch or 0, self.T_0
            self.last_epoch = math.floor(self.T_cur)
        if self.T_mult == 1:
            self.T_cur %= self.T_i
        while self.T_cur >= self.T_i:
            self.T_cur -= self.T_i
            self.T_i *= self.T_mult
        self._set_rates(self.get_lr())


class _WithMomentum(LRScheduler):
    """Moves the momentum, or Adam's first beta, opposite to the rate."""

    def _start_momentum(self, optimizer: Optimizer, low: _PerGroup, high: _PerGroup, is_fresh: bool) -> None:
        if "momentum" not in optimizer.defaults and "betas" not in optimizer.defaults:
            raise ValueError(
                f"{type(optimizer).__name__} has no momentum or betas. Pass cycle_momentum=False."
            )
        self.use_beta1 = "betas" in optimizer.defaults
        lows, highs = per_group(optimizer, "base_momentum", low), per_group(optimizer, "max_momentum", high)
        if is_fresh:
            for group, own_low, own_high in zip(optimizer.param_groups, lows, highs, strict=True):
                group.update(max_momentum=own_high, base_momentum=own_low)

    def _set_momentum(self, group: dict[str, Any], value: float) -> None:
        if self.use_beta1:
            group["betas"] = (value, *group["betas"][1:])
        else:
            group["momentum"] = value


class CyclicLR(_WithMomentum):
    """Goes from `base_lr` up to `max_lr` and back in straight lines, over and over. Step it after each batch.

    `mode` scales the peaks: "triangular" keeps them, "triangular2" halves them each cycle, and "exp_range"
    multiplies by `gamma ** step`. Or `scale_fn` does, from the "cycle" or the "iterations" (`scale_mode`).
    """

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: _PerGroup,
        max_lr: _PerGroup,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: _PerGroup = 0.8,
        max_momentum: _PerGroup = 0.9,
        last_epoch: int = -1,
    ) -> None:
        if scale_fn is None and mode not in ("triangular", "triangular2", "exp_range"):
            raise ValueError(f"mode must be 'triangular', 'triangular2' or 'exp_range', not {mode!r}")
        base_lrs = per_group(optimizer, "base_lr", base_lr)
        self.max_lrs = per_group(optimizer, "max_lr", max_lr)
        self.total_size = float(step_size_up + (step_size_up if step_size_down is None else step_size_down))
        self.step_ratio = step_size_up / self.total_size
        self.mode = mode
        self.gamma = gamma
        self._scale_fn_custom = scale_fn
        self.scale_mode = scale_mode if scale_fn else "iterations" if mode == "exp_range" else "cycle"
        self.cycle_momentum = cycle_momentum
        if cycle_momentum:
            self._start_momentum(optimizer, base_momentum, max_momentum, last_epoch == -1)
            self.base_momentums = per_group(optimizer, "base_momentum", base_momentum)
            self.max_momentums = per_group(optimizer, "max_momentum", max_momentum)
        if last_epoch == -1:
            for group, rate in zip(optimizer.param_groups, base_lrs, strict=True):
                set_rate(group, rate)
        super().__init__(optimizer, last_epoch)
        self.base_lrs = base_lrs

    def scale_fn(self, x: float) -> float:
        """The height of the peak, as a share of the full range."""
        if self._scale_fn_custom is not None:
            return self._scale_fn_custom(x)
        if self.mode == "exp_range":
            return self.gamma**x
        return 0.5 ** (x - 1) if self.mode == "triangular2" else 1.0

    def get_lr(self) -> list[float]:
        finished, position = divmod(self.last_epoch / self.total_size, 1)
        peak = self.step_ratio
        height = position / peak if position <= peak else (1 - position) / (1 - peak)
        height *= self.scale_fn(int(finished) + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.cycle_momentum:
            ranges = zip(self.optimizer.param_groups, self.base_momentums, self.max_momentums, strict=False)
            for group, low, high in ranges:
                self._set_momentum(group, high - (high - low) * height)
        return [low + (high - low) * height for low, high in zip(self.base_lrs, self.max_lrs, strict=True)]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_scale_fn_custom": state_of_callable(self._scale_fn_custom)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        restore_callable(self._scale_fn_custom, state_dict["_scale_fn_custom"])
        super().load_state_dict(state_dict | {"_scale_fn_custom": self._scale_fn_custom})


class OneCycleLR(_WithMomentum):
    """Rises from `max_lr / div_factor` to `max_lr`, then falls `final_div_factor` times below its start.

    Step it after each batch, `total_steps` or `epochs * steps_per_epoch` times. The rise takes the share
    `pct_start` of those. With `three_phase`, it first falls to its start as fast as it rose.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: _PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: _PerGroup = 0.85,
        max_momentum: _PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self.total_steps = _total_steps(total_steps, epochs, steps_per_epoch)
        if not isinstance(pct_start, float) or not 0 <= pct_start <= 1:
            raise ValueError(f"pct_start must be a float in [0, 1], not {pct_start!r}")
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(f"anneal_strategy must be 'cos' or 'linear', not {anneal_strategy!r}")
        rise = pct_start * self.total_steps
        self._schedule_phases = [_phase(rise - 1, "initial_lr", "max_lr")]
        if three_phase:
            self._schedule_phases.append(_phase(2 * rise - 2, "max_lr", "initial_lr"))
        self._schedule_phases.append(
            _phase(self.total_steps - 1, self._schedule_phases[-1]["end_lr"], "min_lr")
        )
        self._anneal_func_type = anneal_strategy
        peaks = per_group(optimizer, "max_lr", max_lr)
        self.cycle_momentum = cycle_momentum
        if last_epoch == -1:
            for group, peak in zip(checked(optimizer).param_groups, peaks, strict=True):
                start = peak / div_factor
                group.update(initial_lr=start, max_lr=peak, min_lr=start / final_div_factor)
        if cycle_momentum:
            self._start_momentum(optimizer, base_momentum, max_momentum, last_epoch == -1)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        step, phases = self.last_epoch, self._schedule_phases
        if step > self.total_steps:
            raise ValueError(
                f"Tried to step {step} times, but OneCycleLR was given {self.total_steps} steps."
            )
        number = next((n for n, phase in enumerate(phases) if step <= phase["end_step"]), len(phases) - 1)
        phase, first_step = phases[number], phases[number - 1]["end_step"] if number else 0
        length = phase["end_step"] - first_step
        progress = (step - first_step) / length if length else 1.0
        left = cosine_fall(progress) if self._anneal_func_type == "cos" else 1 - progress

        def annealed(group: dict[str, Any], what: str) -> float:
            start, end = group[phase[f"start_{what}"]], group[phase[f"end_{what}"]]
            return end + (start - end) * left

        if self.cycle_momentum:
            for group in self.optimizer.param_groups:
                self._set_momentum(group, annealed(group, "momentum"))
        return [annealed(group, "lr") for group in self.optimizer.param_groups]


def _total_steps(total_steps: int | None, epochs: int | None, steps_per_epoch: int | None) -> int:
    factors = (epochs, steps_per_epoch) if total_steps is None else (total_steps,)
    whole = [each for each in factors if isinstance(each, int) and each > 0]
    if len(whole) < len(factors):
        raise ValueError(
            "OneCycleLR needs a positive integer for total_steps, or for both epochs and steps_per_epoch. "
            f"They are {total_steps!r}, {epochs!r} and {steps_per_epoch!r}."
        )
    return math.prod(whole)


def _phase(end_step: float, start: str, end: str) -> dict[str, Any]:
    """A stretch of the cycle. It names the keys under which each group holds its end points."""
    start_momentum, end_momentum = (
        "base_momentum" if lr == "max_lr" else "max_momentum" for lr in (start, end)
    )
    return {
        "end_step": end_step,
        "start_lr": start,
        "end_lr": end,
        "start_momentum": start_momentum,
        "end_momentum": end_momentum,
    }
