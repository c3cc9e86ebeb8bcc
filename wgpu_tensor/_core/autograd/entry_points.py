"""`backward`, `grad` and hooks: checks what users pass, and runs the engine."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from ..._executors.registry import flush_all
from ..._graph.transactions import Transaction
from ..._support.debugging import is_debugging
from ..mode import MODE
from ..state import TensorState, live
from . import tape
from .engine import add_own_gradients, entries_to_visit, run_backward
from .hooks import RemovableHandle, add_hook
from .tape import Edge

if TYPE_CHECKING:
    from ..._tensor import Tensor

Tensors: TypeAlias = "Tensor | Sequence[Tensor]"


_replayer: Callable[..., Sequence[tuple[Tensor, Tensor]] | None]


def register_replayer(replayer: Callable[..., Any]) -> None:
    """What replays a whole backward pass lies above this module, with the rest of `_capture/`."""
    global _replayer
    _replayer = replayer


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, TensorState) else list(given)


def _edge(tensor: Tensor, what: str) -> Edge:
    edge = tape.history(tape.taped(tensor))
    if edge is None:
        raise RuntimeError(f"{what} does not require grad and does not have a grad_fn")
    return edge


def seed_for(output: Tensor, given: Tensor | None) -> Tensor:
    if given is None:
        if output.numel() != 1 or not output.dtype.is_floating_point:
            raise RuntimeError("grad can be implicitly created only for real scalar outputs")
        return output.new_ones(output.shape)
    if given.shape != output.shape or given.dtype.is_complex != output.dtype.is_complex:
        raise RuntimeError(
            f"Mismatch: a gradient of {given.dtype} and shape {tuple(given.shape)} was given for an output "
            f"of {output.dtype} and shape {tuple(output.shape)}."
        )
    return given.to(output)


def _seeds(outputs: Tensors, gradients: Any) -> list[tuple[Edge, Tensor]]:
    tensors = _listed(outputs)
    given = [None] * len(tensors) if gradients is None else _listed(gradients)
    if len(given) != len(tensors):
        raise RuntimeError(f"got {len(tensors)} tensors and {len(given)} gradients")
    return [
        (_edge(tensor, f"element {index} of tensors"), seed_for(tensor, gradient))
        for index, (tensor, gradient) in enumerate(zip(tensors, given, strict=True))
    ]


def backward(
    tensors: Tensors,
    grad_tensors: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensors | None = None,
) -> None:
    """Adds the gradient of `tensors` to the `.grad` of each leaf, or of each of `inputs`."""
    targets = None
    if inputs is not None:
        targets = {_edge(each, "One of the inputs") for each in _listed(inputs)}
        if not targets:
            raise RuntimeError("`inputs` argument to `backward()` cannot be empty.")
        for each in _listed(inputs):
            tape.retain(tape.taped(each))
    keep = create_graph if retain_graph is None else retain_graph

    def accumulate() -> None:
        seeds, mode = _seeds(tensors, grad_tensors), MODE.get()
        entries = entries_to_visit([edge for edge, _ in seeds], targets)
        is_plain = targets is None and mode.trace is None and mode.level is None and not create_graph
        if seeds and is_plain and not is_debugging() and (replayed := _replayer(seeds, entries)):
            add_own_gradients(replayed)
            for entry in () if keep else entries:
                entry.release()
        else:
            run_backward(seeds, targets, True, keep, create_graph, entries)
        if mode.trace is None:
            flush_all()

    Transaction().run(accumulate)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    *,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The gradient of `outputs` by each of `inputs`. No `.grad` changes."""
    tensors = _listed(inputs)
    targets = [_edge(each, "One of the differentiated Tensors") for each in tensors]
    keep = create_graph if retain_graph is None else retain_graph
    found = run_backward(_seeds(outputs, grad_outputs), set(targets), False, keep, create_graph)
    if not (allow_unused or materialize_grads) and len(found) < len(set(targets)):
        raise RuntimeError(
            "One of the differentiated Tensors appears to not have been used in the graph. Set "
            "allow_unused=True if this is the desired behavior."
        )
    return tuple(
        live(found[edge]) if edge in found else tensor.new_zeros(tensor.shape) if materialize_grads else None
        for edge, tensor in zip(targets, tensors, strict=True)
    )


def register_hook(self: Tensor, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
    """Calls `hook` with this tensor's gradient, which its result replaces unless that is None."""
    entry, result = _edge(self, "A tensor that is to get a hook")
    entry.hooks = entry.hooks or OrderedDict()
    return add_hook(entry.hooks, (result, hook))


def register_post_accumulate_grad_hook(self: Tensor, hook: Callable[[Tensor], None]) -> RemovableHandle:
    """Calls `hook` with this leaf each time that `backward` has updated its `.grad`."""
    if _edge(self, "A tensor that is to get a hook")[0].edges:
        raise RuntimeError("post accumulate grad hooks cannot be registered on non-leaf tensors")
    table: Any = self._after_accumulate or OrderedDict()
    self._after_accumulate = table
    return add_hook(table, hook)


def retain_grad(self: Tensor) -> None:
    """Makes `backward` fill `.grad` although this is not a leaf."""
    _edge(self, "A tensor that is to retain its gradient")
    tape.retain(tape.taped(self))
