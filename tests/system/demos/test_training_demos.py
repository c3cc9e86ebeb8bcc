"""The two training demos, run as a user runs them."""

import os
import re
import runpy
import subprocess
import sys

import pytest
from support.both_libraries import assert_same
from support.paths import ROOT

import wgpu_tensor as torch

SENTENCE = "the quick brown fox jumps over a lazy dög. "
TINY_GPT = [
    "--steps=80",
    "--save-every=20",
    "--context=12",
    "--width=32",
    "--heads=2",
    "--layers=1",
    "--lr=0.02",
]

# Ends the process, with no clean-up, when the second checkpoint is partly written.
KILL_WHILE_SAVING = """
import os, runpy, sys, zipfile

open_record, times_seen = zipfile.ZipFile.open, []

def open_or_die(archive, record, mode="r", **options):
    if mode == "w" and record.filename.endswith("data/3"):
        times_seen.append(None)
        if len(times_seen) == 2:
            archive.fp.flush()
            os._exit(9)
    return open_record(archive, record, mode, **options)

zipfile.ZipFile.open = open_or_die
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""

# A demo whose step cannot be replayed would still be right, but slow.
pytestmark = [pytest.mark.usefixtures("gpu"), pytest.mark.filterwarnings("error:compile")]


@pytest.fixture
def run(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "demos" / name), run_name="__main__")
        return capsys.readouterr()

    yield run
    torch.use_deterministic_algorithms(False)


def run_and_kill(name, *arguments):
    command = [sys.executable, "-c", KILL_WHILE_SAVING, ROOT / "demos" / name, *arguments]
    result = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONPATH": str(ROOT)})
    assert result.returncode == 9, result.stderr.decode(errors="replace")


@pytest.fixture
def text(tmp_path):
    path = tmp_path / "text.txt"
    path.write_text(SENTENCE * 30, encoding="utf-8")
    return path


@pytest.mark.long
def test_digits_resumes_after_a_kill_and_passes_97_percent(run, tmp_path):
    run_and_kill("digits.py", "--output", tmp_path)
    printed = run("digits.py", "--output", tmp_path)
    assert "Resuming after epoch 1." in printed.out
    assert float(re.search(r"held-out images: ([\d.]+)%", printed.out)[1]) > 97
    assert "100%" in printed.err
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(SystemExit, match="another --output"):
        run("digits.py", "--output", tmp_path, "--epochs=1")


@pytest.mark.long
def test_gpt_learns_and_a_killed_run_ends_where_a_whole_one_does(run, text, tmp_path):
    arguments = text, *TINY_GPT, "--sample=25", "--output"
    whole = run("gpt.py", *arguments, tmp_path / "whole")
    assert whole.out.splitlines()[-1] in SENTENCE * 2
    assert len(whole.out.splitlines()[-1]) == 25
    assert (tmp_path / "whole" / "loss.png").read_bytes().startswith(b"\x89PNG")

    run_and_kill("gpt.py", *arguments, tmp_path / "killed")
    resumed = run("gpt.py", *arguments, tmp_path / "killed")
    assert "Resuming after step 20." in resumed.out
    got, want = (torch.load(tmp_path / name / "checkpoint.pt") for name in ("killed", "whole"))
    assert_same(got, want, rtol=0, atol=0)


def test_gpt_explains_bad_input(run, text, tmp_path, capsys):
    (tmp_path / "binary").write_bytes(b"\xff" * 1000)
    (tmp_path / "checkpoint.pt").write_bytes(b"PK")
    for arguments, message in [
        ([tmp_path / "absent.txt"], "absent.txt"),
        ([tmp_path / "binary"], "not UTF-8"),
        ([text, "--context=1000"], "needs 3003"),
        ([text, "--heads=5"], "does not divide"),
        ([text, "--steps=0"], "must be positive"),
        ([text], "checkpoint.pt is damaged"),
    ]:
        with pytest.raises(SystemExit) as stop:
            run("gpt.py", *arguments, "--output", tmp_path)
        assert message in f"{stop.value} {capsys.readouterr().err}"
