"""Muon."""

from __future__ import annotations

import math

from .._core import supplied
from .._ops.base import creation
from .._tensor import Tensor
from ._elementwise import ElementwiseOptimizer, Settings, average, rate, setting, store, widened
from .optimizer import ParamsT


class Muon(ElementwiseOptimizer):
    """Momentum for matrices, whose step is made nearly orthogonal by `ns_steps` Newton-Schulz iterations.

    The iterations run in bfloat16. `adjust_lr_fn` scales the step by the matrix's shape: "original" by
    `sqrt(max(1, rows / columns))`, and "match_rms_adamw" by `0.2 * sqrt(max(rows, columns))`.
    Weight decay is decoupled, as in AdamW.
    """

    _traced_settings = ("eps", "ns_coefficients", "ns_steps")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        if adjust_lr_fn not in (None, "original", "match_rms_adamw"):
            raise ValueError(
                f"Adjust learning rate function {adjust_lr_fn} is not supported. "
                "adjust_lr_fn is 'original' or 'match_rms_adamw'."
            )
        defaults = {
            "lr": lr,
            "weight_decay": weight_decay,
            "momentum": momentum,
            "nesterov": nesterov,
            "ns_coefficients": ns_coefficients,
            "eps": eps,
            "ns_steps": ns_steps,
            "adjust_lr_fn": adjust_lr_fn,
        }
        super().__init__(params, defaults)

    def _check_new_group(self, group: Settings) -> None:
        super()._check_new_group(group)
        for param in group["params"]:
            if param.ndim != 2:
                raise ValueError(
                    f"Muon only supports 2D parameters, not one of shape {tuple(param.shape)}. "
                    "Give the others to another optimizer, such as AdamW."
                )

    def _update(self, param: Tensor, grad: Tensor, group: Settings) -> None:
        if param.dtype.is_complex:
            raise RuntimeError("Muon does not support complex parameters")
        if len(group["ns_coefficients"]) != 3 or group["ns_steps"] >= 100:
            raise ValueError(
                "Muon needs three ns_coefficients and fewer than 100 ns_steps, "
                f"not {group['ns_coefficients']} and {group['ns_steps']}"
            )
        state, grad = self.state[param], widened(grad)
        if "momentum_buffer" not in state:
            state["momentum_buffer"] = creation.zeros_like(param)
        direction = average(state["momentum_buffer"], grad, lambda: group["momentum"])
        if group["nesterov"]:
            fresh = supplied(lambda: 1 - float(group["momentum"]))
            direction = direction * setting(group, "momentum") + grad * fresh
        value = widened(param) * rate(group, lambda: -float(group["weight_decay"]), plus=1.0)
        size = rate(group, lambda: _shape_factor(group["adjust_lr_fn"], *param.shape))
        store(param, value - _orthogonalized(direction, group).to(value.dtype) * size)


def _shape_factor(rule: str | None, rows: int, columns: int) -> float:
    if rule == "match_rms_adamw":
        return 0.2 * math.sqrt(max(rows, columns))
    return math.sqrt(max(1, rows / columns)) if rule in (None, "original") else 1.0


def _orthogonalized(matrix: Tensor, group: Settings) -> Tensor:
    """Pushes each singular value toward 1, by repeating `s = linear * s + cubic * s^3 + quintic * s^5`."""
    if matrix.shape[0] > matrix.shape[1]:  # the wide form has the smaller Gram matrix
        return _orthogonalized(matrix.T, group).T
    linear, cubic, quintic = group["ns_coefficients"]
    x = matrix.bfloat16()
    x = x / x.norm().clamp(min=group["eps"])
    for _ in range(group["ns_steps"]):
        gram = x @ x.T
        x = _addmm(x, _addmm(gram, gram, gram, cubic, quintic), x, linear, 1.0)
    return x


def _addmm(input: Tensor, left: Tensor, right: Tensor, beta: float, alpha: float) -> Tensor:
    """Rounds to bfloat16 once. The two terms nearly cancel, which would magnify a rounding of the product."""
    return input.float().addmm(left.float(), right.float(), beta=beta, alpha=alpha).bfloat16()
