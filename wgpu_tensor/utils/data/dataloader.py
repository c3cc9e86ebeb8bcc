"""Reads a dataset in batches."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

from ..._ops.random.generator import Generator, default_generator
from ..._tensor import Tensor
from ._fetching import Fetcher
from ._in_process import InProcessWorkers
from ._prefetching import Prefetcher, Workers
from ._worker import get_worker_info
from .collate import default_collate, default_convert
from .dataset import IterableDataset
from .sampler import BatchSampler, RandomSampler, SequentialSampler, _check_positive

__all__ = ["DataLoader", "default_collate", "default_convert", "get_worker_info"]

_Sample = TypeVar("_Sample", covariant=True)

_DEFAULT_PREFETCH_FACTOR = 2
_HAS_PROCESSES = sys.platform != "emscripten"


class DataLoader(Generic[_Sample]):
    """Iterates over batches of `dataset`, which `collate_fn` makes from lists of samples.

    The order comes from `shuffle`, a `sampler` of indices, or a `batch_sampler` of lists of them.
    `batch_size=None` gives single samples. With `num_workers`, that many processes each prepare up to
    `prefetch_factor` batches ahead, on the CPU; in a browser, they take turns in this one. `pin_memory` has
    no effect.
    """

    _persistent: Prefetcher | None = None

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
        if num_workers:
            prefetch_factor = _DEFAULT_PREFETCH_FACTOR if prefetch_factor is None else prefetch_factor
            _check_positive("prefetch_factor", prefetch_factor)
            if multiprocessing_context is not None and _HAS_PROCESSES:
                from ._processes import context_for

                context_for(multiprocessing_context)  # raises unless it is one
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

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_persistent"}

    def __iter__(self) -> Iterator[Any]:
        is_batched = self.batch_sampler is not None
        fetcher = Fetcher(
            self.dataset, self.collate_fn, self.worker_init_fn, is_batched, self.batch_size, self.drop_last
        )
        # Drawn even with no workers, so that their number does not change the shuffling.
        base_seed = (self.generator or default_generator)._next_key() % (1 << 62)
        if not self.num_workers or fetcher.only_gathers_on_gpu():
            return _Epoch(
                self, fetcher.stream() if fetcher.is_stream else map(fetcher.fetch, self._indices())
            )
        prefetcher = self._persistent
        if prefetcher is None or prefetcher.workers.is_closed:
            workers = self._start_workers(fetcher, base_seed)
            ahead = self.prefetch_factor or _DEFAULT_PREFETCH_FACTOR
            prefetcher = Prefetcher(workers, ahead, self.timeout, self.in_order, self.persistent_workers)
        if self.persistent_workers:
            self._persistent = prefetcher
        prefetcher.start_epoch(itertools.repeat(None) if fetcher.is_stream else self._indices())
        return _Epoch(self, prefetcher)

    def _indices(self) -> Iterator[Any]:
        if self.batch_sampler is None:
            return iter(self.sampler)
        return (each.tolist() if isinstance(each, Tensor) else list(each) for each in self.batch_sampler)

    def _start_workers(self, fetcher: Fetcher, base_seed: int) -> Workers:
        if _HAS_PROCESSES:
            from . import _processes

            if _processes.can_start_processes():
                context = _processes.context_for(self.multiprocessing_context)
                return _processes.WorkerProcesses(fetcher, self.num_workers, base_seed, context)
        return InProcessWorkers(fetcher, self.num_workers, base_seed)


class _Epoch(Iterator[Any]):
    """One pass over a loader. Unlike a generator it has a length, which progress bars ask for."""

    def __init__(self, loader: DataLoader[Any], batches: Iterator[Any]) -> None:
        self._loader = loader
        self._batches = batches

    def __next__(self) -> Any:
        return next(self._batches)

    def __len__(self) -> int:
        return len(self._loader)
