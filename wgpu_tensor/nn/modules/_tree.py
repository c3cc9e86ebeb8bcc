"""Walks and prints a tree of modules. `Module` binds these functions as its methods."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from ..._tensor import Tensor
from ..parameter import Parameter

if TYPE_CHECKING:
    from .module import Module


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _present(items: Iterable[tuple[str, Any]], remove_duplicate: bool = True) -> Iterator[tuple[str, Any]]:
    seen = set()
    for name, member in items:
        if member is not None and not (remove_duplicate and id(member) in seen):
            seen.add(id(member))
            yield name, member


def named_children(self: Module) -> Iterator[tuple[str, Module]]:
    """The direct submodules, each once."""
    return _present(self._modules.items())


def named_modules(
    self: Module, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
) -> Iterator[tuple[str, Module]]:
    """This module and all below it, parents first. Those in `memo` are left out."""
    memo = set() if memo is None else memo
    if self in memo:
        return
    if remove_duplicate:
        memo.add(self)
    yield prefix, self
    for name, child in self._modules.items():
        if child is not None:
            yield from child.named_modules(memo, _joined(prefix, name), remove_duplicate)


def _members(root: Module, table: str, prefix: str, recurse: bool, once: bool) -> Iterator[tuple[str, Any]]:
    owners = root.named_modules(prefix=prefix, remove_duplicate=once) if recurse else [(prefix, root)]
    members = (
        (_joined(path, name), member) for path, owner in owners for name, member in vars(owner)[table].items()
    )
    return _present(members, once)


def named_parameters(
    self: Module, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
) -> Iterator[tuple[str, Parameter]]:
    """The parameters by dotted name. A tied one comes once, under its first name."""
    return _members(self, "_parameters", prefix, recurse, remove_duplicate)


def named_buffers(
    self: Module, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
) -> Iterator[tuple[str, Tensor]]:
    """The buffers by dotted name, persistent or not."""
    return _members(self, "_buffers", prefix, recurse, remove_duplicate)


def children(self: Module) -> Iterator[Module]:
    """The direct submodules, each once."""
    return (child for _, child in self.named_children())


def modules(self: Module) -> Iterator[Module]:
    """This module and all below it, each once, parents first."""
    return (module for _, module in self.named_modules())


def parameters(self: Module, recurse: bool = True) -> Iterator[Parameter]:
    """The parameters, a tied one once. Without `recurse`, only the module's own."""
    return (parameter for _, parameter in self.named_parameters(recurse=recurse))


def buffers(self: Module, recurse: bool = True) -> Iterator[Tensor]:
    """The buffers, persistent or not. Without `recurse`, only the module's own."""
    return (buffer for _, buffer in self.named_buffers(recurse=recurse))


def get_submodule(self: Module, target: str) -> Module:
    """The module at a dotted path. The empty path is this module."""
    module = self
    for name in target.split(".") if target else ():
        child = getattr(module, name)
        if not hasattr(child, "_modules"):
            raise AttributeError(f"{name!r} in {target!r} is not a Module")
        module = child
    return module


def set_submodule(self: Module, target: str, module: Module, strict: bool = False) -> None:
    """Puts a module at a dotted path. With `strict`, there must be one there already."""
    if not target or not hasattr(module, "_modules"):
        raise ValueError(
            f"set_submodule takes a path and a Module, not {target!r} and {type(module).__name__}"
        )
    path, _, name = target.rpartition(".")
    parent = self.get_submodule(path)
    if strict or hasattr(parent, name):
        self.get_submodule(target)
    setattr(parent, name, module)


def _member(root: Module, target: str, table: str) -> Any:
    path, _, name = target.rpartition(".")
    found = vars(root.get_submodule(path))[table].get(name)
    if found is None:
        raise AttributeError(f"{target!r} is not among the{table.replace('_', ' ')} of {root._get_name()}")
    return found


def get_parameter(self: Module, target: str) -> Parameter:
    """The parameter at a dotted path."""
    return _member(self, target, "_parameters")


def get_buffer(self: Module, target: str) -> Tensor:
    """The buffer at a dotted path."""
    return _member(self, target, "_buffers")


def outline(module: Module, children: Iterable[str]) -> str:
    """A module's repr, given one entry for each child."""
    own = module.extra_repr().splitlines()
    lines = [*own, *children]
    if len(lines) == len(own) <= 1:
        return f"{module._get_name()}({''.join(own)})"
    body = textwrap.indent("\n".join(lines), "  ")
    return f"{module._get_name()}(\n{body}\n)"
