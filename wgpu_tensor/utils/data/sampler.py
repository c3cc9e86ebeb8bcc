"""Orders in which to read a dataset. Indices are drawn on the host, where a dataset needs them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import numpy as np

from ..._graph.dtypes import float64
from ..._ops.base.creation import tensor
from ..._ops.random.generator import Generator, randint
from ..._tensor import Tensor

# fmt: off
__all__ = [
    "BatchSampler", "RandomSampler", "Sampler", "SequentialSampler", "SubsetRandomSampler",
    "WeightedRandomSampler",
]
# fmt: on

_Index = TypeVar("_Index", covariant=True)


def _host_random(generator: Generator | None) -> np.random.Generator:
    """A NumPy stream seeded from ours, so that `manual_seed` and `set_rng_state` govern it."""
    return np.random.default_rng(randint(0, 1 << 24, (4,), generator=generator, device="cpu").tolist())


def _check_positive(name: str, value: Any) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or value <= 0:
        raise ValueError(f"{name} should be a positive integer, but got {name}={value!r}")


class Sampler(Generic[_Index]):
    """The base of all samplers. A subclass defines `__iter__`, and `__len__` if it can."""

    def __iter__(self) -> Iterator[_Index]:
        raise NotImplementedError(f"{type(self).__name__} does not define __iter__().")


class SequentialSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """`num_samples` indices at random, by default one for each item.

    Without `replacement`, no index comes again until all have come.
    """

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        if not isinstance(replacement, bool):
            raise TypeError(f"replacement should be True or False, not {replacement!r}")
        self.data_source = data_source
        self.replacement = replacement
        self._num_samples = num_samples
        self.generator = generator
        _check_positive("num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        """How many indices one pass gives; by default, as many as the dataset has."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        random, length, wanted = _host_random(self.generator), len(self.data_source), self.num_samples
        if wanted and not length:
            raise ValueError(f"Cannot draw {wanted} samples from an empty dataset.")
        # In rounds, since a huge `num_samples` is a common way to sample without end.
        while wanted > 0:
            drawn = (
                random.integers(length, size=min(wanted, 4096))
                if self.replacement
                else random.permutation(length)
            )
            yield from drawn[: min(wanted, len(drawn))].tolist()
            wanted -= len(drawn)

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """Each of `indices` once, in random order."""

    def __init__(self, indices: Sequence[int] | Tensor, generator: Generator | None = None) -> None:
        self.indices = indices
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        indices = self.indices.tolist() if isinstance(self.indices, Tensor) else self.indices
        for position in _host_random(self.generator).permutation(len(indices)).tolist():
            yield indices[position]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each drawn with a chance in proportion to its weight."""

    def __init__(
        self,
        weights: Sequence[float] | Tensor,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        _check_positive("num_samples", num_samples)
        if not isinstance(replacement, bool):
            raise ValueError(f"replacement should be True or False, not {replacement!r}")
        self.weights = tensor(
            weights.tolist() if isinstance(weights, Tensor) else weights, dtype=float64, device="cpu"
        )
        if self.weights.ndim != 1:
            raise ValueError(f"weights should have one dimension, but has shape {tuple(self.weights.shape)}")
        self.num_samples = num_samples
        self.replacement = replacement
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        weights = self.weights.numpy().astype(np.float64)
        if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
            raise RuntimeError("weights must be finite, not negative, and not all zero")
        if not self.replacement and self.num_samples > np.count_nonzero(weights):
            raise RuntimeError(
                f"Cannot draw {self.num_samples} samples without replacement: only "
                f"{np.count_nonzero(weights)} weights are above zero."
            )
        random = _host_random(self.generator)
        yield from random.choice(
            len(weights), self.num_samples, self.replacement, weights / weights.sum()
        ).tolist()

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """Another sampler's indices, in lists of `batch_size`. `drop_last` leaves out a shorter last one."""

    def __init__(self, sampler: Iterable[int], batch_size: int, drop_last: bool) -> None:
        _check_positive("batch_size", batch_size)
        if not isinstance(drop_last, bool):
            raise ValueError(f"drop_last should be True or False, not {drop_last!r}")
        self.sampler: Any = sampler
        self.batch_size = batch_size
        self.drop_last = drop_last

    def __iter__(self) -> Iterator[list[int]]:
        indices = iter(self.sampler.tolist() if isinstance(self.sampler, Tensor) else self.sampler)
        while len(batch := list(itertools.islice(indices, self.batch_size))) == self.batch_size:
            yield batch
        if batch and not self.drop_last:
            yield batch

    def __len__(self) -> int:
        whole, rest = divmod(len(self.sampler), self.batch_size)
        return whole + bool(rest and not self.drop_last)
