"""Stochastic gradient descent."""

from __future__ import annotations

from .._core import supplied
from .._core.gate import if_skipped
from .._ops.base import creation
from .._tensor import Tensor
from ._elementwise import ElementwiseOptimizer, Settings, rate, setting, store, widened
from .optimizer import ParamsT

__all__ = ["SGD"]


class SGD(ElementwiseOptimizer):
    """`param -= lr * v`, where `v = momentum * v + (1 - dampening) * grad` starts as the first gradient.

    With `nesterov`, the step follows `grad + momentum * v`.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float | Tensor = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        if nesterov and (momentum <= 0 or dampening != 0):
            raise ValueError(f"nesterov needs momentum > 0 and dampening = 0, not {momentum} and {dampening}")
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
            "maximize": maximize,
            "foreach": foreach,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)

    def _descent(self, param: Tensor, grad: Tensor, group: Settings) -> Tensor:
        if not group["momentum"]:
            return grad * rate(group)
        state, momentum = self.state[param], setting(group, "momentum")
        if state.get("momentum_buffer") is None:
            state["momentum_buffer"] = creation.zeros_like(param)  # stays zero if the step is skipped
            if group["dampening"]:  # only then does a first step differ from one that starts at zero
                if_skipped(param, lambda: state.update(momentum_buffer=None))
            velocity = grad
        else:
            undamped = supplied(lambda: 1 - float(group["dampening"]))
            velocity = widened(state["momentum_buffer"]) * momentum + grad * undamped
        velocity = store(state["momentum_buffer"], velocity)
        return (grad + velocity * momentum if group["nesterov"] else velocity) * rate(group)
