"""The class of sparse tensors: their state, their `.grad`, and the way from a public function to its op."""

from __future__ import annotations

import builtins
import copy
import math
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, NoReturn, Self, TypeVar

from .._api import overrides
from .._api.export import PACKAGE
from .._core import live, run_eagerly
from .._core.autograd.tape import snapshot
from .._core.mode import MODE
from .._graph.dtypes import dtype, int64
from .._graph.layout import Size
from .._graph.layout import layout as Layout
from .._ops.base.arguments import wrap_dim
from .._ops.base.conversion import moved
from .._ops.shape.join import cat
from .._tensor import Tensor
from . import _indices
from ._printing import format_sparse

_Op = TypeVar("_Op", bound=Callable[..., Any])

COO, CSR, CSC = Layout.sparse_coo, Layout.sparse_csr, Layout.sparse_csc
_OPS: dict[str, Callable[..., Any]] = {}
_NAMESPACES = (PACKAGE, f"{PACKAGE}.nn.functional")


class Entries(NamedTuple):
    """What a sparse tensor holds, in any layout. CSR keeps the entries sorted by row, and CSC by column."""

    indices: Tensor  # (sparse dims, entries), int64
    values: Tensor  # (entries, *dense dims)
    shape: Size
    is_coalesced: bool = False  # whether the indices are known to be distinct, and in row-major order
    layout: Layout = COO
    index_dtype: dtype = int64  # what a compressed layout shows its indices as

    @property
    def sparse_dim(self) -> int:
        return len(self.indices)

    @property
    def nnz(self) -> int:
        return len(self.values)

    def coalesced(self) -> Entries:
        """In COO layout, sorted, and with duplicates summed."""
        if self.is_coalesced or self.nnz < 2:
            return Entries(self.indices, self.values, self.shape, True)
        groups, firsts = _indices.grouped(self.indices, self.shape)
        values = _indices.group_sums(self.values, groups, len(firsts))
        return Entries(self.indices.index_select(1, firsts), values, self.shape, True)

    def transposed(self, first: int = 0, second: int = 1) -> Entries:
        """With two sparse dims, or two dense ones, swapped."""
        order = list(range(len(self.shape)))
        order[first], order[second] = second, first
        swapped = self._replace(shape=Size(self.shape[dim] for dim in order))
        if first >= self.sparse_dim:
            shift = self.sparse_dim - 1
            return swapped._replace(values=self.values.transpose(first - shift, second - shift))
        indices = cat([self.indices[dim : dim + 1] for dim in order[: self.sparse_dim]])
        opposite = {COO: COO, CSR: CSC, CSC: CSR}[self.layout]
        return swapped._replace(indices=indices, is_coalesced=False, layout=opposite)

    def in_layout(self, wanted: Layout, index_dtype: dtype = int64) -> Entries:
        """Coalesced, and in the order that a layout keeps."""
        if wanted is not COO and self.sparse_dim != 2:
            raise NotImplementedError(
                f"{wanted} is implemented for matrices, but this tensor has {self.sparse_dim} sparse dims."
            )
        ordered = self.transposed().coalesced().transposed() if wanted is CSC else self.coalesced()
        return ordered._replace(layout=wanted, index_dtype=index_dtype)

    def plus(self, other: Entries) -> Entries:
        """The sum, of tensors that agree in shape, dtype and device."""
        if self.indices is other.indices:
            return self._replace(values=self.values + other.values)
        both = Entries(cat([self.indices, other.indices], 1), cat([self.values, other.values]), self.shape)
        return both.in_layout(self.layout, self.index_dtype)


def implements(*names: str) -> Callable[[_Op], _Op]:
    """Makes a function the answer to the public functions and methods of these names."""

    def register(op: _Op) -> _Op:
        _OPS.update(dict.fromkeys(names, op))
        return op

    return register


def unsupported(what: str) -> NotImplementedError:
    return NotImplementedError(
        f"{what} is not implemented for sparse tensors. Work on values(), or convert with to_dense()."
    )


class DenseOnlyError(NotImplementedError, AttributeError):
    """Also an AttributeError, so that `compile` may probe a module's tensors with `getattr`."""


def _dense_only(_: object) -> NoReturn:
    raise DenseOnlyError(*unsupported("This operation, which needs dense storage,").args)


class SparseTensor(Tensor):
    """A tensor that stores only the entries that it lists. Make one with `sparse_coo_tensor`."""

    __slots__ = ("_held", "_sparse_grad")

    # Defining a class that overrides would slow every op down. The first instance puts `_dispatch` here.
    __torch_function__: Any = staticmethod(overrides.not_overriding)

    # Code that `_dispatch` does not guard stops at these, and so never takes the values for the tensor.
    _cell = _layout = _offset = property(_dense_only)

    _held: Entries
    _sparse_grad: SparseTensor | None

    def __new__(cls, entries: Entries) -> Self:
        overrides.activate()
        if not overrides.overrides(SparseTensor):
            SparseTensor.__torch_function__ = staticmethod(_dispatch)
        made = object.__new__(cls)
        made._history = made._base = made._sparse_grad = None
        made._hold(entries)
        return made

    def _hold(self, entries: Entries) -> None:
        values = live(entries.values)
        indices = moved(entries.indices, values._executor, None)
        if values.is_leaf or not MODE.get().grad_enabled:  # this tensor has gradient state of its own
            values = values.view(values.shape)
        self._held = entries._replace(indices=indices, values=values)
        self.dtype, self._executor = values.dtype, values._executor

    def _replace_entries(self, entries: Entries) -> Self:
        """An in-place op that changes the indices. A leaf stays one."""
        is_trained = self.is_leaf and self.requires_grad
        if is_trained and MODE.get().grad_enabled:
            raise RuntimeError("a leaf Variable that requires grad is being used in an in-place operation.")
        self._hold(entries)
        return self.requires_grad_() if is_trained else self

    @property
    def _entries(self) -> Entries:
        run_eagerly("uses a sparse tensor")  # no guard would notice that its entries were replaced
        return self._held

    def _with_values(self, values: Tensor) -> SparseTensor:
        return SparseTensor(self._entries._replace(values=values))

    def _snapshot(self) -> SparseTensor:
        """For `save_for_backward`: the present entries, which later writes do not reach."""
        return self._with_values(snapshot(self._entries.values))

    def __repr__(self) -> str:
        text = format_sparse(self)
        return f"Parameter containing:\n{text}" if getattr(self, "_is_param", False) else text

    # Attributes

    @property
    def layout(self) -> Layout:  # type: ignore[override]
        return self._entries.layout

    @property
    def is_sparse(self) -> builtins.bool:  # type: ignore[override]
        return self.layout is COO

    @property
    def is_sparse_csr(self) -> builtins.bool:  # type: ignore[override]
        return self.layout is CSR

    @property
    def shape(self) -> Size:
        return self._entries.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def T(self) -> Tensor:
        return self.t()

    @property
    def mT(self) -> Tensor:
        return self.transpose(-2, -1)

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[wrap_dim(dim, self.ndim)]

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a 0-d tensor")
        return self.shape[0]

    def __format__(self, spec: str) -> str:
        return object.__format__(self, spec)

    def sparse_dim(self) -> int:
        return self._entries.sparse_dim

    def dense_dim(self) -> int:
        return self.ndim - self.sparse_dim()

    def _nnz(self) -> int:
        return self._entries.nnz

    # Indices and values

    def _in(self, wanted: Layout, name: str) -> Entries:
        if self.layout is not wanted:
            raise RuntimeError(f"{name} needs a tensor of layout {wanted}, but got {self.layout}")
        return self._entries

    def is_coalesced(self) -> builtins.bool:
        return self._in(COO, "is_coalesced").is_coalesced or self._nnz() < 2

    def coalesce(self) -> Tensor:
        entries = self._in(COO, "coalesce")
        return self if self.is_coalesced() else SparseTensor(entries.coalesced())

    def _check_coalesced(self, name: str) -> None:
        if self.is_sparse and not self.is_coalesced():
            raise RuntimeError(f"Cannot get {name} of an uncoalesced tensor. Call .coalesce() first.")

    def indices(self) -> Tensor:
        self._check_coalesced("indices")
        return self._in(COO, "indices").indices.detach()

    def values(self) -> Tensor:
        self._check_coalesced("values")
        values = self._entries.values
        return values.view(values.shape)

    def _indices(self) -> Tensor:
        return self._in(COO, "_indices").indices.detach()

    def _values(self) -> Tensor:
        return self._entries.values.detach()

    def crow_indices(self) -> Tensor:
        entries = self._in(CSR, "crow_indices")
        return _indices.compressed(entries.indices[0], self.shape[0]).to(entries.index_dtype)

    def col_indices(self) -> Tensor:
        entries = self._in(CSR, "col_indices")
        return entries.indices[1].to(entries.index_dtype)

    def ccol_indices(self) -> Tensor:
        entries = self._in(CSC, "ccol_indices")
        return _indices.compressed(entries.indices[1], self.shape[1]).to(entries.index_dtype)

    def row_indices(self) -> Tensor:
        entries = self._in(CSC, "row_indices")
        return entries.indices[0].to(entries.index_dtype)

    def _named_indices(self) -> dict[str, Tensor]:
        """The index tensors that this layout's constructor takes."""
        if self.layout is CSR:
            return {"crow_indices": self.crow_indices(), "col_indices": self.col_indices()}
        if self.layout is CSC:
            return {"ccol_indices": self.ccol_indices(), "row_indices": self.row_indices()}
        return {"indices": self._indices()}

    # Gradient state. The tape knows only the values.

    @property
    def _level(self) -> None:  # type: ignore[override]
        """The tape reads this first, and would otherwise take this tensor for a constant."""
        if self.requires_grad:
            raise NotImplementedError(
                "A sparse tensor that requires grad gets its gradient only through backward() and .grad. "
                "For anything else, such as autograd.grad, use the dense values that it is made from."
            )

    @property
    def requires_grad(self) -> builtins.bool:
        return self._entries.values.requires_grad

    @requires_grad.setter
    def requires_grad(self, wanted: builtins.bool) -> None:
        self.requires_grad_(wanted)

    def requires_grad_(self, requires_grad: builtins.bool = True) -> Self:
        entries = self._entries
        if requires_grad != self.requires_grad:
            entries.values.requires_grad_(requires_grad)
            if requires_grad and not entries.values._after_accumulate:
                pattern = entries._replace(values=entries.values.detach())  # so that no cycle forms
                hook = partial(_collect_grad, weakref.ref(self), pattern)
                entries.values.register_post_accumulate_grad_hook(hook)
        return self

    @property
    def is_leaf(self) -> builtins.bool:
        return self._entries.values.is_leaf

    @property
    def retains_grad(self) -> builtins.bool:
        return False

    @property
    def grad_fn(self) -> Any:
        return self._entries.values.grad_fn

    @property
    def grad(self) -> Tensor | None:
        run_eagerly("uses a sparse tensor")
        return self._sparse_grad

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        run_eagerly("uses a sparse tensor")
        if grad is None:
            self._sparse_grad = None
        elif not isinstance(grad, SparseTensor):
            raise unsupported("A gradient that is not sparse")
        elif (grad.shape, grad.dtype, grad.sparse_dim()) != (self.shape, self.dtype, self.sparse_dim()):
            raise RuntimeError("a gradient must have the size, the dtype and the sparse dims of its tensor")
        else:
            self._sparse_grad = grad

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, source: Tensor) -> None:
        if not isinstance(source, SparseTensor):
            raise unsupported("Assigning dense data")
        if not self.is_leaf:
            raise unsupported("Assigning the data of a tensor that is no leaf")
        requires_grad, entries = self.requires_grad, source._entries
        self._hold(entries._replace(values=entries.values.detach()))
        self.requires_grad_(requires_grad)

    def __deepcopy__(self, memo: dict[Any, Any]) -> Self:
        if not self.is_leaf:
            raise RuntimeError(
                "Only leaf tensors, which the user made, can be deep-copied. Use detach() first."
            )
        made: Any = self.detach().clone().requires_grad_(self.requires_grad)
        memo[id(self)] = made
        made.grad = copy.deepcopy(self.grad, memo)
        vars(made).update(copy.deepcopy(vars(self), memo))
        return made

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _OPS["__reduce_ex__"](self)


def _collect_grad(owner: weakref.ref[SparseTensor], pattern: Entries, values: Tensor) -> None:
    """Moves the gradient of a leaf's values into the leaf's own `.grad`."""
    leaf, grad = owner(), values.grad
    values.grad = None
    if leaf is None or grad is None:
        return
    found = pattern._replace(values=grad)
    if not pattern.is_coalesced:
        # Each duplicate got the whole gradient of its element, so all but one are dropped.
        _, firsts = _indices.grouped(pattern.indices, pattern.shape)
        distinct = Entries(pattern.indices[:, firsts], grad.index_select(0, firsts), pattern.shape, True)
        found = distinct.in_layout(pattern.layout, pattern.index_dtype)
    if (earlier := leaf._sparse_grad) is None:
        leaf._sparse_grad = SparseTensor(found)
    else:
        earlier._hold(earlier._entries.plus(found))


def _dispatch(func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    op = _OPS.get(func.__name__) if func.__module__ in _NAMESPACES else None
    if op is None:
        raise unsupported(f"{func.__module__}.{func.__qualname__}")
    kwargs = dict(kwargs or {})
    if kwargs.pop("out", None) is not None or kwargs.pop("inplace", False):
        raise unsupported(f"{func.__qualname__} with out= or inplace=")
    return op(*args, **kwargs)


def _of_values(name: str, input: SparseTensor) -> Any:
    return getattr(input._entries.values, name)()


_OPS["dim"] = lambda input: input.ndim
_OPS["numel"] = lambda input: math.prod(input.shape)
_OPS["pin_memory"] = lambda input: input
for _name in ("element_size", "get_device", "is_complex", "is_floating_point", "is_pinned", "is_signed"):
    _OPS[_name] = partial(_of_values, _name)
