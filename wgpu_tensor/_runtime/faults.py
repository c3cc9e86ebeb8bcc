"""The word in which kernels report bad data, and the threads that must raise it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from threading import Thread, current_thread
from typing import NamedTuple
from weakref import WeakKeyDictionary

from .backend import Backend
from .call_sites import MOST_SITES

# See shaders/lib/checks.wgsl.
_SITE_SHIFT = 4
_GATE_SHIFT = 20
_LAST_GATE_NUMBER = (1 << 32 - _GATE_SHIFT) - 1
_GATES_KEPT = 512


def site_of(word: int) -> int:
    return (word >> _SITE_SHIFT) % MOST_SITES


class _Gate(NamedTuple):
    """The kernel by which an optimizer's step finds out whether to go ahead."""

    number: int
    reads_before: int
    undos: Sequence[Callable[[], None]]  # for what the step changed on the host


class FaultWord:
    """Every read-back fetches it. The caller holds the device's lock.

    It does not say which thread's work set it. So it goes to the one that finds it, and also to each with
    checks that no read has confirmed, which would otherwise take clamped values for results.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.buffer = backend.create_buffer(4)
        self._reads = 0
        self._reads_before_clearing = 0
        self._suspects = WeakKeyDictionary[Thread, int]()  # the count of reads before each one's last check
        self._unreported = WeakKeyDictionary[Thread, int]()
        self._reads_before_last_check = -1
        self._last_settled = 0
        self._gates = deque[_Gate](maxlen=_GATES_KEPT)  # those whose outcome is not yet read
        self._gate_number = 0

    def note_check(self) -> None:
        """This thread has asked for work that can set a bit."""
        self._suspects[current_thread()] = self._reads_before_last_check = self._reads

    def may_be_set(self) -> bool:
        return self._reads_before_last_check >= self._last_settled

    def note_gate(self, undos: Sequence[Callable[[], None]]) -> int:
        """Numbers a gate. If a read shows that it blocked its step, `undos` are called."""
        self._gate_number = self._gate_number % _LAST_GATE_NUMBER + 1
        self._gates.append(_Gate(self._gate_number, self._reads, undos))
        return self._gate_number

    def undo_gates(self, count: int) -> None:
        """Says that the latest gates let nothing through."""
        for _ in range(min(count, len(self._gates))):
            for undo in reversed(self._gates.pop().undos):
                undo()

    def _count_shut_gates(self, read: int, first_shut: int) -> int:
        if not first_shut:
            return sum(gate.reads_before >= read for gate in self._gates)
        numbers = [gate.number for gate in self._gates]
        return len(numbers) - (numbers.index(first_shut) if first_shut in numbers else 0)

    def note_read(self) -> int:
        """Numbers a read that follows all work so far."""
        self._reads += 1
        return self._reads

    def settle(self, read: int, bits: int) -> int:
        """Takes the bits that a read found, and gives those that this thread has to report."""
        self._last_settled = max(self._last_settled, read)
        if not bits:
            while self._gates and self._gates[0].reads_before < read:
                self._gates.popleft()
            for thread in [each for each, reads_before in self._suspects.items() if reads_before < read]:
                del self._suspects[thread]
        elif read > self._reads_before_clearing:
            self._backend.write(self.buffer, 0, memoryview(bytes(4)))
            self._reads_before_clearing = self._reads
            self._unreported.update(dict.fromkeys(self._suspects, bits))
            self._suspects.clear()
            self.undo_gates(self._count_shut_gates(read, bits >> _GATE_SHIFT))
            self._gates.clear()
        return self._unreported.pop(current_thread(), 0) or bits
