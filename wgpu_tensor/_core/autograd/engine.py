"""The backward pass."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from operator import attrgetter
from typing import TYPE_CHECKING

from ..._graph.layout import contiguous, contiguous_format
from ..._graph.transactions import enlist
from ..._support.debugging import SWITCHES
from ..allocation import allocate
from ..mode import MODE, changed_mode
from ..state import alias
from ..trace import run_eagerly
from ..updates import overwrite
from .anomalies import checked_backward
from .tape import Edge, Entry, is_leaf

if TYPE_CHECKING:
    from ..._tensor import Tensor

_callbacks: ContextVar[dict[Callable[[], None], None] | None] = ContextVar("after_backward", default=None)


def when_backward_ends(callback: Callable[[], None]) -> None:
    """For hooks: calls `callback` once, when the outermost backward pass has filled every `.grad`."""
    callbacks = _callbacks.get()
    assert callbacks is not None
    callbacks[callback] = None


@contextmanager
def _calling_back() -> Iterator[None]:
    if _callbacks.get() is not None:  # a backward pass inside another
        yield
        return
    callbacks: dict[Callable[[], None], None] = {}
    token = _callbacks.set(callbacks)
    try:
        yield
    finally:
        _callbacks.reset(token)
    for callback in callbacks:
        callback()


def run_backward(
    seeds: Sequence[tuple[Edge, Tensor]],
    targets: Collection[Edge] | None,
    accumulate: bool,
    retain_graph: bool,
    create_graph: bool,
    entries: dict[Entry, None] | None = None,
) -> dict[Edge, Tensor]:
    """The gradient at each of `targets`; None stands for all leaves. `accumulate` also fills `.grad`."""
    entries = entries or entries_to_visit([edge for edge, _ in seeds], targets)
    if (trace := MODE.get().trace) and any(
        each.edges and each.sequence < trace.first_entry for each in entries
    ):
        run_eagerly("goes backward through a graph from outside")
    waiting: dict[Edge, Tensor] = {}
    found: dict[Edge, Tensor] = {}

    def send(edge: Edge, grad: Tensor) -> None:
        waiting[edge] = waiting[edge] + grad if edge in waiting else grad

    def visit(entry: Entry) -> None:
        grads = [waiting.pop((entry, result), None) for result in range(entry.results)]
        for result, hook in list((entry.hooks or {}).values()):
            run_eagerly("runs a backward hook")
            if (grad := grads[result]) is not None and (replacement := hook(grad)) is not None:
                grads[result] = replacement
        arrived = [(result, grad) for result, grad in enumerate(grads) if grad is not None]
        for result, grad in arrived:
            is_target = targets is not None and (entry, result) in targets
            if is_target:
                found[entry, result] = grad
            keeps = (accumulate and (targets is None or is_target)) or entry.edges
            if keeps and entry.retained and result in entry.retained:
                _accumulate(entry.retained[result](), grad, create_graph)

        wanted = [edge is not None and edge[0] in entries for edge in entry.edges]
        if arrived and any(wanted):
            backward = checked_backward if SWITCHES.anomaly_detection else type(entry).backward
            for edge, want, grad in zip(entry.edges, wanted, backward(entry, grads, wanted), strict=True):
                if want and edge is not None and grad is not None:
                    send(edge, grad)
            if not retain_graph:
                entry.release()

    with _calling_back(), changed_mode(grad_enabled=create_graph, autocast=None):
        for edge, grad in seeds:
            send(edge, grad)
        for entry in reversed(entries):
            visit(entry)
    return found


def entries_to_visit(roots: Sequence[Edge], targets: Collection[Edge] | None) -> dict[Entry, None]:
    """The entries between the roots and the targets, oldest first."""
    reached = {entry for entry, _ in roots}
    unvisited = list(reached)
    while unvisited:
        for edge in unvisited.pop().edges:
            if edge is not None and edge[0] not in reached:
                reached.add(edge[0])
                unvisited.append(edge[0])
    ordered = sorted(reached, key=attrgetter("sequence"))
    if targets is None:
        return dict.fromkeys(ordered)

    ends = {entry for entry, _ in targets}
    useful: dict[Entry, None] = {}
    for entry in ordered:
        if entry in ends or any(edge is not None and edge[0] in useful for edge in entry.edges):
            useful[entry] = None
    return useful


def _accumulate(tensor: Tensor | None, grad: Tensor, create_graph: bool) -> None:
    if tensor is None:
        return
    note_grad_access(tensor)
    with tensor._executor.lock:  # several threads may run backward into one leaf
        _add_to_grad(tensor, grad, create_graph)
    for hook in list((tensor._after_accumulate or {}).values()):
        run_eagerly("runs a backward hook")
        hook(tensor)


def _add_to_grad(tensor: Tensor, grad: Tensor, create_graph: bool) -> None:
    previous = tensor._grad
    if not is_leaf(tensor):
        tensor._grad = grad.clone(memory_format=contiguous_format) if previous is None else previous + grad
    elif create_graph or MODE.get().level is not None:
        tensor._grad = grad.clone() if previous is None else previous + grad
    elif previous is None:
        tensor._grad = own_gradient(tensor, grad)
    else:
        enlist(previous._cell)
        previous.add_(grad)


def own_gradient(leaf: Tensor, grad: Tensor) -> Tensor:
    """In storage of its own, laid out like the leaf, so that an optimizer's kernels read both in order."""
    layout = leaf._layout if leaf._layout.dense else contiguous(leaf._layout.shape)
    fresh = allocate(layout, leaf.dtype, leaf._executor)
    enlist(fresh._cell)
    overwrite(fresh, alias(grad))
    return fresh


def add_own_gradients(pairs: Sequence[tuple[Tensor, Tensor]]) -> None:
    """For leaves, each with a gradient as `own_gradient` gives it."""
    with changed_mode(grad_enabled=False, autocast=None):
        for leaf, grad in pairs:
            with leaf._executor.lock:
                if leaf._grad is None:
                    leaf._grad = grad
                else:
                    _add_to_grad(leaf, grad, create_graph=False)


def note_grad_access(tensor: Tensor) -> None:
    trace = MODE.get().trace
    if trace is not None:
        trace.first_grads.setdefault(id(tensor), (tensor, tensor._grad))
