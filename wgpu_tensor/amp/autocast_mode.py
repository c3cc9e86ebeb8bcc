"""Switches autocast on and off. The ops themselves decide what to cast."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast

from .._core.mode import MODE, Autocast, changed_mode
from .._graph import dtypes
from .._graph.device import device
from .._support import pytree
from .._tensor import Tensor

# fmt: off
__all__ = [
    "autocast", "custom_bwd", "custom_fwd", "get_autocast_dtype", "is_autocast_available",
    "is_autocast_enabled",
]
# fmt: on

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _kind_of(device_type: str) -> str:
    return "cpu" if device(device_type).type == "cpu" else "gpu"


def _dtype_in_use(device_type: str) -> dtypes.dtype | None:
    return getattr(MODE.get().autocast, _kind_of(device_type), None)


def _setting_with(kind: str, of: dtypes.dtype | None) -> Autocast | None:
    setting = (MODE.get().autocast or Autocast())._replace(**{kind: of})
    return setting if any(setting) else None


class autocast:
    """Runs matrix products, convolutions and attention in a half type. Also a decorator.

    It holds for tensors on `device_type`. `dtype` defaults to float16, or to bfloat16 on "cpu".
    """

    def __init__(
        self,
        device_type: str,
        dtype: dtypes.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        if not isinstance(device_type, str):
            raise ValueError(
                f"device_type must be a string such as 'cuda', not {device_type!r}. Pass device.type."
            )
        default = get_autocast_dtype(device_type)
        if enabled and dtype not in (None, dtypes.float16, dtypes.bfloat16, dtypes.float32):
            raise ValueError(f"autocast computes in float16 or bfloat16, not {dtype}")
        self._dtype = (dtype or default) if enabled and dtype is not dtypes.float32 else None
        self._kind = _kind_of(device_type)
        self._outer: list[Autocast | None] = []

    def __enter__(self) -> Self:
        mode = MODE.get()
        self._outer.append(mode.autocast)
        MODE.set(mode._replace(autocast=_setting_with(self._kind, self._dtype)))
        return self

    def __exit__(self, *exception: object) -> None:
        MODE.set(MODE.get()._replace(autocast=self._outer.pop()))

    def __call__(self, function: _Function) -> _Function:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            with changed_mode(autocast=_setting_with(self._kind, self._dtype)):
                return function(*args, **kwargs)

        return cast(_Function, call)


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether the caller is inside an enabled `autocast` for that kind of device."""
    return _dtype_in_use(device_type) is not None


def get_autocast_dtype(device_type: str) -> dtypes.dtype:
    """The half type in use, or the one that `autocast(device_type)` would choose."""
    default = dtypes.bfloat16 if device(device_type).type == "cpu" else dtypes.float16
    return _dtype_in_use(device_type) or default


def is_autocast_available(device_type: str) -> bool:
    """True for every device that exists here."""
    return device_type in ("cpu", "webgpu", "cuda", "mps")


def custom_fwd(fwd: Any = None, *, device_type: str, cast_inputs: dtypes.dtype | None = None) -> Any:
    """Decorates an `autograd.Function`'s `forward`, so that `custom_bwd` can restore its autocast setting.

    Under autocast, `cast_inputs` converts the floating-point arguments and turns autocast off inside.
    """
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    def converted(value: Any) -> Any:
        is_float = (
            isinstance(value, Tensor) and value.is_floating_point() and value.dtype is not dtypes.float64
        )
        return value.to(cast_inputs) if is_float and value.is_cpu == (device_type == "cpu") else value

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        ctx._autocast = MODE.get().autocast
        if cast_inputs is not None and is_autocast_enabled(device_type):
            args, kwargs = pytree.mapped(converted, (args, kwargs))
            ctx._autocast = _setting_with(_kind_of(device_type), None)
        with changed_mode(autocast=ctx._autocast):
            return fwd(ctx, *args, **kwargs)

    return forward


def custom_bwd(bwd: Any = None, *, device_type: str) -> Any:
    """Decorates an `autograd.Function`'s `backward` to run with the autocast setting of its `forward`."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *grads: Any) -> Any:
        with changed_mode(autocast=ctx._autocast):
            return bwd(ctx, *grads)

    return backward
