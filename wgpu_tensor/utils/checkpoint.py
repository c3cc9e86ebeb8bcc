"""Saves memory by running part of a model a second time, during `backward`.

The first run is recorded as usual, and then its tape entries give up their saved values. The first of them
that `backward` reaches runs the function again, and each takes the values of its counterpart. Since the
entries stay in place, hooks, captured parameters and higher derivatives need no special care.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from operator import attrgetter
from typing import Any, TypeAlias

from .._core import at_each_replay
from .._core.autograd.tape import Entry, PrimitiveEntry, history, snapshot
from .._core.mode import MODE, changed_mode
from .._ops.random.generator import get_rng_state, set_rng_state
from .._support import pytree
from .._tensor import Tensor

__all__ = ["CheckpointError", "checkpoint", "checkpoint_sequential"]

_Contexts: TypeAlias = tuple[AbstractContextManager[Any], AbstractContextManager[Any]]


class CheckpointError(RuntimeError):
    """The second run of a checkpointed function did not repeat the first."""


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    context_fn: Callable[[], _Contexts] | None = None,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """Returns `function(*args, **kwargs)`, keeping for `backward` only the arguments.

    The second run sees the same autocast setting and random numbers. `context_fn` returns a context
    manager for each run. Whatever `use_reentrant` says, this behaves as PyTorch does with False.
    """
    if determinism_check not in ("default", "none"):
        raise ValueError(f"determinism_check must be 'default' or 'none', not {determinism_check!r}")
    if debug:
        raise NotImplementedError("checkpoint(debug=True) is not supported.")
    first_context, second_context = context_fn() if context_fn else (nullcontext(), nullcontext())
    mode = MODE.get()
    if not mode.grad_enabled or mode.level is not None:
        with first_context:
            return function(*args, **kwargs)

    kept = _with_tensors(snapshot, (args, kwargs))
    same_draws = _random_state_from_here() if preserve_rng_state else nullcontext

    def run_again() -> list[PrimitiveEntry]:
        with changed_mode(grad_enabled=True, autocast=mode.autocast), same_draws(), second_context:
            # Copies, since snapshots cannot be written to.
            return _run_recorded(function, *_with_tensors(Tensor.clone, kept))[1]

    with first_context:
        result, entries = _run_recorded(function, args, kwargs)
    second_run = _SecondRun(run_again, _outline(entries))
    for position, entry in enumerate(entries):
        entry._saved = _Recomputed(second_run, position)  # type: ignore[assignment]
    return result


def checkpoint_sequential(
    functions: Any,
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
) -> Any:
    """Runs a list of functions, or a `Sequential`, in `segments` parts, checkpointing all but the last."""
    functions = list(functions)
    if not 1 <= segments <= len(functions):
        raise ValueError(f"segments must be from 1 to the {len(functions)} functions, not {segments}")

    def run(value: Any, start: int, stop: int | None) -> Any:
        for function in functions[start:stop]:
            value = function(value)
        return value

    length = len(functions) // segments
    last_start = length * (segments - 1)
    for start in range(0, last_start, length):
        input = checkpoint(run, input, start, start + length, preserve_rng_state=preserve_rng_state)
    return run(input, last_start, None)


class _SecondRun:
    def __init__(self, run: Callable[[], list[PrimitiveEntry]], outline: list[Any]) -> None:
        self._run = run
        self._outline = outline
        self._saved: dict[int, Any] = {}

    def take(self, position: int) -> dict[str, Any]:
        """Hands one entry's values over, so that they are freed as `backward` proceeds."""
        if position not in self._saved:
            entries = self._run()
            if _outline(entries) != self._outline:
                raise CheckpointError(
                    "A checkpointed function ran other operations, or other shapes, the second time. It must "
                    "not depend on state that changes between the forward and the backward pass."
                )
            self._saved = {index: entry._saved for index, entry in enumerate(entries)}
        return dict(self._saved.pop(position))


class _Recomputed(Mapping[str, Any]):
    """Stands in for the values that one entry saved."""

    def __init__(self, second_run: _SecondRun, position: int) -> None:
        self._second_run = second_run
        self._position = position
        self._values: dict[str, Any] | None = None

    def _loaded(self) -> dict[str, Any]:
        if self._values is None:
            self._values = self._second_run.take(self._position)
        return self._values

    def __getitem__(self, name: str) -> Any:
        return self._loaded()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._loaded())

    def __len__(self) -> int:
        return len(self._loaded())

    def __bool__(self) -> bool:
        return True


def _run_recorded(
    function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Any, list[PrimitiveEntry]]:
    """The result, and in order the new entries behind it that saved something."""
    start = Entry(()).sequence
    result = function(*args, **kwargs)
    unvisited = [history(leaf) for leaf in pytree.flatten(result)[0] if isinstance(leaf, Tensor)]
    reached: set[Entry] = set()
    while unvisited:
        edge = unvisited.pop()
        if edge is not None and edge[0].sequence > start and edge[0] not in reached:
            reached.add(edge[0])
            unvisited.extend(edge[0].edges)
    saving = [entry for entry in reached if isinstance(entry, PrimitiveEntry) and entry._saved]
    return result, sorted(saving, key=attrgetter("sequence"))


def _outline(entries: list[PrimitiveEntry]) -> list[Any]:
    return [(entry.name(), [spec and spec.shape for spec in entry._specs]) for entry in entries]


def _random_state_from_here() -> Callable[[], AbstractContextManager[None]]:
    """A context that goes back to the present random state, and then forward again."""
    states: dict[str, Tensor] = {}
    at_each_replay(lambda: states.update(first=get_rng_state()))

    def rewind() -> None:
        states["latest"] = get_rng_state()
        set_rng_state(states["first"])

    @contextmanager
    def same_draws() -> Iterator[None]:
        at_each_replay(rewind)
        try:
            yield
        finally:
            at_each_replay(lambda: set_rng_state(states["latest"]))

    return same_draws


def _with_tensors(change: Callable[[Tensor], Tensor], value: Any) -> Any:
    return pytree.mapped(lambda leaf: change(leaf) if isinstance(leaf, Tensor) else leaf, value)
