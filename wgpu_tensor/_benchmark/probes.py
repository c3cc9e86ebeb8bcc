"""The two bare shaders whose speeds stand for the adapter's limits."""

from __future__ import annotations

from functools import lru_cache

from .. import webgpu
from .._support.assets import read_shader
from ..webgpu._kernel import Kernel
from .operands import Operand
from .problem import Problem, Workload, doublings

_WIDTH = 1024
_COPIED_BY_A_GROUP = 4096  # as in shaders/runtime/probe_copy.wgsl
_LANES, _LINKS = 12, 1024  # as in shaders/runtime/probe_multiply_add.wgsl
_DECAY = 1 - 2**-10  # so near 1 that a missing loop iteration shows in the result


@lru_cache(2)
def _kernel(name: str, *inputs: str) -> Kernel:
    source = read_shader(f"probe_{name}")
    return webgpu.kernel(source, inputs, name=name)


def _multiply_add(rows: int) -> Problem:
    return Problem(
        f"{rows * _WIDTH:,} threads",
        2 * _LANES * _LINKS * rows * _WIDTH,
        [Operand((rows, _WIDTH))],
        lambda torch, x: _kernel("multiply_add", "x", "decay")(x, _DECAY),
        lambda x: 1 + (x + (_LANES - 1) / 2 - 1) * _DECAY**_LINKS,
    )


def _copy(rows: int) -> Problem:
    x = Operand((rows, _COPIED_BY_A_GROUP), "complex64")  # the widest element that a custom kernel takes
    size = f"{x.size_bytes / 2**20:g} MiB, read and written"
    return Problem(
        size, 2 * x.size_bytes, [x], lambda torch, x: _kernel("copy", "x")(x, grid=rows), lambda x: x
    )


MULTIPLY_ADD = Workload("multiply-add", "arithmetic", [_multiply_add(rows) for rows in doublings(1, 8192)])
COPY = Workload("copy", "memory", [_copy(rows) for rows in doublings(8, 1 << 15)])
