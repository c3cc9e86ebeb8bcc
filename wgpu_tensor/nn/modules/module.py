"""The base class of all layers. Traversal is in `_tree`, checkpoints in `_state` and hooks in `_hooks`."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import Any, Self

from ..._core.autograd.grad_mode import no_grad
from ..._core.autograd.hooks import RemovableHandle
from ..._executors.registry import DeviceLike, executor_for
from ..._graph import dtypes
from ..._graph import layout as layouts
from ..._ops.base.creation import as_dtype, empty_like
from ..._tensor import Tensor
from ..parameter import Buffer, Parameter, is_lazy
from . import _hooks, _state, _tree
from ._hooks import Hook, HookTable
from ._legacy_hooks import LegacyBackwardHook, needs_grad_input

__all__ = [
    "Module",
    "register_module_forward_hook",
    "register_module_forward_pre_hook",
    "register_module_full_backward_hook",
    "register_module_full_backward_pre_hook",
]

_TABLES = ("_parameters", "_buffers", "_modules")
_Callback = Callable[..., Any]


class Module:
    """A callable that owns parameters, buffers and other modules, which it registers on assignment.

    A subclass calls `super().__init__()` first and defines `forward`.
    """

    _version = 1  # saved beside the state, for subclasses that change its format
    training: bool
    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, Module | None]
    _non_persistent_buffers_set: set[str]

    def __init__(self) -> None:
        vars(self).update(
            training=True,
            _parameters={},
            _buffers={},
            _modules={},
            _non_persistent_buffers_set=set(),
            _forward_pre_hooks=HookTable(),
            _forward_hooks=HookTable(),
            _backward_pre_hooks=HookTable(),
            _backward_hooks=HookTable(),
            _state_dict_pre_hooks=HookTable(),
            _state_dict_hooks=HookTable(),
            _load_state_dict_pre_hooks=HookTable(),
            _load_state_dict_post_hooks=HookTable(),
        )

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """What the module computes. Call the module itself, so that its hooks run too."""
        raise NotImplementedError(f'{self._get_name()} does not define the "forward" method')

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if _hooks.has_hooks(self):
            return _hooks.call_with_hooks(self, args, kwargs)
        return self.forward(*args, **kwargs)

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Has no effect, as every call fuses its kernels. To replay them too, use `wgpu_tensor.compile`."""

    # Members

    def __getattr__(self, name: str) -> Any:
        own = self.__dict__
        if "_parameters" not in own:
            raise AttributeError(f"{type(self).__name__} has no {name!r}. Did it call super().__init__()?")
        for table in _TABLES:
            if name in own[table]:
                return own[table][name]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}", name=name, obj=self)

    def __setattr__(self, name: str, value: Any) -> None:
        own = self.__dict__
        if isinstance(value, Parameter) or name in own.get("_parameters", ()):
            self._remove_name(name, "_parameters")
            self.register_parameter(name, value)
        elif isinstance(value, Module) or name in own.get("_modules", ()):
            self._remove_name(name, "_modules")
            self._register("_modules", name, value, Module)
        elif name in own.get("_buffers", ()):
            was_persistent = name not in self._non_persistent_buffers_set
            self.register_buffer(
                name, value, value.persistent if isinstance(value, Buffer) else was_persistent
            )
        elif isinstance(value, Buffer):
            self._remove_name(name, "_buffers")
            self.register_buffer(name, value, value.persistent)
        else:
            object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        if not any(name in self.__dict__.get(table, ()) for table in _TABLES):
            object.__delattr__(self, name)
        self._remove_name(name)

    def __dir__(self) -> list[str]:
        members = [name for table in _TABLES for name in self.__dict__.get(table, ())]
        return sorted({*super().__dir__(), *filter(str.isidentifier, members)})

    def _remove_name(self, name: str, keep: str | None = None) -> None:
        """Removes `name` from every table but `keep`, where it keeps its position."""
        for table in _TABLES:
            if table != keep:
                self.__dict__.get(table, {}).pop(name, None)
        self.__dict__.get("_non_persistent_buffers_set", set()).discard(name)
        self.__dict__.pop(name, None)

    def _register(self, table: str, name: str, value: object, kind: builtins.type) -> None:
        if table not in self.__dict__:
            raise AttributeError(
                f"cannot assign {name!r} before {type(self).__name__} calls Module.__init__()"
            )
        if not isinstance(name, str):
            raise TypeError(f"A member's name must be a string, not {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"A member's name cannot be empty or contain a dot: {name!r}")
        if value is not None and not isinstance(value, kind):
            raise TypeError(
                f"cannot assign {type(value).__name__} to {name!r}: expected {kind.__name__} or None"
            )
        self.__dict__[table][name] = value

    def _register_new(self, table: str, name: str, value: object, kind: builtins.type) -> None:
        if isinstance(name, str) and name not in self.__dict__.get(table, ()) and hasattr(self, name):
            raise KeyError(f"attribute {name!r} already exists")
        self._register(table, name, value, kind)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Adds a parameter. None reserves the name."""
        self._register_new("_parameters", name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Adds state that moves with the module and is not trained. If `persistent`, it is saved too."""
        self._register_new("_buffers", name, tensor, Tensor)
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Adds a child. None reserves the name."""
        self._register_new("_modules", name, module, Module)

    register_module = add_module

    children = _tree.children
    named_children = _tree.named_children
    modules = _tree.modules
    named_modules = _tree.named_modules
    parameters = _tree.parameters
    named_parameters = _tree.named_parameters
    buffers = _tree.buffers
    named_buffers = _tree.named_buffers
    get_submodule = _tree.get_submodule
    set_submodule = _tree.set_submodule
    get_parameter = _tree.get_parameter
    get_buffer = _tree.get_buffer

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Calls `fn` on every module in the tree, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # Training

    def train(self, mode: bool = True) -> Self:
        """Sets `training`, which dropout and batch norm obey, throughout the tree."""
        if not isinstance(mode, bool):
            raise ValueError(f"train takes True or False, not {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """`train(False)`."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freezes or thaws all parameters."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops the parameters' gradients, or fills them with zeros."""
        for parameter in self.parameters():
            if set_to_none:
                parameter.grad = None
            elif parameter.grad is not None:
                parameter.grad.detach_().zero_()

    # Checkpoints

    state_dict = _state.state_dict
    load_state_dict = _state.load_state_dict
    _save_to_state_dict = _state.save_own_state
    _load_from_state_dict = _state.load_own_state

    def get_extra_state(self) -> Any:
        """Override this to save any other object in `state_dict`."""
        raise RuntimeError(f"{self._get_name()} has no extra state: it does not override get_extra_state")

    def set_extra_state(self, state: Any) -> None:
        """Override this to receive what `get_extra_state` saved."""
        raise RuntimeError(f"{self._get_name()} has no extra state: it does not override set_extra_state")

    # Hooks

    def register_forward_pre_hook(
        self, hook: _Callback, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Runs `hook(module, args[, kwargs])` before each call. What it returns replaces the arguments."""
        return self._forward_pre_hooks.add(Hook(hook, with_kwargs), prepend)

    def register_forward_hook(
        self, hook: _Callback, *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> RemovableHandle:
        """Runs `hook(module, args[, kwargs], output)` after each call. What it returns replaces the output.

        With `always_call` it runs even if the call raises.
        """
        return self._forward_hooks.add(Hook(hook, with_kwargs, always_call), prepend)

    def register_full_backward_pre_hook(self, hook: _Callback, prepend: bool = False) -> RemovableHandle:
        """Runs `hook(module, grad_output)` once the outputs have gradients. It may return others."""
        return self._backward_pre_hooks.add(Hook(hook), prepend)

    def register_full_backward_hook(self, hook: _Callback, prepend: bool = False) -> RemovableHandle:
        """Runs `hook(module, grad_input, grad_output)` once the positional inputs have gradients.

        It may return another `grad_input`.
        """
        return self._backward_hooks.add(Hook(hook), prepend)

    def register_backward_hook(self, hook: _Callback) -> RemovableHandle:
        """The older form of `register_full_backward_hook`, which in PyTorch sees only the last operation.

        `grad_input` is whole for most activations and pools. For convolutions and norms it has item 0.
        Reading any other item raises.
        """
        table = self._backward_hooks if needs_grad_input(self) else self._backward_pre_hooks
        return table.add(Hook(LegacyBackwardHook(hook)))

    def register_state_dict_pre_hook(self, hook: _Callback) -> RemovableHandle:
        """Runs `hook(module, prefix, keep_vars)` before the state is collected."""
        return self._state_dict_pre_hooks.add(Hook(hook))

    def register_state_dict_post_hook(self, hook: _Callback) -> RemovableHandle:
        """Runs `hook(module, state_dict, prefix, local_metadata)` after the state is collected."""
        return self._state_dict_hooks.add(Hook(hook))

    def register_load_state_dict_pre_hook(self, hook: _Callback) -> RemovableHandle:
        """Runs `hook(module, *arguments of _load_from_state_dict)` before the state is loaded."""
        return self._load_state_dict_pre_hooks.add(Hook(hook))

    def register_load_state_dict_post_hook(self, hook: _Callback) -> RemovableHandle:
        """Runs `hook(module, incompatible_keys)` after the state is loaded. It may edit both lists."""
        return self._load_state_dict_post_hooks.add(Hook(hook))

    # Printing

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        """The settings that `repr` shows."""
        return ""

    def __repr__(self) -> str:
        return _tree.outline(self, (f"({name}): {child!r}" for name, child in self._modules.items()))

    # Devices and dtypes

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Converts all state. Parameters keep their identity, so ties and optimizers survive."""
        for child in self.children() if recurse else ():
            child._apply(fn)
        with no_grad():
            for parameter in self.parameters(recurse=False):
                for tensor in (parameter, parameter.grad):
                    if tensor is not None and (converted := fn(tensor)) is not tensor:
                        tensor.data = converted
        for name, buffer in self._buffers.items():
            if buffer is None or (converted := fn(buffer)) is buffer:
                continue
            if is_lazy(buffer):
                buffer.data = converted
            else:
                self._register("_buffers", name, converted, Tensor)
        return self

    def to(
        self,
        *args: Any,
        device: DeviceLike = None,
        dtype: dtypes.dtype | None = None,
        non_blocking: bool = False,
        memory_format: layouts.memory_format = layouts.preserve_format,
    ) -> Self:
        """Moves the module in place, given a device, a dtype, both, or a tensor that has both.

        Integer and boolean buffers keep their dtype.
        """
        for arg in args:
            if isinstance(arg, Tensor):
                device, dtype = arg.device, arg.dtype
            elif isinstance(arg, dtypes.dtype | type):
                dtype = as_dtype(arg)
            elif isinstance(arg, bool):
                non_blocking = arg
            elif arg is not None:
                device = arg
        if dtype is not None and not dtypes.is_differentiable(dtype):
            raise TypeError(f"Module.to takes a floating point or complex dtype, not {dtype}")
        where = None if device is None else executor_for(device).device

        def convert(tensor: Tensor) -> Tensor:
            of = dtype if dtypes.is_differentiable(tensor.dtype) else None
            order = memory_format if tensor.ndim in (4, 5) else layouts.preserve_format
            return tensor.to(device=where, dtype=of, non_blocking=non_blocking, memory_format=order)

        return self._apply(convert)

    def to_empty(self, *, device: DeviceLike, recurse: bool = True) -> Self:
        """Moves the module without its values."""
        return self._apply(lambda tensor: empty_like(tensor, device=device), recurse)

    def cuda(self, device: DeviceLike = None) -> Self:
        """Moves the module to the GPU."""
        return self.to("webgpu" if device is None else device)

    def cpu(self) -> Self:
        """Moves the module to the NumPy device."""
        return self.to("cpu")

    def _to_floats(self, dtype: dtypes.dtype) -> Self:
        return self._apply(lambda tensor: tensor.to(dtype) if tensor.dtype.is_floating_point else tensor)

    def float(self) -> Self:
        """Casts the floating-point parameters and buffers to float32, in place."""
        return self._to_floats(dtypes.float32)

    def double(self) -> Self:
        """Casts the floating-point parameters and buffers to float64, in place. They are then on the CPU."""
        return self._to_floats(dtypes.float64)

    def half(self) -> Self:
        """Casts the floating-point parameters and buffers to float16, in place."""
        return self._to_floats(dtypes.float16)

    def bfloat16(self) -> Self:
        """Casts the floating-point parameters and buffers to bfloat16, in place."""
        return self._to_floats(dtypes.bfloat16)

    def type(self, dst_type: dtypes.dtype) -> Self:
        """Casts all parameters and buffers, integer ones included."""
        return self._apply(lambda tensor: tensor.type(dst_type))


def register_module_forward_pre_hook(hook: _Callback) -> RemovableHandle:
    """`Module.register_forward_pre_hook`, for every module."""
    return _hooks.FORWARD_PRE.add(Hook(hook))


def register_module_forward_hook(
    hook: _Callback, *, with_kwargs: bool = False, always_call: bool = False
) -> RemovableHandle:
    """`Module.register_forward_hook`, for every module."""
    return _hooks.FORWARD.add(Hook(hook, with_kwargs, always_call))


def register_module_full_backward_pre_hook(hook: _Callback) -> RemovableHandle:
    """`Module.register_full_backward_pre_hook`, for every module."""
    return _hooks.BACKWARD_PRE.add(Hook(hook))


def register_module_full_backward_hook(hook: _Callback) -> RemovableHandle:
    """`Module.register_full_backward_hook`, for every module."""
    return _hooks.BACKWARD.add(Hook(hook))
