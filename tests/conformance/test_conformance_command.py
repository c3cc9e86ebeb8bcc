"""`wgpu-tensor conformance`: its reports, its matrix, and drivers that crash or hang."""

import json
import os
import shlex
import subprocess
import sys

import pytest
from support.paths import FIXTURES, ROOT

from wgpu_tensor._cli import conformance, main
from wgpu_tensor._conformance import matrix
from wgpu_tensor._conformance.case import Case
from wgpu_tensor._conformance.report import read_report

VERSION_1 = FIXTURES / "conformance_report_v1.json"
PUBLISHED = ROOT / "docs" / "conformance"


@pytest.fixture
def command(capfd):
    def run(*arguments):
        return main(["conformance", *map(str, arguments)]), *capfd.readouterr()

    return run


def test_a_reproducer_runs_without_pytorch_or_pytest(tmp_path):
    for name in ("torch", "pytest"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    _, *arguments = shlex.split(Case("exp", "hard", "").reproducer)
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}"}
    command = [sys.executable, "-m", "wgpu_tensor", *arguments, "--report", "report.json"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
    assert "1 passed, 0 failed" in done.stdout and "[1/1] exp.hard.float32.own" in done.stderr
    report = read_report(tmp_path / "report.json")
    assert 0 < report["ops"]["exp"]["worst_ulp"] <= 16
    assert report["adapter"]["name"] in done.stdout and report["adapter"]["features"]


def test_a_crash_or_a_hang_costs_one_case(command, monkeypatch, tmp_path):
    codes = {
        "crashed": "__import__('os').kill(__import__('os').getpid(), 9)",
        "hung": "__import__('time').sleep(600)",
        "wrong": "noise(3) + (device == 'cpu')",
        "error": "noise(3) @ noise(4)",
        "passed": "noise(3) + 1",
    }
    cases = [Case("add", status, code) for status, code in codes.items()]
    monkeypatch.setattr(conformance, "select", lambda *options: cases)
    status, output, _ = command("--timeout", 8, "--report", tmp_path / "report.json")
    assert status == 1 and "1 passed, 4 failed" in output
    assert all(f"  {case.reproducer}\n" in output for case in cases[:4])
    failures = read_report(tmp_path / "report.json")["failures"]
    assert [each["status"] for each in failures] == list(codes)[:4]


def test_the_numpy_device_is_never_checked_against_itself(command, monkeypatch):
    monkeypatch.setenv("WGPU_TENSOR_DEVICE", "cpu")
    status, _, errors = command()
    assert status == 1 and "No WebGPU adapter is available" in errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--case", "no.such"], "No case matches 'no.such'"),
        (["--report", "nowhere/report.json"], "there is no folder"),
        (["--output", "matrix.html"], "goes with --compare"),
        (["--compare", VERSION_1, "--full"], "runs no cases"),
        (["--compare", VERSION_1, "--output", VERSION_1], "is one of the reports"),
        (["--compare", "absent.json"], "absent.json"),
    ],
)
def test_bad_arguments(command, arguments, message):
    status, output, errors = command(*arguments)
    assert (status, output) == (1, "") and message in errors


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_compares_reports_as_they_are_saved_and_keeps_their_text_as_text(command, encoding, tmp_path):
    report = json.loads(VERSION_1.read_text())
    report["adapter"]["name"] = "<script>é</script>"
    report["ops"]["<b>"] = {"cases": 3, "failures": 2, "worst_ulp": None}
    (tmp_path / "other.json").write_text(json.dumps(report, ensure_ascii=False), encoding)
    status, page, _ = command("--compare", VERSION_1, tmp_path / "other.json")
    assert status == 0 and "<script>" not in page and "&lt;script&gt;é" in page
    assert '&lt;b&gt;</th><td class="">not run</td><td class="failed">2 of 3 failed</td>' in page
    assert "wgpu-tensor conformance --case add.hung.float32.own" in page


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:200], "not valid JSON"),
        (lambda text: "{}", "not a conformance report"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "Upgrade wgpu-tensor"),
        (lambda text: text.replace('"ops"', '"other"'), "damaged"),
        (lambda text: text.replace('"worst_ulp"', '"other"'), "damaged"),
    ],
)
def test_bad_reports(command, change, message, tmp_path):
    (tmp_path / "bad.json").write_text(change(VERSION_1.read_text()))
    status, _, errors = command("--compare", tmp_path / "bad.json")
    assert status == 1 and "bad.json" in errors and message in errors


def test_the_published_matrix_is_that_of_the_published_reports():
    reports = [read_report(path) for path in sorted(PUBLISHED.glob("*.json"))]
    assert reports and (PUBLISHED / "matrix.md").read_text(encoding="utf-8") == matrix.as_markdown(reports)
