"""Keeps a module's hooks, and runs the forward and backward ones around a call."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..._core.autograd.grad_mode import is_grad_enabled
from ..._core.autograd.hooks import RemovableHandle, add_hook
from ..._tensor import Tensor
from ...autograd import Function

if TYPE_CHECKING:
    from .module import Module

Grads = tuple[Tensor | None, ...]


class Hook(NamedTuple):
    function: Callable[..., Any]
    with_kwargs: bool = False
    always_call: bool = False


class HookTable(OrderedDict[int, Hook]):
    """The hooks of one kind, in the order that they run."""

    def add(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        if not callable(hook.function):
            raise TypeError(f"A hook must be callable, not {type(hook.function).__name__}")
        return add_hook(self, hook, prepend)

    def functions(self) -> list[Callable[..., Any]]:
        return [hook.function for hook in self.values()]


# These apply to every module, and run before its own.
FORWARD_PRE, FORWARD, BACKWARD_PRE, BACKWARD = HookTable(), HookTable(), HookTable(), HookTable()


def has_hooks(module: Module) -> bool:
    return bool(
        module._forward_pre_hooks
        or module._forward_hooks
        or module._backward_pre_hooks
        or module._backward_hooks
        or FORWARD_PRE
        or FORWARD
        or BACKWARD_PRE
        or BACKWARD
    )


def call_with_hooks(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    backward = _BackwardHooks(module)
    waiting = [*FORWARD.values(), *module._forward_hooks.values()]
    output = None

    def run(hook: Hook) -> Any:
        return hook.function(module, args, *([kwargs] if hook.with_kwargs else []), output)

    try:
        for hook in [*FORWARD_PRE.values(), *module._forward_pre_hooks.values()]:
            args, kwargs = _run_pre_hook(hook, module, args, kwargs)
        args = backward.watch_inputs(args)
        output = module.forward(*args, **kwargs)
        while waiting:
            replacement = run(waiting.pop(0))
            output = output if replacement is None else replacement
    except Exception as error:
        for hook in waiting:
            try:
                if hook.always_call:
                    run(hook)
            except Exception as later:
                error.add_note(f"A forward hook with always_call=True then raised {later!r}")
        raise
    return backward.watch_output(output)


def _run_pre_hook(
    hook: Hook, module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    result = hook.function(module, args, kwargs) if hook.with_kwargs else hook.function(module, args)
    if result is None:
        return args, kwargs
    if not hook.with_kwargs:
        return result if isinstance(result, tuple) else (result,), kwargs
    if not isinstance(result, tuple) or len(result) != 2:
        raise RuntimeError(f"A pre-hook with_kwargs must return None or (args, kwargs), not {result!r}")
    return result


class _Watch(Function):
    """Passes tensors through, and their gradients through a callback once all have arrived."""

    @staticmethod
    def forward(ctx: Any, callback: Callable[[Grads], Grads], *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.callback = callback
        copies = tuple(tensor.clone() for tensor in tensors)
        needed = ctx.needs_input_grad[1:]
        ctx.mark_non_differentiable(*(copy for copy, needs in zip(copies, needed, strict=True) if not needs))
        return copies

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Grads:
        return (None, *ctx.callback(grads))


def _watched(values: tuple[Any, ...], callback: Callable[[Grads], Grads]) -> tuple[Any, ...]:
    """Makes `values` call back with a gradient, or None, for each. The same tuple if none needs one."""
    places = [at for at, value in enumerate(values) if isinstance(value, Tensor)]
    if not any(values[at].requires_grad for at in places):
        return values
    blanks = (None,) * len(values)

    def placed(items: Sequence[Any], others: Sequence[Any]) -> tuple[Any, ...]:
        found = dict(zip(places, items, strict=True))
        return tuple(found.get(at, other) for at, other in enumerate(others))

    def on_grads(grads: Grads) -> Grads:
        changed = callback(placed(grads, blanks))
        return tuple(changed[at] for at in places)

    return placed(_Watch.apply(on_grads, *(values[at] for at in places)), values)


class _BackwardHooks:
    """The backward hooks of one call."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._before = BACKWARD_PRE.functions() + module._backward_pre_hooks.functions()
        self._after = BACKWARD.functions() + module._backward_hooks.functions()
        self._active = bool(self._before or self._after) and is_grad_enabled()
        self._grad_output: Grads | None = None
        self._unwatched_inputs: Grads | None = None  # what the hooks get if no input needs a gradient

    def watch_inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        if not (self._active and self._after):
            return args
        watched = _watched(args, self._on_grad_input)
        if watched is args:
            self._unwatched_inputs = (None,) * len(args)
        return watched

    def watch_output(self, output: Any) -> Any:
        if not self._active:
            return output
        if isinstance(output, Tensor):
            return _watched((output,), self._on_grad_output)[0]
        if not isinstance(output, tuple):
            message = f"Backward hooks do not run: the module returned a {type(output).__name__}, not a tuple"
            warnings.warn(message, stacklevel=4)
            return output
        return getattr(output, "_make", tuple)(_watched(output, self._on_grad_output))

    def _on_grad_output(self, grads: Grads) -> Grads:
        for hook in self._before:
            grads = _replaced(grads, hook(self._module, grads))
        self._grad_output = grads
        if self._unwatched_inputs is not None:
            self._on_grad_input(self._unwatched_inputs)
        return grads

    def _on_grad_input(self, grads: Grads) -> Grads:
        grad_output, self._grad_output = self._grad_output, None
        if grad_output is not None:  # a second derivative can reach the inputs without passing the outputs
            for hook in self._after:
                grads = _replaced(grads, hook(self._module, grads, grad_output))
        return grads


def _replaced(grads: Grads, replacement: Sequence[Tensor | None] | None) -> Grads:
    if replacement is None:
        return grads
    if len(replacement) != len(grads):
        raise RuntimeError(f"A backward hook returned {len(replacement)} gradients instead of {len(grads)}")
    return tuple(replacement)
