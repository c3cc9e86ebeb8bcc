"""What all optimizers share: parameter groups, state, hooks and `state_dict`."""

from __future__ import annotations

import copy
import functools
import warnings
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, TypeAlias

from .._core import run_eagerly
from .._core.autograd.grad_mode import no_grad
from .._core.autograd.hooks import RemovableHandle, add_hook
from .._core.gate import GatedStep
from .._executors.registry import flush_all
from .._tensor import Tensor

__all__ = ["Optimizer", "ParamsT", "StateDict", "required"]

ParamsT: TypeAlias = Iterable[Tensor] | Iterable[dict[str, Any]] | Iterable[tuple[str, Tensor]]
StateDict: TypeAlias = dict[str, Any]
_Hook: TypeAlias = Callable[..., Any]


class _Required:
    def __repr__(self) -> str:
        return "<required parameter>"


# As a default, makes each group give its own value.
required = _Required()


class Optimizer:
    """The base of all optimizers. A subclass passes its default settings here, and defines `step`.

    `params` holds tensors, (name, tensor) pairs, or dicts that give "params" settings of their own.
    Those dicts become `param_groups`, with the defaults filled in.
    """

    _host_state: ClassVar[tuple[str, ...]] = ()  # the counters among a parameter's state

    def __init__(self, params: ParamsT, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError(
                "params argument given to the optimizer should be an iterable of Tensors or dicts, but got "
                "one Tensor. Put it in a list."
            )
        self.defaults = defaults
        self.state: dict[Tensor, Any] = defaultdict(dict)
        self.param_groups: list[dict[str, Any]] = []
        given: list[Any] = list(params)
        if not given:
            raise ValueError("optimizer got an empty parameter list")
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "step" in vars(cls):
            cls.step = _as_step(cls.step)  # type: ignore[method-assign]

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "state" and type(value) is dict:
            value = defaultdict(dict, value)
        super().__setattr__(name, value)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates the parameters from their gradients. Calls `closure` first, and returns its result."""
        raise NotImplementedError(f"{type(self).__name__} does not define step().")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops every parameter's gradient, or fills it with zeros."""
        for group in self.param_groups:
            for param in group["params"]:
                if set_to_none:
                    param.grad = None
                elif (grad := param.grad) is not None:
                    if grad.requires_grad:
                        grad = param.grad = grad.detach()
                    grad.zero_()

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Adds parameters. The settings that the group leaves out take this optimizer's defaults."""
        if not isinstance(param_group, dict):
            raise TypeError(f"param_group must be a dict, not {type(param_group).__name__}")
        param_group["params"], names = _tensors_and_names(param_group["params"])
        if names:
            param_group["param_names"] = names
        for key, default in self.defaults.items():
            if param_group.setdefault(key, default) is required:
                raise ValueError(f"This parameter group must give {key!r}, which has no default.")
        self._check_new_group(param_group)
        self.param_groups.append(param_group)

    def _check_new_group(self, group: dict[str, Any]) -> None:
        params = group["params"]
        if not self.defaults.get("differentiable") and not all(p.is_leaf or p.retains_grad for p in params):
            raise ValueError("can't optimize a non-leaf Tensor: backward() does not fill its .grad")
        if self.param_groups and ("param_names" in group) != ("param_names" in self.param_groups[0]):
            raise ValueError(
                "all optimizer param groups should be with/without names. cannot add param group "
                f"{'with' if 'param_names' in group else 'without'} names to the optimizer"
            )
        identities = set(map(id, params))
        if len(identities) < len(params):
            message = "This is a parameter group with duplicate parameters, so some are updated twice a step."
            warnings.warn(message, UserWarning, stacklevel=4)
        if any(id(param) in identities for param in self._params()):
            raise ValueError("some parameters appear in more than one parameter group")

    def _params(self) -> list[Tensor]:
        return [param for group in self.param_groups for param in group["params"]]

    def _supplies_settings(self) -> bool:
        """Whether a replay of `step` reads the groups' numbers again."""
        return False

    def state_dict(self) -> StateDict:
        """The state and the settings, with each parameter replaced by its position. The state is shared."""
        for hook in self._hooks("before state_dict"):
            hook(self)
        positions: dict[int, int] = {}
        for position, param in enumerate(self._params()):
            positions.setdefault(id(param), position)
        state = {
            positions[id(key)] if isinstance(key, Tensor) else key: value for key, value in self.state.items()
        }
        groups = [
            {key: value for key, value in group.items() if key != "params"}
            | {"params": [positions[id(param)] for param in group["params"]]}
            for group in self.param_groups
        ]
        return self._filtered("after state_dict", {"state": state, "param_groups": groups})

    def load_state_dict(self, state_dict: StateDict) -> None:
        """Copies in what `state_dict` returned. Each tensor takes its parameter's device and dtype."""
        state_dict = self._filtered("before load", dict(state_dict))
        saved_groups = state_dict["param_groups"]
        if len(saved_groups) != len(self.param_groups):
            raise ValueError(
                f"loaded state dict has a different number of parameter groups: {len(saved_groups)}, "
                f"where the optimizer has {len(self.param_groups)}"
            )
        params: dict[Any, Tensor] = {}
        groups = []
        for number, (own, saved) in enumerate(zip(self.param_groups, saved_groups, strict=True)):
            if len(saved["params"]) != len(own["params"]):
                raise ValueError(
                    f"loaded state dict doesn't match the size of optimizer's group {number}: "
                    f"{len(saved['params'])} parameters, where the optimizer has {len(own['params'])}"
                )
            params.update(zip(saved["params"], own["params"], strict=True))
            names = {"param_names": own["param_names"]} if "param_names" in own else {}
            groups.append(self.defaults | names | copy.deepcopy(saved) | {"params": own["params"]})
        state = {}
        with no_grad():
            for key, value in state_dict["state"].items():
                if key in params:
                    state[params[key]] = self._copied_for(params[key], value)
                else:
                    state[key] = value
        self.__setstate__({"state": state, "param_groups": groups})
        for hook in self._hooks("after load"):
            hook(self)

    def _copied_for(self, param: Tensor, value: Any, key: Any = None) -> Any:
        if isinstance(value, dict):
            return {name: self._copied_for(param, each, name) for name, each in value.items()}
        if type(value) in (list, tuple):
            return type(value)(self._copied_for(param, each) for each in value)
        if not isinstance(value, Tensor):
            return value
        if key == "step" or key in self._host_state:
            return value.clone()
        return value.to(
            device=param.device, dtype=param.dtype if param.is_floating_point() else None, copy=True
        )

    def __getstate__(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name != "_hook_tables"}
        return own | {"state": dict(own["state"])} if type(own.get("state")) is defaultdict else own

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value)

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for number, group in enumerate(self.param_groups):
            lines += [""] * bool(number) + [f"Parameter Group {number}"]
            lines += [f"    {key}: {group[key]}" for key in sorted(group) if key != "params"]
        return "\n".join([*lines, ")"])

    def register_step_pre_hook(self, hook: _Hook) -> RemovableHandle:
        """Calls `hook(optimizer, args, kwargs)` before each step. It may return new `(args, kwargs)`."""
        return self._register("before step", hook)

    def register_step_post_hook(self, hook: _Hook) -> RemovableHandle:
        """Calls `hook(optimizer, args, kwargs)` after each step."""
        return self._register("after step", hook)

    def register_state_dict_pre_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """Calls `hook(optimizer)` at the start of `state_dict`."""
        return self._register("before state_dict", hook, prepend)

    def register_state_dict_post_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """Calls `hook(optimizer, state_dict)` at the end of `state_dict`. It may return another dict."""
        return self._register("after state_dict", hook, prepend)

    def register_load_state_dict_pre_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """Calls `hook(optimizer, state_dict)` before loading. It may return another dict."""
        return self._register("before load", hook, prepend)

    def register_load_state_dict_post_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """Calls `hook(optimizer)` after loading."""
        return self._register("after load", hook, prepend)

    def _register(self, event: str, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        # Made on demand, since optimizers that wrap another often skip `__init__`.
        tables = vars(self).setdefault("_hook_tables", {})
        return add_hook(tables.setdefault(event, OrderedDict()), hook, prepend)

    def _hooks(self, event: str) -> list[_Hook]:
        return list(vars(self).get("_hook_tables", {}).get(event, {}).values())

    def _filtered(self, event: str, state_dict: StateDict) -> StateDict:
        for hook in self._hooks(event):
            replacement = hook(self, state_dict)
            state_dict = state_dict if replacement is None else replacement
        return state_dict


def _as_step(update: Callable[..., Any]) -> Callable[..., Any]:
    """Runs the hooks around a subclass's `step`, and starts its work on the device."""

    @functools.wraps(update)
    def step(*args: Any, **kwargs: Any) -> Any:
        optimizer = args[0]
        if type(optimizer).step is not step:  # reached through `super()`
            return update(*args, **kwargs)
        before, after = optimizer._hooks("before step"), optimizer._hooks("after step")
        if before or after:
            run_eagerly("steps an optimizer that has step hooks")
        for hook in before:
            if (replacement := hook(optimizer, args, kwargs)) is not None:
                args, kwargs = replacement

        def update_and_start() -> Any:
            loss = update(*args, **kwargs)
            flush_all()  # within the step, so that it is rolled back if this raises
            return loss

        loss = GatedStep(_parameters_and_state(optimizer)).run(update_and_start)
        for hook in after:
            hook(optimizer, args, kwargs)
        flush_all()
        return loss

    return step


def _tensors_and_names(given: Any) -> tuple[list[Tensor], list[str]]:
    if isinstance(given, set | frozenset):
        raise TypeError(
            "Pass the parameters in a list. A set's order varies, and saved state goes by position."
        )
    items = [given] if isinstance(given, Tensor) else list(given)
    names = [item[0] for item in items if isinstance(item, tuple)]
    if 0 < len(names) < len(items):
        raise ValueError("all optimizer params should be with/without names. Some param names are missing")
    params = [item[1] for item in items] if names else items
    for param in params:
        if not isinstance(param, Tensor):
            raise TypeError(f"optimizer can only optimize Tensors, but was given a {type(param).__name__}")
    return params, names


def _parameters_and_state(optimizer: Optimizer) -> list[Tensor]:
    # An optimizer that wraps another may have neither.
    tensors = [param for group in getattr(optimizer, "param_groups", ()) for param in group["params"]]
    for state in getattr(optimizer, "state", {}).values():
        values = state.values() if isinstance(state, dict) else (state,)
        tensors += [each for each in values if isinstance(each, Tensor)]
    return tensors
