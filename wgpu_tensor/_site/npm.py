"""Fetches packages through the user's npm."""

from __future__ import annotations

import shutil
import tarfile
from collections.abc import Mapping
from pathlib import Path

from .tools import SiteError, cached_folder, run_program


def run_npm(*arguments: str, cwd: Path) -> None:
    npm = shutil.which("npm")
    if npm is None:
        raise SiteError("npm is needed to fetch the site's JavaScript packages. Install Node.js.")
    run_program(npm, *arguments, cwd=cwd)


def copy_from_package(spec: str, files: Mapping[str, str], destination: Path) -> None:
    """Copies files of the package `name@version`. `files` maps their paths in it to their new names."""

    def pack(folder: Path) -> None:
        run_npm("pack", "--ignore-scripts", spec, cwd=folder)

    (tarball,) = cached_folder("npm", spec, pack).glob("*.tgz")
    destination.mkdir(parents=True, exist_ok=True)
    with tarfile.open(tarball) as archive:
        for path, name in files.items():
            member = archive.extractfile(f"package/{path}")
            if member is None:
                raise SiteError(f"{path} in {spec} is not a file.")
            (destination / name).write_bytes(member.read())
