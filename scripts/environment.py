"""Installs what is missing, and runs programs of .venv. Python packages go there, never into the system."""

from __future__ import annotations

import ctypes
import os
import platform
import shutil
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parents[1]
_VENV = ROOT / ".venv"
_PROGRAMS = _VENV / ("Scripts" if sys.platform == "win32" else "bin")


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def step(title: str) -> None:
    say(f"\n== {title}")


def have(*programs: str) -> bool:
    return any(map(shutil.which, programs))


def in_venv(program: str, *arguments: str) -> list[str]:
    return [str(_PROGRAMS / program), *arguments]


def exit_as(status: int) -> NoReturn:
    """With a program's status, as a shell would report it."""
    if sys.platform == "win32":
        sys.exit(ctypes.c_int32(status).value)  # Python takes no unsigned status there
    sys.exit(128 - status if status < 0 else status)


def check(command: list[str], *, stdout: object = None, **variables: str) -> None:
    """Ends this process if the command fails."""
    if status := subprocess.call(command, env={**os.environ, **variables}, stdout=stdout):
        exit_as(status)


def succeeds(command: list[str]) -> bool:
    return not subprocess.call(command, stderr=subprocess.DEVNULL)


def hand_over(command: list[str], **variables: str) -> NoReturn:
    """The command takes this process's place: it gets the signals, and its status is ours."""
    os.environ.update(variables)
    if sys.platform != "win32":
        os.execv(command[0], command)
    # Windows has no exec. It sends the console's keys to both processes, so this one only waits.
    for number in (signal.SIGINT, signal.SIGBREAK):
        signal.signal(number, lambda number, frame: None)
    exit_as(subprocess.call(command))


def install_debian_packages(*names: str) -> bool:
    """Fails, and says what to install by hand, where there is no apt or no way to be root."""
    as_root = ["sudo"] if os.geteuid() else []
    apt = [*as_root, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    if have("apt-get") and have(apt[0]):
        step(f"Installing {' '.join(names)}")
        # One unreachable source fails the update, though the others may have all that is needed.
        subprocess.call([*apt, "update"], stdout=sys.stderr)
        install = [*apt, "install", "--no-install-recommends", *names]
        if not subprocess.call(install, stdout=subprocess.DEVNULL):
            return True
    say(f"Could not install what Debian calls: {' '.join(names)}")
    return False


def wine_lacks() -> str:
    """The first thing that wine.py needs and this machine does not have, if there is one."""
    if sys.platform != "linux" or platform.machine() != "x86_64" or not have("apt-get") or not _is_debian():
        return "Debian on x86-64"
    if os.geteuid():
        return "root"
    if not (have("unshare") and succeeds(["unshare", "--mount", "true"])):
        return "`unshare --mount`, which a container may forbid"
    return "" if have("micromamba") else "micromamba"


def _is_debian() -> bool:
    release = Path("/etc/os-release")
    return release.exists() and "ID=debian" in release.read_text(encoding="utf-8").split()


def install_debootstrap() -> None:
    if not have("debootstrap") and not install_debian_packages("debootstrap"):
        sys.exit(1)


def _make_venv() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"Python 3.11 or later is needed, and {sys.executable} is not. Name another with PYTHON=...")
    # Debian leaves this module, which `venv` needs, to a package of its own.
    if sys.platform == "linux" and not find_spec("ensurepip") and not install_debian_packages("python3-venv"):
        sys.exit(1)
    if shutil.which("python", path=_PROGRAMS) and (_VENV / "pyvenv.cfg").exists():  # uv's have no pip
        check(in_venv("python", "-m", "ensurepip", "--default-pip"), stdout=subprocess.DEVNULL)
    else:
        check([sys.executable, "-m", "venv", str(_VENV)])


def install_python_packages(extra: str) -> None:
    """Installs this checkout with one extra, and puts .venv first on PATH."""
    if not shutil.which("pip", path=_PROGRAMS):
        _make_venv()
    wanted = (ROOT / "pyproject.toml").read_bytes()
    record = _VENV / f"pyproject.{extra}.toml"  # a copy of what was last installed
    if not record.exists() or record.read_bytes() != wanted:
        step(f"Installing the Python packages of the {extra} extra into .venv")
        # Through pip even under uv, which would pass over the indexes and constraints that pip is set to.
        options = "--quiet", "--disable-pip-version-check", "--no-compile", "--editable"
        check(in_venv("python", "-m", "pip", "install", *options, f"{ROOT}[{extra}]"), stdout=sys.stderr)
        record.write_bytes(wanted)
    os.environ["PATH"] = os.pathsep.join([str(_PROGRAMS), *os.get_exec_path()])
