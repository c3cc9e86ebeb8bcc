"""Finishes the public modules, and the methods of Tensor."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterable
from types import FunctionType
from typing import Any

from . import missing, overrides
from .export import PACKAGE, PUBLIC_FORMS, stamp
from .keywords import spell_out_options, with_keywords

# The package's names that most programs do without, and the module that each one is or comes from.
_NAMESPACES_ON_USE = """
    accelerator backends compiler distributions fft func jit linalg mps multiprocessing onnx overrides
    profiler quantized random return_types serialization signal sparse special testing utils version
""".split()  # noqa: SIM905
IMPORTED_ON_USE = {name: name for name in _NAMESPACES_ON_USE} | {
    "compile": "compiler",
    "load": "serialization",
    "save": "serialization",
    **dict.fromkeys(("sparse_coo_tensor", "sparse_csc_tensor", "sparse_csr_tensor", "spmm"), "sparse"),
}


_NEVER_OVERRIDDEN = {"as_subclass", "__deepcopy__", "__hash__", "__iter__", "__reduce_ex__"}
_GOING_BY = {f"__{name}__": name for name in ("add", "sub", "mul", "matmul")} | {"__truediv__": "div"}


def is_public(path: str) -> bool:
    """Whether an imported module is part of the API."""
    return "._" not in path and "__all__" in getattr(sys.modules.get(path), "__dict__", ())


def publish(namespace: dict[str, Any], pickled: Iterable[Any] = ()) -> None:
    """Ends a public module, and so too the public ones that are imported below it.

    `pickled` are the classes and functions that programs never name, but that their pickles hold.
    """
    path = namespace["__name__"]
    for each in pickled:
        stamp(each, path, each.__name__.lstrip("_"))
        namespace[each.__qualname__] = each
    below = [each for each in list(sys.modules) if f"{each}.".startswith(f"{path}.") and is_public(each)]
    for each in sorted(below):  # a package comes before its modules, and so gives a shared name its home
        own = vars(sys.modules[each])
        if "__dir__" not in own:
            _publish_names(own)
            _answer_for(own)


def _publish_names(namespace: dict[str, Any]) -> None:
    for name in namespace["__all__"]:
        found = namespace.get(name)
        if not isinstance(found, FunctionType | type) or not found.__module__.startswith(PACKAGE):
            continue
        if found in PUBLIC_FORMS:
            namespace[name] = PUBLIC_FORMS[found]
        elif found.__name__ == name and not is_public(found.__module__):
            stamp(found, namespace["__name__"], name)


def _answer_for(namespace: dict[str, Any]) -> None:
    """A `__getattr__` in the source would make type checkers accept any name."""
    path = namespace["__name__"]
    on_use = IMPORTED_ON_USE if path == PACKAGE else {}

    def __getattr__(name: str) -> Any:
        if name not in on_use:
            raise missing.absence(f"module {path!r}", name)
        home = importlib.import_module(f"{path}.{on_use[name]}")
        return namespace.setdefault(name, home if name == on_use[name] else getattr(home, name))

    def __dir__() -> list[str]:
        others = [name for name in list(namespace) if name.startswith("__") or is_public(f"{path}.{name}")]
        return sorted({*namespace["__all__"], *on_use, *others})

    namespace.setdefault("__getattr__", __getattr__)
    namespace.setdefault("__dir__", __dir__)


def publish_methods(tensor_class: type) -> None:
    """Gives each method a public name, and `axis=` if it takes a `dim`. Aliases stay aliases."""
    made: dict[FunctionType, Any] = {}
    for owner in tensor_class.__mro__[:-1]:
        for name, function in list(vars(owner).items()):
            if type(function) is FunctionType:
                if function not in made:
                    method = made[function] = with_keywords(overrides.copy_of(function), takes_out=False)
                    vars(method).setdefault("__wrapped__", function)
                    spell_out_options(method)
                    stamp(method, PACKAGE, f"{tensor_class.__name__}.{name}")
                setattr(owner, name, made[function])
    for method in made.values():
        name = method.__name__
        if name not in _NEVER_OVERRIDDEN and (name.startswith("__") or not name.startswith("_")):
            overrides.make_overridable(method, getattr(tensor_class, _GOING_BY.get(name, name)))
    missing.explain_on(tensor_class)
