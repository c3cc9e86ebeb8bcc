"""A long wait for shaders is shown on a terminal, and nowhere else."""

import sys
import time

import pytest

from wgpu_tensor._runtime.native import compilers


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_is_shown_on_a_terminal_and_then_erased(is_terminal, monkeypatch, capsys):
    monkeypatch.setattr(compilers, "_QUIET_SECONDS", 0.0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    pool = compilers.Compilers()
    jobs = [pool.start(time.sleep, 0.3) for _ in range(2)]
    pool.wait(jobs)
    *shown, erased, _ = ["", *capsys.readouterr().err.split("\r")]
    assert all(each.done() for each in jobs) and not erased.strip()
    assert ("Compiling shaders for this GPU: 0 of 2" in shown) == is_terminal
