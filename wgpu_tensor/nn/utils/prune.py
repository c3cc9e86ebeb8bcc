"""Masks a module's parameter: `name` becomes `name_orig * name_mask`, worked out before each call.

An `amount` is a count if it is an int, and otherwise a share of what is not pruned yet.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from numbers import Integral, Real
from typing import Any, TypeVar

from ..._api.namespaces import publish
from ..._core import widened
from ..._graph.layout import contiguous_format
from ..._ops.base.creation import ones_like
from ..._ops.random.generator import randperm
from ..._tensor import Tensor
from ..modules.module import Module
from ._gradients import parameters_to_vector
from ._reparametrize import set_computed

__all__ = [
    "BasePruningMethod",
    "CustomFromMask",
    "Identity",
    "L1Unstructured",
    "LnStructured",
    "PruningContainer",
    "RandomStructured",
    "RandomUnstructured",
    "custom_from_mask",
    "global_unstructured",
    "identity",
    "is_pruned",
    "l1_unstructured",
    "ln_structured",
    "random_structured",
    "random_unstructured",
    "remove",
]

_Module = TypeVar("_Module", bound=Module)


class BasePruningMethod(ABC):
    """The forward pre-hook of a pruned tensor. A subclass defines `compute_mask` and `PRUNING_TYPE`.

    The type says what `compute_mask` is shown of a tensor that was pruned before: the remaining elements
    ("unstructured"), the remaining slices along `self.dim` ("structured"), or all of it ("global").
    """

    PRUNING_TYPE: str
    _tensor_name: str

    def __call__(self, module: Module, inputs: Any) -> None:
        set_computed(module, self._tensor_name, self.apply_mask(module))

    @abstractmethod
    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask` with more zeros, chosen by the importance scores `t`."""

    def apply_mask(self, module: Module) -> Tensor:
        """The pruned tensor, from the module's original and mask."""
        original = getattr(module, self._tensor_name + "_orig")
        return original * getattr(module, self._tensor_name + "_mask").to(original.dtype)

    @classmethod
    def apply(
        cls, module: Module, name: str, *args: Any, importance_scores: Tensor | None = None, **kwargs: Any
    ) -> BasePruningMethod:
        """Prunes with `cls(*args, **kwargs)`, and returns the hook. An error leaves the module as it was."""
        method = cls(*args, **kwargs)
        method._tensor_name = name
        weight, key = getattr(module, name), _hook_key(module, name)
        scores = _scores_for(weight, importance_scores)
        if key is None:
            if module._parameters.get(name) is None:
                raise TypeError(f"Cannot prune {name!r}: it is not a parameter of {module._get_name()}")
            mask = method.compute_mask(scores, default_mask=ones_like(weight))
            module.register_parameter(name + "_orig", weight)
            delattr(module, name)
        else:
            earlier: Any = module._forward_pre_hooks[key].function
            mask = _pruned_further(method, scores, getattr(module, name + "_mask"))
            history = earlier if isinstance(earlier, PruningContainer) else PruningContainer(earlier)
            history.add_pruning_method(method)
            method = history
            del module._forward_pre_hooks[key]
        module.register_buffer(name + "_mask", mask)
        module.register_forward_pre_hook(method)
        method(module, ())
        return method

    def prune(
        self, t: Tensor, default_mask: Tensor | None = None, importance_scores: Tensor | None = None
    ) -> Tensor:
        """A pruned copy of a tensor that belongs to no module."""
        mask = ones_like(t) if default_mask is None else default_mask
        return t * self.compute_mask(_scores_for(t, importance_scores), default_mask=mask)

    def remove(self, module: Module) -> None:
        """Makes the pruned values an ordinary parameter. The function `remove` takes this hook off too."""
        name = self._tensor_name
        parameter = getattr(module, name + "_orig")  # the same object, which an optimizer may hold
        parameter.data = self.apply_mask(module).detach()
        delattr(module, name + "_orig")
        delattr(module, name + "_mask")
        setattr(module, name, parameter)


class PruningContainer(BasePruningMethod):
    """The methods that have pruned one tensor, in order."""

    def __init__(self, *args: BasePruningMethod) -> None:
        self._pruning_methods: tuple[BasePruningMethod, ...] = ()
        if args:
            self._tensor_name = args[0]._tensor_name
        for method in args:
            self.add_pruning_method(method)

    def add_pruning_method(self, method: BasePruningMethod) -> None:
        """Appends a method, which must be for the same tensor."""
        if not isinstance(method, BasePruningMethod):
            raise TypeError(f"Expected a BasePruningMethod, not {type(method).__name__}")
        if method._tensor_name != self._tensor_name:
            raise ValueError(f"This container prunes {self._tensor_name!r}, not {method._tensor_name!r}")
        self._pruning_methods += (method,)

    def __len__(self) -> int:
        return len(self._pruning_methods)

    def __iter__(self) -> Iterator[BasePruningMethod]:
        return iter(self._pruning_methods)

    def __getitem__(self, idx: int) -> BasePruningMethod:
        return self._pruning_methods[idx]

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """Applies the last method to what `default_mask` has left."""
        return _pruned_further(self[-1], t, default_mask)


class Identity(BasePruningMethod):
    """Prunes nothing, but gives the module the keys of a pruned one, so that its checkpoint loads."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask


class RandomUnstructured(BasePruningMethod):
    """Prunes elements at random."""

    PRUNING_TYPE = "unstructured"

    def __init__(self, amount: float) -> None:
        self.amount = _checked(amount)

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        ranks = randperm(t.numel(), device=t.device)
        return _without_lowest(default_mask.flatten(), ranks, self.amount, 0).view(default_mask.shape)


class L1Unstructured(BasePruningMethod):
    """Prunes the elements of least magnitude."""

    PRUNING_TYPE = "unstructured"

    def __init__(self, amount: float) -> None:
        self.amount = _checked(amount)

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        sizes = t.abs().flatten()
        return _without_lowest(default_mask.flatten(), sizes, self.amount, 0).view(default_mask.shape)

    @classmethod
    def apply(  # type: ignore[override]
        cls, module: Module, name: str, amount: float, importance_scores: Tensor | None = None
    ) -> BasePruningMethod:
        return super().apply(module, name, amount, importance_scores=importance_scores)


class RandomStructured(BasePruningMethod):
    """Prunes whole slices along `dim` at random."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, dim: int = -1) -> None:
        self.amount = _checked(amount)
        self.dim = dim

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        ranks = randperm(len(_slices(t, self.dim)), device=t.device)
        return _without_lowest(default_mask, ranks, self.amount, self.dim)


class LnStructured(BasePruningMethod):
    """Prunes the slices along `dim` whose norm of order `n` is least."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, n: float | str, dim: int = -1) -> None:
        self.amount = _checked(amount)
        self.n = n
        self.dim = dim

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        slices = _slices(widened(t), self.dim)
        norms = slices.norm(self.n, list(range(1, t.ndim)))
        return _without_lowest(default_mask, norms, self.amount, self.dim)

    @classmethod
    def apply(  # type: ignore[override]
        cls,
        module: Module,
        name: str,
        amount: float,
        n: float | str,
        dim: int,
        importance_scores: Tensor | None = None,
    ) -> BasePruningMethod:
        return super().apply(module, name, amount, n, dim, importance_scores=importance_scores)


class CustomFromMask(BasePruningMethod):
    """Prunes where `mask` is zero."""

    PRUNING_TYPE = "global"

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        _check_shape("The mask", self.mask, default_mask)
        return default_mask * self.mask.to(default_mask.device, default_mask.dtype)


def identity(module: _Module, name: str) -> _Module:
    """Gives a parameter a mask of ones."""
    Identity.apply(module, name)
    return module


def random_unstructured(module: _Module, name: str, amount: float) -> _Module:
    """Prunes elements of a parameter at random."""
    RandomUnstructured.apply(module, name, amount)
    return module


def l1_unstructured(
    module: _Module, name: str, amount: float, importance_scores: Tensor | None = None
) -> _Module:
    """Prunes the elements whose values, or `importance_scores`, are of least magnitude."""
    L1Unstructured.apply(module, name, amount, importance_scores)
    return module


def random_structured(module: _Module, name: str, amount: float, dim: int) -> _Module:
    """Prunes whole slices of a parameter along `dim` at random."""
    RandomStructured.apply(module, name, amount, dim)
    return module


def ln_structured(
    module: _Module,
    name: str,
    amount: float,
    n: float | str,
    dim: int,
    importance_scores: Tensor | None = None,
) -> _Module:
    """Prunes the slices along `dim` whose values, or `importance_scores`, have the least `n`-norm."""
    LnStructured.apply(module, name, amount, n, dim, importance_scores)
    return module


def custom_from_mask(module: _Module, name: str, mask: Tensor) -> _Module:
    """Prunes a parameter where `mask` is zero."""
    CustomFromMask.apply(module, name, mask)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Module, str]],
    pruning_method: type[BasePruningMethod],
    importance_scores: dict[tuple[Module, str], Tensor] | None = None,
    **kwargs: Any,
) -> None:
    """Prunes the (module, name) pairs as if they were one vector, with `pruning_method(**kwargs)`."""
    pairs, method = list(parameters), pruning_method(**kwargs)
    given = {} if importance_scores is None else importance_scores
    if not isinstance(given, dict):
        raise TypeError(f"importance_scores must be a dict by (module, name), not {type(given).__name__}")
    if method.PRUNING_TYPE != "unstructured":
        raise TypeError(f"global_unstructured needs an unstructured method, not {pruning_method.__name__}")
    weights, scores, masks = [], [], []
    for module, name in pairs:
        weights.append(getattr(module, name))
        scores.append(_scores_for(weights[-1], given.get((module, name))))
        masks.append(getattr(module, name + "_mask", ones_like(weights[-1])))
    mask = _pruned_further(method, parameters_to_vector(scores), parameters_to_vector(masks))
    pieces = mask.split([weight.numel() for weight in weights])
    for (module, name), weight, piece in zip(pairs, weights, pieces, strict=True):
        # A copy, since the hook keeps it, and a view would keep the whole vector.
        custom_from_mask(module, name, piece.view(weight.shape).clone())


def remove(module: _Module, name: str) -> _Module:
    """Drops the mask and the hook. The zeros stay, but training may now change them."""
    key = _hook_key(module, name)
    if key is None:
        raise ValueError(f"{name!r} of {module._get_name()} is not pruned, so there is nothing to remove")
    method: Any = module._forward_pre_hooks[key].function
    method.remove(module)
    del module._forward_pre_hooks[key]
    return module


def is_pruned(module: Module) -> bool:
    """Whether the module, or any below it, has a pruned parameter."""
    hooks = (hook for each in module.modules() for hook in each._forward_pre_hooks.functions())
    return any(isinstance(hook, BasePruningMethod) for hook in hooks)


def _hook_key(module: Module, name: str) -> int | None:
    for key, hook in module._forward_pre_hooks.items():
        if isinstance(hook.function, BasePruningMethod) and hook.function._tensor_name == name:
            return key
    return None


def _checked(amount: float) -> float:
    if not isinstance(amount, Real):
        raise TypeError(f"amount must be an int or a float, not {type(amount).__name__}")
    if not (amount >= 0 and (isinstance(amount, Integral) or amount <= 1)):
        raise ValueError(f"amount must be a count of 0 or more, or a share from 0.0 to 1.0, not {amount}")
    return amount


def _check_shape(what: str, given: Tensor, weight: Tensor) -> None:
    if given.shape != weight.shape:  # PyTorch raises this type
        raise AssertionError(f"{what} must have the shape {tuple(weight.shape)}, not {tuple(given.shape)}")


def _scores_for(weight: Tensor, scores: Tensor | None) -> Tensor:
    if scores is None:
        return weight
    _check_shape("importance_scores", scores, weight)
    return scores.to(weight.device)


def _slices(tensor: Tensor, dim: int) -> Tensor:
    if tensor.ndim < 2:
        raise ValueError(f"Structured pruning needs two dims or more, not shape {tuple(tensor.shape)}")
    return tensor.movedim(dim, 0)


def _without_lowest(mask: Tensor, scores: Tensor, amount: float, dim: int) -> Tensor:
    """Zeroes the slices of `mask` along `dim` that score lowest."""
    count = int(amount) if isinstance(amount, Integral) else round(amount * len(scores))
    if count > len(scores):
        raise ValueError(f"Cannot prune {count} where only {len(scores)} are left")
    lowest = scores.detach().topk(count, largest=False).indices
    return mask.index_fill(dim, lowest, 0)


def _pruned_further(method: Any, scores: Tensor, mask: Tensor) -> Tensor:
    """`mask`, once `method` has pruned the part that is left."""
    mask = mask.detach().clone(memory_format=contiguous_format)
    left: Any
    if method.PRUNING_TYPE == "unstructured":
        left = mask == 1
    elif method.PRUNING_TYPE == "structured":
        is_alive = _slices(mask, method.dim).flatten(1).any(1).bool()
        left = (slice(None),) * (method.dim % mask.ndim) + (is_alive,)
    elif method.PRUNING_TYPE == "global":
        left = ...
    else:
        raise ValueError(
            f"PRUNING_TYPE must be 'unstructured', 'structured' or 'global', not {method.PRUNING_TYPE!r}"
        )
    mask[left] = method.compute_mask(scores[left], default_mask=mask[left]).to(mask.dtype)
    return mask


publish(globals())
