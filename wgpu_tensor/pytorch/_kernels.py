"""Makes the device's kernel for an op: from the table, from another op's kernel, or else on the CPU."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .._aten import DEVICE_ONLY, RANDOM, TABLE
from .._aten.arguments import DTYPES, IRRELEVANT_KEYWORDS, MEMORY_FORMATS
from .._aten.transfer import upload
from .._aten.vision import TORCHVISION
from .._executors.registry import CPU
from .._graph import dtypes
from .._ops.base.promotion import scalar_tensor
from .._ops.random.generator import Generator
from .._tensor import Tensor
from . import _on_host
from ._devices import NAME, default_generator, executor_of
from ._memory import HostDtypeError, theirs_of
from ._storage_ops import store, values_of
from ._torch_internals import OpOverload
from ._variants import derived, functional_form, in_place_rows, out_names

Kernel = Callable[..., Any]
Arguments = Sequence[Any]

ROWS = in_place_rows(TABLE) | TABLE | DEVICE_ONLY
_PLAIN = frozenset([int, float, bool, str, complex, type(None)])


@functools.cache
def kernel_for(op: OpOverload) -> Kernel:
    if op in ROWS:
        return _from_table(op, ROWS[op])
    if op.name() in TORCHVISION:
        return _from_table(op, TORCHVISION[op.name()])
    functional = functional_form(op)
    if functional in ROWS and out_names(op):
        return derived(op, functional, kernel_for(functional))

    def on_host(*args: Any, **kwargs: Any) -> Any:
        if _on_host.needs_host(args, kwargs):
            return _on_host.for_lack_of_dtype(op, args, kwargs)
        return _on_host.for_lack_of_kernel(op, args, kwargs)

    return on_host


def _from_table(op: OpOverload, function: Kernel) -> Kernel:
    parameters = op._schema.arguments
    written = [at for at, each in enumerate(parameters) if each.is_write]
    returns_first = written[:1] == [0] and len(op._schema.returns) == 1
    converters = [_converter(each) for each in parameters]
    if op in RANDOM:
        function = _with_generator(function, [each.name for each in parameters])

    def kernel(*args: Any, **kwargs: Any) -> Any:
        try:
            operands = [
                each if type(each) in _PLAIN else convert(each, args)
                for each, convert in zip(args, converters)  # noqa: B905 (the keyword is slow)
            ]
            for at in written:  # last, since another operand may give the same memory another dtype
                operands[at] = _target(args[at])
            keywords = _keywords(kwargs, args) if kwargs else kwargs
            if DTYPES.get(torch.get_default_dtype()) is dtypes.OF_PYTHON[float]:
                result = function(*operands, **keywords)
            else:
                result = _in_default_dtype(function, operands, keywords)
            for at in written:
                _finish_write(args[at], operands[at])
            return args[0] if returns_first else _results(result)
        except HostDtypeError:
            return _on_host.for_lack_of_dtype(op, args, kwargs)
        except NotImplementedError as lack:
            return _on_host.for_lack_of_kernel(op, args, kwargs, str(lack))

    return kernel


def _converter(parameter: Any) -> Callable[[Any, Arguments], Any]:
    if parameter.is_write:
        return lambda value, args: None
    return _indices if _on_host.may_be_on_cpu(parameter) else _operand


def _with_generator(function: Kernel, names: Sequence[str]) -> Kernel:
    """Rows take the generator by keyword. Some ops give it as their last positional argument."""
    before = names.index("generator") if "generator" in names else len(names)

    def drawing(*operands: Any, generator: Generator | None = None, **keywords: Any) -> Any:
        generator = generator or next(iter(operands[before:]), None) or default_generator()
        return function(*operands[:before], generator=generator, **keywords)

    return drawing


def _operand(value: Any, args: Arguments) -> Any:
    if isinstance(value, torch.Tensor):
        return _from_cpu(value, args) if value.is_cpu else values_of(value)
    if isinstance(value, list):
        return [each if type(each) in _PLAIN else _operand(each, args) for each in value]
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


def _from_cpu(scalar: torch.Tensor, args: Arguments) -> Tensor:
    """As on CUDA, a scalar may come from the CPU. It becomes a kernel's parameter, and so needs no upload."""
    if scalar.ndim:
        raise _on_host.mixed_devices()
    if scalar.dtype not in DTYPES:
        raise HostDtypeError
    values = (each for value in args for each in (value if isinstance(value, list) else [value]))
    devices = (each.device for each in values if isinstance(each, torch.Tensor) and not each.is_cpu)
    executor = executor_of(next(devices, None) or torch.device(NAME))
    return scalar_tensor(scalar.item(), DTYPES[scalar.dtype], executor)


def _indices(value: Any, args: Arguments) -> Any:
    """Those on the CPU stay there, where checking them or counting a mask costs no read-back."""
    if isinstance(value, list):
        return [_indices(each, args) for each in value]
    is_on_cpu = isinstance(value, torch.Tensor) and value.is_cpu and value.dtype in DTYPES
    return upload(value, CPU) if is_on_cpu else _operand(value, args)


def _target(value: Any) -> Any:
    if isinstance(value, list):
        return [_target(each) for each in value]
    if value.is_cpu:
        raise _on_host.mixed_devices()
    return values_of(value)


def _finish_write(target: Any, written: Any) -> None:
    if isinstance(target, list):
        torch.autograd.graph.increment_version(target)  # PyTorch does so only for a single tensor
    elif target.is_conj() or target.is_neg():  # the row has written to a copy
        store(target, written)


def _keywords(kwargs: Mapping[str, Any], args: Arguments) -> dict[str, Any]:
    return {
        name: value if type(value) in _PLAIN else _operand(value, args)
        for name, value in kwargs.items()
        if name not in IRRELEVANT_KEYWORDS
    }


def _in_default_dtype(function: Kernel, operands: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """PyTorch's default dtype is that of a factory's floats, and of a quotient of integers."""
    own, wanted = dtypes.default(), DTYPES.get(torch.get_default_dtype(), dtypes.float64)
    if wanted is dtypes.float64 and keywords.get("dtype") is None:
        values = (each for value in operands for each in (value if isinstance(value, list) else [value]))
        if not any(isinstance(each, Tensor) and dtypes.is_differentiable(each.dtype) for each in values):
            raise HostDtypeError
    dtypes.set_default(own if wanted is dtypes.float64 else wanted)
    try:
        return function(*operands, **keywords)
    finally:
        dtypes.set_default(own)


def _results(value: Any) -> Any:
    if type(value) is Tensor:
        if not value.dtype._kind:  # as `bincount` with integer weights gives float64
            raise HostDtypeError
        return theirs_of(value)
    return tuple(map(_results, value)) if isinstance(value, list | tuple) else value
