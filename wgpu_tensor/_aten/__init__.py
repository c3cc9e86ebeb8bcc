"""The table from ATen's ops to our functions, for the "webgpu" device and for the compile backend."""

from . import (  # noqa: F401 (each adds its rows)
    activations,
    attention,
    by_name,
    embeddings,
    layers,
    linalg,
    losses,
    norms,
    optimizers,
    random,
    recurrent,
    reductions,
    tensors,
    writes,
)
from .random import RANDOM
from .table import DEVICE_ONLY, FIRST_RESULT, TABLE

__all__ = ["DEVICE_ONLY", "FIRST_RESULT", "RANDOM", "TABLE"]
