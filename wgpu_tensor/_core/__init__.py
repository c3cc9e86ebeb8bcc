"""A tensor's state, and the few ways to make, write and read one. `autograd/` adds derivatives."""

from .allocation import adopted, allocate, generate, holding
from .copies import cast, copied, widened
from .dispatch import apply, apply_binary
from .limits import check_storage, fits, most_terms, lacks_dtype
from .placement import in_precision_of, narrowed, on_one_device
from .state import TensorState, alias, is_tensor, live, wrap
from .storage import Storage, in_place_of_view, read, read_async, shared_array, start_read
from .trace import at_each_replay, run_eagerly, supplied
from .updates import overwrite, unshared, update

__all__ = [
    "Storage", "TensorState", "adopted", "alias", "allocate", "apply", "apply_binary", "at_each_replay",
    "cast", "check_storage", "copied", "fits", "generate", "holding", "in_place_of_view",
    "in_precision_of", "is_tensor", "lacks_dtype", "live", "most_terms", "narrowed", "on_one_device",
    "overwrite", "read", "read_async", "run_eagerly", "shared_array", "start_read", "supplied", "unshared",
    "update", "widened", "wrap",
]  # fmt: skip
