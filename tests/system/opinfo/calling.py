"""Makes the same OpInfo call in either library, or in PyTorch on its device "webgpu"."""

import dataclasses
import functools
import types

import torch
from support.oracle import Operand

import wgpu_tensor

_WIDER = {
    torch.float16: torch.float64,
    torch.bfloat16: torch.float64,
    torch.float32: torch.float64,
    torch.complex64: torch.complex128,
}


class _TorchOnDevice:
    """Stands in for the module `torch`, and makes its tensors on "webgpu"."""

    def __getattr__(self, name):
        return getattr(torch, name)

    def device(self, *args):
        return torch.device("webgpu")

    def tensor(self, *args, **options):
        return torch.tensor(*args, **options, device="webgpu")

    def empty(self, *args, **options):
        return torch.empty(*args, **options, device="webgpu")


ON_DEVICE = _TorchOnDevice()


def _unseeded(function, *args, **kwargs):
    return function(*args, **kwargs)


@functools.cache
def _rebound(function, lib):
    """One of OpInfo's small wrappers, with `torch` in it meaning `lib`, and without its slow seeding."""
    names = {**function.__globals__, "torch": lib, "wrapper_set_seed": _unseeded}
    return types.FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)


def _slice(input, dim=0, start=None, end=None, step=1):
    return input[(slice(None),) * (dim % input.ndim) + (slice(start, end, step),)]


def _max_pool2d_backward(input, return_indices=False, **options):
    pool = wgpu_tensor.nn.functional.max_pool2d
    return wgpu_tensor.func.grad(lambda image: pool(image, **options).sum())(input)


# These entries call ATen's kernels. Here they are spelled as the public calls that reach those kernels.
_PUBLIC_SPELLINGS = {"slice": _slice, "max_pool2d_with_indices_backward": _max_pool2d_backward}


def function_of(info, lib):
    if lib is ON_DEVICE:
        return function_of(info, torch)
    if lib is not torch and info.name in _PUBLIC_SPELLINGS:
        return _PUBLIC_SPELLINGS[info.name]
    if getattr(info.op, "__module__", "").startswith("torch.testing"):
        return _rebound(info.op, lib)
    if lib is torch:
        return info.op
    root = lib.Tensor if info.op is getattr(torch.Tensor, info.name, None) else lib
    return functools.reduce(getattr, info.name.split("."), root)


def _copied(tensor, lib, widen):
    """Equal values, with the dims in the same order in memory."""
    order = sorted(range(tensor.ndim), key=lambda dim: -tensor.stride(dim))
    stored = tensor.detach().resolve_conj().resolve_neg().permute(order).contiguous()
    values = (stored.float() if stored.dtype is torch.bfloat16 else stored).numpy()
    copy = lib.tensor(values, dtype=translated(tensor.dtype, lib, widen=widen))
    return copy.permute([order.index(dim) for dim in range(tensor.ndim)]).detach()


def translated(value, lib, leaves=None, widen=False):
    """A copy of an argument for `lib`. Tensors that need gradients are appended to `leaves`."""
    if isinstance(value, torch.Tensor):
        copy = _copied(value, lib, widen)
        if value.requires_grad and leaves is not None:
            leaves.append(copy.requires_grad_())
        return copy
    if isinstance(value, torch.Size):
        return lib.Size(value)
    if isinstance(value, tuple | list):
        return type(value)(translated(item, lib, leaves, widen) for item in value)
    if isinstance(value, dict):
        kept = {key: item for key, item in value.items() if key != "device"}
        if lib is ON_DEVICE and "device" in value:
            kept["device"] = lib.device()
        return {key: translated(item, lib, leaves, widen) for key, item in kept.items()}
    if isinstance(value, torch.dtype | torch.layout | torch.memory_format):
        name = str(_WIDER.get(value, value) if widen else value)
        return getattr(lib, name.removeprefix("torch."))
    if isinstance(value, torch.device) or (lib is ON_DEVICE and isinstance(value, str) and value == "cpu"):
        return lib.device(torch.device(value).type)
    if isinstance(value, torch.nn.Module):
        return getattr(lib.nn, type(value).__name__)()
    if isinstance(value, torch.nn.LinearCrossEntropyOptions):
        return lib.nn.LinearCrossEntropyOptions(**translated(dataclasses.asdict(value), lib, widen=widen))
    return value


def leaves_of(value):
    if isinstance(value, dict):
        return leaves_of(list(value.values()))
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in leaves_of(item)]
    return [value]


def arguments(function, sample, lib, leaves=None, widen=False):
    args, kwargs = translated(((sample.input, *sample.args), sample.kwargs), lib, leaves, widen)
    if lib is ON_DEVICE and function in (
        torch.arange,
        torch.linspace,
        torch.logspace,
    ):  # some samples name none
        kwargs["device"] = lib.device()
    if lib is ON_DEVICE and function in (torch.tensor_split, torch.Tensor.tensor_split):
        args = args[0], *sample.args  # as on CUDA, the places to split at must be on the CPU
    return args, kwargs


def call(function, sample, lib, leaves=None, widen=False, **extra):
    args, kwargs = arguments(function, sample, lib, leaves, widen)
    return function(*args, **kwargs, **extra)


def _in_memory(grad, leaf, lib):
    """PyTorch has ways to hold a gradient without storing its zeros."""
    if grad is None or (lib is not wgpu_tensor and grad._is_zerotensor()):
        return lib.zeros_like(leaf)
    return grad.to_dense()


def gradients(info, sample, lib, widen=False):
    """Of every output, from random seeds, by every operand that the sample marks."""
    leaves = []
    result = sample.output_process_fn_grad(call(function_of(info, lib), sample, lib, leaves, widen))
    outputs = [each for each in leaves_of(result) if getattr(each, "requires_grad", False)]
    if not outputs:
        return [lib.zeros_like(leaf) for leaf in leaves]
    seeds = [
        lib.tensor(
            Operand(tuple(each.shape), "complex64" if each.is_complex() else "float32").draw(number),
            dtype=each.dtype,
        )
        for number, each in enumerate(outputs)
    ]
    found = lib.autograd.grad(outputs, leaves, seeds, allow_unused=True)
    return [_in_memory(grad, leaf, lib) for leaf, grad in zip(leaves, found, strict=True)]
