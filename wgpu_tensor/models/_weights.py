"""Hands a checkpoint's tensors to the layers that ask for them, so that none is made only to be replaced."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from .. import nn
from .._executors.registry import executor_for
from .._graph.device import device
from .._ops.products.quantized import dequantize
from .._tensor import Tensor
from ..formats._stored import StoredTensor
from ._joining import joined_rows

_ACTIVATION_BYTES = 4


@dataclass(frozen=True)
class Weights:
    """The tensors whose names start with `prefix`. `weights / "mlp"` goes one level down."""

    untaken: dict[str, StoredTensor]
    location: str
    device: device
    described_by: str  # what gives the tensors' shapes, for messages
    stored_name: Callable[[str], str] = str
    interleaves_pairs: bool = False  # whether the rotary embedding pairs adjacent channels
    has_shifted_norms: bool = False  # whether Gemma's norms are stored with their 1 added
    stacks_experts: bool = False  # whether one tensor holds a matrix of all experts
    prefix: str = ""
    head_dim: int | None = None  # of rows that have to be put back in order

    def __truediv__(self, name: str | int) -> Weights:
        return replace(self, prefix=f"{self.prefix}{name}.")

    def __contains__(self, name: str) -> bool:
        return self.stored_name(self.prefix + name) in self.untaken

    def rotated(self, head_dim: int) -> Weights:
        """Marks these as a projection whose heads get the rotary embedding."""
        return replace(self, head_dim=head_dim) if self.interleaves_pairs else self

    def tie(self, name: str, other: str) -> None:
        """Leaves a shared tensor under `name` alone, if it is stored under `other` or under both."""
        name, other = self.stored_name(self.prefix + name), self.stored_name(self.prefix + other)
        if other in self.untaken and self.untaken.get(name) in (None, self.untaken[other]):
            self.untaken[name] = self.untaken.pop(other)

    def parameter(self, name: str, *shape: int) -> nn.Parameter:
        """A small tensor: whole, and unpacked."""
        stored = self._take(name, shape)
        values = stored.load(self.device)
        values = dequantize(values, stored.format) if stored.format else values
        if self.head_dim is not None:  # only now, since a packed vector has no rows to move
            values = values.view(-1, self.head_dim // 2, 2).transpose(1, 2).flatten()
        return frozen(values)

    def one_plus(self, name: str, size: int) -> nn.Parameter:
        """1 + a vector. The sum is float32, since 16 bits would lose most of a small weight."""
        values = replace(self, device=device("cpu")).parameter(name, size).float()
        return frozen((values if self.has_shifted_norms else values + 1).to(self.device))

    def matrix(self, name: str, rows: int, columns: int) -> tuple[list[Tensor], str | None]:
        """Blocks of rows: one, unless the device cannot take the matrix whole. Also their format, if any."""
        stored, executor = self._take(name, (rows, columns)), executor_for(self.device)
        if stored.format:
            most_rows = executor.buffer_bytes // stored.shape[1]
        else:
            # A block is cast to float32 as it is used. Only a cast that fits one binding is folded away.
            most_rows = executor.binding_bytes // (columns * _ACTIVATION_BYTES)
        together = self.head_dim or 1
        groups, most_groups = rows // together, max(most_rows // together, 1)
        even_rows = math.ceil(groups / math.ceil(groups / most_groups)) * together
        blocks = [self._in_order(block).load(self.device) for block in stored.split(even_rows)]
        return blocks, stored.format.name if stored.format else None

    def expert_matrices(
        self, name: str, parts: Sequence[str], count: int, rows: int, columns: int
    ) -> list[tuple[Tensor, str | None]]:
        """Tensors of (experts, some of each one's rows, columns), with their formats.

        An expert's matrix is its `parts`, of `rows` each. They make one tensor, unless they differ in type or
        exceed a buffer.
        """
        if name in self:
            stacks = [_unstacked(self._take(name, (count, len(parts) * rows, columns)))]
        else:
            stacks = [self._take_experts(part, count, (rows, columns)) for part in parts]
        if len({(stack[0].dtype, stack[0].format) for stack in stacks}) == 1:
            stacks = [[joined_rows(expert) for expert in zip(*stacks, strict=True)]]
        blocks = []
        for stack in stacks:
            row_bytes = count * stack[0].size_bytes // stack[0].shape[0]
            most_rows = max(executor_for(self.device).buffer_bytes // row_bytes, 1)
            for pieces in zip(*(expert.split(most_rows) for expert in stack), strict=True):
                block = replace(joined_rows(pieces), shape=(count, *pieces[0].shape))
                blocks.append((block.load(self.device), block.format.name if block.format else None))
        return blocks

    def _take_experts(self, part: str, count: int, shape: tuple[int, int]) -> list[StoredTensor]:
        if self.stacks_experts:
            return _unstacked(self._take(f"{part}.weight", (count, *shape)))
        stack = [self._take(f"{index}.{part}.weight", shape) for index in range(count)]
        if len({each.dtype for each in stack}) > 1:
            raise ValueError(f"In {self.location}, the experts' {self.prefix}*.{part} differ in dtype.")
        return stack

    def _in_order(self, rows: StoredTensor) -> StoredTensor:
        """Reorders rows before the upload. On the device it would cost a dispatch and a submit per matrix."""
        return rows if self.head_dim is None else rows.deinterleaved(self.head_dim)

    def _take(self, name: str, shape: tuple[int, ...]) -> StoredTensor:
        name = self.stored_name(self.prefix + name)
        stored = self.untaken.pop(name, None)
        if stored is None:
            raise ValueError(
                f"The weights in {self.location} lack {name!r}, which {self.described_by} calls for."
            )
        subject = f"{stored.source.name}: {name!r}"
        if stored.unpacked_shape != shape:
            raise ValueError(
                f"{subject} has shape {stored.unpacked_shape}, but {self.described_by} gives {shape}."
            )
        if not (stored.format or stored.dtype.is_floating_point):
            raise ValueError(
                f"{subject} is {stored.dtype}. Quantized weights are read only as GGUF's blocks."
            )
        return stored

    def check_all_taken(self) -> None:
        """A tensor left over belongs to a layer that the model does not have."""
        for name, stored in self.untaken.items():
            if not name.endswith("rotary_emb.inv_freq"):  # old checkpoints store what the config determines
                raise ValueError(
                    f"{stored.source.name} holds {name!r}, which {self.described_by} does not call for."
                )


def _unstacked(stored: StoredTensor) -> list[StoredTensor]:
    return [replace(each, shape=stored.shape[1:]) for each in stored.split(1)]


def frozen(values: Tensor) -> nn.Parameter:
    """Without `requires_grad`, or grad mode would save a float32 copy of every weight for backward."""
    return nn.Parameter(values, requires_grad=False)
