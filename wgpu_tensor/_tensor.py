"""The Tensor class: an index of the functions in `_ops/`. Its attributes are in `_handle.py`."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _core, _keywords
from ._autograd import entry_points, tape
from ._devices import DeviceLike
from ._graph import dtypes
from ._graph.node import Supplied
from ._handle import Handle
from ._ops import (
    arithmetic,
    arranging,
    bessel,
    calculus,
    comparison,
    conversion,
    counting,
    creation,
    distances,
    elementwise,
    error_function,
    gamma,
    gathering,
    indexing,
    join,
    legacy,
    matrices,
    neural,
    order_statistics,
    products,
    random,
    reducing_scatter,
    reduction,
    sampling,
    scans,
    selecting,
    shape,
    sorting,
    statistics,
    transcendental,
    vector_products,
)
from ._ops.conversion import in_place

_OPERANDS = (Handle, float, int, complex, Supplied, np.generic, np.ndarray)


def _operator(function: Callable[..., Tensor]) -> Callable[[Tensor, Any], Tensor]:
    def operator(self: Tensor, other: Any) -> Any:
        return function(self, other) if isinstance(other, _OPERANDS) else NotImplemented

    return operator


def _reflected(function: Callable[..., Tensor]) -> Callable[[Tensor, Any], Tensor]:
    return _operator(lambda self, other: function(other, self))


class Tensor(Handle):
    """An array on a GPU or on the CPU, with PyTorch's methods. Make one with `tensor`, `zeros` or `randn`."""

    __slots__ = ()

    def __new__(cls, *data: Any, device: DeviceLike = None) -> Any:
        return cls._make_subclass(cls, legacy.FloatTensor(*data, device=device))

    def __repr__(self) -> str:
        from ._printing import format_tensor

        return format_tensor(self)

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: builtins.bool | None = None,
        create_graph: builtins.bool = False,
        inputs: Any = None,
    ) -> None:
        """Adds this tensor's gradient to the `.grad` of each leaf that it came from."""
        entry_points.backward(self, gradient, retain_graph, create_graph, inputs)

    register_hook = entry_points.register_hook
    retain_grad = entry_points.retain_grad

    @property
    def retains_grad(self) -> builtins.bool:
        """Whether `retain_grad` was called on this tensor, which is not a leaf."""
        edge = tape.history(tape.taped(self))
        return edge is not None and not self.is_leaf and edge[1] in (edge[0].retained or ())

    @property
    def T(self) -> Tensor:
        return self.permute(range(self.ndim)[::-1])

    @property
    def mT(self) -> Tensor:
        if self._layout.ndim == 1:
            raise RuntimeError("mT is only supported on matrices or batches of matrices, but got a vector")
        return self.transpose(-2, -1) if self._layout.ndim else self

    @property
    def mH(self) -> Tensor:
        return self.mT.conj()

    @property
    def H(self) -> Tensor:
        if self._layout.ndim not in (0, 2):
            raise RuntimeError(
                f"H is only supported on matrices, but got {self.ndim} dims. For a batch, use mH."
            )
        return self.mH

    @property
    def real(self) -> Tensor:
        return arithmetic.real(self)

    @property
    def imag(self) -> Tensor:
        return arithmetic.imag(self)

    def cpu(self) -> Tensor:
        return self.to("cpu")

    def cuda(self, device: DeviceLike = None, non_blocking: builtins.bool = False) -> Tensor:
        return self if device is None and self.is_cuda else self.to("webgpu" if device is None else device)

    def type_as(self, other: Tensor) -> Tensor:
        return self.to(other)

    def where(self, condition: Tensor, other: Any) -> Tensor:
        return comparison.where(condition, self, other)

    def polygamma(self, n: builtins.int) -> Tensor:
        return gamma.polygamma(n, self)

    def __pos__(self) -> Tensor:
        return self

    abs = arithmetic.abs
    abs_ = in_place(arithmetic.abs)
    add = arithmetic.add
    add_ = in_place(arithmetic.add)
    addcdiv = arithmetic.addcdiv
    addcdiv_ = in_place(arithmetic.addcdiv)
    addcmul = arithmetic.addcmul
    addcmul_ = in_place(arithmetic.addcmul)
    angle = arithmetic.angle
    ceil = arithmetic.ceil
    ceil_ = in_place(arithmetic.ceil)
    conj = arithmetic.conj
    copysign = arithmetic.copysign
    copysign_ = in_place(arithmetic.copysign)
    div = arithmetic.div
    div_ = in_place(arithmetic.div)
    floor = arithmetic.floor
    floor_ = in_place(arithmetic.floor)
    floor_divide = arithmetic.floor_divide
    floor_divide_ = in_place(arithmetic.floor_divide)
    fmod = arithmetic.fmod
    fmod_ = in_place(arithmetic.fmod)
    frac = arithmetic.frac
    frac_ = in_place(arithmetic.frac)
    lerp = arithmetic.lerp
    lerp_ = in_place(arithmetic.lerp)
    mul = arithmetic.mul
    mul_ = in_place(arithmetic.mul)
    neg = arithmetic.neg
    neg_ = in_place(arithmetic.neg)
    pow = arithmetic.pow
    pow_ = in_place(arithmetic.pow)
    reciprocal = arithmetic.reciprocal
    reciprocal_ = in_place(arithmetic.reciprocal)
    remainder = arithmetic.remainder
    remainder_ = in_place(arithmetic.remainder)
    round = arithmetic.round
    round_ = in_place(arithmetic.round)
    sgn = arithmetic.sgn
    sgn_ = in_place(arithmetic.sgn)
    sign = arithmetic.sign
    sign_ = in_place(arithmetic.sign)
    square = arithmetic.square
    square_ = in_place(arithmetic.square)
    sub = arithmetic.sub
    sub_ = in_place(arithmetic.sub)
    true_divide = arithmetic.true_divide
    true_divide_ = in_place(arithmetic.true_divide)
    trunc = arithmetic.trunc
    trunc_ = in_place(arithmetic.trunc)

    acos = transcendental.acos
    acos_ = in_place(transcendental.acos)
    acosh = transcendental.acosh
    acosh_ = in_place(transcendental.acosh)
    asin = transcendental.asin
    asin_ = in_place(transcendental.asin)
    asinh = transcendental.asinh
    asinh_ = in_place(transcendental.asinh)
    atan = transcendental.atan
    atan_ = in_place(transcendental.atan)
    atan2 = transcendental.atan2
    atan2_ = in_place(transcendental.atan2)
    atanh = transcendental.atanh
    atanh_ = in_place(transcendental.atanh)
    cos = transcendental.cos
    cos_ = in_place(transcendental.cos)
    cosh = transcendental.cosh
    cosh_ = in_place(transcendental.cosh)
    deg2rad = transcendental.deg2rad
    erf = transcendental.erf
    erf_ = in_place(transcendental.erf)
    erfc = transcendental.erfc
    erfc_ = in_place(transcendental.erfc)
    exp = transcendental.exp
    exp_ = in_place(transcendental.exp)
    exp2 = transcendental.exp2
    exp2_ = in_place(transcendental.exp2)
    expm1 = transcendental.expm1
    expm1_ = in_place(transcendental.expm1)
    hypot = transcendental.hypot
    hypot_ = in_place(transcendental.hypot)
    log = transcendental.log
    log_ = in_place(transcendental.log)
    log10 = transcendental.log10
    log10_ = in_place(transcendental.log10)
    log1p = transcendental.log1p
    log1p_ = in_place(transcendental.log1p)
    log2 = transcendental.log2
    log2_ = in_place(transcendental.log2)
    logaddexp = transcendental.logaddexp
    logit = transcendental.logit
    logit_ = in_place(transcendental.logit)
    rad2deg = transcendental.rad2deg
    rsqrt = transcendental.rsqrt
    rsqrt_ = in_place(transcendental.rsqrt)
    sigmoid = transcendental.sigmoid
    sigmoid_ = in_place(transcendental.sigmoid)
    sin = transcendental.sin
    sin_ = in_place(transcendental.sin)
    sinh = transcendental.sinh
    sinh_ = in_place(transcendental.sinh)
    sqrt = transcendental.sqrt
    sqrt_ = in_place(transcendental.sqrt)
    tan = transcendental.tan
    tan_ = in_place(transcendental.tan)
    tanh = transcendental.tanh
    tanh_ = in_place(transcendental.tanh)
    xlogy = transcendental.xlogy
    xlogy_ = in_place(transcendental.xlogy)

    allclose = comparison.allclose
    bitwise_and = comparison.bitwise_and
    bitwise_and_ = in_place(comparison.bitwise_and)
    bitwise_left_shift = comparison.bitwise_left_shift
    bitwise_left_shift_ = in_place(comparison.bitwise_left_shift)
    bitwise_not = comparison.bitwise_not
    bitwise_not_ = in_place(comparison.bitwise_not)
    bitwise_or = comparison.bitwise_or
    bitwise_or_ = in_place(comparison.bitwise_or)
    bitwise_right_shift = comparison.bitwise_right_shift
    bitwise_right_shift_ = in_place(comparison.bitwise_right_shift)
    bitwise_xor = comparison.bitwise_xor
    bitwise_xor_ = in_place(comparison.bitwise_xor)
    clamp = comparison.clamp
    clamp_ = in_place(comparison.clamp)
    clamp_max = comparison.clamp_max
    clamp_max_ = in_place(comparison.clamp_max)
    clamp_min = comparison.clamp_min
    clamp_min_ = in_place(comparison.clamp_min)
    eq = comparison.eq
    eq_ = in_place(comparison.eq)
    equal = comparison.equal
    ge = comparison.ge
    ge_ = in_place(comparison.ge)
    gt = comparison.gt
    gt_ = in_place(comparison.gt)
    isclose = comparison.isclose
    isfinite = comparison.isfinite
    isinf = comparison.isinf
    isnan = comparison.isnan
    le = comparison.le
    le_ = in_place(comparison.le)
    logical_and = comparison.logical_and
    logical_and_ = in_place(comparison.logical_and)
    logical_not = comparison.logical_not
    logical_not_ = in_place(comparison.logical_not)
    logical_or = comparison.logical_or
    logical_or_ = in_place(comparison.logical_or)
    logical_xor = comparison.logical_xor
    logical_xor_ = in_place(comparison.logical_xor)
    lt = comparison.lt
    lt_ = in_place(comparison.lt)
    masked_fill = comparison.masked_fill
    masked_fill_ = in_place(comparison.masked_fill)
    maximum = comparison.maximum
    minimum = comparison.minimum
    nan_to_num = comparison.nan_to_num
    nan_to_num_ = in_place(comparison.nan_to_num)
    ne = comparison.ne
    ne_ = in_place(comparison.ne)
    signbit = comparison.signbit

    broadcast_to = shape.broadcast_to
    chunk = shape.chunk
    diagonal = shape.diagonal
    expand = shape.expand
    expand_as = shape.expand_as
    flatten = shape.flatten
    flip = shape.flip
    movedim = shape.movedim
    narrow = shape.narrow
    permute = shape.permute
    ravel = shape.ravel
    reshape = shape.reshape
    reshape_as = shape.reshape_as
    select = shape.select
    split = shape.split
    squeeze = shape.squeeze
    t = shape.t
    transpose = shape.transpose
    unbind = shape.unbind
    unflatten = shape.unflatten
    unfold = shape.unfold
    unsqueeze = shape.unsqueeze
    view = shape.view
    view_as = shape.view_as
    squeeze_ = arranging.view_in_place(shape.squeeze)
    t_ = arranging.view_in_place(shape.t)
    transpose_ = arranging.view_in_place(shape.transpose)
    unsqueeze_ = arranging.view_in_place(shape.unsqueeze)

    repeat = join.repeat
    roll = join.roll
    tile = join.tile
    tril = join.tril
    tril_ = in_place(join.tril)
    triu = join.triu
    triu_ = in_place(join.triu)

    gather = gathering.gather
    index_add = gathering.index_add
    index_add_ = gathering.index_add_
    index_copy = gathering.index_copy
    index_copy_ = gathering.index_copy_
    index_select = gathering.index_select
    nonzero = gathering.nonzero
    scatter = gathering.scatter
    scatter_ = gathering.scatter_
    scatter_add = gathering.scatter_add
    scatter_add_ = gathering.scatter_add_

    index_fill = indexing.index_fill
    index_fill_ = indexing.index_fill_
    index_put = indexing.index_put
    index_put_ = indexing.index_put_
    masked_select = indexing.masked_select

    all = reduction.all
    amax = reduction.amax
    amin = reduction.amin
    any = reduction.any
    argmax = reduction.argmax
    argmin = reduction.argmin
    count_nonzero = reduction.count_nonzero
    cumsum = reduction.cumsum
    cumsum_ = in_place(reduction.cumsum)
    logsumexp = reduction.logsumexp
    max = reduction.max
    mean = reduction.mean
    min = reduction.min
    norm = reduction.norm
    prod = reduction.prod
    std = reduction.std
    sum = reduction.sum
    sum_to_size = reduction.sum_to_size
    var = reduction.var

    addmm = products.addmm
    addmm_ = in_place(products.addmm)
    baddbmm = products.baddbmm
    baddbmm_ = in_place(products.baddbmm)
    bmm = products.bmm
    dot = products.dot
    matmul = products.matmul
    mm = products.mm
    mv = products.mv
    outer = products.outer

    log_softmax = neural.log_softmax
    relu = neural.relu
    relu_ = in_place(neural.relu)
    softmax = neural.softmax

    argsort = sorting.argsort
    kthvalue = sorting.kthvalue
    msort = sorting.msort
    sort = sorting.sort
    topk = sorting.topk

    cauchy_ = sampling.cauchy_
    geometric_ = sampling.geometric_
    log_normal_ = sampling.log_normal_
    multinomial = sampling.multinomial

    argwhere = selecting.argwhere
    diagonal_scatter = selecting.diagonal_scatter
    masked_scatter = selecting.masked_scatter
    masked_scatter_ = in_place(selecting.masked_scatter)
    put = selecting.put
    put_ = in_place(selecting.put)
    repeat_interleave = selecting.repeat_interleave
    select_scatter = selecting.select_scatter
    slice_scatter = selecting.slice_scatter
    take = selecting.take
    take_along_dim = selecting.take_along_dim

    dsplit = arranging.dsplit
    fliplr = arranging.fliplr
    flipud = arranging.flipud
    hsplit = arranging.hsplit
    rot90 = arranging.rot90
    split_with_sizes = arranging.split_with_sizes
    tensor_split = arranging.tensor_split
    vsplit = arranging.vsplit

    diag = matrices.diag
    diag_embed = matrices.diag_embed
    diagflat = matrices.diagflat
    fill_diagonal_ = matrices.fill_diagonal_
    trace = matrices.trace

    fmax = elementwise.fmax
    fmin = elementwise.fmin
    heaviside = elementwise.heaviside
    heaviside_ = in_place(elementwise.heaviside)
    isneginf = elementwise.isneginf
    isposinf = elementwise.isposinf
    isreal = elementwise.isreal
    ldexp = elementwise.ldexp
    ldexp_ = in_place(elementwise.ldexp)
    logaddexp2 = elementwise.logaddexp2
    positive = elementwise.positive
    resolve_conj = resolve_neg = elementwise.resolved_view
    sinc = elementwise.sinc
    sinc_ = in_place(elementwise.sinc)

    erfinv = error_function.erfinv
    erfinv_ = in_place(error_function.erfinv)

    i0 = bessel.i0
    i0_ = in_place(bessel.i0)

    digamma = gamma.digamma
    digamma_ = in_place(gamma.digamma)
    lgamma = gamma.lgamma
    lgamma_ = in_place(gamma.lgamma)
    mvlgamma = gamma.mvlgamma
    mvlgamma_ = in_place(gamma.mvlgamma)

    median = order_statistics.median
    mode = order_statistics.mode
    nanmedian = order_statistics.nanmedian
    nanquantile = order_statistics.nanquantile
    quantile = order_statistics.quantile

    aminmax = statistics.aminmax
    corrcoef = statistics.corrcoef
    cov = statistics.cov
    nanmean = statistics.nanmean
    nansum = statistics.nansum

    bincount = counting.bincount
    histc = counting.histc
    histogram = counting.histogram
    unique = counting.unique
    unique_consecutive = counting.unique_consecutive

    cummax = scans.cummax
    cummin = scans.cummin
    cumprod = scans.cumprod
    cumprod_ = in_place(scans.cumprod)
    logcumsumexp = scans.logcumsumexp

    index_reduce = reducing_scatter.index_reduce
    index_reduce_ = in_place(reducing_scatter.index_reduce)
    scatter_reduce = reducing_scatter.scatter_reduce
    scatter_reduce_ = in_place(reducing_scatter.scatter_reduce)

    diff = calculus.diff

    dist = distances.dist
    renorm = distances.renorm
    renorm_ = in_place(distances.renorm)

    addbmm = vector_products.addbmm
    addbmm_ = in_place(vector_products.addbmm)
    addmv = vector_products.addmv
    addmv_ = in_place(vector_products.addmv)
    addr = vector_products.addr
    addr_ = in_place(vector_products.addr)
    cross = vector_products.cross
    inner = vector_products.inner
    kron = vector_products.kron
    matrix_power = vector_products.matrix_power
    vdot = vector_products.vdot

    new = legacy.new
    type = legacy.type

    new_empty = creation.new_empty
    new_full = creation.new_full
    new_ones = creation.new_ones
    new_tensor = creation.new_tensor
    new_zeros = creation.new_zeros

    bernoulli = random.bernoulli
    bernoulli_ = random.bernoulli_
    exponential_ = random.exponential_
    normal_ = random.normal_
    random_ = random.random_
    uniform_ = random.uniform_

    clone = conversion.clone
    contiguous = conversion.contiguous
    copy_ = conversion.copy_
    fill_ = conversion.fill_
    is_contiguous = conversion.is_contiguous
    item = conversion.item
    numpy = conversion.numpy
    numpy_async = conversion.numpy_async
    to = conversion.to
    tolist = conversion.tolist
    zero_ = conversion.zero_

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
    clip_ = clamp_

    __add__, __radd__, __iadd__ = _operator(arithmetic.add), _reflected(arithmetic.add), add_
    __sub__, __rsub__, __isub__ = _operator(arithmetic.sub), _reflected(arithmetic.sub), sub_
    __mul__, __rmul__, __imul__ = _operator(arithmetic.mul), _reflected(arithmetic.mul), mul_
    __truediv__, __rtruediv__, __itruediv__ = (
        _operator(arithmetic.true_divide),
        _reflected(arithmetic.true_divide),
        true_divide_,
    )
    __floordiv__, __rfloordiv__, __ifloordiv__ = (
        _operator(arithmetic.floor_divide),
        _reflected(arithmetic.floor_divide),
        floor_divide_,
    )
    __mod__, __rmod__, __imod__ = (
        _operator(arithmetic.remainder),
        _reflected(arithmetic.remainder),
        remainder_,
    )
    __pow__, __rpow__, __ipow__ = _operator(arithmetic.pow), _reflected(arithmetic.pow), pow_
    __lshift__, __rlshift__, __ilshift__ = (
        _operator(comparison.bitwise_left_shift),
        _reflected(comparison.bitwise_left_shift),
        bitwise_left_shift_,
    )
    __rshift__, __rrshift__, __irshift__ = (
        _operator(comparison.bitwise_right_shift),
        _reflected(comparison.bitwise_right_shift),
        bitwise_right_shift_,
    )
    __xor__, __rxor__, __ixor__ = (
        _operator(comparison.bitwise_xor),
        _reflected(comparison.bitwise_xor),
        bitwise_xor_,
    )
    __and__, __rand__, __iand__ = (
        _operator(comparison.bitwise_and),
        _reflected(comparison.bitwise_and),
        bitwise_and_,
    )
    __or__, __ror__, __ior__ = (
        _operator(comparison.bitwise_or),
        _reflected(comparison.bitwise_or),
        bitwise_or_,
    )
    __matmul__, __rmatmul__ = _operator(products.matmul), _reflected(products.matmul)
    __eq__ = _operator(comparison.eq)  # type: ignore[assignment]
    __ne__ = _operator(comparison.ne)  # type: ignore[assignment]
    __lt__ = _operator(comparison.lt)
    __le__ = _operator(comparison.le)
    __gt__ = _operator(comparison.gt)
    __ge__ = _operator(comparison.ge)
    __neg__, __abs__, __invert__ = neg, abs, bitwise_not
    __getitem__, __setitem__ = indexing.getitem, indexing.setitem
    __hash__ = Handle.__hash__

    bfloat16 = conversion.converter(dtypes.bfloat16)
    bool = conversion.converter(dtypes.bool_)
    byte = conversion.converter(dtypes.uint8)
    cfloat = conversion.converter(dtypes.complex64)
    char = conversion.converter(dtypes.int8)
    double = conversion.converter(dtypes.float64)
    float = conversion.converter(dtypes.float32)
    half = conversion.converter(dtypes.float16)
    int = conversion.converter(dtypes.int32)
    long = conversion.converter(dtypes.int64)
    short = conversion.converter(dtypes.int16)


_keywords.extend_methods(Tensor)
_core.register(Tensor, tape.record)
