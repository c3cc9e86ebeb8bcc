"""Turns indices, or the next samples of a stream, into one batch. It runs wherever the dataset is read."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._ops.base.creation import tensor
from ..._tensor import Tensor
from .collate import default_collate
from .dataset import IterableDataset, Subset, TensorDataset, _samples_at
from .sampler import BatchSampler


@dataclass
class Fetcher:
    """The part of a DataLoader that each worker has a copy of."""

    dataset: Any
    collate_fn: Callable[[Any], Any]
    worker_init_fn: Callable[[int], None] | None
    is_batched: bool
    batch_size: int | None
    drop_last: bool

    @property
    def is_stream(self) -> bool:
        return isinstance(self.dataset, IterableDataset)

    def stream(self) -> Iterator[Any]:
        """One pass over an IterableDataset."""
        if self.batch_size is None:
            return map(self.collate_fn, self.dataset)
        return map(self.collate_fn, BatchSampler(self.dataset, self.batch_size, self.drop_last))

    def fetch(self, indices: Any) -> Any:
        """The batch at a list of indices, or without batching, the sample at one."""
        if not self.is_batched:
            return self.collate_fn(self.dataset[indices])
        gathered = _gathered(self.dataset, indices) if self.collate_fn is default_collate else None
        return gathered or self.collate_fn(_samples_at(self.dataset, indices))

    def only_gathers_on_gpu(self) -> bool:
        """Whether a batch is only a gather from GPU tensors, with no code of the user's to run."""
        dataset = self.dataset
        while _reads_like(dataset, Subset):
            dataset = dataset.dataset
        return (
            self.collate_fn is default_collate
            and self.worker_init_fn is None
            and _reads_like(dataset, TensorDataset)
            and any(each.is_cuda for each in dataset.tensors)
        )


def _gathered(dataset: Any, indices: Any) -> list[Tensor] | None:
    """A batch of a TensorDataset, in one gather per tensor rather than a view per sample. Otherwise None."""
    while _reads_like(dataset, Subset):
        dataset, indices = dataset.dataset, [dataset.indices[index] for index in indices]
    if not _reads_like(dataset, TensorDataset) or not all(
        isinstance(each, int | np.integer) for each in indices
    ):
        return None
    rows = np.array(indices, np.int64)
    if not rows.size or rows.min() < 0 or rows.max() >= min(map(len, dataset.tensors)):
        return None  # indexing sample by sample wraps these, or raises
    index = {device: tensor(rows, device=device) for device in {each.device for each in dataset.tensors}}
    return [each.index_select(0, index[each.device]) for each in dataset.tensors]


def _reads_like(dataset: Any, base: type) -> bool:
    """Whether `dataset` is a `base` whose class has not changed how samples are read."""
    readers = "__getitem__", "__getitems__"
    return all(getattr(type(dataset), name, None) is getattr(base, name, None) for name in readers)
