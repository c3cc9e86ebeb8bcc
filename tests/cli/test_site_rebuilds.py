"""`wgpu-tensor site` over an earlier site: it changes only what it wrote, and all of that or nothing."""

import hashlib
import json
import sys
from pathlib import Path

import pytest
from support.paths import FIXTURES

from wgpu_tensor._cli import main
from wgpu_tensor._site import build, tools
from wgpu_tensor._site.manifest import MARKER, manifest_of, read_manifest

FIRST = {"index.html": "1", "old.js": "1", "demos/a.py": "1", "lite/lab/index.html": "1"}
SECOND = {"index.html": "2", "demos/a.py": "1", "demos/b.py": "2", "vendor/new.js": "2"}
USERS = {".git/HEAD": "main", "CNAME": "mine", "demos/mine.py": "mine", "lite/files/mine.ipynb": "mine"}


def write(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


def contents(folder):
    files = [file for file in folder.rglob("*") if file.is_file() and file.name != MARKER]
    return {file.relative_to(folder).as_posix(): file.read_text() for file in files}


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "site"


@pytest.fixture
def run(folder, tmp_path, monkeypatch):
    """Runs the command, with these files in the place of the downloads and the pages."""
    (wheel := tmp_path / "any.whl").touch()

    def run(files):
        monkeypatch.setattr(build, "_fill", lambda site, *_: write(site, files))
        return main(["site", str(folder), "--wheel", str(wheel)])

    return run


def test_the_users_files_stay_and_stale_ones_go(run, folder):
    assert run(FIRST) == 0
    write(folder, USERS | {"old.js": "edited"})
    assert run(SECOND) == 0
    assert contents(folder) == SECOND | USERS | {"old.js": "edited"}
    assert not (folder / "lite" / "lab").exists()


@pytest.mark.parametrize("path", ["index.html", "demos/b.py", "demos/b.py/inside", "vendor"])
def test_a_users_file_in_the_way_stops_the_build(path, run, folder, capsys):
    run(FIRST)
    write(folder, {path: "mine"})
    assert run(SECOND) == 1
    assert path.removesuffix("/inside") in capsys.readouterr().err
    assert contents(folder) == FIRST | {path: "mine"}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows lets few users make links")
def test_nothing_is_changed_through_a_link_or_outside_the_folder(run, folder, tmp_path):
    run(FIRST)
    (folder / "lite").rename(tmp_path / "elsewhere")
    (folder / "lite").symlink_to(tmp_path / "elsewhere")
    manifest = json.loads((folder / MARKER).read_text())
    manifest["files"]["../elsewhere/lab/index.html"] = manifest["files"]["lite/lab/index.html"]
    (folder / MARKER).write_text(json.dumps(manifest))
    assert run({"lite/new.js": "2"}) == 1
    assert run(SECOND) == 0
    assert contents(tmp_path / "elsewhere") == {"lab/index.html": "1"}


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
@pytest.mark.parametrize("moves", range(6))
def test_a_failure_halfway_is_taken_back(moves, failure, run, folder, monkeypatch):
    run(FIRST)
    write(folder, USERS)
    before, rename, calls = sorted(folder.rglob("*")), Path.rename, iter(range(100))

    def failing(source, target):
        if next(calls) == moves:
            raise failure
        rename(source, target)

    monkeypatch.setattr(Path, "rename", failing)
    assert run(SECOND) != 0
    assert sorted(folder.rglob("*")) == before and contents(folder) == FIRST | USERS
    assert run(SECOND) == 0 and contents(folder) == SECOND | USERS


def test_a_site_of_the_first_release_loses_nothing_but_its_old_wheels(run, folder, capsys):
    lock = {"packages": {"a": {"file_name": "a-1.whl", "sha256": hashlib.sha256(b"1").hexdigest()}}}
    kept = FIRST | USERS | {"pyodide/pyodide-lock.json": json.dumps(lock), "pyodide/mine.whl": "mine"}
    write(folder, kept | {MARKER: "", "pyodide/a-1.whl": "1", "index.html": "edited"})
    assert run(SECOND) == 0
    assert contents(folder) == kept | SECOND | {".wgpu-tensor-replaced-1/index.html": "edited"}
    assert ".wgpu-tensor-replaced-1" in capsys.readouterr().out
    assert run({"lite/lab/index.html": "3"}) == 0
    assert contents(folder).items() >= (USERS | {"lite/lab/index.html": "3"}).items()


@pytest.mark.parametrize(("text", "message"), [("[", "damaged"), ('{"version": 2}', "later release")])
def test_a_manifest_that_cannot_be_read_stops_the_build(text, message, run, folder, capsys):
    write(folder, FIRST | {MARKER: text})
    assert run(SECOND) == 1 and message in capsys.readouterr().err
    assert contents(folder) == FIRST


def test_the_cache_prunes_only_its_own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("WGPU_TENSOR_CACHE", str(tmp_path))
    write(tmp_path, {"site/npm-notes/mine": "mine"})
    for key in range(12):
        tools.cached_folder("npm", key, lambda folder: None)
    assert contents(tmp_path) == {"site/npm-notes/mine": "mine"}


def test_a_manifest_of_version_1_is_read(tmp_path):
    (tmp_path / "index.html").write_text("hello")
    expected = manifest_of(tmp_path)
    (tmp_path / MARKER).write_bytes((FIXTURES / "site_manifest_v1.json").read_bytes())
    assert read_manifest(tmp_path) == expected
