"""What a primitive is. Each is defined, with all its rules, beside the ops that apply it.

Executors know a primitive by its name. Its rules are ordinary tensor code, so transforms nest.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypedDict, Unpack

from . import layout as layouts
from .attributes import FoldedDims, Result
from .dtypes import dtype
from .layout import Layout, Shape, broadcast_shapes, contiguous, expanded, permuted

if TYPE_CHECKING:
    from .._core.rules import Rule
    from .._tensor import Tensor

Operands: TypeAlias = tuple[Any, ...]  # a Layout for each tensor, and None for each scalar


class Signature(NamedTuple):
    """What a primitive makes of its operands' layouts."""

    result: Layout
    shape: Shape  # the node's: the result's dims in memory order
    sources: Sequence[Layout | None]
    attrs: Any = None  # the node's


class Shared(NamedTuple):
    """A rule that serves many primitives. Its function takes the primitive first."""

    function: Callable[..., Any]


# (operands, attrs)
ShapeRule: TypeAlias = Callable[[Operands, Any], Signature]
# (the dtype of the first tensor operand, that of the last, attrs)
DtypeRule: TypeAlias = Callable[[dtype, dtype, Any], dtype]
# (operands, their tangents or None, the result, attrs) to the result's tangent
JvpRule: TypeAlias = Callable[[Sequence[Any], Sequence[Any], "Tensor", Any], "Tensor | None"]
# (the batch size, operands, which of them have a leading batch dim, attrs) to a result that has one
BatchRule: TypeAlias = Callable[[int, Sequence[Any], Sequence[bool], Any], "Tensor"]
# (the empty result, operands, attrs). It fills the result, for tensors larger than one binding.
ChunkRule: TypeAlias = Callable[["Tensor", Sequence[Any], Any], None]


class Rules(TypedDict, total=False):
    """A primitive that runs only inside composites, where no tape or transform sees it, may have none."""

    vjp: Sequence[Rule | None]  # one for each operand; the last serves any further ones
    jvp: JvpRule | Shared
    batch: BatchRule | Shared
    in_chunks: ChunkRule | Shared
    composite: Callable[..., Tensor]  # (*operands, attrs=): computes it from other ops, so it needs no kernel
    label: str  # what users see, in errors and in `grad_fn`; by default its name
    has_checks: bool  # whether its kernel can find bad data; a lazy node's last source is then its call site


def _first_dtype(first: dtype, last: dtype, attrs: Any) -> dtype:
    return first


def _last_dtype(first: dtype, last: dtype, attrs: Any) -> dtype:
    return last


def same_shape(operands: Operands, attrs: Any) -> Signature:
    """A row-major result of the first operand's shape."""
    return row_major(operands[0].shape, operands, attrs)


def row_major(shape: Shape, sources: Sequence[Layout | None], attrs: Any = None) -> Signature:
    return Signature(contiguous(shape), shape, sources, attrs)


def stacked_matrices(operands: Operands, attrs: Any, columns_from: int = 1) -> Signature:
    """The first operand's rows by another's columns. The dims before the last two broadcast."""
    batch = broadcast_shapes(*(each.shape[:-2] for each in operands if each))
    shape = (*batch, operands[0].shape[-2], operands[columns_from].shape[-1])
    return row_major(shape, [each and expanded(each, batch + each.shape[-2:]) for each in operands], attrs)


def broadcast(operands: Operands, attrs: Any) -> Signature:
    """The operands' common shape, in the order in which they lie in memory."""
    tensors = [each for each in operands if each is not None]
    shape = broadcast_shapes(*(each.shape for each in tensors))
    spread = [each and expanded(each, shape) for each in operands]
    if all(each.contiguous and each.shape == shape for each in tensors):
        return row_major(shape, spread)
    return in_order(spread, layouts.memory_order(*filter(None, spread)))


def in_order(operands: Sequence[Layout | None], order: Shape) -> Signature:
    """An elementwise result whose dims lie in `order`, from the outermost."""
    sources = [each and permuted(each, order) for each in operands]
    result = layouts.dense_in_order(next(filter(None, operands)).shape, order)
    return Signature(result, permuted(result, order).shape, sources)


class Primitive:
    """An operation with one result, and with either a kernel or a composite."""

    def __init__(
        self,
        name: str,
        signature: ShapeRule = same_shape,
        result_dtype: DtypeRule = _first_dtype,
        **rules: Unpack[Rules],
    ) -> None:
        self.name = name
        self.label = rules.get("label", name)
        self.signature = signature
        self.result_dtype = result_dtype
        self.composite = rules.get("composite")
        self.has_checks = rules.get("has_checks", False)
        self.vjp = rules.get("vjp", ())
        self.jvp: JvpRule | None = self._bound(rules.get("jvp"))
        self.batch: BatchRule | None = self._bound(rules.get("batch"))
        self.in_chunks: ChunkRule | None = self._bound(rules.get("in_chunks"))

    def _bound(self, rule: Any) -> Any:
        return partial(rule.function, self) if isinstance(rule, Shared) else rule

    def __repr__(self) -> str:
        return self.name


class View(Primitive):
    """Another layout over the same storage. It makes no node.

    `move(layout, attrs)` gives that layout, and how far its first element is from the operand's.
    """

    def __init__(
        self, name: str, move: Callable[[Layout, Any], tuple[Any, int]], **rules: Unpack[Rules]
    ) -> None:
        super().__init__(name, **rules)
        self.move = move


class Cost(Enum):
    """How freely fusion may compute an elementwise value more than once."""

    FREE = 0
    LIGHT = 1
    HEAVY = 2
    LOOPING = 3  # up to `MAX_ITERATIONS` for each element, so a thread may run only one such step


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
        *,
        cost: Cost = Cost.FREE,
        check: Check | None = None,
        signature: ShapeRule = broadcast,
        result_dtype: DtypeRule = _last_dtype,
        **rules: Unpack[Rules],
    ) -> None:
        super().__init__(name, signature, result_dtype, **rules)
        self.numpy = numpy
        self.cost = cost
        self.check = check
        self.has_checks |= check is not None


class Reduce(Primitive):
    """Folds the dims in attrs to size 1 with `combine`, an elementwise function of `shaders/lib/`."""

    def __init__(self, name: str, combine: str, **rules: Unpack[Rules]) -> None:
        super().__init__(name, _folded, **rules)
        self.combine = combine


def _folded(operands: Operands, dims: Shape) -> Signature:
    (source,) = operands
    strides = source.strides
    folded = sorted(dims, key=lambda dim: -abs(strides[dim]))
    kept = [dim for dim in range(source.ndim) if dim not in dims]
    # Kept dims that lie inside the folded ones stay inside, so that neighbours read neighbours.
    innermost = min((abs(strides[dim]) for dim in folded if source.shape[dim] > 1), default=0)
    start = len(kept)
    while start and (abs(strides[kept[start - 1]]) < innermost or source.shape[kept[start - 1]] == 1):
        start -= 1
    order = (*kept[:start], *folded, *kept[start:])
    shape = tuple(1 if dim in dims else size for dim, size in enumerate(source.shape))
    return row_major(shape, [permuted(source, order)], FoldedDims(start, start + len(folded)))


def given_shape(operands: Operands, result: Result) -> Signature:
    return row_major(result.shape, operands, result.grid)


def given_dtype(first: dtype, last: dtype, attrs: Any) -> dtype:
    return attrs.dtype


class Custom(Primitive):
    """A user's own shader. attrs: a `Result`."""

    def __init__(self, source: str, operand_names: Sequence[str], **rules: Unpack[Rules]) -> None:
        super().__init__("custom", given_shape, given_dtype, **rules)
        self.source = source
        self.operand_names = operand_names

    def __repr__(self) -> str:
        return self.label


# These have no tensor operand, and so no rules.
EMPTY = Primitive("empty")
FILL = Pointwise("fill")  # of one scalar
IOTA = Pointwise("iota")  # 0, 1, 2...
# Whether no check before it has failed. Its scalar is its own number, and no other kernel may compute it.
GATE = Pointwise("gate", cost=Cost.LOOPING, has_checks=True)

# The nodes that are their first source's whole storage, with the region that it views changed.
UPDATES = frozenset({"write", "scatter"})
