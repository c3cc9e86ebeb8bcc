"""The tensors that a model file holds: where their bytes lie, and how they get to a device."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from .._executors.registry import DeviceLike
from .._graph import dtypes
from .._graph.host import Array
from .._ops.shape.join import stack
from .._runtime.sources import ByteSource, MemorySource
from .._tensor import Tensor
from ..formats._refusals import truncated
from ..formats._stored import from_source
from ._types import DTYPES, INT4, UINT4, UINT16, WIDENED
from ._wire import Message

_MOST_DIMS = 32
_EXTERNAL = 1


@dataclass(frozen=True, eq=False)
class Stored:
    name: str
    code: int  # of the element type
    shape: tuple[int, ...]
    source: ByteSource | str  # a string is the location of external data that has yet to be opened
    offset: int = 0
    length: int | None = None  # in bytes, if the file says
    is_initializer: bool = False

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def is_supported(self) -> bool:
        return self.code in DTYPES or self.code in WIDENED

    @property
    def dtype(self) -> dtypes.dtype:
        return WIDENED.get(self.code) or DTYPES[self.code]

    @property
    def dtype_in_file(self) -> dtypes.dtype:
        return dtypes.int16 if self.code == UINT16 else self.dtype

    @property
    def size_bytes(self) -> int:
        is_paired = self.code in (UINT4, INT4)
        return (self.count + 1) // 2 if is_paired else self.count * self.dtype_in_file.itemsize

    def opened(self, open_external: Callable[[str], ByteSource]) -> Stored:
        """With a source that is known to hold all of its bytes."""
        source = open_external(self.source) if isinstance(self.source, str) else self.source
        if self.length not in (None, self.size_bytes):
            raise ValueError(
                f"{source.name} is damaged: tensor {self.name!r} of shape {self.shape} needs "
                f"{self.size_bytes:,} bytes, and has {self.length:,}."
            )
        if self.offset + self.size_bytes > source.size:
            raise truncated(source, self.offset + self.size_bytes)
        return replace(self, source=source)

    def load(self, device: DeviceLike) -> Tensor:
        assert not isinstance(self.source, str)
        if self.code not in (UINT4, INT4):
            values = from_source(self.source, self.offset, self.shape, self.dtype_in_file, device)
            return values.int() & 0xFFFF if self.code == UINT16 else values
        pairs = from_source(self.source, self.offset, (self.size_bytes,), self.dtype, device)
        low = (pairs << 4) >> 4 if self.code == INT4 else pairs & 15
        return stack([low, pairs >> 4], -1).flatten()[: self.count].view(self.shape)


@dataclass(frozen=True, eq=False)
class Derived(Stored):
    """A constant that a rewrite makes from others. It is computed once, on the device that will hold it."""

    make: Callable[[DeviceLike], Tensor] = field(kw_only=True)

    def load(self, device: DeviceLike) -> Tensor:
        return self.make(device)


def from_array(name: str, values: Array) -> Stored:
    code = next(code for code, of in DTYPES.items() if of._storage == values.dtype)
    return Stored(name, code, values.shape, MemorySource(values.tobytes(), name))


def read_tensor(message: Message) -> Stored:
    """From a TensorProto."""
    reader, name, code = message.reader, message.text(8), message.integer(2)
    shape = tuple(message.integers(1))
    if len(shape) > _MOST_DIMS or min(shape, default=0) < 0 or math.prod(filter(None, shape)) >> 62:
        raise reader.damaged(f"tensor {name!r} has an impossible shape")
    stored = Stored(name, code, shape, reader.source)
    if not stored.is_supported:
        return stored
    if message.integer(14) == _EXTERNAL:
        return _external(stored, message)

    # Floats are stored as they are in memory, and integers as varints.
    number = 9 if 9 in message else 10 if stored.dtype is dtypes.float64 else 4
    spans = message.spans(number)
    if len(spans) == 1:
        return replace(stored, offset=spans[0].start, length=spans[0].size)
    integers = message.integer_array(7 if stored.dtype is dtypes.int64 else 5)
    data = message.joined_bytes(number) or integers.astype(f"<u{stored.dtype_in_file.itemsize}").tobytes()
    return replace(stored, source=MemorySource(data, reader.source.name), length=len(data))


def _external(stored: Stored, message: Message) -> Stored:
    entries = {each.text(1): each.text(2) for each in message.messages(13)}
    numbers = {key: entries[key] for key in ("offset", "length") if key in entries}
    if "location" not in entries or not all(each.isdecimal() and len(each) < 20 for each in numbers.values()):
        raise message.reader.damaged(f"tensor {stored.name!r} does not say where its external data lies")
    length = int(numbers["length"]) if "length" in numbers else None
    return replace(stored, source=entries["location"], offset=int(numbers.get("offset", 0)), length=length)


def plain_value(stored: Stored) -> Array:
    """A small constant's values, for the passes that look at them."""
    return np.asarray(stored.load("cpu").tolist())
