"""Makes "cuda" mean our device, for `wgpu-tensor run --pytorch`."""

from __future__ import annotations

import dataclasses
import multiprocessing
import multiprocessing.spawn
import re
import sys
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from ..webgpu import DeviceProperties
from . import _device_arguments
from . import _device_module as webgpu
from ._devices import NAME, NAMES, index_of, meant
from ._patching import Patches
from ._torch_internals import DeviceContext, hide_from_compiler

Original = Callable[..., Any]

_PATCHES = Patches()


def install() -> None:
    if "cuda" in NAMES:
        return
    NAMES.add("cuda")
    _device_arguments.OTHERS.apply()
    _PATCHES.apply()
    torch.serialization.register_package(15, lambda storage: None, _restored)  # CUDA's own has 20
    if "forkserver" in multiprocessing.get_all_start_methods():
        multiprocessing.set_forkserver_preload([])  # or the server would import the script before this


def _restored(storage: torch.UntypedStorage, location: str) -> torch.UntypedStorage | None:
    return storage.to(device=meant(location)) if location.startswith("cuda") else None


class _Installer:
    def __reduce__(self) -> tuple[Any, ...]:
        return install, ()


@_PATCHES.wrap(multiprocessing.spawn, "get_preparation_data")
def _for_spawned_process(original: Original, name: str) -> dict[str, Any]:
    """A spawned process unpickles this before it imports the script."""
    return original(name) | {"wgpu_tensor": _Installer()}


# torch.cuda


def _is_asked_by_program() -> bool:
    """PyTorch itself gets the truth, or it would call into CUDA. The compiler asks for the program."""
    caller = sys._getframe(2).f_globals.get("__name__") or ""
    return not caller.startswith("torch.") or caller == "torch._dynamo.variables.torch"


def _is_available() -> bool:
    return _is_asked_by_program() and webgpu.is_available()


def _is_initialized() -> bool:
    return _is_asked_by_program() and webgpu.is_initialized()


def _is_cuda(tensor: torch.Tensor) -> bool:
    return tensor.device.type == NAME and _is_asked_by_program()


class _Properties(DeviceProperties):
    major = minor = 0  # so a script that tests for a generation of NVIDIA's GPUs takes its plain path


def _properties(device: Any = None) -> _Properties:
    return _Properties(**dataclasses.asdict(webgpu.get_device_properties(device)))


_SAME = """
    Event Stream current_device current_stream default_stream device device_count device_of empty_cache
    get_device_name get_rng_state get_rng_state_all init initial_seed is_bf16_supported
    is_current_stream_capturing manual_seed manual_seed_all max_memory_allocated max_memory_reserved
    mem_get_info memory_allocated memory_reserved memory_stats memory_stats_as_nested_dict memory_summary
    reset_accumulated_memory_stats reset_peak_memory_stats seed seed_all set_device set_rng_state
    set_rng_state_all set_stream stream synchronize
"""
_FUNCTIONS = {name: getattr(webgpu, name) for name in _SAME.split()} | {
    "get_device_capability": lambda device=None: (_properties(device).major, 0),
    "get_device_properties": _properties,
    "ipc_collect": lambda: None,
    "is_available": _is_available,
    "is_initialized": _is_initialized,
    "reset_max_memory_allocated": webgpu.reset_peak_memory_stats,
}
for _module in (torch.cuda, torch.cuda.memory, torch.cuda.random):
    for _name in _FUNCTIONS.keys() & _module.__all__:
        _PATCHES.set(_module, _name, _FUNCTIONS[_name])
for _name in ("mark", "range_pop", "range_push"):  # they label the timeline of NVIDIA's profiler
    _PATCHES.set(torch.cuda.nvtx, _name, lambda *args: None)
for _function in (_is_available, _is_initialized, _is_cuda):
    hide_from_compiler(_function)


# Tensors

_PATCHES.set(torch.Tensor, "is_cuda", property(_is_cuda))


@_PATCHES.wrap(torch.Tensor, "cuda")
def _cuda(
    original: Original, tensor: torch.Tensor, /, device: Any = None, non_blocking: bool = False, **kwargs: Any
) -> torch.Tensor:
    return tensor.to(torch.device(NAME, index_of(device)), **kwargs)


class _TensorType(type):
    """Of `torch.cuda.FloatTensor` and its like."""

    def __call__(cls, *args: Any) -> torch.Tensor:
        return getattr(torch, cls.__name__)(*args).cuda()

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, torch.Tensor) and value.type() == f"torch.{NAME}.{cls.__name__}"


for _kind in ("BFloat16", "Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short"):
    _PATCHES.set(torch.cuda, f"{_kind}Tensor", _TensorType(f"{_kind}Tensor", (), {}))


@_PATCHES.wrap(torch.Tensor, "type")
def _type(original: Original, tensor: torch.Tensor, /, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
    name = f"torch.cuda.{dtype.__name__}" if isinstance(dtype, _TensorType) else dtype
    if isinstance(name, str) and name.startswith("torch.cuda."):
        return tensor.cuda().to(getattr(torch, name.removeprefix("torch.cuda.")).dtype)
    return original(tensor, dtype, *args, **kwargs)


@_PATCHES.wrap(DeviceContext, "__init__")
def _default_device(original: Original, context: Any, device: Any) -> None:
    original(context, meant(device))


@_PATCHES.wrap(torch.accelerator, "_get_device_index")
@_PATCHES.wrap(torch.accelerator.memory, "_get_device_index")
def _accelerator_index(original: Original, device: Any, optional: bool = False) -> int:
    return original(meant(device), optional)


# Mixed precision


def _renamed(value: Any) -> Any:
    is_cuda = isinstance(value, str | torch.device) and str(value).partition(":")[0] == "cuda"
    return NAME if is_cuda else value


@_PATCHES.wrap(torch.autocast, "__init__")
@_PATCHES.wrap(torch.amp, "custom_bwd custom_fwd")
@_PATCHES.wrap(torch, "get_autocast_dtype set_autocast_dtype set_autocast_enabled")
def _with_our_name(original: Original, /, *args: Any, **kwargs: Any) -> Any:
    return original(*map(_renamed, args), **{name: _renamed(each) for name, each in kwargs.items()})


@_PATCHES.wrap(torch, "is_autocast_enabled")
def _is_autocast_enabled(original: Original, device_type: str = "cuda") -> bool:
    return original(_renamed(device_type))


@_PATCHES.wrap(torch, "get_autocast_gpu_dtype")
def _autocast_dtype(original: Original) -> torch.dtype:
    return torch.get_autocast_dtype(NAME)


@_PATCHES.wrap(torch.amp.GradScaler, "__init__")
def _scaler(original: Original, scaler: Any, device: Any = "cuda", *args: Any, **kwargs: Any) -> None:
    original(scaler, _renamed(device), *args, **kwargs)


# Process groups


def _with_gloo(original: Original, /, *args: Any, **kwargs: Any) -> Any:
    def replaced(value: Any) -> Any:
        return "gloo" if isinstance(value, str) and "nccl" in re.split("[:,]", value.lower()) else value

    keywords = {name: meant(each) if name == "device_id" else replaced(each) for name, each in kwargs.items()}
    return original(*map(replaced, args), **keywords)


if dist.is_available():
    for _module in (dist, dist.distributed_c10d):
        _PATCHES.wrap(_module, "init_process_group new_group")(_with_gloo)
