"""Gradient clipping, and all parameters as one vector. `foreach` is moot: the operations fuse anyway."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias

from ..._core import widened
from ..._core.autograd.grad_mode import no_grad
from ..._ops.base.creation import zeros
from ..._ops.shape.join import cat, stack
from ..._tensor import Tensor

_Tensors: TypeAlias = Tensor | Iterable[Tensor]


def _listed(tensors: _Tensors) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _gradients(parameters: _Tensors) -> list[Tensor]:
    return [parameter.grad for parameter in _listed(parameters) if parameter.grad is not None]


@no_grad()
def get_total_norm(
    tensors: _Tensors,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The norm of all the tensors' elements together. Only `error_if_nonfinite` reads it back."""
    tensors, order = _listed(tensors), float(norm_type)
    if not tensors:
        return zeros(())
    total = stack([widened(tensor).norm(order).to(tensors[0].device) for tensor in tensors]).norm(order)
    if len({tensor.dtype for tensor in tensors}) == 1:
        total = total.to(tensors[0].dtype.to_real())
    if error_if_nonfinite and not total.isfinite():
        raise RuntimeError(
            f"The total norm of order {order} is {total.item()}, and error_if_nonfinite is set"
        )
    return total


@no_grad()
def clip_grads_with_norm_(
    parameters: _Tensors, max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """Scales gradients whose norm is `total_norm` down to a norm of at most `max_norm`."""
    factor = (max_norm / (widened(total_norm) + 1e-6)).clamp(max=1)
    for gradient in _gradients(parameters):
        gradient.mul_(factor.to(gradient.device))


def clip_grad_norm_(
    parameters: _Tensors,
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scales all gradients by one factor, to a norm of at most `max_norm`. Returns the norm before."""
    parameters = _listed(parameters)
    total = get_total_norm(_gradients(parameters), norm_type, error_if_nonfinite)
    clip_grads_with_norm_(parameters, max_norm, total)
    return total


@no_grad()
def clip_grad_value_(parameters: _Tensors, clip_value: float, foreach: bool | None = None) -> None:
    """Clamps every element of the gradients to within `clip_value` of zero."""
    for gradient in _gradients(parameters):
        gradient.clamp_(-clip_value, clip_value)


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """The parameters, flattened and joined."""
    return cat([parameter.flatten() for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Sets the parameters from a vector like that of `parameters_to_vector`. They then share its storage."""
    if not isinstance(vec, Tensor):
        raise TypeError(f"vector_to_parameters takes a tensor, not {type(vec).__name__}")
    parameters = list(parameters)
    pieces = vec.detach().split([parameter.numel() for parameter in parameters])
    for parameter, piece in zip(parameters, pieces, strict=True):
        parameter.data = piece.view(parameter.shape)
