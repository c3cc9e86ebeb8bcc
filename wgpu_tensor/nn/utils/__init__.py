"""Gradient clipping, packed sequences, and reparametrized or uninitialized weights."""

from . import init, parametrizations, parametrize, rnn
from ._gradients import (
    clip_grad_norm_,
    clip_grad_value_,
    clip_grads_with_norm_,
    get_total_norm,
    parameters_to_vector,
    vector_to_parameters,
)
from ._reparametrize import remove_spectral_norm, remove_weight_norm, spectral_norm, weight_norm
from .init import skip_init

clip_grad_norm = clip_grad_norm_  # its older name

__all__ = [
    "clip_grad_norm",
    "clip_grad_norm_",
    "clip_grad_value_",
    "clip_grads_with_norm_",
    "get_total_norm",
    "init",
    "parameters_to_vector",
    "parametrizations",
    "parametrize",
    "remove_spectral_norm",
    "remove_weight_norm",
    "rnn",
    "skip_init",
    "spectral_norm",
    "vector_to_parameters",
    "weight_norm",
]
