"""Moves a new site into a folder that may hold an earlier one, and the user's files beside it."""

from __future__ import annotations

import itertools
from contextlib import ExitStack, suppress
from pathlib import Path

from .manifest import MARKER, Manifest, manifest_of, read_manifest, write_manifest
from .tools import SiteError, digest

_BACKUP = ".wgpu-tensor-replaced"
_MOST_NAMED = 10


def install(site: Path, folder: Path, scratch: Path) -> Path | None:
    """Does all of it or none. Gives the backup of the replaced files that may be the user's, if any.

    `scratch` is on the same file system as both, and takes the files that are to go.
    """
    old, new = read_manifest(folder), manifest_of(site)
    present = {path: _digest_if_plain(folder, path) for path in old.keys() | new.keys()}
    own = {path for path in old if present[path] is not None and present[path] == old[path]}
    unknown = {path for path in old if present[path] is not None and old[path] is None}
    changed = [path for path in new if present[path] != new[path]]
    _refuse_to_replace(folder, [path for path in changed if _is_taken(folder, path, own | unknown)])

    stale = own - new.keys()
    doubtful = unknown.intersection(changed)
    backup = _unused_backup(folder)
    # Notebooks that this build leaves out stay, and must not stand in the way of a later one.
    left: Manifest = dict.fromkeys(sorted(path for path in unknown if path.startswith("lite/")))
    write_manifest(left | new, site / MARKER)
    with ExitStack() as undo:
        for path in stale | own.intersection(changed):
            _move(folder / path, scratch / "old" / path, undo)
        for path in doubtful:
            _move(folder / path, backup / path, undo)
        for path in changed:
            _move(site / path, folder / path, undo)
        (site / MARKER).replace(folder / MARKER)
        undo.pop_all()
    for path in stale:
        for parent in _folders_of(path):
            _remove_if_empty(folder / parent)
    return backup if doubtful else None


def _folders_of(path: str) -> list[str]:
    """Those between the site's folder and the file, innermost first."""
    return [each.as_posix() for each in Path(path).parents[:-1]]


def _digest_if_plain(folder: Path, path: str) -> str | None:
    """None unless it is a file, with no link on the way. A build makes no links, so they are the user's."""
    file = folder / path
    is_linked = any((folder / each).is_symlink() for each in (path, *_folders_of(path)))
    return digest(file) if file.is_file() and not is_linked else None


def _is_taken(folder: Path, path: str, replaceable: set[str]) -> bool:
    def is_users(name: str) -> bool:
        return name not in replaceable and ((folder / name).exists() or (folder / name).is_symlink())

    parents = _folders_of(path)
    no_folders = [name for name in parents if (folder / name).is_symlink() or not (folder / name).is_dir()]
    return any(map(is_users, [path, *no_folders]))


def _refuse_to_replace(folder: Path, paths: list[str]) -> None:
    if paths:
        more = f" and {len(paths) - _MOST_NAMED} more" if len(paths) > _MOST_NAMED else ""
        raise SiteError(
            f"The site would replace what you added to {folder} or changed there: "
            f"{', '.join(paths[:_MOST_NAMED])}{more}. Move that away, or name another folder."
        )


def _unused_backup(folder: Path) -> Path:
    names = (folder / f"{_BACKUP}-{number}" for number in itertools.count(1))
    return next(name for name in names if not name.exists())


def _move(source: Path, target: Path, undo: ExitStack) -> None:
    for parent in reversed([each for each in target.parents if not each.is_dir()]):
        undo.callback(_remove_if_empty, parent)
        parent.mkdir()
    undo.callback(_move_back, source, target)  # first, since Ctrl-C may come just after the rename
    source.rename(target)


def _move_back(source: Path, target: Path) -> None:
    if not source.exists():
        target.rename(source)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
