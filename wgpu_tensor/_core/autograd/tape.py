"""Records how each tensor was made. The same tape serves `backward` and each level of `func.grad`."""

from __future__ import annotations

import itertools
import traceback
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from ..._graph.dtypes import is_differentiable
from ..._graph.layout import layout
from ..._graph.primitives import Primitive, View
from ..._support.debugging import SWITCHES
from ..dispatch import register_tape
from ..mode import MODE
from ..rules import OPERAND_NAMES, Spec
from ..state import TensorState, alias, live, wrap
from .regions import Region

if TYPE_CHECKING:
    from ..._tensor import Tensor
    from .levels import Level

# Where a gradient goes: an entry, and which of its results.
Edge: TypeAlias = tuple["Entry", int]
Gradients: TypeAlias = Sequence["Tensor | None"]

_sequence = itertools.count()
_STRIDED = layout.strided
_new_tuple = tuple.__new__  # a named tuple's own constructor is a Python function


def next_sequence() -> int:
    """A number that is above those of all entries so far, and below those of later ones."""
    return next(_sequence)


class Entry:
    """One step of the backward pass: a tensor's `grad_fn`. It is younger than the entries it leads to."""

    __slots__ = ("edges", "hooks", "results", "retained", "sequence", "stack")

    def __init__(self, edges: Sequence[Edge | None], results: int = 1) -> None:
        self.edges = edges
        self.results = results
        self.sequence = next(_sequence)
        self.stack = traceback.extract_stack() if SWITCHES.anomaly_detection else None
        self.hooks: OrderedDict[int, tuple[int, Callable[[Tensor], Tensor | None]]] | None = None
        # By result, the tensors whose `.grad` is to be filled.
        self.retained: dict[int, weakref.ref[Tensor]] | None = None

    def name(self) -> str:
        return "AccumulateGrad"

    def __repr__(self) -> str:
        return f"<{self.name()}>"

    @property
    def next_functions(self) -> tuple[tuple[Entry | None, int], ...]:
        return tuple(edge or (None, 0) for edge in self.edges)

    def backward(self, grads: Gradients, wanted: Sequence[bool]) -> Gradients:
        """The gradient for each edge, from those of the results."""
        return ()

    def release(self) -> None:
        """Drops the saved values."""


def is_leaf(tensor: Tensor) -> bool:
    edge = history(tensor)
    return edge is None or not edge[0].edges


def make_leaf(tensor: Tensor) -> None:
    tensor._base = None
    tensor._history = vars(tensor).pop("_frozen_edge", None) or (Entry(()), 0)
    retain(tensor)


def freeze(leaf: Tensor) -> None:
    """Stops a leaf's gradient. If it is made a leaf again, its hooks and earlier graphs still hold."""
    leaf._frozen_edge = leaf._history
    set_history(leaf, None)


def detach_in_place(base: Tensor) -> None:
    if base._history is not None:
        base._detached_edges += (base._history,)
    set_history(base, None)


def retain(tensor: Tensor) -> None:
    assert tensor._history is not None
    entry, result = tensor._history
    entry.retained = {**(entry.retained or {}), result: weakref.ref(tensor)}


def set_history(tensor: Tensor, edge: Edge | None) -> None:
    """Gives a tensor a new history. If it retained its gradient, it still does."""
    old, tensor._history = tensor._history, edge
    if old is not None and old[0].retained and old[0].retained.pop(old[1], None) and edge is not None:
        retain(tensor)


class FunctionEntry(Entry):
    """With a `key`, its function reads no tensor but the gradients, and equal keys mean equal functions."""

    __slots__ = ("_function", "_name", "key")

    def __init__(
        self,
        name: str,
        edges: Sequence[Edge | None],
        function: Callable[..., Gradients],
        results: int = 1,
        key: Hashable = None,
    ) -> None:
        super().__init__(edges, results)
        self.key = key and (name, key)
        self._name = name
        self._function = function

    def name(self) -> str:
        return self._name

    def backward(self, grads: Gradients, wanted: Sequence[bool]) -> Gradients:
        return self._function(*grads)


class PrimitiveEntry(Entry):
    __slots__ = ("_attrs", "_primitive", "_saved", "_specs")

    def __init__(
        self, edges: Sequence[Edge | None], primitive: Primitive, specs: Sequence[Spec | None], attrs: Any
    ) -> None:
        Entry.__init__(self, edges)
        self._primitive = primitive
        self._attrs = attrs
        self._specs = specs
        self._saved: dict[str, Any] | None = {}

    def name(self) -> str:
        return self._primitive.label.title().replace("_", "") + "Backward0"

    def backward(self, grads: Gradients, wanted: Sequence[bool]) -> Gradients:
        if self._saved is None:
            raise released()
        known = {**self._saved, "attrs": self._attrs, "specs": self._specs, "shared": {}}
        if "out" in known:
            known["out"] = out = snapshot(known["out"])
            out._history = self, 0
        (g,) = grads
        assert g is not None
        results: list[Tensor | None] = []
        for index, spec in enumerate(self._specs):
            if spec is None or not wanted[index]:
                results.append(None)
                continue
            known["index"], known["spec"] = index, spec
            results.append(_rule(self._primitive, index).backward(g, known).sum_to_size(spec.shape))
        return results

    def release(self) -> None:
        if self._saved:
            self._saved = None


def released() -> RuntimeError:
    return RuntimeError(
        "Trying to backward through the graph a second time, after its saved values were freed. "
        "Pass retain_graph=True to the first call."
    )


def _rule(primitive: Primitive, index: int) -> Any:
    """A `Rule`, or None for an operand that gets no gradient."""
    return primitive.vjp[min(index, len(primitive.vjp) - 1)]


def snapshot(operand: Any) -> Any:
    """A private handle to a tensor's present value and history, which later writes do not reach."""
    if not isinstance(operand, TensorState):
        return operand
    tensor: Any = operand
    if tensor.layout is not _STRIDED:
        return tensor._snapshot()
    copy = wrap(tensor._cell.node.pinned(), tensor._layout, tensor._offset, tensor.dtype, tensor._executor)
    if tensor._level is None:
        copy._history = history(tensor)
    else:
        copy._level, copy._inner = tensor._level, snapshot(tensor._inner)
        tensor._level.copy_state(tensor, copy)
    return copy


def history(tensor: Tensor) -> Edge | None:
    """A tensor's edge. A view's is derived again if its base has been written since."""
    base = tensor._base
    if (
        base is not None
        and base._history is not tensor._base_seen
        and (base._level is None or base._level.tapes)
        and (base._history or base._frozen_edge) is not tensor._base_seen
        and tensor._base_seen not in base._detached_edges
    ):
        tensor._base_seen = edge = base._history
        region = Region(tensor, base)
        entry = edge and FunctionEntry(
            "AsStridedBackward0", (edge,), lambda g: (region.spread(g),), key=region.key
        )
        set_history(tensor, (entry, 0) if entry else None)
    return tensor._history


def taped(tensor: Tensor) -> Tensor:
    """The tensor whose history `tensor` shows: below any transform that has ended or keeps no tape."""
    while tensor._level is not None and not (tensor._level.active and tensor._level.tapes):
        tensor = tensor._inner
    return tensor


def requires_grad(tensor: Tensor) -> bool:
    return history(taped(tensor)) is not None


def is_tracked(*tensors: Tensor) -> bool:
    """Whether the tape or a transform would follow an operation on these."""
    mode = MODE.get()
    return mode.level is not None or (mode.grad_enabled and any(map(requires_grad, tensors)))


def edge_at(level: Level | None, operand: Any) -> Edge | None:
    return history(operand) if isinstance(operand, TensorState) and operand._level is level else None  # type: ignore[arg-type]


def record(result: Tensor, primitive: Primitive, operands: Sequence[Any], attrs: Any) -> None:
    """Written as one loop, since it runs for every op of a forward pass."""
    level, rules = result._level, primitive.vjp
    edges: list[Edge | None] = []
    specs: list[Spec | None] = []
    names: tuple[str, ...] = ()
    is_reached = False
    for operand in operands:
        edge = spec = None
        if isinstance(operand, TensorState):
            spec = _new_tuple(Spec, (operand._layout, operand.dtype, operand._executor))
            if operand._level is level:
                edge = operand._history if operand._base is None else history(operand)  # type: ignore[arg-type]
        if edge is not None:
            is_reached = True
            if rule := rules[len(edges) if len(edges) < len(rules) else -1] if rules else None:
                names += rule.values
            else:
                edge = None
        edges.append(edge)
        specs.append(spec)
    if type(primitive) is View:
        source = operands[0]
        result._base = base = source if source._base is None else source._base
        if base._history is not None:
            result._base_seen = base._history
    if not is_reached or not is_differentiable(result.dtype):
        return
    entry = PrimitiveEntry(edges, primitive, specs, attrs)
    saved: Any = entry._saved
    for name in names:
        if name == "out" and name not in saved:
            saved[name] = snapshot(result)  # before it has this entry as its history, so no cycle
        elif name == "operands" and name not in saved:
            saved[name] = [snapshot(each) for each in operands]
        elif name not in saved:
            saved[name] = snapshot(operands[OPERAND_NAMES.index(name)])
    result._history = entry, 0


def record_pieces(
    pieces: Sequence[Tensor], whole: Tensor, key: Hashable, join: Callable[[list[Tensor]], Tensor]
) -> None:
    """Gives the views that make up `whole` one entry. One each would each spread into zeros of full size.

    `key` stands for what `join` does.
    """
    if not pieces or pieces[0]._history is None or pieces[0]._level is not whole._level:
        return
    shapes = [piece._layout.shape for piece in pieces]

    def backward(*grads: Tensor | None) -> Gradients:
        some = next(each for each in grads if each is not None)
        return (
            join([some.new_zeros(shape) if g is None else g for g, shape in zip(grads, shapes, strict=True)]),
        )

    entry = FunctionEntry("SplitBackward0", (history(whole),), backward, len(pieces), (key, *shapes))
    for index, piece in enumerate(pieces):
        piece._history = entry, index


def detach(tensor: Tensor) -> Tensor:
    """The same storage, cut off from every derivative."""
    tensor = live(tensor)
    return alias(tensor) if tensor._level is None else tensor._level.wrap(detach(tensor._inner))


register_tape(record)
