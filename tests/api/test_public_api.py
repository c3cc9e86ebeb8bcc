"""The public API stays as pinned, is documented, and is cheap to import."""

import ast
import functools
import inspect
import subprocess
import sys

import pytest
from support.public_api import (
    PACKAGE,
    PIN,
    RENEW,
    differences,
    exports,
    is_ours,
    members,
    modules_without_underscore,
    pin_text,
    read_pin,
    survey,
)

import wgpu_tensor
from wgpu_tensor._api.namespaces import IMPORTED_ON_USE
from wgpu_tensor.distributions.utils import lazy_property

# PyTorch has no such modules. They would be private, if pickles did not name them.
INTERNAL = (
    "nn.modules.attention nn.modules.reshaping nn.modules.rnn_cells optim.adam_variants utils.data.collate"
)


def test_the_api_is_the_pinned_one():
    breaks, additions = differences(read_pin(PIN.read_text(encoding="utf-8")), *survey())
    report = []
    if breaks:
        report += ["These BREAK programs that were written for the last release:", *breaks, ""]
    if additions:
        report += ["These are additions, which every later release must keep:", *additions, ""]
    if report:
        pytest.fail("\n".join([*report, f"If that is meant, renew the pin: {RENEW}"]), pytrace=False)


@pytest.mark.parametrize(
    ("old", "new", "is_break"),
    [
        (None, "(x)", False),
        ("(x)", "(x, dim=0)", False),
        ("class(x, *, a=1)", "class(x, y=0, *, b=2, a=1)", False),
        ("(x)", None, True),
        ("(x)", "(y)", True),
        ("(x)", "(x, /)", True),
        ("(x)", "(x, *, dim)", True),
        ("(x)", "class(x)", True),
        ("(x)", "value", True),
        ("(x, a=0)", "(x, a=1)", True),
        ("(x, a=0)", "(x, *, a=0)", True),
        ("(x, a=0)", "(x, b=0, a=0)", True),
        ("(x, *rest)", "(x, a=0, *rest)", True),
        ("(x, **rest)", "(x)", True),
    ],
)
def test_breaks_are_told_from_additions(old, new, is_break):
    before, after = ({("module", "f"): form} if form else {} for form in (old, new))
    breaks, additions = differences(read_pin(pin_text(before, set())), after, set())
    assert (len(breaks), len(additions)) == ((1, 0) if is_break else (0, 1))


def test_each_module_says_what_it_exports():
    silent = [module.__name__ for module in modules_without_underscore() if not hasattr(module, "__all__")]
    assert silent == [f"wgpu_tensor.{path}" for path in INTERNAL.split()]


def _has_docstring(thing):
    text = getattr(thing, "__func__", thing).__doc__
    return bool(text) and not (inspect.isclass(thing) and text.startswith(f"{thing.__name__}("))


def test_everything_public_has_a_docstring():
    lacking = {module.__name__ for module in modules_without_underscore() if not module.__doc__}
    described = property | functools.cached_property | lazy_property | staticmethod | classmethod
    for module, name, thing in exports():
        if callable(thing) and is_ours(thing) and not _has_docstring(thing):
            lacking.add(f"{module}.{name}")
        for key, member in members(thing).items() if inspect.isclass(thing) else ():
            if key[0] != "_" and (inspect.isfunction(member) or isinstance(member, described)):
                owners = [base for base in thing.__mro__ if key in vars(base)]
                if not any(_has_docstring(vars(base)[key]) for base in owners):
                    lacking.add(f"{owners[-1].__name__}.{key}")
    assert not lacking, " ".join(sorted(lacking))


def test_functions_go_by_a_public_name():
    names = {}
    methods = [(None, *each) for each in members(wgpu_tensor.Tensor).items()]
    for _, name, thing in [*exports(), *methods]:
        if inspect.isfunction(thing) and not name.startswith("__"):
            names.setdefault(inspect.unwrap(thing), {"own": thing.__name__, "public": set()})["public"].add(
                name
            )
    public = set().union(*(each["public"] for each in names.values()))
    assert not [each for each in names.values() if each["own"] not in public]


def test_dir_shows_what_is_public_and_no_helper():
    assert {"load", "onnx", "special", "zeros"} <= set(dir(wgpu_tensor))
    assert {"Adam", "lr_scheduler", "sgd"} <= set(dir(wgpu_tensor.optim))
    assert "adam_variants" not in dir(wgpu_tensor.optim)
    assert "TYPE_CHECKING" not in dir(wgpu_tensor)
    assert "dtypes" not in dir(wgpu_tensor.testing)


def test_editors_see_what_is_imported_on_use():
    tree = ast.parse((PACKAGE / "__init__.py").read_text(encoding="utf-8"))
    (block,) = [node for node in tree.body if isinstance(node, ast.If)]
    assert {alias.name for line in block.body for alias in line.names} == set(IMPORTED_ON_USE)


BARE_IMPORT = """
import sys
at_start = set(sys.modules)
import wgpu_tensor
print(*sys.modules.keys() - at_start)
print(*dir(wgpu_tensor))
from wgpu_tensor import *
print(distributions.Normal.__name__, save.__name__, utils.data.DataLoader.__name__, "onnx" in globals())
"""


def test_a_bare_import_loads_only_what_most_programs_need():
    done = subprocess.run(
        [sys.executable, "-c", BARE_IMPORT], cwd=PACKAGE.parent, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    loaded, listed, starred = (line.split() for line in done.stdout.splitlines())
    ours = {name.split(".")[1] for name in loaded if name.startswith("wgpu_tensor.")}
    assert {name for name in ours if name[0] != "_"} == {
        *("amp", "autograd", "cuda", "distributed", "nn", "optim", "webgpu")
    }
    assert not ours & {"_cli", "_conformance", "_site"}
    assert not {"asyncio", "cffi", "mpi4py", "multiprocessing", "torch", "wgpu", "zipfile"} & set(loaded)
    assert set(IMPORTED_ON_USE) <= set(listed)
    assert starred == ["Normal", "save", "DataLoader", "False"]
