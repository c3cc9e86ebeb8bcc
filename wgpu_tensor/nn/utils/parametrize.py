"""Turns a module's parameter or buffer into a function of stored ones, worked out at each read."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, NoReturn, TypeVar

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
    "transfer_parametrizations_and_params",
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
def _first_originals(steps: Sequence[Any], value: Any) -> Any:
    """What to store for `value`. A step that has no inverse is passed over."""
    for step in reversed(steps):
        if hasattr(step, "right_inverse"):
            with suppress(NotImplementedError):
                value = step.right_inverse(value)
    return value


def _as_parts(inverse: Any) -> list[Tensor]:
    parts = list(inverse) if isinstance(inverse, Sequence) else [inverse]
    for part in parts:
        if not isinstance(part, Tensor):
            raise ValueError(f"right_inverse must return one or more tensors, not {type(part).__name__}")
    return parts


def _check_dtype(part: Tensor, stored: Tensor) -> None:
    if part.dtype != stored.dtype:
        raise ValueError(f"right_inverse returns {part.dtype}, where {stored.dtype} is stored")


def _check_result(before: Tensor, after: Any) -> None:
    if not isinstance(after, Tensor):
        raise ValueError(f"A parametrization must return a tensor, not {type(after).__name__}")
    if (after.shape, after.dtype) != (before.shape, before.dtype):
        raise ValueError(
            f"The parametrization turns {before.dtype} of {tuple(before.shape)} into {after.dtype} of "
            f"{tuple(after.shape)}. Pass unsafe=True if that is meant."
        )


def _register(module: Module, name: str, tensor: Tensor) -> None:
    if isinstance(tensor, Parameter):
        module.register_parameter(name, tensor)
    else:
        module.register_buffer(name, tensor)


class ParametrizationList(ModuleList):
    """Modules that apply in turn to the stored `original`, or to `original0`, `original1`..."""

    unsafe = False

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        if not modules:
            raise ValueError("ParametrizationList needs at least one module")
        super().__init__(modules)
        self.unsafe = unsafe
        inverse = _first_originals(modules, original.detach())
        parts = [part.detach() for part in _as_parts(inverse)]
        self.is_tensor = isinstance(inverse, Tensor)
        self._names = ["original"] if self.is_tensor else [f"original{at}" for at in range(len(parts))]
        for name, part in zip(self._names, parts, strict=True):
            is_trained = isinstance(original, Parameter)
            _register(self, name, Parameter(part, original.requires_grad) if is_trained else part)
        if not unsafe:
            _check_result(original, self())
        if self.is_tensor:  # keep the same object, which an optimizer may already hold
            _check_dtype(parts[0], original)
            original.data = parts[0].to(original.device)
            _register(self, "original", original)

    @property
    def ntensors(self) -> int:
        """How many originals are stored."""
        return len(self._names)

    def forward(self) -> Tensor:
        values = [getattr(self, name) for name in self._names]
        for step in self:
            values = [step(*values)]
        return values[0]

    def right_inverse(self, value: Tensor) -> None:
        """Stores originals that give `value`."""
        if not all(hasattr(step, "right_inverse") for step in self):
            raise RuntimeError("Assignment needs a right_inverse in each of the parametrizations")
        with no_grad():
            for step in reversed(list(self)):
                value = step.right_inverse(value)
        parts, stored = _as_parts(value), [getattr(self, name) for name in self._names]
        if len(parts) != len(stored):
            raise ValueError(f"right_inverse returns {len(parts)} tensors, where {len(stored)} are stored")
        for part, original in zip(parts, stored, strict=True):
            _check_dtype(part, original)
        for part, original in zip(parts, stored, strict=True):
            original.data = part.detach().to(original.device)


def _computed(name: str) -> property:
    def read(module: Module) -> Tensor:
        steps, cache = module.parametrizations[name], _cache.get()
        if cache is not None and steps not in cache:
            cache[steps] = steps()
        return steps() if cache is None else cache[steps]

    return property(read, lambda module, value: module.parametrizations[name].right_inverse(value))


def _refuse_pickle(module: Module, protocol: int) -> NoReturn:
    raise RuntimeError(f"{module._get_name()} cannot be pickled. Save its state_dict() instead.")


def _shallow_copy(module: Module) -> Module:
    twin = object.__new__(type(module))
    vars(twin).update(vars(module))
    return twin


def _deep_copy(module: Module, memo: dict[int, Any]) -> Module:
    twin = memo[id(module)] = object.__new__(type(module))
    vars(twin).update(copy.deepcopy(vars(module), memo))
    return twin


def _set_class(module: Module, plain: type) -> None:
    """A fresh subclass at each change, since copies of the module share the old one."""
    properties = {name: _computed(name) for name in getattr(module, "parametrizations", ())}
    # Pickle cannot find a class that is made here, and `copy` would go through the method that says so.
    copying = {"__copy__": _shallow_copy, "__deepcopy__": _deep_copy}
    members = {name: getattr(plain, name, default) for name, default in copying.items()}
    members |= properties | {"__reduce_ex__": _refuse_pickle}
    module.__class__ = type(f"Parametrized{plain.__name__}", (plain,), members) if properties else plain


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
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            before = getattr(module, tensor_name)
            after = parametrization(before)
            _check_result(before, after)
            _check_result(before, _first_originals([parametrization], after))
        steps = module.parametrizations[tensor_name].append(parametrization)
        steps.unsafe |= unsafe
        return module
    plain, original = (
        type_before_parametrizations(module),
        (module._parameters | module._buffers).get(tensor_name),
    )
    if original is None:
        raise ValueError(f"{module._get_name()} has no parameter or buffer {tensor_name!r}")
    steps = ParametrizationList([parametrization], original, unsafe)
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
    if steps.is_tensor:
        kept = steps.original
        if leave_parametrized:
            kept.data = steps().detach()
    else:
        kept = steps()
        kept = Parameter(kept) if kept.requires_grad else kept
    del module.parametrizations[tensor_name]
    if not module.parametrizations:
        del module.parametrizations
    _set_class(module, plain)
    _register(module, tensor_name, kept)
    return module


def transfer_parametrizations_and_params(
    from_module: Module, to_module: _Module, tensor_name: str | None = None
) -> _Module:
    """Makes `to_module` share the parametrizations and originals of one tensor, or with no name, of all."""
    if not is_parametrized(from_module):
        return to_module
    for name in list(from_module.parametrizations) if tensor_name is None else [tensor_name]:
        steps = from_module.parametrizations[name]
        if not hasattr(to_module, name):
            to_module.register_parameter(name, Parameter(getattr(from_module, name)))
        for step in steps:
            register_parametrization(to_module, name, step, unsafe=steps.unsafe)
        for original in steps._names:
            setattr(to_module.parametrizations[name], original, getattr(steps, original))
    return to_module
