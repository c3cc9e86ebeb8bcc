"""Sends a tensor from one rank to another. `src` and `dst` are ranks of the whole job, in any group."""

from __future__ import annotations

from datetime import timedelta
from typing import Any

from .._core import read, run_eagerly
from .._tensor import Tensor
from ._collectives import Work, check_tensor, store
from ._group import member_of
from ._process_group import ProcessGroup
from ._transport import DistError


class _Transfer(Work):
    def __init__(self, group: ProcessGroup, call: str, tensor: Tensor) -> None:
        check_tensor(call, tensor)
        run_eagerly("communicates with other processes")
        group._job.check_in_step(call)
        self._group, self._job, self._call = group, group._job, call

    def _check_peer(self, name: str, rank: int) -> None:
        if self._group._position_of(name, rank) == self._group.rank():
            raise ValueError(f"{name}={rank} is this process's own rank.")

    def wait(self, timeout: timedelta | None = None) -> bool:
        seconds = timeout.total_seconds() if timeout else self._group._timeout_seconds
        self._job.wait_until(self._is_over, self._call, seconds)
        self._finish()
        return True

    def is_completed(self) -> bool:
        self._job.take_messages()
        return self._is_over() and self.wait()

    def _is_over(self) -> bool:
        return self._job.transport.is_flushed()

    def _finish(self) -> None:
        pass


class _Sending(_Transfer):
    def __init__(self, group: ProcessGroup, tensor: Tensor, dst: int, tag: int) -> None:
        super().__init__(group, f"send(dst={dst}, tag={tag})", tensor)
        self._check_peer("dst", dst)
        self._job.take_messages()
        if dst in self._job.exited:
            raise self._job.error_for_exit(self._call, [dst])
        self._job.transport.post(dst, (group._channel, tag), (str(tensor.dtype), read(tensor).ravel()))


class _Receiving(_Transfer):
    def __init__(self, group: ProcessGroup, tensor: Tensor, src: int | None, tag: int) -> None:
        super().__init__(group, f"recv(src={src}, tag={tag})", tensor)
        if src is not None:
            self._check_peer("src", src)
        elif group.size() == 1:
            raise ValueError("recv needs a group with another rank in it.")
        sources = set(group._ranks) - {self._job.rank} if src is None else {src}
        self._tensor = tensor
        self.receipt = self._job.expect((group._channel, tag), sources)

    def _is_over(self) -> bool:
        return self._job.is_settled(self.receipt)

    def _finish(self) -> None:
        receipt, tensor = self.receipt, self._tensor
        if receipt.sender is None:
            raise self._job.error_for_exit(self._call, receipt.sources)
        if receipt.value is None:  # it is stored already
            return
        of, bits = receipt.value
        if (of, bits.size) != (str(tensor.dtype), tensor.numel()):
            raise DistError(
                f"Rank {self._job.rank} is in {self._call} with {tensor.numel()} elements of {tensor.dtype}, "
                f"but rank {receipt.sender} sent {bits.size} elements of {of}."
            )
        store(tensor, bits)
        receipt.value = None


def isend(tensor: Tensor, dst: int, group: Any = None, tag: int = 0) -> Work | None:
    """Starts to send the values that `tensor` has now to rank `dst`."""
    group = member_of(group)
    return None if group is None else _Sending(group, tensor, dst, tag)


def send(tensor: Tensor, dst: int, group: Any = None, tag: int = 0) -> None:
    """Sends `tensor` to rank `dst`. It may return before that rank has called `recv`."""
    if (group := member_of(group)) is not None:
        _Sending(group, tensor, dst, tag).wait()


def irecv(tensor: Tensor, src: int | None = None, group: Any = None, tag: int = 0) -> Work | None:
    """Starts a `recv`. `tensor` is filled once the result's `wait` or `is_completed` has returned True."""
    group = member_of(group)
    return None if group is None else _Receiving(group, tensor, src, tag)


def recv(tensor: Tensor, src: int | None = None, group: Any = None, tag: int = 0) -> int:
    """Fills `tensor` with the next one that `src`, or any rank, sent with `tag`. Returns the sender."""
    if (group := member_of(group)) is None:
        return -1
    receiving = _Receiving(group, tensor, src, tag)
    receiving.wait()
    assert receiving.receipt.sender is not None
    return receiving.receipt.sender
