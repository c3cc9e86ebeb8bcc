"""Contractions over named dims, as a chain of batched matrix products."""

from __future__ import annotations

import itertools
import math
import operator
import string
from collections import Counter
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..._api.export import export
from ..._core import TensorState, narrowed
from ..._core.mode import changed_mode
from ..base.arguments import wrap_dim, wrap_dims
from ..base.pieces import pairs_up
from ..base.promotion import autocasted
from .matrix_products import matmul

if TYPE_CHECKING:
    from ..._tensor import Tensor

# A dim's name is its letter's place here. The dims of an ellipsis count back from -1, as they broadcast.
_LETTERS = string.ascii_uppercase + string.ascii_lowercase


class _Term(NamedTuple):
    tensor: Tensor
    names: list[int]

    def merged(self, *groups: Sequence[int]) -> Tensor:
        """The tensor with one dim for each group of names."""
        arranged = self.tensor.permute([self.names.index(name) for group in groups for name in group])
        return arranged.reshape([math.prod(self.sizes(group)) for group in groups])

    def sizes(self, names: Sequence[int]) -> list[int]:
        return [self.tensor.shape[self.names.index(name)] for name in names]

    def summed(self, kept: Collection[int]) -> _Term:
        dims = [dim for dim, name in enumerate(self.names) if name not in kept]
        return _Term(self.tensor.sum(dims), [name for name in self.names if name in kept]) if dims else self

    def aligned(self, names: Sequence[int]) -> Tensor:
        """The tensor with the dims `names`, of which those that it lacks have size 1."""
        arranged = self.tensor.permute([self.names.index(name) for name in names if name in self.names])
        return arranged[tuple(slice(None) if name in self.names else None for name in names)]


def _from_sublists(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    def spelled(numbers: Sequence[Any]) -> str:
        for number in numbers:
            if number is not Ellipsis and not 0 <= number < len(_LETTERS):
                raise ValueError(f"einsum: subscript {number} is outside [0, {len(_LETTERS)})")
        return "".join("..." if number is Ellipsis else _LETTERS[number] for number in numbers)

    inputs = ",".join(map(spelled, arguments[1::2]))
    if len(arguments) % 2:
        return f"{inputs}->{spelled(arguments[-1])}", arguments[:-1:2]
    return inputs, arguments[::2]


def _names(subscripts: str, ellipsis_dims: int) -> list[int]:
    before, ellipsis, after = subscripts.partition("...")
    for letter in before + after:
        if letter not in _LETTERS:
            raise RuntimeError(f"einsum: {subscripts!r} may hold only letters and one '...', not {letter!r}")
    middle = range(-ellipsis_dims, 0) if ellipsis else ()
    return [*map(_LETTERS.index, before), *middle, *map(_LETTERS.index, after)]


def _term(subscripts: str, tensor: Tensor) -> _Term:
    names = _names(subscripts, tensor.ndim - len(subscripts.replace("...", "")))
    if len(names) != tensor.ndim:
        raise RuntimeError(f"einsum: {subscripts!r} does not fit an operand of {tensor.ndim} dims")
    return _Term(tensor, names)


def _output_names(subscripts: str | None, terms: Sequence[_Term]) -> list[int]:
    counts = Counter(name for term in terms for name in term.names)
    if subscripts is None:
        return sorted(name for name, count in counts.items() if name < 0 or count == 1)
    names = _names(subscripts, sum(name < 0 for name in counts))
    if len(set(names)) < len(names) or not counts.keys() >= set(names):
        raise RuntimeError(f"einsum: each letter of the output {subscripts!r} must be an input's, used once")
    return names


def _without_repeats(term: _Term) -> _Term:
    tensor, names = term
    while len(set(names)) < len(names):
        name = next(name for name in names if names.count(name) > 1)
        dims = [dim for dim, each in enumerate(names) if each == name][:2]
        if tensor.shape[dims[0]] != tensor.shape[dims[1]]:
            raise RuntimeError(
                f"einsum: {_LETTERS[name]!r} names dims of different sizes in {tuple(term.tensor.shape)}"
            )
        tensor = tensor.diagonal(0, *dims)
        names = [*(each for dim, each in enumerate(names) if dim not in dims), name]
    return _Term(tensor, names)


def _broadcast_sizes(terms: Sequence[_Term]) -> dict[int, int]:
    sizes: dict[int, int] = {}
    for tensor, names in terms:
        for name, size in zip(names, tensor.shape, strict=True):
            if sizes.get(name, 1) == 1:
                sizes[name] = size
            elif size not in (1, sizes[name]):
                label = "..." if name < 0 else _LETTERS[name]
                raise RuntimeError(
                    f"einsum: {label!r} has size {sizes[name]} in one operand and {size} in another"
                )
    return sizes


def _without_broadcasts(term: _Term, sizes: dict[int, int]) -> _Term:
    dims = [dim for dim, name in enumerate(term.names) if term.tensor.shape[dim] != sizes[name]]
    names = [name for dim, name in enumerate(term.names) if dim not in dims]
    return _Term(term.tensor.squeeze(dims), names) if dims else term


def _contracted(left: _Term, right: _Term, kept: Sequence[int]) -> _Term:
    """The product, summed over the names that are not `kept`."""
    left, right = left.summed({*kept, *right.names}), right.summed({*kept, *left.names})
    inner = [name for name in left.names if name not in kept]
    if not inner:
        return _Term(left.aligned(kept) * right.aligned(kept), list(kept))
    if math.prod(left.sizes(inner)) == 1 and left.tensor.dtype is right.tensor.dtype:  # nothing to add up
        first, second = autocasted(*(term.aligned([*kept, *inner]) for term in (left, right)))
        return _Term((first * second).squeeze(list(range(-len(inner), 0))), list(kept))
    batch = [name for name in kept if name in left.names and name in right.names]
    rows = [name for name in kept if name not in right.names]
    columns = [name for name in kept if name not in left.names]
    stack = [batch] if batch else []
    product = matmul(left.merged(*stack, rows, inner), right.merged(*stack, inner, columns))
    return _Term(product.view(left.sizes(batch + rows) + right.sizes(columns)), batch + rows + columns)


def summed_product(x: Tensor, y: Tensor, dim: int) -> Tensor:
    """`(x * y).sum(dim)`, as a matrix product where the two broadcast against each other."""
    if x.dtype is not y.dtype or not pairs_up(x, y):
        return (x * y).sum(dim)
    ndim = max(x.ndim, y.ndim)
    terms = [_Term(each, list(range(ndim - each.ndim, ndim))) for each in (x, y)]
    sizes = _broadcast_sizes(terms)
    left, right = (_without_broadcasts(term, sizes) for term in terms)
    kept = [name for name in range(ndim) if name != wrap_dim(dim, ndim)]
    with changed_mode(autocast=None):
        return _contracted(left, right, kept).aligned(kept).contiguous()


def _is_transposed_product(left: _Term, right: _Term, output: Sequence[int]) -> bool:
    """Whether this is a plain matrix product whose output lists the right's dims before the left's."""
    rows, columns = set(left.names) - set(right.names), set(right.names) - set(left.names)
    inner = set(left.names) - set(output)
    if not (rows and columns and inner and rows | columns <= set(output)):
        return False
    return max(map(output.index, columns)) < min(map(output.index, rows))


def _cheapest_pair(
    terms: Sequence[_Term], output: Sequence[int], sizes: dict[int, int]
) -> tuple[int, int, list[int]]:
    """The two terms whose product is smallest, and the names that it keeps."""
    order = list(dict.fromkeys([*output, *sizes]))
    choices = []
    for first, second in itertools.combinations(range(len(terms)), 2):
        others = [term.names for at, term in enumerate(terms) if at not in (first, second)]
        needed, present = set(output).union(*others), terms[first].names + terms[second].names
        choices.append((first, second, [name for name in order if name in needed and name in present]))
    return min(choices, key=lambda choice: math.prod(sizes[name] for name in choice[2]))


@export()
def einsum(*args: Any) -> Tensor:
    """Multiplies operands whose dims are named by letters, and sums over those that the output lacks.

    `einsum("bij,bjk->bik", a, b)` is `bmm(a, b)`. So is `einsum(a, [0, 1, 2], b, [0, 2, 3], [0, 1, 3])`.
    """
    if len(args) < 2:
        raise ValueError("einsum takes an equation and at least one operand")
    equation, operands = _from_sublists(args) if isinstance(args[0], TensorState) else (args[0], args[1:])
    if len(operands) == 1 and isinstance(operands[0], list | tuple):
        operands = operands[0]
    if not all(isinstance(each, TensorState) for each in operands):
        raise TypeError("einsum takes Tensors as operands")
    left_side, arrow, right_side = "".join(equation.split()).partition("->")
    subscripts = left_side.split(",")
    if len(subscripts) != len(operands):
        raise RuntimeError(f"einsum: {equation!r} names {len(subscripts)} operands, but got {len(operands)}")

    terms = list(map(_term, subscripts, operands))
    output = _output_names(right_side if arrow else None, terms)
    terms = list(map(_without_repeats, terms))
    sizes = _broadcast_sizes(terms)
    terms = [_without_broadcasts(term, sizes) for term in terms]
    if len(terms) == 2 and _is_transposed_product(terms[0], terms[1], output):
        terms.reverse()  # which makes the result row-major, as PyTorch's is
    while len(terms) > 1:
        first, second, kept = _cheapest_pair(terms, output, sizes)
        terms[first] = _contracted(terms[first], terms.pop(second), kept)
    # A sum is row-major in the order of its input's dims, so the dims are put in order first.
    names = [*output, *(name for name in terms[0].names if name not in output)]
    return _Term(terms[0].aligned(names), names).summed(output).tensor


@export(out=True)
def tensordot(a: Tensor, b: Tensor, dims: Any = 2) -> Tensor:
    """Sums products over pairs of dims: two lists, or so many at the end of `a` and the start of `b`."""
    dims = dims.tolist() if hasattr(dims, "tolist") else dims
    if not isinstance(dims, Sequence):
        count = operator.index(dims)
        if not 0 <= count <= min(a.ndim, b.ndim):
            raise RuntimeError(f"tensordot: cannot pair {count} dims of tensors with {a.ndim} and {b.ndim}")
        dims = range(a.ndim - count, a.ndim), range(count)
    of_a, of_b = wrap_dims(dims[0], a.ndim), wrap_dims(dims[1], b.ndim)
    if len(of_a) != len(of_b):
        raise RuntimeError(f"tensordot: the lists of dims {of_a} and {of_b} differ in length")
    a, b = narrowed(a, b)
    if a.dtype is not b.dtype:
        raise RuntimeError(f"tensordot: expected one dtype, but got {a.dtype} and {b.dtype}")
    paired = dict(zip(of_b, of_a, strict=True))
    terms = [
        _Term(a, list(range(a.ndim))),
        _Term(b, [paired.get(dim, a.ndim + dim) for dim in range(b.ndim)]),
    ]
    if any(1 != a.shape[paired[dim]] != b.shape[dim] != 1 for dim in paired):
        raise RuntimeError(
            f"tensordot: dims {of_a} of shape {tuple(a.shape)} and {of_b} of {tuple(b.shape)} differ in size"
        )
    sizes = _broadcast_sizes(terms)
    left, right = (_without_broadcasts(term, sizes) for term in terms)
    product = _contracted(left, right, [name for name in sizes if name not in of_a]).tensor.contiguous()
    return product if a.dtype.is_floating_point else product.to(a.dtype)
