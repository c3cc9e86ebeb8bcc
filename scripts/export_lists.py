"""Writes the imports and `__all__` of the namespaces of ops, from the `@export` declarations.

Editors and type checkers need the lists spelled out. The source is only parsed, so stale lists do no harm.
"""

from __future__ import annotations

import ast
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "wgpu_tensor"
FILES = {
    "torch": "__init__.py",
    "torch.fft": "fft.py",
    "torch.linalg": "linalg.py",
    "torch.nn.functional": "nn/functional/__init__.py",
    "torch.return_types": "return_types.py",
    "torch.special": "special.py",
}
FIRST_LINE = (
    "# Written by scripts/export_lists.py, from the `@export` declarations and the other names here.\n"
)
_REGION = re.compile(re.escape(FIRST_LINE) + r".*?# fmt: on\n", re.DOTALL)
# `onnx` would hide the package of that name.
_NOT_IN_ALL = {"TYPE_CHECKING", "onnx", "publish"}
_WIDTH = 110


def declarations() -> Iterator[tuple[str, Path, str, str]]:
    """(namespace, file, the name there, the public name)"""
    for path in sorted(PACKAGE.rglob("*.py")):
        source = path.read_text(encoding="utf-8")
        for node in ast.parse(source).body if "@export(" in source else ():
            for call in getattr(node, "decorator_list", ()):
                if isinstance(call, ast.Call) and ast.unparse(call.func) == "export":
                    options = {each.arg: ast.literal_eval(each.value) for each in call.keywords}
                    for namespace in [ast.literal_eval(each) for each in call.args] or ["torch"]:
                        yield namespace, path, node.name, options.get("name", node.name)


def _module_from(file: Path, target: Path) -> str:
    folder, dots = file.parent, "."
    while not target.is_relative_to(folder):
        folder, dots = folder.parent, dots + "."
    return dots + ".".join(target.relative_to(folder).with_suffix("").parts)


def _listed(opening: str, items: list[str], closing: str) -> str:
    line = opening + ", ".join(items) + closing
    if len(line) <= _WIDTH:
        return line.replace("(", "").replace(")", "") + "\n"
    text = " ".join(each.replace(" ", "\0") + "," for each in items)
    rows = textwrap.fill(text, _WIDTH, initial_indent="    ", subsequent_indent="    ").replace("\0", " ")
    return f"{opening}\n{rows}\n{closing}\n"


def _public_names(source: str) -> set[str]:
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.alias):
            names.add(node.asname or node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
    return {name for name in names if not name.startswith("_")} - _NOT_IN_ALL


def renewed() -> dict[Path, str]:
    """What each namespace's file should hold."""
    imports = defaultdict(lambda: defaultdict(list))
    for namespace, path, own, public in declarations():
        file = PACKAGE / FILES[namespace]
        imports[file][_module_from(file, path)].append(own if own == public else f"{own} as {public}")
    texts = {}
    for file, modules in imports.items():
        before, after = _REGION.split(file.read_text(encoding="utf-8"))
        lines = "".join(
            _listed(f"from {module} import (", sorted(names), ")")
            for module, names in sorted(modules.items())
        )
        names = [f'"{name}"' for name in sorted(_public_names(before + lines + after))]
        region = f"{FIRST_LINE}# fmt: off\n{lines}\n{_listed('__all__ = [', names, ']')}# fmt: on\n"
        texts[file] = before + region + after
    return texts


if __name__ == "__main__":
    for file, text in renewed().items():
        file.write_text(text, encoding="utf-8", newline="\n")
