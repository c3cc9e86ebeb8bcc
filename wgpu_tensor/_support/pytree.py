"""Takes nested tuples, lists and dicts apart into leaves, and puts them together again."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

# None for a leaf, or else (type, keys or None, the children's trees). It is hashable.
Tree: TypeAlias = tuple[Any, Any, tuple[Any, ...]] | None


def _children(value: Any) -> tuple[Any, Iterable[Any]] | None:
    if type(value) in (dict, OrderedDict):
        return tuple(value), value.values()
    if type(value) in (tuple, list) or (isinstance(value, tuple) and hasattr(value, "_fields")):
        return None, value
    return None


def flatten(value: Any, is_leaf: Callable[[Any], bool] | None = None) -> tuple[list[Any], Tree]:
    leaves: list[Any] = []
    return leaves, _take_apart(value, leaves, is_leaf)


def containers(value: Any) -> Iterator[Any]:
    """All that `flatten` takes apart, outermost first."""
    if (found := _children(value)) is not None:
        yield value
        for child in found[1]:
            yield from containers(child)


def _take_apart(value: Any, leaves: list[Any], is_leaf: Callable[[Any], bool] | None) -> Tree:
    found = None if is_leaf and is_leaf(value) else _children(value)
    if found is None:
        leaves.append(value)
        return None
    return type(value), found[0], tuple([_take_apart(child, leaves, is_leaf) for child in found[1]])


def unflatten(leaves: Iterable[Any], tree: Tree) -> Any:
    return _build(iter(leaves), tree)


def _build(leaves: Iterator[Any], tree: Tree) -> Any:
    if tree is None:
        return next(leaves)
    kind, keys, children = tree
    items = [_build(leaves, child) for child in children]
    if keys is not None:
        return kind(zip(keys, items, strict=True))
    return kind(*items) if hasattr(kind, "_fields") else kind(items)


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    leaves, tree = flatten(value)
    return unflatten(map(function, leaves), tree)


def spread(prefix: Any, value: Any) -> list[Any]:
    """For each leaf of `value`, the leaf of `prefix` that lies over it. ValueError if their shapes differ."""
    given, found = _children(prefix), _children(value)
    if given is None:
        return [prefix] * len(flatten(value)[0])
    if found is None or len(prefix) != len(value) or set(given[0] or ()) != set(found[0] or ()):
        raise ValueError("the structures differ")
    return [leaf for key in found[0] or range(len(value)) for leaf in spread(prefix[key], value[key])]
