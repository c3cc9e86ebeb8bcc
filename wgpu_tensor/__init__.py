"""PyTorch's API on any GPU, through WebGPU: `import wgpu_tensor as torch`."""

# Sorting tools and the formatter would put each of these names on its own line.
# ruff: noqa: I001, RUF022

from math import e, inf, nan, pi

from . import (
    _keywords, _missing, amp, autograd, backends, cuda, distributions, fft, func, linalg, nn, optim,
    serialization, special, utils, webgpu,
)  # fmt: skip
from ._autograd.grad_mode import enable_grad, inference_mode, is_grad_enabled, no_grad, set_grad_enabled
from ._autograd.tape import detach
from ._compile import compile
from ._devices import get_default_device, set_default_device
from ._graph.device import device
from ._graph.dtypes import (
    bfloat16, can_cast, complex64, complex128, dtype, finfo, float16, float32, float64, iinfo, int8, int16,
    int32, int64, promote_types, uint8,
)  # fmt: skip
from ._graph.dtypes import bool_ as bool
from ._graph.layout import Size, contiguous_format, layout, memory_format, preserve_format
from ._ops.arithmetic import (
    abs, add, addcdiv, addcmul, angle, ceil, conj, copysign, div, floor, floor_divide, fmod, frac, imag, lerp,
    mul, neg, polar, pow, real, reciprocal, remainder, round, rsub, sgn, sign, square, sub, true_divide,
    trunc,
)  # fmt: skip
from ._ops.arithmetic import complex_ as complex
from ._ops.arranging import (
    atleast_1d, atleast_2d, atleast_3d, cartesian_prod, column_stack, combinations, dsplit, dstack, fliplr,
    flipud, hsplit, rot90, split_with_sizes, tensor_split, vsplit,
)  # fmt: skip
from ._ops.bessel import i0
from ._ops.calculus import cumulative_trapezoid, diff, gradient, trapezoid
from ._ops.comparison import (
    allclose, bitwise_and, bitwise_left_shift, bitwise_not, bitwise_or, bitwise_right_shift, bitwise_xor,
    clamp, clamp_max, clamp_min, eq, equal, ge, gt, isclose, isfinite, isinf, isnan, le, logical_and,
    logical_not, logical_or, logical_xor, lt, masked_fill, maximum, minimum, nan_to_num, ne, signbit, where,
)  # fmt: skip
from ._ops.conversion import clone
from ._ops.convolution import conv1d, conv2d, conv3d, conv_transpose1d, conv_transpose2d, conv_transpose3d
from ._ops.counting import bincount, histc, histogram, unique, unique_consecutive
from ._ops.creation import (
    arange, as_tensor, empty, empty_like, eye, from_numpy, full, full_like, linspace, logspace, ones,
    ones_like, tensor, zeros, zeros_like,
)  # fmt: skip
from ._ops.determinism import are_deterministic_algorithms_enabled, use_deterministic_algorithms
from ._ops.distances import cdist, dist, renorm
from ._ops.einsum import einsum, tensordot
from ._ops.elementwise import (
    fmax, fmin, heaviside, isneginf, isposinf, isreal, ldexp, logaddexp2, positive, resolve_conj, sinc,
)  # fmt: skip
from ._ops.error_function import erfinv
from ._ops.gamma import digamma, lgamma, mvlgamma, polygamma
from ._ops.gathering import gather, index_add, index_copy, index_select, nonzero, scatter, scatter_add
from ._ops.indexing import index_fill, index_put, index_put_, masked_select
from ._ops.inspection import get_device, is_conj, is_nonzero, is_same_size, is_signed
from ._ops.join import (
    cat, hstack, meshgrid, roll, stack, tile, tril, triu, view_as_complex, view_as_real, vstack,
)  # fmt: skip
from ._ops.legacy import (
    BFloat16Tensor, BoolTensor, ByteTensor, CharTensor, DoubleTensor, FloatTensor, HalfTensor, IntTensor,
    LongTensor, ShortTensor,
)  # fmt: skip
from ._ops.matrices import adjoint, block_diag, diag, diag_embed, diagflat, trace, tril_indices, triu_indices
from ._ops.neural import layer_norm, log_softmax, relu, rms_norm, softmax
from ._ops.order_statistics import median, mode, nanmedian, nanquantile, quantile
from ._ops.products import addmm, baddbmm, bmm, dot, matmul, mm, mv, outer
from ._ops.promotion import result_type
from ._ops.random import (
    Generator, bernoulli, default_generator, get_rng_state, initial_seed, manual_seed, normal, rand,
    rand_like, randint, randint_like, randn, randn_like, randperm, seed, set_rng_state,
)  # fmt: skip
from ._ops.reducing_scatter import index_reduce, scatter_reduce
from ._ops.reduction import (
    all, amax, amin, any, argmax, argmin, count_nonzero, cumsum, logsumexp, max, mean, min, norm, prod, std,
    std_mean, sum, var, var_mean,
)  # fmt: skip
from ._ops.sampling import multinomial, poisson
from ._ops.scans import cummax, cummin, cumprod, logcumsumexp
from ._ops.searching import bucketize, isin, searchsorted
from ._ops.selecting import (
    argwhere, diagonal_scatter, masked_scatter, put, repeat_interleave, select_scatter, slice_scatter, take,
    take_along_dim, unravel_index,
)  # fmt: skip
from ._ops.settings import (
    get_float32_matmul_precision, get_num_threads, set_default_dtype, set_float32_matmul_precision,
    set_num_threads,
)  # fmt: skip
from ._ops.shape import (
    broadcast_shapes, broadcast_tensors, broadcast_to, chunk, diagonal, flatten, flip, movedim, narrow,
    permute, ravel, reshape, select, split, squeeze, t, transpose, unbind, unflatten, unsqueeze,
)  # fmt: skip
from ._ops.sorting import argsort, kthvalue, msort, sort, topk
from ._ops.statistics import aminmax, corrcoef, cov, nanmean, nansum
from ._ops.tapers import bartlett_window, blackman_window, hamming_window, hann_window, kaiser_window
from ._ops.transcendental import (
    acos, acosh, asin, asinh, atan, atan2, atanh, cos, cosh, deg2rad, erf, erfc, exp, exp2, expm1, hypot, log,
    log1p, log2, log10, logaddexp, logit, rad2deg, rsqrt, sigmoid, sin, sinh, sqrt, tan, tanh, xlogy,
)  # fmt: skip
from ._ops.vector_products import addbmm, addmv, addr, cross, inner, kron, matrix_power, vander, vdot
from ._printing import set_printoptions
from ._queries import get_default_dtype, is_complex, is_floating_point, is_tensor, numel
from ._runtime.backend import OutOfMemoryError
from ._spectrogram import istft, stft
from ._tensor import Tensor
from ._transforms import vmap
from .amp import GradScaler, autocast, get_autocast_dtype, is_autocast_enabled
from .nn.functional import (
    cosine_similarity, pairwise_distance, pdist, pixel_shuffle, pixel_unshuffle, relu_, selu,
)  # fmt: skip
from .serialization import load, save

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
conj_physical = conj
trapz = trapezoid
resolve_neg = resolve_conj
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

_keywords.extend_namespace(globals())
_missing.explain_in(globals())

# fmt: off
__all__ = [
    "BFloat16Tensor", "BoolTensor", "ByteTensor", "CharTensor", "DoubleTensor", "FloatTensor", "Generator",
    "GradScaler", "HalfTensor", "IntTensor", "LongTensor", "OutOfMemoryError", "ShortTensor", "Size",
    "Tensor", "abs", "absolute", "acos", "acosh", "add", "addbmm", "addcdiv", "addcmul", "addmm", "addmv",
    "addr", "adjoint", "all", "allclose", "amax", "amin", "aminmax", "amp", "angle", "any", "arange",
    "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh",
    "are_deterministic_algorithms_enabled", "argmax", "argmin", "argsort", "argwhere", "as_tensor", "asin",
    "asinh", "atan", "atan2", "atanh", "atleast_1d", "atleast_2d", "atleast_3d", "autocast", "autograd",
    "backends", "baddbmm", "bartlett_window", "bernoulli", "bfloat16", "bincount", "bitwise_and",
    "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift", "bitwise_xor",
    "blackman_window", "block_diag", "bmm", "bool", "broadcast_shapes", "broadcast_tensors", "broadcast_to",
    "bucketize", "can_cast", "cartesian_prod", "cat", "cdist", "cdouble", "ceil", "cfloat", "channels_last",
    "channels_last_3d", "chunk", "clamp", "clamp_max", "clamp_min", "clip", "clone", "column_stack",
    "combinations", "compile", "complex", "complex128", "complex64", "concat", "concatenate", "conj",
    "conj_physical", "contiguous_format", "conv1d", "conv2d", "conv3d", "conv_transpose1d",
    "conv_transpose2d", "conv_transpose3d", "copysign", "corrcoef", "cos", "cosh", "cosine_similarity",
    "count_nonzero", "cov", "cross", "cuda", "cummax", "cummin", "cumprod", "cumsum", "cumulative_trapezoid",
    "default_generator", "deg2rad", "detach", "device", "diag", "diag_embed", "diagflat", "diagonal",
    "diagonal_scatter", "diff", "digamma", "dist", "distributions", "div", "divide", "dot", "double",
    "dsplit", "dstack", "dtype", "e", "einsum", "empty", "empty_like", "enable_grad", "eq", "equal", "erf",
    "erfc", "erfinv", "exp", "exp2", "expm1", "eye", "fft", "finfo", "fix", "flatten", "flip", "fliplr",
    "flipud", "float", "float16", "float32", "float64", "floor", "floor_divide", "fmax", "fmin", "fmod",
    "frac", "from_numpy", "full", "full_like", "func", "gather", "ge", "ger", "get_autocast_dtype",
    "get_default_device", "get_default_dtype", "get_device", "get_float32_matmul_precision",
    "get_num_threads", "get_rng_state", "gradient", "greater", "greater_equal", "gt", "half",
    "hamming_window", "hann_window", "heaviside", "histc", "histogram", "hsplit", "hstack", "hypot", "i0",
    "iinfo", "imag", "index_add", "index_copy", "index_fill", "index_put", "index_put_", "index_reduce",
    "index_select", "inf", "inference_mode", "initial_seed", "inner", "int", "int16", "int32", "int64",
    "int8", "is_autocast_enabled", "is_complex", "is_conj", "is_floating_point", "is_grad_enabled",
    "is_nonzero", "is_same_size", "is_signed", "is_tensor", "isclose", "isfinite", "isin", "isinf", "isnan",
    "isneginf", "isposinf", "isreal", "istft", "kaiser_window", "kron", "kthvalue", "layer_norm", "layout",
    "ldexp", "le", "lerp", "less", "less_equal", "lgamma", "linalg", "linspace", "load", "log", "log10",
    "log1p", "log2", "log_softmax", "logaddexp", "logaddexp2", "logcumsumexp", "logical_and", "logical_not",
    "logical_or", "logical_xor", "logit", "logspace", "logsumexp", "long", "lt", "manual_seed", "masked_fill",
    "masked_scatter", "masked_select", "matmul", "matrix_power", "max", "maximum", "mean", "median",
    "memory_format", "meshgrid", "min", "minimum", "mm", "mode", "moveaxis", "movedim", "msort", "mul",
    "multinomial", "multiply", "mv", "mvlgamma", "nan", "nan_to_num", "nanmean", "nanmedian", "nanquantile",
    "nansum", "narrow", "ne", "neg", "negative", "newaxis", "nn", "no_grad", "nonzero", "norm", "normal",
    "not_equal", "numel", "ones", "ones_like", "optim", "outer", "pairwise_distance", "pdist", "permute",
    "pi", "pixel_shuffle", "pixel_unshuffle", "poisson", "polar", "polygamma", "positive", "pow",
    "preserve_format", "prod", "promote_types", "put", "quantile", "rad2deg", "rand", "rand_like", "randint",
    "randint_like", "randn", "randn_like", "randperm", "ravel", "real", "reciprocal", "relu", "relu_",
    "remainder", "renorm", "repeat_interleave", "reshape", "resolve_conj", "resolve_neg", "result_type",
    "rms_norm", "roll", "rot90", "round", "row_stack", "rsqrt", "rsub", "save", "scatter", "scatter_add",
    "scatter_reduce", "searchsorted", "seed", "select", "select_scatter", "selu", "serialization",
    "set_default_device", "set_default_dtype", "set_float32_matmul_precision", "set_grad_enabled",
    "set_num_threads", "set_printoptions", "set_rng_state", "sgn", "short", "sigmoid", "sign", "signbit",
    "sin", "sinc", "sinh", "slice_scatter", "softmax", "sort", "special", "split", "split_with_sizes", "sqrt",
    "square", "squeeze", "stack", "std", "std_mean", "stft", "strided", "sub", "subtract", "sum", "swapaxes",
    "swapdims", "t", "take", "take_along_dim", "tan", "tanh", "tensor", "tensor_split", "tensordot", "tile",
    "topk", "trace", "transpose", "trapezoid", "trapz", "tril", "tril_indices", "triu", "triu_indices",
    "true_divide", "trunc", "uint8", "unbind", "unflatten", "unique", "unique_consecutive", "unravel_index",
    "unsqueeze", "use_deterministic_algorithms", "utils", "vander", "var", "var_mean", "vdot",
    "view_as_complex", "view_as_real", "vmap", "vsplit", "vstack", "webgpu", "where", "xlogy", "zeros",
    "zeros_like",
]
# fmt: on
