"""Finds the layers of a model that can be packed, and replaces them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import TypeVar, cast

from .._graph import dtypes
from .._ops.shape.join import cat
from .._tensor import Tensor
from ..nn import Embedding, Linear, Module
from ._layers import QuantizedEmbedding, QuantizedLinear
from ._packing import FORMAT_OF_BITS, LARGEST_WEIGHT, pack

_Model = TypeVar("_Model", bound=Module)


def quantize(model: _Model, bits: int = 8, *, skip: Collection[str] = ()) -> _Model:
    """Replaces the model's Linear layers with `QuantizedLinear`, in place, and returns it.

    Each 32 weights of a row share a scale: GGUF's Q8_0 for 8 `bits`, and Q4_0 for 4. Layers that share a
    weight share its blocks, and an embedding tied to a Linear becomes a `QuantizedEmbedding`.

    Left as they are: the modules named in `skip` and all below them, a layer with its own `forward` or with
    forward hooks, and any layer that shares its weight with one of those. A model that is itself a Linear
    cannot change in place, so use the result.

    >>> quantize(nn.Sequential(nn.Linear(64, 8)), bits=4)[0]
    QuantizedLinear(in_features=64, out_features=8, bias=True, format=Q4_0)
    """
    if not isinstance(model, Module):
        raise TypeError(f"quantize: expected an nn.Module, not {type(model).__name__}.")
    if bits not in FORMAT_OF_BITS:
        raise ValueError(f"quantize: bits must be 8 or 4, not {bits!r}.")
    format = FORMAT_OF_BITS[bits]
    paths: defaultdict[Module, list[str]] = defaultdict(list)
    for path, module in model.named_modules(remove_duplicate=False):
        paths[module].append(path)
    names = [skip] if isinstance(skip, str) else skip
    skipped = {module for name in names for module in model.get_submodule(name).modules()}

    groups = list(_packable_groups(paths, skipped))
    _check_values({paths[first][0] or "the layer": first for first, *_ in groups}, format)
    while groups:  # each float weight is dropped before the next is packed
        group = groups.pop()
        blocks = cat([pack(rows, format) for rows in _weight_rows(group[0])])
        blocks._executor.flush()
        for layer in group:
            packed = _packed_like(layer, blocks, format).train(layer.training)
            for path in paths.pop(layer):
                if not path:
                    return cast(_Model, packed)
                model.set_submodule(path, packed)
    return model


def _weight_rows(layer: Module) -> list[Tensor]:
    """The weight as blocks of rows, or nothing if the layer does more than a packed one would."""
    if layer._forward_hooks or layer._forward_pre_hooks:
        return []
    if hasattr(layer, "_row_blocks"):  # a layer of `models`
        return layer._row_blocks()
    forward = getattr(layer.forward, "__func__", None)
    is_plain = forward is Linear.forward or (forward is Embedding.forward and layer.max_norm is None)
    if not is_plain or layer._modules or not layer.weight.dtype.is_floating_point:
        return []
    return [layer.weight] if layer.weight.numel() else []


def _packable_groups(modules: Collection[Module], skipped: Collection[Module]) -> Iterator[list[Module]]:
    """The layers that hold each weight. Packing it for only some would undo the tie and add to memory."""
    holders: defaultdict[int, list[Module]] = defaultdict(list)
    for module in modules:
        for parameter in module.parameters(recurse=False):
            holders[id(parameter)].append(module)
    for key, group in holders.items():
        is_packable = all(each not in skipped and key in map(id, _weight_rows(each)[:1]) for each in group)
        if is_packable and not all(isinstance(each, Embedding) for each in group):
            yield group


def _check_values(layers: dict[str, Module], format: str) -> None:
    """Comes before any change, since codes cannot hold a NaN and would hide it."""
    limit = LARGEST_WEIGHT[format]
    verdicts = [
        (name, (rows.detach().float().abs() <= limit).all())
        for name, layer in layers.items()
        for rows in _weight_rows(layer)
    ]
    for name, is_in_range in verdicts:
        if not is_in_range:
            raise ValueError(f"quantize: {name} has a weight that is NaN or beyond ±{limit:,.0f}.")


def _packed_like(layer: Module, blocks: Tensor, format: str) -> Module:
    rows = _weight_rows(layer)[0]
    if isinstance(layer, Embedding):
        return QuantizedEmbedding(blocks, format, embedding_dim=rows.shape[1], dtype=rows.dtype)
    # The layers of `models` work in float32, whatever their weights are stored in.
    dtype = rows.dtype if isinstance(layer, Linear) else dtypes.float32
    return QuantizedLinear(blocks, format, layer.bias, in_features=rows.shape[1], dtype=dtype)
