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
from ._tensor import Tensor
from .nn.modules.module import Module

_Function = TypeVar("_Function", bound=Callable[..., Any])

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


def _is_part(value: Any) -> bool:
    return isinstance(value, Tensor) and value.numel() != value._cell.node.size and not value.requires_grad


def _conduct(leaf: Tensor) -> tuple[bool, ...]:
    """Whether it refuses writes, takes a gradient, and has hooks before and after that is accumulated."""
    edge = leaf._history
    return leaf._cell.frozen, leaf.requires_grad, bool(edge and edge[0].hooks), bool(leaf._after_accumulate)


def _contents(variable: CellType) -> Any:
    return None if variable == CellType() else variable.cell_contents


class _Compiled:
    def __init__(self, function: Callable[..., Any], executor: Executor | None = None) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._executor = executor  # for calls that pass no tensor
        self._histories: dict[Hashable, _History] = {}
        self._read_only: set[int] = set()  # the leaves of the arguments that no traced call has written
        self._written: set[int] = set()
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

        # Each slice of a dataset has its own offset. Copies of them all share one signature.
        parts = {at: each for at, each in enumerate(leaves) if at in self._read_only and _is_part(each)}
        for at, part in parts.items():
            leaves[at] = part.clone()
        history = self._history_for((tree, mode.grad_enabled, mode.autocast), leaves)
        if history is None or history.is_eager:
            return self._function(*args, **kwargs)
        self._notice_rebound_names()
        tensors = [each for each in leaves if isinstance(each, Tensor)]
        for recording in tuple(history.confirmed):  # other threads may add to it
            if recording.rebindings == _trace.rebindings and (replayed := recording.replay(tensors)):
                history.mismatches = 0
                return replayed[0]
        copied = {at: leaves[at]._cell.node for at in parts}
        try:
            return self._trace(history, executor, leaves, tree)
        finally:
            for at, node in copied.items():
                if leaves[at]._cell.node is not node:  # this call did write, after all
                    parts[at].copy_(leaves[at])

    def _history_for(self, context: Hashable, leaves: Sequence[Any]) -> _History | None:
        first_place: dict[Any, int] = {}
        signature: list[Any] = [context]
        for at, each in enumerate(leaves):
            if not isinstance(each, Tensor):
                signature.append((type(each), repr(each) if type(each) is float else each))
            elif each._level is None and each.is_leaf:
                signature.append((outline(each), _conduct(each), first_place.setdefault(each._cell, at)))
            else:
                return self._give_up(None, "takes a tensor that has a history")
        try:
            history = self._histories.get(tuple(signature))
        except TypeError as error:
            return self._give_up(None, f"takes an argument that cannot be compared ({error})")
        if history is None and len(self._histories) >= _MOST_SIGNATURES:
            return self._give_up(
                None, f"was called with more than {_MOST_SIGNATURES} shapes or Python values"
            )
        return history or self._histories.setdefault(tuple(signature), _History())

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
            for history in tuple(self._histories.values()):
                history.confirmed.clear()

    def _trace(self, history: _History, executor: GpuExecutor, leaves: list[Any], tree: _pytree.Tree) -> Any:
        args, kwargs = _pytree.unflatten(leaves, tree)
        executor.flush()
        tensors = [each for each in leaves if isinstance(each, Tensor)]
        trace, rebindings = _trace.Trace(executor, (each._cell for each in tensors)), _trace.rebindings
        try:
            with changed_mode(trace=trace):
                result = self._function(*args, **kwargs)
            try:
                if trace.abandoned:
                    raise NotReplayable(trace.abandoned)
                recording = Recording(trace, tensors, result)
            except NotReplayable as reason:
                self._give_up(history, str(reason))
                return result
        finally:
            trace.release()
        executor.flush(repeats=True)

        places = [at for at, each in enumerate(leaves) if isinstance(each, Tensor)]
        self._written |= {at for index, at in enumerate(places) if not recording.only_reads(index)}
        self._read_only = (self._read_only | set(places)) - self._written
        rebinds = rebindings != _trace.rebindings or any(each() is not None for each in trace.rebound)
        self._judge(history, recording, recording.leaks or rebinds)
        return result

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

    def _give_up(self, history: _History | None, reason: str) -> Any:
        if history is not None:
            history.is_eager = True
            history.confirmed.clear()
            history.latest.clear()
        if not self._has_warned:
            self._has_warned = True
            name = getattr(self._function, "__name__", type(self._function).__name__)
            warnings.warn(f"compile: {name} runs eagerly, because it {reason}.", RuntimeWarning, stacklevel=4)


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
