"""Has PyTorch compute an op on the CPU: one that we lack, or one on a dtype that WebGPU lacks."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

import wgpu_tensor as ours

from .._aten import TABLE
from .._aten.arguments import DTYPES, NARROWER, narrowed
from .._runtime.adapters import is_switched_on
from .._runtime.call_sites import callers_depth
from .._tensor import Tensor
from ._devices import NAME
from ._storage_ops import copy_, on_cpu
from ._torch_internals import OpOverload, has_cpu_kernel, takes_numbers_as_tensors, tree_leaves, tree_map
from ._variants import resized

is_strict = is_switched_on("WGPU_TENSOR_STRICT")
_reported: set[str] = set()
# Besides the pointwise ops, these may be given a number as a tensor.
_TAKE_A_NUMBER = {
    "fill_",
    "index_fill_",
    "masked_fill",
    "masked_fill_",
    "_fused_adam_",
    "_fused_adamw_",
    "_fused_sgd_",
}


def may_be_on_cpu(parameter: Any) -> bool:
    """As on CUDA, indices and lengths may, and of other tensors only scalars."""
    return parameter.name.endswith("lengths") or (
        parameter.name == "indices" and str(parameter.type) == "List[Optional[Tensor]]"
    )


def mixed_devices() -> RuntimeError:
    return RuntimeError(f"Expected all tensors to be on the same device, but found {NAME} and cpu.")


def needs_host(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    return _host_dtype(tree_leaves((args, kwargs))) is not None


def _host_dtype(values: Sequence[Any]) -> torch.dtype | None:
    found = (each.dtype if isinstance(each, torch.Tensor) else each for each in values)
    return next((each for each in found if isinstance(each, torch.dtype) and each not in DTYPES), None)


def for_lack_of_kernel(op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any], case: str = "") -> Any:
    name = op._schema.name + (f" ({case})" if case else "")
    if is_strict:
        raise NotImplementedError(f"{name} has no kernel on the {NAME} device, and strict mode is on.")
    result = _computed(op, args, kwargs)
    _warn_once(f"{name} has no kernel on the {NAME} device, so it runs on the CPU.")
    return result


def for_lack_of_dtype(op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    values = tree_leaves((args, kwargs))
    rounds_scalars = torch.Tag.pointwise in op.tags or op.overloadpacket.__name__ in _TAKE_A_NUMBER
    if rounds_scalars and _has_only_weak_doubles(values):
        args, kwargs = tree_map(lambda x: narrowed(x) if isinstance(x, torch.Tensor) else x, (args, kwargs))
        return op(*args, **kwargs)
    result = _computed(op, args, kwargs)
    if any(isinstance(each, torch.Tensor) and each.numel() > 1 for each in (*values, result)):
        of = _host_dtype(values) or torch.get_default_dtype()
        _warn_once(
            f"WebGPU has no {of}, so ops on it run on the CPU. To avoid that, convert as with .float()."
        )
    return result


def _has_only_weak_doubles(values: Sequence[Any]) -> bool:
    """Beside a float tensor that has dims, PyTorch too rounds a double scalar before it computes."""
    tensors = [each for each in values if isinstance(each, torch.Tensor)]
    unheld = [each for each in tensors if each.dtype not in DTYPES]
    return (
        bool(unheld)
        and all(each.dtype in NARROWER and not each.ndim for each in unheld)
        and any(each.ndim and (each.is_floating_point() or each.is_complex()) for each in tensors)
    )


def _warn_once(message: str) -> None:
    if message not in _reported:
        _reported.add(message)
        warnings.warn(message, RuntimeWarning, stacklevel=callers_depth())


def _computed(op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    parameters = {each.name: each for each in op._schema.arguments}
    given = dict(zip(parameters, args, strict=False)) | dict(kwargs)
    values = tree_leaves(given)
    tensors = [each for each in values if isinstance(each, torch.Tensor)]
    places = (each.device if isinstance(each, torch.Tensor) else each for each in values)
    device = next(each for each in places if isinstance(each, torch.device) and each.type == NAME)

    is_ours = op in TABLE and not op._schema.is_mutable and not has_cpu_kernel(op)

    def moved(name: str, value: Any) -> Any:
        parameter = parameters[name]
        if isinstance(value, list):
            return [each if isinstance(each, int | float) else moved(name, each) for each in value]
        if isinstance(value, torch.Tensor):
            if value.is_cpu and (parameter.is_write or (value.ndim and not may_be_on_cpu(parameter))):
                raise mixed_devices()
            return on_cpu(value).clone() if parameter.is_write or is_ours else on_cpu(value)
        if isinstance(value, int | float | complex) and "Tensor" in str(parameter.type):
            return _as_tensor(op, value, tensors)
        return torch.device("cpu") if isinstance(value, torch.device) else value

    on_host = {name: moved(name, value) for name, value in given.items()}
    compute = functools.partial(_with_numpy, TABLE[op]) if is_ours else op
    result = compute(*list(on_host.values())[: len(args)], **{name: on_host[name] for name in kwargs})

    originals = {}
    for name in given:
        if parameters[name].is_write:
            for copy, original in zip(tree_leaves(on_host[name]), tree_leaves(given[name]), strict=True):
                if original is not None:
                    originals[id(copy)] = copy_(resized(original, copy.shape), copy)

    def returned(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        return originals[id(value)] if id(value) in originals else value.to(device)

    return tree_map(returned, result)


def _with_numpy(row: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """For float64 in an op that PyTorch has only on GPUs, such as an LSTM's cell."""
    args, kwargs = tree_map(
        lambda x: ours.from_numpy(x.detach().numpy()) if isinstance(x, torch.Tensor) else x, (args, kwargs)
    )
    return tree_map(
        lambda x: torch.from_numpy(x.numpy().copy()) if isinstance(x, Tensor) else x, row(*args, **kwargs)
    )


def _as_tensor(op: OpOverload, number: complex, tensors: Sequence[torch.Tensor]) -> Any:
    """PyTorch unwraps a number that stood for a tensor, and takes one back only for some ops."""
    if takes_numbers_as_tensors(op):
        return number
    return torch.tensor(number, dtype=torch.result_type(tensors[-1], number), device="cpu")
