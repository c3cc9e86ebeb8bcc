"""Makes `torch` and its submodules other names for this package's modules."""

from __future__ import annotations

import operator
import os
import re
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

_PACKAGE = __name__.partition(".")[0]
_PYTORCH_VERSION = "2.13.0+wgpu"  # the release whose API this package follows
# Private packages of PyTorch in which scripts set flags, and which its public `compiler` overlaps.
_COMPILER_PACKAGES = "_dynamo", "_inductor"
# `multiprocessing` passes sys.path on to the processes that it starts, which find a `torch` there.
_SEARCH_PATH = os.fspath(Path(__file__).with_name("search_path"))


def install_on_import() -> None:
    """Leaves the package as it is until something imports `torch`."""
    if _SEARCH_PATH not in sys.path:
        sys.path.insert(1, _SEARCH_PATH)


def install() -> None:
    package: Any = sys.modules[_PACKAGE]
    for name in [name for name in sys.modules if name.startswith("torch.")]:
        del sys.modules[name]
    sys.modules["torch"] = package
    sys.meta_path.insert(0, _Aliases())
    install_on_import()
    package.device._gpu_type = "cuda"
    package.__version__ = _Version(_PYTORCH_VERSION)
    for name in _COMPILER_PACKAGES:
        setattr(package, name, package.compiler)


def explain(error: BaseException) -> None:
    """Adds to the error for a missing name that it is missing here, and not from PyTorch."""
    if sys.modules.get("torch") is not sys.modules[_PACKAGE]:
        return
    cause, seen = error, {error}
    while (lack := _lack(cause)) is None:  # libraries wrap the error of a failed import in their own
        earlier = cause.__cause__ or cause.__context__
        if earlier is None or earlier in seen:
            return
        seen.add(cause := earlier)
    error.add_note(
        f"Under `wgpu-tensor run`, torch is {_PACKAGE}{lack}. "
        "For code that needs real PyTorch, use `wgpu-tensor run --pytorch`."
    )


def _lack(error: BaseException) -> str | None:
    """What to say of the missing thing, or None if the error has nothing to do with torch."""
    if isinstance(error, ModuleNotFoundError) and (error.name or "").startswith("torch."):
        return f", which does not implement {error.name}"
    if isinstance(error, ImportError):
        return "" if re.search(rf"\b(PyTorch|torch|{_PACKAGE})\b", str(error)) else None
    return "" if isinstance(error, AttributeError) and f"module '{_PACKAGE}" in str(error) else None


def _our_name(name: str) -> str:
    _, first, *rest = name.split(".")
    return ".".join([_PACKAGE, "compiler" if first in _COMPILER_PACKAGES else first, *rest])


class _Aliases(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        is_ours = fullname.startswith("torch.") and find_spec(_our_name(fullname)) is not None
        return ModuleSpec(fullname, self) if is_ours else None

    def exec_module(self, module: ModuleType) -> None:
        # An import gives whatever is in sys.modules afterwards, so our module keeps its own name and spec.
        sys.modules[module.__name__] = import_module(_our_name(module.__name__))


def _release(version: str | tuple[int, ...]) -> tuple[int, ...] | None:
    text = version if isinstance(version, str) else ".".join(map(str, version))
    found = re.match(r"v?(\d+)(?:\.(\d+))?(?:\.(\d+))?", text)
    return found and tuple(int(number or 0) for number in found.groups())


def _by_release(compare: Callable[[Any, Any], bool]) -> Callable[[str, Any], Any]:
    def method(self: str, other: Any) -> Any:
        theirs = _release(other if isinstance(other, tuple) else str(other))
        return NotImplemented if theirs is None else compare(_release(self), theirs)

    return method


class _Version(str):
    """Orders itself by its numbers, as PyTorch's does, so that 2.13 comes after "2.8" and (2, 8)."""

    __lt__ = _by_release(operator.lt)
    __le__ = _by_release(operator.le)
    __gt__ = _by_release(operator.gt)
    __ge__ = _by_release(operator.ge)

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)
