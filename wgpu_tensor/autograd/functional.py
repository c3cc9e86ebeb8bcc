"""Jacobians, Hessians and their products with vectors, for functions of tensors. These rest on `func`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._capture import transforms
from .._core.autograd.entry_points import seed_for
from .._core.mode import changed_mode
from .._support import pytree
from .._tensor import Tensor

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]


def _run(work: Callable[[], Any], create_graph: bool, strict: bool) -> Any:
    if strict:
        raise NotImplementedError("strict=True is not implemented: an unused input has a derivative of zero")
    with changed_mode(grad_enabled=create_graph):
        return work()


def _of_one(func: Callable[..., Any]) -> Callable[[Any], Any]:
    return lambda inputs: func(*inputs) if isinstance(inputs, tuple) else func(inputs)


def _scalar(func: Callable[..., Tensor]) -> Callable[[Any], Tensor]:
    return lambda inputs: _of_one(func)(inputs).reshape(())


def _or_ones(v: Any, like: Any) -> Any:
    return pytree.mapped(lambda each: seed_for(each, None), like) if v is None else v


def vjp(
    func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> Any:
    """The outputs, and `v` times the Jacobian."""

    def work() -> Any:
        outputs, pull_back = transforms.vjp(_of_one(func), inputs)
        return outputs, pull_back(_or_ones(v, outputs))[0]

    return _run(work, create_graph, strict)


def jvp(
    func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> Any:
    """The outputs, and the Jacobian times `v`."""
    return _run(
        lambda: transforms.jvp(_of_one(func), (inputs,), (_or_ones(v, inputs),)), create_graph, strict
    )


def jacobian(
    func: Callable[..., Any],
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """The derivative of each output by each input. It is always vectorized."""
    if strategy not in ("reverse-mode", "forward-mode"):
        raise ValueError(f"strategy must be 'reverse-mode' or 'forward-mode', not {strategy!r}")
    transform: Any = transforms.jacrev if strategy == "reverse-mode" else transforms.jacfwd
    return _run(lambda: transform(_of_one(func))(inputs), create_graph, strict)


def hessian(
    func: Callable[..., Tensor],
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The second derivatives of a scalar function."""

    def slope(*given: Tensor) -> Any:
        return transforms.grad(_scalar(func))(given if isinstance(inputs, tuple) else given[0])

    return jacobian(slope, inputs, create_graph, strict, vectorize, outer_jacobian_strategy)


def vhp(
    func: Callable[..., Tensor], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> Any:
    """The value of a scalar function, and `v` times its Hessian."""

    def work() -> Any:
        _, pull_back, value = transforms.vjp(transforms.grad_and_value(_scalar(func)), inputs, has_aux=True)
        return value, pull_back(_or_ones(v, inputs))[0]

    return _run(work, create_graph, strict)


hvp = vhp  # a Hessian is symmetric
