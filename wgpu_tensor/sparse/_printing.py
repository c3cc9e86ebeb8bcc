"""A sparse tensor as text, laid out as PyTorch does."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._graph import dtypes
from .._tensor import Tensor, printing

if TYPE_CHECKING:
    from ._tensor import SparseTensor

_OPENING = "tensor("
_NEW_LINE = ",\n" + " " * len(_OPENING)


def _field(name: str, tensor: Tensor) -> str:
    opening = f"{name}={_OPENING}"
    if tensor.is_meta or not tensor.numel():
        return f"{opening}{printing._values(tensor)}, size={tuple(tensor.shape)})"
    options = printing._options
    cut = [tensor.numel() > options.threshold and size > 2 * options.edgeitems for size in tensor.shape]
    shown = printing._edges(tensor, cut, options.edgeitems)
    cells, width = printing._cells(shown.reshape(-1).tolist(), tensor.dtype, options)
    return opening + printing._nested(cells, shown.shape, cut, width, len(_OPENING + opening)) + ")"


def _suffixes(tensor: SparseTensor) -> list[str]:
    suffixes = [] if tensor.is_cpu else [f"device='{tensor.device}'"]
    suffixes += [f"size={tuple(tensor.shape)}", f"nnz={tensor._nnz()}"]
    if tensor.dtype not in dtypes.OF_PYTHON.values():
        suffixes.append(f"dtype={tensor.dtype}")
    suffixes.append(f"layout={tensor.layout}")
    if tensor.grad_fn is not None:
        suffixes.append(f"grad_fn=<{tensor.grad_fn.name()}>")
    elif tensor.requires_grad:
        suffixes.append("requires_grad=True")
    return suffixes


def format_sparse(tensor: SparseTensor) -> str:
    fields = {**tensor._named_indices(), "values": tensor._values()}
    text = _OPENING + _NEW_LINE.join(_field(*each) for each in fields.items())
    width = printing._options.linewidth
    # The suffixes of a COO tensor start a line.
    used = width if tensor.is_sparse else len(text.rpartition("\n")[2]) + 2
    for suffix in _suffixes(tensor):
        used += len(", ") + len(suffix)
        if used > width:
            text += _NEW_LINE + suffix
            used = len(_OPENING) + len(suffix)
        else:
            text += ", " + suffix
    return text + ")"
