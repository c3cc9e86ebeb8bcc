"""Runs a script in its own process, for what would end or spoil the process that runs the tests."""

import os
import subprocess
import sys

from support.paths import ROOT

_WINES_COMPLAINT = "create_factory_media failed"  # from wgpu, which asks for what Wine lacks
PRELUDE = """
import os, signal, sys, threading, time
import wgpu_tensor as torch
from wgpu_tensor._executors import registry

gpu = registry.gpu_executor().gpu


def error_of(action):
    try:
        action()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
"""


def printed_by(script, **variables):
    """The lines that a script prints. It must end well, and say nothing on stderr."""
    finished = subprocess.run(
        [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PRELUDE + script],
        env=os.environ | variables,
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=300,
    )
    complaints = [line for line in finished.stderr.splitlines() if not line.startswith(_WINES_COMPLAINT)]
    assert (finished.returncode, complaints) == (0, []), finished.stdout
    return finished.stdout.splitlines()
