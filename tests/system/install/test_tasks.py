"""`scripts/run` and `scripts/test`, in a copy whose .venv holds programs that only note their calls."""

import json
import os
import shutil
import sys

import pytest
from support.paths import ROOT
from support.processes import start

pytestmark = pytest.mark.skipif(os.name != "posix", reason="The stand-in programs start with #!")

AWKWARD = ["--", "two words", "", "-k", "é*", "--help"]
PROGRAM = """#!{python} -IS
import json, os, sys
call = [os.path.basename(sys.argv[0]), *sys.argv[1:]]
with open({log!r}, "a") as log:
    print(json.dumps([os.getcwd(), *call]), file=log)
sys.exit(7 if os.environ["FAILING"] in call else 0)
"""


@pytest.fixture
def clone(tmp_path):
    folder = shutil.copytree(ROOT / "scripts", tmp_path.resolve() / "a clone/scripts").parent
    (folder / "pyproject.toml").write_text("new")
    (programs := folder / ".venv/bin").mkdir(parents=True)
    names = "pip python pytest ruff mypy lint-imports wgpu-tensor apt-get sudo"
    for name in [*names.split(), "debootstrap", "micromamba", "unshare"]:
        (programs / name).write_text(PROGRAM.format(python=sys.executable, log=str(folder / "log")))
        (programs / name).chmod(0o755)
    (folder / ".venv/pyproject.test.toml").write_text("new")
    return folder


def calls(clone, script, *arguments, failing="nothing"):
    """The status, and the folder and words of each call."""
    (log := clone / "log").write_text("")
    command = [clone / "scripts" / script, *arguments]
    result = start(command, clone.parent, status=None, PYTHON=sys.executable, FAILING=failing)
    return result.returncode, list(map(json.loads, log.read_text().splitlines()))


def test_run_installs_once_and_passes_on_arguments_folder_and_status(clone):
    command = [str(clone.parent), "wgpu-tensor", *AWKWARD]
    status, (install,) = calls(clone, "run", *AWKWARD, failing="pip")
    assert (status, install[-1]) == (7, f"{clone}[generate]")
    assert calls(clone, "run", *AWKWARD) == (0, [install, command])
    assert calls(clone, "run", *AWKWARD, failing="wgpu-tensor") == (7, [command])
    (clone / "pyproject.toml").write_text("newer")
    assert calls(clone, "run", *AWKWARD) == (0, [install, command])


@pytest.mark.parametrize(
    ("first", "command"),
    [("tests", ["pytest", "tests"]), ("--fuzz", ["python", "-m", "system.fuzz"])],
)
def test_test_passes_on_arguments_and_status(first, command, clone):
    status, made = calls(clone, "test", first, *AWKWARD, failing="two words")
    assert (status, made[-1]) == (7, [str(clone), *command, *AWKWARD])
    assert not any("pip" in call for call in made)


@pytest.mark.parametrize("failing", ["nothing", "mypy", "--durations=10", "conformance"])
def test_the_whole_run_fails_with_any_step(failing, clone):
    status, made = calls(clone, "test", failing=failing)
    assert status == (7 if any(failing in call for call in made) else 0)
    assert sum(call[1] == "pytest" for call in made) == {"mypy": 0, "--durations=10": 1}.get(failing, 3)


def test_the_rest_runs_where_wine_cannot(clone):
    status, made = calls(clone, "test", failing="unshare")
    assert status == 0 and made[-1][1] == "pytest" and not any("scripts/wine.py" in call for call in made)
