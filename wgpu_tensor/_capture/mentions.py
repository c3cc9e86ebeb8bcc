"""The global and attribute names in the bytecode that a compiled function ran. It can read no others."""

from __future__ import annotations

import dis
import re
import sys
from collections.abc import Iterator
from decimal import Decimal
from enum import Enum, auto
from types import CodeType, ModuleType
from typing import Any

import numpy as np

_PACKAGE = __name__.partition(".")[0]
_SUPPORT = sys.stdlib_module_names | {"numpy", "wgpu", "cffi", "pyodide", "_pyodide", "platformdirs"}
_REFLECTIVE = {"getattr", "hasattr", "setattr", "delattr", "vars", "dir", "attrgetter", "methodcaller"}
_REFLECTIVE |= {"__dict__", "__getattribute__", "__getstate__", "__reduce__", "__reduce_ex__"}
# What follows `getattr` in `getattr(a.b, "name", default)`, where the name is one of the code's constants.
_BY_CONSTANT = re.compile(
    r"LOAD_(FAST\w*|DEREF|GLOBAL)( LOAD_ATTR)* LOAD_CONST( LOAD_(CONST|SMALL_INT))? (PRE)?CALL"
)


class Origin(Enum):
    USER = auto()
    SUPPORT = auto()  # Python's own modules, and this library's dependencies
    LIBRARY = auto()  # its public layers, such as `nn`, whose objects are surveyed like a user's
    CORE = auto()  # its private layers, whose state is caches, or else is part of a call's signature


def origin_of(module: object) -> Origin:
    top, _, below = str(module).partition(".")
    if top == _PACKAGE:
        return Origin.CORE if below.startswith("_") else Origin.LIBRARY
    return Origin.SUPPORT if top in _SUPPORT or top.startswith("namedtuple_") else Origin.USER


def constants_of(values: Any) -> Iterator[Any]:
    for each in values:
        if isinstance(each, tuple | frozenset):
            yield from constants_of(each)
        else:
            yield each


def bypasses_varying(value: Any) -> bool:
    """Whether code that uses `value` could read a `Varying` in C, past its overrides, or see its class."""
    if isinstance(value, ModuleType):
        return value.__name__.partition(".")[0] in ("numpy", "decimal", "cmath")
    if type(value) in (str, bytes):
        return "%" in repr(value)
    kind = value if isinstance(value, type) else type(value)
    return value is type or issubclass(kind, complex | np.generic | np.ndarray | np.ufunc | Decimal)


class Mentions:
    """The names in all the code that has run. Each traced call adds to them."""

    def __init__(self) -> None:
        self.codes: dict[int, CodeType] = {}  # all that have run, by id
        self.users: dict[tuple[int, int], CodeType] = {}  # the user's code, by its id and its globals' id
        self.attributes: set[str] = set()
        self.methods: set[str] = set()  # attributes that were only called
        self.in_library: set[str] = set()  # the attributes that this library's code mentions
        self.globals: dict[int, tuple[dict[str, Any], set[str]]] = {}
        self.imports: set[str] = set()
        self.is_reflective = False  # whether the user's code may compute a name, as for `getattr`
        self.reflective_modules: set[str] = set()  # this library's modules that may compute one
        self.bypasses_varying = False  # if so, no float may vary: see the function of this name

    def __len__(self) -> int:
        return len(self.codes) + len(self.users)

    def add_library(self, code: CodeType, namespace: dict[str, Any]) -> None:
        self.codes[id(code)] = code
        used = namespace.keys() & code.co_names
        tables = [namespace[name] for name in used if type(namespace[name]) is tuple]
        self.in_library.update(code.co_names, _strings(code.co_consts), _strings(tables))
        self._globals_of(namespace).update(used)
        if "getattr" in code.co_names and "getattr" in _reflections(_instructions(code)):
            self.reflective_modules.add(namespace["__name__"])

    def add_user(self, code: CodeType, namespace: dict[str, Any]) -> None:
        self.codes[id(code)] = self.users[id(code), id(namespace)] = code
        self.attributes.update(_strings(code.co_consts))
        self.bypasses_varying |= (
            any(map(bypasses_varying, constants_of(code.co_consts))) or "__class__" in code.co_names
        )
        steps = _instructions(code)
        self.is_reflective |= any(_reflections(steps))
        for step in steps:
            if step.opcode not in dis.hasname:
                continue
            name = step.argval
            if step.opname == "IMPORT_NAME":
                self.imports.update((name, name.partition(".")[0], namespace.get("__package__") or ""))
                self.imports.add(f"{namespace.get('__package__')}.{name}")  # if it is relative
            elif step.opname.endswith(("_GLOBAL", "_NAME", "_GLOBALS")):
                self._globals_of(namespace).add(name)
            else:
                (self.methods if _loads_a_method(step) else self.attributes).add(name)

    def _globals_of(self, namespace: dict[str, Any]) -> set[str]:
        return self.globals.setdefault(id(namespace), (namespace, set()))[1]

    def line_of(self, name: str) -> str | None:
        """Where the user's code assigns a name, or else first mentions it."""
        found = [
            (not step.opname.startswith("STORE"), f"{code.co_filename}:{step.positions.lineno}")
            for code in self.users.values()
            for step in dis.get_instructions(code)
            if step.argval == name and step.positions and step.positions.lineno
        ]
        return min(found, key=lambda each: each[0])[1] if found else None


def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]


def _reflections(steps: list[dis.Instruction]) -> Iterator[str]:
    """The ways in which code reaches attributes whose names it does not spell out."""
    for at, step in enumerate(steps):
        if step.opname == "MATCH_CLASS":
            yield step.opname
        elif step.opcode in dis.hasname and step.argval in _REFLECTIVE:
            following = " ".join(each.opname for each in steps[at + 1 : at + 10])
            if not (step.argval.endswith("attr") and _BY_CONSTANT.match(following)):
                yield step.argval


def _strings(constants: Any) -> Iterator[str]:
    """The words in string constants, since `getattr` or `str.format` may use one as an attribute name."""
    for each in constants_of(constants):
        if isinstance(each, str) and not re.search(r"\s", each):
            yield from re.findall(r"\w+", each)


def _loads_a_method(step: dis.Instruction) -> bool:
    if sys.version_info < (3, 12):
        return step.opname == "LOAD_METHOD"
    return step.opname == "LOAD_ATTR" and bool((step.arg or 0) & 1)
