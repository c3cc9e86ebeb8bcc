"""What the methods for sparse tensors do on a dense one. `sparse/` has the rest, and is imported on use."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .._api.export import PACKAGE
from .._graph import layout as layouts

if TYPE_CHECKING:
    from . import Tensor


def to_sparse(
    self: Tensor,
    sparse_dim: int | None = None,
    *,
    layout: layouts.layout | None = None,
    blocksize: Any = None,
    dense_dim: int | None = None,
) -> Tensor:
    """The elements that are not zero, by default in COO layout. Their number is read back.

    With `sparse_dim`, only that many leading dims are indexed, and each entry is a dense slice.
    """
    convert = import_module(f"{PACKAGE}.sparse._conversion").to_sparse
    return convert(self, sparse_dim, layout=layout, blocksize=blocksize, dense_dim=dense_dim)


def to_sparse_coo(self: Tensor) -> Tensor:
    """This tensor in COO layout: a list of indices and values."""
    return to_sparse(self)


def to_sparse_csr(self: Tensor, dense_dim: int | None = None) -> Tensor:
    """This matrix in CSR layout, row by row."""
    return to_sparse(self, layout=layouts.layout.sparse_csr, dense_dim=dense_dim)


def to_sparse_csc(self: Tensor, dense_dim: int | None = None) -> Tensor:
    """This matrix in CSC layout, column by column."""
    return to_sparse(self, layout=layouts.layout.sparse_csc, dense_dim=dense_dim)


def sparse_mask(self: Tensor, mask: Tensor) -> Tensor:
    """A sparse tensor with the indices of the sparse `mask`, and this tensor's elements there."""
    return import_module(f"{PACKAGE}.sparse._conversion").sparse_mask(self, mask)


def sparse_dim(self: Tensor) -> int:
    """How many leading dims are stored as indices: none, in a dense tensor."""
    return 0


def dense_dim(self: Tensor) -> int:
    """How many trailing dims are stored whole: all, in a dense tensor."""
    return self.ndim


def _not_sparse(name: str) -> RuntimeError:
    return RuntimeError(f"{name} needs a sparse tensor, but this one is dense. Convert it with to_sparse().")


def coalesce(self: Tensor) -> Tensor:
    """A COO tensor with its indices sorted, and the values of equal ones summed."""
    raise _not_sparse("coalesce")


def is_coalesced(self: Tensor) -> bool:
    """Whether the indices of a COO tensor are known to be sorted and distinct."""
    raise _not_sparse("is_coalesced")


def indices(self: Tensor) -> Tensor:
    """The indices of a coalesced COO tensor, with a column for each entry."""
    raise _not_sparse("indices")


def values(self: Tensor) -> Tensor:
    """The values of a sparse tensor, which gradients flow through. A COO one must be coalesced."""
    raise _not_sparse("values")


def crow_indices(self: Tensor) -> Tensor:
    """Where the entries of each row of a CSR matrix start, and where the last row ends."""
    raise _not_sparse("crow_indices")


def col_indices(self: Tensor) -> Tensor:
    """The column of each entry of a CSR matrix."""
    raise _not_sparse("col_indices")


def ccol_indices(self: Tensor) -> Tensor:
    """Where the entries of each column of a CSC matrix start, and where the last column ends."""
    raise _not_sparse("ccol_indices")


def row_indices(self: Tensor) -> Tensor:
    """The row of each entry of a CSC matrix."""
    raise _not_sparse("row_indices")
