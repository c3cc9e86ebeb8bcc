"""Subclasses of Tensor keep their type, and `__torch_function__` can replace an op."""

import inspect
import pickle

import pytest
from support.both_libraries import assert_matches_torch
from support.processes import PYTHON, start

import wgpu_tensor


def test_a_plain_subclass_keeps_its_type(device):
    def program(lib):
        class Image(lib.Tensor):
            pass

        x, plain = lib.ones(2, 2).as_subclass(Image), lib.ones(2, 2)
        functional = lib.nn.functional
        results = [x + 1, plain * x, 2 - x, x @ plain, x[0], x.T, x.data, x.sum(), x.clone(), x.half(), x > 0]
        results += [lib.cat([plain, x]), x.max(0).values, x.split(1)[1], lib.zeros_like(x), x.detach(), -x]
        results += [functional.softmax(x, 0), lib.nn.Linear(2, 2)(x), lib.linalg.norm(x), next(iter(x))]
        results += [lib.add(plain, other=x), x.as_subclass(lib.Tensor) + 1, x.add_(1)]
        results += [lib.nn.Parameter(plain) + 1, lib.nn.Parameter(x), x.mT, x.new_ones(1), x.to("cpu")]
        return [type(each).__name__ for each in results], x.tolist(), tuple(x.shape)

    assert_matches_torch(program)


def test_a_subclass_trains(device):
    def program(lib):
        class Weight(lib.Tensor):
            pass

        model = lib.nn.Linear(2, 1, bias=False)
        model.weight = lib.nn.Parameter(lib.ones(1, 2).as_subclass(Weight))
        optimizer = lib.optim.Adam(model.parameters(), 0.1)
        for _ in range(3):
            optimizer.zero_grad()
            model(lib.tensor([[1.0, -2.0]])).square().sum().backward()
            optimizer.step()
        return model.weight, isinstance(model.weight, lib.nn.Parameter), type(model.weight).__name__

    assert_matches_torch(program)


def test_an_override_sees_the_calls_that_the_user_made(device):
    def program(lib):
        seen = []

        class Logged(lib.Tensor):
            @classmethod
            def __torch_function__(cls, func, types, args=(), kwargs=None):
                seen.append(func)
                if func is lib.mean:
                    return "replaced"
                return super().__torch_function__(func, types, args, kwargs)

        x = lib.ones(2).as_subclass(Logged)
        results = lib.mean(x), (x + x).tolist(), lib.nn.functional.gelu(x).sum(), lib.stack([x, x])
        calls = [
            lib.mean,
            lib.Tensor.add,
            lib.Tensor.tolist,
            lib.nn.functional.gelu,
            lib.Tensor.sum,
            lib.stack,
        ]
        assert seen == calls
        return results

    assert_matches_torch(program)


def test_the_most_derived_class_wins_and_strangers_do_not_mix(device):
    base = type("Base", (wgpu_tensor.Tensor,), {})
    derived, stranger = type("Derived", (base,), {}), type("Stranger", (wgpu_tensor.Tensor,), {})
    a, b, c = (wgpu_tensor.ones(2).as_subclass(kind) for kind in (base, derived, stranger))
    assert type(a + b) is derived
    with pytest.raises(TypeError, match="Stranger"):
        wgpu_tensor.add(a, c)
    with pytest.raises(TypeError):
        a + c


class Stored(wgpu_tensor.nn.Parameter):
    pass


def test_a_subclass_of_parameter_gives_plain_results_and_pickles(device):
    weight = pickle.loads(pickle.dumps(Stored(wgpu_tensor.ones(2))))
    assert (type(weight), type(weight * 2)) == (Stored, wgpu_tensor.Tensor)


def test_a_compiled_function_gives_the_subclass_and_obeys_it(gpu):
    class Halving(wgpu_tensor.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            func = (lambda x: x / 2) if func is wgpu_tensor.neg else func
            return super().__torch_function__(func, types, args, kwargs)

    compiled, x = wgpu_tensor.compile(lambda x: wgpu_tensor.neg(x)), wgpu_tensor.ones(1)
    with pytest.warns(match="compile"):
        results = [compiled(each) for each in [x] * 4 + [x.as_subclass(Halving)] * 4]
    expected = [(wgpu_tensor.Tensor, -1)] * 4 + [(Halving, 0.5)] * 4
    assert [(type(each), each.item()) for each in results] == expected
    assert list(inspect.signature(wgpu_tensor.Tensor.add_).parameters)[:2] == ["input", "other"]


DUCK = """
import wgpu_tensor as torch
from wgpu_tensor._api import overrides

torch.nn.Linear(2, 2, device="cpu"), torch.nn.LazyLinear(2, device="cpu"), torch.optim, torch.distributions
assert not overrides._PLAIN, "a program without subclasses pays for them"

class Diagonal:
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return func.__name__ if func is not torch.cos else NotImplemented

print(torch.mean(Diagonal()), torch.add(torch.ones(1, device="cpu"), Diagonal()), torch.cat([Diagonal()]))
try:
    torch.cos(Diagonal())
except TypeError as error:
    print(error)
"""


def test_a_class_that_is_no_tensor_can_override():
    assert start([*PYTHON, "-c", DUCK]).stdout.splitlines() == [
        "mean add cat",
        "No __torch_function__ of ['Diagonal'] implements wgpu_tensor.cos.",
    ]
