"""The table of docs/architecture.md is the tree, and its layers are the linter's."""

import ast
import configparser
import re

from support.paths import ROOT

TEXT = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
ROWS = [line.split("|")[1:3] for line in TEXT.splitlines() if line.startswith("| ")][1:]


def names(cell):
    return {each.rstrip("/") for each in re.findall(r"`(.*?)`", cell)}


def listed(place):
    return [names(entries) for where, entries in ROWS if where.split()[0].strip("`/") == place]


def present(folder):
    found = (each for each in (ROOT / folder).iterdir() if each.suffix == ".py" or any(each.glob("*.[pw]*")))
    return {each.stem for each in found} - {"__init__", "__pycache__", "conftest"}


def test_the_table_lists_the_tree():
    for folder in ("wgpu_tensor", "shaders", "tests"):
        assert set().union(*listed(folder)) == present(folder), folder


def test_the_linter_holds_the_same_layers_with_no_exemption():
    settings = configparser.ConfigParser()
    settings.read(ROOT / ".importlinter")
    contract = settings["importlinter:contract:layers"]
    assert [set(re.findall(r"\w+", line)) for line in contract["layers"].split("\n") if line] == listed(
        "wgpu_tensor"
    )
    assert "ignored_imports" not in contract


def test_each_librarys_private_names_are_in_one_file():
    users = {}
    for path in (ROOT / "wgpu_tensor").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom | ast.Attribute):
                text = ast.unparse(node)
                if found := re.match(
                    r"(?:from |import )?(torch|wgpu|cffi)\b(?!\.ops\.aten).*?[. ]_[a-zA-Z]|import (_signal)",
                    text,
                ):
                    users.setdefault(found[1] or found[2], set()).add(path.name)
                if isinstance(node, ast.Attribute) and node.attr == "_internal":
                    users.setdefault("wgpu", set()).add(path.name)
    assert users == {
        "_signal": {"interrupts.py"},
        "torch": {"_torch_internals.py"},
        "wgpu": {"wgpu_internals.py"},
    }
