"""Limited-memory BFGS."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from .._core.autograd.grad_mode import enable_grad, no_grad
from .._ops.base import creation
from .._ops.shape import join
from .._tensor import Tensor
from ._elementwise import State, check_settings, store, widened
from ._line_search import Point, strong_wolfe
from .optimizer import Optimizer, ParamsT

__all__ = ["LBFGS"]

_LEAST_CURVATURE = 1e-10


class LBFGS(Optimizer):
    """A quasi-Newton method that remembers `history_size` steps. It takes one parameter group.

    One `step(closure)` runs up to `max_iter` iterations. `line_search_fn` is None or "strong_wolfe".
    It branches on the loss, so it reads from the device as it goes, and `compile` cannot replay it.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
        }
        check_settings(defaults)
        super().__init__(params, defaults)
        if len(self.param_groups) > 1:
            raise ValueError(f"LBFGS takes one parameter group, not {len(self.param_groups)}")

    @no_grad()
    def step(self, closure: Callable[[], Any]) -> Any:  # type: ignore[override]
        """`closure` clears the gradients, calls `backward` and returns the loss. Returns its first result."""
        (group,) = self.param_groups
        if group["line_search_fn"] not in (None, "strong_wolfe"):
            raise RuntimeError(
                f"line_search_fn must be None or 'strong_wolfe', not {group['line_search_fn']!r}"
            )
        state = self.state[group["params"][0]]
        state.setdefault("func_evals", 0)
        state.setdefault("n_iter", 0)
        last_evaluation = state["func_evals"] + group["max_eval"]

        def evaluate() -> tuple[Any, Tensor]:
            state["func_evals"] += 1
            with enable_grad():
                loss = closure()
            return loss, self._flat_grad()

        first_loss, grad = evaluate()
        loss = _number(first_loss)
        if _largest(grad) <= group["tolerance_grad"]:
            return first_loss
        for iteration in range(1, group["max_iter"] + 1):
            direction = _next_direction(state, grad, group["history_size"])
            measures = direction.dot(grad), direction.abs().amax(), grad.abs().sum()
            slope, reach, total_grad = join.stack(measures).tolist()
            # With no curvature known yet, the first step is kept short.
            distance = float(group["lr"]) / (max(1.0, total_grad) if state["n_iter"] == 1 else 1.0)
            state.update(d=direction, t=distance, prev_flat_grad=grad, prev_loss=loss)
            if slope > -group["tolerance_change"]:
                break

            if group["line_search_fn"] is None:
                self._move(self._values(), direction, distance)
                if iteration == group["max_iter"]:
                    break  # the next call begins by evaluating here
                result, grad = evaluate()
                loss = _number(result)
            else:
                retries = last_evaluation - state["func_evals"]
                start = Point(0.0, loss, slope, grad)
                distance, loss, _, grad = self._search(evaluate, start, direction, distance, reach, retries)
                state["t"] = distance

            if (
                state["func_evals"] >= last_evaluation
                or reach * distance <= group["tolerance_change"]
                or abs(loss - state["prev_loss"]) < group["tolerance_change"]
                or _largest(grad) <= group["tolerance_grad"]
            ):
                break
        return first_loss

    def _search(
        self,
        evaluate: Callable[[], tuple[Any, Tensor]],
        start: Point,
        direction: Tensor,
        distance: float,
        reach: float,
        retries: int,
    ) -> Point:
        """Moves to the best point found along `direction`, whose largest element is `reach`."""
        origin = [value.clone() for value in self._values()]

        def probe(distance: float) -> Point:
            self._move(origin, direction, distance)
            loss, grad = evaluate()
            slope = grad.dot(direction)
            return Point(distance, _number(loss), float(slope), grad)

        found = strong_wolfe(probe, start, distance, 1e-9 / reach if reach else math.inf, retries)
        self._move(origin, direction, found.distance)
        return found

    def _values(self) -> list[Tensor]:
        return [widened(param) for param in self._params()]

    def _flat_grad(self) -> Tensor:
        grads = [creation.zeros_like(param) if param.grad is None else param.grad for param in self._params()]
        return join.cat([widened(grad).reshape(-1) for grad in grads])

    def _move(self, origin: list[Tensor], direction: Tensor, distance: float) -> None:
        pieces = direction.split([value.numel() for value in origin])
        for param, value, piece in zip(self._params(), origin, pieces, strict=True):
            store(param, value + piece.view(value.shape) * distance)


def _number(loss: Any) -> float:
    if loss is None:
        raise TypeError("The closure given to LBFGS.step must return the loss.")
    return float(loss)


def _largest(vector: Tensor) -> float:
    return float(vector.abs().amax())


def _next_direction(state: State, grad: Tensor, history_size: int) -> Tensor:
    """Learns from the last step, then multiplies `-grad` by the estimate of the inverse Hessian."""
    state["n_iter"] += 1
    if state["n_iter"] == 1:
        state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1)
        return -grad

    # PyTorch's names for the changes of the gradient, the steps, and the inverses of their products.
    history = state["old_dirs"], state["old_stps"], state["ro"]
    change, step = grad - state["prev_flat_grad"], state["d"] * state["t"]
    curvature = change.dot(step)
    if float(curvature) > _LEAST_CURVATURE:
        for column, newest in zip(history, (change, step, 1 / curvature), strict=True):
            column.append(newest)
            del column[: max(0, len(column) - history_size)]
        state["H_diag"] = curvature / change.dot(change)

    pairs = list(zip(*history, strict=True))
    direction, weights = -grad, []
    for change, step, inverse in reversed(pairs):
        weights.append(step.dot(direction) * inverse)
        direction = direction - change * weights[-1]
    direction = direction * state["H_diag"]
    for change, step, inverse in pairs:
        direction = direction + step * (weights.pop() - change.dot(direction) * inverse)
    return direction
