"""The elementwise kernel for a group that reads transposed views, which it stages in tiles."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from ...._graph.layout import merge_dims
from . import stores
from .expression import Body, Index, Lanes
from .ir import Group, Launch, Value, View
from .reduce import Extent
from .shader import Shader
from .tuning import Tuning, ceil_div

_SIDE = 32
_PITCH = _SIDE + 3
_MOST_WORDS = 3  # planes of a tile that fit in 16 KiB
_SHORTEST_SIDE = 16  # below this a tile is mostly empty, and strided reads are close together anyway
_FEWEST_ELEMENTS = 1 << 14  # fewer stay in the cache, and gain more from sharing a dispatch
# The dtype whose bits hold any value of a kind, and how many words those are.
_STAGED_AS = {
    "f32": ("float32", 1),
    "i32": ("int32", 1),
    "bool": ("bool", 1),
    "i64": ("int64", 2),
    "c64": ("complex64", 2),
}


class Tiling(NamedTuple):
    extent: Extent  # of the results, around the dim that the views lie along
    planes: dict[View, range]


def tiling_for(group: Group) -> Tiling | None:
    """Stages the views that are transposed as the first one is, as far as they fit."""
    result = group.outputs[0]
    if (
        result.op == "scatter"
        or group.is_ragged
        or (stores.element_count(result) < _FEWEST_ELEMENTS and not group.is_general)
    ):
        return None
    extents = {view: extent for view in _views_in_step(group) if (extent := _transposed_extent(view))}
    if not extents:
        return None
    tiling, used = Tiling(next(iter(extents.values())), {}), 0
    for view, extent in extents.items():
        _, words = _STAGED_AS[view.value.dtype._kind]
        if extent == tiling.extent and used + words <= _MOST_WORDS:
            tiling.planes[view] = range(used, used + words)
            used += words
    return tiling


def _views_in_step(group: Group) -> Iterator[View]:
    """The views that are read at the results' own index."""
    unread, seen = list(group.outputs), set[Value](group.outputs)
    while unread:
        value = unread.pop()
        # A table is read where its indices say, and a region is not read at all.
        for operand in value.operands[1:] if value.op in ("gather", "write") else value.operands:
            if not isinstance(operand, View):
                continue
            if operand.offset is not None:
                yield operand
            elif operand.value in group.members and operand.value not in seen:
                seen.add(operand.value)
                unread.append(operand.value)


def _transposed_extent(view: View) -> Extent | None:
    """A view's shape around the dim in which its elements are neighbours, if that is not the last."""
    (layout,) = merge_dims(view.layout)
    steps = [abs(stride) for stride in layout.strides]
    if 1 not in steps or steps[-1] <= 1:
        return None
    dim = steps.index(1)
    extent = Extent.around(layout.shape, dim, dim + 1)
    return extent if min(extent.length, extent.inner) >= _SHORTEST_SIDE else None


def _word(plane: int, lane: int = 0) -> str:
    return f"tile[slot + {plane * _SIDE * _PITCH + lane}u]"


class _TileBody(Body):
    """Takes the staged views from the tile, wherever they are read at the results' own index."""

    def __init__(self, shader: Shader, group: Group, tiling: Tiling, index: Index) -> None:
        super().__init__(shader.interface, group)
        self._planes = tiling.planes
        self._own_index = index

    def read(self, view: View, index: Index) -> Lanes:
        if index != self._own_index or view not in self._planes:
            return super().read(view, index)
        name, words = _STAGED_AS[view.value.dtype._kind]
        lanes = []
        for lane in range(len(index.lanes)):
            bits = ", ".join(_word(plane, lane) for plane in self._planes[view])
            lanes.append(self.let(f"from_bits_{name}({bits if words == 1 else f'vec2({bits})'})"))
        return tuple(lanes)


def _define_stage(shader: Shader, tiling: Tiling) -> None:
    body = shader.body()
    for view, planes in tiling.planes.items():
        name, words = _STAGED_AS[view.value.dtype._kind]
        (element,) = body.read(view, Index(("i",)))
        bits = body.let(f"to_bits_{name}({element})")
        parts = [bits] if words == 1 else [f"{bits}.x", f"{bits}.y"]
        body.lines += [f"{_word(plane)} = {part};" for plane, part in zip(planes, parts, strict=True)]
    shader.function("stage(i: u32, slot: u32)", body=body)


def launch(group: Group, tiling: Tiling, index: Index, work: int, tuning: Tuning) -> Launch:
    matrices, rows, columns = tiling.extent
    shader = Shader(group, "elementwise_tiles")
    shader.constants(THREADS=tuning.threads, WIDTH=len(index.lanes), SIDE=_SIDE, PITCH=_PITCH)
    shader.constants(WORDS=sum(map(len, tiling.planes.values())))
    shader.params(size=math.prod(tiling.extent), matrices=matrices, rows=rows, columns=columns)
    _define_stage(shader, tiling)
    body = _TileBody(shader, group, tiling, index)
    stores.store_outputs(body, group, index)
    shader.function("compute(i: u32, slot: u32)", body=body)
    return shader.launch(matrices * ceil_div(rows, _SIDE) * ceil_div(columns, _SIDE), work)
