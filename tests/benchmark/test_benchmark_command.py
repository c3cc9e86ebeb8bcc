"""`wgpu-tensor benchmark` and its report. No test here looks at how fast anything is."""

import asyncio
import json
import sys
from functools import partial

import numpy as np
import pytest
import torch
from support.paths import FIXTURES

from wgpu_tensor import Tensor, webgpu
from wgpu_tensor._benchmark import language_model, libraries, probes, suite, table
from wgpu_tensor._benchmark.kernels import KERNELS
from wgpu_tensor._benchmark.problem import WrongResult
from wgpu_tensor._benchmark.report import read_report
from wgpu_tensor._benchmark.timing import time_problem
from wgpu_tensor._cli import benchmark, main
from wgpu_tensor.models import llama

FIXTURE = FIXTURES / "benchmark_report_v1.json"
PACKED = {"prefill-q4_k", "gemv-q8_0", "gemv-q4_0", "gemv-q4_k"}


@pytest.fixture(autouse=True)
def small_model(monkeypatch):
    sizes = {"vocab_size": 512, "hidden_size": 72, "intermediate_size": 96, "num_hidden_layers": 2}
    monkeypatch.setattr(language_model, "SMOLLM2_135M", language_model.SMOLLM2_135M | sizes)


@pytest.fixture
def with_pytorch(monkeypatch):
    monkeypatch.setattr(benchmark, "find_pytorch", lambda: libraries.PyTorch("cpu"))


@pytest.fixture
def measure(gpu, tmp_path, capsys):
    """Gives the exit status, the report and the printed lines. Rows and lines go by their names."""

    def run(*workloads):
        path, chosen = tmp_path / "report.json", [f"--workload={name}" for name in workloads]
        status = main(["benchmark", "--seconds", "0.001", "--report", str(path), *chosen])
        report, lines = read_report(str(path)), capsys.readouterr().out.splitlines()
        report["rows"] = {row["name"]: row for row in report["rows"]}
        return status, report, {line.split()[0]: line for line in lines if line}

    return run


def test_every_workload_agrees_with_numpy_here_and_in_pytorch(measure, with_pytorch):
    status, report, lines = measure()
    rows = report["rows"]
    assert status == 0 and list(rows) == ["multiply-add", "copy", *suite.NAMES]
    assert webgpu.get_device_name() in lines["Adapter:"] and torch.__version__ in lines["PyTorch:"]
    for name in suite.NAMES:
        row, ours = rows[name], rows[name]["wgpu_tensor"]
        limit = rows["copy" if row["unit"] == "GB/s" else "multiply-add"]["wgpu_tensor"]
        assert row["size"] in lines[name]
        assert ours["rate"] == pytest.approx(row["work"] / ours["seconds"] / 1e9, rel=0.01)
        assert row["share"] == pytest.approx(ours["rate"] / limit["rate"], rel=0.01)
        assert row["pytorch"] is None if name in {*PACKED, "decode-step"} else "rate" in row["pytorch"]


@pytest.mark.parametrize("workload", [probes.MULTIPLY_ADD, probes.COPY, *KERNELS], ids=lambda each: each.name)
def test_each_call_of_a_chain_runs_though_its_result_is_dropped(workload, gpu):
    problem, library = workload.ladder[0], libraries.Library()
    rng = np.random.default_rng(0)
    tensors = [library.upload(each._replace(repeats=False).draw(rng)) for each in problem.operands]
    with library.launcher(problem.run) as launch:
        for _ in range(6):
            before = webgpu.stats()
            launch(*tensors)
            assert webgpu.stats()["dispatches"] > before["dispatches"]
        assert webgpu.stats()["shaders_compiled"] == before["shaders_compiled"]


def test_a_result_is_checked_beyond_the_distinct_rows(gpu):
    def spoil_the_end(module, x):
        return module.cat([x[:-1], x[:1] + 1])

    problem = probes.COPY.ladder[0]._replace(run=spoil_the_end)
    with pytest.raises(WrongResult):
        asyncio.run(time_problem(problem, libraries.Library(), deadline=0))


@pytest.mark.parametrize("fault", [1.01, float("nan")])
def test_a_wrong_result_gets_no_speed(fault, measure, monkeypatch):
    softmax = Tensor.softmax
    monkeypatch.setattr(Tensor, "softmax", lambda x, dim: softmax(x, dim) * fault)
    status, report, lines = measure("softmax", "row-sum")
    row = report["rows"]["softmax"]
    assert status == 1 and list(row["wgpu_tensor"]) == ["error"] and row["share"] is None
    assert "FAILED: the result differs" in lines["softmax"] and "GB/s" not in lines["softmax"]
    assert "GB/s" in lines["row-sum"]


def test_a_wrong_limit_gives_no_shares(measure, monkeypatch):
    kernel = probes._kernel
    idle = webgpu.kernel("@compute @workgroup_size(1) fn main() { result[0] = x[1]; }")
    monkeypatch.setattr(
        probes, "_kernel", lambda name, *rest: idle if name == "copy" else kernel(name, *rest)
    )
    status, report, lines = measure("row-sum")
    assert status == 1 and "FAILED" in lines["copy"]
    assert report["rows"]["row-sum"]["share"] is None and "GB/s" in lines["row-sum"]


def test_wrong_tokens_get_no_speed(measure, monkeypatch):
    forward = llama._FeedForward.forward
    monkeypatch.setattr(llama._FeedForward, "forward", lambda self, x: forward(self, x) * (not x.is_cuda))
    status, _, lines = measure("decode-step")
    assert status == 1 and "FAILED: step" in lines["decode-step"]


def test_pytorch_runs_without_tf32_and_its_failure_is_its_own(measure, with_pytorch, monkeypatch, request):
    def flags():
        return torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32

    seen = set()
    request.addfinalizer(partial(setattr, torch.backends.cuda.matmul, "allow_tf32", flags()[0]))
    torch.backends.cuda.matmul.allow_tf32 = True
    monkeypatch.setattr(torch.Tensor, "softmax", lambda x, dim: seen.add(flags()) or x)
    status, report, lines = measure("softmax")
    assert seen == {(False, False)} and flags() == (True, True)
    assert status == 0 and list(report["rows"]["softmax"]["pytorch"]) == ["error"]
    assert "failed: the result differs" in lines["softmax"]


def test_pytorch_needs_to_be_installed_and_to_have_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    for has_mps in (False, True):
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda has=has_mps: has)
        assert getattr(libraries.find_pytorch(), "device", None) == ("mps" if has_mps else None)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert libraries.find_pytorch() is None


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--report", "no/such/report.json"], "there is no folder"),
        (["--report", "."], "it is a folder"),
        (["--workload", "fft"], "matmul-f32"),
        (["--show", FIXTURE, "--seconds", "5"], "no other option"),
        (["--show", FIXTURE.with_name("conformance_report_v1.json")], "not a benchmark report"),
    ],
)
def test_a_bad_option_is_refused_before_anything_runs(options, cause, capsys):
    assert main(["benchmark", *map(str, options)]) == 1
    output, errors = capsys.readouterr()
    assert not output and cause in errors and errors.count("\n") == 1


def test_a_report_of_version_1_is_shown(capsys):
    assert main(["benchmark", "--show", str(FIXTURE)]) == 0
    output = capsys.readouterr().out
    assert "software adapter" in output
    for row in json.loads(FIXTURE.read_text())["rows"]:
        assert f"\n{row['name']} " in output and row["size"] in output


def test_only_a_software_adapter_is_marked():
    report = read_report(str(FIXTURE))
    report["adapter"]["kind"] = "discrete"
    assert "software" not in table.heading(report)


def test_a_report_keeps_its_fields(measure, with_pytorch):
    old, new = read_report(str(FIXTURE)), measure("row-sum")[1]
    old_row, new_row = old["rows"][-1], new["rows"]["row-sum"]
    pairs = [(old, new), (old["pytorch"], new["pytorch"]), (old_row, new_row)]
    for before, now in [*pairs, (old_row["wgpu_tensor"], new_row["wgpu_tensor"])]:
        assert before.keys() <= now.keys()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "version 2"),
        ({"rows": [{"name": "copy"}]}, "damaged"),
        ({"adapter": None}, "damaged"),
    ],
)
def test_another_version_or_a_damaged_report_is_refused(change, cause, tmp_path):
    path = tmp_path / "report.json"
    path.write_text(json.dumps(json.loads(FIXTURE.read_text()) | change))
    with pytest.raises(ValueError, match=cause):
        read_report(str(path))
