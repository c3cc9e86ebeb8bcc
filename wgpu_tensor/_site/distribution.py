"""Assembles a Pyodide folder that needs no CDN: the runtime, wheels, and a lock file that names them."""

from __future__ import annotations

import json
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterable, Sequence
from email.parser import BytesParser
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from .npm import copy_from_package
from .tools import SiteError, cached_folder, digest, require_modules, run_module

# The release that the pinned JupyterLite kernel is made for.
PYODIDE_VERSION = "314.0.8"
CDN = f"https://cdn.jsdelivr.net/pyodide/v{PYODIDE_VERSION}/full/"
# PyPI's NumPy wheels for this Pyodide start with this candidate, which pip takes only when named.
_NUMPY = "numpy>=2.6.0rc1,<2.7"
_LOCK = "pyodide-lock.json"
_RUNTIME_FILES = ("pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm", "python_stdlib.zip", _LOCK)
# What every page imports at start. The rest keep their sources, which tracebacks and help need.
_COMPILED = ("numpy", "wgpu-tensor")


def assemble(
    folder: Path, wheels: Sequence[Path], requirements: Sequence[str], online_lock: str | None
) -> None:
    """Fills the folder with Pyodide, the wheels, the requirements, and all that they depend on.

    `online_lock` names a second lock file to write, which adds the rest of Pyodide's packages from its CDN.
    """
    copy_from_package(f"pyodide@{PYODIDE_VERSION}", {name: name for name in _RUNTIME_FILES}, folder)
    stock = json.loads((folder / _LOCK).read_bytes())
    info = stock["info"]
    python = ".".join(info["python"].split(".")[:2])
    environment = {
        "sys_platform": "emscripten",
        "platform_system": "Emscripten",
        "platform_machine": "wasm32",
        "python_version": python,
        "python_full_version": info["python"],
        "extra": "",
    }
    available = {_name_of(wheel): wheel for wheel in wheels}
    pending = list(available)
    needed = [each for wheel in wheels for each in _dependencies(wheel, environment)]
    wanted = [each for each in needed if canonicalize_name(each.name) not in available]
    wanted += map(_parse, [_NUMPY, *requirements])
    for file in _download(wanted, python, f"pyemscripten_{info['abi_version']}_wasm32"):
        available.setdefault(_name_of(file), file)

    # pip judges markers by the host, so it fetches some wheels that the browser has no use for.
    packages: dict[str, Any] = {}
    pending += _names(wanted)
    while pending:
        name = pending.pop()
        if name in packages:
            continue
        if name not in available:
            raise SiteError(f"{name} is needed in the browser alone. Add it with `--package {name}`.")
        file = available[name]
        if name in _COMPILED and python == f"{sys.version_info.major}.{sys.version_info.minor}":
            file = _compiled(file, python)
        shutil.copy(file, folder)
        packages[name] = _lock_entry(file, _names(_dependencies(file, environment)))
        pending += packages[name]["depends"]
    (folder / _LOCK).write_text(json.dumps({"info": info, "packages": packages}), encoding="utf-8")
    if online_lock:
        remote = {
            name: entry | {"file_name": CDN + entry["file_name"]}
            for name, entry in stock["packages"].items()
            if name not in packages
        }
        # Ours come last, since the last package to claim an import gets it.
        online = {"info": info, "packages": remote | packages}
        (folder / online_lock).write_text(json.dumps(online), encoding="utf-8")


def _parse(requirement: str) -> Requirement:
    try:
        return Requirement(requirement)
    except InvalidRequirement:
        raise SiteError(f"{requirement!r} is not a package name with an optional version.") from None


def _names(requirements: Iterable[Requirement]) -> list[str]:
    return sorted({canonicalize_name(requirement.name) for requirement in requirements})


def _name_of(wheel: Path) -> str:
    try:
        return parse_wheel_filename(wheel.name)[0]
    except InvalidWheelFilename:
        raise SiteError(f"{wheel} is not named like a wheel.") from None


def _dependencies(wheel: Path, environment: dict[str, str]) -> list[Requirement]:
    try:
        with zipfile.ZipFile(wheel) as archive:
            (path,) = (n for n in archive.namelist() if n.partition(".dist-info/")[2] == "METADATA")
            headers = BytesParser().parsebytes(archive.read(path))
    except (zipfile.BadZipFile, ValueError):
        raise SiteError(f"{wheel} is not a valid wheel.") from None
    listed = map(Requirement, headers.get_all("Requires-Dist", []))
    return [item for item in listed if item.marker is None or item.marker.evaluate(environment)]


def _download(requirements: Sequence[Requirement], python: str, platform: str) -> list[Path]:
    specs = sorted(f"{item.name}{item.specifier}" for item in requirements)
    options = ["--only-binary=:all:", "--python-version", python, "--platform", platform]

    def fill(folder: Path) -> None:
        require_modules("pip")
        run_module("pip", "download", "--quiet", "--dest", folder, *options, *specs)

    return sorted(cached_folder("wheels", (specs, options), fill).glob("*.whl"))


def _compiled(wheel: Path, python: str) -> Path:
    def fill(folder: Path) -> None:
        require_modules("pyodide_build")
        with tempfile.TemporaryDirectory() as scratch:
            copy = Path(shutil.copy(wheel, scratch))
            run_module("pyodide_cli", "py-compile", "--silent", "--keep", copy)
            results = [file for file in Path(scratch).glob("*.whl") if file != copy]
            # A wheel that is already tagged for this Python keeps its name.
            shutil.move(results[0] if results else copy, folder)

    (compiled,) = cached_folder("compiled", (digest(wheel), python), fill).glob("*.whl")
    return compiled


def _lock_entry(wheel: Path, depends: list[str]) -> dict[str, Any]:
    name, version, _, _ = parse_wheel_filename(wheel.name)
    with zipfile.ZipFile(wheel) as archive:
        modules = [path for path in archive.namelist() if path.endswith((".py", ".pyc"))]
    top_level = {path.split("/")[0].removesuffix(".pyc").removesuffix(".py") for path in modules}
    return {
        "name": name,
        "version": str(version),
        "file_name": wheel.name,
        "sha256": digest(wheel),
        "install_dir": "site",
        "package_type": "package",
        # With these, an `import` in a notebook cell loads the wheel by itself.
        "imports": sorted(filter(str.isidentifier, top_level)),
        "depends": depends,
    }
