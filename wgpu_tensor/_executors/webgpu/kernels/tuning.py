"""The choices by which kernels fit an adapter. `variants.py` has each adapter's."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from ...._runtime.backend import FLOAT16, PACKED_DOTS, SUBGROUPS, Limits

# Older lavapipe silently ends a thread's loops after 65,535 iterations in all.
MAX_ITERATIONS = 8192


class Tile(NamedTuple):
    """The results of a product that one workgroup makes, and that each of its threads does."""

    rows: int
    columns: int
    thread_rows: int
    thread_columns: int

    @property
    def threads(self) -> int:
        return self.rows * self.columns // (self.thread_rows * self.thread_columns)


@dataclass(frozen=True)
class Tuning:
    threads: int  # in a workgroup of the elementwise, reduction and row kernels
    busy_threads: int  # how many keep the whole device busy; smaller jobs are split further
    # Whether reads must be coalesced, and barriers are cheap. Neither holds
    # on a CPU, where it is faster to give each thread a row or a large tile of its own.
    cooperative: bool
    one_pass_length: int  # the longest reduction that is not worth a second pass
    register_tile: tuple[int, int]  # a matmul thread's rows, and vec4s of columns
    register_threads: tuple[int, int]  # down, across
    tiles: tuple[Tile, ...] = ()  # those that a product may stage in workgroup memory
    # Each of these four is used only as far as the device has it.
    workgroup_bytes: int = 32 << 10  # more would leave room for too few workgroups at once
    subgroups: bool = False  # to fold a row
    packed_dots: bool = False  # an instruction for four int8 products
    native_halves: bool = False  # the GPU's own rounding to float16, if it passes a test
    rolled: bool = False  # leaves a tile's depth in a loop, for FXC, which takes seconds over a long body
    large_product: int = 1 << 26  # with fewer multiplications, the largest tile is not worth compiling
    scratch_bytes: int = 16 << 20  # the most that splitting a job may spend on partial results
    # Operations in one dispatch: a few tenths of a second on the slowest integrated GPUs. Windows resets
    # a GPU that is busy for two seconds, and macOS can stop it sooner.
    dispatch_work: int = 1 << 34
    # To compile ahead what other sizes will need: the pieces of a product's k, and the lanes of a row.
    pieces: int = 0
    lanes: int = 0

    def within(self, limits: Limits) -> Tuning:
        return replace(
            self,
            scratch_bytes=min(self.scratch_bytes, limits.binding_bytes),
            workgroup_bytes=min(self.workgroup_bytes, limits.workgroup_bytes),
            subgroups=self.subgroups and SUBGROUPS in limits.features,
            packed_dots=self.packed_dots and PACKED_DOTS in limits.features,
            native_halves=self.native_halves and FLOAT16 in limits.features,
        )


def ceil_div(top: int, bottom: int) -> int:
    return -(-top // bottom)


def round_up(size: int, step: int) -> int:
    return ceil_div(size, step) * step


def next_power_of_two(size: int) -> int:
    return 1 << max(size - 1, 0).bit_length()
