"""The word in which kernels report bad data, and the threads that must hear of it."""

from __future__ import annotations

from threading import Thread, current_thread
from weakref import WeakKeyDictionary

from .backend import Backend


class FaultWord:
    """Every read-back fetches it. The caller holds the device's lock.

    A bit does not say whose work set it. So it goes to the thread that finds it, and also to each thread with
    checks that no read has vouched for, which would otherwise take clamped values for results.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.buffer = backend.create_buffer(4)
        self._reads = 0
        self._reads_before_clearing = 0
        self._suspects = WeakKeyDictionary[Thread, int]()  # the count of reads before each one's last check
        self._unreported = WeakKeyDictionary[Thread, int]()

    def note_check(self) -> None:
        """This thread has asked for work that can set a bit."""
        self._suspects[current_thread()] = self._reads

    def note_read(self) -> int:
        """Numbers a read that follows all work so far."""
        self._reads += 1
        return self._reads

    def settle(self, read: int, bits: int) -> int:
        """Takes the bits that a read found, and gives those that this thread has to report."""
        if not bits:
            for thread in [each for each, reads_before in self._suspects.items() if reads_before < read]:
                del self._suspects[thread]
        elif read > self._reads_before_clearing:
            self._backend.write(self.buffer, 0, memoryview(bytes(4)))
            self._reads_before_clearing = self._reads
            self._unreported.update(dict.fromkeys(self._suspects, bits))
            self._suspects.clear()
        return bits | self._unreported.pop(current_thread(), 0)
