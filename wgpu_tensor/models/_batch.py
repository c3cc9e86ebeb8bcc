"""Decodes several requests with one step. They join and leave between steps, each in a row of the cache.

The host's lists of tokens are the truth. Whenever the rows change, it first reads all tokens that are under
way, and then makes the step's small inputs afresh. In between, a step feeds the next with no upload.
"""

from __future__ import annotations

import copy
import traceback
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import wgpu_tensor as torch
from wgpu_tensor import Tensor

from .._capture.compiled import Compiled
from .._core import start_read
from .._executors.interface import Reading
from .._executors.registry import executor_for
from ._request import Request
from ._sampling import Sampler, Sampling

if TYPE_CHECKING:
    from .llama import Llama

_PREFILL_TOKENS = 512  # at a time, which bounds the memory that a long prompt takes
_FEWEST_SLOTS = 256
_FEWEST_COPIED_TOKENS = 8  # fewer are read again as quickly
_SPARE_SLOTS = 256  # at most, for a reply that has yet to show its length


class _Inputs(NamedTuple):
    tokens: Tensor  # (B, 1)
    positions: Tensor  # (B, 1)
    sampler: Sampler


class _Unread(NamedTuple):
    reading: Reading
    requests: Sequence[Request | None]  # whose each token is


class Batch:
    """Has from `fewest_rows` to `most_rows`, as requests need them. The caller keeps the model alive.

    With `is_plain`, nothing but the model's weights may change, and no user's code runs within it.
    """

    def __init__(self, model: Llama, is_plain: bool, most_rows: int = 1, fewest_rows: int = 1) -> None:
        self._model = weakref.ref(model)  # so that a batch can be kept for as long as its model lives
        self._config, self._device = model._config, model.device
        self._executor = executor_for(self._device)
        self._is_plain = is_plain
        self._most_rows, self._fewest_rows = most_rows, fewest_rows
        # The GPU starts on the next token while the host waits for this one.
        self._most_unread = 2 if is_plain and self._executor.is_lazy else 1
        self._waiting = deque[Request]()
        self._scaling = self._config.rope_scaling
        # Which rotary frequencies each request's first keys were made with.
        self._regimes = weakref.WeakKeyDictionary[Request, int]()
        self._clear()

    def _clear(self) -> None:
        # A row keeps its last request when that is done, since the cache still has its tokens.
        self._rows: list[Request | None] = []
        self._generators: list[torch.Generator] = []
        self._cache: list[tuple[Tensor, Tensor]] = []
        self._slots = 0
        self._step: Compiled | None = None
        self._repeat: Callable[[], None] | None = None  # the step on `_inputs`. It keeps the weights alive.
        self._inputs: _Inputs | None = None
        self._steps_left = 0  # until the rows have to change
        self._unread = deque[_Unread]()

    @property
    def active(self) -> list[Request]:
        """The requests that have a row."""
        return [each for each in self._rows if each is not None and not each.is_done]

    @property
    def is_idle(self) -> bool:
        return not (self._waiting or self.active)

    def add(self, request: Request) -> None:
        self._waiting.append(request)
        if len(self.active) < self._most_rows:
            self._steps_left = 0

    def remove(self, request: Request) -> None:
        """Ends a request early."""
        if request in self._waiting:
            self._waiting.remove(request)
        elif not request.is_done:
            self._steps_left, self._repeat = 0, None
        request.is_done = True

    def advance(self) -> list[Request]:
        """Gives the requests that got one more token, or an error. There may be none."""
        try:
            failed = self._start_work()
            return failed or (self._accept(self._unread[0].reading.wait()) if self._unread else [])
        except BaseException:
            self._start_over()
            raise

    async def advance_async(self) -> list[Request]:
        """Requests may be added and removed while it waits."""
        try:
            failed = self._start_work()
            return failed or (
                self._accept(await self._unread[0].reading.wait_async()) if self._unread else []
            )
        except BaseException:
            self._start_over()
            raise

    def _start_over(self) -> None:
        """Nothing on the device is to be trusted, so the active requests will be read again."""
        self._waiting.extendleft(reversed([each for each in self.active if each not in self._waiting]))
        self._clear()

    def _accept(self, tokens: Any) -> list[Request]:
        served = []
        for request, token in zip(self._unread.popleft().requests, tokens.ravel().tolist(), strict=True):
            if request is not None and not request.is_done:
                request.accept(token)
                served.append(request)
                if request.is_done:
                    self._steps_left, self._repeat = 0, None
        return served

    def _start_work(self) -> list[Request]:
        """Gives the request that failed, if one did."""
        if not (self._steps_left or self._unread):
            self._requeue_outgrown()
            if self._waiting and len(self.active) < self._most_rows:
                return self._admit_next()
            if self.active:
                self._prepare_steps()
        while self._steps_left and len(self._unread) < self._most_unread:
            assert self._step is not None and self._inputs is not None
            with self._executor.one_submit():
                if self._repeat is None:
                    with torch.no_grad():
                        self._step(*self._inputs)
                        self._repeat = self._step.repeater(*self._inputs)
                else:
                    self._repeat()
                self._unread.append(_Unread(start_read(self._inputs.tokens), self._rows))
            self._steps_left -= 1
        if not self._steps_left:
            self._repeat = None
        return []

    def _steps_until_reread(self, request: Request) -> int | None:
        """None if its keys will stay good however long it gets."""
        original = self._scaling.original_context
        if not (original and self._scaling.rereads) or self._regimes[request]:
            return None
        return original + 1 - len(request.sequence)

    def _requeue_outgrown(self) -> None:
        """A sequence that passes the original context is read again, with the frequencies for long ones."""
        for request in self.active:
            if self._steps_until_reread(request) == 0:
                self._rows = [None if each is request else each for each in self._rows]
                self._waiting.appendleft(request)

    def _admit_next(self) -> list[Request]:
        request = self._waiting[0]
        try:
            with torch.no_grad():
                self._admit(request)
        except Exception as error:  # such as no memory for a long prompt, which need not end the others
            traceback.clear_frames(error.__traceback__)
            self.remove(request)
            request.error = error
            self._start_over()
            return [request]
        self._waiting.popleft()
        return []

    def _admit(self, request: Request) -> None:
        """Reads a prompt into the free row that has most of it already, and chooses its first token."""
        sequence = request.sequence
        prompt_length = len(sequence if self._scaling.rereads else request.prompt)
        self._regimes[request] = self._scaling.regime(prompt_length)
        shared = self._shared_lengths(request)
        free = [row for row, earlier in enumerate(self._rows) if earlier is None or earlier.is_done]
        row = self._make_room(request, max(free, key=shared.__getitem__, default=None))
        known = self._gather_prefix(request, row)
        request.cached_tokens = min(known, len(request.prompt))
        self._rows = [request if at == row else each for at, each in enumerate(self._rows)]
        if request.seed is not None:
            generator = self._generators[row].manual_seed(request.seed)
            generator._draws = len(request.tokens)  # one for each token

        model = self._model()
        assert model is not None
        for start in range(known, len(sequence), _PREFILL_TOKENS):
            end = min(start + _PREFILL_TOKENS, len(sequence))
            filled = [
                (keys[row : row + 1, :, :end], values[row : row + 1, :, :end]) for keys, values in self._cache
            ]
            hidden = model.model(
                self._tensor([sequence[start:end]]), self._tensor([range(start, end)]), filled, prompt_length
            )
        token = self._sampler([row]).choose(model._logits(hidden[:, -1:]))
        del hidden, filled
        self._unread.append(_Unread(start_read(token), [request]))

    def _shared_lengths(self, request: Request) -> list[int]:
        """For each row, how many of the request's first tokens it has the keys and values of."""
        may_share, start = request.reuses_cache and self._is_plain, request.sequence[:-1]
        return [
            _shared_length(start, _cached(other))
            if may_share and other and self._regimes[other] == self._regimes[request]
            else 0
            for other in self._rows
        ]

    def _gather_prefix(self, request: Request, row: int) -> int:
        """Copies into `row` what another has more of, such as a system message. Gives its length then."""
        shared = self._shared_lengths(request)
        known, most = shared[row], max(shared)
        if most - known < _FEWEST_COPIED_TOKENS:
            return known
        donor = shared.index(most)
        for layer in self._cache:
            for stored in layer:
                stored[row, :, known:most] = stored[donor, :, known:most]
        return most

    def _prepare_steps(self) -> None:
        self._make_room()
        active = self.active
        # A free row goes through the motions too, in the slots after those that it keeps.
        left = min(each.most_tokens - len(each.tokens) for each in active)
        left = min(left, *(self._steps_until_reread(each) or left for each in active))
        self._steps_left = min(left, self._slots - max(len(_cached(each)) for each in active))
        self._rows = [
            each if len(_cached(each)) + self._steps_left <= self._slots else None for each in self._rows
        ]
        tokens = [each.sequence[-1:] if each else [0] for each in self._rows]
        positions = [[len(_cached(each))] for each in self._rows]
        sampler = self._sampler(range(len(self._rows)))
        self._repeat = None
        self._inputs = _Inputs(self._tensor(tokens), self._tensor(positions), sampler)

    def _make_room(self, newcomer: Request | None = None, free_row: int | None = None) -> int:
        """Sizes the cache for the active requests and the newcomer. Gives the newcomer's row."""
        requests = self.active + ([newcomer] if newcomer else [])
        count = len(self.active) + len(self._waiting)
        rows = min(max(1 << (count - 1).bit_length(), self._fewest_rows), self._most_rows)
        needed = max(len(each.sequence) for each in requests)
        wanted = _rounded_slots(
            max(
                len(each.sequence) + min(each.most_tokens - len(each.tokens), _SPARE_SLOTS)
                for each in requests
            )
        )
        slots = self._slots if (wanted if newcomer else needed) <= self._slots <= 2 * wanted else wanted
        if (rows, slots) == (len(self._rows), self._slots):
            return free_row or 0
        kept = [row for row, each in enumerate(self._rows) if each is not None and not each.is_done]
        place = len(kept)
        self._resize(rows, slots, kept if free_row is None else [*kept, free_row])
        return place

    def _resize(self, rows: int, slots: int, kept: Sequence[int]) -> None:
        """The `kept` rows come first in the new cache."""
        model = self._model()
        assert model is not None
        self._step = None
        old, common = self._cache, min(slots, self._slots)
        self._cache = model._empty_cache(rows, slots)
        for layer in self._cache if kept else ():
            for new, stored in zip(layer, old.pop(0), strict=True):
                new[: len(kept), :, :common] = stored[kept, :, :common]
        added = range(rows - len(kept))
        self._rows = [self._rows[row] for row in kept] + [None for _ in added]
        self._generators = [copy.copy(self._generators[row]) for row in kept]
        self._generators += [torch.Generator(self._device) for _ in added]
        self._slots = slots
        step = partial(_step, self._model if self._is_plain else partial(_itself, model), self._cache)
        self._step = Compiled(step, self._executor, is_pure=self._is_plain)

    def _sampler(self, rows: Sequence[int]) -> Sampler:
        active = self.active
        requests = [self._rows[row] if self._rows[row] in active else None for row in rows]
        return Sampler.of(
            [each.sampling if each else Sampling() for each in requests],
            [
                None if each and each.seed is None else self._generators[row]
                for row, each in zip(rows, requests, strict=True)
            ],
            [each.sequence if each else [] for each in requests],
            self._config.vocab_size,
            self._device,
        )

    def _tensor(self, rows: Sequence[Sequence[int]]) -> Tensor:
        return torch.tensor(list(map(list, rows)), device=self._device)


def _itself(model: Llama) -> Llama:
    return model


def _step(get_model: Any, cache: Any, tokens: Tensor, positions: Tensor, sampler: Sampler) -> None:
    model = get_model()
    tokens.copy_(sampler.choose(model._logits(model.model(tokens.clone(), positions.clone(), cache))))
    positions += 1


def _cached(request: Request | None) -> list[int]:
    """The tokens whose keys and values are in its row."""
    return request.sequence[:-1] if request else []


def _shared_length(first: list[int], second: list[int]) -> int:
    differences = (at for at, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return next(differences, min(len(first), len(second)))


def _rounded_slots(count: int) -> int:
    """Up by less than a quarter, or `_FEWEST_SLOTS`, so that replies of similar lengths share a plan."""
    step = max(1 << count.bit_length() >> 3, _FEWEST_SLOTS)
    return -(-count // step) * step
