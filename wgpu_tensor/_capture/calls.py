"""One call's arguments, and the signature under which its recordings are kept."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager
from operator import is_
from typing import Any

from .._api.export import defining_module
from .._core.autograd.tape import history
from .._core.mode import MODE
from .._executors import registry
from .._graph import dtypes
from .._graph.device import ENTERED
from .._graph.layout import layout
from .._ops.indexing.determinism import are_deterministic_algorithms_enabled
from .._support import pytree
from .._tensor import Tensor
from .facts import value_key
from .mentions import Origin, origin_of
from .outlines import tensor_metadata
from .reasons import NotReplayable

_AUTOGRAD_ATTRIBUTES = {"_after_accumulate", "_base_seen", "_detached_edges", "_frozen_edge", "_grad"}


def settings() -> Hashable:
    """The library's own state that decides what an op does."""
    mode = MODE.get()
    devices = registry.executor_for(None), registry._current, ENTERED.get()
    return mode.grad_enabled, mode.autocast, devices, dtypes.default(), are_deterministic_algorithms_enabled()


def _autograd_flags(tensor: Tensor) -> tuple[Any, ...]:
    """A tensor's class, its visible autograd state, and whether it is read-only."""
    edge = history(tensor)
    if edge is None:
        return tensor._cell.frozen, type(tensor)
    entry = edge[0]
    hooks = len(entry.hooks or ()), len(tensor._after_accumulate or ())
    return tensor._cell.frozen, type(tensor), bool(entry.edges), hooks, bool(entry.retained)


class Call:
    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.args, self.kwargs = args, kwargs
        self.leaves, self._tree = pytree.flatten((args, kwargs))
        self.tensors = [each for each in self.leaves if isinstance(each, Tensor)]
        self._settings: Hashable = None

    def signature(
        self, varying: Collection[int], describe: Callable[[Tensor], Hashable] = tensor_metadata
    ) -> Hashable:
        """The key of this call's recordings. It leaves out the values of the floats at `varying`."""
        self._settings = self._settings or settings()
        first: dict[Any, int] = {}
        parts: list[Any] = [self._tree, self._settings]
        for at, each in enumerate(self.leaves):
            if not isinstance(each, Tensor):
                parts.append(float if at in varying else value_key(each) or id(each))
            elif each.layout is not layout.strided:
                raise NotReplayable("takes a sparse tensor")
            elif each._level is not None:
                raise NotReplayable("takes a tensor from a function transform")
            else:
                shared = [first.setdefault(part, at) for part in (id(each), each._cell, each._history)]
                parts.append(
                    (
                        describe(each),
                        _autograd_flags(each),
                        *shared,
                        id(each) if _has_attributes(each) else None,
                    )
                )
        return tuple(parts)

    @property
    def objects(self) -> list[tuple[str, Any]]:
        """The arguments that may have state of their own, which the survey starts from."""
        names = (
            _has_attributes(each) if isinstance(each, Tensor) else not value_key(each) for each in self.leaves
        )
        return [
            (type(each).__name__, each)
            for each, is_object in zip(self.leaves, names, strict=True)
            if is_object
        ]

    @property
    def containers(self) -> set[int]:
        """The ids of the lists and dicts that were passed."""
        return set(map(id, _mutable(self.args, self.kwargs)))

    def state(self) -> tuple[Any, ...]:
        """The containers, tensor metadata and settings. A call that changes these cannot be replayed."""
        leaves, tree = pytree.flatten((self.args, self.kwargs))
        handles = [
            (each._cell, each._history, tensor_metadata(each), _autograd_flags(each), _has_attributes(each))
            for each in self.tensors
        ]
        return tree, list(map(id, leaves)), handles, settings()

    @contextmanager
    def replacing(self, replacements: Mapping[int, Any]) -> Iterator[Call]:
        """This call with some leaves replaced, in copied containers. Changes to those are copied back."""
        if not replacements:
            yield self
            return
        other = Call(
            *pytree.unflatten([replacements.get(*each) for each in enumerate(self.leaves)], self._tree)
        )
        pairs = list(zip(_mutable(other.args, other.kwargs), _mutable(self.args, self.kwargs), strict=True))
        contents = [_contents(copy) for copy, _ in pairs]
        originals = {id(new): self.leaves[at] for at, new in replacements.items()}
        originals |= {id(copy): original for copy, original in pairs}
        try:
            yield other
        finally:
            for (copy, original), before in zip(pairs, contents, strict=True):
                after = _contents(copy)
                if len(after) != len(before) or not all(map(is_, after, before)):
                    original.clear()
                    if isinstance(copy, dict):
                        original.update({key: originals.get(id(each), each) for key, each in copy.items()})
                    else:
                        original.extend(originals.get(id(each), each) for each in copy)


def _has_attributes(tensor: Tensor) -> bool:
    is_users = origin_of(defining_module(type(tensor))) is Origin.USER
    return is_users or not vars(tensor).keys() <= _AUTOGRAD_ATTRIBUTES


def _contents(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def _mutable(args: Any, kwargs: dict[str, Any]) -> list[Any]:
    return [each for each in pytree.containers((*args, *kwargs.values())) if not isinstance(each, tuple)]
