"""Gives each process of a job its own share of a dataset."""

from __future__ import annotations

from collections.abc import Iterator, Sized

import numpy as np

from ... import distributed
from .sampler import Sampler

__all__ = ["DistributedSampler"]


class DistributedSampler(Sampler[int]):
    """Every `num_replicas`-th index, from the `rank`-th. Both default to those of the process group.

    The shares are made equal by repeating the first indices or, with `drop_last`, by leaving out the last.
    The shuffled order depends only on `seed` and the epoch, so call `set_epoch` before each one.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        self.num_replicas = distributed.get_world_size() if num_replicas is None else num_replicas
        self.rank = distributed.get_rank() if rank is None else rank
        if not 0 <= self.rank < self.num_replicas:
            raise ValueError(f"rank must be from 0 to {self.num_replicas - 1}, not {self.rank}")
        self.dataset = dataset
        self.shuffle = shuffle
        self.seed = seed
        self.drop_last = drop_last
        self.epoch = 0
        whole, left_over = divmod(len(dataset), self.num_replicas)
        self.num_samples = whole + (left_over > 0 and not drop_last)
        self.total_size = self.num_samples * self.num_replicas

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next shuffle. Call it with the same number on every rank, before each epoch."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[int]:
        order = np.arange(len(self.dataset))
        if self.shuffle:
            # Machines may have different releases of NumPy, and only RandomState's stream is frozen.
            np.random.RandomState((self.seed + self.epoch) % 2**32).shuffle(order)
        return iter(np.resize(order, self.total_size)[self.rank :: self.num_replicas].tolist())

    def __len__(self) -> int:
        return self.num_samples
