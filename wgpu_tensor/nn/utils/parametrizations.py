"""Ready-made parametrizations."""

from __future__ import annotations

from functools import partial
from typing import Any, TypeVar

from ..._tensor import Tensor
from ..modules.module import Module
from ._reparametrize import lengths_of, scaled_to
from .parametrize import register_parametrization

__all__ = ["weight_norm"]

_Module = TypeVar("_Module", bound=Module)


class _WeightNorm(Module):
    def __init__(self, dim: int | None) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, lengths: Tensor, directions: Tensor) -> Tensor:
        return scaled_to(lengths, directions, self.dim)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return lengths_of(weight, self.dim).to(weight.dtype), weight


def _rename_older_keys(name: str, module: Module, state: dict[str, Any], prefix: str, *rest: Any) -> None:
    for number, suffix in enumerate(("_g", "_v")):
        if prefix + name + suffix in state:
            state[f"{prefix}parametrizations.{name}.original{number}"] = state.pop(prefix + name + suffix)


def weight_norm(module: _Module, name: str = "weight", dim: int | None = 0) -> _Module:
    """Splits a parameter into lengths along `dim` and directions. It loads `utils.weight_norm`'s keys too."""
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module.register_load_state_dict_pre_hook(partial(_rename_older_keys, name))
    return module
