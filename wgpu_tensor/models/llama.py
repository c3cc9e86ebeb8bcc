"""A language model of any supported family: its logits, and the tokens that it generates."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence

import wgpu_tensor as torch
from wgpu_tensor import Tensor, nn

from .._executors.registry import DeviceLike, executor_for
from ._cache import LayerCache, empty_cache
from ._checkpoints import Checkpoint, check_is_open, open_checkpoint

# Old pickles look for the layers here.
from ._decoder import _Attention, _Decoder, _FeedForward, _Layer, _RMSNorm  # noqa: F401
from ._generation import TokenStream, generate_batch
from ._linear import load_linear
from ._request import Request
from ._sampling import Sampling
from ._sampling_defaults import with_defaults

__all__ = ["Llama"]


def load(model: str | os.PathLike[str], *, device: DeviceLike = None) -> Llama:
    """Loads any supported language model: a GGUF file, a folder or, in the browser, a URL.

    On the Hugging Face Hub, it is `OWNER/REPO`, `OWNER/REPO:QUANT` or `OWNER/REPO/FILE.gguf`, each with an
    optional `@REVISION`.
    """
    return Llama.from_pretrained(model, device=device)


class Llama(nn.Module):
    """A Llama, Mistral, Qwen, Gemma or Phi language model. Make one with `load` or `from_pretrained`.

    >>> model = Llama.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    >>> list(model.generate([504, 3575, 282, 4649, 314], max_new_tokens=1))
    [7042]
    """

    def __init__(self, checkpoint: Checkpoint, device: DeviceLike = None) -> None:
        super().__init__()
        check_is_open(checkpoint, "Llama")
        self._config = config = checkpoint.config
        weights = checkpoint.weights(executor_for(device).device)
        if config.tie_word_embeddings:
            weights.tie("model.embed_tokens.weight", "lm_head.weight")
        self.model = _Decoder(config, weights / "model")
        if config.tie_word_embeddings and "lm_head.weight" not in weights:
            self.lm_head = self.model.embed_tokens
        else:
            self.lm_head = load_linear(weights / "lm_head", config.hidden_size, config.vocab_size)
        weights.check_all_taken()
        self.eval()

    @classmethod
    def from_pretrained(cls, model: str | os.PathLike[str], *, device: DeviceLike = None) -> Llama:
        """Loads a GGUF file, a folder, a name on the Hugging Face Hub or, in the browser, a URL."""
        return cls(open_checkpoint(model), device)

    @property
    def device(self) -> torch.device:
        """Where the weights are, and so where generating runs."""
        return self.model.norm.weight.device

    def forward(self, input_ids: Tensor) -> Tensor:
        """The float32 logits (B, T, vocabulary) for the token after each of `input_ids` (B, T)."""
        if input_ids.dim() != 2:
            raise ValueError(f"Llama: expected ids of shape (batch, length), not {tuple(input_ids.shape)}.")
        return self._logits(self.model(input_ids, torch.arange(input_ids.shape[1], device=self.device)[None]))

    def _logits(self, hidden: Tensor) -> Tensor:
        logits, cap = self.lm_head(hidden), self._config.logit_cap
        return logits if cap is None else (logits / cap).tanh() * cap

    def generate(
        self,
        prompt: Sequence[int],
        *,
        max_new_tokens: int = 256,
        temperature: float = 0.0,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        repetition_penalty: float | None = None,
        seed: int | None = None,
        stop_tokens: Collection[int] = (),
    ) -> TokenStream:
        """The ids that follow `prompt`, one at a time, to a `for` or an `async for`.

        They end after one of `stop_tokens`, after `max_new_tokens`, or when the context is full.
        Temperature 0 takes the likeliest token. A higher one samples: from the `top_k` likeliest tokens, or
        all for 0, and of those from the fewest that make up a share of `top_p`. Without a `seed`, sampling
        uses the default generator. An option that is None has the value in the model's files, if any.
        """
        sampling = self._sampling(temperature, top_k, top_p, min_p, repetition_penalty)
        return TokenStream(self, Request(self._config, prompt, max_new_tokens, sampling, seed, stop_tokens))

    def generate_batch(
        self,
        prompts: Sequence[Sequence[int]],
        *,
        max_new_tokens: int = 256,
        temperature: float = 0.0,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        repetition_penalty: float | None = None,
        seed: int | Sequence[int] | None = None,
        stop_tokens: Collection[int] = (),
    ) -> list[list[int]]:
        """What `generate` gives for each of `prompts`, whatever their lengths, with one step for them all.

        `seed` is one for all the prompts, or one for each.
        """
        sampling = self._sampling(temperature, top_k, top_p, min_p, repetition_penalty)
        seeds = list(seed) if isinstance(seed, Sequence) else [seed] * len(prompts)
        if len(seeds) != len(prompts):
            raise ValueError(f"There are {len(prompts)} prompts, but {len(seeds)} seeds.")
        requests: list[Request] = []
        for prompt, own_seed in zip(prompts, seeds, strict=True):
            try:
                requests.append(
                    Request(self._config, prompt, max_new_tokens, sampling, own_seed, stop_tokens)
                )
            except ValueError as error:
                error.add_note(f"In prompt {len(requests) + 1} of the batch.")
                raise
        return generate_batch(self, requests)

    def _sampling(
        self,
        temperature: float = 0.0,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        repetition_penalty: float | None = None,
    ) -> Sampling:
        """None stands for the model's own default."""
        given = {"top_k": top_k, "top_p": top_p, "min_p": min_p, "repetition_penalty": repetition_penalty}
        return with_defaults(self._config.sampling, temperature, **given)

    def _empty_cache(self, sequences: int, slots: int) -> list[LayerCache]:
        return empty_cache(self._config, list(self.model.layers), self.device, sequences, slots)
