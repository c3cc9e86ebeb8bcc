"""The names that the writer and the reader must agree on."""

from __future__ import annotations

import pickle

from .._graph import dtypes

PICKLE_RECORD = "data.pkl"
# Ours alone. The pickle says "cpu" for every storage, so that PyTorch loads it on any machine, and this
# JSON object says which of them were on a GPU. Its name ends in the version of that format.
DEVICES_RECORD = ".data/webgpu_devices.v1"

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
