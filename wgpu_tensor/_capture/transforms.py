"""The function transforms of `func`. Each runs its function under a level of `_core/autograd/levels.py`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from .._core import live
from .._core.autograd import tape
from .._core.autograd.engine import run_backward
from .._core.autograd.entry_points import seed_for
from .._core.autograd.levels import BatchLevel, GradLevel, JvpLevel, Level
from .._core.mode import MODE
from .._graph import dtypes
from .._ops.base.creation import eye
from .._support import pytree
from .._tensor import Tensor

Function: TypeAlias = Callable[..., Any]
Argnums: TypeAlias = int | tuple[int, ...]


def _tensors(name: str, what: str, value: Any) -> tuple[list[Tensor], pytree.Tree]:
    leaves, tree = pytree.flatten(value)
    if not leaves or not all(isinstance(each, Tensor) for each in leaves):
        raise RuntimeError(f"{name}: the {what} must be tensors, or tuples, lists or dicts of them")
    return [live(each) for each in leaves], tree


def _inexact(name: str, what: str, value: Any) -> tuple[list[Tensor], pytree.Tree]:
    leaves, tree = _tensors(name, what, value)
    if not all(dtypes.is_differentiable(each.dtype) for each in leaves):
        raise RuntimeError(f"{name}: the {what} must be floating point or complex")
    return leaves, tree


def _matching(name: str, given: Any, like: Sequence[Tensor], tree: pytree.Tree) -> list[Tensor]:
    try:
        leaves = pytree.spread(given, pytree.unflatten(like, tree))
    except ValueError:
        leaves = []
    if len(leaves) != len(like) or len(pytree.flatten(given)[0]) != len(like):
        raise RuntimeError(f"{name}: the vectors must be nested like the values that they belong to")
    return leaves


def _split_aux(name: str, result: Any, has_aux: bool, level: Level) -> tuple[Any, tuple[Any, ...]]:
    if not has_aux:
        return result, ()
    if not isinstance(result, tuple) or len(result) != 2:
        raise RuntimeError(f"{name}: with has_aux=True the function must return (output, aux)")
    return result[0], (
        pytree.mapped(lambda x: level.unwrap(live(x)) if isinstance(x, Tensor) else x, result[1]),
    )


def vjp(func: Function, *primals: Any, has_aux: bool = False) -> Any:
    """`func(*primals)`, and a function that maps a vector like that result to gradients of the primals."""
    leaves, input_tree = _inexact("vjp", "inputs", primals)
    with GradLevel().running() as level:
        inputs = [level.wrap(each) for each in leaves]
        for each in inputs:
            tape.make_leaf(each)
        targets = [tape.history(each) for each in inputs]
        result, aux = _split_aux("vjp", func(*pytree.unflatten(inputs, input_tree)), has_aux, level)
        wrapped, output_tree = _inexact("vjp", "outputs", result)
        edges = [tape.edge_at(level, each) for each in wrapped]
    outputs = [level.unwrap(each) for each in wrapped]

    def pull_back(cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None) -> Any:
        given = map(seed_for, outputs, _matching("vjp", cotangents, outputs, output_tree))
        seeds = [(edge, seed) for edge, seed in zip(edges, given, strict=True) if edge]
        records = MODE.get().grad_enabled if create_graph is None else create_graph
        found: dict[Any, Tensor] = run_backward(
            seeds, set(filter(None, targets)), False, retain_graph, records
        )
        grads = [
            live(found[target]) if target in found else leaf.new_zeros(leaf.shape)
            for target, leaf in zip(targets, leaves, strict=True)
        ]
        return pytree.unflatten(grads, input_tree)

    return pytree.unflatten(outputs, output_tree), pull_back, *aux


def jvp(func: Function, primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False) -> Any:
    """`func(*primals)`, and how fast that changes as the primals move along `tangents`."""
    if not isinstance(primals, tuple):
        raise RuntimeError("jvp: the primals must be a tuple, as in jvp(f, (x,), (v,))")
    leaves, input_tree = _inexact("jvp", "primals", primals)
    level = JvpLevel()
    inputs = list(map(level.dual, leaves, _matching("jvp", tangents, leaves, input_tree)))
    with level.running():
        result, aux = _split_aux("jvp", func(*pytree.unflatten(inputs, input_tree)), has_aux, level)
        wrapped, output_tree = _tensors("jvp", "outputs", result)
        found = [level.tangent(each) for each in wrapped]
    if strict and any(each is None for each in found):
        raise RuntimeError("jvp: with strict=True every output must depend on the primals")
    outputs = [level.unwrap(each) for each in wrapped]
    slopes = [
        x.new_zeros(x.shape) if slope is None else slope for x, slope in zip(outputs, found, strict=True)
    ]
    return pytree.unflatten(outputs, output_tree), pytree.unflatten(slopes, output_tree), *aux


def _of_chosen(
    func: Function, argnums: Argnums, args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Function, Any]:
    """`func` as a function of only the arguments that `argnums` chooses, and those arguments."""
    places = (argnums,) if isinstance(argnums, int) else argnums
    if not places or not all(-len(args) <= at < len(args) for at in places):
        raise RuntimeError(f"argnums={argnums} does not choose among {len(args)} positional arguments")

    def of_chosen(chosen: Any) -> Any:
        filled = list(args)
        for at, value in zip(places, (chosen,) if isinstance(argnums, int) else chosen, strict=True):
            filled[at] = value
        return func(*filled, **kwargs)

    return of_chosen, args[argnums] if isinstance(argnums, int) else tuple(args[at] for at in places)


def grad_and_value(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that gives the gradient of a scalar `func` by some arguments, and then its result."""

    @functools.wraps(func, updated=())
    def both(*args: Any, **kwargs: Any) -> Any:
        value, pull_back, *aux = vjp(*_of_chosen(func, argnums, args, kwargs), has_aux=has_aux)
        if not isinstance(value, Tensor) or value.ndim:
            raise RuntimeError(
                "grad: the function must return a scalar tensor. For others, use vjp or jacrev."
            )
        return pull_back(value.new_ones(()), retain_graph=False)[0], (value, *aux) if has_aux else value

    return both


def grad(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that gives the gradient of a scalar `func` by some arguments."""

    @functools.wraps(func, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        slope, value = grad_and_value(func, argnums, has_aux)(*args, **kwargs)
        return (slope, value[1]) if has_aux else slope

    return gradient


def _dims_for(name: str, dims: Any, value: Any) -> list[Any]:
    try:
        return pytree.spread(dims, value)
    except ValueError:
        raise ValueError(f"vmap: {name}={dims} is not nested like the values that it describes") from None


def _batch_first(value: Any, dim: int) -> Tensor:
    if not isinstance(value, Tensor) or not -value.ndim <= dim < value.ndim:
        raise ValueError(f"vmap: an input has no dim {dim} to map over. Give None as its in_dim.")
    return live(value).movedim(dim, 0)


def vmap(
    func: Function,
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Function:
    """A function that maps `func` over a dim of its inputs, all at once, whatever the `chunk_size`."""
    if randomness not in ("error", "different", "same"):
        raise RuntimeError(f"vmap: randomness must be 'error', 'different' or 'same', not {randomness!r}")

    @functools.wraps(func, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, input_tree = pytree.flatten(args)
        dims = _dims_for("in_dims", in_dims, args)
        batches = {at: _batch_first(leaves[at], dim) for at, dim in enumerate(dims) if dim is not None}
        sizes = {len(each) for each in batches.values()}
        if len(sizes) != 1:
            raise ValueError(f"vmap: the mapped dims must have one size, but have {sorted(sizes)}")
        with BatchLevel(sizes.pop(), randomness).running() as level:
            inputs = [level.wrap(batches[at]) if at in batches else each for at, each in enumerate(leaves)]
            result = func(*pytree.unflatten(inputs, input_tree), **kwargs)

        outputs, output_tree = pytree.flatten(result)
        single = output_tree is None and isinstance(out_dims, tuple) and len(out_dims) == 1
        for at, dim in enumerate(out_dims if single else _dims_for("out_dims", out_dims, result)):
            if level.owns(outputs[at]) if dim is None else not isinstance(outputs[at], Tensor):
                raise ValueError("vmap: outputs must be tensors, and batched ones need an out_dim")
            if dim is not None:
                outputs[at] = level.with_batch(outputs[at]).movedim(0, dim)
        return pytree.unflatten(outputs, output_tree)

    return mapped


def _basis(name: str, tensors: Sequence[Tensor]) -> list[Tensor]:
    """All unit vectors of the space that the tensors span together, as one batch for each tensor."""
    if any(each.dtype.is_complex for each in tensors):
        raise RuntimeError(f"{name}: the inputs and outputs must be real")
    sizes = [each.numel() for each in tensors]
    columns = eye(sum(sizes), device=tensors[0].device).split(sizes, 1)
    return [
        part.reshape(sum(sizes), *each.shape).to(each) for part, each in zip(columns, tensors, strict=True)
    ]


def jacrev(
    func: Function, argnums: Argnums = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> Function:
    """A function that gives the Jacobian by reverse mode, which suits few outputs."""

    @functools.wraps(func, updated=())
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        result, pull_back, *aux = vjp(*_of_chosen(func, argnums, args, kwargs), has_aux=has_aux)
        outputs, output_tree = pytree.flatten(result)
        (stacked,) = vmap(pull_back)(pytree.unflatten(_basis("jacrev", outputs), output_tree))
        by_input, input_tree = pytree.flatten(stacked)
        pieces = [each.split([output.numel() for output in outputs]) for each in by_input]
        blocks = [
            pytree.unflatten(
                (each[at].reshape(output.shape + each[at].shape[1:]) for each in pieces), input_tree
            )
            for at, output in enumerate(outputs)
        ]
        whole = pytree.unflatten(blocks, output_tree)
        return (whole, *aux) if has_aux else whole

    return jacobian


def jacfwd(
    func: Function, argnums: Argnums = 0, has_aux: bool = False, *, randomness: str = "error"
) -> Function:
    """A function that gives the Jacobian by forward mode, which suits few inputs."""

    @functools.wraps(func, updated=())
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        of_chosen, chosen = _of_chosen(func, argnums, args, kwargs)
        inputs, input_tree = _inexact("jacfwd", "inputs", chosen)

        def push_forward(direction: Any) -> Any:
            return jvp(of_chosen, (chosen,), (direction,), has_aux=has_aux)[1:]

        def by_input(slopes: Tensor) -> Any:
            pieces = slopes.split([each.numel() for each in inputs], -1)
            blocks = (
                piece.reshape(slopes.shape[:-1] + x.shape) for piece, x in zip(pieces, inputs, strict=True)
            )
            return pytree.unflatten(blocks, input_tree)

        directions = pytree.unflatten(_basis("jacfwd", inputs), input_tree)
        stacked, *aux = vmap(push_forward, out_dims=-1, randomness=randomness)(directions)
        whole = pytree.mapped(by_input, stacked)
        return (whole, pytree.mapped(lambda each: each[..., 0], aux[0])) if has_aux else whole

    return jacobian


def hessian(func: Function, argnums: Argnums = 0) -> Function:
    """A function that gives the second derivatives of `func`."""
    return jacfwd(jacrev(func, argnums), argnums)
