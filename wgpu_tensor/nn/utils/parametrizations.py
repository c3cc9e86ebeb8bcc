"""Ready-made parametrizations."""

from __future__ import annotations

from functools import partial
from typing import Any, TypeVar

from ..._core.autograd.grad_mode import no_grad
from ..._ops.random.generator import randn
from ..._tensor import Tensor
from .. import functional as F
from ..modules.module import Module
from ._orthogonal import _Orthogonal
from ._reparametrize import lengths_of, scaled_to
from .parametrize import register_parametrization

__all__ = ["orthogonal", "spectral_norm", "weight_norm"]

_Module = TypeVar("_Module", bound=Module)
_FIRST_POWER_ITERATIONS = 15  # so that the estimate is good before any training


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


class _SpectralNorm(Module):
    """`_u` and `_v` estimate the first singular vectors. A vector needs neither."""

    def __init__(self, weight: Tensor, n_power_iterations: int, dim: int, eps: float) -> None:
        super().__init__()
        if n_power_iterations < 1:
            raise ValueError(f"n_power_iterations must be positive, not {n_power_iterations}")
        rows = weight.size(dim)
        self.n_power_iterations, self.dim, self.eps = n_power_iterations, dim % weight.ndim, eps
        if weight.ndim > 1:
            for name, size in (("_u", rows), ("_v", weight.numel() // rows)):
                self.register_buffer(name, self._unit(randn(size, device=weight.device, dtype=weight.dtype)))
            self._refine(self._matrix(weight), _FIRST_POWER_ITERATIONS)

    def _unit(self, vector: Tensor) -> Tensor:
        return F.normalize(vector, dim=0, eps=self.eps)

    def _matrix(self, weight: Tensor) -> Tensor:
        return weight.movedim(self.dim, 0).flatten(1)

    @no_grad()
    def _refine(self, matrix: Tensor, iterations: int) -> None:
        for _ in range(iterations):
            self._u.copy_(self._unit(matrix @ self._v))
            self._v.copy_(self._unit(matrix.mH @ self._u))

    def forward(self, weight: Tensor) -> Tensor:
        if weight.ndim == 1:
            return self._unit(weight)
        matrix = self._matrix(weight)
        self._refine(matrix, self.n_power_iterations if self.training else 0)
        return weight / self._u.vdot(matrix.mv(self._v))

    def right_inverse(self, weight: Tensor) -> Tensor:
        return weight


def _tensor_named(module: Module, name: str) -> Tensor:
    found = getattr(module, name, None)
    if not isinstance(found, Tensor):
        raise ValueError(f"{module._get_name()} has no parameter or buffer {name!r}")
    return found


def spectral_norm(
    module: _Module,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> _Module:
    """Divides a tensor by its largest singular value, which each read in training estimates further.

    `dim` gives the matrix's rows: by default 0, or 1 for a transposed convolution.
    """
    dim = int(getattr(module, "transposed", False)) if dim is None else dim
    norm = _SpectralNorm(_tensor_named(module, name), n_power_iterations, dim, eps)
    return register_parametrization(module, name, norm)


def orthogonal(
    module: _Module,
    name: str = "weight",
    orthogonal_map: str | None = None,
    *,
    use_trivialization: bool = True,
) -> _Module:
    """Keeps the rows or the columns of a matrix orthonormal, whichever are fewer. Leading dims are a batch.

    The map is "matrix_exp", "cayley" or "householder": by default the first for a square or complex matrix,
    and else the last. `use_trivialization` stores a square matrix `base`, from which the map sets out.
    """
    weight = _tensor_named(module, name)
    if weight.ndim < 2:
        raise ValueError(f"orthogonal needs a matrix or a batch of them, not shape {tuple(weight.shape)}")
    if orthogonal_map is None:
        is_square = weight.shape[-2] == weight.shape[-1]
        orthogonal_map = "matrix_exp" if is_square or weight.dtype.is_complex else "householder"
    mapping = _Orthogonal(weight, orthogonal_map, use_trivialization)
    return register_parametrization(module, name, mapping, unsafe=True)
