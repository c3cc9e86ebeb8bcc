"""Derives an op's in-place and `out=` forms from the one that returns its result."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import torch

from .._core.updates import handed_over
from .._graph.dtypes import cannot_cast
from .._ops.base.conversion import store_result
from .._tensor import Tensor
from ._storage_ops import copy_
from ._torch_internals import OpOverload

_TENSOR_OPTIONS = {"dtype", "layout", "device", "pin_memory"}
_IN_DTYPE_OF_OUT = {"cumprod", "cumsum", "mean", "nansum", "prod", "sum"}


def _inputs(op: OpOverload, ignored: set[str]) -> list[tuple[str, str]]:
    arguments = [each for each in op._schema.arguments if not each.is_out]
    return [
        (each.name, str(each.type)) for each in arguments if not (each.kwarg_only and each.name in ignored)
    ]


def out_names(op: OpOverload) -> list[str]:
    return [each.name for each in op._schema.arguments if each.is_out]


@functools.cache
def functional_form(op: OpOverload) -> OpOverload | None:
    """Such as `add.Tensor`, for `add_.Tensor` and for `add.out`."""
    name, has_out = op.overloadpacket.__name__, bool(out_names(op))
    if not has_out and not (name.endswith("_") and op._schema.is_mutable):
        return None
    if not has_out:
        name = name.replace("__i", "__", 1) if name.endswith("__") else name[:-1]
    packet = getattr(getattr(torch.ops, op.namespace), name, None)
    for ignored in (set(), _TENSOR_OPTIONS):  # a factory's `out` stands for its options
        for overload in packet.overloads() if packet else ():
            other = getattr(packet, overload)
            if not out_names(other) and _inputs(other, ignored) == _inputs(op, ignored):
                return other
    return None


def in_place_rows(table: Mapping[OpOverload, Callable[..., Any]]) -> dict[OpOverload, Callable[..., Any]]:
    """Rows for the in-place forms of a table's ops. The copy is lazy, and so fuses away."""
    names = {op.overloadpacket.__name__ for op in table if op.namespace == "aten" and not op.is_view}
    rows: dict[OpOverload, Callable[..., Any]] = {}
    for name in names:
        packet = getattr(torch.ops.aten, f"__i{name[2:]}" if name.endswith("__") else f"{name}_", None)
        for op in (getattr(packet, each) for each in packet.overloads()) if packet else ():
            if not out_names(op) and (functional := functional_form(op)) in table:
                rows[op] = functools.partial(_in_place, table[functional])
    return rows


def _in_place(function: Callable[..., Tensor], target: Tensor, *args: Any, **kwargs: Any) -> None:
    result = function(target, *args, **kwargs)
    if not handed_over(target, result):
        store_result(target, result)


def derived(op: OpOverload, functional: OpOverload, compute: Callable[..., Any]) -> Callable[..., Any]:
    """The kernel of an op's `out=` form, from that of its functional form."""
    names, name = out_names(op), op.overloadpacket.__name__
    is_factory = any(each.name == "device" for each in functional._schema.arguments)

    def into_out(*args: Any, **kwargs: Any) -> Any:
        targets = [kwargs.pop(each) for each in names]
        if (is_factory or name in _IN_DTYPE_OF_OUT) and kwargs.get("dtype") is None:
            kwargs["dtype"] = targets[0].dtype
        if is_factory:
            kwargs["device"] = targets[0].device
        results = compute(*args, **kwargs)
        for result, target in zip([results] if len(targets) == 1 else results, targets, strict=True):
            if result is not None:
                _stored(result, resized(target, result.shape))
        return targets[0] if len(targets) == 1 else tuple(targets)

    return into_out


def resized(target: torch.Tensor, shape: torch.Size) -> torch.Tensor:
    if target.shape == shape:
        return target
    if target.numel():
        message = (
            f"An output with one or more elements was resized, from {list(target.shape)} to {list(shape)}."
        )
        warnings.warn(message, UserWarning, stacklevel=1)
    return target.resize_(shape)


def _stored(result: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    if result.device != target.device:
        raise RuntimeError(
            f"Expected all tensors to be on the same device, but found {result.device} and {target.device}."
        )
    if result.dtype is not target.dtype and not torch.can_cast(result.dtype, target.dtype):
        raise cannot_cast(result.dtype, target.dtype)
    return copy_(target, result)
