"""Gives a backward op the kernels of our own derivative."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import wgpu_tensor as ours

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
