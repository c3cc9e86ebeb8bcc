"""Times the decoding steps of a Llama whose random float16 weights are made in memory."""

from __future__ import annotations

import asyncio
import json
import math
import sys
from time import perf_counter
from typing import Any, NoReturn

import numpy as np

import wgpu_tensor as torch

from .._runtime.sources import MemorySource
from ..formats._stored import StoredTensor
from ..models import Llama
from ..models._json_config import read_config
from ..models._weights import Weights
from .problem import WrongResult
from .timing import Timing

SMOLLM2_135M = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
}
_PROMPT = [1]
_WARM_UP_TOKENS = 4  # the prompt's, two that compile and record the step, and the first replay
_LEAST_STEPS, _MOST_STEPS = 3, 124
_TOLERANCE = 1e-3


class RandomCheckpoint:
    """Its matrices are overlapping stretches of one random sequence, which is quicker to draw."""

    location = "the benchmark's model"

    def __init__(self, sizes: dict[str, int]) -> None:
        settings = sizes | {"model_type": "llama", "tie_word_embeddings": True}
        self.config = read_config(MemorySource(json.dumps(settings).encode(), self.location))
        shapes, rng = self._shapes(), np.random.default_rng(0)
        width, count = self.config.hidden_size, 2 * max(map(math.prod, shapes.values()))
        # At this variance a layer's output outweighs the embedding, so every layer affects the tokens.
        uniform = (rng.random(count, np.float32) - 0.5) * math.sqrt(12 / width)
        noise = MemorySource(uniform.astype(np.float16).tobytes(), self.location)
        ones = MemorySource(np.ones(width, np.float16).tobytes(), self.location)
        self._tensors = {}
        for name, shape in shapes.items():
            start = int(rng.integers(count - math.prod(shape)))
            source, offset = (ones, 0) if len(shape) == 1 else (noise, 2 * start)
            self._tensors[f"model.{name}.weight"] = StoredTensor(source, offset, shape, torch.float16)
        self.size_bytes = sum(each.size_bytes for each in self._tensors.values())

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        config = self.config
        width, inner = config.hidden_size, config.intermediate_size
        keys = config.num_key_value_heads * config.head_dim
        layer = {
            "input_layernorm": (width,),
            "self_attn.q_proj": (width, width),
            "self_attn.k_proj": (keys, width),
            "self_attn.v_proj": (keys, width),
            "self_attn.o_proj": (width, width),
            "post_attention_layernorm": (width,),
            "mlp.gate_proj": (inner, width),
            "mlp.up_proj": (inner, width),
            "mlp.down_proj": (width, inner),
        }
        shapes: dict[str, tuple[int, ...]] = {"embed_tokens": (config.vocab_size, width), "norm": (width,)}
        for index in range(config.num_hidden_layers):
            shapes |= {f"layers.{index}.{name}": shape for name, shape in layer.items()}
        return shapes

    def vocabulary(self) -> NoReturn:
        raise NotImplementedError("Random weights have no tokenizer.")

    def weights(self, device: torch.device) -> Weights:
        return Weights(dict(self._tensors), self.location, device, "its sizes")


async def time_decoding(seconds: float) -> Timing:
    """The mean step of one greedy reply, with its read-back. Its work is to read each weight once."""
    deadline = perf_counter() + seconds
    checkpoint = RandomCheckpoint(SMOLLM2_135M)
    stream = Llama(checkpoint, "webgpu").generate(_PROMPT, max_new_tokens=_WARM_UP_TOKENS + _MOST_STEPS)
    tokens = [await _next_token(stream) for _ in range(_WARM_UP_TOKENS)]
    began, steps = perf_counter(), 0
    while steps < _LEAST_STEPS or (steps < _MOST_STEPS and perf_counter() < deadline):
        tokens.append(await _next_token(stream))
        steps += 1
    step_seconds = (perf_counter() - began) / steps
    _check_tokens(checkpoint, tokens)
    size = f"{checkpoint.size_bytes / 2e6:.3g}M float16 weights"
    return Timing(size, checkpoint.size_bytes, step_seconds, steps)


async def _next_token(stream: Any) -> int:
    if sys.platform == "emscripten":
        return await anext(stream)
    await asyncio.sleep(0)  # for Ctrl-C
    return next(stream)  # an asynchronous read polls, which would add up to a millisecond to each step


def _check_tokens(checkpoint: RandomCheckpoint, tokens: list[int]) -> None:
    """Against one pass of the NumPy device over them all. Rounding may settle a near tie either way."""
    ids = torch.tensor([_PROMPT + tokens[:-1]], device="cpu")
    logits = Llama(checkpoint, "cpu")(ids).numpy()[0, -len(tokens) :]
    for step, (token, row) in enumerate(zip(tokens, logits, strict=True)):
        if not (0 <= token < len(row) and row.max() - row[token] <= _TOLERANCE * np.abs(row).max()):
            raise WrongResult(f"step {step} chose token {token}, and NumPy chooses {row.argmax()}")
