"""A short run of the stateful test of `compile`, and proof that it notices faults in the guards."""

import pytest
from system.fuzz import stateful

from wgpu_tensor._capture import facts, guard, survey, tracing
from wgpu_tensor._core import varying
from wgpu_tensor.optim import _elementwise

pytestmark = pytest.mark.usefixtures("gpu")

is_same = facts._is_same_value
# Each with the words of the changes that can show it. Only those come, to spare compiling.
FAULTS = {
    "arrays": ("array", [(survey, "_digest", lambda data: 0)]),
    "lengths": ("shifts[1:]", [(facts.Facts, "length", lambda self, container, place: None)]),
    "new attributes": ("].flag", [(facts.Facts, "names", lambda self, mapping, place: list(mapping))]),
    "numbers": ("settings.k", [(facts, "_is_same_value", lambda a, b: type(a) is int or is_same(a, b))]),
    "storage": ("].data|.detach()", [(survey, "_TENSOR_STATE", ("_layout", "_layout", "_history"))]),
    "aliasing": (
        "argument =",
        [(module, "overlap", lambda tensors, reached: 0) for module in (guard, tracing)],
    ),
    "conditions": ("set_gain", [(varying.VaryingNumbers, "allow", lambda self, values: True)]),
    "optimizer's switches": ("maximize", [(_elementwise, "_SWITCHES", ())]),
}


@pytest.mark.parametrize("seed", range(3))
def test_a_compiled_function_stays_equal_to_the_plain_one(seed):
    assert stateful.run(seed) >= 5


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(fault, monkeypatch):
    words, patches = FAULTS[fault]
    changes = [each for each in stateful.CHANGES if any(word in each for word in words.split("|"))]
    for planted in patches:
        monkeypatch.setattr(*planted)
    with pytest.raises(AssertionError, match="seed"):
        for seed in range(6):
            stateful.run(seed, changes=changes, with_trouble=False)
