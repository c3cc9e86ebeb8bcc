"""The ops whose name and arguments are those of one of our public functions."""

from __future__ import annotations

import wgpu_tensor as ours

from .table import implements

_ELEMENTWISE = """
    abs acos acosh add.Tensor addcdiv addcmul angle asin asinh atan atan2 atanh bitwise_and bitwise_left_shift
    bitwise_not bitwise_or bitwise_right_shift bitwise_xor ceil clamp clamp_max clamp_min complex
    conj_physical copysign cos cosh deg2rad digamma div eq erf erfc erfinv exp exp2 expm1 floor floor_divide
    fmax fmin fmod frac frexp gcd ge gt heaviside hypot i0 igamma igammac isinf isnan isneginf isposinf lcm
    ldexp le lerp lgamma log log10 log1p log2 logaddexp logaddexp2 logical_and logical_not logical_or
    logical_xor logit lt maximum minimum mul mvlgamma nan_to_num ne neg nextafter polar polygamma pow
    rad2deg reciprocal relu remainder round rsqrt rsub.Tensor sgn sigmoid sign signbit sin sinc sinh sqrt
    sub.Tensor tan tanh trunc where.self xlogy
"""
_REDUCTIONS = """
    all amax amin aminmax any argmax argmin bincount count_nonzero cummax cummin cumprod cumsum equal
    histogram isin kthvalue logcumsumexp logsumexp max mean median min mode nanmedian nansum prod renorm sort
    std.correction std_mean.correction sum topk trace var.correction var_mean.correction
"""
_PRODUCTS = "addbmm addmm.default addmv addr baddbmm.default bmm.default dot mm.default mv vdot"
_FACTORS = "cholesky cholesky_inverse cholesky_solve geqrf lu_unpack ormqr triangular_solve"
_SHAPES = """
    as_strided cat clone constant_pad_nd diag_embed diagonal diagonal_scatter flip permute roll select
    select_scatter slice_scatter split.Tensor split_with_sizes squeeze stack t transpose tril triu unbind
    unsqueeze view_as_complex view_as_real
"""
_INDEXING = """
    bucketize gather index_add index_copy index_fill index_reduce index_select masked_scatter masked_select
    nonzero nonzero_static put scatter scatter_add scatter_reduce searchsorted take
"""
_FACTORIES = """
    arange empty.memory_format empty_like empty_strided eye full full_like kaiser_window linspace.default
    logspace.default ones ones_like scalar_tensor tril_indices triu_indices zeros zeros_like
"""
_LAYERS = """
    convolution embedding grid_sampler_2d grid_sampler_3d group_norm native_group_norm native_layer_norm
    rms_norm
"""
_FUNCTIONAL = """
    celu channel_shuffle gelu glu hardshrink hardsigmoid hardswish leaky_relu mish pixel_shuffle
    pixel_unshuffle silu softplus softshrink threshold
"""
_LINALG = """
    cholesky_ex cross householder_product inv_ex lu lu_factor_ex lu_solve matrix_exp qr solve_triangular
    vector_norm
"""
_SPECIAL = """
    airy_ai bessel_j0 bessel_j1 bessel_y0 bessel_y1 chebyshev_polynomial_t chebyshev_polynomial_u
    chebyshev_polynomial_v chebyshev_polynomial_w entr erfcx hermite_polynomial_h hermite_polynomial_he i0e i1
    i1e laguerre_polynomial_l legendre_polynomial_p log_ndtr modified_bessel_i0 modified_bessel_i1
    modified_bessel_k0 modified_bessel_k1 ndtri scaled_modified_bessel_k0 scaled_modified_bessel_k1
    shifted_chebyshev_polynomial_t shifted_chebyshev_polynomial_u shifted_chebyshev_polynomial_v
    shifted_chebyshev_polynomial_w spherical_bessel_j0 xlog1py zeta
"""


def _take_from(owner: object, *families: str, prefix: str = "") -> None:
    for name in " ".join(families).split():
        implements(prefix + name)(getattr(owner, name.partition(".")[0]))


_take_from(ours, _ELEMENTWISE, _REDUCTIONS, _PRODUCTS, _FACTORS, _SHAPES, _INDEXING, _FACTORIES, _LAYERS)
_take_from(ours.Tensor, "expand new_empty_strided repeat unfold")
_take_from(ours.nn.functional, _FUNCTIONAL)
_take_from(ours.linalg, _LINALG, prefix="linalg_")
_take_from(ours.special, _SPECIAL, prefix="special_")
