"""Adamax, NAdam and RAdam."""

from __future__ import annotations

import math

from .._core import at_each_replay, supplied
from .._core.gate import if_skipped
from .._core.mode import changed_mode
from .._tensor import Tensor
from ._elementwise import ElementwiseOptimizer, Settings, average, host_scalar, rate, setting, store, widened
from .adam import _bias_correction
from .optimizer import ParamsT


class Adamax(ElementwiseOptimizer):
    """Adam with a decaying maximum of `|grad|` in place of its root mean square."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "capturable": capturable,
        }
        super().__init__(params, defaults)

    def _descent(self, param: Tensor, grad: Tensor, group: Settings) -> Tensor:
        state, count = self._advanced_state(param, "exp_avg", "exp_inf")
        mean = average(state["exp_avg"], grad, lambda: group["betas"][0])
        decayed = widened(state["exp_inf"]) * supplied(lambda: float(group["betas"][1]))
        peak = store(state["exp_inf"], decayed.maximum(grad.abs() + setting(group, "eps")))
        return mean / peak * rate(group, lambda: 1 / _bias_correction(group, 0, count))


class NAdam(ElementwiseOptimizer):
    """Adam with Nesterov momentum, which rises toward `betas[0]` at a pace set by `momentum_decay`."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "momentum_decay": momentum_decay,
            "decoupled_weight_decay": decoupled_weight_decay,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _descent(self, param: Tensor, grad: Tensor, group: Settings) -> Tensor:
        state, count = self._advanced_state(param, "exp_avg", "exp_avg_sq")
        if "mu_product" not in state:
            state["mu_product"] = host_scalar(1.0)
        product = state["mu_product"]

        def momentum(ahead: int) -> float:
            return float(group["betas"][0]) * (
                1 - 0.96 ** ((count.value + ahead) * group["momentum_decay"]) / 2
            )

        def retreat() -> None:
            count.advance(0.0)  # to read the counter, which may have moved since this step
            if factor := momentum(0):
                with changed_mode(trace=None):
                    product.div_(factor)

        if_skipped(param, retreat)
        at_each_replay(lambda: product.mul_(momentum(0)))
        mean = average(state["exp_avg"], grad, lambda: group["betas"][0])
        square = average(state["exp_avg_sq"], grad * grad, lambda: group["betas"][1])
        of_grad = rate(group, lambda: (1 - momentum(0)) / (1 - float(product)))
        of_mean = rate(group, lambda: momentum(1) / (1 - float(product) * momentum(1)))
        spread = (square * supplied(lambda: 1 / _bias_correction(group, 1, count))).sqrt()
        return (grad * of_grad + mean * of_mean) / (spread + setting(group, "eps"))


class RAdam(ElementwiseOptimizer):
    """Adam that damps its steps while the average of squares has few samples, and ignores it at first."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "decoupled_weight_decay": decoupled_weight_decay,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)

    def _descent(self, param: Tensor, grad: Tensor, group: Settings) -> Tensor:
        state, count = self._advanced_state(param, "exp_avg", "exp_avg_sq")
        mean = average(state["exp_avg"], grad, lambda: group["betas"][0])
        square = average(state["exp_avg_sq"], grad * grad, lambda: group["betas"][1])

        def damping() -> float:
            """Zero while the average's effective number of samples is five or fewer."""
            bias = _bias_correction(group, 1, count)
            most = 2 / (1 - float(group["betas"][1])) - 1
            now = most - 2 * count.value * (1 - bias) / bias
            if now <= 5:
                return 0.0
            return math.sqrt(bias * (now - 4) * (now - 2) * most / ((most - 4) * (most - 2) * now))

        # Scalars choose between the two phases, so that a compiled step passes from one to the other.
        is_adaptive = supplied(lambda: float(damping() > 0))
        floor = supplied(lambda: float(group["eps"]) if damping() else 1.0)
        size = rate(group, lambda: (damping() or 1.0) / _bias_correction(group, 0, count))
        return mean / (square.sqrt() * is_adaptive + floor) * size
