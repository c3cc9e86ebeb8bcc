"""The Tensor class: an index of the functions in `_ops/`.

Its attributes are in `attributes.py`, and its elementwise methods and operators in `elementwise.py`.
"""

from __future__ import annotations

import builtins
from typing import Any

from .._api import overrides
from .._api.namespaces import publish_methods
from .._core.autograd import entry_points
from .._core.state import register_class
from .._executors.registry import DeviceLike
from .._graph import dtypes
from .._graph.layout import memory_format, preserve_format
from .._ops.base import conversion, creation, inspection, legacy
from .._ops.base.conversion import in_place
from .._ops.elementwise import arithmetic, comparison
from .._ops.indexing import gathering, matrices, selecting, sorting, subscripts
from .._ops.linalg import cholesky as cholesky_family
from .._ops.linalg import determinants, exponential
from .._ops.linalg import legacy as legacy_linalg
from .._ops.linalg import qr as qr_family
from .._ops.nn import activations, rows
from .._ops.products import matrix_products, vector_products
from .._ops.random import generator, sampling
from .._ops.reduction import (
    calculus,
    counting,
    distances,
    folds,
    order_statistics,
    reducing_scatter,
    scans,
    statistics,
)
from .._ops.shape import arranging, join, reinterpreting, restriding, views
from .._ops.signal import spectrogram
from . import interchange, printing, sparse_methods
from .elementwise import ElementwiseMethods
from .storages import TypedStorage, UntypedStorage


class Tensor(ElementwiseMethods):
    """An array on a GPU or on the CPU, with PyTorch's methods. Make one with `tensor`, `zeros` or `randn`."""

    __slots__ = ()

    def __new__(cls, *data: Any, device: DeviceLike = None) -> Any:
        return cls._make_subclass(cls, legacy.type_of(dtypes.default())(*data, device=device))

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if overrides.overrides(cls):
            overrides.activate()

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Runs `func`, and gives the tensors in its result this class. A subclass may do otherwise."""
        if not all(issubclass(cls, each) for each in types):
            return NotImplemented
        with overrides.suspended():
            return _as_class(func(*args, **kwargs or {}), cls)

    def __repr__(self) -> str:
        return printing.format_tensor(self)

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
    register_post_accumulate_grad_hook = entry_points.register_post_accumulate_grad_hook
    retain_grad = entry_points.retain_grad

    @property
    def T(self) -> Tensor:
        """A view with the order of all dims reversed."""
        return self.permute(range(self.ndim)[::-1])

    @property
    def mT(self) -> Tensor:
        """A view with the last two dims swapped, which transposes each matrix of a batch."""
        if self._layout.ndim == 1:
            raise RuntimeError("mT is only supported on matrices or batches of matrices, but got a vector")
        return self.transpose(-2, -1) if self._layout.ndim else self

    @property
    def mH(self) -> Tensor:
        """The conjugate of `mT`. For complex numbers it is a copy, where PyTorch's is a view."""
        return self.mT.conj()

    @property
    def H(self) -> Tensor:
        """The conjugate transpose of one matrix. For a batch, use `mH`."""
        if self._layout.ndim not in (0, 2):
            raise RuntimeError(
                f"H is only supported on matrices, but got {self.ndim} dims. For a batch, use mH."
            )
        return self.mH

    @property
    def real(self) -> Tensor:
        """The real part: a real tensor itself, and of a complex one a read-only copy."""
        return arithmetic.real(self)

    @property
    def imag(self) -> Tensor:
        """The imaginary part of a complex tensor. Unlike PyTorch's, it is a read-only copy."""
        return arithmetic.imag(self)

    def cpu(self, memory_format: memory_format = preserve_format) -> Tensor:
        """This tensor on the NumPy device: itself if it is there, and otherwise a copy."""
        return self.to("cpu", memory_format=memory_format)

    def cuda(
        self,
        device: DeviceLike = None,
        non_blocking: builtins.bool = False,
        memory_format: memory_format = preserve_format,
    ) -> Tensor:
        """This tensor on a GPU, by default the current one: itself if it is there, and otherwise a copy."""
        return self.to("webgpu" if device is None else device, memory_format=memory_format)

    def type_as(self, other: Tensor) -> Tensor:
        """This tensor with the dtype and device of `other`."""
        return self.to(other)

    def where(self, condition: Tensor, other: Any) -> Tensor:
        """This tensor's elements where `condition` holds, and those of `other` elsewhere."""
        return comparison.where(condition, self, other)

    def split(
        self, split_size: Any = None, dim: builtins.int = 0, *, split_size_or_sections: Any = None
    ) -> tuple[Tensor, ...]:
        """Views of consecutive pieces: of one size, with the last smaller, or of the sizes listed."""
        return views.split(self, split_size_or_sections if split_size is None else split_size, dim)

    def untyped_storage(self) -> UntypedStorage:
        """The bytes that this tensor shares with its views."""
        return UntypedStorage._of(self)

    def storage(self) -> TypedStorage:
        """The elements that this tensor shares with its views."""
        return TypedStorage._of(self)

    def __pos__(self) -> Tensor:
        return self

    broadcast_to = views.broadcast_to
    chunk = views.chunk
    diagonal = views.diagonal
    expand = views.expand
    expand_as = views.expand_as
    flatten = views.flatten
    flip = views.flip
    movedim = views.movedim
    narrow = views.narrow
    permute = views.permute
    ravel = views.ravel
    reshape = views.reshape
    reshape_as = views.reshape_as
    select = views.select
    squeeze = views.squeeze
    squeeze_ = arranging.view_in_place(views.squeeze)
    t = views.t
    t_ = arranging.view_in_place(views.t)
    transpose = views.transpose
    transpose_ = arranging.view_in_place(views.transpose)
    unbind = views.unbind
    unflatten = views.unflatten
    unfold = views.unfold
    unsqueeze = views.unsqueeze
    unsqueeze_ = arranging.view_in_place(views.unsqueeze)
    view = views.view
    view_as = views.view_as
    _reinterpreted = reinterpreting.reinterpreted

    as_strided = restriding.as_strided
    as_strided_ = restriding.as_strided_
    as_strided_scatter = restriding.as_strided_scatter
    is_set_to = restriding.is_set_to
    new_empty_strided = restriding.new_empty_strided
    resize_ = restriding.resize_
    resize_as_ = restriding.resize_as_
    set_ = restriding.set_

    dsplit = arranging.dsplit
    fliplr = arranging.fliplr
    flipud = arranging.flipud
    hsplit = arranging.hsplit
    rot90 = arranging.rot90
    split_with_sizes = arranging.split_with_sizes
    tensor_split = arranging.tensor_split
    vsplit = arranging.vsplit

    repeat = join.repeat
    roll = join.roll
    tile = join.tile

    adjoint = matrices.adjoint
    diag = matrices.diag
    diag_embed = matrices.diag_embed
    diagflat = matrices.diagflat
    fill_diagonal_ = matrices.fill_diagonal_
    trace = matrices.trace
    tril = matrices.tril
    tril_ = in_place(matrices.tril)
    triu = matrices.triu
    triu_ = in_place(matrices.triu)

    gather = gathering.gather
    index_add = gathering.index_add
    index_add_ = gathering.index_add_
    index_copy = gathering.index_copy
    index_copy_ = gathering.index_copy_
    index_select = gathering.index_select
    nonzero = gathering.nonzero
    nonzero_static = gathering.nonzero_static
    scatter = gathering.scatter
    scatter_ = gathering.scatter_
    scatter_add = gathering.scatter_add
    scatter_add_ = gathering.scatter_add_

    index_fill = subscripts.index_fill
    index_fill_ = subscripts.index_fill_
    index_put = subscripts.index_put
    index_put_ = subscripts.index_put_
    masked_select = subscripts.masked_select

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

    index_reduce = reducing_scatter.index_reduce
    index_reduce_ = in_place(reducing_scatter.index_reduce)
    scatter_reduce = reducing_scatter.scatter_reduce
    scatter_reduce_ = in_place(reducing_scatter.scatter_reduce)

    all = folds.all
    amax = folds.amax
    amin = folds.amin
    any = folds.any
    argmax = folds.argmax
    argmin = folds.argmin
    count_nonzero = folds.count_nonzero
    cumsum = scans.cumsum
    cumsum_ = in_place(scans.cumsum)
    logsumexp = folds.logsumexp
    max = folds.max
    mean = folds.mean
    min = folds.min
    norm = legacy_linalg.norm
    prod = folds.prod
    std = folds.std
    sum = folds.sum
    sum_to_size = folds.sum_to_size
    var = folds.var

    aminmax = statistics.aminmax
    corrcoef = statistics.corrcoef
    cov = statistics.cov
    nanmean = statistics.nanmean
    nansum = statistics.nansum

    cummax = scans.cummax
    cummin = scans.cummin
    cumprod = scans.cumprod
    cumprod_ = in_place(scans.cumprod)
    logcumsumexp = scans.logcumsumexp

    diff = calculus.diff

    argsort = sorting.argsort
    kthvalue = sorting.kthvalue
    msort = sorting.msort
    sort = sorting.sort
    topk = sorting.topk

    median = order_statistics.median
    mode = order_statistics.mode
    nanmedian = order_statistics.nanmedian
    nanquantile = order_statistics.nanquantile
    quantile = order_statistics.quantile

    bincount = counting.bincount
    histc = counting.histc
    histogram = counting.histogram
    unique = counting.unique
    unique_consecutive = counting.unique_consecutive

    addmm = matrix_products.addmm
    addmm_ = in_place(matrix_products.addmm)
    baddbmm = matrix_products.baddbmm
    baddbmm_ = in_place(matrix_products.baddbmm)
    bmm = matrix_products.bmm
    dot = matrix_products.dot
    matmul = matrix_products.matmul
    mm = matrix_products.mm
    mv = matrix_products.mv
    outer = matrix_products.outer

    addbmm = vector_products.addbmm
    addbmm_ = in_place(vector_products.addbmm)
    addmv = vector_products.addmv
    addmv_ = in_place(vector_products.addmv)
    addr = vector_products.addr
    addr_ = in_place(vector_products.addr)
    cross = vector_products.cross
    inner = vector_products.inner
    kron = vector_products.kron
    matrix_power = exponential.matrix_power
    vdot = vector_products.vdot

    cholesky_inverse = cholesky_family.cholesky_inverse
    cholesky_solve = cholesky_family.cholesky_solve
    geqrf = qr_family.geqrf
    logdet = determinants.logdet
    matrix_exp = exponential.matrix_exp
    ormqr = qr_family.ormqr

    cholesky = legacy_linalg.cholesky
    det = legacy_linalg.det
    inverse = legacy_linalg.inverse
    lu = legacy_linalg.lu
    lu_solve = legacy_linalg.lu_solve
    orgqr = legacy_linalg.orgqr
    pinverse = legacy_linalg.pinverse
    qr = legacy_linalg.qr
    slogdet = legacy_linalg.slogdet
    svd = legacy_linalg.svd
    triangular_solve = legacy_linalg.triangular_solve

    dist = distances.dist
    renorm = distances.renorm
    renorm_ = in_place(distances.renorm)

    log_softmax = rows.log_softmax
    relu = activations.relu
    relu_ = in_place(activations.relu)
    softmax = rows.softmax

    new_empty = creation.new_empty
    new_full = creation.new_full
    new_ones = creation.new_ones
    new_tensor = creation.new_tensor
    new_zeros = creation.new_zeros

    new = legacy.new
    type = legacy.type

    bernoulli = generator.bernoulli
    bernoulli_ = generator.bernoulli_
    exponential_ = generator.exponential_
    normal_ = generator.normal_
    random_ = generator.random_
    uniform_ = generator.uniform_

    cauchy_ = sampling.cauchy_
    geometric_ = sampling.geometric_
    log_normal_ = sampling.log_normal_
    multinomial = sampling.multinomial

    apply_ = conversion.apply_
    clone = conversion.clone
    contiguous = conversion.contiguous
    copy_ = conversion.copy_
    fill_ = conversion.fill_
    is_contiguous = conversion.is_contiguous
    item = conversion.item
    numpy = conversion.numpy
    numpy_async = conversion.numpy_async
    to = conversion.to
    _moved_to = conversion.moved
    tolist = conversion.tolist
    zero_ = conversion.zero_

    get_device = inspection.get_device
    is_conj = inspection.is_conj
    is_inference = inspection.is_inference
    is_neg = inspection.is_neg
    is_nonzero = inspection.is_nonzero
    is_pinned = inspection.is_pinned
    is_same_size = inspection.is_same_size
    is_signed = inspection.is_signed

    ccol_indices = sparse_methods.ccol_indices
    coalesce = sparse_methods.coalesce
    col_indices = sparse_methods.col_indices
    crow_indices = sparse_methods.crow_indices
    dense_dim = sparse_methods.dense_dim
    indices = sparse_methods.indices
    is_coalesced = sparse_methods.is_coalesced
    row_indices = sparse_methods.row_indices
    sparse_dim = sparse_methods.sparse_dim
    sparse_mask = sparse_methods.sparse_mask
    to_sparse = sparse_methods.to_sparse
    to_sparse_coo = sparse_methods.to_sparse_coo
    to_sparse_csc = sparse_methods.to_sparse_csc
    to_sparse_csr = sparse_methods.to_sparse_csr
    values = sparse_methods.values

    ger = outer
    moveaxis = movedim
    swapaxes = transpose
    swapaxes_ = transpose_
    swapdims = transpose
    swapdims_ = transpose_
    unsafe_chunk = chunk
    unsafe_split = split
    unsafe_split_with_sizes = split_with_sizes

    istft = spectrogram.istft
    stft = spectrogram.stft

    __dlpack__, __dlpack_device__ = interchange.dlpack, interchange.dlpack_device
    __getitem__, __setitem__ = subscripts.getitem, subscripts.setitem

    def bfloat16(self, memory_format: memory_format = preserve_format) -> Tensor:
        """This tensor as bfloat16: itself if it is that already, and otherwise a copy."""
        return conversion.converted(self, dtypes.bfloat16, memory_format)

    def bool(self, memory_format: memory_format = preserve_format) -> Tensor:
        """This tensor as bool: itself if it is that already, and otherwise a copy."""
        return conversion.converted(self, dtypes.bool_, memory_format)

    def byte(self, memory_format: memory_format = preserve_format) -> Tensor:
        """This tensor as uint8: itself if it is that already, and otherwise a copy."""
        return conversion.converted(self, dtypes.uint8, memory_format)

    def cdouble(self, memory_format: memory_format = preserve_format) -> Tensor:
        """This tensor as complex128: itself if it is that already, and otherwise a copy."""
        return conversion.converted(self, dtypes.complex128, memory_format)

    def cfloat(self, memory_format: memory_format = preserve_format) -> Tensor:
        """This tensor as complex64: itself if it is that already, and otherwise a copy."""
        return conversion.converted(self, dtypes.complex64, memory_format)

    def char(self, memory_format: memory_format = preserve_format) -> Tensor:
        """This tensor as int8: itself if it is that already, and otherwise a copy."""
        return conversion.converted(self, dtypes.int8, memory_format)

    def double(self, memory_format: memory_format = preserve_format) -> Tensor:
        """This tensor as float64: itself if it is that already, and otherwise a copy."""
        return conversion.converted(self, dtypes.float64, memory_format)

    def float(self, memory_format: memory_format = preserve_format) -> Tensor:
        """This tensor as float32: itself if it is that already, and otherwise a copy."""
        return conversion.converted(self, dtypes.float32, memory_format)

    def half(self, memory_format: memory_format = preserve_format) -> Tensor:
        """This tensor as float16: itself if it is that already, and otherwise a copy."""
        return conversion.converted(self, dtypes.float16, memory_format)

    def int(self, memory_format: memory_format = preserve_format) -> Tensor:
        """This tensor as int32: itself if it is that already, and otherwise a copy."""
        return conversion.converted(self, dtypes.int32, memory_format)

    def long(self, memory_format: memory_format = preserve_format) -> Tensor:
        """This tensor as int64: itself if it is that already, and otherwise a copy."""
        return conversion.converted(self, dtypes.int64, memory_format)

    def short(self, memory_format: memory_format = preserve_format) -> Tensor:
        """This tensor as int16: itself if it is that already, and otherwise a copy."""
        return conversion.converted(self, dtypes.int16, memory_format)


def _as_class(result: Any, cls: type[Tensor]) -> Any:
    if isinstance(result, Tensor):
        return result if isinstance(result, cls) else result.as_subclass(cls)
    if isinstance(result, tuple | list) and any(
        isinstance(each, Tensor | tuple | list) for each in result[:1]
    ):
        return getattr(result, "_make", type(result))([_as_class(each, cls) for each in result])
    return result


publish_methods(Tensor)
register_class(Tensor)
