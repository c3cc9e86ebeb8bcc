"""Convolution, pools, resizing and padding, and their backward ops."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import wgpu_tensor as ours

from .._tensor import Tensor
from ..nn import functional as F
from .derivatives import Gradients, gradient, gradients
from .table import FIRST_RESULT, implements

Sizes = Sequence[int]


# Convolution


# What a traced model calls. Its last arguments are cuDNN's switches.
implements("_convolution.default")(lambda *args: ours.convolution(*args[:9]))


@implements("convolution_backward")
def _convolution_backward(
    grad: Tensor, input: Tensor, weight: Tensor, bias_sizes: Any, *args: Any
) -> Gradients:
    *geometry, wanted = args
    found = gradients(lambda x, w: ours.convolution(x, w, None, *geometry), grad, [input, weight], wanted[:2])
    return [*found, grad.sum([0, *range(2, grad.ndim)]) if wanted[2] else None]


# Pools


def _windowed(pool: Callable[..., Any]) -> Callable[..., Any]:
    """ATen spells the default stride as an empty list, and a size for all dims as a list of one."""

    def function(input: Tensor, *args: Any) -> Any:
        return pool(
            input,
            *(
                (each[0] if each else None) if isinstance(each, list) and len(each) < 2 else each
                for each in args
            ),
        )

    return function


def _max_pool_backward(rank: int, grad: Tensor, input: Tensor, *args: Any) -> Tensor:
    indices = args[-1].flatten(-rank)
    return (
        input.new_zeros(input.shape)
        .flatten(-rank)
        .scatter_add(-1, indices, grad.flatten(-rank))
        .view(input.shape)
    )


def _fractional_max_pool(
    pool: Callable[..., Any], input: Tensor, kernel: Sizes, size: Sizes, samples: Tensor
) -> Any:
    return pool(input, kernel, size, return_indices=True, _random_samples=samples)


def _max_unpool(rank: int, input: Tensor, indices: Tensor, size: Sizes, *window: Sizes) -> Tensor:
    if input.shape != indices.shape or input.ndim - rank not in (1, 2) or len(size) != rank:
        raise NotImplementedError("of these shapes")
    planes = input.new_zeros(*input.shape[:-rank], math.prod(size))
    return planes.scatter(-1, indices.flatten(-rank), input.flatten(-rank)).unflatten(-1, size)


def _adaptive_backward(pool: Callable[..., Tensor], rank: int, grad: Tensor, input: Tensor) -> Tensor | None:
    return gradient(pool, grad, input, grad.shape[-rank:])


for _rank in (2, 3):
    _average = _windowed(getattr(F, f"avg_pool{_rank}d"))
    implements(f"avg_pool{_rank}d")(_average)
    implements(f"avg_pool{_rank}d_backward")(functools.partial(gradient, _average))
    _adaptive = getattr(F, f"adaptive_avg_pool{_rank}d")
    implements(f"_adaptive_avg_pool{_rank}d")(_adaptive)
    implements(f"_adaptive_avg_pool{_rank}d_backward")(
        functools.partial(_adaptive_backward, _adaptive, _rank)
    )
    implements(f"max_pool{_rank}d_with_indices")(_windowed(getattr(F, f"max_pool{_rank}d_with_indices")))
    _maximum = _windowed(getattr(F, f"max_pool{_rank}d"))
    implements(f"max_pool{_rank}d")(_maximum)
    implements(f"max_pool{_rank}d_with_indices", FIRST_RESULT)(_maximum)
    implements(f"adaptive_max_pool{_rank}d")(
        functools.partial(getattr(F, f"adaptive_max_pool{_rank}d"), return_indices=True)
    )
    implements(f"max_pool{_rank}d_with_indices_backward adaptive_max_pool{_rank}d_backward")(
        functools.partial(_max_pool_backward, _rank)
    )
    _fractional = f"fractional_max_pool{_rank}d"
    implements(_fractional)(functools.partial(_fractional_max_pool, getattr(F, _fractional)))
    implements(f"{_fractional}_backward")(functools.partial(_max_pool_backward, _rank))
    implements(f"max_unpool{_rank}d")(functools.partial(_max_unpool, _rank))

implements("im2col")(_windowed(F.unfold))
implements("col2im")(_windowed(F.fold))


# Resizing


def _resize(mode: str, antialias: bool, input: Tensor, size: Sizes, *args: Any) -> Tensor:
    align_corners, scales = (None, args) if mode.startswith("nearest") else (args[0], args[1:])
    options: dict[str, Any] = {"mode": mode, "align_corners": align_corners, "antialias": antialias}
    if not any(scales):
        return F.interpolate(input, size, **options)
    axes = zip(input.shape[2:], scales, strict=False)
    if list(size) != [math.floor(length * (scale or 0)) for length, scale in axes]:
        raise NotImplementedError("scales that do not give the output's size")
    return F.interpolate(input, scale_factor=scales, **options)


def _resize_backward(
    resize: Callable[..., Tensor], grad: Tensor, size: Sizes, input_size: Sizes, *args: Any
) -> Tensor | None:
    return gradient(resize, grad, grad.new_zeros(input_size), size, *args)


_RESIZING = {
    **{f"upsample_nearest{rank}d": "nearest" for rank in (1, 2, 3)},
    **{f"_upsample_nearest_exact{rank}d": "nearest-exact" for rank in (1, 2, 3)},
    "upsample_linear1d": "linear",
    "upsample_bilinear2d": "bilinear",
    "upsample_bicubic2d": "bicubic",
    "upsample_trilinear3d": "trilinear",
    "_upsample_bilinear2d_aa": "bilinear",
    "_upsample_bicubic2d_aa": "bicubic",
}
for _name, _mode in _RESIZING.items():
    _function = functools.partial(_resize, _mode, _name.endswith("_aa"))
    implements(f"{_name}.default")(_function)
    implements(f"{_name}_backward")(functools.partial(_resize_backward, _function))


for _name, _mode in ("reflection", "reflect"), ("replication", "replicate"):
    _function = functools.partial(F.pad, mode=_mode)
    for _rank in (1, 2, 3):
        implements(f"{_name}_pad{_rank}d")(_function)
        implements(f"{_name}_pad{_rank}d_backward")(functools.partial(gradient, _function))


@implements("grid_sampler_2d_backward grid_sampler_3d_backward")
def _grid_sampler_backward(grad: Tensor, input: Tensor, grid: Tensor, *args: Any) -> Gradients:
    *modes, wanted = args
    return gradients(
        lambda *leaves: ours.grid_sampler(*leaves, *modes), grad, [input, grid], [wanted[0], True]
    )
