"""The frequencies of the rotary embedding, and the ways of scaling them to a longer context."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Frequencies: TypeAlias = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class RopeScaling:
    """What scaling does beyond giving one set of frequencies."""

    magnitude: float = 1.0  # of the cosines and sines
    original_context: int | None = None  # a longer sequence has other frequencies, by one of the next two
    long_frequencies: tuple[float, ...] | None = None  # longrope's
    dynamic_factor: float | None = None
    rereads: bool = False  # whether a sequence that passes the original context is read again

    def regime(self, length: int) -> int:
        """Equal for two lengths of a sequence if their frequencies are."""
        excess = max(length - self.original_context, 0) if self.original_context else 0
        return excess if self.dynamic_factor else min(excess, 1)


UNSCALED = RopeScaling()


def plain_frequencies(theta: float, channels: int) -> Frequencies:
    # In float32, as the models were trained: a position multiplies any difference.
    exponents = np.arange(0, channels, 2, dtype=np.float32) / channels
    return 1 / (theta ** exponents.astype(np.float64)).astype(np.float32)


def llama3_frequencies(
    plain: Frequencies, factor: float, context: int, low: float, high: float
) -> Frequencies:
    """Divides by `factor` below `low` rotations in the original `context`, and not at all above `high`."""
    rotations = plain * context / math.tau
    kept = np.clip((rotations - low) / (high - low), 0, 1)
    return plain * (kept + (1 - kept) / factor)


def yarn_frequencies(
    plain: Frequencies,
    theta: float,
    factor: float,
    context: int,
    low: float = 1,
    high: float = 32,
    rounds: bool = True,
) -> Frequencies:
    """As Llama 3's, but the ramp is linear in a pair's index."""
    pairs = len(plain)
    start, end = (pairs * math.log(context / (each * math.tau)) / math.log(theta) for each in (high, low))
    if rounds:
        start, end = math.floor(start), math.ceil(end)
    start, end = max(start, 0), min(end, 2 * pairs - 1)
    divided = np.clip((np.arange(pairs, dtype=np.float32) - start) / (end - start or 0.001), 0, 1)
    return plain / factor * divided + plain * (1 - divided)


def yarn_magnitude(factor: float, weight: float = 1.0) -> float:
    return 1 + 0.1 * weight * math.log(max(factor, 1))
