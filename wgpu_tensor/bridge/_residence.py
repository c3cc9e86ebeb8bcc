"""Caches device copies of PyTorch's CPU tensors, so that an unchanged tensor is uploaded only once.

A checksum of the bytes says whether a copy is current. PyTorch's version counter cannot: it misses writes
through `.data`, through NumPy and by fused optimizers, and inference tensors have none.
"""

from __future__ import annotations

import functools
import hashlib
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from .._aten.transfer import Region, upload_region
from .._executors.interface import Executor
from .._tensor import Tensor

_hash: Callable[[memoryview], Any]
try:
    from xxhash import xxh3_128 as _hash
except ImportError:  # the wheel alone has to be enough, if slower
    _hash = functools.partial(hashlib.sha1, usedforsecurity=False)

# Inputs and outputs may be passed again, but a dataset that is fed in slices must not fill the device.
_MOST_EVICTABLE_BYTES = 256 << 20
_LEAST_CHARGE_BYTES = 256 << 10  # what a small copy counts as, which bounds their number


class _Key(NamedTuple):
    executor: Executor
    dtype: torch.dtype
    start: int
    length: int

    def overlaps(self, other: _Key) -> bool:
        is_alike = (self.executor, self.dtype) == (other.executor, other.dtype)
        return is_alike and self.start < other.start + other.length and other.start < self.start + self.length


@dataclass(eq=False)
class _Copy:
    flat: Tensor
    checksum: bytes
    storage: weakref.ref[torch.UntypedStorage]
    key: _Key


_lock = threading.RLock()
_copies: weakref.WeakKeyDictionary[torch.UntypedStorage, dict[_Key, _Copy]] = weakref.WeakKeyDictionary()
# The copies that are not of weights, least recently used first, with the call that last used each.
_evictable: weakref.WeakKeyDictionary[_Copy, object] = weakref.WeakKeyDictionary()


class CacheAccess:
    """One call's access to the cache. What it has used is not evicted when it ends."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    def fetch(self, region: Region, is_weight: bool) -> Tensor:
        """The region's elements on the device, uploaded unless they are there."""
        checksum = _hash(region.memory()).digest()
        with _lock:
            copy = self._copy_of(region)
            if copy is None or copy.checksum != checksum:
                copy = self._store(region, upload_region(region, self._executor), checksum)
            self._touch(copy, is_weight)
            return copy.flat

    def keep(self, region: Region, flat: Tensor, downloaded: Region) -> None:
        """Keeps `flat` for a region that holds, or is about to hold, what was `downloaded` from it."""
        if (region.length, region.owner.dtype) == (downloaded.length, downloaded.owner.dtype):
            checksum = _hash(downloaded.memory()).digest()
            with _lock:
                self._touch(self._store(region, flat, checksum), is_weight=False)

    def end(self) -> None:
        """Evicts the copies that earlier calls left, as far as they exceed the budget."""
        with _lock:
            earlier = [copy for copy, user in _evictable.items() if user is not self]
            room = _MOST_EVICTABLE_BYTES
            for copy in reversed(earlier):
                room -= max(copy.flat.numel() * copy.flat.dtype.itemsize, _LEAST_CHARGE_BYTES)
                if room < 0 and (storage := copy.storage()) is not None:
                    del _copies[storage][copy.key], _evictable[copy]

    def _key(self, region: Region) -> _Key:
        return _Key(self._executor, region.owner.dtype, region.start, region.length)

    def _copy_of(self, region: Region) -> _Copy | None:
        return _copies.get(region.owner.untyped_storage(), {}).get(self._key(region))

    def _store(self, region: Region, flat: Tensor, checksum: bytes) -> _Copy:
        copy = self._copy_of(region)
        if copy is None:
            storage, key = region.owner.untyped_storage(), self._key(region)
            copy = _copies.setdefault(storage, {})[key] = _Copy(flat, checksum, weakref.ref(storage), key)
            _evictable[copy] = self
        copy.flat, copy.checksum = flat, checksum
        return copy

    def _touch(self, copy: _Copy, is_weight: bool) -> None:
        if _evictable.pop(copy, None) is None:
            return
        if not is_weight:
            _evictable[copy] = self
        elif (storage := copy.storage()) is not None:
            # Overlapping copies become evictable, or a buffer that is a growing slice would leave many.
            for other in _copies[storage].values():
                if other is not copy and other.key.overlaps(copy.key):
                    _evictable.setdefault(other, None)
