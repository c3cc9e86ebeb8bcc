"""The `site` and `serve` commands."""

import hashlib
import http.client
import json
import os
import re
import zipfile
from urllib.parse import unquote, urlsplit

import pytest
from support.paths import ROOT
from system.browser.harness import serving

from wgpu_tensor._cli import main
from wgpu_tensor._site import build, tools
from wgpu_tensor._site.manifest import manifest_of


def run_command(*arguments):
    return main(list(map(str, arguments)))


def get(server, path, **headers):
    connection = http.client.HTTPConnection(*server.server_address)
    connection.request("GET", path, headers=headers)
    with connection.getresponse() as response:
        return response.status, response.headers, response.read()


def dead_links(site):
    dead = []
    for page in [*site.glob("*.html"), *(site / "manual").rglob("*.html")]:
        for link in re.findall(
            r'<\w+ [^<>]*?(?:href|src)="(?!https?:)([^"]*)', page.read_text(encoding="utf-8")
        ):
            _, _, path, query, anchor = urlsplit(link)
            target = page.parent / unquote(path) if path else page
            if query.startswith("path="):
                target = target.parents[1] / "files" / query.removeprefix("path=")
            if not target.is_file() or (
                anchor and f'id="{anchor}"' not in target.read_text(encoding="utf-8")
            ):
                dead.append((page.name, link))
    return dead


def test_the_manual_is_whole_and_no_link_is_dead(site):
    pages = {page.stem for page in (site / "manual" / "docs").glob("*.html")}
    assert pages == {page.stem for page in ROOT.glob("docs/*.md")}
    assert dead_links(site) == []


def test_the_lock_names_exactly_the_wheels_that_are_there(site):
    folder = site / "pyodide"
    packages = json.loads((folder / "pyodide-lock.json").read_text())["packages"]
    assert {entry["file_name"] for entry in packages.values()} == {file.name for file in folder.glob("*.whl")}
    for entry in packages.values():
        assert entry["sha256"] == hashlib.sha256((folder / entry["file_name"]).read_bytes()).hexdigest()
        assert set(entry["depends"]) <= set(packages)
    assert packages["wgpu-tensor"]["depends"] == ["numpy"]
    assert "pexpect" not in packages


def test_the_wheel_is_small_and_repeats_nothing_that_the_site_serves(tmp_path):
    wheel = build.make_wheel(tmp_path)
    with zipfile.ZipFile(wheel) as archive:
        assert not [name for name in archive.namelist() if re.search("/(demos|docs|site)/", name)]
        assert not [name for name in archive.namelist() if "/native/" in name or "/bridge/" in name]
    assert wheel.stat().st_size < 1_200_000


def test_a_rebuild_replaces_the_site_only_if_it_succeeds(tmp_path, capsys, page):
    folder = tmp_path / "site"
    assert run_command("site", folder, "--no-notebooks") == 0
    assert dead_links(folder) == []
    with serving(folder) as server:
        page.goto(server.url)
        assert "Manual" in page.text_content("nav") and "Notebooks" not in page.text_content("body")
    (folder / "mine").touch()
    broken = tmp_path / "wgpu_tensor-1-py3-none-any.whl"
    broken.write_text("not a zip")
    assert run_command("site", folder, "--no-notebooks", "--wheel", broken) == 1
    assert "is not a valid wheel" in capsys.readouterr().err
    assert (folder / "mine").exists()
    assert run_command("site", folder, "--no-notebooks") == 0
    assert (folder / "mine").exists() and (folder / "worker.js").exists()
    assert set(tmp_path.iterdir()) == {folder, broken}


@pytest.mark.long
def test_an_installed_wheel_builds_the_same_manual(site, tmp_path):
    tools.run_module("hatchling", "build", "--target", "wheel", "--directory", tmp_path, cwd=ROOT)
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        wheel.extractall(tmp_path)  # which comes first on the path of a module that is run there
    tools.run_module("wgpu_tensor", "site", "built", cwd=tmp_path)
    assert manifest_of(tmp_path / "built" / "manual") == manifest_of(site / "manual")


def test_a_folder_of_other_files_is_left_alone(tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    assert run_command("site", tmp_path) == 1
    assert "not a site built earlier" in capsys.readouterr().err
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_the_cache_keeps_the_folders_that_were_used_last(tmp_path, monkeypatch):
    monkeypatch.setenv("WGPU_TENSOR_CACHE", str(tmp_path))
    filled, other = [], tools.cached_folder("other", 0, lambda folder: None)
    for key in range(1, 20):
        os.utime(tools.cached_folder("wheel", key, filled.append), (key, key))
        tools.cached_folder("wheel", "in every build", filled.append)
    assert len(filled) == 20 and other.is_dir()
    assert len(list(other.parent.iterdir())) == tools._FOLDERS_KEPT + 1


def test_serve_names_what_is_wrong(site, tmp_path, capsys):
    assert run_command("serve", tmp_path) == 1
    assert "wgpu-tensor site" in capsys.readouterr().err
    assert run_command("serve", site, "--model", tmp_path / "missing") == 1
    assert "model folder" in capsys.readouterr().err
    with serving(site) as server:
        assert run_command("serve", site, "--port", server.server_port) == 1
    assert "--port" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("path", "kind"),
    [("/pyodide/pyodide.mjs", "text/javascript"), ("/pyodide/pyodide.asm.wasm", "application/wasm")],
)
def test_types_that_browsers_insist_on(site, path, kind):
    with serving(site) as server:
        assert server.server_address[0] == "127.0.0.1"
        assert get(server, path)[1].get_content_type() == kind


def test_only_files_of_the_named_folders_are_served(site, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "config.json").write_text("{}")
    (tmp_path / "outside").write_text("private")
    with serving(site, {"model": tmp_path / "model"}) as server:
        assert get(server, "/model/config.json?x=1")[::2] == (200, b"{}")
        for path in ("/model/../outside", "/model/%2e%2e/outside", "/model/", "/model/%00"):
            assert get(server, path)[0] == 404
        assert get(server, "/model/config.json", Host="other.test")[0] == 403


def test_an_older_file_at_the_same_address_is_a_new_version(tmp_path):
    (tmp_path / "weights").write_text("new")
    with serving(tmp_path) as server:
        _, headers, _ = get(server, "/weights")
        known = {"If-None-Match": headers["ETag"], "If-Modified-Since": headers["Last-Modified"]}
        assert get(server, "/weights", **known)[0] == 304
        (tmp_path / "weights").write_text("old")
        os.utime(tmp_path / "weights", (1e9, 1e9))
        assert get(server, "/weights", **known)[::2] == (200, b"old")
