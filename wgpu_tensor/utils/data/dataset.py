"""Collections of samples, and ways to join and split them."""

from __future__ import annotations

import itertools
import math
import warnings
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from ..._ops.random.generator import Generator
from ..._tensor import Tensor
from .sampler import _host_random

# fmt: off
__all__ = [
    "ChainDataset", "ConcatDataset", "Dataset", "IterableDataset", "StackDataset", "Subset", "TensorDataset",
    "random_split",
]
# fmt: on

_Sample = TypeVar("_Sample", covariant=True)


class Dataset(Generic[_Sample]):
    """Samples by index. A subclass defines `__getitem__` and `__len__`.

    It may also define `__getitems__(indices)`, which returns a batch's samples in a list.
    """

    def __getitem__(self, index: Any) -> _Sample:
        raise NotImplementedError(f"{type(self).__name__} does not define __getitem__().")

    def __add__(self, other: Any) -> Dataset[_Sample]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[_Sample], Iterable[_Sample]):
    """A stream of samples. A subclass defines `__iter__`."""

    def __add__(self, other: Any) -> Dataset[_Sample]:
        return ChainDataset([self, other])


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Sample `i` is the tuple of each tensor's row `i`. A DataLoader gathers a batch's rows on the device."""

    def __init__(self, *tensors: Tensor) -> None:
        for each in tensors:
            if not isinstance(each, Tensor):
                raise TypeError(f"TensorDataset takes tensors, not {type(each).__name__}")
        lengths = [each.size(0) for each in tensors]
        if len(set(lengths)) > 1:
            raise AssertionError(f"Size mismatch between tensors: they have {lengths} rows")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple(each[index] for each in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class StackDataset(Dataset[Any]):
    """Sample `i` holds each dataset's sample `i`: in a tuple, or in a dict if they are given by name."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if bool(args) == bool(kwargs):
            raise ValueError("StackDataset takes datasets either by position or by name")
        lengths = [len(each) for each in args or kwargs.values()]
        if len(set(lengths)) > 1:
            raise ValueError(f"Size mismatch between datasets: they have {lengths} samples")
        self.datasets = args or kwargs
        self._length = lengths[0]

    def __getitem__(self, index: Any) -> Any:
        if isinstance(self.datasets, dict):
            return {name: each[index] for name, each in self.datasets.items()}
        return tuple(each[index] for each in self.datasets)

    def __len__(self) -> int:
        return self._length


class ConcatDataset(Dataset[_Sample]):
    """Several datasets, end to end."""

    def __init__(self, datasets: Iterable[Dataset[_Sample]]) -> None:
        self.datasets: list[Any] = list(datasets)
        if not self.datasets:
            raise AssertionError("ConcatDataset needs at least one dataset")
        if any(isinstance(each, IterableDataset) for each in self.datasets):
            raise AssertionError("ConcatDataset cannot index an IterableDataset. Use ChainDataset.")
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, idx: int) -> _Sample:
        position = idx + len(self) if idx < 0 else idx
        if not 0 <= position < len(self):
            raise (ValueError if idx < 0 else IndexError)(
                f"index {idx} is out of range for {len(self)} samples"
            )
        which = bisect_right(self.cumulative_sizes, position)
        return self.datasets[which][position - (self.cumulative_sizes[which - 1] if which else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset[_Sample]):
    """Several streams, one after another."""

    def __init__(self, datasets: Iterable[Dataset[_Sample]]) -> None:
        self.datasets: Iterable[Any] = datasets

    def __iter__(self) -> Iterator[_Sample]:
        for each in self.datasets:
            if not isinstance(each, IterableDataset):
                raise AssertionError(f"ChainDataset takes IterableDatasets, not {type(each).__name__}")
            yield from each

    def __len__(self) -> int:
        return sum(map(len, self.datasets))


class Subset(Dataset[_Sample]):
    """The samples of `dataset` at `indices`. A tensor of indices is read once, into a list."""

    def __init__(self, dataset: Dataset[_Sample], indices: Sequence[int] | Tensor) -> None:
        self.dataset = dataset
        self.indices: Sequence[int] = indices.tolist() if isinstance(indices, Tensor) else indices

    def __getitem__(self, idx: Any) -> _Sample:
        return self.dataset[
            [self.indices[each] for each in idx] if isinstance(idx, list) else self.indices[idx]
        ]

    def __getitems__(self, indices: list[int]) -> list[_Sample]:
        if type(self).__getitem__ is not Subset.__getitem__:
            return [self[index] for index in indices]
        return _samples_at(self.dataset, [self.indices[index] for index in indices])

    def __len__(self) -> int:
        return len(self.indices)


def _samples_at(dataset: Any, indices: Any) -> list[Any]:
    fetch = getattr(dataset, "__getitems__", None)
    return fetch(indices) if fetch else [dataset[index] for index in indices]


def random_split(
    dataset: Any, lengths: Sequence[float], generator: Generator | None = None
) -> list[Subset[Any]]:
    """Deals a dataset at random into subsets. `lengths` are counts, or fractions that add up to 1.

    What is left from rounding fractions down goes to the first subsets, one sample each.
    """
    total = len(dataset)
    if any(length < 0 for length in lengths):
        raise ValueError(f"lengths cannot be negative: {list(lengths)}")
    are_fractions = math.isclose(sum(lengths), 1)
    counts = [int(length * total if are_fractions else length) for length in lengths]
    if are_fractions:
        for extra in range(total - sum(counts)):
            counts[extra % len(counts)] += 1
        if 0 in counts:
            warnings.warn(f"Split {counts.index(0)} of random_split is empty.", UserWarning, stacklevel=2)
    elif sum(counts) != total or counts != list(lengths):
        raise ValueError(f"lengths must add up to the dataset's {total} samples, or to 1: {list(lengths)}")
    order = _host_random(generator).permutation(total).tolist()
    bounds = itertools.pairwise(itertools.accumulate(counts, initial=0))
    return [Subset(dataset, order[start:stop]) for start, stop in bounds]
