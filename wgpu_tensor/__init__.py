"""PyTorch's API on any GPU, through WebGPU: `import wgpu_tensor as torch`."""

from math import e, inf, nan, pi
from typing import TYPE_CHECKING

from . import amp, autograd, cuda, distributed, nn, optim, webgpu
from ._api import old_pickles as _old_pickles
from ._api.namespaces import publish
from ._capture.transforms import vmap
from ._core import is_tensor
from ._core.autograd.grad_mode import enable_grad, inference_mode, is_grad_enabled, no_grad, set_grad_enabled
from ._core.autograd.tape import detach
from ._executors.registry import get_default_device, set_default_device
from ._graph.device import device
from ._graph.dtypes import (
    bfloat16, can_cast, complex64, complex128, dtype, finfo, float8_e4m3fn, float8_e5m2, float16, float32,
    float64, iinfo, int8, int16, int32, int64, promote_types, uint8, uint16, uint32, uint64,
)  # fmt: skip
from ._graph.dtypes import bool_ as bool
from ._graph.layout import Size, contiguous_format, layout, memory_format, preserve_format
from ._ops.base.legacy import (
    BFloat16Tensor, BoolTensor, ByteTensor, CharTensor, DoubleTensor, FloatTensor, HalfTensor, IntTensor,
    LongTensor, ShortTensor,
)  # fmt: skip
from ._ops.base.legacy import TensorType as _TensorType
from ._ops.indexing.gathering import IndexOutOfRange as _IndexOutOfRange
from ._ops.random.generator import (
    Generator, default_generator, get_rng_state, initial_seed, manual_seed, seed,
)  # fmt: skip
from ._runtime.backend import OutOfMemoryError
from ._tensor import Tensor
from ._tensor import einops as _einops
from ._tensor.attributes import rebuild_meta_tensor_v1 as _rebuild_meta_tensor_v1
from ._tensor.attributes import rebuild_tensor_v1 as _rebuild_tensor_v1
from ._tensor.interchange import from_dlpack
from ._tensor.printing import set_printoptions
from ._tensor.storages import TypedStorage, UntypedStorage, is_storage
from .amp import GradScaler, autocast, get_autocast_dtype, is_autocast_enabled
from .autograd.anomaly_mode import is_anomaly_check_nan_enabled, is_anomaly_enabled, set_anomaly_enabled

# Written by scripts/export_lists.py, from the `@export` declarations and the other names here.
# fmt: off
from ._ops.base.conversion import clone, fill, fill_, zero_
from ._ops.base.creation import (
    arange, empty, empty_like, eye, full, full_like, linspace, logspace, ones, ones_like, scalar_tensor,
    tensor, zeros, zeros_like,
)
from ._ops.base.inspection import (
    get_device, is_complex, is_conj, is_floating_point, is_inference, is_neg, is_nonzero, is_same_size,
    is_signed, numel,
)
from ._ops.base.promotion import result_type
from ._ops.base.settings import (
    get_default_dtype, get_float32_matmul_precision, get_num_threads, set_default_dtype,
    set_float32_matmul_precision, set_flush_denormal, set_num_threads,
)
from ._ops.base.sharing import as_tensor, asarray, from_numpy, frombuffer
from ._ops.elementwise.arithmetic import (
    abs, add, addcdiv, addcmul, angle, ceil, complex_ as complex, conj, conj_physical, copysign, div, floor,
    floor_divide, fmod, frac, imag, lerp, mul, neg, polar, pow, real, reciprocal, remainder, round, rsub, sgn,
    sign, square, sub, true_divide, trunc,
)
from ._ops.elementwise.comparison import (
    allclose, bitwise_and, bitwise_left_shift, bitwise_not, bitwise_or, bitwise_right_shift, bitwise_xor,
    clamp, clamp_max, clamp_min, eq, equal, ge, gt, isclose, isfinite, isinf, isnan, le, logical_and,
    logical_not, logical_or, logical_xor, lt, masked_fill, maximum, minimum, ne, signbit, where,
)
from ._ops.elementwise.composites import (
    float_power, fmax, fmin, heaviside, isneginf, isposinf, isreal, ldexp, logaddexp2, nan_to_num, positive,
    resolve_conj, sinc,
)
from ._ops.elementwise.divisors import gcd, lcm
from ._ops.elementwise.representation import frexp, nextafter
from ._ops.elementwise.transcendental import (
    acos, acosh, asin, asinh, atan, atan2, atanh, cos, cosh, deg2rad, erf, erfc, exp, exp2, expm1, hypot, log,
    log10, log1p, log2, logaddexp, logit, rad2deg, rsqrt, sigmoid, sin, sinh, sqrt, tan, tanh, xlogy,
)
from ._ops.indexing.determinism import are_deterministic_algorithms_enabled, use_deterministic_algorithms
from ._ops.indexing.gathering import (
    gather, index_add, index_copy, index_select, nonzero, nonzero_static, scatter, scatter_add,
)
from ._ops.indexing.matrices import (
    adjoint, block_diag, diag, diag_embed, diagflat, trace, tril, tril_indices, triu, triu_indices,
)
from ._ops.indexing.searching import bucketize, isin, searchsorted
from ._ops.indexing.selecting import (
    argwhere, diagonal_scatter, masked_scatter, put, repeat_interleave, select_scatter, slice_scatter, take,
    take_along_dim, unravel_index,
)
from ._ops.indexing.sorting import argsort, kthvalue, msort, sort, topk
from ._ops.indexing.subscripts import index_fill, index_put, index_put_, masked_select
from ._ops.linalg.cholesky import cholesky_inverse, cholesky_solve
from ._ops.linalg.determinants import logdet
from ._ops.linalg.exponential import matrix_exp, matrix_power
from ._ops.linalg.legacy import (
    chain_matmul, cholesky, det, inverse, lu, lu_solve, norm, orgqr, pinverse, qr, slogdet, svd,
    triangular_solve,
)
from ._ops.linalg.low_rank import pca_lowrank, svd_lowrank
from ._ops.linalg.lu import lu_unpack
from ._ops.linalg.qr import geqrf, ormqr
from ._ops.nn.activations import relu
from ._ops.nn.convolution import (
    conv1d, conv2d, conv3d, conv_transpose1d, conv_transpose2d, conv_transpose3d,
)
from ._ops.nn.rows import layer_norm, log_softmax, rms_norm, softmax
from ._ops.products.einsum import einsum, tensordot
from ._ops.products.matrix_products import addmm, baddbmm, bmm, dot, matmul, mm, mv, outer
from ._ops.products.vector_products import addbmm, addmv, addr, cross, inner, kron, vander, vdot
from ._ops.random.generator import (
    bernoulli, normal, rand, rand_like, randint, randint_like, randn, randn_like, randperm, set_rng_state,
)
from ._ops.random.sampling import binomial, multinomial, poisson
from ._ops.reduction.calculus import cumulative_trapezoid, diff, gradient, trapezoid
from ._ops.reduction.counting import bincount, histc, histogram, histogramdd, unique, unique_consecutive
from ._ops.reduction.distances import cdist, dist, renorm
from ._ops.reduction.folds import (
    all, amax, amin, any, argmax, argmin, count_nonzero, logsumexp, max, mean, min, prod, std, std_mean, sum,
    var, var_mean,
)
from ._ops.reduction.order_statistics import median, mode, nanmedian, nanquantile, quantile
from ._ops.reduction.reducing_scatter import index_reduce, scatter_reduce
from ._ops.reduction.scans import cummax, cummin, cumprod, cumsum, logcumsumexp
from ._ops.reduction.statistics import aminmax, corrcoef, cov, nanmean, nansum
from ._ops.shape.arranging import (
    atleast_1d, atleast_2d, atleast_3d, cartesian_prod, column_stack, combinations, dsplit, dstack, fliplr,
    flipud, hsplit, rot90, split_with_sizes, tensor_split, vsplit,
)
from ._ops.shape.join import cat, hstack, meshgrid, roll, stack, tile, vstack
from ._ops.shape.reinterpreting import view_as_complex, view_as_real
from ._ops.shape.restriding import as_strided, as_strided_, as_strided_scatter, empty_strided, resize_as_
from ._ops.shape.views import (
    broadcast_shapes, broadcast_tensors, broadcast_to, chunk, diagonal, flatten, flip, movedim, narrow,
    permute, ravel, reshape, select, split, squeeze, t, transpose, unbind, unflatten, unsqueeze,
)
from ._ops.signal.spectrogram import istft, stft
from ._ops.signal.windows import (
    bartlett_window, blackman_window, hamming_window, hann_window, kaiser_window,
)
from ._ops.special.bessel import i0
from ._ops.special.error_function import erfinv
from ._ops.special.gamma import digamma, lgamma, mvlgamma, polygamma
from ._ops.special.incomplete_gamma import igamma, igammac
from .nn.functional._activation import (
    celu, celu_, hardshrink, prelu, relu_, rrelu, rrelu_, selu, selu_, threshold, threshold_,
)
from .nn.functional._adaptive_pooling import adaptive_avg_pool1d
from .nn.functional._native import (
    batch_norm, constant_pad_nd, convolution, dropout, embedding, grid_sampler, group_norm, native_batch_norm,
    native_group_norm, native_layer_norm,
)
from .nn.functional._pooling import avg_pool1d, max_pool1d, max_pool1d_with_indices, max_pool2d, max_pool3d
from .nn.functional._resizing import channel_shuffle, pixel_shuffle, pixel_unshuffle
from .nn.functional._vectors import bilinear, cosine_similarity, pairwise_distance, pdist

__all__ = [
    "BFloat16Tensor", "BoolTensor", "ByteTensor", "CharTensor", "DoubleTensor", "FloatTensor", "Generator",
    "GradScaler", "HalfTensor", "IntTensor", "LongTensor", "OutOfMemoryError", "ShortTensor", "Size",
    "Tensor", "TypedStorage", "UntypedStorage", "abs", "abs_", "absolute", "accelerator", "acos", "acos_",
    "acosh", "acosh_", "adaptive_avg_pool1d", "add", "addbmm", "addcdiv", "addcmul", "addmm", "addmv", "addr",
    "adjoint", "all", "allclose", "amax", "amin", "aminmax", "amp", "angle", "any", "arange", "arccos",
    "arccos_", "arccosh", "arccosh_", "arcsin", "arcsin_", "arcsinh", "arcsinh_", "arctan", "arctan2",
    "arctan_", "arctanh", "arctanh_", "are_deterministic_algorithms_enabled", "argmax", "argmin", "argsort",
    "argwhere", "as_strided", "as_strided_", "as_strided_scatter", "as_tensor", "asarray", "asin", "asin_",
    "asinh", "asinh_", "atan", "atan2", "atan_", "atanh", "atanh_", "atleast_1d", "atleast_2d", "atleast_3d",
    "autocast", "autograd", "avg_pool1d", "backends", "baddbmm", "bartlett_window", "batch_norm", "bernoulli",
    "bfloat16", "bilinear", "bincount", "binomial", "bitwise_and", "bitwise_left_shift", "bitwise_not",
    "bitwise_or", "bitwise_right_shift", "bitwise_xor", "blackman_window", "block_diag", "bmm", "bool",
    "broadcast_shapes", "broadcast_tensors", "broadcast_to", "bucketize", "can_cast", "cartesian_prod", "cat",
    "cdist", "cdouble", "ceil", "ceil_", "celu", "celu_", "cfloat", "chain_matmul", "channel_shuffle",
    "channels_last", "channels_last_3d", "cholesky", "cholesky_inverse", "cholesky_solve", "chunk", "clamp",
    "clamp_", "clamp_max", "clamp_max_", "clamp_min", "clamp_min_", "clip", "clip_", "clone", "column_stack",
    "combinations", "compile", "compiler", "complex", "complex128", "complex64", "concat", "concatenate",
    "conj", "conj_physical", "conj_physical_", "constant_pad_nd", "contiguous_format", "conv1d", "conv2d",
    "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d", "convolution", "copysign",
    "corrcoef", "cos", "cos_", "cosh", "cosh_", "cosine_similarity", "count_nonzero", "cov", "cross", "cuda",
    "cummax", "cummin", "cumprod", "cumsum", "cumulative_trapezoid", "default_generator", "deg2rad",
    "deg2rad_", "det", "detach", "detach_", "device", "diag", "diag_embed", "diagflat", "diagonal",
    "diagonal_scatter", "diff", "digamma", "dist", "distributed", "distributions", "div", "divide", "dot",
    "double", "dropout", "dsplit", "dstack", "dtype", "e", "einsum", "embedding", "empty", "empty_like",
    "empty_strided", "enable_grad", "eq", "equal", "erf", "erf_", "erfc", "erfc_", "erfinv", "exp", "exp2",
    "exp2_", "exp_", "expm1", "expm1_", "eye", "fft", "fill", "fill_", "finfo", "fix", "fix_", "flatten",
    "flip", "fliplr", "flipud", "float", "float16", "float32", "float64", "float8_e4m3fn", "float8_e5m2",
    "float_power", "floor", "floor_", "floor_divide", "fmax", "fmin", "fmod", "frac", "frac_", "frexp",
    "from_dlpack", "from_numpy", "frombuffer", "full", "full_like", "func", "gather", "gcd", "gcd_", "ge",
    "geqrf", "ger", "get_autocast_dtype", "get_default_device", "get_default_dtype", "get_device",
    "get_float32_matmul_precision", "get_num_threads", "get_rng_state", "gradient", "greater",
    "greater_equal", "grid_sampler", "grid_sampler_2d", "grid_sampler_3d", "group_norm", "gt", "half",
    "hamming_window", "hann_window", "hardshrink", "heaviside", "histc", "histogram", "histogramdd", "hsplit",
    "hstack", "hypot", "i0", "i0_", "igamma", "igammac", "iinfo", "imag", "index_add", "index_copy",
    "index_fill", "index_put", "index_put_", "index_reduce", "index_select", "inf", "inference_mode",
    "initial_seed", "inner", "int", "int16", "int32", "int64", "int8", "inverse",
    "is_anomaly_check_nan_enabled", "is_anomaly_enabled", "is_autocast_enabled", "is_complex", "is_conj",
    "is_floating_point", "is_grad_enabled", "is_inference", "is_neg", "is_nonzero", "is_same_size",
    "is_signed", "is_storage", "is_tensor", "isclose", "isfinite", "isin", "isinf", "isnan", "isneginf",
    "isposinf", "isreal", "istft", "jit", "kaiser_window", "kron", "kthvalue", "layer_norm", "layout", "lcm",
    "lcm_", "ldexp", "ldexp_", "le", "lerp", "less", "less_equal", "lgamma", "linalg", "linspace", "load",
    "log", "log10", "log10_", "log1p", "log1p_", "log2", "log2_", "log_", "log_softmax", "logaddexp",
    "logaddexp2", "logcumsumexp", "logdet", "logical_and", "logical_not", "logical_or", "logical_xor",
    "logit", "logit_", "logspace", "logsumexp", "long", "lt", "lu", "lu_solve", "lu_unpack", "manual_seed",
    "masked_fill", "masked_scatter", "masked_select", "matmul", "matrix_exp", "matrix_power", "max",
    "max_pool1d", "max_pool1d_with_indices", "max_pool2d", "max_pool3d", "maximum", "mean", "median",
    "memory_format", "meshgrid", "min", "minimum", "mm", "mode", "moveaxis", "movedim", "mps", "msort", "mul",
    "multinomial", "multiply", "multiprocessing", "mv", "mvlgamma", "nan", "nan_to_num", "nan_to_num_",
    "nanmean", "nanmedian", "nanquantile", "nansum", "narrow", "native_batch_norm", "native_group_norm",
    "native_layer_norm", "ne", "neg", "neg_", "negative", "negative_", "newaxis", "nextafter", "nn",
    "no_grad", "nonzero", "nonzero_static", "norm", "normal", "not_equal", "numel", "ones", "ones_like",
    "optim", "orgqr", "ormqr", "outer", "overrides", "pairwise_distance", "pca_lowrank", "pdist", "permute",
    "pi", "pinverse", "pixel_shuffle", "pixel_unshuffle", "poisson", "polar", "polygamma", "positive", "pow",
    "prelu", "preserve_format", "prod", "profiler", "promote_types", "put", "qr", "quantile", "quantized",
    "rad2deg", "rad2deg_", "rand", "rand_like", "randint", "randint_like", "randn", "randn_like", "random",
    "randperm", "ravel", "real", "reciprocal", "reciprocal_", "relu", "relu_", "remainder", "renorm",
    "repeat_interleave", "reshape", "resize_as_", "resolve_conj", "resolve_neg", "result_type",
    "return_types", "rms_norm", "roll", "rot90", "round", "round_", "row_stack", "rrelu", "rrelu_", "rsqrt",
    "rsqrt_", "rsub", "save", "scalar_tensor", "scatter", "scatter_add", "scatter_reduce", "searchsorted",
    "seed", "select", "select_scatter", "selu", "selu_", "serialization", "set_anomaly_enabled",
    "set_default_device", "set_default_dtype", "set_float32_matmul_precision", "set_flush_denormal",
    "set_grad_enabled", "set_num_threads", "set_printoptions", "set_rng_state", "sgn", "short", "sigmoid",
    "sigmoid_", "sign", "signal", "signbit", "sin", "sin_", "sinc", "sinc_", "sinh", "sinh_", "slice_scatter",
    "slogdet", "softmax", "sort", "sparse", "sparse_coo", "sparse_coo_tensor", "sparse_csc",
    "sparse_csc_tensor", "sparse_csr", "sparse_csr_tensor", "special", "split", "split_with_sizes", "spmm",
    "sqrt", "sqrt_", "square", "square_", "squeeze", "stack", "std", "std_mean", "stft", "strided", "sub",
    "subtract", "sum", "svd", "svd_lowrank", "swapaxes", "swapdims", "t", "take", "take_along_dim", "tan",
    "tan_", "tanh", "tanh_", "tensor", "tensor_split", "tensordot", "testing", "threshold", "threshold_",
    "tile", "topk", "trace", "transpose", "trapezoid", "trapz", "triangular_solve", "tril", "tril_indices",
    "triu", "triu_indices", "true_divide", "trunc", "trunc_", "uint16", "uint32", "uint64", "uint8", "unbind",
    "unflatten", "unique", "unique_consecutive", "unravel_index", "unsafe_chunk", "unsafe_split",
    "unsafe_split_with_sizes", "unsqueeze", "use_deterministic_algorithms", "utils", "vander", "var",
    "var_mean", "vdot", "version", "view_as_complex", "view_as_real", "vmap", "vsplit", "vstack", "webgpu",
    "where", "xlogy", "xlogy_", "zero_", "zeros", "zeros_like",
]
# fmt: on

if TYPE_CHECKING:  # `_api/namespaces.py` imports these on first use
    from . import (
        accelerator, backends, compiler, distributions, fft, func, jit, linalg, mps, multiprocessing,
        overrides, profiler, quantized, random, return_types, serialization, signal, sparse, special, testing,
        utils, version,
    )  # fmt: skip
    from . import onnx as onnx  # not in `__all__`, where it would hide the package of that name
    from .compiler import compile
    from .serialization import load, save
    from .sparse._creation import sparse_coo_tensor, sparse_csc_tensor, sparse_csr_tensor
    from .sparse._products import spmm

__version__ = "0.1.0"

newaxis = None
absolute = abs
arccos = acos
arcsin = asin
arctan = atan
arctan2 = atan2
clip = clamp
divide = div
moveaxis = movedim
multiply = mul
negative = neg
subtract = sub
swapaxes = transpose
concat = cat
concatenate = cat
row_stack = vstack
swapdims = transpose
arccosh = acosh
arcsinh = asinh
arctanh = atanh
fix = trunc
greater = gt
greater_equal = ge
less = lt
less_equal = le
not_equal = ne
ger = outer
trapz = trapezoid
resolve_neg = resolve_conj
unsafe_chunk = chunk
unsafe_split = split
unsafe_split_with_sizes = split_with_sizes
grid_sampler_2d = grid_sampler
grid_sampler_3d = grid_sampler
abs_ = Tensor.abs_
acos_ = Tensor.acos_
acosh_ = Tensor.acosh_
arccos_ = Tensor.arccos_
arccosh_ = Tensor.arccosh_
arcsin_ = Tensor.arcsin_
arcsinh_ = Tensor.arcsinh_
arctan_ = Tensor.arctan_
arctanh_ = Tensor.arctanh_
asin_ = Tensor.asin_
asinh_ = Tensor.asinh_
atan_ = Tensor.atan_
atanh_ = Tensor.atanh_
ceil_ = Tensor.ceil_
clamp_ = Tensor.clamp_
clamp_max_ = Tensor.clamp_max_
clamp_min_ = Tensor.clamp_min_
clip_ = Tensor.clip_
conj_physical_ = Tensor.conj_physical_
cos_ = Tensor.cos_
cosh_ = Tensor.cosh_
deg2rad_ = Tensor.deg2rad_
detach_ = Tensor.detach_
erf_ = Tensor.erf_
erfc_ = Tensor.erfc_
exp2_ = Tensor.exp2_
exp_ = Tensor.exp_
expm1_ = Tensor.expm1_
fix_ = Tensor.fix_
floor_ = Tensor.floor_
frac_ = Tensor.frac_
gcd_ = Tensor.gcd_
i0_ = Tensor.i0_
lcm_ = Tensor.lcm_
ldexp_ = Tensor.ldexp_
log10_ = Tensor.log10_
log1p_ = Tensor.log1p_
log2_ = Tensor.log2_
log_ = Tensor.log_
logit_ = Tensor.logit_
nan_to_num_ = Tensor.nan_to_num_
neg_ = Tensor.neg_
negative_ = Tensor.negative_
rad2deg_ = Tensor.rad2deg_
reciprocal_ = Tensor.reciprocal_
round_ = Tensor.round_
rsqrt_ = Tensor.rsqrt_
sigmoid_ = Tensor.sigmoid_
sin_ = Tensor.sin_
sinc_ = Tensor.sinc_
sinh_ = Tensor.sinh_
sqrt_ = Tensor.sqrt_
square_ = Tensor.square_
tan_ = Tensor.tan_
tanh_ = Tensor.tanh_
trunc_ = Tensor.trunc_
xlogy_ = Tensor.xlogy_
cfloat = complex64
cdouble = complex128
double = float64
float = float32
half = float16
int = int32
long = int64
short = int16
channels_last = memory_format.channels_last
channels_last_3d = memory_format.channels_last_3d
strided = layout.strided
sparse_coo = layout.sparse_coo
sparse_csc = layout.sparse_csc
sparse_csr = layout.sparse_csr


publish(globals(), pickled=[_IndexOutOfRange, _rebuild_meta_tensor_v1, _rebuild_tensor_v1, _TensorType])
_old_pickles.install()
_einops.register()
