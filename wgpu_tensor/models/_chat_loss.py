"""The loss on the assistant's tokens, and its gradients, in little memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import wgpu_tensor as torch
from wgpu_tensor import Tensor
from wgpu_tensor.nn import functional as F
from wgpu_tensor.utils.checkpoint import checkpoint

from ._chat_data import Example
from .llama import Llama

_PASS_TOKENS = 512  # short examples share a pass, up to this many tokens
_MOST_LOGITS = 1 << 24  # at a time
_SHORTEST = 16
_IGNORED = -100


def _padded(count: int) -> int:
    """The next of 16, 32, 48, 64, 96, 128, 192..., since each new shape has to be planned."""
    step = max(1 << (count - 1).bit_length() >> 2, _SHORTEST)
    return -(-count // step) * step


def passes(examples: Iterable[Example]) -> list[list[Example]]:
    """Groups of similar lengths."""
    groups: list[list[Example]] = []
    for example in sorted(examples, key=lambda each: len(each.tokens)):
        if not groups or (len(groups[-1]) + 1) * _padded(len(example.tokens) - 1) > _PASS_TOKENS:
            groups.append([])
        groups[-1].append(example)
    return groups


def summed_loss(model: Llama, examples: Sequence[Example], gradient_scale: float | None = None) -> Tensor:
    """With `gradient_scale`, that multiple of the gradient is added to each `.grad`."""
    tensor = partial(torch.tensor, device=model.device)
    longest = max(len(each.tokens) for each in examples) - 1
    length = min(_padded(longest), model._config.max_position_embeddings)
    # Attention is causal, so padding at the end needs no mask.
    ids = [each.tokens[:-1] + [0] * (length + 1 - len(each.tokens)) for each in examples]
    places = [row * length + at - 1 for row, each in enumerate(examples) for at in each.learned]
    labels = [each.tokens[at] for each in examples for at in each.learned]
    padding = _padded(len(places)) - len(places)
    rows = 1 << max(_MOST_LOGITS // model._config.vocab_size, 1).bit_length() >> 1

    with torch.set_grad_enabled(gradient_scale is not None), _recomputing_layers(model):
        hidden = model.model(
            tensor(ids), torch.arange(length, device=model.device)[None], prompt_length=longest
        )
        hidden = hidden.flatten(0, 1).index_select(0, tensor(places + [0] * padding))
        # The graph is cut here, so that each part's logits are freed before the next are made.
        parts = [each.requires_grad_(hidden.requires_grad) for each in hidden.detach().split(rows)]
        losses = []
        for part, wanted in zip(parts, tensor(labels + [_IGNORED] * padding).split(rows), strict=True):
            loss = F.cross_entropy(model._logits(part), wanted, ignore_index=_IGNORED, reduction="sum")
            losses.append(loss.detach())
            if gradient_scale is not None:
                (loss * gradient_scale).backward()
        if gradient_scale is not None:
            hidden.backward(torch.cat([each.grad for each in parts]))
    return sum(losses[1:], losses[0])


@contextmanager
def _recomputing_layers(model: Llama) -> Iterator[None]:
    """Or the tape would keep every layer's activations, and a float32 copy of its 16-bit weights."""
    layers = [each for each in model.model.layers if "forward" not in vars(each)]
    try:
        for layer in layers:
            vars(layer)["forward"] = partial(checkpoint, layer.forward, preserve_rng_state=False)
        yield
    finally:
        for layer in layers:
            vars(layer).pop("forward", None)
