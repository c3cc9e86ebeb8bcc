"""`compile`: decides, call by call, whether to trace a function, replay it, or just run it."""

from __future__ import annotations

import functools
import warnings
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from types import CellType, MethodType
from typing import Any, TypedDict, TypeVar, Unpack, overload

from . import _pytree, _trace
from ._compiler.executor import GpuExecutor
from ._devices import executor_for
from ._graph.executor import Executor
from ._mode import MODE, changed_mode
from ._replay import NotReplayable, Recording, outline
from ._stand_ins import Usage, is_part, stand_in, unplaced_outline
from ._tensor import Tensor
from .nn.modules.module import Module

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Known = TypeVar("_Known")

_MOST_SIGNATURES = 32
_GRAPHS_KEPT = 4  # one signature may alternate among a few, as when gradients accumulate over two calls
_MOST_MISMATCHES = 12


@dataclass
class _History:
    """What the calls with one signature have done."""

    confirmed: deque[Recording] = field(default_factory=lambda: deque(maxlen=_GRAPHS_KEPT))
    latest: dict[Hashable, Recording] = field(default_factory=dict)  # by the gradients that it found
    mismatches: int = 0
    leaks: int = 0
    is_eager: bool = False


def _conduct(leaf: Tensor) -> tuple[bool, ...]:
    """Whether it refuses writes, takes a gradient, and has hooks before and after that is accumulated."""
    edge = leaf._history
    return leaf._cell.frozen, leaf.requires_grad, bool(edge and edge[0].hooks), bool(leaf._after_accumulate)


def _signature(context: Hashable, leaves: Sequence[Any], describe: Callable[[Tensor], Hashable]) -> Hashable:
    first_place: dict[Any, int] = {}
    parts: list[Any] = [context]
    for at, each in enumerate(leaves):
        if not isinstance(each, Tensor):
            parts.append((type(each), repr(each) if type(each) is float else each))
        elif each._level is None and each.is_leaf:
            parts.append((describe(each), _conduct(each), first_place.setdefault(each._cell, at)))
        else:
            raise NotReplayable("takes a tensor that has a history")
    return tuple(parts)


def _look_up(known: dict[Hashable, _Known], signature: Hashable) -> _Known | None:
    try:
        return known.get(signature)
    except TypeError as error:
        raise NotReplayable(f"takes an argument that cannot be compared ({error})") from None


def _contents(variable: CellType) -> Any:
    return None if variable == CellType() else variable.cell_contents


class _Compiled:
    def __init__(self, function: Callable[..., Any], executor: Executor | None = None) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._executor = executor  # for calls that pass no tensor
        self._histories: dict[Hashable, _History] = {}
        self._usages: dict[Hashable, Usage] = {}  # by signature, less the offsets
        self._named: list[tuple[Any, ...]] = []
        self._has_warned = False

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        mode = MODE.get()
        leaves, tree = _pytree.flatten((args, kwargs))
        devices = (each._executor for each in leaves if isinstance(each, Tensor))
        executor = next(devices, None) or self._executor or executor_for(None)
        if mode.trace is not None or mode.level is not None or not isinstance(executor, GpuExecutor):
            return self._function(*args, **kwargs)

        self._notice_rebound_names()
        context, kind, parts = (tree, mode.grad_enabled, mode.autocast), None, {}
        try:
            if any(map(is_part, leaves)):
                kind = _signature(context, leaves, unplaced_outline)
                usage = _look_up(self._usages, kind)
                if usage and usage.rebindings == _trace.rebindings:
                    kind, parts = None, usage.replaceable(leaves)
                    leaves = [stand_in(each) if at in parts else each for at, each in enumerate(leaves)]
            signature = _signature(context, leaves, outline)
            history = self._history_for(signature)
        except NotReplayable as reason:
            history = _History()
            self._give_up(history, str(reason), stacklevel=3)
        if history.is_eager:
            return self._function(*args, **kwargs)
        tensors = [each for each in leaves if isinstance(each, Tensor)]
        for recording in tuple(history.confirmed):  # other threads may add to it
            if recording.rebindings == _trace.rebindings and (replayed := recording.replay(tensors)):
                history.mismatches = 0
                return replayed[0]
        copied = {at: leaves[at]._cell.node for at in parts}
        try:
            result, usage = self._trace(history, executor, leaves, tree)
        finally:
            for at, node in copied.items():
                if leaves[at]._cell.node is not node:  # this call did write, after all
                    parts[at].copy_(leaves[at])
        if kind and usage and (kind in self._usages or len(self._usages) < _MOST_SIGNATURES):
            self._usages[kind] = usage
            if usage.replaceable(leaves):  # so this offset will not come again
                self._histories.pop(signature, None)
        return result

    def _history_for(self, signature: Hashable) -> _History:
        history = _look_up(self._histories, signature)
        if history is None and len(self._histories) >= _MOST_SIGNATURES:
            raise NotReplayable(f"was called with more than {_MOST_SIGNATURES} shapes or Python values")
        return history or self._histories.setdefault(signature, _History())

    def _notice_rebound_names(self) -> None:
        """Traces again if a global or closure variable of the function now names another tensor or shape."""
        code = getattr(self._function, "__code__", None)
        if code is None:
            return
        function: Any = self._function
        values = [*map(function.__globals__.get, code.co_names), *map(_contents, function.__closure__ or ())]
        named = [(weakref.ref(each._cell), outline(each)) for each in values if isinstance(each, Tensor)]
        if named != self._named:
            self._named = named
            self._usages.clear()
            for history in tuple(self._histories.values()):
                history.confirmed.clear()

    def _trace(
        self, history: _History, executor: GpuExecutor, leaves: list[Any], tree: _pytree.Tree
    ) -> tuple[Any, Usage | None]:
        args, kwargs = _pytree.unflatten(leaves, tree)
        executor.flush()
        tensors = [each for each in leaves if isinstance(each, Tensor)]
        trace, rebindings = _trace.Trace(executor, (each._cell for each in tensors)), _trace.rebindings
        try:
            with changed_mode(trace=trace):
                result = self._function(*args, **kwargs)
            written = weakref.WeakSet(trace.first_values)
            try:
                if trace.abandoned:
                    raise NotReplayable(trace.abandoned)
                recording = Recording(trace, tensors, result)
            except NotReplayable as reason:
                self._give_up(history, str(reason))
                return result, None
        finally:
            trace.release()
        executor.flush(repeats=True)

        rebound = [tensor for each in trace.rebound if (tensor := each()) is not None]
        self._judge(history, recording, recording.leaks or rebindings != _trace.rebindings or bool(rebound))
        places = [at for at, each in enumerate(leaves) if isinstance(each, Tensor)]
        only_read = frozenset(
            at
            for index, (at, each) in enumerate(zip(places, tensors, strict=True))
            if recording.only_reads(index)
            and each._cell not in trace.addressed
            and not any(each is other for other in rebound)
        )
        return result, Usage(only_read, written, _trace.rebindings)

    def _judge(self, history: _History, recording: Recording, leaks: bool) -> None:
        history.leaks = history.leaks + 1 if leaks else 0  # a first call may well set things up
        history.mismatches += 1
        if history.leaks > 2:
            self._give_up(history, "keeps new tensors, or rebinds old ones, outside its result")
        elif history.mismatches > _MOST_MISMATCHES:
            self._give_up(history, "does something different on each call")
        elif not leaks:
            found = recording.found_grads()
            earlier = history.latest.get(found)
            if earlier is not None and recording.confirms(earlier):
                history.confirmed.appendleft(recording)
                history.mismatches = 0
            history.latest[found] = recording

    def _give_up(self, history: _History, reason: str, stacklevel: int = 4) -> None:
        history.is_eager = True
        history.confirmed.clear()
        history.latest.clear()
        if not self._has_warned:
            self._has_warned = True
            name = getattr(self._function, "__name__", type(self._function).__name__)
            warnings.warn(
                f"compile: {name} runs eagerly, because it {reason}.", RuntimeWarning, stacklevel=stacklevel
            )


def replayed_if_possible(function: _Function, executor: Executor) -> _Function:
    """`compile` with no warning, for functions that the user did not write and cannot change."""
    compiled: Any = _Compiled(function, executor)
    compiled._has_warned = True
    return compiled


class _CompiledModule(Module):
    def __init__(self, module: Module) -> None:
        super().__init__()
        self._orig_mod = module  # PyTorch's name, which scripts strip from checkpoint keys
        self.training = module.training
        self._compiled = _Compiled(module)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._compiled(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            return getattr(super().__getattr__("_orig_mod"), name)


class _Hints(TypedDict, total=False):
    fullgraph: bool
    dynamic: bool | None
    backend: Any
    mode: str | None
    options: dict[str, Any] | None


@overload
def compile(model: _Function, *, disable: bool = False, **hints: Unpack[_Hints]) -> _Function: ...
@overload
def compile(
    model: None = None, *, disable: bool = False, **hints: Unpack[_Hints]
) -> Callable[[_Function], _Function]: ...
def compile(
    model: Any = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: Any = None,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    disable: bool = False,
) -> Any:
    """Gives the same results as `model`, but replays its kernels without running its Python.

    Calls run as usual until two in a row with the same shapes and Python arguments record the same graph.
    Tensors that the function captures are read afresh at each replay, but other captured values are frozen.
    PyTorch's `mode`, `backend`, `fullgraph`, `dynamic` and `options` are accepted, and change nothing.
    """
    if model is None:
        return functools.partial(compile, disable=disable)
    if disable:
        return model
    return _CompiledModule(model) if isinstance(model, Module) else _Compiled(model)
