"""Adadelta."""

from __future__ import annotations

from .._tensor import Tensor
from ._elementwise import ElementwiseOptimizer, Settings, average, rate, setting, widened
from .optimizer import ParamsT

__all__ = ["Adadelta"]


class Adadelta(ElementwiseOptimizer):
    """Scales the gradient by the root mean square of earlier steps, over that of the gradients.

    Both averages decay at the rate `rho`.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        if not 0 <= rho <= 1:
            raise ValueError(f"Invalid rho value: {rho}. It must be in [0, 1].")
        defaults = {
            "lr": lr,
            "rho": rho,
            "eps": eps,
            "weight_decay": weight_decay,
            "maximize": maximize,
            "capturable": capturable,
            "foreach": foreach,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _descent(self, param: Tensor, grad: Tensor, group: Settings) -> Tensor:
        state, _ = self._advanced_state(param, "square_avg", "acc_delta")
        eps = setting(group, "eps")
        square = average(state["square_avg"], grad * grad, lambda: group["rho"])
        delta = ((widened(state["acc_delta"]) + eps) / (square + eps)).sqrt() * grad
        updated = average(state["acc_delta"], delta * delta, lambda: group["rho"])
        # `updated` is never negative. The false dependency fuses its update into the parameter's kernel.
        return delta.masked_fill(updated < 0, 0.0) * rate(group)
