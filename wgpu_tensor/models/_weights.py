"""Hands a checkpoint's tensors to the layers that ask for them, so that none is made only to be replaced."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from .. import nn
from .._devices import executor_for
from .._graph.device import device
from ..formats._stored import StoredTensor

_ACTIVATION_BYTES = 4


@dataclass(frozen=True)
class Weights:
    """The tensors whose names start with `prefix`. `weights / "mlp"` goes one level down."""

    untaken: dict[str, StoredTensor]
    location: str
    device: device
    prefix: str = ""

    def __truediv__(self, name: str | int) -> Weights:
        return replace(self, prefix=f"{self.prefix}{name}.")

    def __contains__(self, name: str) -> bool:
        return self.prefix + name in self.untaken

    def vector(self, name: str, size: int) -> nn.Parameter:
        return self._load(self._take(name, (size,)))

    def matrix(self, name: str, rows: int, columns: int) -> list[nn.Parameter]:
        """Blocks of rows: one, unless the device cannot take the matrix whole."""
        # A block is cast to float32 as it is used. Only a cast that fits one binding is folded away.
        most_rows = max(executor_for(self.device).window_bytes // (columns * _ACTIVATION_BYTES), 1)
        even_rows = math.ceil(rows / math.ceil(rows / most_rows))
        return [self._load(block) for block in self._take(name, (rows, columns)).split(even_rows)]

    def _load(self, stored: StoredTensor) -> nn.Parameter:
        # Frozen, or a forward pass in grad mode would keep a float32 copy of every weight for backward.
        return nn.Parameter(stored.load(self.device), requires_grad=False)

    def _take(self, name: str, shape: tuple[int, ...]) -> StoredTensor:
        name = self.prefix + name
        stored = self.untaken.pop(name, None)
        if stored is None:
            raise ValueError(f"The weights in {self.location} lack {name!r}, which config.json calls for.")
        if stored.shape != shape:
            raise ValueError(
                f"{stored.source.name}: {name!r} has shape {stored.shape}, but config.json gives {shape}."
            )
        if not stored.dtype.is_floating_point:
            raise ValueError(
                f"{stored.source.name}: {name!r} is {stored.dtype}. Quantized weights are not supported."
            )
        return stored

    def check_all_taken(self) -> None:
        """A tensor left over belongs to a layer that the model does not have."""
        for name, stored in self.untaken.items():
            if not name.endswith("rotary_emb.inv_freq"):  # old checkpoints store what the config determines
                raise ValueError(f"{stored.source.name} holds {name!r}, which config.json does not call for.")
