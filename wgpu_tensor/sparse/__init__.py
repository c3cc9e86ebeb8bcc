"""Sparse tensors, as in `torch.sparse`. Their ops are composed of dense ones on indices and values."""

from .._api.namespaces import publish
from . import _arithmetic, _conversion  # noqa: F401  (they register their ops)
from ._creation import rebuild_sparse_tensor_v1 as _rebuild_sparse_tensor_v1
from ._creation import sparse_coo_tensor, sparse_csc_tensor, sparse_csr_tensor
from ._legacy import (
    BFloat16Tensor,
    ByteTensor,
    CharTensor,
    DoubleTensor,
    FloatTensor,
    HalfTensor,
    IntTensor,
    LongTensor,
    ShortTensor,
)  # fmt: skip
from ._products import addmm, mm, spmm
from ._reduction import log_softmax, softmax, sum

# fmt: off
__all__ = [
    "BFloat16Tensor", "ByteTensor", "CharTensor", "DoubleTensor", "FloatTensor", "HalfTensor", "IntTensor",
    "LongTensor", "ShortTensor", "addmm", "log_softmax", "mm", "softmax", "sum",
]
# fmt: on

publish(
    globals(),
    pickled=[_rebuild_sparse_tensor_v1, sparse_coo_tensor, sparse_csc_tensor, sparse_csr_tensor, spmm],
)
