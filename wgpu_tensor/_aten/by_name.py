"""The ops whose name and arguments are those of one of our public functions."""

from __future__ import annotations

import wgpu_tensor as ours

from .table import implements

_ELEMENTWISE = """
    abs acos acosh add.Tensor angle asin asinh atan atan2 atanh bitwise_and bitwise_left_shift bitwise_not
    bitwise_or bitwise_right_shift bitwise_xor ceil clamp clamp_max clamp_min complex copysign cos cosh
    digamma div eq erf erfc erfinv exp exp2 expm1 floor floor_divide fmax fmin fmod frexp gcd ge gt hypot i0
    igamma igammac isinf isnan lcm ldexp le lgamma log log10 log1p log2 logical_and logical_not logical_or
    logical_xor lt masked_fill maximum minimum mul ne neg nextafter polar polygamma pow reciprocal relu
    remainder round rsqrt sgn sigmoid sign signbit sin sinh sqrt sub.Tensor tan tanh trunc where.self
"""
_REDUCTIONS = """
    all amax amin any argmax argmin bincount cummax cummin cumprod cumsum histc kthvalue logcumsumexp
    logsumexp max mean median min mode nanmedian prod sort std.correction std_mean.correction sum topk
    var.correction var_mean.correction
"""
_PRODUCTS = "addbmm addmm.default addmv baddbmm.default bmm.default dot mm.default mv"
_SHAPES = """
    as_strided cat clone constant_pad_nd diagonal diagonal_scatter flip permute roll select select_scatter
    slice_scatter split.Tensor split_with_sizes squeeze stack t transpose tril triu unbind unsqueeze
    view_as_complex view_as_real
"""
_INDEXING = """
    bucketize gather index_reduce index_select masked_scatter masked_select nonzero scatter scatter_add
    scatter_reduce searchsorted
"""
_FACTORIES = """
    arange empty.memory_format empty_like empty_strided eye full full_like ones ones_like scalar_tensor
    tril_indices triu_indices zeros zeros_like
"""
_LAYERS = "convolution embedding grid_sampler_2d grid_sampler_3d native_group_norm native_layer_norm rms_norm"
_ACTIVATIONS = "gelu hardtanh leaky_relu mish silu softplus"
_SPECIAL = """
    airy_ai bessel_j0 bessel_j1 bessel_y0 bessel_y1 erfcx i0e i1 i1e modified_bessel_i0 modified_bessel_i1
    modified_bessel_k0 modified_bessel_k1 ndtri spherical_bessel_j0 zeta
"""


def _take_from(owner: object, *families: str, prefix: str = "") -> None:
    for name in " ".join(families).split():
        implements(prefix + name)(getattr(owner, name.partition(".")[0]))


_take_from(ours, _ELEMENTWISE, _REDUCTIONS, _PRODUCTS, _SHAPES, _INDEXING, _FACTORIES, _LAYERS)
_take_from(ours.Tensor, "expand new_empty_strided repeat unfold")
_take_from(ours.nn.functional, _ACTIVATIONS)
_take_from(ours.linalg, "vector_norm", prefix="linalg_")
_take_from(ours.special, _SPECIAL, prefix="special_")
