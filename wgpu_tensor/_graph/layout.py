"""Shapes and strides: how a tensor's elements lie in flat storage, and the arithmetic of views."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple, SupportsIndex, TypeAlias, overload

Shape: TypeAlias = tuple[int, ...]
CACHED_LAYOUTS = 1 << 14


class Size(tuple[int, ...]):
    """A tensor's shape."""

    __slots__ = ()

    def numel(self) -> int:
        """The product of the sizes."""
        return math.prod(self)

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"

    @overload
    def __getitem__(self, index: SupportsIndex) -> int: ...
    @overload
    def __getitem__(self, index: slice) -> Size: ...
    def __getitem__(self, index: Any) -> Any:
        found = tuple.__getitem__(self, index)
        return Size(found) if type(index) is slice else found

    def __add__(self, other: Any) -> Size:
        return Size(tuple.__add__(self, other))


class memory_format(Enum):
    """An order of dims in memory."""

    preserve_format = auto()
    contiguous_format = auto()
    channels_last = auto()
    channels_last_3d = auto()

    def __repr__(self) -> str:
        return f"torch.{self.name}"

    __str__ = __repr__

    @property
    def ndim(self) -> int | None:
        return {"channels_last": 4, "channels_last_3d": 5}.get(self.name)

    def order(self, ndim: int) -> Shape:
        """The dims of a tensor in this format, from the outermost in memory to the innermost."""
        if self.ndim is None:
            return tuple(range(ndim))
        if ndim != self.ndim:
            raise RuntimeError(f"{self} needs a tensor of {self.ndim} dims, but got {ndim}")
        return (0, *range(2, ndim), 1)


class layout(Enum):
    """How PyTorch tells dense tensors from sparse ones."""

    strided = auto()
    sparse_coo = auto()
    sparse_csr = auto()
    sparse_csc = auto()

    def __repr__(self) -> str:
        return f"torch.{self.name}"

    __str__ = __repr__


preserve_format = memory_format.preserve_format
contiguous_format = memory_format.contiguous_format


class Layout:
    """A shape with strides, in elements.

    Get one from `layout_of`, which interns them: layouts hash by identity, and that keeps the caches
    keyed on them cheap. Two equal layouts may still be distinct objects.
    """

    __slots__ = (
        "contiguous",
        "dense",
        "expanded",
        "high",
        "low",
        "ndim",
        "numel",
        "shape",
        "size",
        "strides",
    )

    def __init__(self, shape: Shape, strides: Shape) -> None:
        self.shape = shape
        self.strides = strides
        self.size = Size(shape)
        self.ndim = len(shape)
        self.numel = math.prod(shape)
        axes = [axis for axis in zip(strides, shape, strict=True) if axis[1] != 1] if self.numel else []
        self.contiguous = _packed(reversed(axes))
        self.dense = self.contiguous or _packed(sorted(axes))  # no gap or overlap, in some order of dims
        self.expanded = any(stride == 0 for stride, _ in axes)
        # The first and last element reached, relative to the offset. Only `flip` makes strides negative.
        self.low = sum(stride * (size - 1) for stride, size in axes if stride < 0)
        self.high = sum(stride * (size - 1) for stride, size in axes if stride > 0)

    @property
    def span(self) -> int:
        return self.high - self.low + 1 if self.numel else 0

    def __repr__(self) -> str:
        return f"Layout({self.shape}, {self.strides})"


def _packed(axes: Iterable[tuple[int, int]]) -> bool:
    expected = 1
    for stride, size in axes:
        if stride != expected:
            return False
        expected *= size
    return True


layout_of = lru_cache(CACHED_LAYOUTS)(Layout)


@lru_cache(CACHED_LAYOUTS)
def contiguous(shape: Shape) -> Layout:
    return dense_in_order(tuple(shape), range(len(shape)))


def dense_in_order(shape: Shape, order: Sequence[int]) -> Layout:
    """The dense layout whose dims, from the outermost in memory, are `order`."""
    strides = [0] * len(shape)
    step = 1
    for dim in reversed(order):
        strides[dim] = step
        step *= max(shape[dim], 1)
    return layout_of(shape, tuple(strides))


@lru_cache(CACHED_LAYOUTS)
def memory_order(*layouts: Layout) -> Shape:
    """The dims from outermost to innermost, as PyTorch orders an elementwise result.

    The first layout with an opinion on a pair of dims decides it, and a broadcast dim has none.
    """
    shape = layouts[0].shape

    def lies_outside(first: int, second: int) -> bool | None:
        for layout in layouts:
            left, right = abs(layout.strides[first]), abs(layout.strides[second])
            if left and right:
                if left != right:
                    return left > right
                if shape[first] > shape[second]:
                    return True
        return None

    inner_first = list(reversed(range(len(shape))))
    for start in range(1, len(shape)):
        moving = start
        for other in reversed(range(start)):
            verdict = lies_outside(inner_first[other], inner_first[moving])
            if verdict:
                inner_first[other], inner_first[moving] = inner_first[moving], inner_first[other]
                moving = other
            elif verdict is not None:
                break
    return tuple(reversed(inner_first))


@lru_cache(CACHED_LAYOUTS)
def storage_order(layout: Layout) -> Shape:
    """The order of dims that makes a dense layout row-major."""
    return tuple(sorted(range(layout.ndim), key=lambda dim: -layout.strides[dim]))


def inverse(order: Sequence[int]) -> Shape:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def broadcast_shapes(*shapes: Sequence[int]) -> Shape:
    ndim = max(map(len, shapes), default=0)
    result = [1] * ndim
    for shape in shapes:
        for dim, size in enumerate(shape, ndim - len(shape)):
            if result[dim] == 1:
                result[dim] = size
            elif size not in (1, result[dim]):
                listed = " and ".join(str(tuple(each)) for each in shapes)
                raise RuntimeError(
                    f"The size of tensor a ({result[dim]}) must match the size of tensor b ({size}) "
                    f"at non-singleton dimension {dim}: cannot broadcast {listed}"
                )
    return tuple(result)


@lru_cache(CACHED_LAYOUTS)
def permuted(layout: Layout, order: Shape) -> Layout:
    return layout_of(tuple(layout.shape[dim] for dim in order), tuple(layout.strides[dim] for dim in order))


@lru_cache(CACHED_LAYOUTS)
def expanded(layout: Layout, shape: Shape) -> Layout:
    added = len(shape) - layout.ndim
    kept = zip(layout.shape, shape[added:], strict=False)
    if added < 0 or any(old not in (1, new) for old, new in kept):
        raise RuntimeError(f"cannot broadcast a tensor of shape {layout.shape} to {shape}")
    strides = [0] * added + [
        stride if old == new else 0
        for old, new, stride in zip(layout.shape, shape[added:], layout.strides, strict=True)
    ]
    return layout_of(shape, tuple(strides))


def merge_dims(*layouts: Layout) -> list[Layout]:
    """The same elements in the fewest dims: drops sizes of 1, and joins dims that all layouts step across."""
    sizes: list[int] = []
    columns: list[list[int]] = []
    for dim, size in enumerate(layouts[0].shape):
        if size == 1:
            continue
        column = [layout.strides[dim] for layout in layouts]
        if sizes and columns[-1] == [stride * size for stride in column]:
            sizes[-1] *= size
            columns[-1] = column
        else:
            sizes.append(size)
            columns.append(column)
    return [layout_of(tuple(sizes), tuple(column[n] for column in columns)) for n in range(len(layouts))]


@lru_cache(CACHED_LAYOUTS)
def reshaped(layout: Layout, shape: Shape) -> Layout | None:
    """The same elements under a shape of equal count, or None if that takes a copy."""
    if shape == layout.shape:
        return layout
    if layout.contiguous:
        return contiguous(shape)
    (merged,) = merge_dims(layout)
    runs = list(zip(merged.shape, merged.strides, strict=True))
    strides = []
    left, stride = runs.pop()
    for size in reversed(shape):
        if left == 1 and size != 1:
            left, stride = runs.pop()
        if left % size:
            return None
        strides.append(stride)
        left //= size
        stride *= size
    return layout_of(shape, tuple(reversed(strides)))


class Selection(NamedTuple):
    """Picks elements by `input_index = starts + sum(output_index[d] * steps[d])`.

    Slices, integer indices, new axes, diagonals and sliding windows are all of this form. Each item of
    `steps` lists, for one output dim, the (input dim, step) pairs that it moves along.
    """

    shape: Shape
    starts: Shape
    steps: tuple[tuple[tuple[int, int], ...], ...]

    @classmethod
    def of_flat(cls, layout: Layout, offset: int) -> Selection:
        """The elements that `layout` reaches in a one-dimensional tensor."""
        return cls(layout.shape, (offset,), tuple(((0, stride),) for stride in layout.strides))

    def batched(self, size: int) -> Selection:
        steps = tuple(tuple((dim + 1, step) for dim, step in moves) for moves in self.steps)
        return Selection((size, *self.shape), (0, *self.starts), (((0, 1),), *steps))


@lru_cache(CACHED_LAYOUTS)
def selected(layout: Layout, selection: Selection) -> tuple[Layout, int]:
    """The layout of a selection, and how far it moves the offset."""
    own = layout.strides
    strides = [sum(own[dim] * step for dim, step in moves) for moves in selection.steps]
    for dim in reversed(range(len(strides))):
        if not selection.steps[dim] and selection.shape[dim] == 1:  # a new axis, strided as PyTorch does
            strides[dim] = strides[dim + 1] * selection.shape[dim + 1] if dim + 1 < len(strides) else 1
    shift = sum(start * stride for start, stride in zip(selection.starts, own, strict=True))
    return layout_of(selection.shape, tuple(strides)), shift


def may_overlap(layout: Layout) -> bool:
    """False only if no two indices reach one element."""
    reach = 0
    for stride, size in sorted(zip(map(abs, layout.strides), layout.shape, strict=True)):
        if size > 1 and stride <= reach:
            return layout.numel > 0
        reach += stride * (size - 1)
    return False


def likely_format(layout: Layout) -> memory_format:
    """The format that a layout's strides suggest, gaps or not. A doubtful one counts as row-major."""
    candidate = {4: memory_format.channels_last, 5: memory_format.channels_last_3d}.get(layout.ndim)
    if candidate is None or not layout.numel or not layout.strides[1]:
        return contiguous_format
    reach = layout.strides[1]
    for dim in reversed(candidate.order(layout.ndim)):
        if layout.strides[dim] < reach or (dim == 0 and reach == layout.strides[1]):
            return contiguous_format
        reach = layout.strides[dim] * layout.shape[dim]
    return candidate


def batch_part(layout: Layout) -> Layout:
    """The layout of the first element of each matrix."""
    return layout_of(layout.shape[:-2], layout.strides[:-2])
