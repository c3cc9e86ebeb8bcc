"""The kinds of tensor that a module registers when they are assigned to it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self, cast

from .._api import overrides
from .._executors.registry import DeviceLike
from .._graph.dtypes import dtype
from .._ops.base.creation import empty
from .._tensor import Tensor

__all__ = ["Buffer", "Parameter", "UninitializedBuffer", "UninitializedParameter", "is_lazy"]


class _Registered(Tensor):
    __torch_function__ = staticmethod(overrides.not_overriding)

    @classmethod
    def _over(cls, data: Tensor | None, requires_grad: bool) -> Self:
        if data is None:
            data = empty(0)
        if not isinstance(data, Tensor):
            raise TypeError(f"{cls.__name__} takes a tensor, not {type(data).__name__}")
        return cast(Self, Tensor._make_subclass(cls, data, requires_grad))


class _AlsoSubclassesThatAreMarked(type):
    def __instancecheck__(cls, instance: object) -> bool:
        is_marked = (
            cls is Parameter and isinstance(instance, Tensor) and getattr(instance, "_is_param", False)
        )
        return is_marked or super().__instancecheck__(instance)


class Parameter(_Registered, metaclass=_AlsoSubclassesThatAreMarked):
    """A leaf tensor that a module trains. It shares its storage with `data`.

    Made from a subclass with a `__torch_function__`, it keeps that class, and `isinstance` takes it for both.
    """

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        if cls is Parameter and isinstance(data, Tensor) and overrides.overrides(type(data)):
            marked: Any = data.detach().requires_grad_(requires_grad)
            marked._is_param = True
            return marked
        return cls._over(data, requires_grad)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class Buffer(_Registered):
    """A module's state that is not trained. With `persistent=False` it stays out of `state_dict`."""

    persistent = True

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Self:
        buffer = cls._over(data, getattr(data, "requires_grad", False))
        buffer.persistent = persistent
        return buffer


class _Uninitialized(_Registered):
    """Has no elements until its module learns their number from an input or a checkpoint."""

    _becomes: type[Any]

    def materialize(
        self, shape: Sequence[int], device: DeviceLike = None, dtype: dtype | None = None
    ) -> None:
        """Allocates the elements, without setting them."""
        self.data = empty(shape, device=self.device if device is None else device, dtype=dtype or self.dtype)
        self.__class__ = self._becomes

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class UninitializedParameter(_Uninitialized, Parameter):
    """A parameter whose shape is not known yet."""

    _becomes = Parameter

    def __new__(
        cls, requires_grad: bool = True, device: DeviceLike = None, dtype: dtype | None = None
    ) -> Self:
        return cls._over(empty(0, device=device, dtype=dtype), requires_grad)


class UninitializedBuffer(_Uninitialized, Buffer):
    """A buffer whose shape is not known yet."""

    _becomes = Buffer

    def __new__(
        cls,
        requires_grad: bool = False,
        device: DeviceLike = None,
        dtype: dtype | None = None,
        persistent: bool = True,
    ) -> Self:
        buffer = cls._over(empty(0, device=device, dtype=dtype), requires_grad)
        buffer.persistent = persistent
        return buffer


def is_lazy(param: object) -> bool:
    """Whether `param` still waits for its shape."""
    return isinstance(param, _Uninitialized)
