"""The primitive that joins tensors along a dim."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._core import allocate, holding, overwrite
from ..._core.mode import MODE
from ..._core.rules import LINEAR, Rule, Spec, batch_in_front
from ..._graph import host
from ..._graph.layout import contiguous
from ..._graph.primitives import (
    Primitive,
)
from .arguments import with_size

if TYPE_CHECKING:
    from ..._tensor import Tensor


def _concatenate(*pieces: Tensor, attrs: int) -> Tensor:
    first = pieces[0]
    layout = contiguous(
        with_size(first._layout.shape, attrs, sum(each._layout.shape[attrs] for each in pieces))
    )
    # Data that waits on the host is joined there, so that a batch costs one upload and not one per sample.
    if MODE.get().trace is None and all(isinstance(each._cell.node.data, np.ndarray) for each in pieces):
        arrays = [host.strided(each._cell.node.data, each._layout, each._offset) for each in pieces]
        return holding(np.concatenate(arrays, attrs).ravel(), layout, first.dtype, first._executor)
    whole = allocate(layout, first.dtype, first._executor)
    for part, piece in zip(whole.split([each.shape[attrs] for each in pieces], attrs), pieces, strict=True):
        overwrite(part, piece)
    return whole


def _piece_of(g: Tensor, attrs: int, index: int, specs: Sequence[Spec], shared: dict[str, Any]) -> Tensor:
    if not shared:
        shared["starts"] = [0, *itertools.accumulate(spec.shape[attrs] for spec in specs)]
    return g.narrow(attrs, shared["starts"][index], specs[index].shape[attrs])


# attrs: the dim
CONCAT = Primitive(
    "concat",
    composite=_concatenate,
    vjp=[Rule(_piece_of)],
    jvp=LINEAR,
    batch=batch_in_front(lambda dim, size: dim + 1),
    label="cat",
)
