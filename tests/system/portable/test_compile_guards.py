"""`compile` notices all that a function reads from outside, and keeps its side effects, in browsers too."""

import collections
import dataclasses
import enum
import functools
import gc
import math
import operator
import random
import re
import time
import types
import warnings
import weakref

import numpy as np
import pytest
from support.replays import Watched

import wgpu_tensor as torch
from wgpu_tensor import nn

pytestmark = pytest.mark.filterwarnings("error")

WARM = 5
PRELUDE = """
class Plain:
    k = 2
    def times(self, x): return x * self.k
    @property
    def double(self): return 2 * self.k
class Slotted:
    __slots__ = ("k",)
@dataclasses.dataclass
class Settings:
    k: int = 2
class Scaled(nn.Module):
    flag = False
    def forward(self, x): return -x if self.flag else x
def ones(value): return torch.full((2,), float(value))
def closing(k):
    def change(to):
        nonlocal k
        k = to
    return (lambda x: x * k), change
"""


def program(setup, body):
    """The names of a module, with a function `f` of `x`."""
    modules = collections, dataclasses, enum, functools, math, random, time, types
    names = {each.__name__: each for each in modules} | {
        "np": np,
        "torch": torch,
        "nn": nn,
        "__name__": "user",
    }
    source = f"{PRELUDE}\n{setup}\ndef f(x):\n    " + body.replace("\n", "\n    ")
    exec(compile(source, "user.py", "exec"), names)
    return names, source


# The set-up, the function's body, and a change that alters its result.
READS = {
    "global": ("k = 2", "return x * k", "k = 3"),
    "type of a global": ("k = 2", "return x.int() * k", "k = 2.5"),
    "sign of zero": ("k = 0.0", "return 1 / (x * k)", "k = -0.0"),
    "shadowed built-in": ("", "return x * abs(-2)", "abs = lambda k: k"),
    "closure": ("g, change = closing(2)", "return g(x)", "change(3)"),
    "helper's global": ("k = 2\ndef g(x): return x * k", "return g(x)", "k = 3"),
    "helper": ("def g(x): return x * 2", "return g(x)", "def g(x): return x * 3"),
    "helper's code": ("def g(x): return x * 2", "return g(x)", "g.__code__ = (lambda x: -x).__code__"),
    "default": ("def g(x, *, k=2): return x * k", "return g(x)", "g.__kwdefaults__['k'] = 3"),
    "function's attribute": ("def g(): pass\ng.k = 2", "return x * g.k", "g.k = 3"),
    "under no_grad": ("g, change = closing(2)\ng = torch.no_grad()(g)", "return g(x)", "change(3)"),
    "under grad": (
        "g, change = closing(2)\ng = torch.func.grad(lambda x, g=g: g(x).sum())",
        "return g(x)",
        "change(3)",
    ),
    "partial": ("g = functools.partial(torch.add, other=2)", "return g(x)", "g.keywords['other'] = 3"),
    "cached": ("@functools.cache\ndef g(): return {'k': 2}", "return x * g()['k']", "g()['k'] = 3"),
    "cache cleared": (
        "k = 2\n@functools.lru_cache\ndef g(): return k",
        "return x * g()",
        "k = 3; g.cache_clear()",
    ),
    "class attribute": ("o = Plain()", "return o.times(x)", "Plain.k = 3"),
    "new attribute": ("o = Plain()", "return o.times(x)", "o.k = 3"),
    "property": ("o = Plain()", "return x * o.double", "o.k = 3"),
    "method": ("o = Plain()", "return o.times(x)", "Plain.times = lambda self, x: -x"),
    "bound method": ("o = Plain()\ng = o.times", "return g(x)", "o.k = 3"),
    "class": ("o = Plain()\nclass Other(Plain): k = 3", "return o.times(x)", "o.__class__ = Other"),
    "slot": ("o = Slotted()\no.k = 2", "return x * o.k", "o.k = 3"),
    "dataclass": ("o = Settings()", "return x * dataclasses.asdict(o)['k']", "o.k = 3"),
    "namespace": ("o = types.SimpleNamespace(k=2)", "return x * o.k", "o.k = 3"),
    "missing attribute": ("o = Plain()", "return x * getattr(o, 'more', 2)", "o.more = 3"),
    "made-up name": ("o = Plain()\no.w1 = 2", "return x * getattr(o, 'w' + str(1))", "o.w1 = 3"),
    "vars": ("o = Settings()", "return x * sum(vars(o).values())", "o.k = 3"),
    "module's attribute": ("m = types.ModuleType('m')\nm.k = 2", "return x * m.k", "m.k = 3"),
    "enum": ("E = enum.Enum('E', 'A B')\ne = E.B", "return x * 2 if e is E.B else x", "e = E.A"),
    "dict": ("d = {'a': {'k': 2}}", "return x * d['a']['k']", "d['a']['k'] = 3"),
    "dict's new key": ("d = {}", "return x * d.get('k', 2)", "d['k'] = 3"),
    "dict's order": (
        "d = collections.OrderedDict(a=2, b=3)",
        "return x * next(iter(d.values()))",
        "d.move_to_end('a')",
    ),
    "list": ("ks = [2]", "return x * sum(ks)", "ks.append(1)"),
    "set": ("ks = {2}", "return x * (1 + (3 in ks))", "ks.add(3)"),
    "deque": ("ks = collections.deque([2, 3])", "return x * ks[0]", "ks.rotate()"),
    "list in a tuple": ("ks = ([2],)", "return x * ks[0][0]", "ks[0][0] = 3"),
    "array": ("a = np.ones(2, 'f4')", "return x * torch.tensor(a * 2)", "a[1] = 3"),
    "array's element": ("a = np.ones(2)", "return x * float(a[0])", "a += 1"),
    "tensor": ("w = ones(2)", "return x * w", "w = ones(3)"),
    "tensor in a dict": ("d = {'w': ones(2)}\nold = d['w']", "return x * d['w']", "d['w'] = ones(3)"),
    "tensor on an object": ("o = Plain()\nold = o.k = ones(2)", "return o.times(x)", "o.k = ones(3)"),
    "tensor's data": ("w = ones(2)", "return x * w", "w.data = ones(3)"),
    "tensor's shape": ("w = ones(2)", "return x * w.ndim", "w.unsqueeze_(0)"),
    "tensor's attribute": ("w = ones(2)\nw.k = 2", "return x * w.k", "w.k = 3"),
    "requires_grad": ("w = ones(2)", "return x * (1 + w.requires_grad)", "w.requires_grad_()"),
    "module's flag": ("m = nn.Sequential(Scaled())", "return m(x)", "m[0].flag = True"),
    "buffer": (
        "m = nn.Module()\nm.register_buffer('b', ones(2))\nold = m.b",
        "return x * m.b",
        "m.b = ones(3)",
    ),
    "layer's buffer": (
        "m = nn.BatchNorm1d(2, affine=False).eval()\nold = m.running_mean",
        "return m(x[None])",
        "m.running_mean = ones(3)",
    ),
    "name that a layer makes up": ("m = nn.ParameterList([2])", "return x * m[0]", "m[0] = 3"),
    "name that a hook makes up": (
        "m = nn.utils.spectral_norm(nn.Linear(2, 2)).eval().requires_grad_(False)\n"
        "(hook,) = m._forward_pre_hooks.functions()\ndel m.weight_u\nm.weight_u = old = ones(2)",
        "return hook.weight(m, False)",
        "m.weight_u = ones(3)",
    ),
    "layer's setting": ("m = nn.LeakyReLU(0.5)", "return m(-x)", "m.negative_slope = 0.25"),
    "dropout's p": ("m = nn.Dropout(0.0)", "return m(x)", "m.p = 1.0"),
    "new layer": ("m = nn.Sequential(Scaled())", "return m(x)", "m.append(nn.Tanh())"),
    "hook": ("m = Scaled()", "return m(x)", "m.register_forward_hook(lambda m, args, y: -y)"),
    "hook's closure": (
        "m, (g, change) = Scaled(), closing(2)\nm.register_forward_hook(lambda m, args, y, g=g: g(y))",
        "return m(x)",
        "change(3)",
    ),
    "custom function": (
        "class G(torch.autograd.Function):\n k = 2\n forward = staticmethod(lambda ctx, x: x * G.k)",
        "return G.apply(x)",
        "G.k = 3",
    ),
}


@pytest.mark.parametrize("name", READS)
def test_a_change_is_followed_and_replayed_again(name):
    setup, body, change = READS[name]
    names, _ = program(setup, body)
    compiled, x, results = Watched(names["f"]), torch.tensor([1.0, 2.0]), []
    for _ in range(2):
        results.append(names["f"](x).tolist())
        assert [compiled(x).tolist() for _ in range(WARM)] == results[-1:] * WARM
        assert compiled.replayed
        exec(change if len(results) == 1 else "", names)
    assert results[0] != results[1]


# The set-up, the body, whose first line is to blame, and what tells of its effect.
EFFECTS = {
    "global counter": ("n = 0", "global n; n += 1\nreturn x * (n // 4)", "n"),
    "attribute": ("o = Plain()", "o.k += 1\nreturn x + 1", "o.k"),
    "append": ("log = []", "log.append(1)\nreturn x + 1", "log"),
    "kept tensor": ("d = {'sum': ones(0)}", "d['sum'] = d['sum'] + x\nreturn x + 1", "d['sum'].tolist()"),
    "array": ("a = np.zeros(1)", "a[0] += 1\nreturn x + 1", "a.tolist()"),
    "iterator": ("turns = iter(range(99))", "k = next(turns) // 6\nreturn x * k", "next(turns)"),
    "generator": ("g = (k // 6 for k in range(99))", "k = next(g)\nreturn x * k", "next(g)"),
    "random": ("random.seed(1)", "k = random.random() < 0.9\nreturn x * k", "random.random()"),
    "hidden random": (
        "random.seed(1)\ng = functools.partial(random.random)",
        "k = g() < 0.9\nreturn x * k",
        "g()",
    ),
    "NumPy's random": (
        "np.random.seed(1)",
        "k = np.random.rand() < 0.9\nreturn x * bool(k)",
        "np.random.rand()",
    ),
    "generator of NumPy": (
        "r = np.random.default_rng(1)",
        "k = r.random() < 0.9\nreturn x * bool(k)",
        "r.random()",
    ),
    "fresh generator": ("", "k = np.random.default_rng().random() < 2\nreturn x * bool(k)", "0"),
    "clock": ("", "time.time()\nreturn x + 1", "0"),
    "print": ("import io\nout = io.StringIO()", "print(1, file=out)\nreturn x + 1", "out.getvalue()"),
}


@pytest.mark.parametrize("name", EFFECTS)
def test_an_effect_happens_at_every_call_after_one_warning_that_names_its_line(name):
    setup, body, evidence = EFFECTS[name]
    outcomes = []
    for wrap in (lambda function: function, torch.compile):
        names, source = program(setup, body)
        function = wrap(names["f"])
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            results = [function(torch.tensor([1.0, 2.0])).tolist() for _ in range(10)]
        outcomes.append((results, eval(evidence, names)))
    assert outcomes[0] == outcomes[1]
    (warning,) = caught
    assert re.search(rf"user\.py:{source.splitlines().index('def f(x):') + 2}\b", str(warning.message))


def test_changes_to_what_it_was_given_are_effects():
    def note(x, log, settings):
        log.append(settings["k"])
        torch.set_grad_enabled(False)
        return x

    compiled = torch.compile(note)
    for _ in range(WARM + 2):
        with torch.enable_grad(), warnings.catch_warnings(action="ignore"):
            compiled(torch.ones(2), log := [], {"k": 1})
            assert (log, torch.is_grad_enabled()) == ([1], False)


def test_a_new_argument_at_an_old_ones_address_is_new():
    compiled = torch.compile(lambda x, pick: x * pick([1, 2, 3]))
    for at in range(3):
        pick = operator.itemgetter(at)
        assert [compiled(torch.ones(()), pick).item() for _ in range(WARM)] == [at + 1] * WARM
        del pick


def test_what_it_does_not_read_may_change():
    class Trainer:
        step = seen = 0

        def __init__(self):
            self.model = nn.Linear(2, 1)
            self.optimizer = torch.optim.SGD(self.model.parameters(), 0.1)

        def train(self, x):
            self.optimizer.zero_grad()
            self.model(x).sum().backward()
            self.optimizer.step()

    trainer = Trainer()
    compiled = Watched(trainer.train)
    for step in range(10):
        compiled(torch.ones(2))
        trainer.step = trainer.seen = step
        nn.Linear(2, 2).eval().register_forward_hook(print)
    assert compiled.runs <= 3


def test_an_argument_is_told_from_a_captured_tensor():
    kept = torch.zeros(2)

    def add(x):
        kept.add_(x)
        return x.mul_(2), x is kept

    compiled = Watched(add)
    assert [compiled(kept)[1] for _ in range(WARM)] == [True] * WARM
    other = torch.ones(2)
    result, is_kept = compiled(other)
    assert (result is other, is_kept, kept.tolist(), other.tolist()) == (True, False, [1, 1], [2, 2])


SCHEDULE = [0.1 * step for step in range(1, 20)]
# The body, and whether `k` only feeds tensor ops.
VARYING = [
    ("return x * k + k / x - (k - x)", True),
    ("return x.int() * (1 - k / 2) ** 2", True),
    ("return x.half() * k + k - x.bfloat16() / k", True),
    ("return x * min(k, 1.0) if k > 0.75 else -x", True),
    ("return torch.autograd.grad((k / (w := x.detach().requires_grad_()) * k).sum(), w)[0]", True),
    ("return x * math.floor(k)", False),
    ("return x * (1, 2)[int(k)]", False),
    ("return x.clamp(max=k)", False),
    ("return x * float(np.float32(k) > 1)", False),
    ("return x * len('%.0f' % (6 * k))", False),
    ("return x * 2 if type(k) is float else x", False),
]


@pytest.mark.parametrize("way", ["global", "argument"])
@pytest.mark.parametrize(("body", "is_parameter"), VARYING)
def test_a_float_that_keeps_changing_becomes_a_parameter_where_it_can(body, is_parameter, way):
    names, _ = program("", body)
    if way == "argument":
        exec(f"def f(x, k):\n    {body}", names)
    compiled, x = Watched(names["f"]), torch.tensor([1.0, 2.0])
    with warnings.catch_warnings(action="error" if is_parameter else "ignore"):
        for k in SCHEDULE:
            given = (k,) if way == "argument" else ()
            names["k"] = 0 if given else k
            assert compiled(x, *given).tolist() == names["f"](x, *given).tolist()
            assert type(names["k"]) in (int, float)
    assert compiled.replayed == is_parameter


def test_it_keeps_no_tensor_alive_that_was_rebound():
    names, _ = program("m = nn.Linear(2, 2)\nw = ones(2)", "with torch.no_grad(): return m(x) * w")
    compiled = Watched(names["f"])
    for _ in range(WARM):
        compiled(torch.ones(2))
    cells = [weakref.ref(each._cell) for each in (names["w"], names["m"].weight)]
    exec("m, w = nn.Linear(2, 2), ones(3)", names)
    gc.collect()
    assert compiled.replayed and [each() for each in cells] == [None, None]
