"""The registry of kernel variants, and which adapter gets which.

Kernel selection takes its tiles from here, the autotuner times the product variants, and the conformance
suite runs them all. The GPUs' figures come from machine code and published limits, not from timings.
"""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any, NamedTuple

from ...._runtime.backend import Adapter
from .tuning import Tile, Tuning

TILES = (
    Tile(128, 128, 8, 8),
    Tile(128, 64, 8, 8),
    Tile(64, 128, 8, 8),
    Tile(64, 64, 4, 4),
    Tile(32, 64, 4, 4),
    Tile(16, 64, 4, 4),
    Tile(64, 16, 4, 4),
)

GPU = Tuning(
    threads=256,
    busy_threads=1 << 16,
    cooperative=True,
    one_pass_length=1 << 16,
    register_tile=(4, 1),
    register_threads=(8, 8),
    tiles=TILES,
    subgroups=True,
    packed_dots=True,
    native_halves=True,
)
LAVAPIPE = Tuning(
    threads=64,
    busy_threads=128,
    cooperative=False,
    one_pass_length=1 << 20,
    register_tile=(16, 2),
    register_threads=(1, 8),
)
SWIFTSHADER = replace(LAVAPIPE, register_tile=(8, 2))
_DISCRETE = replace(GPU, dispatch_work=1 << 37)  # a shorter dispatch would not fill the largest ones
# A phone's GPU has few cores, and too few registers for 64 sums a thread.
_MOBILE = replace(GPU, busy_threads=1 << 13, tiles=TILES[3:], dispatch_work=1 << 32)


class _Default(NamedTuple):
    tuning: Tuning
    kind: str = ""
    maker: str = ""
    backend: str = ""

    def matches(self, adapter: Adapter) -> bool:
        fields = (self.kind, adapter.kind), (self.maker, adapter.maker), (self.backend, adapter.backend)
        return all(wanted in ("", actual) for wanted, actual in fields)


# The first match wins. A browser tells its GPU's maker, but not whether it is discrete.
_DEFAULTS = (
    _Default(SWIFTSHADER, kind="software", maker="google"),
    _Default(LAVAPIPE, kind="software"),
    _Default(GPU, backend="Metal"),  # macOS stops a long dispatch sooner than other systems do
    _Default(_DISCRETE, kind="discrete"),
    _Default(_DISCRETE, maker="nvidia", backend="WebGPU"),
    *(_Default(_MOBILE, maker=maker) for maker in ("arm", "qualcomm", "img-tec", "broadcom")),
    _Default(GPU),
)

# Changes to any tuning, each of which decides how large products run.
PRODUCT_VARIANTS: dict[str, dict[str, Any]] = {
    **{f"staged-{tile.rows}x{tile.columns}": {"cooperative": True, "tiles": (tile,)} for tile in TILES},
    **{
        f"registers-{rows}x{4 * vec4s}": {"tiles": (), "large_product": 0, "register_tile": (rows, vec4s)}
        for rows, vec4s in ((4, 1), (8, 1), (8, 2), (16, 2))
    },
    "unsplit": {"busy_threads": 1},
}

_PORTABLE = replace(GPU, subgroups=False, packed_dots=False, native_halves=False, workgroup_bytes=16 << 10)
VARIANTS = {
    "gpu": _PORTABLE,  # within WebGPU's default limits, with no optional feature
    # Each is the same as "gpu" on a device that lacks what it names.
    "subgroups": replace(_PORTABLE, subgroups=True),
    "f16": replace(_PORTABLE, native_halves=True),
    "dot4": replace(_PORTABLE, packed_dots=True),
    "discrete": _DISCRETE,  # with every feature, and all the workgroup memory
    "mobile": _MOBILE,
    "dx12": replace(GPU, rolled=True),
    # Small products then take the largest tile too.
    "swiftshader": replace(SWIFTSHADER, large_product=0),
    "lavapipe": replace(LAVAPIPE, large_product=0),
    # With so few threads to a workgroup, a small tensor needs more than 65,535 of them.
    "narrow": replace(LAVAPIPE, threads=1, busy_threads=1 << 20),
    **{name: replace(GPU, **changes) for name, changes in PRODUCT_VARIANTS.items()},
}


def tuning_for(adapter: Adapter) -> Tuning:
    if name := os.environ.get("WGPU_TENSOR_KERNELS", "").strip().lower():
        if name not in VARIANTS:
            raise ValueError(f"WGPU_TENSOR_KERNELS={name!r} is none of: {', '.join(VARIANTS)}.")
        return VARIANTS[name]
    tuning = next(each.tuning for each in _DEFAULTS if each.matches(adapter))
    return replace(tuning, rolled=adapter.backend == "D3D12")
