"""Writes the statements that store a group's outputs."""

from __future__ import annotations

from ...._graph.primitives import UPDATES
from .expression import Body, Index, Lanes, can_fault, keeps_vec4s
from .interface import Slot
from .ir import Group, Value

# Atomics on one word run one at a time, each as long as hundreds of operations spread over the device.
_QUEUED_UPDATE_WORK = 2048
_FULL_CONTENTION = 1 << 14  # updates of one word; with fewer, those of many words overlap


def element_count(result: Value) -> int:
    """How many elements a kernel computes: for an update, those of the region only."""
    updates = result.op in UPDATES
    return result.operands[1].layout.numel if updates else result.size


def queueing_work(result: Value) -> int:
    """What a scatter's atomics cost at worst, when every index is the same."""
    if result.op != "scatter" or not _is_atomic(result):
        return 0
    contenders = min(result.operands[1].layout.shape[result.attrs.dim], _FULL_CONTENTION)
    return element_count(result) * _QUEUED_UPDATE_WORK * contenders // _FULL_CONTENTION


def _is_atomic(scatter: Value) -> bool:
    add = scatter.attrs.add
    return bool(add) or (scatter.dtype.itemsize < 4 and not _moves_vec4s(scatter))


def _moves_vec4s(scatter: Value) -> bool:
    """Whether it replaces whole aligned vec4s, as a write of rows into a cache does."""
    region, indices = scatter.operands[:2]
    *outer, last = region.layout.strides
    is_along_rows = scatter.attrs.dim < len(outer) and indices.layout.strides[-1] == 0
    in_vec4s = last == 1 and indices.layout.shape[-1] % 4 == 0 and all(stride % 4 == 0 for stride in outer)
    return is_along_rows and in_vec4s and region.aligned and not scatter.attrs.add


def can_store_vec4s(group: Group) -> bool:
    result = group.outputs[0]
    if result.op == "scatter":
        return _moves_vec4s(result)
    if result.op == "write":
        region = result.operands[0]
        return region.aligned and keeps_vec4s(region.layout)
    # The last vec4 may run into the buffers' padding, where garbage must not be reported as a fault.
    return result.size % 4 == 0 or not any(map(can_fault, group.members))


def store_outputs(body: Body, group: Group, index: Index) -> None:
    for output in group.outputs:
        if output.op == "scatter":
            _scatter(body, output, index)
        elif output.op == "write":
            region, values = output.operands
            slot = body.interface.bind(output, region.chunk, writable=True)
            store(body, slot, body.locate(region, index), body.read(values, index))
        else:
            store(body, body.interface.bind(output, None, writable=True), index, body.value(output, index))


def store(body: Body, slot: Slot, index: Index, lanes: Lanes) -> None:
    assert slot.binding.value is not None
    of = slot.binding.value.dtype
    if index.is_vec4 or of.itemsize >= 4:
        body.lines += _whole_words(slot, index, lanes)
    else:
        # Other threads own the rest of the word.
        slot.atomic = True
        word, mask, shifted = _part_of_word(
            body, index.lanes[0], f"to_bits_{of._name}({lanes[0]})", of.itemsize
        )
        body.lines.append(f"atomicAnd(&{slot.name}[{word}], ~{mask});")
        body.lines.append(f"atomicOr(&{slot.name}[{word}], {shifted});")


def _whole_words(slot: Slot, index: Index, lanes: Lanes) -> list[str]:
    assert slot.binding.value is not None
    of = slot.binding.value.dtype
    bits = [f"to_bits_{of._name}({lane})" for lane in lanes]
    if index.is_vec4 and of.itemsize < 8:
        slot.by_vec4 = True
        return [f"{slot.name}[{index.lanes[0]} >> 2u] = {_packed(bits, of.itemsize)};"]
    return [f"{slot.name}[{at}] = {each};" for at, each in zip(index.lanes, bits, strict=True)]


def _packed(bits: list[str], itemsize: int) -> str:
    if itemsize == 4:
        return f"vec4({', '.join(bits)})"
    if itemsize == 2:
        return f"vec2({bits[0]} | ({bits[1]} << 16u), {bits[2]} | ({bits[3]} << 16u))"
    return " | ".join(f"({each} << {8 * lane}u)" for lane, each in enumerate(bits))


def _part_of_word(body: Body, position: str, bits: str, itemsize: int) -> tuple[str, str, str]:
    share = 4 // itemsize
    shift = body.let(f"({position} % {share}u) * {8 * itemsize}u")
    return f"{position} / {share}u", f"({256**itemsize - 1}u << {shift})", f"{bits} << {shift}"


def _scatter(body: Body, output: Value, index: Index) -> None:
    region, indices, values, _ = output.operands
    dim, add, first, total = output.attrs
    interface, of = body.interface, output.dtype
    slot = interface.bind(output, region.chunk, writable=True, name="destination")
    first_lane = Index(index.lanes[:1])
    (chosen,) = body.position(indices, first_lane)
    lanes = body.read(values, index)
    value = lanes[0]
    (start,) = body.locate_starts(region, dim, indices.layout.shape, first_lane).lanes
    local = body.let(f"{chosen} - {interface.field('first', first)}")
    position = body.let(f"{start} + {local} * {interface.field('stride', region.layout.strides[dim])}")
    bits = f"to_bits_{of._name}({value})"

    slot.atomic = bool(add) or (of.itemsize < 4 and not index.is_vec4)
    if index.is_vec4:
        statement = " ".join(_whole_words(slot, Index.vec4(position), lanes))
    elif add:
        seed = index.lanes if of._kind in ("f32", "c64") else ()
        statement = f"accumulate_{of._kind}({', '.join((position, value, *seed))});"
    elif slot.atomic:
        statement = f"replace_bits({', '.join(_part_of_word(body, position, bits, of.itemsize))});"
    else:
        statement = f"destination[{position}] = {bits};"
    valid = f"check_position({chosen}, {interface.field('total', total)}, {body.site(output)})"
    in_region = f"{local} < {interface.field('extent', region.layout.shape[dim])}"
    body.lines.append(f"if {valid} && {in_region} {{ {statement} }}")
