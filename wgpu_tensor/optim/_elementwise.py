"""The step of every optimizer that updates each element by itself, and the frame of Muon's.

Two things make a step cheap. The new parameter is computed from the updated state tensors, so all the
updates fuse into one kernel. And each hyperparameter is a supplied scalar, one that a replay reads
again, so that a compiled step follows a schedule.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, TypeAlias

from .._capture.optimizer_step import run_or_replay
from .._core import Storage, at_each_replay, supplied
from .._core.autograd.grad_mode import enable_grad, set_grad_enabled
from .._core.gate import if_skipped
from .._core.mode import changed_mode
from .._graph import dtypes
from .._graph.transactions import enlist
from .._ops.base import creation
from .._ops.shape.reinterpreting import view_as_complex, view_as_real
from .._tensor import Tensor
from .optimizer import Optimizer, ParamsT

Settings: TypeAlias = dict[str, Any]
State: TypeAlias = dict[str, Any]

_PACKAGE = f"{__name__.partition('.')[0]}."
# Whether these are zero decides which operations a step runs.
_SWITCHES = (
    "amsgrad",
    "centered",
    "differentiable",
    "maximize",
    "momentum",
    "nesterov",
    "weight_decay",
    "decoupled_weight_decay",
)
_NOT_NEGATIVE = {
    "lr": "learning rate",
    "eps": "epsilon value",
    **{
        key: f"{key} value"
        for key in (
            "alpha",
            "initial_accumulator_value",
            "lr_decay",
            "momentum",
            "momentum_decay",
            "weight_decay",
        )
    },
}


class ElementwiseOptimizer(Optimizer):
    _host_state = ("step", "mu_product")
    _traced_settings: ClassVar[tuple[str, ...]] = ()  # not supplied, so a change needs a new trace

    def __init__(self, params: ParamsT, defaults: Settings) -> None:
        check_settings(defaults)
        super().__init__(params, defaults)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates each parameter that has a gradient. Calls `closure` first, and returns its result."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        is_ours = type(self).__module__.startswith(_PACKAGE)
        if is_ours and not any(group.get("differentiable") for group in self.param_groups):
            run_or_replay(
                self, self._update_all, lambda: _structure(self.param_groups, self._traced_settings)
            )
        else:
            self._update_all()
        return loss

    def _update_all(self) -> None:
        for group in self.param_groups:
            with set_grad_enabled(group.get("differentiable", False)):
                for param in group["params"]:
                    if (grad := param.grad) is not None:
                        self._update(param, grad, group)

    def _update(self, param: Tensor, grad: Tensor, group: Settings) -> None:
        value, grad = widened(param), widened(grad)
        if group["maximize"]:
            grad = -grad
        if group["weight_decay"] and group.get("decoupled_weight_decay"):
            value = value * rate(group, lambda: -float(group["weight_decay"]), plus=1.0)
        elif group["weight_decay"]:
            grad = grad + value * setting(group, "weight_decay")
        store(param, value - self._descent(param, grad, group))

    def _descent(self, param: Tensor, grad: Tensor, group: Settings) -> Tensor:
        """Updates the parameter's state, and returns what to subtract from the parameter."""
        raise NotImplementedError

    def _supplies_settings(self) -> bool:
        return type(self).step is ElementwiseOptimizer.step

    def _supplied_state(self) -> dict[str, tuple[Callable[[], Any], list[Tensor]]]:
        """For `compile`: all that a step depends on in the groups, whose numbers a replay reads again."""
        if not self._supplies_settings():
            return {}
        tensors = [each for group in self.param_groups for each in (*group["params"], *group.values())]
        summary = partial(_structure, self.param_groups, self._traced_settings)
        return {"param_groups": (summary, [each for each in tensors if isinstance(each, Tensor)])}

    def _advanced_state(self, param: Tensor, *zeroed: str) -> tuple[State, StepCount]:
        """The parameter's state, with one more step counted. What it lacks of `zeroed` starts at zero."""
        state = self.state[param]
        counter = state.get("step", 0)
        if not isinstance(counter, Tensor) or not counter.is_cpu:  # new, or set by a script
            state["step"] = host_scalar(float(counter))
        for key in zeroed:
            if key not in state:
                state[key] = creation.zeros_like(param)
        count = StepCount(state["step"])
        if_skipped(param, count.retreat)
        at_each_replay(count.advance)
        return state, count

    def __setstate__(self, state: dict[str, Any]) -> None:
        for param, own in state.get("state", {}).items():
            for key, value in own.items():
                if key in self._host_state:
                    own[key] = host_scalar(float(value))
                elif isinstance(value, Tensor) and isinstance(param, Tensor) and value.shape != param.shape:
                    raise ValueError(
                        f"The loaded {key!r} has shape {tuple(value.shape)}, but its parameter has "
                        f"{tuple(param.shape)}. It was saved for other parameters, or another order."
                    )
        super().__setstate__(state)


def _structure(groups: list[Settings], traced: tuple[str, ...]) -> list[Any]:
    return [
        (
            id(group),
            list(map(id, group["params"])),
            [bool(group.get(key)) for key in _SWITCHES],
            [repr(group[key]) for key in traced],
            {key: id(value) for key, value in group.items() if isinstance(value, Tensor)},
        )
        for group in groups
    ]


def host_scalar(value: float) -> Tensor:
    """A counter. It stays on the CPU, where reading it costs no round trip."""
    of = dtypes.float64 if dtypes.default() is dtypes.float64 else dtypes.float32
    with changed_mode(trace=None):
        return creation.tensor(value, dtype=of, device="cpu")


class StepCount:
    """The number of a parameter's step in progress, from 1."""

    __slots__ = ("_counter", "value")
    value: float

    def __init__(self, counter: Tensor) -> None:
        self._counter = counter

    def retreat(self) -> None:
        self.advance(-1.0)

    def advance(self, steps: float = 1.0) -> None:
        # Straight on the storage: going through `add_` would double the cost of a compiled step.
        self.value = Storage.of(self._counter).add_on_host(self._counter._offset, steps)


def check_settings(settings: Settings) -> None:
    for key, value in settings.items():
        for each in value if key == "betas" else (value,):
            if isinstance(each, Tensor) and each.numel() != 1:
                raise ValueError(f"Tensor {key} must be 1-element, but has shape {tuple(each.shape)}")
            if isinstance(each, Tensor) and each.requires_grad and key != "lr":
                raise NotImplementedError(f"Of an optimizer's settings only lr can require grad, not {key}.")
        if key in _NOT_NEGATIVE and not float(value) >= 0:
            raise ValueError(f"Invalid {_NOT_NEGATIVE[key]}: {value}. It must be 0 or more.")
    if "betas" in settings:
        if len(settings["betas"]) != 2:
            raise ValueError(f"betas must be a pair, not {settings['betas']}")
        if len({isinstance(beta, Tensor) for beta in settings["betas"]}) > 1:
            raise ValueError("betas must be either both floats or both Tensors")
        for index, beta in enumerate(settings["betas"]):
            if not 0 <= float(beta) < 1:
                raise ValueError(f"Invalid beta parameter at index {index}: {beta}. It must be in [0, 1).")


def widened(tensor: Tensor) -> Tensor:
    """A tensor as the update rules see it: half types as float32, and complex numbers as pairs."""
    if tensor.dtype is dtypes.float32:
        return tensor
    if tensor.dtype.is_complex:
        return view_as_real(tensor)
    return tensor.float() if dtypes.is_half(tensor.dtype) else tensor


def store(tensor: Tensor, value: Tensor) -> Tensor:
    """Undoes `widened` into `tensor`. Go on with the result, which keeps this write in the same kernel."""
    enlist(tensor._cell)
    return widened(tensor.copy_(view_as_complex(value) if tensor.dtype.is_complex else value))


def average(tensor: Tensor, sample: Tensor, decay: Callable[[], Any]) -> Tensor:
    """Moves a running average toward `sample`, keeping the share `decay()` of the old value."""
    kept, taken = supplied(lambda: float(decay())), supplied(lambda: 1 - float(decay()))
    return store(tensor, widened(tensor) * kept + sample * taken)


def setting(group: Settings, key: str) -> Any:
    return supplied(lambda: float(group[key]))


def rate(group: Settings, factor: Callable[[], float] = lambda: 1.0, plus: float = 0.0) -> Any:
    """The operand `lr * factor() + plus`."""
    lr = group["lr"]
    if isinstance(lr, Tensor) and (lr._executor.is_lazy or lr.requires_grad):
        return lr.reshape(()) * supplied(factor) + plus
    return supplied(lambda: float(group["lr"]) * factor() + plus)
