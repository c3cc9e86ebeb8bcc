"""What `host_time.py` times, each in a process of its own: `host_workloads.py NAME [ARGUMENT...]`.

It prints one line of JSON. Only documented names are used, so that an older checkout can run it too.
"""

from __future__ import annotations

import importlib
import json
import sys
import time
from collections.abc import Callable
from itertools import islice
from typing import Any

PROMPT = "Why is the sky blue? Answer in one sentence."
COLD_TOKENS, TIMED_TOKENS = 8, 32
_ROUNDS = 6
_WIDTH, _LAYERS, _HEADS, _VOCABULARY = 256, 6, 8, 1000
_BATCH = 16, 128
_CHAIN_OPS = 600
_FIRST_SHAPES, _LATER_SHAPES = 8, 24


def _best_ms(work: Callable[[], Any], rounds: int = _ROUNDS) -> float:
    times = []
    for _ in range(rounds):
        began = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - began))
    return min(times)


def token(path: str) -> float:
    from wgpu_tensor.models import Llama

    stream = Llama.from_pretrained(path).generate([1], max_new_tokens=(_ROUNDS + 1) * TIMED_TOKENS)
    list(islice(stream, COLD_TOKENS))
    return _best_ms(lambda: list(islice(stream, TIMED_TOKENS))) / TIMED_TOKENS


def cold_start(path: str) -> float:
    """The time of day of the last token."""
    from wgpu_tensor.models import Chat

    chat = Chat.from_pretrained(path)
    for each in chat.model.generate(chat.encode(PROMPT), max_new_tokens=COLD_TOKENS):
        chat.decode([each])
    return time.time()


def _trainer(torch: Any, width: int = _WIDTH, vocabulary: int = _VOCABULARY) -> Callable[[Any], Any]:
    nn = torch.nn
    layer = nn.TransformerEncoderLayer(
        width, _HEADS, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True
    )
    encoder = nn.TransformerEncoder(layer, _LAYERS, nn.LayerNorm(width), enable_nested_tensor=False)
    model = nn.Sequential(nn.Embedding(vocabulary, width), encoder, nn.Linear(width, vocabulary))
    optimizer = torch.optim.AdamW(model.parameters())

    def step(tokens: Any) -> Any:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def training(library: str = "wgpu_tensor", how: str = "eager") -> float:
    """PyTorch has no driver that does nothing, so its tensors are too small to take any time."""
    torch: Any = importlib.import_module(library)
    if library == "torch":
        torch.set_num_threads(1)
        step, tokens = _trainer(torch, _HEADS, _HEADS), torch.zeros(2, 2, dtype=torch.int64)
    else:
        step, tokens = _trainer(torch), torch.zeros(_BATCH, dtype=torch.int64)
    step = torch.compile(step) if how == "compiled" else step
    _best_ms(lambda: step(tokens).item())
    return _best_ms(lambda: step(tokens).item(), 20)


def device_op() -> float:
    """In real PyTorch, on our device: the mean of six kinds of op, with their share of the submits."""
    import torch

    import wgpu_tensor.pytorch  # noqa: F401

    def chain() -> None:
        x = weight = torch.ones(8, 8, device="webgpu")
        for _ in range(_CHAIN_OPS // 6):
            x = ((x * weight).add_(weight).tanh() + 1) @ weight.t()
        x.cpu()

    return _best_ms(chain, 20) / _CHAIN_OPS


def device_training() -> float:
    import torch

    import wgpu_tensor.pytorch  # noqa: F401

    with torch.device("webgpu"):
        step, tokens = _trainer(torch), torch.zeros(_BATCH, dtype=torch.int64)
    return _best_ms(lambda: step(tokens).item(), 20)


def new_shapes(seed: str = "0") -> int:
    """How many shaders the later batches compile."""
    import numpy as np

    import wgpu_tensor as torch

    step, rng, counts = _trainer(torch), np.random.default_rng(int(seed)), []
    lengths = rng.permutation(np.arange(8, 200))[: _FIRST_SHAPES + _LATER_SHAPES]
    for length in lengths.tolist():
        step(torch.zeros(int(rng.integers(2, 33)), length, dtype=torch.int64)).item()
        counts.append(torch.webgpu.stats()["shaders_compiled"])
    return counts[-1] - counts[_FIRST_SHAPES - 1]


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
