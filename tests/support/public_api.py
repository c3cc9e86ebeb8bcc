"""Surveys the package's public API, and compares it with the pin in public_api.txt.

To renew the pin: `scripts/test --renew`.

A module is public if its path has no underscore and it has an `__all__`. The survey reads only what this
package defines, so it is the same on every version of Python.
"""

import ast
import enum
import importlib
import inspect
import itertools
import pkgutil
import re
import textwrap
from pathlib import Path

from support.paths import TESTS

import wgpu_tensor
from wgpu_tensor import _cli
from wgpu_tensor._api import missing

PIN = TESTS / "api" / "public_api.txt"
RENEW = "scripts/test --renew"
PACKAGE = Path(wgpu_tensor.__file__).parent
_HEADER = f"""\
# The public API. Written by `{RENEW}`.
# A line gives the names that share a form: parameters, a class, where a class is described, or a value.
# A heading gives the modules or classes that have those names. What a public base has is not repeated.
"""
_WIDTH = 110
_DETAILS_OF_CLASSES = {"__init__", "__new__", "__init_subclass__", "__post_init__", "__annotate_func__"}
_DETAILS_OF_PICKLES = {"__getstate__", "__setstate__", "__reduce__", "__reduce_ex__", "__getnewargs__"}
_PRIVATE_VARIABLES = {"WGPU_TENSOR_RANK_PID"}  # a rank's note to its own children


# What is public


def modules_without_underscore(package=wgpu_tensor):
    yield package
    for found in pkgutil.iter_modules(package.__path__):
        # The device exports nothing, and importing it changes PyTorch for the whole process.
        if not found.name.startswith("_") and found.name != "pytorch":
            module = importlib.import_module(f"{package.__name__}.{found.name}")
            yield from modules_without_underscore(module) if found.ispkg else [module]


def exports():
    """(module's name, name, object) for each public name. A package comes before its modules."""
    for module in modules_without_underscore():
        for name in sorted(getattr(module, "__all__", ())):
            yield module.__name__, name, getattr(module, name)


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).partition(".")[0] == "wgpu_tensor"


def _is_written_here(function):
    """As opposed to made by `dataclass`, `NamedTuple` or `Enum`, which differ by version."""
    function = inspect.unwrap(getattr(function, "__func__", function))
    return inspect.isfunction(function) and Path(function.__code__.co_filename).is_relative_to(PACKAGE)


def members(cls):
    """A class's public attributes and operators, as they stand in its body or in those of our bases."""
    if issubclass(cls, enum.Enum):
        found = {name: each for name, each in vars(cls).items() if name[0] != "_" and is_ours(each)}
        return {**found, **cls.__members__}
    found = {}
    for base in filter(is_ours, reversed(cls.__mro__)):
        for name, member in vars(base).items():
            if not name.startswith("_") or (name.endswith("__") and _is_written_here(member)):
                found[name] = member
    left_out = _DETAILS_OF_CLASSES | _DETAILS_OF_PICKLES
    return {
        name: member
        for name, member in found.items()
        if name not in left_out and not isinstance(member, missing._Absent)
    }


# Forms


def _default(value):
    """As Python source, with no address in it."""
    if isinstance(value, enum.Enum):
        return value.name
    if value is None or isinstance(value, int | float | str | tuple | wgpu_tensor.dtype):
        return repr(value)
    return getattr(value, "__name__", f"{type(value).__name__}()").strip("<>")


class _Source(str):
    __repr__ = str.__str__


def _parameters(function, is_bound=False):
    plain = [
        each.replace(
            annotation=each.empty,
            default=each.default if each.default is each.empty else _Source(_default(each.default)),
        )
        for each in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(plain[is_bound:]))


def _constructor(cls):
    if not issubclass(cls, enum.Enum):
        for base, name in itertools.product(filter(is_ours, cls.__mro__), ("__init__", "__new__")):
            if name in vars(base):
                return _parameters(getattr(base, name), is_bound=True)
    return ""


def _member_form(member):
    if isinstance(member, staticmethod | classmethod):
        return _parameters(member.__func__, is_bound=isinstance(member, classmethod))
    return _parameters(member, is_bound=True) if inspect.isfunction(member) else "value"


def _class_forms(cls):
    return {name: _member_form(member) for name, member in members(cls).items()}


def _argument_form(action):
    count = "switch" if action.nargs == 0 else f"takes {action.nargs or 1}"
    choices = f" of {'|'.join(map(str, action.choices))}" if action.choices else ""
    return f"{count}{choices}{', required' if action.required and action.option_strings else ''}"


def _command_line():
    (commands,) = _cli._make_parser()._subparsers._group_actions
    for command, parser in commands.choices.items():
        yield ("wgpu-tensor", command), "command"
        for action in parser._actions:
            for name in action.option_strings or [action.dest.upper()]:
                if name not in ("-h", "--help"):
                    yield (f"wgpu-tensor:{command}", name), _argument_form(action)


def _variables():
    sources = "".join(path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py"))
    for name in set(re.findall(r'"(WGPU_TENSOR_[A-Z_]+)"', sources)) - _PRIVATE_VARIABLES:
        yield ("environment", name), "variable"


def survey():
    """The form of each (owner, name), and which of those only repeat what a public base has."""
    forms, inherited, class_paths = dict([*_command_line(), *_variables()]), set(), {}
    for module, name, thing in exports():
        if not inspect.isclass(thing) or not is_ours(thing):
            is_function = callable(thing) and inspect.isroutine(inspect.unwrap(thing))
            forms[module, name] = _parameters(thing) if is_function else "value"
        elif thing in class_paths:
            forms[module, name] = f"from {class_paths[thing].removesuffix(f'.{name}')}"
        else:
            class_paths[thing] = f"{module}.{name}"
            forms[module, name] = f"class{_constructor(thing)}"
    for cls, path in class_paths.items():
        bases = [base for base in cls.__mro__[1:] if base in class_paths or issubclass(base, BaseException)]
        given = _class_forms(bases[0]) if bases and bases[0] in class_paths else {}
        for base in bases:
            forms[path, base.__name__] = "base"
        inherited.update((path, base.__name__) for base in bases[1:] if issubclass(bases[0], base))
        for name, form in _class_forms(cls).items():
            forms[path, name] = form
            if given.get(name) == form:
                inherited.add((path, name))
    return forms, inherited


# The pin


def _rows(names, width):
    return textwrap.wrap(
        " ".join(names), max(width, _WIDTH // 2), break_on_hyphens=False, break_long_words=False
    )


def pin_text(forms, inherited):
    grouped = {}
    for (owner, name), form in sorted(forms.items()):
        if (owner, name) not in inherited:
            grouped.setdefault(owner, {}).setdefault(form, []).append(name)
    owners_by_body = {}
    for owner, names_by_form in grouped.items():
        body = "".join(
            f"  {row}: {form}\n"
            for form, names in names_by_form.items()
            for row in _rows(names, _WIDTH - len(form) - 4)
        )
        owners_by_body.setdefault(body, []).append(owner)
    return _HEADER + "".join(
        "".join(f"[{row}]\n" for row in _rows(owners, _WIDTH - 2)) + body
        for body, owners in owners_by_body.items()
    )


def read_pin(text):
    forms = {}
    for heading, body in re.findall(r"((?:^\[.*\n)+)((?:^ .*\n)+)", text, re.MULTILINE):
        for owner, line in itertools.product(re.findall(r"[^\s\[\]]+", heading), body.splitlines()):
            names, form = line.split(": ", 1)
            forms.update({(owner, name): form for name in names.split()})
    return forms


def _parsed(form):
    """A form's parameters as (name, kind, default), or None if it has no list of them."""
    if not (found := re.fullmatch(r"(?:class)?(\(.*\))", form)):
        return None
    given = ast.parse(f"def f{found[1]}: pass").body[0].args
    by_position = [(each.arg, "position") for each in given.posonlyargs]
    by_position += [(each.arg, "either") for each in given.args]
    defaults = [None] * (len(by_position) - len(given.defaults)) + given.defaults + given.kw_defaults
    named = by_position + [(each.arg, "keyword") for each in given.kwonlyargs]
    parameters = [
        (*each, default and ast.unparse(default)) for each, default in zip(named, defaults, strict=True)
    ]
    return parameters + [
        (stars, stars, "") for stars, rest in (("*", given.vararg), ("**", given.kwarg)) if rest
    ]


def _only_gains(old_form, new_form):
    """Whether the new form adds only optional parameters, and leaves every old call its meaning."""
    old, new = _parsed(old_form), _parsed(new_form)
    if old is None or new is None or old_form[0] != new_form[0] or not set(old) <= set(new):
        return False
    before, after = ([each for each in form if each[1] in ("position", "either", "*")] for form in (old, new))
    return after[: len(before)] == before and all(each[2] is not None for each in set(new) - set(old))


def differences(pinned, forms, inherited):
    """The lines that say what would break a user's program, and those that say what is new."""
    breaks, additions = [], []
    for key in sorted(pinned.keys() | (forms.keys() - inherited)):
        old, new, label = pinned.get(key), forms.get(key), " ".join(key)
        if new is None:
            breaks.append(f"removed {label}: {old}")
        elif old is None:
            additions.append(f"added {label}: {new}")
        elif old != new:
            (additions if _only_gains(old, new) else breaks).append(f"changed {label}: {old} -> {new}")
    return breaks, additions


if __name__ == "__main__":
    PIN.write_text(pin_text(*survey()), encoding="utf-8", newline="\n")
