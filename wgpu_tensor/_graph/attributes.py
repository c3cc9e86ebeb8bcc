"""The attributes of the primitives that take more than one. Ops make them, and executors read them."""

from __future__ import annotations

from typing import Literal, NamedTuple

from . import layout as layouts
from .block_formats import BlockFormat
from .dtypes import dtype
from .layout import Shape


class Patches(NamedTuple):
    """The right side of a patch matmul, as a selection from an image that may reach past its edges."""

    selection: layouts.Selection
    k_dims: int


class Sliding(NamedTuple):
    """How a kernel slides over an image. Each field is for (rows, columns)."""

    stride: Shape
    dilation: Shape
    before: Shape  # zero padding
    output: Shape

    def span(self, taps: int) -> int:
        """How many columns four neighbouring outputs read."""
        return 3 * self.stride[1] + (taps - 1) * self.dilation[1] + 1


class Packing(NamedTuple):
    """How rows of blocks stand for the right side of a product."""

    format: BlockFormat
    transposed: bool

    def result_columns(self, stored: Shape) -> int:
        return stored[0] if self.transposed else self.format.columns(stored[1])


class Routing(NamedTuple):
    """A stack of experts' matrices, which may be a chunk of all that the ids count."""

    packing: Packing | None  # None for floats
    first: int  # the id of the stack's first
    total: int  # how many ids are valid; the result for one outside the stack is unspecified


class Sweep(NamedTuple):
    """One pass of attention's backward; see shaders/attention/attention_backward.wgsl."""

    makes: Literal["totals", "values", "slopes"]
    owns_keys: bool
    causal: bool
    first: int  # the position of the first row that it streams


class Triangle(NamedTuple):
    """The part of a square matrix that counts."""

    upper: bool
    unit: bool = False  # whether ones stand in for the diagonal


class Swaps(NamedTuple):
    rows: int
    undone: bool  # whether they are made from last to first


class Conversion(NamedTuple):
    """What a copy makes."""

    dtype: dtype
    row_major: bool = False  # or else in its operand's order


class Scatter(NamedTuple):
    dim: int
    add: bool  # instead of replacing


class ScatterChunk(NamedTuple):
    """A scatter as a node, whose region may be a part of what the indices count in."""

    dim: int
    add: bool
    start: int  # of the region, along the dim
    length: int  # of the whole dim


class FoldedDims(NamedTuple):
    """A reduction as a node, whose source has the dims to fold side by side."""

    start: int
    stop: int


class TopK(NamedTuple):
    k: int
    descending: bool


class Result(NamedTuple):
    """The result of a primitive whose operands do not tell it."""

    shape: Shape
    dtype: dtype
    grid: tuple[int, ...] | None = None  # the workgroups of a user's shader, if it names them
