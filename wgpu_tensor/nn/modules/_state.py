"""Saves and loads a module's state. `Module` binds these functions as its methods."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ..._core.autograd.grad_mode import no_grad
from ..._tensor import Tensor
from ..parameter import Parameter, is_lazy

if TYPE_CHECKING:
    from .module import Module

_EXTRA_STATE = "_extra_state"


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not (self.missing_keys or self.unexpected_keys):
            return "<All keys matched successfully>"
        return f"IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"


def _own_state(module: Module) -> dict[str, Tensor]:
    return {
        name: tensor
        for name, tensor in (*module._parameters.items(), *module._buffers.items())
        if tensor is not None and name not in module._non_persistent_buffers_set
    }


def materialize(tensor: Any, shape: tuple[int, ...]) -> None:
    """A float64 tensor that stands in for a GPU's stays one, so that `.float()` takes it back there."""
    tensor.materialize(shape, (tensor._executor.instead_of or tensor._executor).device)


def _overrides(module: Module, method: str) -> bool:
    return sum(method in vars(base) for base in type(module).__mro__) > 1


def state_dict(
    self: Module, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
) -> dict[str, Any]:
    """The parameters and persistent buffers by dotted name. They share the module's storage."""
    if destination is None:
        destination = OrderedDict()
        vars(destination)["_metadata"] = OrderedDict()
    metadata = {"version": self._version}
    getattr(destination, "_metadata", {})[prefix[:-1]] = metadata
    for hook in self._state_dict_pre_hooks.functions():
        hook(self, prefix, keep_vars)
    self._save_to_state_dict(destination, prefix, keep_vars)
    for name, child in self._modules.items():
        if child is not None:
            child.state_dict(destination=destination, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
    for hook in self._state_dict_hooks.functions():
        if hook(self, destination, prefix, metadata) is not None:
            raise RuntimeError("A state_dict post-hook must change the dict in place and return None")
    return destination


def save_own_state(self: Module, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
    for name, tensor in _own_state(self).items():
        destination[prefix + name] = tensor if keep_vars or is_lazy(tensor) else tensor.detach()
    if _overrides(self, "get_extra_state"):
        destination[prefix + _EXTRA_STATE] = self.get_extra_state()


def load_state_dict(
    self: Module, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
) -> IncompatibleKeys:
    """Copies `state_dict` into the module, or with `assign` makes its tensors the module's own.

    Returns the missing and the unexpected keys; with `strict`, any of either is a RuntimeError.
    """
    if not isinstance(state_dict, Mapping):
        raise TypeError(
            f"load_state_dict takes a mapping from names to tensors, not {type(state_dict).__name__}"
        )
    saved_metadata = getattr(state_dict, "_metadata", {})
    report = IncompatibleKeys([], [])
    errors: list[str] = []

    def load(module: Module, state: dict[str, Any], prefix: str) -> None:
        metadata = {**saved_metadata.get(prefix[:-1], {}), "assign_to_params_buffers": assign}
        module._load_from_state_dict(state, prefix, metadata, True, *report, errors)
        for name, child in module._modules.items():
            if child is not None:
                start = f"{prefix}{name}."
                load(child, {key: value for key, value in state.items() if key.startswith(start)}, start)
        for hook in module._load_state_dict_post_hooks.functions():
            hook(module, report)

    load(self, dict(state_dict), "")
    for kind, keys in (("Unexpected", report.unexpected_keys), ("Missing", report.missing_keys)):
        if strict and keys:
            errors.insert(0, f"{kind} key(s) in state_dict: {', '.join(map(repr, keys))}")
    if errors:
        raise RuntimeError("\n\t".join([f"Cannot load the state_dict into {self._get_name()}:", *errors]))
    return report


def load_own_state(
    self: Module,
    state_dict: dict[str, Any],
    prefix: str,
    local_metadata: dict[str, Any],
    strict: bool,
    missing_keys: list[str],
    unexpected_keys: list[str],
    error_msgs: list[str],
) -> None:
    for hook in self._load_state_dict_pre_hooks.functions():
        hook(self, state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs)
    expected = [*_own_state(self), *([_EXTRA_STATE] if _overrides(self, "set_extra_state") else [])]
    assign = local_metadata.get("assign_to_params_buffers", False)
    for name in expected:
        key = prefix + name
        if key not in state_dict:
            missing_keys += [key] if strict else []
        elif name == _EXTRA_STATE:
            self.set_extra_state(state_dict[key])
        elif problem := _load_tensor(self, name, state_dict[key], assign):
            error_msgs.append(problem.format(key=key))
    for key in state_dict:
        if strict and key.startswith(prefix):
            head, dot, _ = key.removeprefix(prefix).partition(".")
            if head not in (self._modules if dot else expected):
                unexpected_keys.append(key)


def _load_tensor(module: Module, name: str, value: object, assign: bool) -> str | None:
    """Loads one tensor, or says what is wrong with `value`."""
    own = getattr(module, name)
    if not isinstance(value, Tensor):
        return f"{{key}} should be a wgpu_tensor.Tensor, not {type(value).__module__}.{type(value).__name__}"
    if is_lazy(own) and not is_lazy(value):
        materialize(own, value.shape)
    if value.shape != own.shape:
        return f"size mismatch for {{key}}: {tuple(value.shape)} was saved, {tuple(own.shape)} is needed"
    if not assign:
        if own.is_meta and not value.is_meta:
            warnings.warn(
                f"Copying into the meta tensor {name!r} has no effect. Pass assign=True.", stacklevel=2
            )
        with no_grad():
            own.copy_(value)
    elif not isinstance(own, Parameter):
        setattr(module, name, value)
    elif isinstance(value, Parameter):
        setattr(module, name, value.requires_grad_(own.requires_grad))
    else:
        setattr(module, name, Parameter(value, own.requires_grad))
    return None
