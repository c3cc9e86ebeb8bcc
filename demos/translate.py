"""Translates with T5, its weights quantized, its keys and values cached, and its decoding step compiled.

pip install ".[generate]"
python demos/translate.py --to German "The house is wonderful."

Shapes: B sequences of T tokens, C channels, H heads of D channels each.
"""

from __future__ import annotations

import argparse
import math
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pretrained import Config, Weights, find, read_tokenizer

import wgpu_tensor as torch
from wgpu_tensor import Tensor, nn
from wgpu_tensor.nn import functional as F
from wgpu_tensor.quantized import quantize

DEFAULT_MODEL = "google/flan-t5-small"
LONGEST_TEXT = 512  # tokens; T5 was trained on no more

KeysAndValues = tuple[Tensor, Tensor]  # each (B, H, T, D)


def frozen(tensor: Tensor) -> nn.Parameter:
    return nn.Parameter(tensor, requires_grad=False)


def linear(weights: Weights) -> nn.Linear:
    """An `nn.Linear`, which is what `quantize` looks for. Made empty, it has nothing to initialise."""
    layer = nn.Linear(0, 0, bias=False)
    layer.weight = frozen(weights["weight"])
    layer.out_features, layer.in_features = layer.weight.shape
    return layer


def norm(config: Config, weights: Weights) -> nn.RMSNorm:
    layer = nn.RMSNorm(config["d_model"], config["layer_norm_epsilon"], elementwise_affine=False)
    layer.weight = frozen(weights["weight"])
    return layer


def bucket(distance: int, count: int, farthest: int) -> int:
    """Near distances get a bucket each. Farther ones share buckets that widen geometrically."""
    near = count // 2
    if distance < near:
        return distance
    return min(
        near + int((count - near) * math.log2(distance / near) / math.log2(farthest / near)), count - 1
    )


class PositionBias(nn.Module):
    """What each head adds to a score, by how far the key lies from the query. T5 has no other positions."""

    def __init__(self, config: Config, weights: Weights, causal: bool) -> None:
        super().__init__()
        self.farthest = farthest = config.get("relative_attention_max_distance", 128)
        self.causal = causal
        table = weights["block.0.layer.0.SelfAttention.relative_attention_bias.weight"]  # (buckets, H)
        count = len(table) if causal else len(table) // 2  # the second half is then for later keys
        buckets = [
            bucket(abs(offset), count, farthest) + (count if offset > 0 and not causal else 0)
            for offset in range(-farthest, farthest + 1)
        ]
        self.by_offset = frozen(table[torch.tensor(buckets)])

    def forward(self, positions: Tensor, key_count: int) -> Tensor:
        offsets = torch.arange(key_count) - positions[:, None]
        bias = self.by_offset[offsets.clamp(-self.farthest, self.farthest) + self.farthest].permute(2, 0, 1)
        return bias.masked_fill(offsets > 0, -math.inf) if self.causal else bias  # (H, T, keys)


class Attention(nn.Module):
    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__()
        self.head_size = config["d_kv"]
        self.q, self.k, self.v, self.o = (linear(weights / name) for name in "qkvo")

    def heads(self, x: Tensor) -> Tensor:
        return x.unflatten(2, (-1, self.head_size)).transpose(1, 2)

    def keys_and_values(self, x: Tensor) -> KeysAndValues:
        return self.heads(self.k(x)), self.heads(self.v(x))

    def forward(self, x: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None = None) -> Tensor:
        mixed = F.scaled_dot_product_attention(self.heads(self.q(x)), keys, values, bias, scale=1.0)
        return self.o(mixed.transpose(1, 2).flatten(2))


class FeedForward(nn.Module):
    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__()
        self.norm = norm(config, weights / "layer_norm")
        weights /= "DenseReluDense"
        is_gated = config.get("feed_forward_proj", "relu") == "gated-gelu"
        self.gate = linear(weights / "wi_0") if is_gated else None
        self.up = linear(weights / ("wi_1" if is_gated else "wi"))
        self.down = linear(weights / "wo")

    def forward(self, x: Tensor) -> Tensor:
        y = self.norm(x)
        if self.gate is None:
            return x + self.down(self.up(y).relu())
        return x + self.down(F.gelu(self.gate(y), approximate="tanh") * self.up(y))


class EncoderLayer(nn.Module):
    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__()
        self.norm = norm(config, weights / "layer.0.layer_norm")
        self.attention = Attention(config, weights / "layer.0.SelfAttention")
        self.feed_forward = FeedForward(config, weights / "layer.1")

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        y = self.norm(x)
        return self.feed_forward(x + self.attention(y, *self.attention.keys_and_values(y), bias))


@dataclass
class Cache:
    """What one decoder layer attends to. The shapes never change, so one compiled step serves every token."""

    prompt: KeysAndValues
    reply: KeysAndValues  # a slot for each token, filled as they come


class DecoderLayer(nn.Module):
    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__()
        self.norm = norm(config, weights / "layer.0.layer_norm")
        self.attention = Attention(config, weights / "layer.0.SelfAttention")
        self.cross_norm = norm(config, weights / "layer.1.layer_norm")
        self.cross_attention = Attention(config, weights / "layer.1.EncDecAttention")
        self.feed_forward = FeedForward(config, weights / "layer.2")

    def forward(self, x: Tensor, positions: Tensor, bias: Tensor, cache: Cache) -> Tensor:
        y = self.norm(x)
        for slots, new in zip(cache.reply, self.attention.keys_and_values(y), strict=True):
            slots.index_copy_(2, positions, new)
        x = x + self.attention(y, *cache.reply, bias)
        return self.feed_forward(x + self.cross_attention(self.cross_norm(x), *cache.prompt))


class T5(nn.Module):
    def __init__(self, model: str) -> None:
        super().__init__()
        self.config = config = Config.read(find(model, "config.json"))
        config.expect(model_type="t5")
        if config.get("feed_forward_proj", "relu") != "relu":
            config.expect(feed_forward_proj="gated-gelu")
        weights = Weights.load(find(model, "model.safetensors"))
        encoder, decoder = weights / "encoder", weights / "decoder"

        self.embedding = frozen(weights["shared.weight"])
        self.encoder_bias = PositionBias(config, encoder, causal=False)
        self.encoder = nn.ModuleList(
            EncoderLayer(config, encoder / "block" / index) for index in range(config["num_layers"])
        )
        self.encoder_norm = norm(config, encoder / "final_layer_norm")
        self.decoder_bias = PositionBias(config, decoder, causal=True)
        self.decoder = nn.ModuleList(
            DecoderLayer(config, decoder / "block" / index)
            for index in range(config.get("num_decoder_layers", config["num_layers"]))
        )
        self.decoder_norm = norm(config, decoder / "final_layer_norm")
        self.head = linear(weights / ("lm_head" if "lm_head.weight" in weights else "shared"))
        is_scaled = config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True))
        self.output_scale = config["d_model"] ** -0.5 if is_scaled else 1.0

    def encode(self, ids: Tensor, slots: int) -> list[Cache]:
        """Reads the prompt (B, T), and makes room for a reply of `slots` tokens."""
        x = F.embedding(ids, self.embedding)
        bias = self.encoder_bias(torch.arange(ids.shape[1]), ids.shape[1])
        for layer in self.encoder:
            x = layer(x, bias)
        x = self.encoder_norm(x)
        shape = (len(ids), self.config["num_heads"], slots, self.config["d_kv"])
        return [
            Cache(layer.cross_attention.keys_and_values(x), (torch.zeros(shape), torch.zeros(shape)))
            for layer in self.decoder
        ]

    def decode(self, ids: Tensor, positions: Tensor, caches: list[Cache]) -> Tensor:
        """The logits (B, T, vocabulary) of the token after each of `ids`, which stand at `positions` (T,)."""
        x = F.embedding(ids, self.embedding)
        bias = self.decoder_bias(positions, caches[0].reply[0].shape[2])
        for layer, cache in zip(self.decoder, caches, strict=True):
            x = layer(x, positions, bias, cache)
        return self.head(self.decoder_norm(x) * self.output_scale)

    def generate(self, prompt: list[int], max_new_tokens: int) -> Iterator[int]:
        """Yields the likeliest token each time, up to and including the one that ends the text."""
        caches = self.encode(torch.tensor([prompt]), max_new_tokens)

        @torch.compile
        def step(token: Tensor, position: Tensor) -> tuple[Tensor, Tensor]:
            return self.decode(token, position, caches).argmax(-1), position + 1

        token, position = torch.tensor([[self.config["decoder_start_token_id"]]]), torch.tensor([0])
        for _ in range(max_new_tokens):
            token, position = step(token, position)
            yield (chosen := int(token))
            if chosen == self.config["eos_token_id"]:
                return


def translate(model: T5, tokenizer: Any, text: str, args: argparse.Namespace) -> str:
    if not text.strip():
        return ""
    prompt = tokenizer.encode(f"translate {args.source} to {args.target}: {text.strip()}").ids
    if len(prompt) > LONGEST_TEXT:
        raise ValueError(f"A text has {len(prompt)} tokens, and the model takes {LONGEST_TEXT}. Split it up.")
    tokens = list(model.generate(prompt, args.max_new_tokens))
    if tokens[-1] != model.config["eos_token_id"]:
        print(f"warning: a translation was cut short by --max-new-tokens {len(tokens)}", file=sys.stderr)
    return tokenizer.decode(tokens, skip_special_tokens=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Translates each text, or each line of standard input.")
    parser.add_argument("texts", nargs="*", help="a sentence or two each")
    parser.add_argument("--from", dest="source", default="English", help="default: %(default)s")
    parser.add_argument(
        "--to",
        dest="target",
        default="German",
        help="T5 knows German, French and Romanian best (default: German)",
    )
    parser.add_argument(
        "--model", default=DEFAULT_MODEL, help="a folder or a Hub name (default: %(default)s)"
    )
    parser.add_argument(
        "--bits",
        type=int,
        choices=(4, 8, 32),
        default=8,
        help="per weight; 32 does not quantize (default: 8)",
    )
    parser.add_argument("--max-new-tokens", type=int, default=256, help="default: %(default)s")
    args = parser.parse_args()
    if not 1 <= args.max_new_tokens <= LONGEST_TEXT:
        parser.error(f"--max-new-tokens must be from 1 to {LONGEST_TEXT}")

    try:
        tokenizer = read_tokenizer(find(args.model, "tokenizer.json"))
        model = T5(args.model)
        if args.bits < 32:
            quantize(model, bits=args.bits)
        with suppress(KeyboardInterrupt):
            for text in args.texts or sys.stdin:
                print(translate(model, tokenizer, text, args), flush=True)
    except (OSError, ValueError, ImportError) as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()
