"""RMSprop."""

from __future__ import annotations

from .._tensor import Tensor
from ._elementwise import ElementwiseOptimizer, Settings, average, rate, setting, store, widened
from .optimizer import ParamsT

__all__ = ["RMSprop"]


class RMSprop(ElementwiseOptimizer):
    """`param -= lr * grad / (sqrt(v) + eps)`, where `v` averages `grad ** 2` with decay rate `alpha`.

    With `centered`, `v` is the gradient's variance. `momentum` applies to the quotient.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "alpha": alpha,
            "eps": eps,
            "centered": centered,
            "weight_decay": weight_decay,
            "capturable": capturable,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _descent(self, param: Tensor, grad: Tensor, group: Settings) -> Tensor:
        optional = {"momentum_buffer": group["momentum"], "grad_avg": group["centered"]}
        state, _ = self._advanced_state(param, "square_avg", *(key for key, used in optional.items() if used))
        square = average(state["square_avg"], grad * grad, lambda: group["alpha"])
        if group["centered"]:
            mean = average(state["grad_avg"], grad, lambda: group["alpha"])
            square = square - mean * mean
        direction = grad / (square.sqrt() + setting(group, "eps"))
        if group["momentum"]:
            velocity = state["momentum_buffer"]
            direction = store(velocity, widened(velocity) * setting(group, "momentum") + direction)
        return direction * rate(group)
