"""PyTorch's API on any GPU, through WebGPU: `import wgpu_tensor as torch`."""

from functools import partial as _partial
from math import e, inf, nan, pi

from . import amp, autograd, backends, cuda, func, nn, optim, serialization, utils, webgpu
from ._autograd.grad_mode import enable_grad, inference_mode, is_grad_enabled, no_grad, set_grad_enabled
from ._compile import compile
from ._devices import get_default_device, set_default_device
from ._graph.device import device
from ._graph.dtypes import (
    bfloat16,
    can_cast,
    complex64,
    complex128,
    dtype,
    finfo,
    float16,
    float32,
    float64,
    iinfo,
    int8,
    int16,
    int32,
    int64,
    promote_types,
    uint8,
)
from ._graph.dtypes import bool_ as bool
from ._graph.layout import Size, contiguous_format, layout, memory_format, preserve_format
from ._ops.arithmetic import (
    abs,
    add,
    addcdiv,
    addcmul,
    angle,
    ceil,
    conj,
    copysign,
    div,
    floor,
    floor_divide,
    fmod,
    frac,
    imag,
    lerp,
    mul,
    neg,
    polar,
    pow,
    real,
    reciprocal,
    remainder,
    round,
    rsub,
    sgn,
    sign,
    square,
    sub,
    true_divide,
    trunc,
)
from ._ops.arithmetic import complex_ as complex
from ._ops.arranging import (
    atleast_1d,
    atleast_2d,
    atleast_3d,
    cartesian_prod,
    column_stack,
    combinations,
    dsplit,
    dstack,
    fliplr,
    flipud,
    hsplit,
    rot90,
    split_with_sizes,
    tensor_split,
    vsplit,
)
from ._ops.comparison import (
    allclose,
    bitwise_and,
    bitwise_left_shift,
    bitwise_not,
    bitwise_or,
    bitwise_right_shift,
    bitwise_xor,
    clamp,
    clamp_max,
    clamp_min,
    eq,
    equal,
    ge,
    gt,
    isclose,
    isfinite,
    isinf,
    isnan,
    le,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    lt,
    masked_fill,
    maximum,
    minimum,
    nan_to_num,
    ne,
    signbit,
    where,
)
from ._ops.conversion import clone
from ._ops.convolution import conv1d, conv2d, conv3d, conv_transpose1d, conv_transpose2d, conv_transpose3d
from ._ops.creation import (
    arange,
    as_tensor,
    empty,
    empty_like,
    eye,
    from_numpy,
    full,
    full_like,
    linspace,
    logspace,
    ones,
    ones_like,
    tensor,
    zeros,
    zeros_like,
)
from ._ops.determinism import are_deterministic_algorithms_enabled, use_deterministic_algorithms
from ._ops.einsum import einsum, tensordot
from ._ops.elementwise import (
    fmax,
    fmin,
    heaviside,
    isneginf,
    isposinf,
    isreal,
    ldexp,
    logaddexp2,
    positive,
    sinc,
)
from ._ops.error_function import erfinv
from ._ops.gathering import gather, index_add, index_copy, index_select, nonzero, scatter, scatter_add
from ._ops.indexing import index_fill, index_put, index_put_, masked_select
from ._ops.join import (
    cat,
    hstack,
    meshgrid,
    roll,
    stack,
    tile,
    tril,
    triu,
    view_as_complex,
    view_as_real,
    vstack,
)
from ._ops.matrices import block_diag, diag, diag_embed, diagflat, trace, tril_indices, triu_indices
from ._ops.neural import layer_norm, log_softmax, relu, rms_norm, softmax
from ._ops.precision import get_float32_matmul_precision, set_default_dtype, set_float32_matmul_precision
from ._ops.products import addmm, baddbmm, bmm, dot, matmul, mm, mv, outer
from ._ops.promotion import result_type
from ._ops.random import (
    Generator,
    bernoulli,
    default_generator,
    get_rng_state,
    initial_seed,
    manual_seed,
    normal,
    rand,
    rand_like,
    randint,
    randint_like,
    randn,
    randn_like,
    randperm,
    seed,
    set_rng_state,
)
from ._ops.reduction import (
    all,
    amax,
    amin,
    any,
    argmax,
    argmin,
    count_nonzero,
    cumsum,
    logsumexp,
    max,
    mean,
    min,
    norm,
    prod,
    std,
    std_mean,
    sum,
    var,
    var_mean,
)
from ._ops.sampling import multinomial
from ._ops.searching import bucketize, isin, searchsorted
from ._ops.selecting import (
    argwhere,
    diagonal_scatter,
    masked_scatter,
    put,
    repeat_interleave,
    select_scatter,
    slice_scatter,
    take,
    take_along_dim,
    unravel_index,
)
from ._ops.shape import (
    broadcast_shapes,
    broadcast_tensors,
    broadcast_to,
    chunk,
    diagonal,
    flatten,
    flip,
    movedim,
    narrow,
    permute,
    ravel,
    reshape,
    select,
    split,
    squeeze,
    t,
    transpose,
    unbind,
    unflatten,
    unsqueeze,
)
from ._ops.sorting import argsort, kthvalue, msort, sort, topk
from ._ops.transcendental import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    cos,
    cosh,
    deg2rad,
    erf,
    erfc,
    exp,
    exp2,
    expm1,
    hypot,
    log,
    log1p,
    log2,
    log10,
    logaddexp,
    logit,
    rad2deg,
    rsqrt,
    sigmoid,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
    xlogy,
)
from ._printing import set_printoptions
from ._queries import get_default_dtype, is_complex, is_floating_point, is_tensor, numel
from ._runtime.backend import OutOfMemoryError
from ._tensor import Tensor
from ._tensor import typed_tensor as _typed_tensor
from ._transforms import vmap
from .amp import GradScaler, autocast, get_autocast_dtype, is_autocast_enabled
from .serialization import load, save

__version__ = "0.1.0"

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
BoolTensor = _partial(_typed_tensor, bool)
ByteTensor = _partial(_typed_tensor, uint8)
FloatTensor = _partial(_typed_tensor, float32)
HalfTensor = _partial(_typed_tensor, float16)
IntTensor = _partial(_typed_tensor, int32)
LongTensor = _partial(_typed_tensor, int64)

# fmt: off
__all__ = [
    "BoolTensor", "ByteTensor", "FloatTensor", "Generator", "GradScaler", "HalfTensor", "IntTensor",
    "LongTensor", "OutOfMemoryError", "Size", "Tensor", "abs", "absolute", "acos", "acosh", "add", "addcdiv",
    "addcmul", "addmm", "all", "allclose", "amax", "amin", "amp", "angle", "any", "arange", "arccos",
    "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "are_deterministic_algorithms_enabled",
    "argmax", "argmin", "argsort", "argwhere", "as_tensor", "asin", "asinh", "atan", "atan2", "atanh",
    "atleast_1d", "atleast_2d", "atleast_3d", "autocast", "autograd", "backends", "baddbmm", "bernoulli",
    "bfloat16", "bitwise_and", "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift",
    "bitwise_xor", "block_diag", "bmm", "bool", "broadcast_shapes", "broadcast_tensors", "broadcast_to",
    "bucketize", "can_cast", "cartesian_prod", "cat", "cdouble", "ceil", "cfloat", "channels_last",
    "channels_last_3d", "chunk", "clamp", "clamp_max", "clamp_min", "clip", "clone", "column_stack",
    "combinations", "compile", "complex", "complex128", "complex64", "concat", "concatenate", "conj",
    "conj_physical", "contiguous_format", "conv1d", "conv2d", "conv3d", "conv_transpose1d",
    "conv_transpose2d", "conv_transpose3d", "copysign", "cos", "cosh", "count_nonzero", "cuda", "cumsum",
    "default_generator", "deg2rad", "device", "diag", "diag_embed", "diagflat", "diagonal",
    "diagonal_scatter", "div", "divide", "dot", "double", "dsplit", "dstack", "dtype", "e", "einsum", "empty",
    "empty_like", "enable_grad", "eq", "equal", "erf", "erfc", "erfinv", "exp", "exp2", "expm1", "eye",
    "finfo", "fix", "flatten", "flip", "fliplr", "flipud", "float", "float16", "float32", "float64", "floor",
    "floor_divide", "fmax", "fmin", "fmod", "frac", "from_numpy", "full", "full_like", "func", "gather", "ge",
    "ger", "get_autocast_dtype", "get_default_device", "get_default_dtype", "get_float32_matmul_precision",
    "get_rng_state", "greater", "greater_equal", "gt", "half", "heaviside", "hsplit", "hstack", "hypot",
    "iinfo", "imag", "index_add", "index_copy", "index_fill", "index_put", "index_put_", "index_select",
    "inf", "inference_mode", "initial_seed", "int", "int16", "int32", "int64", "int8", "is_autocast_enabled",
    "is_complex", "is_floating_point", "is_grad_enabled", "is_tensor", "isclose", "isfinite", "isin", "isinf",
    "isnan", "isneginf", "isposinf", "isreal", "kthvalue", "layer_norm", "layout", "ldexp", "le", "lerp",
    "less", "less_equal", "linspace", "load", "log", "log10", "log1p", "log2", "log_softmax", "logaddexp",
    "logaddexp2", "logical_and", "logical_not", "logical_or", "logical_xor", "logit", "logspace", "logsumexp",
    "long", "lt", "manual_seed", "masked_fill", "masked_scatter", "masked_select", "matmul", "max", "maximum",
    "mean", "memory_format", "meshgrid", "min", "minimum", "mm", "moveaxis", "movedim", "msort", "mul",
    "multinomial", "multiply", "mv", "nan", "nan_to_num", "narrow", "ne", "neg", "negative", "nn", "no_grad",
    "nonzero", "norm", "normal", "not_equal", "numel", "ones", "ones_like", "optim", "outer", "permute", "pi",
    "polar", "positive", "pow", "preserve_format", "prod", "promote_types", "put", "rad2deg", "rand",
    "rand_like", "randint", "randint_like", "randn", "randn_like", "randperm", "ravel", "real", "reciprocal",
    "relu", "remainder", "repeat_interleave", "reshape", "result_type", "rms_norm", "roll", "rot90", "round",
    "row_stack", "rsqrt", "rsub", "save", "scatter", "scatter_add", "searchsorted", "seed", "select",
    "select_scatter", "serialization", "set_default_device", "set_default_dtype",
    "set_float32_matmul_precision", "set_grad_enabled", "set_printoptions", "set_rng_state", "sgn", "short",
    "sigmoid", "sign", "signbit", "sin", "sinc", "sinh", "slice_scatter", "softmax", "sort", "split",
    "split_with_sizes", "sqrt", "square", "squeeze", "stack", "std", "std_mean", "strided", "sub", "subtract",
    "sum", "swapaxes", "swapdims", "t", "take", "take_along_dim", "tan", "tanh", "tensor", "tensor_split",
    "tensordot", "tile", "topk", "trace", "transpose", "tril", "tril_indices", "triu", "triu_indices",
    "true_divide", "trunc", "uint8", "unbind", "unflatten", "unravel_index", "unsqueeze",
    "use_deterministic_algorithms", "utils", "var", "var_mean", "view_as_complex", "view_as_real", "vmap",
    "vsplit", "vstack", "webgpu", "where", "xlogy", "zeros", "zeros_like",
]
# fmt: on
