"""Finds the adapters, ranks them, and applies the user's choice from the environment."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from functools import cache

from .backend import FLOAT16, OFFSET_ALIGNMENT, PACKED_DOTS, SUBGROUPS, TIMESTAMPS, Adapter, Limits

if sys.platform == "emscripten":
    DRIVER_ADVICE = (
        "Use a browser with WebGPU (a current Chrome, Edge or Safari, or Firefox on Windows or macOS), "
        "with hardware acceleration on, and load the page over HTTPS or from localhost."
    )
else:
    DRIVER_ADVICE = (
        "Install your GPU's driver (Vulkan on Linux; on Windows, Vulkan or DX12), or a software one: "
        "`apt install mesa-vulkan-drivers` on Debian and Ubuntu."
    )

_KIND_ORDER = ["discrete", "integrated", "unknown", "software"]
# Kernels index elements with 32 bits, and use the sign bit to spot a bad index.
_LARGEST_BUFFER_BYTES = (1 << 31) - OFFSET_ALIGNMENT
_MOST_STORAGE_BUFFERS = 28  # Metal has 31 slots for buffers of every kind

_passed_over: set[int] = set()


def _requested() -> str:
    return os.environ.get("WGPU_TENSOR_DEVICE", "").strip().lower()


def cpu_requested() -> bool:
    return _requested() == "cpu"


def is_switched_on(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() not in ("", "0", "false", "no")


def baseline_requested() -> bool:
    return is_switched_on("WGPU_TENSOR_BASELINE")


def checks_requested() -> str:
    """What becomes of a stray index in one of our own kernels: nothing, clamping, or an error."""
    checks = os.environ.get("WGPU_TENSOR_CHECKS", "").strip().lower() or "off"
    if checks not in ("off", "on", "audit"):
        raise ValueError(f"WGPU_TENSOR_CHECKS={checks!r} is none of: off, on, audit.")
    return checks


@cache
def all_adapters() -> tuple[Adapter, ...]:
    """The adapters of this machine, best first. OpenGL breaks WGSL's integer rules, so it must be named."""
    if sys.platform == "emscripten":
        from . import browser

        return tuple(browser.find_adapters(limits_to_request))
    from .native import backend as native

    return ranked(native.find_adapters(with_opengl=_requested() in ("gl", "opengl")))


async def start() -> None:
    """Opens the GPU in a browser that cannot block (one without JSPI). Harmless anywhere else."""
    if sys.platform == "emscripten" and not cpu_requested():
        from . import browser

        await browser.start(limits_to_request)


def ranked(adapters: Sequence[Adapter]) -> tuple[Adapter, ...]:
    # On Windows one GPU shows up twice, and its DX12 shader compiler is far the slower.
    def rank(adapter: Adapter) -> tuple[bool, int, bool]:
        return adapter.backend == "OpenGL", _KIND_ORDER.index(adapter.kind), adapter.backend == "D3D12"

    return tuple(sorted(adapters, key=rank))


def usable_adapters() -> tuple[Adapter, ...]:
    return () if cpu_requested() else all_adapters()


def has_usable_adapter() -> bool:
    return len(usable_adapters()) > len(_passed_over)


def chosen_index() -> int | None:
    """The default adapter's index, or None if the NumPy device is to serve."""
    if _requested():
        return None if cpu_requested() else match(_requested(), all_adapters())
    return next((index for index in range(len(all_adapters())) if index not in _passed_over), None)


def pass_over(index: int) -> bool:
    """Gives up on an adapter as the default, unless the user chose it."""
    if not _requested():
        _passed_over.add(index)
    return index in _passed_over


def match(request: str, adapters: Sequence[Adapter]) -> int | None:
    if not request:
        return 0 if adapters else None
    if request.isdecimal() and int(request) < len(adapters):
        return int(request)
    # A short number is an index gone wrong; a longer one, such as 4090, is part of a name.
    if not request.isdecimal() or len(request) > 2:
        for index, adapter in enumerate(adapters):
            backend = "D3D12 DX12" if adapter.backend == "D3D12" else adapter.backend
            if any(request in name.lower() for name in (adapter.name, adapter.vendor, backend)):
                return index
    listing = "; ".join(f"{index}: {adapter}" for index, adapter in enumerate(adapters)) or "none"
    raise RuntimeError(
        f"WGPU_TENSOR_DEVICE={request!r} matches no adapter. Adapters: {listing}. "
        "Give an index, part of an adapter's or backend's name, or 'cpu'."
    )


def limits_to_request(adapter: Adapter) -> Limits:
    if baseline_requested():
        return Limits()

    def usable(size: int) -> int:
        return min(size, _LARGEST_BUFFER_BYTES) // OFFSET_ALIGNMENT * OFFSET_ALIGNMENT

    return Limits(
        buffer_bytes=usable(adapter.limits.buffer_bytes),
        binding_bytes=usable(adapter.limits.binding_bytes),
        storage_buffers=min(adapter.limits.storage_buffers, _MOST_STORAGE_BUFFERS),
        workgroup_bytes=adapter.limits.workgroup_bytes,
        features=adapter.limits.features & {TIMESTAMPS, SUBGROUPS, FLOAT16, PACKED_DOTS},
    )
