"""Turns a module's parameter or buffer into a function of stored ones, worked out at each read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from ..._core.autograd.grad_mode import no_grad
from ..._tensor import Tensor
from ..modules.container import ModuleDict, ModuleList
from ..modules.module import Module
from ..parameter import Parameter

__all__ = [
    "ParametrizationList",
    "cached",
    "is_parametrized",
    "register_parametrization",
    "remove_parametrizations",
    "type_before_parametrizations",
]

_Module = TypeVar("_Module", bound=Module)
_cache: ContextVar[dict[Module, Tensor] | None] = ContextVar("wgpu_tensor_parametrized", default=None)


@contextmanager
def cached() -> Iterator[None]:
    """Within this, each parametrized tensor is worked out once."""
    outer = _cache.get()
    token = _cache.set({} if outer is None else outer)
    try:
        yield
    finally:
        _cache.reset(token)


@no_grad()
def _inverted(steps: Sequence[Any], value: Any) -> list[Tensor]:
    for step in reversed(steps):
        value = step.right_inverse(value) if hasattr(step, "right_inverse") else value
    return [value] if isinstance(value, Tensor) else list(value)


class ParametrizationList(ModuleList):
    """Modules that apply in turn to the stored `original`, or to `original0`, `original1`..."""

    def __init__(self, modules: Sequence[Module], original: Tensor) -> None:
        super().__init__(modules)
        parts = _inverted(modules, original.detach())
        self.is_tensor = len(parts) == 1
        self._names = ["original"] if self.is_tensor else [f"original{at}" for at in range(len(parts))]
        if self.is_tensor:
            original.data = parts[0]  # the same object, which an optimizer may already hold
            parts = [original]
        elif isinstance(original, Parameter):
            parts = [Parameter(part, original.requires_grad) for part in parts]
        for name, part in zip(self._names, parts, strict=True):
            if isinstance(part, Parameter):
                self.register_parameter(name, part)
            else:
                self.register_buffer(name, part)

    def forward(self) -> Tensor:
        values = [getattr(self, name) for name in self._names]
        for step in self:
            values = [step(*values)]
        return values[0]

    def right_inverse(self, value: Tensor) -> None:
        """Stores originals that give `value`."""
        if not all(hasattr(step, "right_inverse") for step in self):
            raise RuntimeError("Assignment needs a right_inverse in each of the parametrizations")
        for name, part in zip(self._names, _inverted(list(self), value), strict=True):
            getattr(self, name).data.copy_(part.detach())


def _computed(name: str) -> property:
    def read(module: Module) -> Tensor:
        steps, cache = module.parametrizations[name], _cache.get()
        if cache is not None and steps not in cache:
            cache[steps] = steps()
        return steps() if cache is None else cache[steps]

    return property(read, lambda module, value: module.parametrizations[name].right_inverse(value))


def _set_class(module: Module, plain: type) -> None:
    """A fresh subclass at each change, since copies of the module share the old one."""
    properties = {name: _computed(name) for name in getattr(module, "parametrizations", ())}
    module.__class__ = type(f"Parametrized{plain.__name__}", (plain,), properties) if properties else plain


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether that tensor of the module has a parametrization, or with no name, whether any has."""
    found = getattr(module, "parametrizations", None)
    return isinstance(found, ModuleDict) and (bool(found) if tensor_name is None else tensor_name in found)


def type_before_parametrizations(module: Module) -> type:
    """The class that a module had before any of its tensors was parametrized."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


def register_parametrization(
    module: _Module, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> _Module:
    """From now on, reading the tensor gives `parametrization` of it. Only `unsafe` may reshape it."""
    plain, before = type_before_parametrizations(module), getattr(module, tensor_name, None)
    is_known = is_parametrized(module, tensor_name)
    if not isinstance(before, Tensor) or not (
        is_known or tensor_name in module._parameters | module._buffers
    ):
        raise ValueError(f"{module._get_name()} has no parameter or buffer {tensor_name!r}")
    parametrization.train(module.training)
    if not unsafe:
        after = parametrization(*_inverted([parametrization], before.detach().clone()))
        if (after.shape, after.dtype) != (before.shape, before.dtype):
            raise ValueError(
                f"The parametrization turns {before.dtype} of {tuple(before.shape)} into {after.dtype} of "
                f"{tuple(after.shape)}. Pass unsafe=True if that is meant."
            )
    if is_known:
        module.parametrizations[tensor_name].append(parametrization)
        return module
    steps = ParametrizationList([parametrization], before)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        module.add_module("parametrizations", ModuleDict())
    module.parametrizations[tensor_name] = steps
    _set_class(module, plain)
    return module


def remove_parametrizations(module: _Module, tensor_name: str, leave_parametrized: bool = True) -> _Module:
    """Makes the tensor an ordinary one again, with its present value or else with the stored one."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{tensor_name!r} of {module._get_name()} has no parametrization")
    plain, steps = type_before_parametrizations(module), module.parametrizations[tensor_name]
    if not (steps.is_tensor or leave_parametrized):
        raise ValueError("leave_parametrized=False needs a parametrization of a single tensor")
    kept = steps.original if steps.is_tensor else steps.original0
    if leave_parametrized:
        kept.data = steps().detach()
    del module.parametrizations[tensor_name]
    if not module.parametrizations:
        del module.parametrizations
    _set_class(module, plain)
    if isinstance(kept, Parameter):
        module.register_parameter(tensor_name, kept)
    else:
        module.register_buffer(tensor_name, kept)
    return module
