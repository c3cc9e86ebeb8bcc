"""The types of the pools, which are made once for each rank. They show editors the parameters' names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

from ..._tensor import Tensor
from ._shared import Sizes

OutputSize: TypeAlias = int | Sequence[int | None] | None  # None keeps the input's size


class MaxPool(Protocol):
    def __call__(
        self,
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any: ...


class AvgPool(Protocol):
    def __call__(
        self,
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor: ...


class LpPool(Protocol):
    def __call__(
        self,
        input: Tensor,
        norm_type: float,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        ceil_mode: bool = False,
    ) -> Tensor: ...


class MaxUnpool(Protocol):
    def __call__(
        self,
        input: Tensor,
        indices: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        output_size: Sequence[int] | None = None,
    ) -> Tensor: ...


class AdaptiveAvgPool(Protocol):
    def __call__(self, input: Tensor, output_size: OutputSize) -> Tensor: ...


class AdaptiveMaxPool(Protocol):
    def __call__(self, input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any: ...


class FractionalMaxPool(Protocol):
    def __call__(
        self,
        input: Tensor,
        kernel_size: Sizes,
        output_size: Sizes | None = None,
        output_ratio: float | Sequence[float] | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> Any: ...
