"""Pools as layers. The classes of one family differ only in the function that they call."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field
from typing import Any, ClassVar

from ..._tensor import Tensor
from .. import functional as F
from ..functional._adaptive_pooling import OutputSize
from ..functional._shared import Sizes
from ._base import Stateless, describe, settings

# fmt: off
__all__ = [
    "AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AdaptiveAvgPool3d", "AdaptiveMaxPool1d", "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d", "AvgPool1d", "AvgPool2d", "AvgPool3d", "FractionalMaxPool2d", "FractionalMaxPool3d",
    "LPPool1d", "LPPool2d", "LPPool3d", "MaxPool1d", "MaxPool2d", "MaxPool3d", "MaxUnpool1d", "MaxUnpool2d",
    "MaxUnpool3d",
]
# fmt: on


class _Pool(Stateless):
    _pool: ClassVar[staticmethod[..., Any]]


@settings
class _SlidingPool(_Pool):
    kernel_size: Sizes
    stride: Sizes | None = None
    padding: Sizes = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.stride is None:
            self.stride = self.kernel_size


@settings
class _MaxPoolNd(_SlidingPool):
    dilation: Sizes = 1
    return_indices: bool = False
    ceil_mode: bool = False

    def forward(self, input: Tensor) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return self._pool(input, *window, self.ceil_mode, self.return_indices)


class MaxPool1d(_MaxPoolNd):
    """The largest element of each window of ([N,] C, L)."""

    _pool = staticmethod(F.max_pool1d)


class MaxPool2d(_MaxPoolNd):
    """The largest element of each window of ([N,] C, H, W)."""

    _pool = staticmethod(F.max_pool2d)


class MaxPool3d(_MaxPoolNd):
    """The largest element of each window of ([N,] C, D, H, W)."""

    _pool = staticmethod(F.max_pool3d)


class _MaxUnpoolNd(_SlidingPool):
    def forward(self, input: Tensor, indices: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        return self._pool(input, indices, self.kernel_size, self.stride, self.padding, output_size)


class MaxUnpool1d(_MaxUnpoolNd):
    """Puts the maxima of ([N,] C, L) back where a pool found them."""

    _pool = staticmethod(F.max_unpool1d)


class MaxUnpool2d(_MaxUnpoolNd):
    """Puts the maxima of ([N,] C, H, W) back where a pool found them."""

    _pool = staticmethod(F.max_unpool2d)


class MaxUnpool3d(_MaxUnpoolNd):
    """Puts the maxima of ([N,] C, D, H, W) back where a pool found them."""

    _pool = staticmethod(F.max_unpool3d)


@settings
class _AvgPoolNd(_SlidingPool):
    ceil_mode: bool = False
    count_include_pad: bool = True
    divisor_override: int | None = None

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding
        return self._pool(input, *window, self.ceil_mode, self.count_include_pad, self.divisor_override)

    def extra_repr(self) -> str:
        return describe(self, "kernel_size", "stride", "padding", ceil_mode=False)


class AvgPool1d(_AvgPoolNd):
    """The mean of each window of ([N,] C, L)."""

    _pool = staticmethod(F.avg_pool1d)


class AvgPool2d(_AvgPoolNd):
    """The mean of each window of ([N,] C, H, W)."""

    _pool = staticmethod(F.avg_pool2d)


class AvgPool3d(_AvgPoolNd):
    """The mean of each window of ([N,] C, D, H, W)."""

    _pool = staticmethod(F.avg_pool3d)


@settings
class _LPPoolNd(_Pool):
    norm_type: float
    kernel_size: Sizes
    stride: Sizes | None = None
    ceil_mode: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return self._pool(input, self.norm_type, self.kernel_size, self.stride, self.ceil_mode)


class LPPool1d(_LPPoolNd):
    """The p-norm of each window of ([N,] C, L)."""

    _pool = staticmethod(F.lp_pool1d)


class LPPool2d(_LPPoolNd):
    """The p-norm of each window of ([N,] C, H, W)."""

    _pool = staticmethod(F.lp_pool2d)


class LPPool3d(_LPPoolNd):
    """The p-norm of each window of ([N,] C, D, H, W)."""

    _pool = staticmethod(F.lp_pool3d)


@settings
class _AdaptiveAvgPoolNd(_Pool):
    output_size: OutputSize

    def forward(self, input: Tensor) -> Tensor:
        return self._pool(input, self.output_size)


class AdaptiveAvgPool1d(_AdaptiveAvgPoolNd):
    """Averages ([N,] C, L) down to `output_size`."""

    _pool = staticmethod(F.adaptive_avg_pool1d)


class AdaptiveAvgPool2d(_AdaptiveAvgPoolNd):
    """Averages ([N,] C, H, W) down to `output_size`."""

    _pool = staticmethod(F.adaptive_avg_pool2d)


class AdaptiveAvgPool3d(_AdaptiveAvgPoolNd):
    """Averages ([N,] C, D, H, W) down to `output_size`."""

    _pool = staticmethod(F.adaptive_avg_pool3d)


@settings
class _AdaptiveMaxPoolNd(_Pool):
    output_size: OutputSize
    return_indices: bool = False

    def forward(self, input: Tensor) -> Any:
        return self._pool(input, self.output_size, self.return_indices)


class AdaptiveMaxPool1d(_AdaptiveMaxPoolNd):
    """Takes maxima of ([N,] C, L) down to `output_size`."""

    _pool = staticmethod(F.adaptive_max_pool1d)


class AdaptiveMaxPool2d(_AdaptiveMaxPoolNd):
    """Takes maxima of ([N,] C, H, W) down to `output_size`."""

    _pool = staticmethod(F.adaptive_max_pool2d)


class AdaptiveMaxPool3d(_AdaptiveMaxPoolNd):
    """Takes maxima of ([N,] C, D, H, W) down to `output_size`."""

    _pool = staticmethod(F.adaptive_max_pool3d)


@settings
class _FractionalMaxPoolNd(_Pool):
    kernel_size: Sizes
    output_size: Sizes | None = None
    output_ratio: float | Sequence[float] | None = None
    return_indices: bool = False
    _random_samples: Tensor | None = field(
        default_factory=lambda: None
    )  # a class default would hide the buffer

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.output_size is None) == (self.output_ratio is None):
            raise ValueError(f"{self._get_name()} takes either output_size or output_ratio")
        self.register_buffer("_random_samples", vars(self).pop("_random_samples"))

    def forward(self, input: Tensor) -> Any:
        sizes = self.kernel_size, self.output_size, self.output_ratio
        return self._pool(input, *sizes, self.return_indices, self._random_samples)

    def extra_repr(self) -> str:
        return describe(self, "kernel_size", output_size=None, output_ratio=None)


class FractionalMaxPool2d(_FractionalMaxPoolNd):
    """Max pooling of ([N,] C, H, W) with randomly uneven strides."""

    _pool = staticmethod(F.fractional_max_pool2d)


class FractionalMaxPool3d(_FractionalMaxPoolNd):
    """Max pooling of ([N,] C, D, H, W) with randomly uneven strides."""

    _pool = staticmethod(F.fractional_max_pool3d)
