"""Convolutions and their transposes as layers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from ..._executors.registry import DeviceLike
from ..._graph.dtypes import dtype
from ..._tensor import Tensor
from .. import functional as F
from ..functional._shared import Sizes
from ._base import describe, new_parameter
from .linear import reset_by_fan_in
from .module import Module
from .utils import _ntuple

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"]


class _ConvNd(Module):
    """The settings and weights. Programs subclass this, so its arguments are those of PyTorch's."""

    _rank: int
    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes,
        padding: Sizes | str,
        dilation: Sizes,
        transposed: bool,
        output_padding: Sizes,
        groups: int,
        bias: bool,
        padding_mode: str,
        device: DeviceLike = None,
        dtype: dtype | None = None,
    ) -> None:
        super().__init__()
        if not hasattr(self, "_rank"):  # a program's own subclass
            self._rank, self.transposed = np.size(kernel_size), transposed
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.kernel_size = _ntuple(self._rank, kernel_size)
        self.stride = _ntuple(self._rank, stride)
        self.padding = padding if isinstance(padding, str) else _ntuple(self._rank, padding)
        self.output_padding = _ntuple(self._rank, output_padding)
        self.dilation = _ntuple(self._rank, dilation)
        self.groups = groups
        self.padding_mode = padding_mode
        self._check_settings()
        self.weight = new_parameter(*self._weight_shape(), device=device, dtype=dtype)
        self.register_parameter(
            "bias", new_parameter(out_channels, device=device, dtype=dtype) if bias else None
        )
        self.reset_parameters()

    def _check_settings(self) -> None:
        if self.groups < 1 or self.in_channels % self.groups or self.out_channels % self.groups:
            raise ValueError(
                f"{self.in_channels} and {self.out_channels} channels do not divide into {self.groups} groups"
            )
        modes = ("zeros",) if self.transposed else ("zeros", "reflect", "replicate", "circular")
        if self.padding_mode not in modes:
            raise ValueError(
                f"The padding_mode of {self._get_name()} must be one of {modes}, not {self.padding_mode!r}"
            )
        if isinstance(self.padding, str) and (self.transposed or self.padding not in ("same", "valid")):
            raise ValueError(f"{self._get_name()} has no padding named {self.padding!r}")
        if self.padding == "same" and set(self.stride) != {1}:
            raise ValueError(f"padding='same' needs a stride of 1, not {self.stride}")

    def _weight_shape(self) -> tuple[int, ...]:
        whole, grouped = (self.out_channels, self.in_channels)[:: -1 if self.transposed else 1]
        return whole, grouped // self.groups, *self.kernel_size

    def reset_parameters(self) -> None:
        """Draws the weight and bias afresh, uniformly within 1 / sqrt(fan-in)."""
        reset_by_fan_in(math.prod(self._weight_shape()[1:]), self.weight, self.bias)

    def _margins(self) -> list[int]:
        """The padding, in the order that `functional.pad` takes."""
        if self.padding == "same":
            totals = [gap * (size - 1) for gap, size in zip(self.dilation, self.kernel_size, strict=True)]
        else:
            totals = (
                [0] * self._rank if isinstance(self.padding, str) else [2 * side for side in self.padding]
            )
        return [side for total in reversed(totals) for side in (total // 2, total - total // 2)]

    def extra_repr(self) -> str:
        zeros, ones = (0,) * self._rank, (1,) * self._rank
        usual = {"padding": zeros, "dilation": ones, "output_padding": zeros, "groups": 1, "bias": True}
        return describe(
            self, self.in_channels, self.out_channels, "kernel_size", "stride", **usual, padding_mode="zeros"
        )


class _Conv(_ConvNd):
    _convolve: ClassVar[Callable[..., Tensor]]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceLike = None,
        dtype: dtype | None = None,
    ) -> None:
        window = kernel_size, stride, padding, dilation, self.transposed, 0
        super().__init__(in_channels, out_channels, *window, groups, bias, padding_mode, device, dtype)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding: Any = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, self._margins(), self.padding_mode), 0
        return type(self)._convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)


class Conv1d(_Conv):
    """Cross-correlates ([N,] C, L) with a weight of shape (out_channels, C / groups, kernel_size)."""

    _rank, _convolve = 1, F.conv1d


class Conv2d(_Conv):
    """Cross-correlates ([N,] C, H, W) with a weight of shape (out_channels, C / groups, *kernel_size)."""

    _rank, _convolve = 2, F.conv2d


class Conv3d(_Conv):
    """Cross-correlates ([N,] C, D, H, W) with a weight of shape (out_channels, C / groups, *kernel_size)."""

    _rank, _convolve = 3, F.conv3d


class _ConvTransposeNd(_Conv):
    transposed = True
    padding: tuple[int, ...]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: DeviceLike = None,
        dtype: dtype | None = None,
    ) -> None:
        window = kernel_size, stride, padding, dilation
        super().__init__(in_channels, out_channels, *window, groups, bias, padding_mode, device, dtype)
        self.output_padding = _ntuple(self._rank, output_padding)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        """`output_size` picks among the sizes that a strided convolution would map to this input's."""
        extra = self.output_padding if output_size is None else self._padding_to_reach(input, output_size)
        return type(self)._convolve(
            input, self.weight, self.bias, self.stride, self.padding, extra, self.groups, self.dilation
        )

    def _padding_to_reach(self, input: Tensor, output_size: Sequence[int]) -> tuple[int, ...]:
        if len(output_size) not in (self._rank, input.ndim):
            raise ValueError(
                f"output_size must have {self._rank} or {input.ndim} elements, not {len(output_size)}"
            )
        extra = []
        for dim in range(-self._rank, 0):
            reach = self.dilation[dim] * (self.kernel_size[dim] - 1) + 1
            least = (input.shape[dim] - 1) * self.stride[dim] + reach - 2 * self.padding[dim]
            if not least <= output_size[dim] < least + self.stride[dim]:
                raise ValueError(f"output_size[{dim}] must be from {least} to {least + self.stride[dim] - 1}")
            extra.append(output_size[dim] - least)
        return tuple(extra)


class ConvTranspose1d(_ConvTransposeNd):
    """The adjoint of `Conv1d`. Its weight has shape (C, out_channels / groups, kernel_size)."""

    _rank, _convolve = 1, F.conv_transpose1d


class ConvTranspose2d(_ConvTransposeNd):
    """The adjoint of `Conv2d`. Its weight has shape (C, out_channels / groups, *kernel_size)."""

    _rank, _convolve = 2, F.conv_transpose2d


class ConvTranspose3d(_ConvTransposeNd):
    """The adjoint of `Conv3d`. Its weight has shape (C, out_channels / groups, *kernel_size)."""

    _rank, _convolve = 3, F.conv_transpose3d
