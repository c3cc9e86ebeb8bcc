"""Norms that keep no running statistics."""

from __future__ import annotations

from collections.abc import Sequence

from ..._executors.registry import DeviceLike
from ..._graph.dtypes import dtype
from ..._tensor import Tensor
from .. import functional as F
from .. import init
from ..functional._shared import Sizes
from ._base import Stateless, describe, new_parameter, settings
from .module import Module

__all__ = ["GroupNorm", "LayerNorm", "LocalResponseNorm", "RMSNorm"]


def _as_shape(sizes: Sizes) -> tuple[int, ...]:
    return tuple(sizes) if isinstance(sizes, Sequence) else (sizes,)


class _Affine(Module):
    """Owns the `weight` and `bias` that follow a norm, which start as the identity."""

    def _add_parameters(
        self, shape: Sequence[int], device: DeviceLike, dtype: dtype | None, **wanted: bool
    ) -> None:
        for name, present in wanted.items():
            self.register_parameter(
                name, new_parameter(*shape, device=device, dtype=dtype) if present else None
            )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Sets the weight to 1 and the bias to 0, where the layer has them."""
        for name, value in (("weight", 1), ("bias", 0)):
            if (parameter := getattr(self, name, None)) is not None:
                init.constant_(parameter, value)


class LayerNorm(_Affine):
    """Standardizes over the last dims, which have `normalized_shape`, then scales and shifts."""

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: dtype | None = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = shape = _as_shape(normalized_shape)
        self.eps = eps
        self.elementwise_affine = elementwise_affine
        self._add_parameters(
            shape, device, dtype, weight=elementwise_affine, bias=elementwise_affine and bias
        )

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return describe(self, self.normalized_shape, "eps", "elementwise_affine", "bias")


class RMSNorm(_Affine):
    """Divides by the root mean square over the last dims, which have `normalized_shape`, then scales."""

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: DeviceLike = None,
        dtype: dtype | None = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = _as_shape(normalized_shape)
        self.eps = eps
        self.elementwise_affine = elementwise_affine
        self._add_parameters(self.normalized_shape, device, dtype, weight=elementwise_affine)

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)

    def extra_repr(self) -> str:
        return describe(self, self.normalized_shape, "eps", "elementwise_affine")


class GroupNorm(_Affine):
    """Standardizes each group of channels of each sample, then scales and shifts each channel."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: DeviceLike = None,
        dtype: dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if num_channels % num_groups:
            raise ValueError(f"GroupNorm: {num_channels} channels do not divide into {num_groups} groups")
        self.num_groups = num_groups
        self.num_channels = num_channels
        self.eps = eps
        self.affine = affine
        self._add_parameters([num_channels], device, dtype, weight=affine, bias=affine and bias)

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return describe(self, self.num_groups, self.num_channels, "eps", "affine", "bias")


@settings
class LocalResponseNorm(Stateless):
    """Damps each channel by the energy of `size` neighbouring ones."""

    size: int
    alpha: float = 1e-4
    beta: float = 0.75
    k: float = 1.0

    def forward(self, input: Tensor) -> Tensor:
        return F.local_response_norm(input, self.size, self.alpha, self.beta, self.k)

    def extra_repr(self) -> str:
        return describe(self, self.size, "alpha", "beta", "k")
