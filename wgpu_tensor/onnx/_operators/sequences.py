"""Sequences, which are lists here, and optionals, which are a value or None."""

from __future__ import annotations

from typing import Any

import wgpu_tensor as torch
from wgpu_tensor import Tensor

from .._placement import as_python
from .._registry import Known, Like, TypeCode, operator


def _place(sequence: list[Tensor], position: int, spare: int = 0) -> int:
    if not -len(sequence) <= position < len(sequence) + spare:
        raise IndexError(f"a sequence of {len(sequence)} tensors has no position {position}")
    return position + len(sequence) if position < 0 else position


@operator("SequenceEmpty")
def empty(*, dtype: TypeCode = 1) -> list[Tensor]:
    return []


@operator("SequenceConstruct")
def construct(*inputs: Tensor) -> list[Tensor]:
    return list(inputs)


@operator("SequenceLength")
def length(sequence: Like, *, device: torch.device) -> Tensor:
    return torch.tensor(len(sequence), dtype=torch.int64, device=device)


@operator("SequenceAt")
def item_at(sequence: list[Tensor], position: int) -> Tensor:
    return sequence[_place(sequence, position)]


@operator("SequenceInsert")
def insert(sequence: list[Tensor], tensor: Tensor, position: int | None = None) -> list[Tensor]:
    at = len(sequence) if position is None else _place(sequence, position, spare=1)
    return [*sequence[:at], tensor, *sequence[at:]]


@operator("SequenceErase")
def erase(sequence: list[Tensor], position: int = -1) -> list[Tensor]:
    at = _place(sequence, position)
    return sequence[:at] + sequence[at + 1 :]


@operator("ConcatFromSequence")
def concat(sequence: list[Tensor], *, axis: int, new_axis: int = 0) -> Tensor:
    return torch.stack(sequence, axis) if new_axis else torch.cat(sequence, axis)


@operator("SplitToSequence")
def split(input: Tensor, sizes: Known | None = None, *, axis: int = 0, keepdims: int = 1) -> list[Tensor]:
    if sizes is not None:
        return list(input.split(as_python(sizes), axis))
    return [each.unsqueeze(axis) if keepdims else each for each in input.unbind(axis)]


@operator("Optional")
def optional(input: Any = None, *, type: object = None) -> Any:
    return input


@operator("OptionalHasElement")
def has_element(input: Like | None = None, *, device: torch.device) -> Tensor:
    return torch.tensor(input is not None, device=device)


@operator("OptionalGetElement")
def get_element(input: Any) -> Any:
    if input is None:
        raise ValueError("the optional is empty")
    return input
