"""Checks derivatives against finite differences. The defaults suit float64, which only "cpu" has."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._core.autograd.entry_points import grad
from .._graph import dtypes
from .._graph.host import Array
from .._ops.base.creation import tensor, zeros_like
from .._ops.random.generator import randn_like
from .._tensor import Tensor
from . import forward_ad

__all__ = ["GradcheckError", "gradcheck", "gradgradcheck"]

# These choose how PyTorch checks, or check features of its own. The whole Jacobian is always compared here.
_WITHOUT_EFFECT = {
    "check_batched_forward_grad",
    "check_batched_grad",
    "check_grad_dtypes",
    "check_undefined_grad",
    "fast_mode",
    "masked",
    "nondet_tol",
}


class GradcheckError(RuntimeError):
    """A derivative disagrees with the finite differences."""


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, tuple | list) else [value]


def _inexact(values: Any) -> list[Tensor]:
    return [
        each for each in _listed(values) if isinstance(each, Tensor) and dtypes.is_differentiable(each.dtype)
    ]


def _variables(values: Sequence[Any]) -> list[Tensor]:
    return [each for each in _inexact(values) if each.requires_grad]


def _coordinates(tensors: Sequence[Tensor]) -> Array:
    """One real vector. A complex number is two coordinates."""
    parts = [each.detach().cpu().flatten() for each in tensors]
    arrays = [(each.cdouble() if each.is_complex() else each.double()).numpy() for each in parts]
    return np.concatenate([np.empty(0), *(each.view(np.float64) for each in arrays)])


def _shaped(coordinates: Array, like: Sequence[Tensor]) -> list[Tensor]:
    """The reverse of `_coordinates`."""
    ends = np.cumsum([each.numel() * (1 + each.is_complex()) for each in like])
    return [
        tensor(
            part.view(np.complex128) if each.is_complex() else part, dtype=each.dtype, device=each.device
        ).view(each.shape)
        for part, each in zip(np.split(coordinates, ends[:-1]), like, strict=True)
    ]


def _by_differences(evaluate: Callable[[], list[Tensor]], variables: list[Tensor], eps: float) -> Array:
    # The variables change in place, as the function may reach them by another way than its arguments.
    def outputs_at(point: Array) -> Array:
        for variable, values in zip(variables, _shaped(point, variables), strict=True):
            variable.data.copy_(values)
        return _coordinates(evaluate())

    start = _coordinates(variables)
    try:
        steps = eps * np.eye(len(start))
        return np.transpose(
            [(outputs_at(start + step) - outputs_at(start - step)) / (2 * eps) for step in steps]
        )
    finally:
        outputs_at(start)


def _by_backward(outputs: list[Tensor], variables: list[Tensor]) -> Array:
    tracked, rows = _variables(outputs), []
    for unit in np.eye(len(_coordinates(outputs))):
        seeds = [
            seed for seed, each in zip(_shaped(unit, outputs), outputs, strict=True) if each.requires_grad
        ]
        found = (
            grad(tracked, variables, seeds, True, allow_unused=True) if tracked else [None] * len(variables)
        )
        pairs = zip(found, variables, strict=True)
        rows.append(_coordinates([zeros_like(each) if slope is None else slope for slope, each in pairs]))
    return np.array(rows)


def _by_forward(func: Callable[..., Any], inputs: list[Any], variables: list[Tensor]) -> Array:
    columns = []
    for unit in np.eye(len(_coordinates(variables))):
        with forward_ad.dual_level():
            pairs = zip(variables, _shaped(unit, variables), strict=True)
            duals = {id(each): forward_ad.make_dual(each.detach(), tangent) for each, tangent in pairs}
            outputs = _inexact(func(*(duals.get(id(each), each) for each in inputs)))
            unpacked = [forward_ad.unpack_dual(each) for each in outputs]
        columns.append(_coordinates([zeros_like(out) if slope is None else slope for out, slope in unpacked]))
    return np.transpose(columns)


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    **without_effect: Any,
) -> bool:
    """Whether the Jacobian of `func`, by the inputs that require grad, is close to central differences."""
    if unknown := without_effect.keys() - _WITHOUT_EFFECT:
        raise TypeError(f"gradcheck() got an unexpected keyword argument {unknown.pop()!r}")
    inputs = _listed(inputs)
    variables = list({id(each): each for each in _variables(inputs)}.values())
    if not variables:
        raise ValueError("gradcheck needs an input that requires grad")
    if any(each.dtype.to_real() is not dtypes.float64 for each in variables):
        warnings.warn(
            "gradcheck will likely fail below double precision. Use float64, or a larger eps.",
            stacklevel=2,
        )
    jacobians = {}
    if check_backward_ad:
        jacobians["backward"] = _by_backward(_inexact(func(*inputs)), variables)
    if check_forward_ad:
        jacobians["forward"] = _by_forward(func, inputs, variables)
    expected = _by_differences(lambda: _inexact(func(*inputs)), variables, eps)
    for mode, jacobian in jacobians.items():
        if expected.size and not np.allclose(jacobian, expected, rtol, atol):
            if not raise_exception:
                return False
            raise GradcheckError(
                f"Jacobian mismatch, with a row for each output. Finite differences give\n{expected}\n"
                f"but {mode} mode gives\n{jacobian}"
            )
    return True


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Any,
    grad_outputs: Any = None,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    check_fwd_over_rev: bool = False,
    check_rev_over_rev: bool = True,
    **options: Any,
) -> bool:
    """`gradcheck` of the gradients of `func`, by its inputs and by `grad_outputs`, which default to noise."""
    if check_fwd_over_rev:
        raise NotImplementedError("gradgradcheck: check_fwd_over_rev is not implemented")
    inputs = _listed(inputs)
    if grad_outputs is None:
        grad_outputs = [randn_like(each).requires_grad_() for each in _variables(_listed(func(*inputs)))]

    def gradients(*given: Any) -> list[Tensor]:
        own, seeds = given[: len(inputs)], given[len(inputs) :]
        found = grad(
            _variables(_listed(func(*own))), _variables(own), seeds, create_graph=True, allow_unused=True
        )
        return [each for each in found if each is not None]

    return gradcheck(
        gradients,
        [*inputs, *_listed(grad_outputs)],
        eps=eps,
        atol=atol,
        rtol=rtol,
        raise_exception=raise_exception,
        check_backward_ad=check_rev_over_rev,
        **options,
    )
