"""Reductions and running totals. Unlike PyTorch's, they keep an integer input's type."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import wgpu_tensor as torch
from wgpu_tensor import Tensor

from ..._core import widened
from ..._ops.base.arguments import wrap_dim
from .._registry import operator

_Reduction: TypeAlias = Callable[[Tensor, list[int]], Tensor]  # which keeps the dims


def _declare(name: str, reduction: _Reduction) -> None:
    @operator(name)
    def reduce(
        data: Tensor, axes: list[int] | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        if not axes and (noop_with_empty_axes or not data.ndim):  # a square or a logarithm still applies
            return reduce(data.unsqueeze(0), [0], keepdims=0)
        dims = sorted({wrap_dim(axis, data.ndim) for axis in axes or range(data.ndim)})
        result = reduction(widened(data), dims).to(data.dtype)
        return result if keepdims else result.squeeze(dims)


def _sum(x: Tensor, dims: list[int]) -> Tensor:
    return x.sum(dims, keepdim=True)


def _mean(x: Tensor, dims: list[int]) -> Tensor:
    if x.is_floating_point():
        return x.mean(dims, keepdim=True)
    return _sum(x, dims).div(math.prod(x.shape[dim] for dim in dims) or 1, rounding_mode="trunc")


def _product(x: Tensor, dims: list[int]) -> Tensor:
    for dim in dims:
        x = x.prod(dim, keepdim=True)
    return x


def _limits(of: torch.dtype) -> tuple[Any, Any]:
    if of is torch.bool:
        return False, True
    return (-math.inf, math.inf) if of.is_floating_point else (torch.iinfo(of).min, torch.iinfo(of).max)


def _empty_reduction(x: Tensor, dims: list[int], value: Any) -> Tensor:
    return x.new_full([1 if dim in dims else size for dim, size in enumerate(x.shape)], value)


def _max(x: Tensor, dims: list[int]) -> Tensor:
    return x.amax(dims, keepdim=True) if x.numel() else _empty_reduction(x, dims, _limits(x.dtype)[0])


def _min(x: Tensor, dims: list[int]) -> Tensor:
    return x.amin(dims, keepdim=True) if x.numel() else _empty_reduction(x, dims, _limits(x.dtype)[1])


_declare("ReduceSum", _sum)
_declare("ReduceMean", _mean)
_declare("ReduceProd", _product)
_declare("ReduceMax", _max)
_declare("ReduceMin", _min)
_declare("ReduceL1", lambda x, dims: _sum(x.abs(), dims))
_declare("ReduceL2", lambda x, dims: _sum(x * x, dims).sqrt())
_declare("ReduceSumSquare", lambda x, dims: _sum(x * x, dims))
_declare("ReduceLogSum", lambda x, dims: _sum(x, dims).log())
_declare("ReduceLogSumExp", lambda x, dims: x.logsumexp(dims, keepdim=True))


def _declare_running(name: str, accumulate: Callable[[Tensor, int], Tensor], neutral: int) -> None:
    @operator(name)
    def running(x: Tensor, axis: int, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
        terms = x.flip(axis) if reverse else x
        if exclusive and x.numel():
            first = torch.full_like(terms.narrow(axis, 0, 1), neutral)
            terms = torch.cat([first, terms.narrow(axis, 0, x.shape[axis] - 1)], axis)
        result = accumulate(terms, axis).to(x.dtype)
        return result.flip(axis) if reverse else result


_declare_running("CumSum", torch.cumsum, 0)
_declare_running("CumProd", torch.cumprod, 1)


@operator("LogCumSumExp")
def log_cumsum_exp(x: Tensor, *, axis: int = 0) -> Tensor:
    return widened(x).logcumsumexp(axis).to(x.dtype)
