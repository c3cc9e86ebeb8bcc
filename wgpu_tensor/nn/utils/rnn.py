"""Batches of sequences that differ in length, padded or packed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._graph.dtypes import int64
from ..._ops.base.creation import tensor
from ..._ops.shape.join import stack
from ..._ops.shape.padding import pad_with
from ..._tensor import Tensor
from ..functional._shared import table

__all__ = [
    "PackedSequence",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]


class PackedSequence(NamedTuple):
    """Sequences without padding, longest first: all first steps, then all second steps, and so on.

    `batch_sizes` counts the sequences at each step, and stays on the CPU.
    """

    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None = None
    unsorted_indices: Tensor | None = None

    def to(self, *args: Any, **kwargs: Any) -> PackedSequence:
        """Converts the data as `Tensor.to` does. The indices follow it to its device."""
        data = self.data.to(*args, **kwargs)
        return PackedSequence(
            data, self.batch_sizes, *(None if each is None else each.to(data.device) for each in self[2:])
        )

    def cuda(self) -> PackedSequence:
        """The same sequences on the GPU."""
        return self.to("webgpu")

    def cpu(self) -> PackedSequence:
        """The same sequences on the NumPy device."""
        return self.to("cpu")


def _as_int_array(values: Tensor | Sequence[int]) -> np.typing.NDArray[np.int64]:
    return np.array(values.tolist() if isinstance(values, Tensor) else list(map(int, values)), dtype=np.int64)


def pack_padded_sequence(
    input: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Packs (L, N, ...), or with `batch_first` (N, L, ...). `lengths` decides shapes, so it is read."""
    padded = input.transpose(0, 1) if batch_first else input
    steps, count = padded.shape[:2]
    sizes = _as_int_array(lengths)
    if not count or sizes.shape != (count,) or not 1 <= sizes.min() <= sizes.max() <= steps:
        raise RuntimeError(f"Packing needs {count} lengths, each from 1 to {steps}, not {sizes.tolist()}")
    if enforce_sorted and (np.diff(sizes) > 0).any():
        raise RuntimeError(f"The lengths {sizes.tolist()} are not longest first. Pass enforce_sorted=False.")
    order = np.argsort(-sizes, kind="stable")
    present = np.arange(sizes.max())[:, None] < sizes[order]
    times, ranks = present.nonzero()
    data = padded.flatten(0, 1).index_select(0, table(times * count + order[ranks], input))
    batch_sizes = tensor(present.sum(1), dtype=int64, device="cpu")
    if enforce_sorted:
        return PackedSequence(data, batch_sizes)
    return PackedSequence(data, batch_sizes, table(order, input), table(order.argsort(), input))


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The inverse of `pack_padded_sequence`: the padded batch, and the lengths on the CPU."""
    data, sizes = sequence.data, _as_int_array(sequence.batch_sizes)
    steps = len(sizes) if total_length is None else total_length
    if steps < len(sizes):
        raise ValueError(f"total_length is {total_length}, but the longest sequence has {len(sizes)} steps")
    ranks = (
        np.arange(sizes[0]) if sequence.unsorted_indices is None else _as_int_array(sequence.unsorted_indices)
    )
    sizes = np.pad(sizes, (0, steps - len(sizes)))[:, None]
    present = ranks < sizes
    rows = np.where(present, sizes.cumsum(0) - sizes + ranks, len(data))  # padding reads one extra row
    padded = (
        _with_more_steps(data, 0, 1, padding_value)
        .index_select(0, table(rows.ravel(), data))
        .unflatten(0, rows.shape)
    )
    return padded.transpose(0, 1) if batch_first else padded, tensor(
        present.sum(0), dtype=int64, device="cpu"
    )


def _with_more_steps(sequence: Tensor, before: int, after: int, value: float) -> Tensor:
    return pad_with(sequence, [(before, after)] + [(0, 0)] * (sequence.ndim - 1), value)


def pad_sequence(
    sequences: Sequence[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stacks sequences of shape (length, ...) into (L, N, ...), or with `batch_first` (N, L, ...)."""
    sequences = list(sequences)
    if not sequences:
        raise RuntimeError("pad_sequence needs at least one sequence")
    if padding_side not in ("left", "right"):
        raise RuntimeError(f"padding_side must be 'left' or 'right', not {padding_side!r}")
    longest, padded = max(map(len, sequences)), []
    for each in sequences:
        before = longest - len(each) if padding_side == "left" else 0
        padded.append(_with_more_steps(each, before, longest - len(each) - before, padding_value))
    return stack(padded, 0 if batch_first else 1)


def unpad_sequence(
    padded_sequences: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False
) -> list[Tensor]:
    """The inverse of `pad_sequence`."""
    sequences = padded_sequences.unbind(0 if batch_first else 1)
    return [each[:length] for each, length in zip(sequences, _as_int_array(lengths).tolist(), strict=True)]


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Packs a list of sequences of shape (length, ...)."""
    return pack_padded_sequence(
        pad_sequence(sequences), list(map(len, sequences)), enforce_sorted=enforce_sorted
    )


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """The inverse of `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
