"""The quick suite catches faults that are planted in the shaders."""

import asyncio

import pytest

from wgpu_tensor._conformance.checking import check
from wgpu_tensor._conformance.suite import select

# The right text, the wrong text, and the op whose cases should notice.
FAULTS = {
    "off-by-one guard": ("RAGGED && i + k >= count", "RAGGED && i + k > count", "sum"),
    "guard that drops the last element": ("if first < params.size", "if first + 4u < params.size", "abs"),
    "lost carry": ("a.y + b.y + u32(low < a.x)", "a.y + b.y", "add"),
    "max that drops NaN": ("nan_where_f32(either_isnan_f32(a, b), max(a, b))", "max(a, b)", "maximum"),
    "NaN lost in a reduction": ("key_of_f32(x, HIGHEST_KEY)", "key_of_f32(x, LOWEST_KEY)", "amax"),
    "unsigned remainder": ("return a - (a / b) * b;", "return i32(u32(a) % u32(b));", "remainder"),
    "grid that is not unfolded": ("group.x + group.y * grid.x", "group.x", "add"),
    "truncating float16": ("shifted_to_nearest_even(unrounded, dropped)", "(unrounded >> dropped)", "copy"),
    "slightly wrong function": ("1.12837917 + z", "1.12839917 + z", "erf"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_fault_is_caught(fault, gpu, monkeypatch):
    right, wrong, op = FAULTS[fault]
    pipeline = gpu.gpu.pipeline
    cases = [case for case in select() if case.op == op]

    with monkeypatch.context() as patch:
        patch.setattr(gpu.gpu, "pipeline", lambda text, *rest: pipeline(text.replace(right, wrong), *rest))
        caught = next((case for case in cases if asyncio.run(check(case)).status == "wrong"), None)
    assert caught is not None
    assert asyncio.run(check(caught)).status == "passed"
