"""Attention, norms, pools and resizing, and the backward ops that PyTorch does not decompose."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import wgpu_tensor as ours

from ..._tensor import Tensor
from ...nn import functional as F
from .table import FIRST_RESULT, implements

Sizes = Sequence[int]
Gradients = list[Tensor | None]


def _gradients(
    function: Callable[..., Tensor], grad: Tensor, inputs: Sequence[Tensor], wanted: Sequence[bool]
) -> Gradients:
    """Differentiates our forward op. It is lazy, so it runs only if its derivative reads the result."""
    leaves = [each.detach().requires_grad_(flag) for each, flag in zip(inputs, wanted, strict=True)]
    if not any(wanted):
        return [None] * len(leaves)
    with ours.enable_grad():
        result = function(*leaves)
    found = iter(ours.autograd.grad(result, [each for each in leaves if each.requires_grad], grad))
    return [next(found) if flag else None for flag in wanted]


def _gradient(function: Callable[..., Tensor], grad: Tensor, input: Tensor, *args: Any) -> Tensor | None:
    return _gradients(lambda leaf: function(leaf, *args), grad, [input], [True])[0]


implements("_softmax")(lambda input, dim, to_float: input.softmax(dim, ours.float32 if to_float else None))
implements("_log_softmax")(
    lambda input, dim, to_float: input.log_softmax(dim, ours.float32 if to_float else None)
)


@implements("elu")
def _elu(input: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    wide = input.float()
    return ours.where(wide > 0, wide, (wide * input_scale).expm1() * alpha) * scale


# Attention and convolution


@implements("_scaled_dot_product_flash_attention_for_cpu", FIRST_RESULT)
def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float = 0.0,  # PyTorch never picks this op for dropout
    is_causal: bool = False,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> Tensor:
    return F.scaled_dot_product_attention(
        query, key, value, attn_mask, 0.0, is_causal, scale=scale, enable_gqa=True
    )


@implements("_scaled_dot_product_flash_attention_for_cpu_backward")
def _attention_backward(
    grad: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Any,
    logsumexp: Any,
    *args: Any,
    **kwargs: Any,
) -> Gradients:
    return _gradients(
        lambda *leaves: _attention(*leaves, *args, **kwargs), grad, [query, key, value], [True] * 3
    )


@implements("convolution_backward")
def _convolution_backward(
    grad: Tensor, input: Tensor, weight: Tensor, bias_sizes: Any, *args: Any
) -> Gradients:
    *geometry, wanted = args
    found = _gradients(
        lambda x, w: ours.convolution(x, w, None, *geometry), grad, [input, weight], wanted[:2]
    )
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
    return _gradient(pool, grad, input, grad.shape[-rank:])


for _rank in (2, 3):
    _average = _windowed(getattr(F, f"avg_pool{_rank}d"))
    implements(f"avg_pool{_rank}d")(_average)
    implements(f"avg_pool{_rank}d_backward")(functools.partial(_gradient, _average))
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
    return _gradient(resize, grad, grad.new_zeros(input_size), size, *args)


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
    return _gradient(F.pad, grad, input, padding, "replicate")


@implements("grid_sampler_2d_backward grid_sampler_3d_backward")
def _grid_sampler_backward(grad: Tensor, input: Tensor, grid: Tensor, *args: Any) -> Gradients:
    *modes, wanted = args
    return _gradients(
        lambda *leaves: ours.grid_sampler(*leaves, *modes), grad, [input, grid], [wanted[0], True]
    )
