"""Functions of class and token indices. `embedding` itself is in `_ops/`."""

from __future__ import annotations

import math

from ..._api.export import export
from ..._core import narrowed, widened
from ..._graph.dtypes import int32, int64
from ..._ops.base.creation import arange
from ..._ops.nn.linear import embedding
from ..._ops.reduction.scans import scan
from ..._ops.shape.padding import pad_with
from ..._tensor import Tensor
from ._shared import check_class_dtype, check_rank


@export("torch.nn.functional")
def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """Adds a last dim that is 1 at each index and 0 elsewhere.

    Without `num_classes` the largest index decides the shape, and has to be read back.
    """
    check_class_dtype("one_hot", tensor)
    if num_classes == -1:
        if not tensor.numel():
            raise RuntimeError("one_hot cannot infer num_classes from an empty tensor")
        num_classes = int(tensor.max()) + 1
    classes = arange(num_classes, device=tensor.device)
    try:
        checked = classes.gather(0, tensor.flatten())  # a lookup reports a bad index, where `==` would not
    except IndexError as error:
        raise RuntimeError(f"one_hot: every class must be in [0, {num_classes})") from error
    return (checked.reshape(*tensor.shape, 1) == classes).to(int64)


@export("torch.nn.functional")
def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The "sum", "mean" or "max" of the embeddings in each bag. An empty bag gives zeros.

    The bags are the rows of a 2D input, or the runs of a 1D input that start at `offsets`.
    """
    if mode not in ("sum", "mean", "max"):
        raise ValueError(f"embedding_bag: mode must be sum, mean or max, not {mode!r}")
    count, bags = bags_of(input, offsets, include_last_offset)
    tokens = input.flatten()
    rows = widened(embedding(tokens, weight, padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse))
    if per_sample_weights is not None:
        if mode != "sum":
            raise NotImplementedError(f"embedding_bag: per_sample_weights needs mode 'sum', not {mode!r}")
        if per_sample_weights.shape != input.shape:
            raise ValueError(
                f"embedding_bag: per_sample_weights must have the input's shape {tuple(input.shape)}"
            )
        rows, scales = narrowed(rows, per_sample_weights)
        rows = rows * scales.reshape(-1, 1)
    if padding_idx is not None:
        bags = bags.masked_fill(tokens == padding_idx % len(weight), count)
    if mode == "max" and scale_grad_by_freq:
        raise ValueError("embedding_bag: mode 'max' does not support scale_grad_by_freq")

    # Indices that belong to no bag go to a spare one.
    sizes = bags.new_zeros(count + 1).index_add(0, bags, bags.new_ones(len(bags)))[:count, None]
    if mode == "max" and len(tokens):
        winners = places_of_maxima(rows.detach(), bags, sizes)
        return weight.gather(0, tokens[winners]).masked_fill(sizes == 0, 0)
    result = rows.new_zeros((count + 1, rows.shape[1])).index_add(0, bags, rows)[:count]
    return (result / sizes.clamp(min=1) if mode == "mean" else result).to(weight.dtype)


def places_of_maxima(rows: Tensor, bags: Tensor, sizes: Tensor) -> Tensor:
    """For each bag and column, the row that holds its maximum. For an empty bag it is any row.

    As in PyTorch, the first of equal values wins, and a NaN only if it opens its bag.
    """
    bags, order = bags.sort()
    opens_bag = (bags != pad_with(bags, [(1, 0)], -1)[:-1]).unsqueeze(1)
    keys = rows.index_select(0, order)
    keys = keys.masked_fill(keys.isnan() & opens_bag, math.inf).nan_to_num(-math.inf, math.inf, -math.inf)
    running = scan(Tensor.maximum, keys, 0, bags.int().unsqueeze(1).expand(keys.shape))
    is_record = opens_bag | (keys > running.roll(1, 0))
    places = arange(len(bags), dtype=int32, device=bags.device).unsqueeze(1)
    latest_record = scan(Tensor.maximum, places.where(is_record, 0), 0)
    return order[latest_record[sizes.flatten().cumsum(0) - 1]]


def bags_of(input: Tensor, offsets: Tensor | None, include_last_offset: bool) -> tuple[int, Tensor]:
    """The number of bags, and the bag of each index."""
    check_rank("embedding_bag", input, 1, 2, error=ValueError)
    places = arange(input.numel(), device=input.device)
    if input.ndim == 2 and offsets is None:
        return len(input), places // input.shape[1]
    if input.ndim == 2 or offsets is None or offsets.ndim != 1:
        raise ValueError("embedding_bag takes a 2D input without offsets, or a 1D input with 1D offsets")
    starts = places.new_zeros(len(places) + 1).index_add(0, offsets, places.new_ones(len(offsets)))
    return len(offsets) - include_last_offset, starts.cumsum(0)[:-1] - 1
