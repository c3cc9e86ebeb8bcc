"""The names that the writer and the reader must agree on, and the reader's errors."""

from __future__ import annotations

import pickle

from .._graph import dtypes

PICKLE_RECORD = "data.pkl"
# Ours alone. The pickle says "cpu" for every storage, so that PyTorch loads it on any machine, and this
# JSON object says which of them were on a GPU. Its name ends in the version of that format.
DEVICES_RECORD = ".data/webgpu_devices.v1"

# The legacy format is five pickles: these two numbers, a dict about the machine, the object, and the keys of
# its storages. Each storage follows in that order, after its number of elements in 8 bytes.
LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
LEGACY_VERSION = 1001

# A dtype that is not here is stored as untyped bytes, and each tensor names it.
STORAGE_CLASSES = {
    dtypes.bool_: "BoolStorage",
    dtypes.uint8: "ByteStorage",
    dtypes.int8: "CharStorage",
    dtypes.int16: "ShortStorage",
    dtypes.int32: "IntStorage",
    dtypes.int64: "LongStorage",
    dtypes.float16: "HalfStorage",
    dtypes.bfloat16: "BFloat16Storage",
    dtypes.float32: "FloatStorage",
    dtypes.float64: "DoubleStorage",
    dtypes.complex64: "ComplexFloatStorage",
    dtypes.complex128: "ComplexDoubleStorage",
}


class BadCheckpoint(RuntimeError, pickle.UnpicklingError, EOFError):
    """A damaged file. PyTorch raises one of these three, depending on where the damage lies."""


class Unsupported(NotImplementedError, pickle.UnpicklingError):
    """The file is sound, but holds something that this package lacks."""


class Refused(pickle.UnpicklingError):
    """The file is sound, but holds something that only running its code could rebuild."""

    def __init__(self, reason: str, allowable: str | None = None) -> None:
        super().__init__(reason)
        self.allowable = allowable  # the path of the global that `safe_globals` could let through


class NotTheFile(Exception):
    """Carries a failure that the file is not to blame for, past the handler for those it is."""
