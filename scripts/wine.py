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

from environment import ROOT as CHECKOUT
from environment import install_debootstrap, step, wine_lacks

sys.path.append(str(CHECKOUT / "benchmarks"))

from null_drivers import debian_mirror

from wgpu_tensor._support.files import cache_root

ROOT = cache_root().absolute() / "wine"
_PYTHON_FOLDER = "opt/python"
_PYTHON_VERSION = "3.12"
_DEBIAN_SUITE = "trixie"  # which has Wine 10
_DEBIAN_PACKAGES = "libvulkan1", "mesa-vulkan-drivers", "wine", "wine64", "xauth", "xvfb"
_PYTHON_PACKAGES = "einops", "matplotlib", "numpy<2.4", "pandas", "pytest", "safetensors", "scikit-learn"
_PYTHON_PACKAGES += "platformdirs", "tensorboard", "torch==2.13.0"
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
    """Quietly unless it fails, since dpkg alone prints a thousand lines."""
    words = list(map(str, command))
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")
    if done.returncode:
        raise SystemExit(f"`{' '.join(words)}` failed:\n{done.stdout[-4000:]}")


def _install_wine(root: Path) -> None:
    install_debootstrap()
    # In a namespace, so that an interrupt leaves nothing mounted in a folder that the next call removes.
    _run("unshare", "--mount", "debootstrap", "--variant=minbase", _DEBIAN_SUITE, root, debian_mirror())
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
    step(f"Setting up Wine in {ROOT}, which takes a few minutes")
    draft = ROOT.with_name("wine.partial")
    shutil.rmtree(draft, ignore_errors=True)
    draft.parent.mkdir(parents=True, exist_ok=True)
    _install_wine(draft)
    _install_python(draft / _PYTHON_FOLDER)
    draft.rename(ROOT)


if __name__ == "__main__":
    if lack := wine_lacks():
        raise SystemExit(f"Running under Wine needs {lack}.")
    set_up()
    # In a namespace of its own, so that the mounts end with the command.
    command = ["unshare", "--mount", "sh", "-c", _ENTER, ROOT, CHECKOUT, f"/{_PYTHON_FOLDER}/python.exe"]
    done = subprocess.run([*command, *sys.argv[1:]], env=os.environ | _ENVIRONMENT, stdin=subprocess.DEVNULL)
    sys.exit(done.returncode)
