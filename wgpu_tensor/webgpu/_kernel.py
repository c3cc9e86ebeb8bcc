"""A user's own WGSL as an operation."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from .._core import apply
from .._core.autograd.function import Function
from .._executors import registry
from .._executors.webgpu.executor import GpuExecutor
from .._graph import dtypes
from .._graph.attributes import Result
from .._graph.layout import contiguous_format
from .._graph.node import Node
from .._graph.primitives import Custom
from .._ops.base.arguments import new_shape
from .._ops.base.promotion import as_operand
from .._ops.shape.join import stack
from .._runtime.backend import MAX_GRID, ShaderError
from .._runtime.shader_errors import SOURCE_NOTE
from .._tensor import Tensor

_TAKEN_NAMES = {"result", "params", "size", "element", "main", "compute"}
_DTYPES = (dtypes.float32, dtypes.int32, dtypes.int64, dtypes.complex64)


class Kernel:
    """What `webgpu.kernel` returns. Call it with one tensor or number for each of its inputs."""

    def __init__(
        self,
        source: str,
        inputs: Sequence[str],
        backward: Callable[..., Any] | None,
        jvp: Callable[..., Any] | None,
        name: str,
    ) -> None:
        names = (inputs,) if isinstance(inputs, str) else tuple(inputs)
        for each in names:
            if (
                not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", each)
                or each in _TAKEN_NAMES
                or names.count(each) > 1
            ):
                raise ValueError(
                    f"{name}: {each!r} cannot name an input. Use a WGSL name that is not yet taken."
                )
        self._primitive = Custom(source, names, label=name, batch=self._one_by_one)
        self._compiled: set[tuple[Any, ...]] = set()
        self._function = _differentiable(self._launch, backward, jvp, name)

    def __call__(
        self,
        *inputs: Any,
        shape: Sequence[int] | None = None,
        dtype: dtypes.dtype | None = None,
        grid: int | Sequence[int] | None = None,
    ) -> Tensor:
        """Runs the kernel. The result has the first tensor's shape and dtype, unless others are given."""
        name, names = self._primitive.label, self._primitive.operand_names
        if len(inputs) != len(names):
            raise TypeError(f"{name} takes {len(names)} inputs ({', '.join(names)}), but got {len(inputs)}")
        operands = [as_operand(each) for each in inputs]
        tensors = [each for each in operands if isinstance(each, Tensor)]
        if not tensors:
            raise TypeError(f"{name} needs at least one tensor among its inputs")
        of = dtype or tensors[0].dtype
        for each in (of, *(tensor.dtype for tensor in tensors)):
            if each not in _DTYPES:
                raise TypeError(
                    f"{name} works on {', '.join(map(str, _DTYPES))}, not on {each}. Convert it first."
                )
        for each in operands:
            if type(each) is complex or (type(each) is int and not -(1 << 31) <= each < 1 << 31):
                raise ValueError(f"{name}: {each} fits neither an f32 nor an i32")
        sizes = tensors[0]._layout.shape if shape is None else new_shape(shape)
        return self._function.apply(Result(sizes, of, None if grid is None else _grid(name, grid)), *operands)

    def _launch(self, attrs: Result, *operands: Any) -> Tensor:
        executors = (each._executor for each in operands if isinstance(each, Tensor))
        executor = (
            next((each for each in executors if isinstance(each, GpuExecutor)), None)
            or registry.gpu_executor()
        )
        whole = [_whole(each.to(executor.device)) if isinstance(each, Tensor) else each for each in operands]
        result = apply(self._primitive, *whole, attrs=attrs)
        kinds = (
            executor,
            attrs.dtype,
            attrs.grid is None,
            *(getattr(each, "dtype", type(each)) for each in whole),
        )
        if kinds not in self._compiled and result._level is None and result.numel():
            node = result._cell.node
            try:
                executor.check_shaders(node)
            except ShaderError as error:
                result._cell.point_at(Node.holding(error, node.dtype, node.size))  # so that it never runs
                raise ShaderError(self._in_users_terms(str(error))) from None
            self._compiled.add(kinds)
        return result

    def _in_users_terms(self, report: str) -> str:
        """The driver's message, and the user's own lines, with which the shader begins."""
        message, _, _ = report.rpartition(SOURCE_NOTE)
        own = [f"{number:4} {line}" for number, line in enumerate(self._primitive.source.splitlines(), 1)]
        return "\n".join([f"{self._primitive.label} does not compile: {message.strip()}", *own])

    def _one_by_one(self, size: int, operands: Sequence[Any], batched: Sequence[bool], attrs: Any) -> Tensor:
        examples = [
            each.unbind() if has else [each] * size for each, has in zip(operands, batched, strict=True)
        ]
        return stack([self._launch(attrs, *example) for example in zip(*examples, strict=True)])


def _whole(tensor: Tensor) -> Tensor:
    """The tensor in row-major storage of its own, since the shader sees the whole buffer."""
    is_whole = tensor._layout.contiguous and tensor._layout.numel == tensor._cell.node.size
    return tensor if is_whole else tensor.clone(memory_format=contiguous_format)


def _grid(name: str, given: int | Sequence[int]) -> tuple[int, ...]:
    counts = new_shape([given])
    if not 1 <= len(counts) <= 3 or not all(1 <= count <= MAX_GRID for count in counts):
        raise ValueError(f"{name}: a grid is one to three counts of workgroups, each from 1 to {MAX_GRID}")
    return (*counts, 1, 1)[:3]


def _differentiable(launch: Callable[..., Tensor], by_vjp: Any, by_jvp: Any, name: str) -> type[Function]:
    def restored(ctx: Any) -> list[Any]:
        return [
            number if each is None else each
            for each, number in zip(ctx.saved_tensors, ctx.numbers, strict=True)
        ]

    class UserKernel(Function):
        @staticmethod
        def forward(ctx: Any, attrs: Any, *operands: Any) -> Tensor:
            values = [launch(attrs, *operands), *operands]
            tensors = [each if isinstance(each, Tensor) else None for each in values]
            ctx.numbers = [None if isinstance(each, Tensor) else each for each in values]
            ctx.save_for_backward(*tensors)
            ctx.save_for_forward(*tensors)
            return values[0]

        @staticmethod
        def backward(ctx: Any, *grads: Any) -> Any:
            if by_vjp is None:
                raise NotImplementedError(f"{name} has no gradient. Pass backward= to webgpu.kernel.")
            results = by_vjp(grads[0], *restored(ctx))
            return None, *(results if isinstance(results, tuple | list) else [results])

        @staticmethod
        def jvp(ctx: Any, *tangents: Any) -> Any:
            if by_jvp is None:
                raise NotImplementedError(f"{name} has no forward derivative. Pass jvp= to webgpu.kernel.")
            return by_jvp(tangents[1:], *restored(ctx))

    UserKernel.__name__ = name
    return UserKernel
