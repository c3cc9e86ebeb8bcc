"""Mesa's real drivers for AMD and NVIDIA, on Mesa's stand-ins for their kernel drivers.

Shaders compile as they would for the chip. Submits do nothing, so every result is zero.
"""

from __future__ import annotations

import getpass
import os
import shutil
import subprocess
from pathlib import Path

from wgpu_tensor._support.files import cache_root

FOLDER = cache_root().absolute() / "null-drivers"
AMD_CHIPS = {"navi21": "Radeon RX 6800", "gfx1150": "Radeon 890M, integrated", "navi31": "Radeon RX 7900"}
NVIDIA_CHIPS = {"ampere": "GeForce RTX 30, through NVK"}
CHIPS = AMD_CHIPS | NVIDIA_CHIPS

_SUITE = "trixie"  # Debian 13, which has Mesa 25.0
_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_ROOT = FOLDER / "root"
_LIBRARIES = _ROOT / "usr/lib/x86_64-linux-gnu"


def can_set_up() -> bool:
    return bool(shutil.which("apt-get")) and _KEYRING.exists() and os.uname().machine == "x86_64"


def set_up() -> None:
    """Unpacks the drivers and all that they need, the C library too. It installs nothing."""
    if _ROOT.exists():
        return
    if not can_set_up():
        raise SystemExit("The drivers come from Debian's packages, so this needs Debian on x86-64.")
    work = FOLDER / "apt"
    shutil.rmtree(work, ignore_errors=True)
    for folder in ("lists/partial", "cache/archives/partial", "empty"):
        (work / folder).mkdir(parents=True)
    (work / "status").touch()
    (work / "sources.list").write_text(f"deb [signed-by={_KEYRING}] {debian_mirror()} {_SUITE} main\n")
    options = {
        "Dir::Etc::sourcelist": work / "sources.list",
        "Dir::Etc::sourceparts": work / "empty",
        "Dir::State::lists": work / "lists",
        "Dir::State::status": work / "status",
        "Dir::Cache": work / "cache",
        "Debug::NoLocking": 1,
        "APT::Sandbox::User": getpass.getuser(),
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in options.items())]
    subprocess.run([*apt, "update"], check=True)
    packages = "mesa-vulkan-drivers", "mesa-drm-shim"
    subprocess.run([*apt, "install", "--download-only", "--no-install-recommends", *packages], check=True)
    for package in (work / "cache/archives").glob("*.deb"):
        subprocess.run(["dpkg", "-x", package, work / "root"], check=True)
    (work / "root").rename(_ROOT)
    shutil.rmtree(work)


def debian_mirror() -> str:
    ask = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    sources = subprocess.run(ask, check=True, capture_output=True, text=True).stdout.split()
    return next(each for each in sources if each.rstrip("/").endswith("debian"))


def listing(chip: str, command: list[str], **variables: str) -> str:
    """Runs a program on the chip's driver. Gives what it printed, with each shader's machine code."""
    return output(chip, command, **{"RADV_DEBUG": "shaderstats,asm", "NAK_DEBUG": "print"} | variables)


def output(chip: str, command: list[str], **variables: str) -> str:
    """Runs a program on the chip's driver, with no shader cache, and gives what it printed."""
    if chip in AMD_CHIPS:
        shim, driver, own = "amdgpu", "radeon", {"AMDGPU_GPU_ID": chip}
    else:
        shim, driver, own = "nouveau", "nouveau", {"NOUVEAU_CHIPSET": "172"}
    loader = [_LIBRARIES / "ld-linux-x86-64.so.2", "--library-path", _LIBRARIES]
    loader += ["--preload", _LIBRARIES / f"lib{shim}_noop_drm_shim.so"]
    environment = {
        **{name: value for name, value in os.environ.items() if not name.startswith(("WGPU_TENSOR_", "VK_"))},
        "VK_DRIVER_FILES": str(_ROOT / f"usr/share/vulkan/icd.d/{driver}_icd.json"),
        "MESA_SHADER_CACHE_DISABLE": "true",
        "WGPU_TENSOR_RECEIPTS": "0",
        **own,
        **variables,
    }
    done = subprocess.run(
        [*loader, *command], env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed on {chip}:\n{done.stdout[-2000:]}")
    return done.stdout
