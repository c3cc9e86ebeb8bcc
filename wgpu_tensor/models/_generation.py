"""Runs requests to their end, and keeps a model's cache and compiled step from one reply to the next."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

from wgpu_tensor import nn

from .._capture.calls import settings
from .._core.mode import changed_mode
from ..nn.modules._hooks import has_hooks
from ._batch import Batch
from ._request import Request

if TYPE_CHECKING:
    from .llama import Llama

_PACKAGE = __name__.partition(".")[0]
_SCALARS = bool, int, float, str, type(None)

# A stream takes its model's batch out, and puts it back when it ends, with the state that it was made for.
_idle = weakref.WeakKeyDictionary[nn.Module, tuple[Hashable, Batch]]()


def is_plain(model: nn.Module) -> bool:
    """Whether calling it runs no code of a user's."""
    return not any(
        has_hooks(each) or "forward" in vars(each) or type(each).forward.__module__.split(".")[0] != _PACKAGE
        for each in model.modules()
    )


def _state_of(model: nn.Module) -> Hashable:
    """All that a plain model's results depend on, in a form that keeps nothing alive."""
    with changed_mode(grad_enabled=False):
        state: list[Hashable] = [settings()]
    for module in model.modules():
        state += [weakref.ref(module), *(each for each in vars(module).values() if type(each) in _SCALARS)]
        for tensor in (*module._parameters.values(), *module._buffers.values()):
            if tensor is not None:
                state += weakref.ref(tensor._cell), weakref.ref(tensor._cell.node), tensor._layout
    return tuple(state)


class TokenStream:
    """An iterator of token ids, both blocking and asynchronous. Each id costs one read-back."""

    def __init__(self, model: Llama, request: Request) -> None:
        self.request = request
        self._model = model
        self._batch: Batch | None = None
        self._state: Hashable = None

    def __iter__(self) -> TokenStream:
        return self

    def __next__(self) -> int:
        if self.request.is_done:
            raise StopIteration
        batch = self._batch or self._begin()
        while not batch.advance():
            pass
        return self._latest()

    def __aiter__(self) -> TokenStream:
        return self

    async def __anext__(self) -> int:
        if self.request.is_done:
            raise StopAsyncIteration
        batch = self._batch or self._begin()
        while not await batch.advance_async():
            if self.request.is_done:  # closed meanwhile
                raise StopAsyncIteration
        return self._latest()

    def _begin(self) -> Batch:
        self._state = _state_of(self._model) if is_plain(self._model) else None
        state, batch = _idle.pop(self._model, (None, None))
        if batch is None or state != self._state:
            batch = Batch(self._model, is_plain=self._state is not None)
        batch.add(self.request)
        self._batch = batch
        return batch

    def _latest(self) -> int:
        if self.request.is_done:
            self.close()
        if self.request.error is not None:
            raise self.request.error
        return self.request.tokens[-1]

    def close(self) -> None:
        """Ends the stream early. The next one can then use its cache."""
        batch, self._batch = self._batch, None
        if batch is not None:
            batch.remove(self.request)
            if self._state is not None:
                _idle[self._model] = self._state, batch
        self.request.is_done = True


def generate_batch(model: Llama, requests: Sequence[Request]) -> list[list[int]]:
    batch = Batch(model, is_plain(model), most_rows=len(requests), fewest_rows=len(requests))
    for request in requests:
        batch.add(request)
    while not batch.is_idle:
        for request in batch.advance():
            if request.error is not None:
                raise request.error
    return [each.tokens for each in requests]
