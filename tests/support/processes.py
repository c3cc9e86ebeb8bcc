"""Starts scripts in processes of their own, where PyTorch cannot be imported."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.paths import ROOT

SCRIPTS = Path(__file__).with_name("scripts")
PYTHON = [sys.executable]
RUN = [sys.executable, "-m", "wgpu_tensor", "run"]

_SWIFTSHADER = Path("/usr/lib/chromium/vk_swiftshader_icd.json")
_LOOPBACK = {"UCX_NET_DEVICES": "lo", "UCX_TLS": "self,sm", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}
needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="Only a fork can pass on these closures")


def two_drivers():
    """The environment in which lavapipe and SwiftShader are the only adapters."""
    if sys.platform != "linux":
        pytest.skip("Both drivers come from Debian")
    lavapipe = sorted(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))
    assert lavapipe and _SWIFTSHADER.exists(), "These tests need Debian's mesa-vulkan-drivers and chromium."
    files = f"{lavapipe[0]}:{_SWIFTSHADER}"
    return {"VK_DRIVER_FILES": files, "VK_ICD_FILENAMES": files, "WGPU_TENSOR_DEVICE": ""}


def mpiexec(*ranks):
    """The command that starts one rank for each command, all on this machine."""
    if sys.platform == "win32":
        pytest.skip("MPICH has no wheel for Windows")
    launcher = [Path(sys.executable).with_name("mpiexec"), "-launcher", "fork", "-localhost", "127.0.0.1"]
    sections = [word for command in ranks for word in (":", "-n", 1, *command)]
    return [*launcher, "-hosts", "127.0.0.1", *sections[1:]]


def start(command, cwd=None, status=0, **environment):
    """Runs a command to its end, on the NumPy device unless told otherwise. `status=None` allows any."""
    search_path = os.pathsep.join(map(str, [Path(__file__).with_name("no_pytorch"), ROOT]))
    defaults = {"PYTHONPATH": search_path, "WGPU_TENSOR_DEVICE": "cpu", "MPIEXEC_TIMEOUT": "200", **_LOOPBACK}
    defaults["PYTHONDONTWRITEBYTECODE"] = ""  # compiling the package takes most of a short script's time
    result = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=os.environ | defaults | environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=180,
    )
    assert status in (None, result.returncode), result.stdout + result.stderr
    return result
