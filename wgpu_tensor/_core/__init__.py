"""A tensor's state, and the few ways to make, write and read one. `autograd/` adds derivatives."""

from .allocation import adopted, allocate, generate, holding
from .copies import cast, copied, widened
from .dispatch import apply, on_one_device
from .limits import check_storage, fits, most_terms, no_double_precision
from .state import TensorState, alias, is_tensor, live, wrap
from .storage import Storage, read, read_async
from .trace import at_each_replay, run_eagerly, supplied
from .updates import overwrite, unshared, update

__all__ = [
    "Storage", "TensorState", "adopted", "alias", "allocate", "apply", "at_each_replay", "cast",
    "check_storage", "copied", "fits", "generate", "holding", "is_tensor", "live", "most_terms",
    "no_double_precision", "on_one_device", "overwrite", "read", "read_async", "run_eagerly", "supplied",
    "unshared", "update", "widened", "wrap",
]  # fmt: skip
