"""In-place writes, as the tape and the transforms see them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..mode import MODE
from ..state import live
from ..trace import note_new_history
from ..updates import overwrite
from .regions import Region
from .tape import FunctionEntry, Gradients, edge_at, history, is_leaf, set_history

if TYPE_CHECKING:
    from ..._tensor import Tensor


def assign(target: Tensor, values: Tensor) -> None:
    """Replaces a tensor's elements with others of its shape, dtype and device."""
    target, values = live(target), live(values)
    grad_enabled, level, _, _ = MODE.get()
    if level is not None:
        level.assign(target, values)
        return
    check_writable(target)
    if grad_enabled:
        record_write(target, values)
    overwrite(target, values)


def check_writable(target: Tensor) -> None:
    if target._layout.expanded:
        raise RuntimeError(
            "unsupported operation: more than one element of the written-to tensor refers to a single "
            "memory location. clone() the tensor first."
        )
    if target._cell.frozen:
        raise NotImplementedError(
            "This tensor is read-only: a copy that stands in for a view, a quantized layer's weight, or the "
            "memory of a read-only array. clone() it first."
        )


def record_write(target: Tensor, values: Tensor) -> None:
    """Gives the written tensor's base a new history. Its views notice when they are next used."""
    base = target if target._base is None else target._base
    edges = history(base), edge_at(target._level, values)
    if base._detached_edges:
        base._detached_edges = ()
    if not any(edges):
        return
    if edges[0] is not None and is_leaf(base):
        what = "a leaf Variable" if base is target else "a view of a leaf Variable"
        raise RuntimeError(f"{what} that requires grad is being used in an in-place operation.")
    note_new_history(base._cell, MODE.get().trace)
    had_history = edges[0] is not None
    region = None if base is target else Region(target, base)

    def backward(g: Tensor) -> Gradients:
        if region is None:
            return g.new_zeros(g.shape) if had_history else None, g
        part = region.read(g)
        return region.replaced(g, g.new_zeros(part.shape)) if had_history else None, part

    name, key = "CopyBackwards" if region is None else "CopySlices", (had_history, region and region.key)
    set_history(base, (FunctionEntry(name, edges, backward, key=key), 0))
