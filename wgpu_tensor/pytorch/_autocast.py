"""`torch.autocast("webgpu")`: the kernels that cast an op's operands, for the same ops as on CUDA."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import torch

from ._devices import NAME
from ._torch_internals import OpOverload, excluding_keys, tree_leaves

_IN_HALF = """
    _convolution _convolution.deprecated _scaled_dot_product_flash_attention _thnn_fused_gru_cell
    _thnn_fused_lstm_cell addbmm addmm addmv addr baddbmm bmm chain_matmul conv1d conv2d conv3d conv_tbc
    conv_transpose1d conv_transpose2d.input conv_transpose3d.input convolution einsum gru_cell
    linalg_multi_dot linalg_vecdot linear lstm_cell matmul mm mv prelu rnn_relu_cell rnn_tanh_cell
    scaled_dot_product_attention
"""
_IN_FLOAT = """
    _upsample_bicubic2d_aa _upsample_bilinear2d_aa _upsample_nearest_exact1d _upsample_nearest_exact2d
    _upsample_nearest_exact3d acos asin binary_cross_entropy_with_logits cdist cosh cosine_embedding_loss
    cosine_similarity dist erfinv exp expm1 frobenius_norm.dim group_norm hinge_embedding_loss huber_loss
    kl_div l1_loss layer_norm log log10 log1p log2 logsumexp margin_ranking_loss mse_loss multi_margin_loss
    multilabel_margin_loss native_layer_norm nll_loss nll_loss2d nuclear_norm nuclear_norm.dim pdist
    poisson_nll_loss pow.Scalar pow.Tensor_Scalar pow.Tensor_Tensor reciprocal renorm rms_norm rsqrt sinh
    smooth_l1_loss soft_margin_loss softplus tan triplet_margin_loss upsample_bicubic2d upsample_bilinear2d
    upsample_linear1d upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_trilinear3d
    norm.Scalar norm.ScalarOpt_dim
"""
_IN_FLOAT_UNLESS_TOLD = """
    cumprod cumsum linalg_matrix_norm linalg_matrix_norm.str_ord linalg_vector_norm log_softmax.int prod
    prod.dim_int softmax.int sum sum.dim_IntList
"""
_IN_WIDEST = "addcdiv addcmul atan2 bilinear cross dot grid_sampler index_put scatter_add tensordot vdot"

_KEY = torch.DispatchKeySet(torch.DispatchKey.AutocastPrivateUse1)
_Policy = Callable[[OpOverload, tuple[Any, ...], dict[str, Any]], Any]


def _is_eligible(value: Any) -> bool:
    return (
        isinstance(value, torch.Tensor)
        and value.is_floating_point()
        and value.dtype is not torch.float64
        and value.device.type == NAME
    )


def _cast(value: Any, to: torch.dtype) -> Any:
    if isinstance(value, list | tuple):
        return [_cast(each, to) for each in value]
    return value.to(to) if _is_eligible(value) else value


def _in_half(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return op(*_cast(args, torch.get_autocast_dtype(NAME)), **kwargs)


def _in_float(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return op(*_cast(args, torch.float32), **kwargs)


def _in_float_unless_told(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    is_told = "dtype" in kwargs or any(isinstance(each, torch.dtype) for each in args)
    if is_told or not _is_eligible(args[0]):
        return op(*args, **kwargs)
    return op(*args, **kwargs, dtype=torch.float32)


def _in_widest(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    half = torch.get_autocast_dtype(NAME)
    is_half = all(each.dtype is half for each in tree_leaves(args) if _is_eligible(each))
    return op(*_cast(args, half if is_half else torch.float32), **kwargs)


def _refused(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> NoReturn:
    raise RuntimeError(
        "binary_cross_entropy and BCELoss are unsafe to autocast, since their gradients overflow in float16. "
        "Use binary_cross_entropy_with_logits or BCEWithLogitsLoss."
    )


def _kernel(name: str, policy: _Policy) -> Callable[..., Any]:
    packet, _, overload = name.partition(".")
    op = getattr(getattr(torch.ops.aten, packet), overload or "default")

    def kernel(*args: Any, **kwargs: Any) -> Any:
        with excluding_keys(_KEY):
            return policy(op, args, kwargs)

    return kernel


_POLICIES: dict[str, _Policy] = {
    _IN_HALF: _in_half,
    _IN_FLOAT: _in_float,
    _IN_FLOAT_UNLESS_TOLD: _in_float_unless_told,
    _IN_WIDEST: _in_widest,
    "binary_cross_entropy": _refused,
}
KERNELS = {name: _kernel(name, policy) for names, policy in _POLICIES.items() for name in names.split()}
