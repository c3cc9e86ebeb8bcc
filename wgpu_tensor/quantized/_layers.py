"""Linear and embedding layers over packed weights."""

from __future__ import annotations

from typing import Any, NoReturn, Self

from .._api.overrides import not_overriding
from .._graph import dtypes
from .._graph.block_formats import FORMATS
from .._ops.products.quantized import dequantize, quantized_linear
from .._tensor import Tensor
from ..nn import Module, Parameter
from ..nn import functional as F


def _refuse_write() -> NoReturn:
    raise RuntimeError(
        "A quantized layer's weight is read-only: it is unpacked from `blocks` at each read. "
        "Change or train the float layer, and quantize it afterwards."
    )


class _UnpackedWeight(Tensor):
    """A frozen cell refuses writes to the elements. This refuses those that change only the tensor."""

    __torch_function__ = staticmethod(not_overriding)

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, source: Tensor) -> None:
        # `weight.data = weight.data.to(...)` with nothing to convert changes nothing.
        if not (isinstance(source, Tensor) and source.is_set_to(self)):
            _refuse_write()

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        return _refuse_write() if requires_grad else self

    def set_(self, *args: Any, **kwargs: Any) -> NoReturn:
        _refuse_write()

    # Shown, copied and stored as a plain tensor.
    _is_saved_as_plain = True

    def __repr__(self) -> str:
        return repr(self.detach())

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.detach().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict[Any, Any]) -> Any:
        return self.clone()


class _PackedMatrix(Module):
    def __init__(self, blocks: Tensor, format: str, columns: int | None, dtype: dtypes.dtype) -> None:
        super().__init__()
        self.format = format
        stored = _stored_columns(blocks, format)
        self._columns = stored if columns is None else columns
        self._padding = stored - self._columns
        if not 0 <= self._padding < FORMATS[format].weights:
            raise ValueError(
                f"Rows of {blocks.shape[1]} bytes hold {stored} {format} weights, not {columns}."
            )
        # Some formats take the same room, so only the key stops one from loading as another.
        self._key = f"weight_{format.lower()}"
        self.register_buffer(self._key, blocks)
        # Holds nothing but a dtype, which `half()` and `to()` then keep up to date.
        self.register_buffer("_floats", blocks.new_empty(0, dtype=dtype), persistent=False)

    @property
    def blocks(self) -> Tensor:
        """The packed weight, as uint8 of shape (rows, bytes per row)."""
        return self._buffers[self._key]  # type: ignore[return-value]

    @property
    def weight(self) -> Tensor:
        """An unpacked copy, for code that reads it. A write raises, since it could not reach the layer."""
        unpacked = self._unpacked(self.blocks)
        unpacked._cell.frozen = True
        return unpacked.as_subclass(_UnpackedWeight)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight":
            _refuse_write()
        super().__setattr__(name, value)

    def _unpacked(self, blocks: Tensor) -> Tensor:
        return dequantize(blocks, FORMATS[self.format])[..., : self._columns].to(self._floats.dtype)

    def _look_up(self, ids: Tensor) -> Tensor:
        return self._unpacked(F.embedding(ids, self.blocks))


def _stored_columns(blocks: Tensor, format: str) -> int:
    if format not in FORMATS:
        raise ValueError(f"The block format {format!r} is not supported; supported: {', '.join(FORMATS)}.")
    block = FORMATS[format]
    if blocks.dtype is not dtypes.uint8 or blocks.ndim != 2 or blocks.shape[1] % block.bytes:
        raise ValueError(
            f"{format} weights are uint8 of shape (rows, a multiple of {block.bytes}), "
            f"not {blocks.dtype} of shape {tuple(blocks.shape)}."
        )
    return block.columns(blocks.shape[1])


class QuantizedLinear(_PackedMatrix):
    """`nn.Linear` over `blocks` in a GGUF `format`, such as "Q8_0". Gradients reach the input and the bias.

    `in_features` is needed only if each row's last block is partly padding. `dtype` is that of `weight`.
    """

    def __init__(
        self,
        blocks: Tensor,
        format: str,
        bias: Parameter | None = None,
        *,
        in_features: int | None = None,
        dtype: dtypes.dtype = dtypes.float32,
    ) -> None:
        super().__init__(blocks, format, in_features, dtype)
        self.in_features, self.out_features = self._columns, len(blocks)
        self.register_parameter("bias", bias)

    def forward(self, input: Tensor) -> Tensor:
        """Maps (..., in_features) to (..., out_features), with no unpacked copy of the weight."""
        if input.shape[-1:] != (self.in_features,):
            raise RuntimeError(
                f"QuantizedLinear: expected {self.in_features} features, not shape {tuple(input.shape)}"
            )
        padded = F.pad(input, (0, self._padding)) if self._padding else input
        product = quantized_linear(padded, self.blocks, FORMATS[self.format])
        return product if self.bias is None else product + self.bias.to(product.dtype)

    def extra_repr(self) -> str:
        """The sizes and the block format, for `repr`."""
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}, format={self.format}"


class QuantizedEmbedding(_PackedMatrix):
    """`nn.Embedding` over `blocks` in a GGUF `format`. Only the rows that are looked up are unpacked."""

    def __init__(
        self,
        blocks: Tensor,
        format: str,
        *,
        embedding_dim: int | None = None,
        dtype: dtypes.dtype = dtypes.float32,
    ) -> None:
        super().__init__(blocks, format, embedding_dim, dtype)
        self.num_embeddings, self.embedding_dim = len(blocks), self._columns

    def forward(self, input: Tensor) -> Tensor:
        """The rows that the ids in `input` name, as (..., embedding_dim)."""
        return self._look_up(input)

    def extra_repr(self) -> str:
        """The sizes and the block format, for `repr`."""
        return f"{self.num_embeddings}, {self.embedding_dim}, format={self.format}"
