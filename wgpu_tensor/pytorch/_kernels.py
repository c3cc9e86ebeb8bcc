"""Makes the device's kernel for an op: from the table, from another op's kernel, or else on the CPU."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .._aten import RANDOM, TABLE
from .._aten.arguments import DTYPES, IRRELEVANT_KEYWORDS, MEMORY_FORMATS
from .._aten.transfer import upload
from .._executors.registry import CPU
from .._graph import dtypes
from .._ops.random.generator import Generator
from .._tensor import Tensor
from . import _on_host
from ._devices import NAME, default_generator, executor_of
from ._memory import HostDtypeError, theirs_of
from ._storage_ops import values_of
from ._torch_internals import OpOverload, core_decompositions
from ._variants import derived, functional_form

Kernel = Callable[..., Any]

_PLAIN = frozenset([int, float, bool, str, complex, type(None)])
_decompositions = functools.cache(core_decompositions)


@functools.cache
def kernel_for(op: OpOverload) -> Kernel:
    if op in TABLE:
        return _from_table(op, TABLE[op])
    functional = functional_form(op)
    if functional in TABLE or functional in _decompositions():
        return derived(op, functional, kernel_for(functional))
    kernel = _decompositions().get(op)

    def composed(*args: Any, **kwargs: Any) -> Any:
        if _on_host.needs_host(args, kwargs):
            return _on_host.for_lack_of_dtype(op, args, kwargs)
        result = NotImplemented if kernel is None else kernel(*args, **kwargs)
        return _on_host.for_lack_of_kernel(op, args, kwargs) if result is NotImplemented else result

    return composed


def _from_table(op: OpOverload, function: Kernel) -> Kernel:
    parameters = op._schema.arguments
    written = [at for at, each in enumerate(parameters) if each.is_write]
    returns_first = written[:1] == [0] and len(op._schema.returns) == 1
    is_random = op in RANDOM

    def kernel(*args: Any, **kwargs: Any) -> Any:
        try:
            operands = [each if type(each) in _PLAIN else _operand(each) for each in args]
            for at in written:  # again, since another operand may have given its memory another dtype
                operands[at] = _target(args[at]) if at < len(args) else None
            keywords = _keywords(kwargs) if kwargs else {}
            if is_random and "generator" not in keywords:
                keywords["generator"] = default_generator()
            if DTYPES.get(torch.get_default_dtype()) is dtypes.OF_PYTHON[float]:
                result = function(*operands, **keywords)
            else:
                result = _in_default_dtype(function, operands, keywords)
        except HostDtypeError:
            return _on_host.for_lack_of_dtype(op, args, kwargs)
        except NotImplementedError as lack:
            return _on_host.for_lack_of_kernel(op, args, kwargs, str(lack))
        if returns_first:
            return args[0]
        return theirs_of(result) if type(result) is Tensor else _results(result)

    return kernel


def _operand(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return _from_cpu(value) if value.is_cpu else values_of(value)
    if isinstance(value, list):
        return [each if type(each) in _PLAIN else _operand(each) for each in value]
    if isinstance(value, torch.dtype):
        if value not in DTYPES:
            raise HostDtypeError
        return DTYPES[value]
    if isinstance(value, torch.device):
        return executor_of(value).device
    if isinstance(value, torch.memory_format):
        return MEMORY_FORMATS[value]
    if isinstance(value, torch.Generator):
        return Generator().manual_seed(torch.randint(1 << 62, (), generator=value, device="cpu").item())
    return value


def _from_cpu(tensor: torch.Tensor) -> Tensor:
    """As on CUDA, scalars and indices may come from the CPU."""
    if tensor.dtype not in DTYPES:
        raise HostDtypeError
    if tensor.ndim and (tensor.is_floating_point() or tensor.is_complex()):
        raise _mixed_devices()
    return upload(tensor, CPU)


def _target(value: Any) -> Any:
    if any(each is not None and each.is_cpu for each in (value if isinstance(value, list) else [value])):
        raise _mixed_devices()
    return _operand(value)


def _mixed_devices() -> RuntimeError:
    return RuntimeError(f"Expected all tensors to be on the same device, but found {NAME} and cpu.")


def _keywords(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value if type(value) in _PLAIN else _operand(value)
        for name, value in kwargs.items()
        if name not in IRRELEVANT_KEYWORDS
    }


def _in_default_dtype(function: Kernel, operands: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """PyTorch's default dtype is that of a factory's floats, and of a quotient of integers."""
    own, wanted = dtypes.default(), DTYPES.get(torch.get_default_dtype(), dtypes.float64)
    if wanted is dtypes.float64 and not any(
        isinstance(each, Tensor) and dtypes.is_differentiable(each.dtype) for each in operands
    ):
        raise HostDtypeError
    dtypes.set_default(own if wanted is dtypes.float64 else wanted)
    try:
        return function(*operands, **keywords)
    finally:
        dtypes.set_default(own)


def _results(value: Any) -> Any:
    if isinstance(value, Tensor):
        return theirs_of(value)
    return tuple(map(_results, value)) if isinstance(value, list | tuple) else value
