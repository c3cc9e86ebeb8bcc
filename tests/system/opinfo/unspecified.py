"""Takes out of a comparison what PyTorch's documentation leaves open, and checks the rest of it."""

import copy
from dataclasses import replace

import numpy as np
from support.oracle import snapshot

_DROPOUT_PLACE = {"nn.functional.multi_head_attention_forward": 9}


def without_dropout(name, sample):
    """A sample that draws random numbers, with its probability set to zero. None for any other.

    Our random streams are not PyTorch's, so the sample itself can only be compared by shape and dtype.
    """
    place, certain = _DROPOUT_PLACE.get(name), copy.copy(sample)
    if sample.kwargs.get("dropout_p"):
        certain.kwargs = {**sample.kwargs, "dropout_p": 0.0}
    elif place is not None and sample.args[place]:
        certain.args = (*sample.args[:place], 0.0, *sample.args[place + 1 :])
    else:
        return None
    return certain


def _sort(dim=-1, descending=False, stable=False):
    return None if stable else (dim, True)


def _one_rank(dim=None, keepdim=False):
    return None if dim is None else (dim, True)


# These may give any index among equal elements. From its arguments, each says the dim that it ranks and
# whether its results are in order, or None if this call leaves nothing open.
_RANKINGS = {
    "argsort": _sort,
    "sort": _sort,
    "topk": lambda k, dim=-1, largest=True, sorted=True: (dim, sorted),
    "kthvalue": lambda k, dim=-1, keepdim=False: (dim, True),
    "mode": lambda dim=-1, keepdim=False: (dim, True),
    "median": _one_rank,
    "nanmedian": _one_rank,
}


def without_tie_order(name, sample, results):
    """Snapshots of a ranking, with its indices replaced by the elements that they select.

    The indices must be distinct, and select the values that came with them.
    """
    ranking = _RANKINGS[name](*sample.args, **sample.kwargs) if name in _RANKINGS else None
    if ranking is None or not sample.input.ndim:
        return results
    (dim, in_order), source = ranking, snapshot(sample.input)
    *values, indices = results
    places = (
        indices.values if indices.values.ndim == sample.input.ndim else np.expand_dims(indices.values, dim)
    )
    assert (places >= 0).all() and np.diff(np.sort(places, dim), axis=dim).all(), "distinct indices"
    selected = np.take_along_axis(source.values, places, dim).reshape(indices.values.shape)
    for each in values:
        np.testing.assert_array_equal(selected, each.values, "the indices select the values")
    selected = selected if in_order else np.sort(selected, dim)
    return [replace(each, values=selected) for each in results]
