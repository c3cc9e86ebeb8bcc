"""Loss scaling."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._core import run_eagerly, supplied
from .._core.autograd.grad_mode import no_grad
from .._graph import dtypes
from .._graph.device import device as _device
from .._tensor import Tensor
from ..optim.optimizer import Optimizer

__all__ = ["GradScaler"]

_LARGEST_SCALE = float(np.finfo(np.float32).max)


class GradScaler:
    """Multiplies the loss so that float16 gradients do not underflow, and skips steps where they overflow.

    The scale shrinks by `backoff_factor` after an overflow, and grows by `growth_factor` after
    `growth_interval` steps without one. `step` reads one flag from the device, so `compile` cannot replay it.

        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    """

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        _device(device)
        if enabled and not (growth_factor > 1 and backoff_factor < 1):
            raise AssertionError(
                f"Expected growth_factor > 1 > backoff_factor, not {growth_factor} and {backoff_factor}"
            )
        self._enabled = enabled
        self._scale = float(init_scale)
        self._growth_factor = growth_factor
        self._backoff_factor = backoff_factor
        self._growth_interval = growth_interval
        self._growth_tracker = 0
        # Since the last update, by each optimizer's id.
        self._all_finite: dict[int, list[Tensor] | bool] = {}
        self._stepped: set[int] = set()

    def scale(self, outputs: Any) -> Any:
        """A tensor, or each of several, times the scale."""
        if not self._enabled:
            return outputs
        if isinstance(outputs, Tensor):
            is_half_loss = outputs.ndim == 0 and dtypes.is_half(outputs.dtype)
            return (outputs.float() if is_half_loss else outputs) * supplied(lambda: self._scale)
        if isinstance(outputs, str) or not isinstance(outputs, Iterable):
            raise ValueError(f"scale() takes a tensor or several, not {type(outputs).__name__}")
        scaled = map(self.scale, outputs)
        return type(outputs)(scaled) if isinstance(outputs, list | tuple) else scaled

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divides the gradients by the scale now rather than in `step`, as clipping needs."""
        if not self._enabled:
            return
        if id(optimizer) in self._all_finite:
            earlier = "step" if id(optimizer) in self._stepped else "unscale_"
            raise RuntimeError(
                f"unscale_() came after {earlier}() for this optimizer, with no update() between."
            )
        grads = [p.grad for group in optimizer.param_groups for p in group["params"] if p.grad is not None]
        if any(grad.dtype is dtypes.float16 for grad in grads):
            raise ValueError(
                "Attempting to unscale FP16 gradients. Keep the parameters in float32 and use autocast."
            )
        run_eagerly("uses GradScaler, which decides in Python whether to step")
        inverse = 1 / self._scale if self._scale else float("inf")
        flags: dict[_device, Tensor] = {}
        with no_grad():
            for grad in grads:
                finite = grad.mul_(inverse).isfinite().all()
                flags[grad.device] = flags[grad.device] & finite if grad.device in flags else finite
        self._all_finite[id(optimizer)] = list(flags.values())

    def _is_finite(self, key: int) -> bool:
        flags = self._all_finite[key]
        finite = self._all_finite[key] = flags if isinstance(flags, bool) else all(flags)
        return finite

    def step(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        """Unscales the gradients, and calls `optimizer.step` unless one is infinite or NaN."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if "closure" in kwargs or any(map(callable, args)):
            raise RuntimeError("GradScaler.step cannot take a closure, whose gradients it could not check.")
        key = id(optimizer)
        if key in self._stepped:
            raise RuntimeError("step() has already been called for this optimizer since the last update().")
        if key not in self._all_finite:
            self.unscale_(optimizer)
        if self._all_finite[key] == []:
            del self._all_finite[key]
            raise AssertionError("None of the optimizer's parameters has a gradient. Call backward() first.")
        self._stepped.add(key)
        return optimizer.step(*args, **kwargs) if self._is_finite(key) else None

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """Adjusts the scale, or sets it. Call it once an iteration, after every `step`."""
        if not self._enabled:
            return
        run_eagerly("uses GradScaler, which updates its scale in Python")
        if new_scale is not None:
            self._scale = float(new_scale)
        elif not self._all_finite:
            raise AssertionError("update() needs a step() or unscale_() before it.")
        elif all(map(self._is_finite, self._all_finite)):
            self._growth_tracker += 1
            if self._growth_tracker >= self._growth_interval:
                self._growth_tracker = 0
                if self._scale * self._growth_factor <= _LARGEST_SCALE:
                    self._scale *= self._growth_factor
        else:
            self._scale *= self._backoff_factor
            self._growth_tracker = 0
        self._all_finite.clear()
        self._stepped.clear()

    def is_enabled(self) -> bool:
        """Whether this scales at all. A disabled scaler only passes `step` on."""
        return self._enabled

    def get_scale(self) -> float:
        """What the next loss is multiplied by; 1 if the scaler is disabled."""
        return self._scale if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        """What the scale is multiplied by after `growth_interval` steps without an overflow."""
        return self._growth_factor

    def set_growth_factor(self, new_factor: float) -> None:
        """Changes `growth_factor` for later updates."""
        self._growth_factor = new_factor

    def get_backoff_factor(self) -> float:
        """What the scale is multiplied by after an overflow."""
        return self._backoff_factor

    def set_backoff_factor(self, new_factor: float) -> None:
        """Changes `backoff_factor` for later updates."""
        self._backoff_factor = new_factor

    def get_growth_interval(self) -> int:
        """How many steps in a row must not overflow before the scale grows."""
        return self._growth_interval

    def set_growth_interval(self, new_interval: int) -> None:
        """Changes `growth_interval` for later updates."""
        self._growth_interval = new_interval

    def state_dict(self) -> dict[str, Any]:
        """The scale and the settings; empty if the scaler is disabled."""
        if not self._enabled:
            return {}
        return {
            "scale": self._scale,
            "growth_factor": self._growth_factor,
            "backoff_factor": self._backoff_factor,
            "growth_interval": self._growth_interval,
            "_growth_tracker": self._growth_tracker,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Takes up where `state_dict` was saved."""
        if not self._enabled:
            return
        if not state_dict:
            raise RuntimeError("This state is empty: it was saved by a disabled GradScaler.")
        self._scale = float(state_dict["scale"])
        self._growth_factor = state_dict["growth_factor"]
        self._backoff_factor = state_dict["backoff_factor"]
        self._growth_interval = state_dict["growth_interval"]
        self._growth_tracker = state_dict["_growth_tracker"]
