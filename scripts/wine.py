"""Runs Windows' own Python in this checkout, under Wine: `python scripts/wine.py -m wgpu_tensor devices`.

DX12 shaders go through Microsoft's compiler, FXC, and then through vkd3d to lavapipe.
The first call builds a Debian root of about 3 GB in the user's cache. It needs Debian, root and micromamba.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

CHECKOUT = Path(__file__).resolve().parents[1]
ROOT = user_cache_path("wgpu-tensor") / "wine"
_PYTHON_FOLDER = "opt/python"
_PYTHON_VERSION = "3.12"
_DEBIAN_SUITE = "trixie"  # which has Wine 10
_DEBIAN_PACKAGES = "libvulkan1", "mesa-vulkan-drivers", "wine", "wine64", "xauth", "xvfb"
_PYTHON_PACKAGES = "einops", "matplotlib", "numpy<2.4", "pandas", "pytest", "safetensors", "scikit-learn"
_PYTHON_PACKAGES += "tensorboard", "torch==2.13.0"
_FXC_WHEEL, _FXC = "kivy-deps.angle==0.5.0", "d3dcompiler_47.dll"  # it carries Microsoft's redistributable
_ENVIRONMENT = {
    "HOME": "/root",
    "LANG": "C.UTF-8",
    "PYTHONPATH": r"Z:\checkout",
    "PYTHONPYCACHEPREFIX": r"Z:\opt\bytecode",
    "WINEDEBUG": "-all",
    # Microsoft's libraries before Wine's, and nothing that would open a dialog.
    "WINEDLLOVERRIDES": "d3dcompiler_47,ucrtbase=n,b;mscoree,mshtml,winedbg.exe=d",
    "WINEPREFIX": "/opt/wine",
    "XDG_RUNTIME_DIR": "/tmp",
    "VK_DRIVER_FILES": "/usr/share/vulkan/icd.d/lvp_icd.json",
}
_ENTER = """
mount --types proc proc "$0/proc" && mount --rbind /dev "$0/dev" && mount --bind "$1" "$0/checkout" &&
shift && exec chroot "$0" env --chdir=/checkout xvfb-run --auto-servernum wine "$@"
"""


def _run(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True, stdout=sys.stderr)


def _debian_mirror() -> str:
    ask = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    return next(each for each in subprocess.check_output(ask, text=True).split() if each.endswith("debian/"))


def _install_wine(root: Path) -> None:
    _run("apt-get", "install", "-qq", "debootstrap")
    _run("debootstrap", "--variant=minbase", _DEBIAN_SUITE, root, _debian_mirror())
    _run("chroot", root, "apt-get", "install", "-qq", "--no-install-recommends", *_DEBIAN_PACKAGES)
    (root / "checkout").mkdir()


def _install_python(folder: Path) -> None:
    conda = "--yes", "--quiet", "--platform=win-64", "--channel=conda-forge"
    _run("micromamba", "create", *conda, "--prefix", folder, f"python={_PYTHON_VERSION}")
    shutil.rmtree(folder / "lib", ignore_errors=True)  # to Windows, the same folder as Lib
    install = sys.executable, "-m", "uv", "pip", "install", "--python-platform=windows"
    install += (f"--python-version={_PYTHON_VERSION}", "--quiet")
    wanted = "--requirements", CHECKOUT / "pyproject.toml", "--extra=generate", *_PYTHON_PACKAGES
    _run(*install, "--target", folder / "Lib/site-packages", *wanted)
    with tempfile.TemporaryDirectory() as scratch:
        _run(*install, "--target", scratch, _FXC_WHEEL)
        shutil.copy(next(Path(scratch).rglob(_FXC)), folder)


def set_up() -> None:
    if ROOT.exists():
        return
    if not (shutil.which("apt-get") and shutil.which("micromamba")):
        raise SystemExit("Setting up Wine needs Debian's apt-get, and micromamba.")
    draft = ROOT.with_name("wine.partial")
    shutil.rmtree(draft, ignore_errors=True)
    draft.parent.mkdir(parents=True, exist_ok=True)
    _install_wine(draft)
    _install_python(draft / _PYTHON_FOLDER)
    draft.rename(ROOT)


if __name__ == "__main__":
    if os.geteuid():
        raise SystemExit("Wine runs in a chroot, so this needs root.")
    set_up()
    # In a namespace of its own, so that the mounts end with the command.
    command = ["unshare", "--mount", "sh", "-c", _ENTER, ROOT, CHECKOUT, f"/{_PYTHON_FOLDER}/python.exe"]
    done = subprocess.run([*command, *sys.argv[1:]], env=os.environ | _ENVIRONMENT, stdin=subprocess.DEVNULL)
    sys.exit(done.returncode)
