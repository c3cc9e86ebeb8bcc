"""Reads a dataset in batches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

import numpy as np

from ..._ops.base.creation import tensor
from ..._ops.random.generator import Generator
from ..._tensor import Tensor
from .collate import default_collate, default_convert
from .dataset import IterableDataset, Subset, TensorDataset, _samples_at
from .sampler import BatchSampler, RandomSampler, SequentialSampler

__all__ = ["DataLoader", "default_collate", "default_convert", "get_worker_info"]

_Sample = TypeVar("_Sample", covariant=True)


def get_worker_info() -> None:
    """None, as in PyTorch's main process: there are no workers."""


class DataLoader(Generic[_Sample]):
    """Iterates over batches of `dataset`, which `collate_fn` makes from lists of samples.

    The order comes from `shuffle`, a `sampler` of indices, or a `batch_sampler` of lists of them.
    `batch_size=None` gives single samples. Everything runs in the calling thread, as with `num_workers=0`:
    the arguments about workers and pinning are accepted and have no effect.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        if num_workers < 0 or timeout < 0:
            raise ValueError(
                f"num_workers and timeout cannot be negative, but are {num_workers} and {timeout}"
            )
        is_stream = isinstance(dataset, IterableDataset)
        if is_stream and (shuffle or sampler is not None or batch_sampler is not None):
            raise ValueError(
                "An IterableDataset sets its own order: leave out shuffle, sampler and batch_sampler."
            )
        if shuffle and sampler is not None:
            raise ValueError("sampler and shuffle both set the order. Pass only one.")
        if batch_sampler is not None and (batch_size != 1 or shuffle or sampler is not None or drop_last):
            raise ValueError("With a batch_sampler, leave out batch_size, shuffle, sampler and drop_last.")
        if batch_size is None and drop_last:
            raise ValueError("drop_last needs a batch_size.")

        if sampler is None and not is_stream:
            sampler = RandomSampler(dataset, generator=generator) if shuffle else SequentialSampler(dataset)
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            # A stream is batched as it stands, having no indices.
            batch_sampler = BatchSampler(dataset if sampler is None else sampler, batch_size, drop_last)
        self.dataset: Any = dataset
        self.batch_size = batch_size
        self.sampler: Any = sampler
        self.batch_sampler: Any = batch_sampler
        self.drop_last = drop_last
        self.collate_fn = collate_fn or (default_convert if batch_sampler is None else default_collate)
        self.generator = generator
        self.num_workers = num_workers
        self.pin_memory = pin_memory
        self.timeout = timeout
        self.worker_init_fn = worker_init_fn
        self.multiprocessing_context = multiprocessing_context
        self.prefetch_factor = prefetch_factor
        self.persistent_workers = persistent_workers
        self.pin_memory_device = pin_memory_device
        self.in_order = in_order

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("dataset", "batch_size", "sampler", "batch_sampler", "drop_last") and name in vars(self):
            raise ValueError(f"{name} cannot be changed once the DataLoader is made. Make a new one.")
        super().__setattr__(name, value)

    def __len__(self) -> int:
        if self.batch_sampler is not None:
            return len(self.batch_sampler)
        return len(self.dataset if self.sampler is None else self.sampler)

    def __iter__(self) -> Iterator[Any]:
        if isinstance(self.dataset, IterableDataset):
            items = self.dataset if self.batch_sampler is None else self.batch_sampler
            return _Epoch(self, map(self.collate_fn, items))
        if self.batch_sampler is None:
            return _Epoch(self, (self.collate_fn(self.dataset[index]) for index in self.sampler))
        return _Epoch(self, map(self._batch, self.batch_sampler))

    def _batch(self, indices: Any) -> Any:
        indices = indices.tolist() if isinstance(indices, Tensor) else list(indices)
        gathered = _gathered(self.dataset, indices) if self.collate_fn is default_collate else None
        return gathered or self.collate_fn(_samples_at(self.dataset, indices))


class _Epoch(Iterator[Any]):
    """One pass over a loader. Unlike a generator it has a length, which progress bars ask for."""

    def __init__(self, loader: DataLoader[Any], batches: Iterator[Any]) -> None:
        self._loader = loader
        self._batches = batches

    def __next__(self) -> Any:
        return next(self._batches)

    def __len__(self) -> int:
        return len(self._loader)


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
