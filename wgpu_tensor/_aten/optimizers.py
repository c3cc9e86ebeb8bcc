"""Fused optimizer steps, which come to one kernel for each parameter, and the ops of `GradScaler`."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import wgpu_tensor as ours

from .._core import widened
from .._graph.node import Node
from .._tensor import Tensor
from .table import implements

Tensors = Sequence[Tensor]


def is_host_counter(tensor: Tensor) -> bool:
    """Whether it is a float32 scalar of a GPU's whose value still waits on the host."""
    node = tensor._cell.node
    return (
        isinstance(node.data, np.ndarray)
        and tensor._executor.is_lazy
        and node.size == tensor.numel() == 1
        and node.dtype is ours.float32
    )


def set_on_host(counter: Tensor, value: float) -> None:
    with counter._executor.cell_lock:
        counter._cell.point_at(Node.holding(np.array([value], np.float32), ours.float32, 1))


def _step_numbers(counters: Tensors, found_inf: Tensor | None) -> Sequence[Any]:
    """PyTorch has a counter on the device for each parameter, which would cost kernels of its own.

    So they are read back once, and counted on the host from then on. Where a step may be skipped, only
    the device knows their values.
    """
    if found_inf is not None:
        return counters
    unknown = [each for each in counters if each._executor.is_lazy and not is_host_counter(each)]
    if any(each.dtype is not ours.float32 or each._cell.node.size != 1 for each in unknown):
        return counters
    if unknown:
        values = ours.stack([each.reshape(()) for each in unknown]).tolist()
        for counter, value in zip(unknown, values, strict=True):
            set_on_host(counter, value)
    return [each._cell.node.data.item(0 if each._executor.is_lazy else each._offset) for each in counters]


class _Step:
    """What the optimizers share: the gradient's scale and sign, and a step that is skipped."""

    def __init__(self, maximize: bool, grad_scale: Tensor | None, found_inf: Tensor | None) -> None:
        self._maximize = maximize
        self._scale = None if grad_scale is None else grad_scale.reshape(())
        self._found_inf = None if found_inf is None else found_inf.reshape(())

    def store(self, target: Tensor, value: Tensor) -> Tensor:
        """Go on with the result, which keeps this write in the same kernel."""
        if self._found_inf is not None:
            value = ours.where(self._found_inf == 1, target, value)
        return widened(target.copy_(value))

    def gradients(self, grads: Tensors) -> Iterator[Tensor]:
        for grad in grads:
            g = widened(grad) if self._scale is None else self.store(grad, widened(grad) / self._scale)
            yield -g if self._maximize else g


def _bias_correction(beta: float, step: Any) -> Any:
    if isinstance(step, Tensor):
        return -(step * (math.log(beta) if beta else -math.inf)).expm1()
    return 1 - beta**step


def _adam(
    is_decoupled: bool,
    params: Tensors,
    grads: Tensors,
    means: Tensors,
    squares: Tensors,
    largest: Tensors,
    counters: Tensors,
    *,
    lr: Any,
    beta1: float,
    beta2: float,
    weight_decay: float,
    eps: float,
    amsgrad: bool,
    maximize: bool,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
) -> None:
    step, numbers = _Step(maximize, grad_scale, found_inf), _step_numbers(counters, found_inf)
    for at, g in enumerate(step.gradients(grads)):
        value = widened(params[at])
        if weight_decay and is_decoupled:
            value = value * (1 - lr * weight_decay)
        elif weight_decay:
            g = g + value * weight_decay
        root = _bias_correction(beta2, numbers[at]) ** 0.5
        size = lr * root / _bias_correction(beta1, numbers[at])
        mean = step.store(means[at], widened(means[at]) * beta1 + g * (1 - beta1))
        square = step.store(squares[at], widened(squares[at]) * beta2 + g * g * (1 - beta2))
        if amsgrad:
            square = step.store(largest[at], square.maximum(largest[at]))
        step.store(params[at], value - mean / (square.sqrt() + eps * root) * size)


implements("_fused_adam_")(functools.partial(_adam, False))
implements("_fused_adamw_")(functools.partial(_adam, True))


@implements("_fused_sgd_")
def _sgd(
    params: Tensors,
    grads: Tensors,
    velocities: Tensors,
    *,
    weight_decay: float,
    momentum: float,
    lr: Any,
    dampening: float,
    nesterov: bool,
    maximize: bool,
    is_first_step: bool,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
) -> None:
    step = _Step(maximize, grad_scale, found_inf)
    for at, g in enumerate(step.gradients(grads)):
        value = widened(params[at])
        if weight_decay:
            g = g + value * weight_decay
        if velocities:
            if is_first_step:  # they hold no values yet, and would keep those if this step were skipped
                velocities[at].zero_()
            velocity = g if is_first_step else widened(velocities[at]) * momentum + g * (1 - dampening)
            velocity = step.store(velocities[at], velocity)
            g = g + velocity * momentum if nesterov else velocity
        step.store(params[at], value - g * lr)


@implements("_fused_adagrad_")
def _adagrad(
    params: Tensors,
    grads: Tensors,
    totals: Tensors,
    counters: Tensors,
    *,
    lr: Any,
    lr_decay: float,
    weight_decay: float,
    eps: float,
    maximize: bool,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
) -> None:
    step, numbers = _Step(maximize, grad_scale, found_inf), _step_numbers(counters, found_inf)
    for at, g in enumerate(step.gradients(grads)):
        value = widened(params[at])
        if weight_decay:
            g = g + value * weight_decay
        total = step.store(totals[at], widened(totals[at]) + g * g)
        step.store(params[at], value - g / (total.sqrt() + eps) * (lr / (1 + (numbers[at] - 1) * lr_decay)))


@implements("_amp_foreach_non_finite_check_and_unscale_")
def _unscale_(grads: Tensors, found_inf: Tensor, inverse_scale: Tensor) -> None:
    for grad in grads:
        found_inf.copy_(ours.where(grad.isfinite().all(), found_inf, 1))
        grad.copy_(widened(grad) * inverse_scale.reshape(()))


@implements("_amp_update_scale_")
def _update_scale_(
    scale: Tensor, streak: Tensor, found_inf: Tensor, growth: float, backoff: float, interval: int
) -> None:
    failed, longer, grown = found_inf.reshape(()) != 0, streak + 1, scale * growth
    is_due = longer == interval
    scale.copy_(ours.where(failed, scale * backoff, ours.where(is_due & grown.isfinite(), grown, scale)))
    streak.copy_(ours.where(failed | is_due, 0, longer))
