"""Ops that PyTorch has to run, the options, and the entry point."""

import os
import subprocess
import sys
import tomllib
from importlib.metadata import EntryPoint

import pytest
import torch
from support.bridged import assert_like_eager, assert_same, compiled, cost_of
from support.paths import ROOT
from torch._dynamo.exc import BackendCompilerFailed

from wgpu_tensor.bridge import _backend, backend


@torch.library.custom_op("bridge_tests::halves", mutates_args=())
def halves(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return x / 2, x / 4


@torch.library.custom_op("bridge_tests::halves_backward", mutates_args=())
def halves_backward(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    return first / 2 + second / 4


@torch.library.custom_op("bridge_tests::increment", mutates_args=("x",))
def increment(x: torch.Tensor) -> None:
    x.add_(1)


halves.register_fake(lambda x: (torch.empty_like(x), torch.empty_like(x)))
halves_backward.register_fake(lambda first, second: torch.empty_like(first))
halves.register_autograd(lambda context, *grads: halves_backward(*grads))


def mixed(x):
    half, quarter = halves(x.sin())
    return (half.double().exp().float() + quarter).cos(), half.double()


def test_one_warning_lists_the_ops_of_both_passes():
    with pytest.warns(RuntimeWarning, match="PyTorch runs them") as caught:
        assert_like_eager(mixed, torch.randn(2, 3).T.requires_grad_(), strict=False, calls=4)
    (message,) = [str(each.message) for each in caught if each.category is RuntimeWarning]
    for name in ("bridge_tests.halves.default", "bridge_tests.halves_backward", "aten.exp.default (float64)"):
        assert name in message
    assert "sin" not in message


def test_the_ops_around_a_fallback_stay_on_the_gpu():
    runner = compiled(mixed, strict=False)
    with pytest.warns(RuntimeWarning):
        assert cost_of(lambda: runner(torch.randn(3)))["dispatches"] == 2


def test_strict_raises():
    with pytest.raises(BackendCompilerFailed, match=r"strict is set: .*bridge_tests\.halves"):
        compiled(mixed)(torch.randn(3))


def test_an_op_that_refuses_its_operands(monkeypatch):
    def refuse(input):
        raise NotImplementedError("no kernel")

    monkeypatch.setitem(_backend.TABLE, torch.ops.aten.sin.default, refuse)
    with pytest.warns(RuntimeWarning, match=r"aten.sin.default \(no kernel\)"):
        assert_like_eager(lambda x: (x * 2).sin() * 2, torch.randn(3), strict=False, calls=4)
    with pytest.raises(NotImplementedError, match="strict is set"):
        compiled(torch.sin)(torch.randn(3))


def test_an_op_that_writes_is_listed_under_its_own_name():
    def function(x):
        y = x * 2
        increment(x)
        increment(y)
        return x + y

    with pytest.warns(RuntimeWarning, match=r"CPU: bridge_tests\.increment\.default$"):
        assert_like_eager(function, torch.randn(3), device="cpu", strict=False)


def test_as_strided_over_storage_that_we_do_not_share_leaves_its_graph_to_pytorch():
    def function(x):
        return (x * 2)[1:].view(torch.int32).as_strided((2,), (2,), 0) + 1

    with pytest.warns(RuntimeWarning, match="as_strided.*whole graph"):
        assert_like_eager(function, torch.randn(4), device="cpu", strict=False)


def test_a_branch_runs_in_pytorch():
    def function(x):
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x * 2,)) * 2

    runner = compiled(function, "cpu", strict=False)
    with pytest.warns(RuntimeWarning, match="cond"):
        assert_same(
            [runner(torch.ones(2)), runner(-torch.ones(2))],
            [torch.full((2,), 2.0).sin() * 2, torch.full((2,), 2.0).cos() * 2],
        )


def test_a_float64_scalar_beside_integers_is_not_rounded():
    with pytest.warns(RuntimeWarning, match="float64"):
        edge = torch.tensor(2.0**24 + 1, dtype=torch.float64)
        assert_like_eager(torch.lt, torch.tensor([2**24, 2**24 + 1]), edge, device="cpu", strict=False)


def test_bad_options_and_devices_are_named():
    torch.compiler.reset()
    with pytest.raises(BackendCompilerFailed, match="no option 'strcit'"):
        torch.compile(torch.sin, backend=backend, options={"strcit": True})(torch.ones(1))
    with pytest.raises(BackendCompilerFailed, match="no device webgpu:99"):
        compiled(torch.sin, "webgpu:99")(torch.ones(1))
    with pytest.raises(BackendCompilerFailed, match="takes CPU tensors, but got one on meta"):
        compiled(torch.sin)(torch.ones(1, device="meta"))


def test_having_no_adapter_is_an_error(monkeypatch):
    monkeypatch.setattr("wgpu_tensor._executors.registry._current", None)
    monkeypatch.setattr("wgpu_tensor._runtime.adapters.chosen_index", lambda: None)
    torch.compiler.reset()
    with pytest.raises(BackendCompilerFailed, match="No WebGPU adapter"):
        torch.compile(torch.sin, backend=backend)(torch.ones(1))


def test_the_declared_entry_point_is_the_backend():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    assert EntryPoint("", declared["torch_dynamo_backends"]["wgpu_tensor"], "").load() is backend


BY_NAME = """
import sys
sys.modules["xxhash"] = None  # which only the extra brings
import torch
assert "wgpu_tensor" not in sys.modules
runner, x = torch.compile(lambda x: x * 2, backend="wgpu_tensor"), torch.ones(2)
runner(x)
x.data += 1
print(runner(x).tolist())
import wgpu_tensor
print(wgpu_tensor.webgpu.stats()["dispatches"], wgpu_tensor.__file__)
"""


@pytest.mark.long
def test_installing_the_wheel_is_enough(tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", tmp_path, ROOT], check=True)
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    printed = subprocess.check_output(
        [sys.executable, "-c", BY_NAME], cwd=tmp_path, env=environment, text=True
    )
    assert printed.splitlines() == ["[4.0, 4.0]", f"2 {tmp_path / 'wgpu_tensor' / '__init__.py'}"]
