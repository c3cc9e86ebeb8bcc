"""What a recording assumes of each tensor that it is given."""

from __future__ import annotations

from typing import Any

from .._tensor import Tensor


def outline(tensor: Tensor | None) -> tuple[Any, ...] | None:
    """All that a graph can depend on in a tensor, apart from its values."""
    if tensor is None:
        return None
    layout = tensor._layout
    return (
        layout.shape,
        layout.strides,
        tensor._offset,
        tensor._cell.node.size,
        tensor.dtype,
        tensor._executor,
    )
