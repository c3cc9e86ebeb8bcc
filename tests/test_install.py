"""An installed copy, in an environment of its own, generates text away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from tiny_models import reference_reply, save_model

ROOT = Path(__file__).parents[1]


def run(*command, cwd=None):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def pip(scripts, *arguments):
    run(sys.executable, "-m", "pip", "--python", shutil.which("python", path=scripts), *arguments)


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    """The folder of a new environment's commands. It gets only what the package declares."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder)
    return sysconfig.get_path("scripts", "venv", {"base": str(folder)})


def built_wheel(folder):
    # By way of the source archive, so that a file missing from that shows too.
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT)
    (wheel,) = folder.glob("*.whl")
    return wheel.as_uri()


def git_repository(folder):
    """The working tree as a commit, so that changes are tested before they are committed."""
    run("git", "init", folder)
    git = "git", "-C", ROOT, f"--git-dir={folder / '.git'}", f"--work-tree={ROOT}"
    run(*git, "add", "--all")
    settings = "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"
    run(*git, *settings, "commit", "--message", "Snapshot")
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", [built_wheel, git_repository])
def test_an_installed_copy_generates(source, scripts, tmp_path):
    pip(scripts, "uninstall", "--yes", "wgpu-tensor")
    # In two steps, because an older pip cannot parse `name[extra] @ git+file:///...`.
    pip(scripts, "install", "--no-compile", source(tmp_path / "source"))
    pip(scripts, "install", "--no-compile", "wgpu-tensor[generate]")
    model = save_model(tmp_path / "model")
    options = "--model", "model", "--prompt", "Hi", "--max-new-tokens", "8", "--json"
    result = json.loads(run(shutil.which("wgpu-tensor", path=scripts), "generate", *options, cwd=tmp_path))
    assert (result["tokens"], result["text"]) == reference_reply(model, "Hi", 8)
    assert result["device"].startswith("webgpu")
