"""Writes the statements that compute a group's elementwise values, one or four elements at a time.

A view is index arithmetic: it turns the flat index of its own element into a flat index of the value
below it, which is then loaded, or computed on the spot if it belongs to the group.
"""

from __future__ import annotations

import struct
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from ...._graph import dtypes
from ...._graph.dtypes import dtype
from ...._graph.layout import CACHED_LAYOUTS, Layout, layout_of, merge_dims
from ...._graph.primitives import FILL, GATE, IOTA, Pointwise
from .interface import Interface
from .ir import Chunk, Constant, Group, Value, View

Lanes: TypeAlias = tuple[str, ...]  # one WGSL expression for each element

_SMALL_COUNT = (1 << 21) - 4  # see `small_quotient`; the last vec4 may overshoot
_ALGEBRA = ("add", "sub", "mul", "div", "floor_divide")
_NARROW = {
    dtypes.float16: "narrow_f16",
    dtypes.bfloat16: "narrow_bf16",
    dtypes.int16: "narrow_i16",
    dtypes.int8: "narrow_i8",
    dtypes.uint8: "narrow_u8",
}


class Index(NamedTuple):
    lanes: Lanes
    is_vec4: bool = False  # whether these are four consecutive indices from a multiple of 4: one load
    number: str = ""  # that vec4's index, where it is known without a division

    @classmethod
    def vec4(cls, first: str, number: str = "") -> Index:
        return cls((first, f"({first} + 1u)", f"({first} + 2u)", f"({first} + 3u)"), True, number)


@lru_cache(CACHED_LAYOUTS)
def _merged(layout: Layout) -> Layout:
    return merge_dims(layout)[0]


def keeps_vec4s(layout: Layout, ragged_end: bool = False) -> bool:
    """Whether each aligned vec4 of a view is an aligned vec4 in memory too, ignoring the offset."""
    merged = _merged(layout)
    if merged.strides == (1,):
        return ragged_end or merged.numel % 4 == 0
    if merged.strides[-1:] != (1,):
        return False
    return merged.shape[-1] % 4 == 0 and all(stride % 4 == 0 for stride in merged.strides[:-1])


def can_fault(value: Value) -> bool:
    primitive = value.primitive
    checks = isinstance(primitive, Pointwise) and primitive.check is not None
    takes_indices = value.op in ("gather", "expert_matmul")
    return takes_indices or primitive is GATE or (checks and not value.dtype.is_floating_point)


class Body:
    """The body of one WGSL function. Equal expressions are computed once."""

    def __init__(self, interface: Interface, group: Group) -> None:
        self.interface = interface
        self.lines: list[str] = []
        self._group = group
        self._names: dict[str, str] = {}
        self._known: dict[tuple[Value, Chunk | None, Lanes], Lanes] = {}

    def let(self, expression: str) -> str:
        if expression not in self._names:
            self._names[expression] = name = f"v{len(self._names)}"
            self.lines.append(f"let {name} = {expression};")
        return self._names[expression]

    def assume(self, value: Value, index: Index, lanes: Lanes) -> None:
        """Takes `lanes` as the unrounded result of the group's anchor."""
        self._known[value, None, index.lanes] = self._rounded(lanes, value.dtype)

    # Indices

    def step(self, layout: Layout, flat: str) -> str:
        """The memory offset, within `layout`, of the element at row-major index `flat`."""
        merged = _merged(layout)
        parameter = self.interface.parameter
        terms = []
        rest, inner = flat, 1
        for dim in reversed(range(merged.ndim)):
            size, stride = merged.shape[dim], merged.strides[dim]
            term = rest
            if dim > 0:
                rest = self._quotient(term, size, inner, merged.numel)
                term = f"({term} - {rest} * {parameter(('size', inner, size), size)})"
            if stride:
                terms.append(term if stride == 1 else f"{term} * {parameter((merged, dim), stride)}")
            inner *= size
        return " + ".join(terms) or "0u"

    def _quotient(self, top: str, size: int, inner: int, count: int) -> str:
        if count > _SMALL_COUNT * inner:
            return self.let(f"{top} / {self.interface.parameter(('size', inner, size), size)}")
        (bits,) = struct.unpack("I", struct.pack("f", 1 / size))
        return self.let(
            f"small_quotient({top}, {self.interface.parameter(('reciprocal', inner, size), bits)})"
        )

    def locate(self, view: View, index: Index) -> Index:
        """The indices into `view.value` of the view's own elements at `index`."""
        return index if view.offset is None else self._locate(view, index)

    def locate_starts(self, view: View, dim: int, shape: tuple[int, ...], index: Index) -> Index:
        """Steps through a view at `shape`, staying at the start of the dim that an index will choose."""
        strides = tuple(0 if each == dim else stride for each, stride in enumerate(view.layout.strides))
        return self._locate(view._replace(layout=layout_of(shape, strides)), index)

    def _locate(self, view: View, index: Index) -> Index:
        offset = "0u" if view.offset is None else self.interface.offset(view.offset)

        def position(flat: str) -> str:
            return self.let(f"{offset} + {self.step(view.layout, flat)}")

        if index.is_vec4:
            merged = _merged(view.layout)
            # Only an aligned last vec4 is sure to end within its buffer's padding.
            if keeps_vec4s(merged, ragged_end=view.aligned):
                return Index(Index.vec4(position(index.lanes[0])).lanes, view.aligned)
            if merged.ndim and merged.shape[-1] % 4 == 0 and merged.strides[-1] == 0:
                return Index((position(index.lanes[0]),) * 4)
            if merged.numel % 4:
                last = self.interface.parameter(("last", merged.numel), merged.numel - 1)
                index = Index(tuple(f"min({lane}, {last})" for lane in index.lanes))
        return Index(tuple(map(position, index.lanes)))

    def position(self, indices: View, index: Index) -> Lanes:
        """The elements of an index tensor, as unsigned positions that are still to be checked."""
        self.interface.bind_faults()
        kind = indices.value.dtype._kind
        return tuple(self.let(f"position_{kind}({lane})") for lane in self.read(indices, index))

    def site(self, checked: Value) -> str:
        """The number of the call that asked for a value's check."""
        return self.interface.offset(checked.operands[-1].position)

    # Values

    def read(self, view: View, index: Index) -> Lanes:
        return self.value(view.value, self.locate(view, index), view.chunk)

    def value(self, value: Value, index: Index, chunk: Chunk | None = None) -> Lanes:
        key = value, chunk, index.lanes
        if key not in self._known:
            fused = value in self._group.members
            self._known[key] = self._compute(value, index) if fused else self._load(value, index, chunk)
        return self._known[key]

    def _load(self, value: Value, index: Index, chunk: Chunk | None) -> Lanes:
        slot = self.interface.bind(value, chunk)
        itemsize = value.dtype.itemsize
        if itemsize == 8:
            bits = [f"{slot.name}[{lane}]" for lane in index.lanes]
        elif index.is_vec4 and not slot.by_vector:
            slot.by_vec4 = True
            raw = self.let(f"{slot.name}[{index.number or index.lanes[0] + ' >> 2u'}]")
            bits = [_lane_bits(raw, lane, itemsize) for lane in range(4)]
        else:
            slot.by_word = True
            bits = [_element_bits(slot.name, lane, itemsize) for lane in index.lanes]
        return tuple(self.let(f"from_bits_{value.dtype._name}({each})") for each in bits)

    def _compute(self, value: Value, index: Index) -> Lanes:
        primitive = value.primitive
        assert isinstance(primitive, Pointwise)
        if value.op == "gather":
            return self._gather(value, index)
        if primitive is GATE:
            self.interface.bind_faults()
            return (self.let(f"pass_gate({self.interface.offset(value.operands[0].position)})"),)
        if primitive is IOTA:
            return self._converted(tuple(f"i32({lane})" for lane in index.lanes), dtypes.int32, value.dtype)

        tensors = [operand for operand in value.operands if isinstance(operand, View)]
        given = tensors[-1].value.dtype if tensors else value.dtype
        arguments = value.operands[:-1] if primitive.has_checks else value.operands
        operands = [self._operand(operand, index, given) for operand in arguments]
        if primitive is FILL:
            return self._rounded(operands[0], value.dtype)
        if value.op == "copy":
            return self._converted(operands[0], given, value.dtype)
        if primitive.name in _ALGEBRA and given._kind in ("f32", "c64"):
            operands = self._with_optimization_barriers(value, operands, given._kind)
        if can_fault(value):
            self.interface.bind_faults()
            assert primitive.check is not None
            truths = (
                operands[1]
                if given._kind == "bool"
                else [f"bool_from_{given._kind}({x})" for x in operands[1]]
            )
            self.lines += [
                f"check({truth}, {primitive.check.value}u, {self.site(value)});" for truth in truths
            ]
        calls = (f"{primitive.name}_{given._kind}({', '.join(each)})" for each in zip(*operands, strict=True))
        return self._rounded(tuple(map(self.let, calls)), value.dtype)

    def _with_optimization_barriers(self, value: Value, operands: list[Lanes], kind: str) -> list[Lanes]:
        """Hides where operands came from, or drivers fold `x - x`, `x + y - y` and `mask * x`, NaN or not."""
        hidden, is_repeated = [], operands[0] == operands[1]
        for side, operand, lanes in zip(("left", "right"), value.operands[:2], operands, strict=True):
            is_fused = isinstance(operand, View) and operand.value in self._group.members
            if is_fused or is_repeated:
                lanes = tuple(f"barrier_{side}_{kind}({lane})" for lane in lanes)
            hidden.append(lanes)
        return hidden

    def _operand(self, operand: View | Constant, index: Index, given: dtype) -> Lanes:
        if isinstance(operand, View):
            return self.read(operand, index)
        return (self.let(self.interface.constant(operand, given._kind)),) * len(index.lanes)

    def _gather(self, value: Value, index: Index) -> Lanes:
        table, indices, _ = value.operands
        dim = value.attrs
        size = self.interface.parameter((value, "size"), table.layout.shape[dim])
        stride = self.interface.parameter((value, "stride"), table.layout.strides[dim])
        site = self.site(value)
        steps = [
            self.let(f"select(0u, {position}, check_position({position}, {size}, {site})) * {stride}")
            for position in self.position(indices, index)
        ]
        starts = self.locate_starts(table, dim, value.shape, index)
        if starts.is_vec4 and len(set(steps)) == 1 and table.layout.strides[dim] % 4 == 0:
            found = Index.vec4(self.let(f"{starts.lanes[0]} + {steps[0]}"))
        else:
            found = Index(tuple(self.let(f"{a} + {b}") for a, b in zip(starts.lanes, steps, strict=True)))
        return self.value(table.value, found, table.chunk)

    def _converted(self, lanes: Lanes, source: dtype, target: dtype) -> Lanes:
        if source._kind != target._kind:
            lanes = tuple(self.let(f"{target._kind}_from_{source._kind}({lane})") for lane in lanes)
        return lanes if source is target else self._rounded(lanes, target)

    def _rounded(self, lanes: Lanes, of: dtype) -> Lanes:
        # As if the value had been stored, so that results do not depend on what was fused.
        return tuple(self.let(f"{_NARROW[of]}({lane})") for lane in lanes) if of in _NARROW else lanes


def _lane_bits(vec4: str, lane: int, itemsize: int) -> str:
    word, byte = divmod(lane * itemsize, 4)
    bits = vec4 if itemsize == 1 else f"{vec4}[{word}]"
    return f"{bits} >> {8 * byte}u" if byte else bits


def _element_bits(buffer: str, index: str, itemsize: int) -> str:
    if itemsize == 4:
        return f"{buffer}_word({index})"
    share = 4 // itemsize
    return f"{buffer}_word({index} / {share}u) >> (({index} % {share}u) * {8 * itemsize}u)"
