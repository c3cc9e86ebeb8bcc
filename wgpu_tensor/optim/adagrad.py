"""Adagrad."""

from __future__ import annotations

from typing import Any

from .._ops.base import creation
from .._tensor import Tensor
from ._elementwise import ElementwiseOptimizer, Settings, host_scalar, rate, setting, store, widened
from .optimizer import ParamsT

__all__ = ["Adagrad"]


class Adagrad(ElementwiseOptimizer):
    """`param -= lr * grad / (sqrt(s) + eps)`, where `s` sums `grad ** 2` over all steps.

    After `n` steps, `lr` is divided by `1 + n * lr_decay`.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "lr_decay": lr_decay,
            "eps": eps,
            "weight_decay": weight_decay,
            "initial_accumulator_value": initial_accumulator_value,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)
        for param in self._params():
            self._start(param)

    def _start(self, param: Tensor) -> None:
        start: Any = self.defaults["initial_accumulator_value"]
        total = creation.full_like(param, complex(start, start) if param.dtype.is_complex else start)
        self.state[param].update(step=host_scalar(0.0), sum=total)

    def _descent(self, param: Tensor, grad: Tensor, group: Settings) -> Tensor:
        if not self.state[param]:
            self._start(param)
        state, count = self._advanced_state(param)
        total = store(state["sum"], widened(state["sum"]) + grad * grad)
        size = rate(group, lambda: 1 / (1 + (count.value - 1) * group["lr_decay"]))
        return grad / (total.sqrt() + setting(group, "eps")) * size
