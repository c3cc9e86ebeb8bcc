"""Helps to write backward ops: from our own derivative, or from a formula."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import wgpu_tensor as ours

from .._core import widened
from .._graph.dtypes import is_half
from .._tensor import Tensor

Gradients = list[Tensor | None]


def gradients(
    function: Callable[..., Tensor], grad: Tensor, inputs: Sequence[Any], wanted: Sequence[bool]
) -> Gradients:
    """Differentiates our forward op. It is lazy, so it runs only if its derivative reads the result."""
    leaves = [
        each.detach().requires_grad_() if flag else each for each, flag in zip(inputs, wanted, strict=True)
    ]
    if not any(wanted):
        return [None] * len(leaves)
    with ours.enable_grad():
        result = function(*leaves)
    found = iter(ours.autograd.grad(result, list(compress(leaves, wanted)), grad))
    return [next(found) if flag else None for flag in wanted]


def gradient(function: Callable[..., Tensor], grad: Tensor, input: Tensor, *args: Any) -> Tensor | None:
    return gradients(lambda leaf: function(leaf, *args), grad, [input], [True])[0]


def in_float32(formula: Callable[..., Any]) -> Callable[..., Any]:
    """Has a formula compute half types in float32, and round once, to the dtype of its first operand."""

    def function(first: Tensor, *args: Any, **kwargs: Any) -> Any:
        if not is_half(first.dtype):
            return formula(first, *args, **kwargs)
        others = (widened(each) if isinstance(each, Tensor) else each for each in args)
        return formula(widened(first), *others, **kwargs).to(first.dtype)

    return function
