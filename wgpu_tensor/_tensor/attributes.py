"""What a tensor is besides its operations: its attributes, its gradient state and Python's protocols."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Self, cast, overload

import numpy as np

from .. import _core
from .._api import overrides
from .._core.autograd import tape
from .._core.autograd.engine import note_grad_access
from .._core.trace import note_addressing
from .._executors.registry import META, able_to_hold, executor_for
from .._graph import dtypes, host
from .._graph import layout as layouts
from .._graph.device import device as Device
from .._graph.layout import Shape, Size
from .._ops.base.arguments import wrap_dim

if TYPE_CHECKING:
    from . import Tensor

_STATE = ("_cell", "_layout", "_offset", "dtype", "_executor", "_level", "_history", "_base")


class Attributes(_core.TensorState):
    __slots__ = ()

    layout = layouts.layout.strided
    is_mkldnn = is_nested = is_quantized = is_sparse = is_sparse_csr = False
    is_mps = is_xla = is_xpu = False
    _frozen_edge: tape.Edge | None = None  # its edge as a leaf, while `requires_grad` is switched off

    @property
    def _tensor(self) -> Tensor:
        return cast("Tensor", self)

    @staticmethod
    def _make_subclass(cls: type[Any], data: Tensor, requires_grad: bool = False) -> Any:
        """A leaf of class `cls` over the storage of `data`."""
        made = _recast(tape.detach(data), cls)
        return made.requires_grad_() if requires_grad else made

    def as_subclass(self, cls: type[Any]) -> Any:
        """A view of another class, which gradients flow through."""
        with overrides.suspended():
            return _recast(self._tensor.view(self.shape), cls)

    # Attributes

    @property
    def shape(self) -> Size:
        """The size of each dim."""
        return self._layout.size

    @property
    def ndim(self) -> int:
        """The number of dims."""
        return self._layout.ndim

    @property
    def device(self) -> Device:
        """Where the elements are: `cpu`, or `webgpu` with an adapter's index."""
        return self._executor.device

    @property
    def is_cuda(self) -> bool:
        """Whether the tensor is on a GPU, of any make."""
        return self._executor.device._is_gpu

    @property
    def is_cpu(self) -> bool:
        """Whether the tensor is on the NumPy device."""
        return self._executor.is_host

    @property
    def is_meta(self) -> bool:
        """Whether the tensor has a shape and a dtype, but no values."""
        return self._executor is META

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """`numel() * itemsize`, whatever the storage holds besides."""
        return self._layout.numel * self.dtype.itemsize

    @overload
    def size(self, dim: None = None) -> Size: ...
    @overload
    def size(self, dim: int) -> int: ...
    def size(self, dim: int | None = None) -> Any:
        """`shape`, or the size of one dim."""
        return self._layout.size if dim is None else self._layout.shape[wrap_dim(dim, self.ndim)]

    @overload
    def stride(self, dim: None = None) -> tuple[int, ...]: ...
    @overload
    def stride(self, dim: int) -> int: ...
    def stride(self, dim: int | None = None) -> Any:
        """How many stored elements apart neighbours lie: along each dim, or along one."""
        return self._layout.strides if dim is None else self._layout.strides[wrap_dim(dim, self.ndim)]

    def storage_offset(self) -> int:
        """How many elements into its storage the tensor starts."""
        note_addressing(self._cell)
        return self._offset

    def dim_order(self) -> tuple[int, ...]:
        """The dims from outermost to innermost in memory."""
        return layouts.memory_order(self._layout)

    def dim(self) -> int:
        """The number of dims."""
        return self._layout.ndim

    def numel(self) -> int:
        """The number of elements: the product of the sizes."""
        return self._layout.numel

    def element_size(self) -> int:
        """The bytes of one element."""
        return self.dtype.itemsize

    def is_floating_point(self) -> bool:
        """Whether the dtype is float16, bfloat16, float32 or float64."""
        return self.dtype.is_floating_point

    def is_complex(self) -> bool:
        """Whether the dtype is complex64 or complex128."""
        return self.dtype.is_complex

    def data_ptr(self) -> int:
        """The address of the first element, or 0 if there is none. A GPU's can be compared, but not read."""
        _core.run_eagerly("asks for a tensor's address")
        start = _core.Storage.of(self._tensor).address if self._layout.numel else 0
        return start and start + self._offset * self.dtype.itemsize

    def pin_memory(self) -> Self:
        """This tensor itself: WebGPU has no pinned memory."""
        return self

    def record_stream(self, stream: object) -> None:
        """Has nothing to do: a device runs all its work in one order."""

    def to_dense(self) -> Self:
        """A sparse tensor with its zeros filled in. A dense one is given back as it is."""
        return self

    ndimension = dim
    nelement = numel

    # Gradient state

    @property
    def requires_grad(self) -> bool:
        """Whether operations on this tensor are recorded for `backward`. A leaf's may be set."""
        return tape.requires_grad(self._tensor)

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        self.requires_grad_(wanted)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Sets `requires_grad` on a leaf, and gives the tensor."""
        tensor = tape.taped(self._tensor)
        if requires_grad == self.requires_grad:
            return self
        if not tape.is_leaf(tensor):
            raise RuntimeError(
                "you can only change requires_grad flags of leaf variables. Use detach() instead."
            )
        if not dtypes.is_differentiable(self.dtype):
            raise RuntimeError("only Tensors of floating point and complex dtype can require gradients")
        if requires_grad:
            tape.make_leaf(tensor)
        else:
            tape.freeze(tensor)
        return self

    @property
    def is_leaf(self) -> bool:
        """Whether no recorded operation made this tensor. `backward` fills the `.grad` of leaves."""
        return tape.is_leaf(tape.taped(self._tensor))

    @property
    def retains_grad(self) -> bool:
        """Whether this is no leaf, and `retain_grad` was called on it."""
        edge = tape.history(tape.taped(self._tensor))
        return bool(edge and edge[0].edges and edge[1] in (edge[0].retained or ()))

    @property
    def grad_fn(self) -> tape.Entry | None:
        """The tape's entry for the operation that made this tensor, or None for a leaf."""
        edge = tape.history(tape.taped(self._tensor))
        return edge[0] if edge and edge[0].edges else None

    @property
    def grad(self) -> Tensor | None:
        """The sum of the gradients that `backward` has left here, or None. It may be set."""
        tensor = self._tensor if self._level is None else tape.taped(self._tensor)
        note_grad_access(tensor)
        return tensor._grad

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        if grad is not None:
            if not isinstance(grad, Attributes):
                raise TypeError(f"a gradient must be a Tensor or None, not {type(grad).__name__}")
            grad = grad if grad._executor is self._executor else grad.to(self.device)
            if grad.shape != self.shape or grad.dtype is not self.dtype:
                raise RuntimeError(
                    f"cannot assign a gradient of {grad.dtype} and size {list(grad.shape)} to a tensor of "
                    f"{self.dtype} and size {list(self.shape)}"
                )
        tensor = tape.taped(self._tensor)
        note_grad_access(tensor)
        tensor._grad = grad

    @property
    def data(self) -> Tensor:
        """`detach()`. Assigning to it gives this tensor another's storage, shape, dtype and device."""
        return self.detach()

    @data.setter
    def data(self, source: Tensor) -> None:
        if not isinstance(source, Attributes):
            raise TypeError(f"data must be a Tensor, not {type(source).__name__}")
        source = _core.live(source)
        if self._level is not None or source._level is not None:
            raise RuntimeError("`.data` cannot be assigned inside a function transform")
        if self.requires_grad and not dtypes.is_differentiable(source.dtype):
            raise RuntimeError(
                "data set to a tensor that requires gradients must be floating point or complex"
            )
        if (source._cell, source._layout, source._offset) == (self._cell, self._layout, self._offset):
            return
        self._cell, self._layout, self._offset = source._cell, source._layout, source._offset
        self.dtype, self._executor, self._base = source.dtype, source._executor, None

    def detach(self) -> Tensor:
        """The same storage, cut off from every derivative."""
        return tape.detach(self._tensor)

    def detach_(self) -> Self:
        """Cuts this tensor, which must not be a view, off from every derivative. Its views keep theirs."""
        if self._base is not None or self._level is not None:
            raise RuntimeError(
                "Can't detach views, or a transform's tensors, in place. Use detach() instead."
            )
        tape.detach_in_place(self._tensor)
        return self

    # Python's protocols

    def __hash__(self) -> int:
        return id(self)

    def __len__(self) -> int:
        if not self._layout.ndim:
            raise TypeError("len() of a 0-d tensor")
        return self._layout.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        if not self._layout.ndim:
            raise TypeError("iteration over a 0-d tensor")
        return iter(self._tensor.unbind())

    def __reversed__(self) -> Tensor:
        return self._tensor.flip(0)

    def __contains__(self, element: Any) -> bool:
        return bool((self._tensor == element).any())

    def __bool__(self) -> bool:
        if self._layout.numel != 1:
            raise RuntimeError(f"Boolean value of Tensor with {self._layout.numel} values is ambiguous")
        return bool(self._tensor.item())

    def _number(self) -> Any:
        if self._layout.numel != 1:
            raise ValueError("only one element tensors can be converted to Python scalars")
        return self._tensor.item()

    def __float__(self) -> float:
        return float(self._number())

    def __int__(self) -> int:
        return int(self._number())

    def __complex__(self) -> complex:
        return complex(self._number())

    def __index__(self) -> int:
        if self._layout.numel != 1 or dtypes.is_differentiable(self.dtype):
            raise TypeError("only integer tensors of a single element can be converted to an index")
        return int(self._tensor.item())

    def __format__(self, spec: str) -> str:
        return object.__format__(self, spec) if self._layout.ndim else format(self._tensor.item(), spec)

    __array_priority__ = 1000  # so that `array * tensor` is ours to answer

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> host.Array:
        if copy is False and not self._executor.is_host:
            raise ValueError("a tensor on a GPU cannot share its memory with an array")
        return np.asarray(self._tensor.numpy(), dtype, copy=copy)

    def _attributes(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _PRIVATE_ATTRIBUTES}

    def __reduce_ex__(self, protocol: Any) -> tuple[Callable[..., Any], tuple[Any, ...], Any]:
        if self.is_meta:
            outline = type(self), tuple(self.shape), self.stride(), self.dtype._name, self.requires_grad
            return rebuild_meta_tensor_v1, outline, self._attributes() or None
        stored = _core.read(self._tensor)
        arguments = type(self), stored, self.dtype._name, self.device._type, self.requires_grad
        return rebuild_tensor_v1, arguments, self._attributes() or None

    def __deepcopy__(self, memo: dict[Any, Any]) -> Self:
        tensor = _core.live(self._tensor)
        if not tensor.is_leaf or tensor._level is not None:
            raise RuntimeError(
                "Only leaf tensors, which the user made, can be deep-copied. Use detach() first."
            )
        if tensor._cell not in memo:  # the whole storage, so that views of one tensor stay views of its copy
            memo[tensor._cell] = _core.Storage.of(_core.Storage.of(tensor).flat().clone())
        data = memo[tensor._cell].view(tensor._layout, tensor._offset)
        memo[id(self)] = made = self._make_subclass(type(self), data, tensor.requires_grad)
        made.__dict__.update(copy.deepcopy(self._attributes(), memo))
        if type(self) is type(data):  # as in PyTorch, a Parameter's copy starts with no gradient
            made._grad = copy.deepcopy(tensor._grad, memo)
        return made


def _recast(source: Tensor, cls: type[Any]) -> Any:
    made = object.__new__(cls)
    for name in _STATE:
        setattr(made, name, getattr(source, name))
    vars(made).update(vars(source))
    return made


_PRIVATE_ATTRIBUTES = {
    "_detached_edges",
    "_after_accumulate",
    "_frozen_edge",
    "_grad",
    "_inner",
    "_tangent",
    "_base_seen",
}


def rebuild_tensor_v1(
    cls: type[Any], stored: host.Array, dtype: str, device: str, requires_grad: bool
) -> Any:
    """What a pickled tensor calls. A new format gets a function of its own."""
    executor = able_to_hold(
        dtypes.BY_NAME[dtype], executor_for("cpu" if device == "cpu" else None), warn=False
    )
    data = _core.holding(stored.flatten(), layouts.contiguous(stored.shape), dtypes.BY_NAME[dtype], executor)
    return Attributes._make_subclass(cls, data, requires_grad)


def rebuild_meta_tensor_v1(
    cls: type[Any], shape: Shape, strides: Shape, dtype: str, requires_grad: bool
) -> Any:
    """What a pickled tensor that has no values calls."""
    layout = layouts.layout_of(shape, strides)
    flat = _core.allocate(layouts.contiguous((layout.span,)), dtypes.BY_NAME[dtype], META)
    return Attributes._make_subclass(cls, _core.Storage.of(flat).view(layout), requires_grad)
