"""Weight and spectral norm, which compute a module's weight from other parameters before each call."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeVar

from ..._core import widened
from ..._core.autograd.grad_mode import no_grad
from ..._ops.random.generator import randn
from ..._tensor import Tensor
from .. import functional as F
from ..modules.module import Module
from ..parameter import Parameter, is_lazy

_Module = TypeVar("_Module", bound=Module)


def set_computed(module: Module, name: str, value: Tensor) -> None:
    """Gives the module an attribute that a hook works out from its parameters."""
    if not value.is_leaf:
        # `Tensor.__deepcopy__` refuses a result with a history. Without it, the values are copied as by
        # pickle, which is enough: the copy's own hook replaces them before they are used.
        vars(value)["__deepcopy__"] = None
    setattr(module, name, value)


@dataclass
class _Recomputed:
    """A forward pre-hook that owns the attribute `name`."""

    name: str

    def weight(self, module: Module, training: bool) -> Tensor:
        raise NotImplementedError

    def __call__(self, module: Module, args: Any) -> None:
        set_computed(module, self.name, self.weight(module, module.training))

    def install(self, module: _Module, first_value: Tensor) -> _Module:
        delattr(module, self.name)
        set_computed(module, self.name, first_value)
        module.register_forward_pre_hook(self)
        return module

    @classmethod
    def parameter(cls, module: Module, name: str) -> Parameter:
        """The parameter that a new hook is to replace."""
        if any(isinstance(hook, cls) and hook.name == name for hook in module._forward_pre_hooks.functions()):
            raise RuntimeError(f"{name!r} of {module._get_name()} has this norm already")
        found = module.get_parameter(name)
        if is_lazy(found):
            raise ValueError(f"{name!r} has no shape yet. Call the module once before you normalize it.")
        return found

    @classmethod
    def uninstall(cls, module: _Module, name: str, *suffixes: str) -> _Module:
        for key, hook in module._forward_pre_hooks.items():
            if isinstance(hook.function, cls) and hook.function.name == name:
                setattr(module, name, Parameter(hook.function.weight(module, False).detach()))
                del module._forward_pre_hooks[key]
                for suffix in suffixes:
                    delattr(module, name + suffix)
                return module
        raise ValueError(f"{name!r} of {module._get_name()} has no such norm to remove")


def lengths_of(weight: Tensor, dim: int | None) -> Tensor:
    if dim is None or dim == -1:  # PyTorch takes -1 to mean the whole tensor as well
        return widened(weight).norm()
    others = [each for each in range(weight.ndim) if each != dim % weight.ndim]
    return widened(weight).norm(2, others, keepdim=True) if others else weight.abs()


def scaled_to(lengths: Tensor, directions: Tensor, dim: int | None) -> Tensor:
    return (directions * (lengths / lengths_of(directions, dim))).to(directions.dtype)


@dataclass
class _WeightNorm(_Recomputed):
    dim: int | None

    def weight(self, module: Module, training: bool) -> Tensor:
        return scaled_to(getattr(module, self.name + "_g"), getattr(module, self.name + "_v"), self.dim)


def weight_norm(module: _Module, name: str = "weight", dim: int | None = 0) -> _Module:
    """Splits a parameter into a length `name_g` for each slice along `dim`, and a direction `name_v`."""
    hook, weight = _WeightNorm(name, dim), _WeightNorm.parameter(module, name).detach()
    module.register_parameter(name + "_g", Parameter(lengths_of(weight, dim).to(weight.dtype)))
    module.register_parameter(name + "_v", Parameter(weight))
    return hook.install(module, hook.weight(module, False))


def remove_weight_norm(module: _Module, name: str = "weight") -> _Module:
    """Undoes `weight_norm`, keeping the present weight."""
    return _WeightNorm.uninstall(module, name, "_g", "_v")


@dataclass
class _SpectralNorm(_Recomputed):
    dim: int
    iterations: int
    eps: float

    def weight(self, module: Module, training: bool) -> Tensor:
        weight, u, v = (getattr(module, self.name + suffix) for suffix in ("_orig", "_u", "_v"))
        matrix = weight.movedim(self.dim, 0).reshape(len(u), len(v))
        with no_grad():
            for _ in range(self.iterations if training else 0):
                v.copy_(F.normalize(u @ matrix, dim=0, eps=self.eps))
                u.copy_(F.normalize(matrix @ v, dim=0, eps=self.eps))
        return weight / (u @ matrix @ v)


def spectral_norm(
    module: _Module,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> _Module:
    """Divides a parameter by its largest singular value, which each call in training estimates further."""
    if n_power_iterations < 1:
        raise ValueError(f"n_power_iterations must be positive, not {n_power_iterations}")
    weight = _SpectralNorm.parameter(module, name)
    dim = int(getattr(module, "transposed", False)) if dim is None else dim
    module.register_parameter(name + "_orig", weight)
    for suffix, size in (("_u", weight.shape[dim]), ("_v", weight.numel() // weight.shape[dim])):
        start = randn(size, device=weight.device, dtype=weight.dtype)
        module.register_buffer(name + suffix, F.normalize(start, dim=0, eps=eps))
    # Until the first call the attribute shares the parameter's storage, so that `nn.init` reaches it.
    return _SpectralNorm(name, dim, n_power_iterations, eps).install(module, weight.detach())


def remove_spectral_norm(module: _Module, name: str = "weight") -> _Module:
    """Undoes `spectral_norm`, keeping the present normalized weight."""
    return _SpectralNorm.uninstall(module, name, "_orig", "_u", "_v")
