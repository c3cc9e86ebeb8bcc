"""The primitives, with their shape rules. `_ops/` declares the elementwise ones, and all other rules."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, Literal, NamedTuple

from . import layout as layouts
from .block_formats import BlockFormat
from .dtypes import dtype, float32, int32
from .layout import Layout, Shape, broadcast_shapes, contiguous, expanded, layout_of, permuted

Operands = tuple[Any, ...]  # a Layout for each tensor, and None for each scalar


class Signature(NamedTuple):
    """What a primitive makes of its operands' layouts."""

    result: Layout
    shape: Shape  # the node's: the result's dims in memory order
    sources: Sequence[Layout | None]
    attrs: Any = None


class Primitive:
    """An operation that the layers below `_ops/` know by name. It has one result."""

    # Attached by `_ops/`; see `_autograd/rules.py`.
    vjp: Any = None
    jvp: Any = None
    batch: Any = None
    # Carries the primitive out in terms of others. Such a primitive has derivatives but no kernel.
    composite: Callable[..., Any] | None = None
    # Carries it out in pieces, when a tensor is larger than one binding.
    in_windows: Callable[..., Any] | None = None
    # Whether its kernel checks data that only the GPU has seen, for some dtype. On a GPU, the node's last
    # source is then the number of its call site.
    has_checks = False

    def __init__(self, name: str) -> None:
        self.name = name
        self.label = name  # what users see, in errors and in `grad_fn`

    def __repr__(self) -> str:
        return self.name

    def signature(self, operands: Operands, attrs: Any) -> Signature:
        raise NotImplementedError

    def result_dtype(self, first: dtype, last: dtype, attrs: Any) -> dtype:
        """The result's dtype, from those of the first and last tensor operands."""
        return first


class View(Primitive):
    """Another layout over the same storage. It makes no node."""

    def __init__(self, name: str, move: Callable[[Layout, Any], tuple[Any, int]]) -> None:
        super().__init__(name)
        self.move = move


class Cost(Enum):
    """How freely fusion may compute an elementwise value more than once."""

    FREE = 0
    LIGHT = 1
    HEAVY = 2
    LOOPING = 3  # up to `MOST_TURNS` for each element, so a thread may run only one such step


class Check(Enum):
    """Why a zero as an integer or bool second operand is an error. Values are bits of the fault word."""

    DIVISOR = 2
    DOMAIN = 4


class Pointwise(Primitive):
    """Maps broadcast operands elementwise: `{name}_{kind}` in `shaders/lib/`, or `numpy` on the CPU."""

    def __init__(
        self,
        name: str,
        numpy: Callable[..., Any] | None = None,
        cost: Cost = Cost.FREE,
        result: Callable[[dtype], dtype] | None = None,
        check: Check | None = None,
    ) -> None:
        super().__init__(name)
        self.numpy = numpy
        self.cost = cost
        self.result = result
        self.check = check
        self.has_checks |= check is not None

    def signature(self, operands: Operands, attrs: Any) -> Signature:
        tensors = [each for each in operands if each is not None]
        shape = broadcast_shapes(*(each.shape for each in tensors))
        spread = [each and expanded(each, shape) for each in operands]
        if all(each.contiguous and each.shape == shape for each in tensors):
            return Signature(contiguous(shape), shape, spread)
        return _in_order(spread, layouts.memory_order(*filter(None, spread)))

    def result_dtype(self, first: dtype, last: dtype, attrs: Any) -> dtype:
        return last if self.result is None else self.result(last)


def _in_order(operands: Sequence[Layout | None], order: Shape) -> Signature:
    sources = [each and permuted(each, order) for each in operands]
    result = layouts.dense_in_order(next(filter(None, operands)).shape, order)
    return Signature(result, permuted(result, order).shape, sources)


class Copy(Pointwise):
    """Copies and converts. attrs: (dtype, whether the result is row-major, not in its operand's order)."""

    def signature(self, operands: Operands, attrs: tuple[dtype, bool]) -> Signature:
        (source,) = operands
        if attrs[1]:
            return Signature(contiguous(source.shape), source.shape, operands)
        if source.dense:
            return _in_order(operands, layouts.storage_order(source))._replace(result=source)
        return _in_order(operands, layouts.memory_order(source))

    def result_dtype(self, first: dtype, last: dtype, attrs: tuple[dtype, bool]) -> dtype:
        return attrs[0]


class Gather(Pointwise):
    """`table[i, index[i, j], ...]` along attrs, a dim. Table and index agree in every other dim."""

    has_checks = True

    def signature(self, operands: Operands, attrs: int) -> Signature:
        shape = operands[1].shape
        return Signature(contiguous(shape), shape, operands, attrs)

    def result_dtype(self, first: dtype, last: dtype, attrs: int) -> dtype:
        return first


class Reduce(Primitive):
    """Folds the dims in attrs to size 1 with `combine`, an elementwise function of `shaders/lib/`.

    The node's source has those dims side by side, and its attrs are their range.
    """

    def __init__(self, name: str, combine: str) -> None:
        super().__init__(name)
        self.combine = combine

    def signature(self, operands: Operands, attrs: Shape) -> Signature:
        (source,) = operands
        strides = source.strides
        folded = sorted(attrs, key=lambda dim: -abs(strides[dim]))
        kept = [dim for dim in range(source.ndim) if dim not in attrs]
        # Kept dims that lie inside the folded ones stay inside, so that neighbours read neighbours.
        innermost = min((abs(strides[dim]) for dim in folded if source.shape[dim] > 1), default=0)
        start = len(kept)
        while start and (abs(strides[kept[start - 1]]) < innermost or source.shape[kept[start - 1]] == 1):
            start -= 1
        order = (*kept[:start], *folded, *kept[start:])
        shape = tuple(1 if dim in attrs else size for dim, size in enumerate(source.shape))
        return Signature(contiguous(shape), shape, [permuted(source, order)], (start, start + len(folded)))


class AlongDim(Primitive):
    """A row-major result of its first operand's shape, whose elements depend on their whole row."""

    def signature(self, operands: Operands, attrs: Any) -> Signature:
        shape = operands[0].shape
        return Signature(contiguous(shape), shape, operands, attrs)


class Batched(Primitive):
    """Works on the last two dims of its operands, and broadcasts the others."""

    def __init__(self, name: str, columns_from: int) -> None:
        super().__init__(name)
        self._columns_from = columns_from

    def signature(self, operands: Operands, attrs: Any) -> Signature:
        batch = broadcast_shapes(*(each.shape[:-2] for each in operands if each))
        shape = (*batch, operands[0].shape[-2], operands[self._columns_from].shape[-1])
        sources = [each and expanded(each, batch + each.shape[-2:]) for each in operands]
        return Signature(contiguous(shape), shape, sources, attrs)


class Order(AlongDim):
    """The positions that sort each row stably. attrs: whether descending."""

    def result_dtype(self, first: dtype, last: dtype, attrs: Any) -> dtype:
        return int32


class TopK(Primitive):
    """The first k of `Order`'s positions. attrs: (k, whether descending)."""

    def signature(self, operands: Operands, attrs: tuple[int, bool]) -> Signature:
        shape = (*operands[0].shape[:-1], attrs[0])
        return Signature(contiguous(shape), shape, operands, attrs)

    def result_dtype(self, first: dtype, last: dtype, attrs: tuple[int, bool]) -> dtype:
        return int32


class PatchMatmul(Primitive):
    """`(*batch, m, k) @ (*batch, *k dims, *n dims)`, giving `(*batch, m, *n dims)`. attrs: len(k dims)."""

    def signature(self, operands: Operands, attrs: int) -> Signature:
        left, right = operands
        batch = right.shape[: left.ndim - 2]
        shape = (*batch, left.shape[-2], *right.shape[len(batch) + attrs :])
        return Signature(contiguous(shape), shape, [expanded(left, batch + left.shape[-2:]), right], attrs)


class Patches(NamedTuple):
    """The right side of a `PatchMatmul`, as a selection from an image that may reach past its edges."""

    selection: layouts.Selection
    k_dims: int


class PaddedPatchMatmul(PatchMatmul):
    """A matrix times the patches of an image, which is zero outside. attrs: `Patches`."""

    def signature(self, operands: Operands, attrs: Any) -> Signature:
        left, image = operands
        product = super().signature((left, contiguous(attrs.selection.shape)), attrs.k_dims)
        return product._replace(sources=[product.sources[0], image], attrs=attrs)


class Sliding(NamedTuple):
    """How a kernel slides over an image. Each field is for (rows, columns)."""

    stride: Shape
    dilation: Shape
    before: Shape  # zero padding
    output: Shape

    def span(self, taps: int) -> int:
        """How many columns four neighbouring outputs read."""
        return 3 * self.stride[1] + (taps - 1) * self.dilation[1] + 1


class Depthwise(Primitive):
    """Images, and filters (count, rows, columns), the same number for each channel. attrs: a `Sliding`."""

    def signature(self, operands: Operands, attrs: Sliding) -> Signature:
        shape = (operands[0].shape[0], operands[1].shape[0], *attrs.output)
        return Signature(contiguous(shape), shape, operands, attrs)


class Dequantize(Primitive):
    """Rows of blocks to rows of weights. attrs: their `BlockFormat`."""

    def signature(self, operands: Operands, attrs: BlockFormat) -> Signature:
        rows, row_bytes = operands[0].shape
        shape = (rows, attrs.columns(row_bytes))
        return Signature(contiguous(shape), shape, operands, attrs)

    def result_dtype(self, first: dtype, last: dtype, attrs: BlockFormat) -> dtype:
        return float32


class Packing(NamedTuple):
    """How rows of blocks stand for the right side of a product."""

    format: BlockFormat
    transposed: bool

    def result_columns(self, stored: Shape) -> int:
        return stored[0] if self.transposed else self.format.columns(stored[1])


class QuantizedMatmul(Primitive):
    """A matrix times rows of blocks. attrs: a `Packing`."""

    def signature(self, operands: Operands, attrs: Packing) -> Signature:
        shape = (operands[0].shape[0], attrs.result_columns(operands[1].shape))
        return Signature(contiguous(shape), shape, operands, attrs)


class Int8Matmul(Primitive):
    """`(m, k)` times the transpose of `(n, k)`, in int32. Each fills its storage, and 16 divides k."""

    def signature(self, operands: Operands, attrs: None) -> Signature:
        shape = (operands[0].shape[0], operands[1].shape[0])
        return Signature(contiguous(shape), shape, operands)

    def result_dtype(self, first: dtype, last: dtype, attrs: None) -> dtype:
        return int32


class Sweep(NamedTuple):
    """One pass of attention's backward; see shaders/attention_backward.wgsl."""

    makes: Literal["totals", "values", "slopes"]
    owns_keys: bool
    causal: bool
    first: int  # the position of the first row that it streams


class AttentionSweep(Primitive):
    """(query, key, value, scale, pair, summary[, mask]), all of one batch shape. attrs: a `Sweep`."""

    def signature(self, operands: Operands, attrs: Sweep) -> Signature:
        width = {"totals": 1, "values": operands[2].shape[-1], "slopes": operands[1].shape[-1]}[attrs.makes]
        shape = (*operands[0].shape[:-1], width)
        return Signature(contiguous(shape), shape, operands, attrs)

    def result_dtype(self, first: dtype, last: dtype, attrs: Sweep) -> dtype:
        return float32


def batch_part(layout: Layout) -> Layout:
    """The layout of the first element of each matrix."""
    return layout_of(layout.shape[:-2], layout.strides[:-2])


PERMUTE = View("permute", lambda layout, order: (permuted(layout, order), 0))
RESHAPE = View("reshape", lambda layout, shape: (layouts.reshaped(layout, shape), 0))
EXPAND = View("expand", lambda layout, shape: (expanded(layout, shape), 0))
SELECT = View("select", layouts.selected)

# These three have no tensor operand, and so no derivative.
EMPTY = Primitive("empty")
FILL = Pointwise("fill")  # of one scalar
IOTA = Pointwise("iota")  # 0, 1, 2...

# Whether no check before it has failed. Its scalar is its own number, and no other kernel may compute it.
GATE = Pointwise("gate", cost=Cost.LOOPING)
GATE.has_checks = True
CHOOSE = Pointwise("where")  # for writes behind a gate, which lie below the tape

COPY = Copy("copy")
GATHER = Gather("gather", cost=Cost.LIGHT)
TRANSFER = Primitive("transfer")  # attrs: the executor to move to
CONCAT = Primitive("concat")  # attrs: a dim

# As nodes, these two are their first source's whole storage, with the region that it views updated.
WRITE = Primitive("write")  # (base, values); attrs: the Selection of base to replace
# (base, index, values); attrs: (dim, whether to add instead of replace). A node's attrs go on to say
# where in that dim its region starts, and the dim's whole size.
SCATTER = Primitive("scatter")
SCATTER.has_checks = True

SUM = Reduce("sum", "add")
PROD = Reduce("prod", "mul")
AMAX = Reduce("amax", "maximum")
AMIN = Reduce("amin", "minimum")

CUMSUM = AlongDim("cumsum")  # attrs: a dim
SOFTMAX = AlongDim("softmax")  # along the last dim; attrs: whether to take the logarithm
NORMALIZE = AlongDim("normalize")  # (x, eps) along the last dim; attrs: whether to subtract the mean

ORDER = Order("order")
TOP_K = TopK("top_k")

MATMUL = Batched("matmul", columns_from=1)
ATTENTION = Batched("attention", columns_from=2)  # (query, key, value, scale[, mask]); attrs: whether causal

DEQUANTIZE = Dequantize("dequantize")
QUANTIZED_MATMUL = QuantizedMatmul("quantized_matmul")

# These run only inside composites and rules, below the tape and the transforms, and so have no rules.
PATCH_MATMUL = PatchMatmul("patch_matmul")
PADDED_PATCH_MATMUL = PaddedPatchMatmul("padded_patch_matmul")
DEPTHWISE = Depthwise("depthwise")
INT8_MATMUL = Int8Matmul("int8_matmul")
ATTENTION_SWEEP = AttentionSweep("attention_sweep")


class Custom(Primitive):
    """A user's own shader. attrs: (the result's shape, its dtype, the grid or None)."""

    def __init__(self, name: str, source: str, operand_names: Sequence[str]) -> None:
        super().__init__(name)
        self.source = source
        self.operand_names = operand_names

    def signature(self, operands: Operands, attrs: tuple[Shape, dtype, Any]) -> Signature:
        return Signature(contiguous(attrs[0]), attrs[0], operands, attrs[2])

    def result_dtype(self, first: dtype, last: dtype, attrs: tuple[Shape, dtype, Any]) -> dtype:
        return attrs[1]
