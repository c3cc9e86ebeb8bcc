"""The encoder and decoder of "Attention Is All You Need", and their layers."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

from ..._core import narrowed
from ..._core.autograd.grad_mode import is_grad_enabled
from ..._core.mode import autocast_dtype
from ..._executors.registry import DeviceLike
from ..._graph.dtypes import bool_, dtype, float64
from ..._ops.base.creation import full
from ..._tensor import Tensor
from .. import functional as F
from .. import init
from .activation import GELU, ReLU
from .attention import MultiheadAttention
from .container import ModuleList
from .dropout import Dropout
from .linear import Linear
from .module import Module
from .normalization import LayerNorm

# fmt: off
__all__ = [
    "Transformer", "TransformerDecoder", "TransformerDecoderLayer", "TransformerEncoder",
    "TransformerEncoderLayer",
]
# fmt: on

_Block: TypeAlias = Callable[[Tensor], Tensor]
_ACTIVATIONS: dict[str, _Block] = {"relu": F.relu, "gelu": F.gelu}


class _Layer(Module):
    _attentions: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | _Block = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: dtype | None = None,
    ) -> None:
        super().__init__()
        if isinstance(activation, str) and activation not in _ACTIVATIONS:
            raise RuntimeError(f"activation must be 'relu', 'gelu' or a callable, not {activation!r}")
        shared: dict[str, Any] = {"bias": bias, "device": device, "dtype": dtype}
        for name in self._attentions:
            self.add_module(
                name, MultiheadAttention(d_model, nhead, dropout, batch_first=batch_first, **shared)
            )
        self.linear1 = Linear(d_model, dim_feedforward, **shared)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, **shared)
        blocks = range(1, len(self._attentions) + 2)
        for number in blocks:
            self.add_module(f"norm{number}", LayerNorm(d_model, layer_norm_eps, **shared))
        for number in blocks:
            self.add_module(f"dropout{number}", Dropout(dropout))
        self.norm_first = norm_first
        self.activation = _ACTIVATIONS[activation] if isinstance(activation, str) else activation

    def _through(self, x: Tensor, *attentions: _Block) -> Tensor:
        """Each attention and then the feed-forward block, with a residual connection and a norm apiece."""
        if x.dtype is float64:  # the residual connections would keep it so
            x, _ = narrowed(x, self.linear1.weight)
        for number, block in enumerate((*attentions, self._feed_forward), 1):
            norm, dropout = getattr(self, f"norm{number}"), getattr(self, f"dropout{number}")
            x = x + dropout(block(norm(x))) if self.norm_first else norm(x + dropout(block(x)))
        return x

    def _feed_forward(self, x: Tensor) -> Tensor:
        return self.linear2(self.dropout(self.activation(self.linear1(x))))


def _attending(
    layer: Module, memory: Tensor | None, mask: Tensor | None, padding: Tensor | None, is_causal: bool
) -> _Block:
    """A block that attends to `memory`, or without one to its own input."""

    def attend(x: Tensor) -> Tensor:
        source = x if memory is None else memory
        return layer(
            x,
            source,
            source,
            key_padding_mask=padding,
            need_weights=False,
            attn_mask=mask,
            is_causal=is_causal,
        )[0]

    return attend


class TransformerEncoderLayer(_Layer):
    """Self-attention and a feed-forward block. With `norm_first`, each norm comes before its block."""

    _attentions = ("self_attn",)

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        return self._through(src, _attending(self.self_attn, None, src_mask, src_key_padding_mask, is_causal))


class TransformerDecoderLayer(_Layer):
    """Self-attention, attention to the encoder's `memory`, and a feed-forward block."""

    _attentions = ("self_attn", "multihead_attn")

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        return self._through(
            tgt,
            _attending(self.self_attn, None, tgt_mask, tgt_key_padding_mask, tgt_is_causal),
            _attending(self.multihead_attn, memory, memory_mask, memory_key_padding_mask, memory_is_causal),
        )


class _Stack(Module):
    def __init__(self, layer: Module, num_layers: int, norm: Module | None) -> None:
        super().__init__()
        self.layers = ModuleList(copy.deepcopy(layer) for _ in range(num_layers))
        self.num_layers = num_layers
        self.norm = norm

    def _through(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        for layer in self.layers:
            x = layer(x, *args, **kwargs)
        return x

    def _normalized(self, x: Tensor) -> Tensor:
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Stack):
    """`num_layers` copies of a layer, and then `norm`.

    `enable_nested_tensor` permits PyTorch's fast path, which skips padding in inference. Wherever PyTorch
    would take it, the padded positions are zero before `norm`.
    """

    use_nested_tensor = True  # programs clear this to leave the fast path

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__(encoder_layer, num_layers, norm)
        self.enable_nested_tensor = enable_nested_tensor
        self.mask_check = mask_check

    def forward(
        self,
        src: Tensor,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        padding, skipped = src_key_padding_mask, None
        if padding is not None and mask is None and self._skips_padding(src, padding):
            skipped, padding = self._skipped_positions(padding)
            src = src.masked_fill(skipped, 0)
        x = self._through(src, src_mask=mask, src_key_padding_mask=padding, is_causal=bool(is_causal))
        return self._normalized(x if skipped is None else x.masked_fill(skipped, 0))

    def _skips_padding(self, src: Tensor, padding: Tensor) -> bool:
        """The conditions of PyTorch's fast path, but for the one on the mask's values."""
        layer = self.layers[0]
        return (
            self.enable_nested_tensor
            and self.use_nested_tensor
            and isinstance(layer, TransformerEncoderLayer)
            and not layer.training
            and not layer.norm_first
            and layer.self_attn.batch_first
            and layer.self_attn.in_proj_bias is not None
            and layer.self_attn.num_heads % 2 == 0
            and (layer.activation in (F.relu, F.gelu) or isinstance(layer.activation, ReLU | GELU))
            and layer.norm1.eps == layer.norm2.eps
            and src.ndim == 3
            and padding.shape == src.shape[:2]
            and autocast_dtype(src) is None
            and not (is_grad_enabled() and any(each.requires_grad for each in (src, *layer.parameters())))
        )

    def _skipped_positions(self, padding: Tensor) -> tuple[Tensor, Tensor]:
        """What the fast path skips, as (N, L, 1), and a padding mask that hides it. Nothing is read back."""
        is_padded = padding != 0
        if self.mask_check:  # padding that is not all at the ends of the rows rules the fast path out
            skipped = is_padded & (is_padded[:, 1:] | ~is_padded[:, :-1]).all()
        else:  # the padding is taken to be there
            skipped = is_padded.sort(1).values
            padding = padding.new_zeros(padding.shape)
        return skipped.unsqueeze(-1), padding.masked_fill(
            skipped, True if padding.dtype is bool_ else -math.inf
        )


class TransformerDecoder(_Stack):
    """`num_layers` copies of a layer, and then `norm`."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        x = self._through(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=bool(tgt_is_causal),
            memory_is_causal=memory_is_causal,
        )
        return self._normalized(x)


class Transformer(Module):
    """An encoder and a decoder. It has no embeddings, positions or output head."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | _Block = "relu",
        custom_encoder: Module | None = None,
        custom_decoder: Module | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: dtype | None = None,
    ) -> None:
        super().__init__()
        sizes = d_model, nhead, dim_feedforward

        def stacked(stack: Callable[..., Module], kind: type[_Layer], depth: int) -> Module:
            layer = kind(
                *sizes, dropout, activation, layer_norm_eps, batch_first, norm_first, bias, device, dtype
            )
            return stack(
                layer, depth, LayerNorm(d_model, layer_norm_eps, bias=bias, device=device, dtype=dtype)
            )

        self.encoder = custom_encoder or stacked(
            TransformerEncoder, TransformerEncoderLayer, num_encoder_layers
        )
        self.decoder = custom_decoder or stacked(
            TransformerDecoder, TransformerDecoderLayer, num_decoder_layers
        )
        self.d_model = d_model
        self.nhead = nhead
        self.batch_first = batch_first
        for parameter in self.parameters():
            if parameter.ndim > 1:
                init.xavier_uniform_(parameter)

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        if not src.shape[-1] == tgt.shape[-1] == self.d_model:
            raise RuntimeError(
                f"src {tuple(src.shape)} and tgt {tuple(tgt.shape)} must both have {self.d_model} features"
            )
        return self.decoder(
            tgt,
            self.encoder(
                src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal
            ),
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )

    @staticmethod
    def generate_square_subsequent_mask(
        sz: int, device: DeviceLike = None, dtype: dtype | None = None
    ) -> Tensor:
        """The causal mask: -inf above the diagonal, and 0 elsewhere."""
        return full((sz, sz), -math.inf, device=device, dtype=dtype).triu(1)
