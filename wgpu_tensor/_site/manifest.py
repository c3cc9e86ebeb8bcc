"""The record of the files that a build wrote, by which the next one tells them from the user's."""

from __future__ import annotations

import json
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import TypeAlias

from .tools import SiteError, digest

MARKER = ".wgpu-tensor-site"  # holds the manifest
_VERSION = 1

# Each file's SHA-256, by its path in the site. None is for one that release 0.1 may or may not have written.
Manifest: TypeAlias = dict[str, str | None]

_EARLY_FOLDERS = "demos", "lite", "pyodide", "vendor"  # all that release 0.1 wrote, besides files at the top
_LOCK = "pyodide/pyodide-lock.json"


def manifest_of(site: Path) -> Manifest:
    """For a folder that only the build has written to."""
    files = sorted(file for file in site.rglob("*") if file.is_file())
    return {file.relative_to(site).as_posix(): digest(file) for file in files}


def write_manifest(manifest: Manifest, file: Path) -> None:
    file.write_text(json.dumps({"version": _VERSION, "files": manifest}, indent=0), encoding="utf-8")


def read_manifest(folder: Path) -> Manifest:
    marker = folder / MARKER
    if not marker.is_file():
        return {}
    if not (text := marker.read_bytes().strip()):
        return _guess(folder)
    try:
        document = json.loads(text)
        if document["version"] != _VERSION:
            raise SiteError(f"A later release built {folder}. Upgrade wgpu-tensor, or name another folder.")
        return {path: sha256 for path, sha256 in document["files"].items() if _is_inside(path)}
    except (ValueError, LookupError, TypeError, AttributeError):
        raise SiteError(f"{marker} is damaged. Empty that file, or name another folder.") from None


def _is_inside(path: str) -> bool:
    return not any(kind(path).anchor or ".." in kind(path).parts for kind in (PurePosixPath, PureWindowsPath))


def _guess(folder: Path) -> Manifest:
    """Release 0.1 left the marker empty. Only its wheels are on record, in Pyodide's lock file."""
    files = [*folder.iterdir(), *(file for name in _EARLY_FOLDERS for file in (folder / name).rglob("*"))]
    manifest: Manifest = {file.relative_to(folder).as_posix(): None for file in files if file.is_file()}
    try:
        packages = json.loads((folder / _LOCK).read_bytes())["packages"].values()
        wheels = {f"pyodide/{each['file_name']}": each["sha256"] for each in packages}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return manifest
    return manifest | {path: sha256 for path, sha256 in wheels.items() if path in manifest}
