"""Which kernel variants suit which class of adapter."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .._runtime.backend import Adapter

# Older lavapipe silently ends a thread's loops after 65,535 turns in all.
MOST_TURNS = 8192


@dataclass(frozen=True)
class Tuning:
    threads: int  # in a workgroup of the elementwise, reduction and row kernels
    busy_threads: int  # how many keep the whole device busy; smaller jobs are split further
    # Whether neighbouring threads must read neighbouring words, and barriers are cheap. Neither holds
    # on a CPU, where it is faster to give each thread a row or a large tile of its own.
    cooperative: bool
    one_pass_length: int  # the longest reduction that is not worth a second pass
    register_tile: tuple[int, int]  # a matmul thread's rows, and quads of columns
    register_threads: tuple[int, int]  # down, across
    attention_threads: int
    # Each of these three is used only where the device has it.
    subgroups: bool = False  # to fold a row
    half_tiles: bool = False  # float16 operands stay so in workgroup memory, and only their sums are float32
    packed_dots: bool = False  # an instruction for four int8 products
    staged_rows: int | None = None  # for each thread of the staged matmul; None goes by the product's size
    large_product: int = 1 << 26  # with fewer multiplications, the largest tile is not worth compiling
    scratch_bytes: int = 16 << 20  # the most that splitting a job may spend on partial results
    # Operations in one dispatch: a few tenths of a second on the slowest integrated GPUs. Windows resets
    # a GPU that is busy for two seconds, and macOS can stop it sooner.
    dispatch_work: int = 1 << 34


GPU = Tuning(
    threads=256,
    busy_threads=1 << 16,
    cooperative=True,
    one_pass_length=1 << 16,
    register_tile=(4, 1),
    register_threads=(8, 8),
    attention_threads=64,
    subgroups=True,
    half_tiles=True,
    packed_dots=True,
)
DISCRETE_GPU = replace(GPU, dispatch_work=1 << 37)  # a shorter dispatch would not fill the largest ones
LAVAPIPE = Tuning(
    threads=64,
    busy_threads=128,
    cooperative=False,
    one_pass_length=1 << 20,
    register_tile=(16, 2),
    register_threads=(1, 8),
    attention_threads=16,
)
SWIFTSHADER = replace(LAVAPIPE, register_tile=(8, 2))


def tuning_for(adapter: Adapter) -> Tuning:
    if adapter.kind != "software":
        return DISCRETE_GPU if adapter.kind == "discrete" else GPU
    return SWIFTSHADER if "swiftshader" in adapter.name.lower() else LAVAPIPE


def ceil_div(top: int, bottom: int) -> int:
    return -(-top // bottom)


def round_up(size: int, step: int) -> int:
    return ceil_div(size, step) * step


def next_power_of_two(size: int) -> int:
    return 1 << max(size - 1, 0).bit_length()
