"""Installed copies, each in an environment of its own, work away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib

import pytest
from support.paths import ROOT
from support.tiny_models import reference_reply, save_model

# The first and last Python that we support, and the oldest supported NumPy that has wheels for each.
OLDEST_NUMPY = {"3.11": "2.0.0", "3.14": "2.3.2"}
TRAINING = """
import sys
import numpy as np
import wgpu_tensor as torch

assert torch.__file__.startswith(sys.prefix)
inputs = np.random.default_rng(0).normal(size=(64, 8)).astype(np.float32)
x = torch.tensor(inputs)
weight = torch.ones(8, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0.1)

@torch.compile
def step():
    optimizer.zero_grad()
    (x @ weight).sin().mean().backward()
    optimizer.step()

expected = np.ones(8)
for _ in range(4):
    step()
    expected -= 0.1 * np.cos(inputs @ expected) @ inputs / len(inputs)
torch.save(weight.detach(), "weight.pt")
np.testing.assert_allclose(torch.load("weight.pt").numpy(), expected, rtol=1e-5)
assert weight.device.type == "webgpu" and torch.webgpu.stats()["dispatches"] >= 4
print(sys.version.split()[0], np.__version__)
"""


def run(*command, cwd=None):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def pip(scripts, *arguments):
    run(sys.executable, "-m", "pip", "--python", shutil.which("python", path=scripts), *arguments)


def new_environment(folder, python=sys.executable):
    """The folder of an empty environment's commands. It gets only what the package declares."""
    run(python, "-m", "venv", "--without-pip", folder)
    return sysconfig.get_path("scripts", "venv", {"base": str(folder)})


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    return new_environment(tmp_path_factory.mktemp("environment"))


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


def assert_generates(command, folder):
    model = save_model(folder / "model")
    options = "--model", "model", "--prompt", "Hi", "--max-new-tokens", "8", "--json"
    result = json.loads(run(command, "generate", *options, cwd=folder))
    assert (result["tokens"], result["text"]) == reference_reply(model, "Hi", 8)
    assert result["device"].startswith("webgpu")


@pytest.mark.parametrize("source", [built_wheel, git_repository])
def test_an_installed_copy_generates(source, scripts, tmp_path):
    pip(scripts, "uninstall", "--yes", "wgpu-tensor")
    # In two steps, because an older pip cannot parse `name[extra] @ git+file:///...`.
    pip(scripts, "install", "--no-compile", source(tmp_path / "source"))
    pip(scripts, "install", "--no-compile", "wgpu-tensor[generate]")
    assert_generates(shutil.which("wgpu-tensor", path=scripts), tmp_path)


@pytest.mark.long
def test_the_run_script_sets_a_clone_up_and_generates(tmp_path):
    git_repository(tmp_path / "source")
    run("git", "clone", tmp_path / "source", tmp_path / "a clone")
    assert_generates(tmp_path / "a clone" / "scripts" / "run", tmp_path)


def test_the_oldest_and_newest_versions_tested_are_those_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    listed = [each.split()[-1] for each in project["classifiers"] if "Python :: 3." in each]
    assert list(OLDEST_NUMPY) == [listed[0], listed[-1]]
    assert project["requires-python"] == f">={listed[0]}"
    assert f"numpy>={OLDEST_NUMPY[listed[0]].removesuffix('.0')}" in project["dependencies"]


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    return {"wheel": built_wheel(folder), "sdist": next(folder.glob("*.tar.gz")).as_uri()}


@pytest.fixture(scope="module", params=list(OLDEST_NUMPY))
def interpreter(request, tmp_path_factory):
    """A version of Python and its program: the one on PATH, or else conda-forge's."""
    version, name = request.param, f"python{request.param}"
    # pyenv keeps a program of this name also for a version that is not switched on.
    if shutil.which(name) and subprocess.run([name, "--version"], capture_output=True).returncode == 0:
        return version, name
    installer = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
    assert installer, f"This test needs {name} on PATH, or micromamba, mamba or conda to fetch it."
    prefix = tmp_path_factory.mktemp("python") / version
    source = "--override-channels", "--channel", "conda-forge"
    run(installer, "create", "--yes", "--prefix", prefix, *source, f"python={version}")
    return version, prefix / "bin" / name


@pytest.mark.long
@pytest.mark.parametrize("numpy", ["oldest", "newest"])
@pytest.mark.parametrize("package", ["wheel", "sdist"])
def test_a_package_works_on_each_python_and_numpy(package, numpy, interpreter, packages, tmp_path):
    version, python = interpreter
    scripts = new_environment(tmp_path / "environment", python)
    pinned = [f"numpy=={OLDEST_NUMPY[version]}"] if numpy == "oldest" else []
    pip(scripts, "install", "--no-compile", "--only-binary", "numpy", packages[package], *pinned)

    versions = run(shutil.which("python", path=scripts), "-W", "error", "-c", TRAINING, cwd=tmp_path)
    print(f"Python and NumPy: {versions}")
    assert versions.startswith(f"{version}.")
    assert versions.split()[1] == OLDEST_NUMPY[version] or numpy == "newest"

    command = shutil.which("wgpu-tensor", path=scripts)
    assert "webgpu:0" in run(command, "devices", cwd=tmp_path)
    # Every packaged shader, against this NumPy's answers. A case that fails makes the command fail.
    run(command, "conformance", "--report", "report.json", cwd=tmp_path)
    report = json.loads((tmp_path / "report.json").read_text(encoding="utf-8"))
    assert report["suite"] == "quick" and report["cases"] > 0 and not report["failures"]
