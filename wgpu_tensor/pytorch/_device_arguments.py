"""Translates the `device` that a program passes, before PyTorch's C++ sees it.

To C++ the current device is always the first, and "cuda" is CUDA. Only the functions that take a device are
wrapped, so other ops cost what they did.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from ._devices import meant
from ._patching import BUILTINS, Patches
from ._torch_internals import has_function_mode

FACTORIES = Patches()  # applied at import, for `pin_memory`
OTHERS = Patches()  # applied once a name may mean another device than it does to C++

_PINNING = """
    arange empty empty_like empty_permuted empty_strided eye full full_like linspace logspace ones ones_like
    rand rand_like randint randint_like randn randn_like randperm tensor zeros zeros_like
"""
_NOT_PINNING = """
    as_tensor asarray bartlett_window blackman_window hamming_window hann_window kaiser_window normal range
    scalar_tensor tril_indices triu_indices
"""


def pinned(tensor: torch.Tensor) -> torch.Tensor:
    """WebGPU copies from any memory alike, so pinning is only a mark for `is_pinned`."""
    tensor.untyped_storage().is_marked_pinned = True
    return tensor


@FACTORIES.wrap(torch, _PINNING)
@OTHERS.wrap(torch, _NOT_PINNING)
@OTHERS.wrap(torch.fft, "fftfreq rfftfreq")
@OTHERS.wrap(torch.Tensor, "new new_empty new_empty_strided new_full new_ones new_tensor new_zeros")
def _create(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if has_function_mode() and original in BUILTINS:  # a mode may ask whether `func is torch.tensor`
        return torch.overrides.handle_torch_function(BUILTINS[original], (), *args, **kwargs)
    if "device" in kwargs:
        kwargs["device"] = meant(kwargs["device"])
    if not kwargs.get("pin_memory"):
        return original(*args, **kwargs)
    result = original(*args, **kwargs | {"pin_memory": False})
    if not result.is_cpu:
        raise RuntimeError("Only dense CPU tensors can be pinned")
    return pinned(result)


@OTHERS.wrap(torch.Tensor, "to")
def _to(original: Callable[..., Any], tensor: torch.Tensor, /, *args: Any, **kwargs: Any) -> Any:
    if "device" in kwargs:
        kwargs["device"] = meant(kwargs["device"])
    return original(tensor, meant(args[0]), *args[1:], **kwargs) if args else original(tensor, **kwargs)
