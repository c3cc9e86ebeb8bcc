"""The table from ATen's ops to our functions, for the "webgpu" device and for the compile backend."""

from . import attention, by_name, layers, random, tensors, writes  # noqa: F401 (each adds its rows)
from .random import RANDOM
from .table import FIRST_RESULT, TABLE

__all__ = ["FIRST_RESULT", "RANDOM", "TABLE"]
