"""Elementwise ops on sparse tensors. Each touches only stored entries, so the others stay exactly zero."""

from __future__ import annotations

from functools import partial
from numbers import Number
from typing import Any

import numpy as np

from .._core import is_tensor, on_one_device
from .._graph.dtypes import can_cast, cannot_cast, promote_types
from .._graph.layout import broadcast_shapes
from .._ops.base.conversion import moved
from .._ops.base.sharing import as_tensor
from .._ops.indexing.gathering import flat_nonzero
from .._tensor import Tensor
from . import _indices
from ._conversion import check_alike, values_at
from ._tensor import Entries, SparseTensor, implements, unsupported


def _operand(name: str, value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return as_tensor(value)
    if not is_tensor(value) and not isinstance(value, Number | np.generic):
        raise unsupported(f"{name} with an operand of type {type(value).__name__}")
    return value


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, SparseTensor) and not (is_tensor(value) and value.ndim)


def _like(model: SparseTensor, entries: Entries) -> SparseTensor:
    """Coalesced entries, in the layout of `model`."""
    return SparseTensor(entries.in_layout(model.layout, model._entries.index_dtype))


def _stored_in(self: Tensor, result: Tensor) -> Tensor:
    if not can_cast(result.dtype, self.dtype):
        raise cannot_cast(result.dtype, self.dtype)
    if not isinstance(self, SparseTensor):
        return self.copy_(result.to_dense())
    assert isinstance(result, SparseTensor)
    own, entries = self._entries, result._entries
    if entries.indices is not own.indices:
        return self._replace_entries(
            entries._replace(values=moved(entries.values, self._executor, self.dtype))
        )
    own.values.copy_(entries.values)  # which reaches the tensors that share them, such as `.data`
    return self


@implements("add", "__radd__")
def _add(input: Any, other: Any, *, alpha: Any = 1) -> Tensor:
    input, other = _operand("add", input), _operand("add", other)
    if not is_tensor(input) or not is_tensor(other):
        raise unsupported("Adding a number, which would fill in every element,")
    if not isinstance(input, SparseTensor) or not isinstance(other, SparseTensor):
        dense = other if isinstance(input, SparseTensor) else input
        if broadcast_shapes(tuple(input.shape), tuple(other.shape)) != dense.shape:
            raise unsupported("Adding a smaller dense tensor, which would fill in every element,")
        return input.to_dense().add(other.to_dense(), alpha=alpha)
    check_alike("add", input, other)
    left, right = input._entries, other._entries
    of = promote_types(input.dtype, other.dtype)
    scaled = right.values.to(of) if alpha == 1 else right.values.to(of) * alpha
    if scaled.dtype is not of:
        raise RuntimeError(f"add: alpha is {alpha!r}, which tensors of {of} cannot be scaled by")
    first, second = on_one_device((left.values.to(of), scaled))
    return SparseTensor(left._replace(values=first).plus(right._replace(values=second)))


@implements("sub")
def _sub(input: Any, other: Any, *, alpha: Any = 1) -> Tensor:
    return _add(input, other, alpha=-alpha)


@implements("__rsub__", "rsub")
def _rsub(input: Any, other: Any, *, alpha: Any = 1) -> Tensor:
    return _sub(other, input, alpha=alpha)


def _intersection(input: SparseTensor, other: SparseTensor) -> Tensor:
    check_alike("mul", input, other)
    left, right = input._entries.coalesced(), other._entries.coalesced()
    places = _indices.looked_up(left.indices, right.indices, left.shape)
    shared = flat_nonzero(places < right.nnz)
    values = left.values.index_select(0, shared) * right.values.index_select(
        0, places.index_select(0, shared)
    )
    return _like(input, left._replace(indices=left.indices.index_select(1, shared), values=values))


@implements("mul", "__rmul__")
def _mul(input: Any, other: Any) -> Tensor:
    input, other = _operand("mul", input), _operand("mul", other)
    if not isinstance(input, SparseTensor):
        input, other = other, input
    if isinstance(other, SparseTensor):
        return _intersection(input, other)
    entries = input._entries
    if _is_scalar(other):
        return input._with_values(entries.values * other)
    if broadcast_shapes(tuple(input.shape), tuple(other.shape)) != input.shape:
        raise unsupported(f"Broadcasting shape {tuple(input.shape)} to fit {tuple(other.shape)}")
    return input._with_values(entries.values * values_at(other, entries))


@implements("div", "true_divide")
def _div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    if not _is_scalar(other := _operand("div", other)):
        raise unsupported("Division by anything but a number")
    if rounding_mode is None:
        return input._with_values(input._entries.values / other)
    return _mapped("div", input, other, rounding_mode=rounding_mode)


@implements("neg")
def _neg(input: SparseTensor) -> Tensor:
    return input._with_values(-input._entries.values)


def _mapped(name: str, input: SparseTensor, *args: Any, **kwargs: Any) -> Tensor:
    """A function that keeps zero, but is not linear, so that duplicates must be summed first."""
    if not all(map(_is_scalar, (*args, *kwargs.values()))):
        raise TypeError(f"{name} takes one tensor, and otherwise only numbers")
    entries = input._entries.coalesced()
    return _like(input, entries._replace(values=getattr(entries.values, name)(*args, **kwargs)))


@implements("pow", "__pow__")
def _pow(input: Any, exponent: Any) -> Tensor:
    if not isinstance(exponent, int | float) or not exponent > 0:
        raise unsupported("An exponent that is not a positive number")
    return _mapped("pow", input, exponent)


def _in_place(op: Any, self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    if op in (_add, _sub) and not isinstance(args[0] if args else kwargs.get("other"), SparseTensor):
        raise unsupported("Adding anything dense in place")
    return _stored_in(self, op(self, *args, **kwargs))


for _name, _op in {"add_": _add, "sub_": _sub, "mul_": _mul, "div_": _div, "neg_": _neg}.items():
    implements(_name)(partial(_in_place, _op))
implements("true_divide_")(partial(_in_place, _div))
implements("__abs__")(partial(_mapped, "abs"))
implements("__pos__")(lambda input: input)
for _name in """
    abs asin asinh atan atanh ceil erf expm1 floor isinf isnan log1p nan_to_num relu round sign sin sinh sqrt
    square tan tanh trunc
""".split():  # noqa: SIM905
    implements(_name)(partial(_mapped, _name))
