"""Errors that say where they come from: call sites, launch blocking and anomaly detection."""

import sys
import warnings

import pytest
from support.child_process import printed_by

import wgpu_tensor as torch
from wgpu_tensor import autograd
from wgpu_tensor.nn import functional as F

FAULTS = {
    "embedding": lambda x, i: torch.nn.Sequential(torch.nn.Embedding(3, 2))(i),
    "cross_entropy": lambda x, i: F.cross_entropy(x[:2], i),
    "index_select": lambda x, i: x.index_select(0, i),
    "getitem": lambda x, i: x[i],
    "index_add_": lambda x, i: x.index_add_(0, i, x[:2].clone()),
    "floor_divide": lambda x, i: i // i,
    "multinomial": lambda x, i: torch.multinomial(x - 1, 1),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_names_its_op_and_line(name, gpu):
    x = torch.zeros(3, 3)
    innocent = x[torch.arange(2)]
    result = FAULTS[name](x, torch.arange(2) * 3)
    with pytest.raises((IndexError, RuntimeError)) as raised:
        (innocent.sum() + result.sum()).item()
    assert f'{name} (file "{__file__}", line {FAULTS[name].__code__.co_firstlineno})' in str(raised.value)


def test_a_replay_names_the_line_too(gpu):
    table = torch.ones(3)
    pick, line = torch.compile(lambda index: table.gather(0, index)), sys._getframe().f_lineno
    for _ in range(4):
        pick(torch.arange(2))
    with pytest.raises(IndexError, match=rf"gather \(.*, line {line}\)"):
        pick(torch.arange(2) + 5).tolist()


def test_launch_blocking_raises_at_the_call_even_when_compiled():
    eager, compiled = printed_by(
        """
import warnings
warnings.simplefilter("ignore")
table, reached = torch.ones(3).cuda(), []
def pick(index):
    picked = table[index]
    reached.append(True)
    return picked
for function in (pick, torch.compile(pick)):
    for _ in range(4):
        function(torch.arange(2))
    reached.clear()
    print(reached, error_of(lambda: function(torch.arange(2) + 5)), reached)
""",
        WGPU_TENSOR_LAUNCH_BLOCKING="1",
    )
    assert eager == compiled and eager.startswith("[] IndexError: An index was") and eager.endswith(" []")


def length(x):
    return (x * x).sum().sqrt()


def test_anomaly_detection_names_the_rule_and_its_forward_call(device):
    x = torch.zeros(2, requires_grad=True)
    with pytest.warns(UserWarning, match="has been enabled"):
        detecting = autograd.detect_anomaly()
    with (
        detecting,
        pytest.warns(UserWarning, match=r"(?s)Error detected in MulBackward0.*\(x \* x\)\.sum"),
        pytest.raises(RuntimeError, match="'MulBackward0' returned nan values in its 0th output"),
    ):
        length(x).backward()
    assert x.grad is None and not torch.is_anomaly_enabled()
    length(x).backward()
    assert x.grad.isnan().all()


@pytest.mark.filterwarnings("ignore:Error detected in", "ignore:compile")
@pytest.mark.parametrize(
    "gradient",
    [
        lambda x: autograd.grad(length(x.requires_grad_()), x)[0],
        torch.compile(lambda x: torch.func.grad(length)(x)),
        lambda x: torch.vmap(torch.func.grad(length))(x[None])[0],
    ],
)
def test_every_way_to_a_gradient_is_watched(gradient, device):
    with autograd.set_detect_anomaly(True):
        assert gradient(torch.tensor([3.0, 4.0])).tolist() == pytest.approx([0.6, 0.8])
        with pytest.raises(RuntimeError, match="returned nan"):
            gradient(torch.zeros(2))


def test_without_check_nan_only_a_rules_own_error_is_traced(device):
    class Broken(autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 2

        @staticmethod
        def backward(ctx, g):
            raise KeyError("broken")

    x = torch.zeros(2, requires_grad=True)
    with autograd.set_detect_anomaly(True, check_nan=False):
        assert torch.is_anomaly_enabled() and not torch.is_anomaly_check_nan_enabled()
        with warnings.catch_warnings(action="error"):
            length(x).backward()
        with pytest.warns(UserWarning, match=r"Broken\.apply"), pytest.raises(KeyError):
            Broken.apply(x).sum().backward()


def test_saturated_probabilities_are_no_anomaly(device):
    p = torch.tensor([0.0, 1.0, 0.0, 1.0], requires_grad=True)
    with autograd.set_detect_anomaly(True):
        losses = F.binary_cross_entropy(p, torch.tensor([0.0, 1.0, 1.0, 0.0]), reduction="none")
        losses.sum().backward()
    assert losses.tolist() == [0, 0, 100, 100]
    assert p.grad.tolist() == pytest.approx([0, 0, -1e12, 1e12])
