"""Convolution, norms, pools and resizing, and the backward ops that PyTorch does not decompose."""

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


implements("_softmax")(lambda input, dim, to_float: input.softmax(dim, ours.float32 if to_float else None))
implements("_log_softmax")(
    lambda input, dim, to_float: input.log_softmax(dim, ours.float32 if to_float else None)
)


@implements("elu")
def _elu(input: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    wide = input.float()
    return ours.where(wide > 0, wide, (wide * input_scale).expm1() * alpha) * scale


# Convolution


@implements("convolution_backward")
def _convolution_backward(
    grad: Tensor, input: Tensor, weight: Tensor, bias_sizes: Any, *args: Any
) -> Gradients:
    *geometry, wanted = args
    found = gradients(lambda x, w: ours.convolution(x, w, None, *geometry), grad, [input, weight], wanted[:2])
    return [*found, grad.sum([0, *range(2, grad.ndim)]) if wanted[2] else None]


# Norms

implements("native_layer_norm", FIRST_RESULT)(F.layer_norm)
implements("_native_batch_norm_legit.no_stats")(
    lambda input, weight, bias, *args: ours.native_batch_norm(input, weight, bias, None, None, *args)
)
implements("_native_batch_norm_legit_no_training")(
    lambda input, weight, bias, mean, var, *args: ours.native_batch_norm(
        input, weight, bias, mean, var, False, *args
    )
)


@implements("native_group_norm", FIRST_RESULT)
def _group_norm(input: Tensor, weight: Tensor | None, bias: Tensor | None, *args: Any) -> Tensor:
    *_, groups, eps = args
    return F.group_norm(input, groups, weight, bias, eps)


@implements("_native_batch_norm_legit_functional")
def _batch_norm(
    input: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, var: Tensor, *args: Any
) -> tuple[Tensor, ...]:
    mean, var = mean.clone(), var.clone()
    return *ours.native_batch_norm(input, weight, bias, mean, var, *args), mean, var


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
    implements(f"max_pool{_rank}d_with_indices", FIRST_RESULT)(_windowed(getattr(F, f"max_pool{_rank}d")))
    implements(f"adaptive_max_pool{_rank}d")(
        functools.partial(getattr(F, f"adaptive_max_pool{_rank}d"), return_indices=True)
    )
    implements(f"max_pool{_rank}d_with_indices_backward adaptive_max_pool{_rank}d_backward")(
        functools.partial(_max_pool_backward, _rank)
    )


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


@implements("replication_pad1d_backward replication_pad2d_backward replication_pad3d_backward")
def _replication_backward(grad: Tensor, input: Tensor, padding: Sizes) -> Tensor | None:
    return gradient(F.pad, grad, input, padding, "replicate")


@implements("grid_sampler_2d_backward grid_sampler_3d_backward")
def _grid_sampler_backward(grad: Tensor, input: Tensor, grid: Tensor, *args: Any) -> Gradients:
    *modes, wanted = args
    return gradients(
        lambda *leaves: ours.grid_sampler(*leaves, *modes), grad, [input, grid], [wanted[0], True]
    )
