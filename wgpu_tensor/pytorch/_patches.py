"""Supplies what PyTorch expects of a device, and has no way to get from one that is written in Python.

Such a device has no allocator, generator or pinned memory in C++. Each patch leaves the tensors of
other devices to PyTorch.
"""

from __future__ import annotations

import importlib.util
import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import torch

from .._aten.arguments import DTYPES
from . import _device_module as webgpu
from . import _memory
from ._device_arguments import pinned
from ._devices import NAME, NAMES, index_of, meant
from ._patching import Patches
from ._torch_internals import (
    GeneratorMetaclass,
    InductorBackend,
    bindings,
    hide_from_compiler,
    printing,
    tree_leaves,
    tree_map,
)

Original = Callable[..., Any]
Storage: TypeAlias = torch.UntypedStorage

PATCHES = Patches()
_CPU = torch.device("cpu")


def _is_ours(value: Any) -> bool:
    return isinstance(value, torch.Tensor | Storage) and value.device.type == NAME


def _names_ours(device: Any) -> bool:
    return device is not None and torch.device(meant(device)).type == NAME


# Storages. C++ would call an allocator that is null, or read through a made-up address. Copying, pickling,
# `torch.save` and `torch.load` all come down to these.

_new_storage = Storage.__new__


def _storage(cls: type, *args: Any, **kwargs: Any) -> Storage:
    if not _names_ours(kwargs.get("device")):
        return _new_storage(cls, *args, **kwargs)
    device = torch.device(meant(kwargs.pop("device")))
    on_host = _new_storage(Storage, *args, **kwargs)
    return _memory.storage_holding(on_host, on_host.nbytes(), device)


hide_from_compiler(_storage)
PATCHES.set(Storage, "__new__", staticmethod(_storage))


@PATCHES.wrap(Storage, "new")
def _empty_storage(original: Original, storage: Storage) -> Storage:
    return Storage(device=storage.device) if _is_ours(storage) else original(storage)


@PATCHES.wrap(Storage, "copy_")
def _copy_storage(original: Original, target: Storage, src: Any, *args: Any, **kwargs: Any) -> Storage:
    """Keeps the dtype that the memory has, where C++ would view it as bytes."""
    if not isinstance(src, torch.UntypedStorage) or src.nbytes() != target.nbytes():
        return original(target, src, *args, **kwargs)
    if _is_ours(target):
        target.elements = _memory.copy_of_elements(src, target.device)
        return target
    return original(target, _memory.copy_of_elements(src, _CPU) if _is_ours(src) else src, *args, **kwargs)


@PATCHES.wrap(Storage, "cpu")
def _storage_on_cpu(original: Original, storage: Storage) -> Storage:
    return _memory.copy_of_elements(storage, _CPU) if _is_ours(storage) else original(storage)


@PATCHES.wrap(Storage, "_write_file")
def _read_on_cpu(original: Original, storage: Storage, *args: Any) -> Any:
    return original(storage.cpu() if _is_ours(storage) else storage, *args)


@PATCHES.wrap(Storage, "_set_from_file _byteswap resize_")
def _changed_on_cpu(original: Original, storage: Storage, *args: Any) -> Any:
    if not _is_ours(storage):
        return original(storage, *args)
    on_host = Storage() if (original.__name__, *args) == ("resize_", 0) else storage.cpu()
    original(on_host, *args)
    _memory.refill(storage, on_host)
    return storage


@PATCHES.wrap(Storage, "__getitem__")
def _storage_item(original: Original, storage: Storage, index: Any) -> Any:
    if isinstance(index, slice) and _is_ours(storage):
        raise RuntimeError(f"A storage on {NAME} cannot be sliced. Slice its tensor.")
    return original(storage, index)


@PATCHES.wrap(Storage, "_share_fd_cpu_ _share_filename_cpu_")
def _share(original: Original, storage: Storage, *args: Any, **kwargs: Any) -> Any:
    if _is_ours(storage):
        raise RuntimeError(f"Processes cannot share a tensor on {NAME}. Send tensor.cpu().")
    return original(storage, *args, **kwargs)


# Tensors that leave PyTorch

_NO_DLPACK = f"DLPack cannot describe memory on {NAME}. Export tensor.cpu()."


@PATCHES.wrap(torch.Tensor, "__dlpack__ __dlpack_device__")
@PATCHES.wrap(torch.utils.dlpack, "to_dlpack")
@PATCHES.wrap(torch, "to_dlpack")
def _dlpack(original: Original, tensor: torch.Tensor, **kwargs: Any) -> Any:
    if _is_ours(tensor):
        raise BufferError(_NO_DLPACK)
    return original(tensor, **kwargs)


@PATCHES.wrap(printing, "_tensor_str")
def _printed(original: Original, tensor: torch.Tensor, indent: int) -> str:
    """PyTorch would read it back an element at a time, and as float64."""
    return original(tensor.cpu() if _is_ours(tensor) else tensor, indent)


if importlib.util.find_spec("safetensors"):
    _safetensors = importlib.import_module("safetensors")
    _safe_open = _safetensors.safe_open

    class _AsSafeOpen(type):
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, _safe_open)

    class safe_open(metaclass=_AsSafeOpen):
        """safetensors has a fixed list of devices' names, but takes a number for the accelerator."""

        def __new__(cls, filename: Any, framework: str, device: Any = "cpu", **kwargs: Any) -> Any:
            device = meant(device)
            is_ours = isinstance(device, torch.device) and device.type == NAME
            return _safe_open(filename, framework, device.index if is_ours else device, **kwargs)

    PATCHES.set(_safetensors, "safe_open", safe_open)
    PATCHES.set(importlib.import_module("safetensors.torch"), "safe_open", safe_open)


# Generators


class _DeviceGenerator(torch.Generator):  # type: ignore[misc]
    """To C++ it is the CPU's. Our kernels seed each draw from it."""

    device: torch.device = None  # hides the property, so that an instance can have its own

    def clone_state(self) -> torch.Generator:
        return torch.Generator(self.device).set_state(self.get_state())

    def __reduce__(self) -> tuple[Any, ...]:
        return torch.Generator, (self.device,), super().__reduce__()[2]


def _construct(cls: type, /, *args: Any, **kwargs: Any) -> Any:
    """The class is immutable, and replacing it would break `type(generator) is torch.Generator`."""
    if cls is torch.Generator and _names_ours(device := args[0] if args else kwargs.get("device")):
        generator = _DeviceGenerator()
        generator.device = torch.device(NAME, index_of(device))
        return generator
    return super(GeneratorMetaclass, cls).__call__(*args, **kwargs)


hide_from_compiler(_construct)
PATCHES.set(GeneratorMetaclass, "__call__", _construct)


# Pinned memory. These are kernels for the CPU; `_device_arguments` has the factories.

CPU_KERNELS: dict[str, Original] = {
    "_pin_memory": lambda tensor, device=None: pinned(tensor.clone()),
    "is_pinned": lambda tensor, device=None: hasattr(tensor.untyped_storage(), "is_marked_pinned"),
}


# torch.accelerator calls these.


def _exchange_device(index: int) -> int:
    outer = webgpu.current_device()
    webgpu.set_device(index)
    return outer


_ACCELERATOR: dict[str, Original] = {
    "emptyCache": webgpu.empty_cache,
    "emptyHostCache": lambda: None,
    "exchangeDevice": _exchange_device,
    "getDeviceCapability": lambda index: {"supported_dtypes": set(DTYPES)},
    "getDeviceIndex": webgpu.current_device,
    "getDeviceStats": webgpu.memory_stats_as_nested_dict,
    "getMemoryInfo": webgpu.mem_get_info,
    "getStream": webgpu.current_stream,
    "isAllocatorInitialized": webgpu.is_initialized,
    "maybeExchangeDevice": _exchange_device,
    "resetAccumulatedStats": webgpu.reset_accumulated_memory_stats,
    "resetPeakStats": webgpu.reset_peak_memory_stats,
    "setDeviceIndex": webgpu.set_device,
    "synchronizeDevice": webgpu.synchronize,
}


@PATCHES.wrap(bindings, " ".join(f"_accelerator_{name}" for name in _ACCELERATOR))
def _accelerator(original: Original, *args: Any) -> Any:
    return _ACCELERATOR[original.__name__.removeprefix("_accelerator_")](*args)


# What PyTorch would do with any accelerator, and cannot do with ours


@PATCHES.wrap(InductorBackend, "__call__")
def _default_backend(original: Original, backend: Any, graph: Any, inputs: Any, **kwargs: Any) -> Any:
    """Inductor writes no WGSL, so a graph that uses the device goes to our backend."""
    if not any(map(_is_ours, tree_leaves([node.meta.get("example_value") for node in graph.graph.nodes]))):
        return original(backend, graph, inputs, **kwargs)
    from .. import bridge  # which imports the compiler, and so is slow

    return bridge.backend(graph, inputs)


@PATCHES.wrap(torch.nn.DataParallel, "__init__")
def _data_parallel(original: Original, wrapper: Any, module: Any, *args: Any, **kwargs: Any) -> None:
    """It scatters with CUDA's own functions, so it is left as it is on a machine with no accelerator."""
    if "cuda" not in NAMES and torch.cuda.is_available():
        return original(wrapper, module, *args, **kwargs)
    if len((args[0] if args else kwargs.get("device_ids")) or ()) > 1:
        warnings.warn(f"On {NAME}, DataParallel runs the whole batch on one device.", stacklevel=3)
    torch.nn.Module.__init__(wrapper)
    wrapper.module, wrapper.device_ids = module, []
    return None


@PATCHES.wrap(torch.nn.DataParallel, "forward")
def _data_parallel_forward(original: Original, wrapper: Any, /, *args: Any, **kwargs: Any) -> Any:
    first: Any = next(wrapper.parameters(), None)
    if _is_ours(first):
        args, kwargs = tree_map(lambda x: x.to(first.device) if torch.is_tensor(x) else x, (args, kwargs))
    return original(wrapper, *args, **kwargs)
