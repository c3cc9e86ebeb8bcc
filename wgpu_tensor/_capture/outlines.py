"""The tensor metadata that a recording is specialized on."""

from __future__ import annotations

from typing import Any

from .._tensor import Tensor


def tensor_metadata(tensor: Tensor | None) -> tuple[Any, ...] | None:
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
