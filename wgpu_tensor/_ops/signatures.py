"""The types of the functions that rows make. Unlike `Callable`, they show editors the parameters' names."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol, Self, overload

if TYPE_CHECKING:
    from .._graph.layout import memory_format
    from .._tensor import Tensor
    from .promotion import Operand


class Unary(Protocol):
    """An elementwise function of one tensor, which also serves as a method."""

    def __call__(self, input: Tensor) -> Tensor: ...

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type) -> Callable[[], Tensor]: ...


class _BinaryMethod(Protocol):
    def __call__(self, other: Operand) -> Tensor: ...


class Binary(Protocol):
    """An elementwise function of two operands that broadcast, which also serves as a method."""

    def __call__(self, input: Operand, other: Operand) -> Tensor: ...

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type) -> _BinaryMethod: ...


class _ConverterMethod(Protocol):
    def __call__(self, memory_format: memory_format = ...) -> Tensor: ...


class Converter(Protocol):
    """A method that converts to one dtype."""

    def __call__(self, tensor: Tensor, /, memory_format: memory_format = ...) -> Tensor: ...

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type) -> _ConverterMethod: ...


class Polynomial(Protocol):
    """A family of polynomials, at the points `x` and of degree `n`."""

    def __call__(self, x: Operand, n: Operand) -> Tensor: ...
