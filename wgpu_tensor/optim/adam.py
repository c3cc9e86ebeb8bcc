"""Adam and AdamW."""

from __future__ import annotations

import math
from typing import Any

from .._core import supplied
from .._tensor import Tensor
from ._elementwise import ElementwiseOptimizer, Settings, StepCount, average, rate, store, widened
from .optimizer import ParamsT

__all__ = ["Adam", "AdamW"]


class Adam(ElementwiseOptimizer):
    """`param -= lr * m / (sqrt(v) + eps)`, for the unbiased running averages of `grad` and of its square.

    `betas` are the averages' decay rates. With `amsgrad`, `v` is the largest so far.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float | Tensor, float | Tensor] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": tuple(betas),
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "differentiable": differentiable,
            "fused": fused,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, defaults)

    def _descent(self, param: Tensor, grad: Tensor, group: Settings) -> Tensor:
        largest = ("max_exp_avg_sq",) if group["amsgrad"] else ()
        state, count = self._advanced_state(param, "exp_avg", "exp_avg_sq", *largest)
        mean = average(state["exp_avg"], grad, lambda: group["betas"][0])
        square = average(state["exp_avg_sq"], grad * grad, lambda: group["betas"][1])
        if largest:
            square = store(state["max_exp_avg_sq"], widened(state["max_exp_avg_sq"]).maximum(square))

        # Both corrections go into the scalars, which saves two operations on tensors.
        eps = supplied(lambda: float(group["eps"]) * math.sqrt(_bias_correction(group, 1, count)))
        size = rate(
            group, lambda: math.sqrt(_bias_correction(group, 1, count)) / _bias_correction(group, 0, count)
        )
        return mean / (square.sqrt() + eps) * size


class AdamW(Adam):
    """Adam whose weight decay shrinks the parameter by `lr * weight_decay`, and stays out of the averages."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float | Tensor, float | Tensor] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            foreach=foreach,
            maximize=maximize,
            capturable=capturable,
            differentiable=differentiable,
            fused=fused,
            decoupled_weight_decay=True,
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:  # they may have been saved by Adam
            group["decoupled_weight_decay"] = True


def _bias_correction(group: Settings, which: int, count: StepCount) -> float:
    """`1 - beta ** step`, for the first or second beta."""
    return 1 - float(group["betas"][which]) ** count.value
