"""What the backend uses of PyTorch beyond its public API, which is why that is pinned to a minor version."""

import torch
from torch._decomp import core_aten_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import default_partition
from torch._guards import TracingContext
from torch._ops import OperatorBase, OpOverload
from torch.utils._pytree import tree_leaves, tree_map

__all__ = [
    "OpOverload",
    "OperatorBase",
    "TracingContext",
    "aot_autograd",
    "core_aten_decompositions",
    "default_partition",
    "has_saved_tensor_hooks",
    "tree_leaves",
    "tree_map",
]


def has_saved_tensor_hooks() -> bool:
    return torch._C._autograd._top_saved_tensors_default_hooks(True) is not None
