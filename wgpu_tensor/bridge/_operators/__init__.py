"""The table from ATen's ops to our functions. PyTorch decomposes into these whatever else it can."""

from . import by_name, layers, random, tensors  # noqa: F401 (each adds its rows)
from .random import RANDOM
from .table import FIRST_RESULT, TABLE, function_for

__all__ = ["FIRST_RESULT", "RANDOM", "TABLE", "function_for"]
