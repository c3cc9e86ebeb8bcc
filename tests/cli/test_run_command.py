"""`wgpu-tensor run`, in processes where PyTorch cannot be imported."""

import json
import textwrap

import numpy as np
import pytest
import torch
from support.processes import PYTHON, ROOT, RUN, SCRIPTS, mpiexec, start

from wgpu_tensor._cli import main
from wgpu_tensor._support.torch_alias import _PYTORCH_VERSION, _Version

NEXT_TOKENS = [8, 11, 14, 1]


@pytest.fixture
def script(tmp_path):
    def write(text, name="script.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(text))
        return tmp_path / name

    return write


@pytest.fixture
def corpus(tmp_path):
    (np.arange(500) * 3 % 16).astype(np.uint16).tofile(tmp_path / "train.bin")
    return tmp_path


def report(command, folder, **environment):
    return json.loads(start(command, folder, **environment).stdout)


@pytest.mark.parametrize("on_gpu", [False, pytest.param(True, marks=pytest.mark.long)])
def test_a_gpt_trains_and_resumes(on_gpu, corpus):
    first = report([*RUN, SCRIPTS / "char_gpt.py"], corpus, WGPU_TENSOR_DEVICE="" if on_gpu else "cpu")
    assert first["is_cuda"] == first["fused"] == on_gpu
    assert first["losses"][0] > 2 and first["losses"][-1] < 0.2
    assert first["sample"] == NEXT_TOKENS
    assert torch.load(corpus / "checkpoint.pt")["model"]["_orig_mod.head.weight"].shape == (16, 16)
    resumed = report([*RUN, SCRIPTS / "char_gpt.py", "--resume", "--steps", 1], corpus)
    assert resumed["losses"][0] < 0.2


@pytest.mark.long
def test_the_same_gpt_finds_its_rank_under_mpiexec(corpus):
    command = [*RUN, SCRIPTS / "char_gpt.py"]
    found = report(mpiexec(command, command), corpus)
    assert found["distributed"] and found["losses"][-1] < 0.2
    assert found["sample"] == NEXT_TOKENS


@pytest.mark.parametrize("adapter", ["cpu", pytest.param("", marks=pytest.mark.long)], ids=["cpu", "gpu"])
def test_a_classifier_with_einops_layers_trains(adapter, tmp_path):
    found = report([*RUN, SCRIPTS / "bar_classifier.py"], tmp_path, WGPU_TENSOR_DEVICE=adapter)
    assert found["correct"] == 64
    assert found["slope"] == [[0.25, 0.25], [0.25, 0.25]]
    assert "module.6.weight" in found["keys"]


def test_every_form_of_import_gives_our_own_modules(script):
    path = script("""
        import importlib, importlib.util, multiprocessing, pkgutil, sys
        import torch.nn.functional as F
        import wgpu_tensor
        from torch import optim
        from torch.utils.data import *

        def child(tensor):
            import torch.nn
            return torch.__name__, tensor + 1

        if __name__ == "__main__":
            assert F is wgpu_tensor.nn.functional and optim is wgpu_tensor.optim
            assert DataLoader is wgpu_tensor.utils.data.DataLoader
            assert __import__("torch.nn.init") is wgpu_tensor
            for name in [name for name in sys.modules if name.startswith("wgpu_tensor.")]:
                alias = importlib.import_module(name.replace("wgpu_tensor", "torch", 1))
                assert alias is sys.modules[name] and alias.__name__ == alias.__spec__.name == name
            assert importlib.util.find_spec("torch") and importlib.util.find_spec("torch.fx") is None
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                name, tensor = pool.apply(child, [wgpu_tensor.ones(2)])
            print(name, tensor.tolist())
    """)
    assert start([*RUN, path]).stdout == "wgpu_tensor [2.0, 2.0]\n"


def test_an_installed_pytorch_is_passed_over_and_a_missing_module_is_named(script):
    path = script("import torch\nprint(torch.__name__, torch.cuda.is_available())\nimport torch.fx.passes")
    result = start([*RUN, path], status=1, PYTHONPATH=str(ROOT), WGPU_TENSOR_DEVICE="")
    assert result.stdout == "wgpu_tensor True\n"
    assert "ModuleNotFoundError: No module named 'torch.fx'" in result.stderr
    assert "torch is wgpu_tensor, which does not implement torch.fx" in result.stderr
    assert "use `wgpu-tensor run --pytorch`" in result.stderr


@pytest.mark.parametrize(
    ("line", "is_about_torch"),
    [("torch._C", True), ("from torch import fx", True), ("import absent", False), ("sys.absent", False)],
)
def test_a_library_that_needs_real_pytorch_is_told_the_way(line, is_about_torch, script):
    path = script(f"import sys, torch\ntry: {line}\nexcept Exception as error: raise OSError from error")
    assert ("run --pytorch" in start([*RUN, path], status=1).stderr) == is_about_torch


LIKE_PYTHON = {
    "surroundings": """
        import atexit, pickle, sys
        import sibling

        class Note:
            size: int

        print(__name__, __file__, __spec__, __package__, __doc__, sys.argv, sys.path[0], sibling.NAME)
        print(Note.__annotations__, type(__builtins__))
        atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Note())))))
        sys.exit(7)
    """,
    "exception": """
        def fail():
            raise ValueError("a message") from OSError("its cause")

        fail()
    """,
    "syntax": "x = (1,\n",
}


@pytest.mark.parametrize("text", LIKE_PYTHON.values(), ids=LIKE_PYTHON)
def test_a_script_behaves_as_under_python(text, script, tmp_path):
    script(text, "my folder/script.py")
    script("NAME = 'beside it'", "my folder/sibling.py")
    words = ["my folder/script.py", "--", "-h", "two words", "$HOME", "--help"]
    ours, pythons = (start([*command, *words], tmp_path, status=None) for command in (RUN, PYTHON))
    assert pythons.returncode
    assert (ours.returncode, ours.stdout, ours.stderr) == (pythons.returncode, pythons.stdout, pythons.stderr)


def test_a_script_as_windows_saves_it(tmp_path):
    (tmp_path / "script.py").write_bytes(
        "import torch\r\nprint(len('é'), torch.pi > 3)\r\n".encode("utf-8-sig")
    )
    assert start([*RUN, tmp_path / "script.py"]).stdout == "1 True\n"


@pytest.mark.parametrize(("words", "message"), [([], "name the script"), (["absent.py"], "open absent.py")])
def test_there_must_be_a_script(words, message, capsys):
    with pytest.raises(SystemExit) as stop:
        main(["run", *words])
    assert stop.value.code == 2 and message in capsys.readouterr().err


@pytest.mark.parametrize("other", ["2.8", "2", "1.13.1", "2.14.0a0", "10.0", (2, 8), (2, 13, 1), (3,)])
def test_the_version_compares_as_pytorchs_does(other):
    ours, theirs = _Version(_PYTORCH_VERSION), torch.__version__
    assert ours.partition("+")[0] == theirs.partition("+")[0]
    assert (ours < other, ours <= other, ours > other, ours >= other) == (
        theirs < other,
        theirs <= other,
        theirs > other,
        theirs >= other,
    )
