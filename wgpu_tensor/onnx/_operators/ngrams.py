"""Counts of n-grams in rows of integer tokens."""

from __future__ import annotations

from itertools import pairwise
from typing import Literal

import wgpu_tensor as torch
from wgpu_tensor import Tensor

from .._registry import operator


@operator("TfIdfVectorizer")
def vectorize(
    tokens: Tensor,
    *,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    mode: Literal["TF", "IDF", "TFIDF"],
    ngram_counts: list[int],
    ngram_indexes: list[int],
    pool_int64s: list[int],
    weights: list[float] | None = None,
) -> Tensor:
    """The pool holds the unigrams, then the bigrams, and so on. `ngram_counts` says where each starts."""
    tallies = []
    for length, (start, end) in enumerate(pairwise([*ngram_counts, len(pool_int64s)]), 1):
        grams = tokens.new_tensor(pool_int64s[start:end], dtype=torch.int64).view(
            (end - start) // length, length
        )
        tally = tokens.new_zeros(*tokens.shape[:-1], len(grams), dtype=torch.float32)
        widest_gap = min(max_skip_count + 1, (tokens.shape[-1] - 1) // (length - 1)) if length > 1 else 1
        for gap in range(1, widest_gap + 1) if min_gram_length <= length <= max_gram_length else ():
            runs = tokens.unfold(-1, (length - 1) * gap + 1, 1)[..., ::gap]
            tally = tally + (runs.unsqueeze(-2) == grams).all(-1).sum(-2)
        tallies.append(tally)
    places = torch.tensor(ngram_indexes, dtype=torch.int64, device=tokens.device)
    counts = (
        tallies[0]
        .new_zeros(*tokens.shape[:-1], max(ngram_indexes) + 1)
        .index_add(-1, places, torch.cat(tallies, -1))
    )
    counts = counts.clamp(max=1) if mode == "IDF" else counts
    return counts * counts.new_tensor(weights) if weights and mode != "TF" else counts
