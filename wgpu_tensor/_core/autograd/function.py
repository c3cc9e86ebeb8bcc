"""Operations whose derivatives the user writes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ..._graph.dtypes import is_differentiable
from ..._graph.layout import layout
from ..mode import MODE, changed_mode
from ..rules import Spec
from ..state import alias, is_tensor, live
from . import tape, writes
from .levels import BatchLevel, JvpLevel, Level
from .tape import Entry, Gradients

if TYPE_CHECKING:
    from ..._tensor import Tensor


class FunctionCtx:
    """Carries values from a `Function`'s forward pass to its derivatives. Attributes may be set freely."""

    needs_input_grad: tuple[bool, ...]

    def __init__(self) -> None:
        self._saved: Sequence[Any] = ()
        self._for_jvp: Sequence[Any] = ()
        self._dirty: Sequence[Any] = ()
        self._constant: Sequence[Any] = ()
        self._varying: Sequence[int] = ()  # the places of the outputs that have derivatives
        self._materialize = True

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors for `backward`, which finds them in `saved_tensors`."""
        self._saved = tensors

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors for `jvp`, which finds them in `saved_tensors`."""
        self._for_jvp = tensors

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """What was saved for the derivative that is running, in the order given."""
        return tuple(self._saved)

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Names the inputs that `forward` changed in place. It must return them too."""
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Names the outputs that have no derivative, such as indices."""
        self._constant = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """Whether an output that got no gradient passes zeros, as by default, or None."""
        self._materialize = value

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...


class Function:
    """Subclass it with static `forward(ctx, ...)` and `backward(ctx, ...)`, and call `apply`.

    With `setup_context(ctx, inputs, output)`, `forward` takes no context. `jvp` adds forward mode.
    Under `vmap`, both passes are batched like any other code.
    """

    forward: Callable[..., Any]
    setup_context: Callable[..., Any] | None = None

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        """Override this: from a gradient for each output, gives one or None for each input."""
        raise NotImplementedError("This autograd.Function defines no backward.")

    @staticmethod
    def jvp(ctx: Any, *grad_inputs: Any) -> Any:
        """Override this for forward mode: from a tangent for each input, gives one for each output."""
        raise NotImplementedError("This autograd.Function defines no jvp, which forward mode needs.")

    @classmethod
    def apply(cls, *args: Any) -> Any:
        """Runs `forward`, and gives its results the derivatives that this class defines."""
        inputs = [live(each) if is_tensor(each) else each for each in args]
        ctx = FunctionCtx()
        ctx.needs_input_grad = tuple(is_tensor(each) and _needs_grad(each) for each in inputs)
        # `no_grad` does not stop forward mode, so under a transform the function sees detached tensors.
        seen = [tape.detach(each) if is_tensor(each) and each._level else each for each in inputs]
        with changed_mode(grad_enabled=False):
            result = cls.forward(ctx, *seen) if cls.setup_context is None else cls.forward(*seen)
            if cls.setup_context is not None:
                cls.setup_context(ctx, tuple(seen), result)

        returned = result if isinstance(result, tuple) else (result,)
        originals = {id(stand_in): each for stand_in, each in zip(seen, inputs, strict=True)}
        dirty = {id(each): originals[id(each)] for each in ctx._dirty}
        outputs = [dirty[id(each)] if id(each) in dirty else _fresh_handle(each, inputs) for each in returned]
        originals = dict(zip(map(id, returned), outputs, strict=True)) | originals
        constant = set(map(id, ctx._constant))
        ctx._varying = [
            place
            for place, each in enumerate(returned)
            if is_tensor(each) and is_differentiable(each.dtype) and id(each) not in constant
        ]
        saved, for_jvp = (
            [originals.get(id(each), each) for each in kept] for kept in (ctx._saved, ctx._for_jvp)
        )
        ctx._saved = ctx._for_jvp = ctx._dirty = ctx._constant = ()
        _attach(cls, ctx, MODE.get().level, [inputs, outputs, saved, for_jvp])
        return tuple(outputs) if isinstance(result, tuple) else outputs[0]


def _needs_grad(tensor: Tensor) -> bool:
    while tape.history(tensor) is None and tensor._level is not None:
        tensor = tensor._inner
    return tensor._history is not None


def _fresh_handle(output: Any, inputs: list[Any]) -> Any:
    """The same storage with no history, at every level that may have to give it one."""
    if not is_tensor(output):
        return output
    level: Any = MODE.get().level
    if level is None:
        return alias(output)
    is_batched = level.batches and any(map(level.owns, (output, *inputs)))
    with level.below():
        inner = level.with_batch(output) if is_batched else level.unwrap(live(output))
        inner = _fresh_handle(inner, [*map(level.unwrap, inputs)])
    return level.wrap(inner) if is_batched or not level.batches else inner


def _attach(function: type[Function], ctx: FunctionCtx, level: Level | None, groups: list[list[Any]]) -> None:
    """Gives the outputs their derivative at each level, from the lowest up."""
    inputs, outputs, saved, _ = groups
    if level is not None:
        below = [[level.unwrap(each) for each in group] for group in groups]
        with level.below():
            if level.batches and any(map(level.owns, inputs)):
                function = _batched(function, level, inputs, outputs, saved, groups[3])
            _attach(function, ctx, level.parent, below)
            if isinstance(level, JvpLevel):
                _attach_tangents(function, ctx, level, inputs, outputs, below[3])
        if not level.tapes:
            return
    edges = [tape.edge_at(level, each) for each in inputs]
    if MODE.get().grad_enabled and any(edges):
        entry = _UserEntry(function, ctx, edges, inputs, outputs, saved)
        for place in ctx._varying:
            _give_history(outputs[place], (entry, place), is_written=any(outputs[place] is x for x in inputs))


def _give_history(output: Tensor, edge: tape.Edge, is_written: bool) -> None:
    if not is_written:
        output._history = edge
        return
    values = tape.detach(output)
    values._history = edge
    writes.record_write(output, values)


def _batched(function: Any, level: Any, *groups: list[Any]) -> Any:
    """`function` as the level below `vmap` sees it: its derivatives run under a new `vmap`."""
    inputs, outputs, saved, for_jvp = ([level.owns(each) for each in group] for group in groups)
    size, randomness = level.size, level.randomness

    def under_vmap(rule: Any, ctx: Any, given: Any, has: Any, kept: Any, wanted: Any, fit: Any) -> Any:
        again = BatchLevel(size, randomness)

        def wrapped(values: Any, flags: Any) -> list[Any]:
            return [
                again.wrap(x) if flag and x is not None else x for x, flag in zip(values, flags, strict=True)
            ]

        ctx._saved = wrapped([live(each) if is_tensor(each) else each for each in ctx._saved], kept)
        with again.running():
            results = rule(ctx, *wrapped(given, has))
        pairs = zip(results if isinstance(results, tuple) else (results,), wanted, strict=False)
        return tuple(x if x is None else fit(again.with_batch(x), flag) for x, flag in pairs)

    class Batched(Function):
        @staticmethod
        def backward(ctx: Any, *grads: Any) -> Any:
            return under_vmap(
                function.backward, ctx, grads, outputs, saved, inputs, lambda x, has: x if has else x.sum(0)
            )

        @staticmethod
        def jvp(ctx: Any, *tangents: Any) -> Any:
            return under_vmap(
                function.jvp, ctx, tangents, inputs, for_jvp, outputs, lambda x, has: x if has else x[0]
            )

    Batched.__name__ = function.__name__
    return Batched


def _attach_tangents(
    function: type[Function],
    ctx: FunctionCtx,
    level: JvpLevel,
    inputs: list[Any],
    outputs: list[Any],
    saved: list[Any],
) -> None:
    tangents = [level.tangent(each) for each in inputs]
    if all(each is None for each in tangents):
        return
    for index, each in enumerate(inputs):
        if tangents[index] is None and ctx._materialize and is_tensor(each):
            tangents[index] = level.unwrap(each).new_zeros(each.shape)
    ctx._saved = saved
    results = function.jvp(ctx, *tangents)
    ctx._saved = ()
    for place in ctx._varying:
        outputs[place]._tangent = results[place] if isinstance(results, tuple) else results


def _spec(value: Any) -> Spec | None:
    is_dense = is_tensor(value) and value.layout is layout.strided
    return Spec(value._layout, value.dtype, value._executor) if is_dense else None


class _UserEntry(Entry):
    __slots__ = ("_ctx", "_function", "_inputs", "_outputs", "_saved")

    def __init__(
        self,
        function: Any,
        ctx: FunctionCtx,
        edges: list[Any],
        inputs: list[Any],
        outputs: list[Any],
        saved: list[Any],
    ) -> None:
        super().__init__(edges, len(outputs))
        self._function, self._ctx = function, ctx
        self._inputs, self._outputs = list(map(_spec, inputs)), list(map(_spec, outputs))
        # A saved output gets this entry as its history only while it is in use, so that no cycle forms.
        places = {id(outputs[place]): place for place in ctx._varying}
        self._saved: list[Any] | None = [(tape.snapshot(each), places.get(id(each))) for each in saved]

    def name(self) -> str:
        return f"{self._function.__name__}Backward"

    def backward(self, grads: Gradients, wanted: Sequence[bool]) -> Gradients:
        if self._saved is None:
            raise tape.released()
        ctx, some = self._ctx, next(each for each in grads if each is not None)
        if ctx._materialize:
            grads = [
                some.new_zeros(spec.shape, dtype=spec.dtype, device=spec.executor.device)
                if g is None and spec
                else g
                for g, spec in zip(grads, self._outputs, strict=True)
            ]
        ctx._saved = [self._restored(*each) for each in self._saved]
        try:
            returned = self._function.backward(ctx, *grads)
        finally:
            ctx._saved = ()
        results = list(returned) if isinstance(returned, tuple | list) else [returned]
        if len(results) < len(self._inputs) or any(each is not None for each in results[len(self._inputs) :]):
            raise RuntimeError(
                f"{self.name()} returned {len(results)} gradients for {len(self._inputs)} inputs"
            )
        return [
            g.sum_to_size(spec.shape).to(spec.executor.device, spec.dtype)
            if want and spec and g is not None
            else None
            for g, spec, want in zip(results, self._inputs, wanted, strict=False)
        ]

    def _restored(self, saved: Any, output: int | None) -> Any:
        saved = tape.snapshot(saved)
        if output is not None:
            saved._history = self, output
        return saved

    def release(self) -> None:
        if self._saved:
            self._saved = None


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a `backward` that cannot itself be differentiated: doing so raises."""

    class Final(Function):
        @staticmethod
        def forward(ctx: Any, outer: Any, count: int, *tensors: Any) -> Any:
            return backward(outer, *tensors[:count])

        @staticmethod
        def backward(ctx: Any, *grads: Any) -> Any:
            raise RuntimeError(
                "trying to differentiate twice a function that was marked with @once_differentiable"
            )

    @functools.wraps(backward)
    def wrapper(ctx: Any, *grads: Any) -> Any:
        return Final.apply(ctx, len(grads), *grads, *ctx.saved_tensors)

    return wrapper
