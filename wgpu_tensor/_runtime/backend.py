"""What the runtime needs from a WebGPU implementation, and the plain data that crosses that line."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import countOf
from typing import Any, NamedTuple, Protocol, TypeAlias

# A backend's own buffer, pipeline or bind group. Handles hash by identity, and dropping the last
# reference to one releases it.
Handle: TypeAlias = Any


class OutOfMemoryError(RuntimeError):
    """The device has no room for a buffer."""


class DeviceLostError(RuntimeError):
    """The GPU was reset or removed, or dropped work. Its tensors are gone for good."""


class UnusableAdapterError(RuntimeError):
    """An adapter does not open, or computes wrongly."""


class ShaderError(RuntimeError):
    """A shader did not compile."""


@dataclass(frozen=True)
class Limits:
    """The limits that kernels are planned against. The defaults are WebGPU's."""

    buffer_bytes: int = 256 << 20
    binding_bytes: int = 128 << 20
    storage_buffers: int = 8
    workgroup_bytes: int = 16 << 10
    features: frozenset[str] = frozenset()  # the optional ones in use


# The optional features that are used where they exist, by WebGPU's names.
TIMESTAMPS = "timestamp-query"
SUBGROUPS = "subgroups"
FLOAT16 = "shader-f16"
PACKED_DOTS = "packed_4x8_integer_dot_product"  # a feature of the compiler, which needs no request

# WebGPU's default limits that we never raise.
OFFSET_ALIGNMENT = 256
MAX_GRID = 65535


@dataclass(frozen=True)
class Adapter:
    """A GPU or software driver that could be opened."""

    name: str
    vendor: str
    driver: str
    backend: str  # "Vulkan", "Metal", "D3D12", "OpenGL" or "WebGPU"
    kind: str  # "discrete", "integrated", "unknown" or "software"
    limits: Limits
    features: frozenset[str]
    open: Callable[[Limits], Backend]
    maker: str = ""  # of the chip, as browsers spell it. On the desktop `vendor` may name the driver.

    def __str__(self) -> str:
        return f"{self.name} ({self.backend}, {self.kind})"


class Range(NamedTuple):
    """Bytes of a buffer, to bind or to read."""

    buffer: Handle
    offset: int
    size: int


RangeTuple: TypeAlias = tuple[Handle, int, int]  # a `Range` as a plain tuple, which is quicker to make


class Dispatch(NamedTuple):
    pipeline: Handle
    bind_group: Handle
    grid: tuple[int, int, int]


class Copy(NamedTuple):
    source: Handle
    destination: Handle
    size: int


Command: TypeAlias = Dispatch | Copy


class CommandList(list[Command]):
    """Commands that are submitted again and again, and never changed."""

    encoded: Any = None  # a backend's own form of them

    @cached_property
    def dispatches(self) -> int:
        return countOf(map(type, self), Dispatch)


class PendingRead(Protocol):
    """A read that the queue has accepted. Exactly one of its two methods is called, once."""

    def wait(self) -> memoryview: ...

    async def wait_async(self) -> memoryview: ...


class Backend(Protocol):
    """One open device. Calls take effect in the order they are made; all sizes are multiples of 4."""

    tick_ns: float  # the unit of timestamps

    def check(self) -> None:
        """Raises if the device is known to be unusable: lost, hung, or open in a parent process."""

    def catch_up(self, most_submits: int = 0) -> None:
        """Waits for the device if more submits than that may be unfinished. A browser does not wait."""

    def keep_pace(self, most_submits: int) -> None:
        """`check` and `catch_up`, at a point where other tasks may run. A browser waits too, if it can."""

    def create_buffer(self, size: int, uniform: bool = False) -> Handle:
        """Raises OutOfMemoryError when the device is full."""

    def destroy_buffer(self, buffer: Handle) -> None: ...

    def write(self, buffer: Handle, offset: int, data: memoryview) -> None: ...

    def create_pipeline(self, source: str, writable: tuple[bool, ...], trusted: bool = False) -> Handle:
        """Starts to compile `main`.

        Binding 0 is a uniform buffer, and a storage buffer follows for each item of `writable`.
        Code that is `trusted` may be compiled with no bounds checks.
        """

    def await_pipelines(self, pipelines: Sequence[Handle]) -> None:
        """Before their first use: waits, and raises ShaderError. A browser leaves both to the next read."""

    def check_pipelines(self, pipelines: Sequence[Handle]) -> None:
        """The same, but a browser waits too, if Python can block there."""

    def create_bind_group(self, pipeline: Handle, ranges: Sequence[RangeTuple]) -> Handle: ...

    def submit(self, commands: Sequence[Command]) -> None: ...

    def hold_submits(self, is_holding: bool) -> None:
        """Meanwhile the latest commands may wait, to share the submit of a read."""

    def submit_timed(self, commands: Sequence[Command]) -> PendingRead:
        """Submits, and reads the 64-bit timestamps before and after each dispatch. Needs TIMESTAMPS."""

    def start_read(self, ranges: Sequence[Range]) -> PendingRead:
        """Reads the ranges, joined end to end, after all that was submitted so far."""


def with_directives(source: str) -> str:
    """Browsers need a directive for subgroups, which wgpu refuses. It shares line 1, to keep the numbers."""
    return f"enable subgroups; {source}" if "subgroupAdd(" in source else source
