"""A seeded slice of the fuzzer, and faults planted to show that it would notice them."""

from collections import Counter

import pytest
import torch
from system.fuzz.author import write_program
from system.fuzz.judge import first_difference, report
from system.fuzz.program import Interpreter, Program
from system.fuzz.referee import Referee, Undecidable

from wgpu_tensor import Tensor

START = "v1 = data(1, (3, 65), torch.float32).requires_grad_()"


def test_programs_match_torch(device):
    counts = Counter()
    for seed in range(100 if device == "cpu" else 10):
        program = write_program(seed)
        if difference := first_difference(program, counts):
            pytest.fail(f"Seed {seed} fails.\n{report(program, difference)}")
    assert counts["equal reads"] > 10 * counts["close reads"]


def plant(monkeypatch, method, spoil):
    original = getattr(Tensor, method)
    monkeypatch.setattr(Tensor, method, lambda *args: spoil(original(*args)))


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize(
    ("method", "spoil", "code", "kind"),
    [
        ("softmax", lambda x: x + 1e-4, "read(v1.softmax(1))", "values"),
        ("sum", lambda x: x * (1 + 2**-23), "read(v1.sum(1))", "values"),
        ("sum", lambda x: 2 * x - x.detach(), "v1.sum().backward(); read(v1.grad)", "values"),
        ("narrow", Tensor.clone, "v1.data.narrow(0, 1, 2).zero_(); read(v1)", "values"),
        ("abs", Tensor.contiguous, "v2 = v1.mT.abs()", "outline"),
        ("abs", Tensor.half, "v2 = v1.abs()", "outline"),
        ("abs", lambda x: x[9], "v2 = v1.abs()", "raises"),
        ("abs", Tensor.detach, "v1.abs().numpy()", "does not raise"),
    ],
)
def test_a_planted_fault_is_noticed(method, spoil, code, kind, device, monkeypatch):
    program = Program((START, code))
    assert first_difference(program) is None
    plant(monkeypatch, method, spoil)
    assert first_difference(program).kind == kind


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_a_report_is_a_short_script(device, monkeypatch, capsys):
    plant(monkeypatch, "sum", lambda x: x * 0 + 77)
    program = Program((START, "v2 = v1 + 1", "v3 = v1.sum()", "v4 = v2 * v3", "read(v3)", "read(v4)"), "gpu")
    script = report(program, first_difference(program))
    assert "v2" not in script and "VARIANTS" not in script
    exec(script, {})
    assert "77." in capsys.readouterr().out


@pytest.mark.parametrize(
    "code",
    [
        "v1.exp().floor()",
        "v1.softmax(1).argmax()",
        "(v1 / 3).relu().sum().backward()",
        "(v1 * 100).to(torch.int8)",
        "v1.data[1:].add_(v1.data[:-1])",
        "v1.data.unfold(1, 2, 1).add_(1)",
    ],
)
def test_a_statement_with_several_right_outcomes_is_stopped(code):
    oracle = Interpreter(torch)
    oracle.run(START)
    assert isinstance(oracle.run(code, Referee()).error, Undecidable)
