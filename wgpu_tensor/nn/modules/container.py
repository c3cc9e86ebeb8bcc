"""Lists and dicts whose members a module can see."""

from __future__ import annotations

import itertools
import operator
from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self

from ..._tensor import Tensor
from ..parameter import Parameter
from ._tree import outline
from .module import Module

__all__ = ["ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"]

_Pairs = Mapping[str, Any] | Iterable[tuple[str, Any]]


def _position(container: Any, index: int) -> int:
    size, index = len(container), operator.index(index)
    if not -size <= index < size:
        raise IndexError(f"index {index} is out of range for a {container._get_name()} of length {size}")
    return index % size


class _ModuleSequence(Module):
    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._modules.values())

    def _key(self, index: int) -> str:
        return next(itertools.islice(self._modules, _position(self, index), None))

    def __setitem__(self, index: int, module: Module) -> None:
        self.add_module(self._key(index), module)

    def __delitem__(self, index: int | slice) -> None:
        members = list(self)
        del members[index]
        self._renumber(members)

    def _renumber(self, members: list[Module]) -> None:
        self._modules = {str(number): member for number, member in enumerate(members)}

    def append(self, module: Module) -> Self:
        """Adds a module at the end, under its position as a name."""
        self.add_module(str(len(self)), module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        """Appends each of `modules`."""
        for module in list(modules):
            self.append(module)
        return self

    __iadd__ = extend

    def insert(self, index: int, module: Module) -> Self:
        """Puts a module before position `index`. All are then named by their positions."""
        if not isinstance(module, Module):
            raise TypeError(f"{self._get_name()} holds modules, not {type(module).__name__}")
        members = list(self)
        members.insert(index, module)
        self._renumber(members)
        return self

    def pop(self, key: int | slice) -> Any:
        """Removes and gives a module, or a slice of them. The rest are then named by their positions."""
        member = self[key]
        del self[key]
        return member

    def __getitem__(self, index: int | slice) -> Any:
        raise NotImplementedError


class Sequential(_ModuleSequence):
    """Feeds each module's output to the next. Takes modules, or one OrderedDict that names them."""

    def __init__(self, *args: Any) -> None:
        super().__init__()
        if len(args) == 1 and isinstance(args[0], OrderedDict):
            for name, module in args[0].items():
                self.add_module(name, module)
        else:
            self.extend(args)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return type(self)(OrderedDict(list(self._modules.items())[index]))
        return self._modules[self._key(index)]

    def __add__(self, other: Sequential) -> Sequential:
        if not isinstance(other, Sequential):
            raise ValueError(f"Only a Sequential can be added to a Sequential, not {type(other).__name__}")
        return Sequential(*self, *other)

    def __mul__(self, times: int) -> Sequential:
        if operator.index(times) < 1:
            raise ValueError(f"A Sequential can be repeated a positive number of times, not {times}")
        return Sequential(*list(self) * times)

    __rmul__ = __mul__

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


class ModuleList(_ModuleSequence):
    """A list of submodules."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return type(self)(list(self)[index])
        return self._modules[str(_position(self, index))]

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])

    def __repr__(self) -> str:
        lines, start = [], 0
        for text, run in itertools.groupby(map(repr, self)):
            count = len(list(run))
            lines.append(
                f"({start}): {text}" if count == 1 else f"({start}-{start + count - 1}): {count} x {text}"
            )
            start += count
        return outline(self, lines)


class _Dict(Module):
    """A dict's methods, over `_entries` and the item accessors."""

    def _entries(self) -> Mapping[str, Any]:
        raise NotImplementedError

    def __setitem__(self, key: str, value: Any) -> None:
        raise NotImplementedError

    def __getitem__(self, key: str) -> Any:
        return self._entries()[key]

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        delattr(self, key)

    def __len__(self) -> int:
        return len(self._entries())

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries())

    def __contains__(self, key: str) -> bool:
        return key in self._entries()

    def keys(self) -> KeysView[str]:
        """The names, in order."""
        return self._entries().keys()

    def values(self) -> ValuesView[Any]:
        """The members, in order."""
        return self._entries().values()

    def items(self) -> ItemsView[str, Any]:
        """The (name, member) pairs, in order."""
        return self._entries().items()

    def pop(self, key: str) -> Any:
        """Removes and gives the member of that name."""
        value = self[key]
        del self[key]
        return value

    def clear(self) -> None:
        """Removes every member."""
        for key in list(self):
            del self[key]

    def update(self, entries: _Pairs) -> None:
        """Adds or replaces members, from a mapping or from (name, member) pairs."""
        for key, value in dict(entries).items():
            self[key] = value


class ModuleDict(_Dict):
    """A dict of submodules, in the order of insertion."""

    def __init__(self, modules: _Pairs | None = None) -> None:
        super().__init__()
        self.update(modules or {})

    def _entries(self) -> Mapping[str, Any]:
        return self._modules

    def __setitem__(self, key: str, value: Module) -> None:
        self.add_module(key, value)


def _as_parameter(value: Any) -> Any:
    return Parameter(value) if isinstance(value, Tensor) and not isinstance(value, Parameter) else value


def _summary(entries: Iterable[tuple[object, Any]]) -> str:
    def summarize(value: Any) -> str:
        if not isinstance(value, Tensor):
            return f"Object of type: {type(value).__name__}"
        return f"Parameter containing: [{value.dtype} of size {'x'.join(map(str, value.shape))}]"

    return "\n".join(f"  ({key}): {summarize(value)}" for key, value in entries)


class ParameterList(Module):
    """A list of parameters. Plain tensors become parameters as they go in."""

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        super().__init__()
        self._size = 0
        self.extend(() if values is None else values)

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(self._size))

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return type(self)(list(self)[index])
        return getattr(self, str(_position(self, index)))

    def __setitem__(self, index: int, value: Any) -> None:
        setattr(self, str(_position(self, index)), _as_parameter(value))

    def append(self, value: Any) -> Self:
        """Adds a value at the end."""
        self._size += 1
        self[-1] = value
        return self

    def extend(self, values: Iterable[Any]) -> Self:
        """Appends each of `values`."""
        if isinstance(values, Tensor):
            raise TypeError("ParameterList takes an iterable of parameters, not one tensor")
        for value in list(values):
            self.append(value)
        return self

    __iadd__ = extend

    def extra_repr(self) -> str:
        return _summary(enumerate(self))


class ParameterDict(_Dict):
    """A dict of parameters. Plain tensors become parameters as they go in.

    As in PyTorch, the keys of a plain dict go in sorted.
    """

    def __init__(self, parameters: _Pairs | None = None) -> None:
        super().__init__()
        self._keys: dict[str, None] = {}
        self.update(parameters or {})

    def _entries(self) -> Mapping[str, Any]:
        return {key: getattr(self, key) for key in self._keys}

    def __setitem__(self, key: str, value: Any) -> None:
        setattr(self, key, _as_parameter(value))
        self._keys[key] = None

    def __delitem__(self, key: str) -> None:
        super().__delitem__(key)
        del self._keys[key]

    def update(self, entries: _Pairs) -> None:
        if isinstance(entries, Mapping) and not isinstance(entries, OrderedDict):
            entries = [(key, entries[key]) for key in sorted(entries)]
        super().update(entries)

    def get(self, key: str, default: Any = None) -> Any:
        """The member of that name, or else `default`."""
        return self._entries().get(key, default)

    def setdefault(self, key: str, default: Any = None) -> Any:
        """The member of that name, which becomes `default` if there is none."""
        if key not in self:
            self[key] = default
        return self[key]

    def copy(self) -> ParameterDict:
        """Another dict of the same parameters."""
        return ParameterDict(self.items())

    def extra_repr(self) -> str:
        return _summary(self.items())
