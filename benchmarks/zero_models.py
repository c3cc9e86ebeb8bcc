"""GGUF files with the layers of well-known models, and weights of zero. They serve where nothing is run."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np

_VOCABULARY = 256
# By llama-quantize's names: the type of most matrices and that of the finer ones, and then the same for rows
# that are not whole K blocks. Any other name is one type for all.
_MIXES = {
    "Q2_K": (("Q2_K", "Q3_K"), ("IQ4_NL", "IQ4_NL")),
    "Q3_K_M": (("Q3_K", "Q4_K"), ("IQ4_NL", "Q5_0")),
    "Q4_K_M": (("Q4_K", "Q6_K"), ("Q5_0", "Q8_0")),
    "IQ4_XS": (("IQ4_XS", "IQ4_XS"), ("IQ4_NL", "IQ4_NL")),
    "MXFP4_MOE": (("MXFP4", "MXFP4"),) * 2,  # which llama-quantize gives to experts only
}


class Sizes(NamedTuple):
    hidden: int
    inner: int
    heads: int
    key_heads: int


SMOLLM2 = Sizes(576, 1536, 9, 3)
LLAMA_8B = Sizes(4096, 14336, 32, 8)


def write_model(path: Path, sizes: Sizes, layers: int, kind: str) -> Path:
    """Roughly like llama.cpp's, a mix keeps some matrices finer, and has fallbacks for K blocks."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(8192)
    writer.add_embedding_length(sizes.hidden)
    writer.add_feed_forward_length(sizes.inner)
    writer.add_block_count(layers)
    writer.add_head_count(sizes.heads)
    writer.add_head_count_kv(sizes.key_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(_VOCABULARY)
    writer.add_tokenizer_model("none")

    def matrix(name: str, rows: int, columns: int) -> None:
        own = kind
        if kind in _MIXES:
            coarse, fine = _MIXES[kind][columns % 256 != 0]
            own = fine if name.endswith(("attn_v", "ffn_down")) else coarse
        format = gguf.GGMLQuantizationType[own]
        weights, size = gguf.GGML_QUANT_SIZES[format]
        writer.add_tensor(
            f"{name}.weight", np.zeros((rows, columns // weights * size), np.uint8), raw_dtype=format
        )

    def norm(name: str) -> None:
        writer.add_tensor(f"{name}.weight", np.ones(sizes.hidden, np.float32))

    hidden, inner, keys = sizes.hidden, sizes.inner, sizes.hidden // sizes.heads * sizes.key_heads
    matrix("token_embd", _VOCABULARY, hidden)
    norm("output_norm")
    for layer in range(layers):
        for name in ("attn_norm", "ffn_norm"):
            norm(f"blk.{layer}.{name}")
        for name, rows in {"attn_q": hidden, "attn_k": keys, "attn_v": keys, "attn_output": hidden}.items():
            matrix(f"blk.{layer}.{name}", rows, hidden)
        for name in ("ffn_gate", "ffn_up"):
            matrix(f"blk.{layer}.{name}", inner, hidden)
        matrix(f"blk.{layer}.ffn_down", hidden, inner)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
