"""The README, CONTRIBUTING.md and docs/: examples run, commands parse, and links and paths lead somewhere.

The HTML of docs/browser.md needs a browser, so tests/system/browser/test_pages.py runs that.
"""

import ast
import asyncio
import inspect
import re
import shlex
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import onnx
import pytest
import torch
from support.onnx_models import from_text
from support.oracle import cases
from support.paths import ROOT
from support.processes import PYTHON, mpiexec, start
from support.tiny_models import SMOLLM2, save_model

import wgpu_tensor
from wgpu_tensor import bridge
from wgpu_tensor._cli import _make_parser
from wgpu_tensor._ops.shape import arranging

PAGES = ["README.md", "CONTRIBUTING.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def prose(page):
    return FENCE.sub("", text_of(page))


def blocks(page, language="python"):
    """Each is padded with blank lines, so that a traceback gives the page's own line numbers."""
    text = text_of(page)
    found = [match for match in FENCE.finditer(text) if match[1] == language]
    return ["\n" * text.count("\n", 0, match.start(2)) + match[2] for match in found]


def execute(page, block, names):
    result = eval(compile(block, ROOT / page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
    if inspect.iscoroutine(result):
        asyncio.run(result)


def tiny_language_model(monkeypatch):
    """A folder of the Hub's name is found first. Without JavaScript's modules, Python's serve."""
    return {"model": save_model(Path(SMOLLM2), vocab_size=4096, num_hidden_layers=1), "modules": None}


def tiny_onnx_models(monkeypatch):
    encoder = """encoder (int64[b, n] input_ids, int64[b, n] attention_mask, int64[b, n] token_type_ids)
        => (float[b, n, 2] hidden) { hidden = Gather(table, input_ids) }"""
    classifier = """classifier (float[b, 1, 28, 28] images) => (float[b, 10] logits) {
        rows = Flatten(images)
        logits = MatMul(rows, weight)
    }"""
    onnx.save(from_text(encoder, table=np.ones((8192, 2), np.float32)), "encoder.onnx")
    onnx.save(from_text(classifier, weight=np.zeros((784, 10), np.float32)), "classifier.onnx")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda repository, file: "encoder.onnx")
    return {}


def registered_backend(monkeypatch):
    """A checkout that was not installed has no entry point."""
    if "wgpu_tensor" not in torch.compiler.list_backends():
        torch._dynamo.register_backend(bridge.backend, name="wgpu_tensor")
    return {}


# Each prepares what a page takes for granted, and gives the names that the page leaves to its reader.
STAND_INS = {
    "docs/models.md": tiny_language_model,
    "docs/onnx.md": tiny_onnx_models,
    "docs/finetuning.md": tiny_language_model,
    "docs/running-pytorch-code.md": registered_backend,
}


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page) and page != "CONTRIBUTING.md"])
def test_the_examples_run(page, gpu, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = STAND_INS[page](monkeypatch) if page in STAND_INS else {}
    wgpu_tensor.manual_seed(0)
    submits = wgpu_tensor.webgpu.stats()["submits"]
    for block in blocks(page):
        if "init_process_group" in block:
            assert_two_ranks_agree(block)
        else:
            execute(page, block, names)
        if promise := re.search(r"print\(.*# about ([\d.]+)", block):
            assert float(capsys.readouterr().out.split()[-1]) == pytest.approx(float(promise[1]), rel=0.05)
    assert wgpu_tensor.webgpu.stats()["submits"] > submits


def assert_two_ranks_agree(script):
    command = [*PYTHON, "-c", script]
    printed = start(mpiexec(command, command), WGPU_TENSOR_DEVICE="", PYTHONUNBUFFERED="").stdout
    weights = dict(line.split(" ", 1) for line in printed.splitlines())
    assert weights["0"] == weights["1"]


def assert_quoted(code, folder):
    sources = [path.read_text(encoding="utf-8") for path in (ROOT / "wgpu_tensor" / folder).glob("*.py")]
    assert any(code.strip() in source for source in sources), code


def test_the_op_of_the_walk_through_passes_its_row(device, monkeypatch):
    declaration, binding, row, primitive, kernel = blocks("CONTRIBUTING.md")
    assert_quoted(primitive, "_ops/reduction")
    assert_quoted(kernel.splitlines()[1], "_executors/webgpu/kernels")
    family, methods = vars(arranging) | {"Tensor": wgpu_tensor.Tensor}, {}
    exec(declaration, family)
    exec(binding, {"arranging": SimpleNamespace(**family)}, methods)
    ((name, method),) = methods.items()
    assert not hasattr(wgpu_tensor.Tensor, name), "The op exists now, so the page needs another example."
    monkeypatch.setattr(wgpu_tensor.Tensor, name, method, raising=False)
    table = {"cases": cases}
    exec(row, table)
    (case,) = table["CASES"]
    case.check()


def test_the_commands_parse():
    scripts = "".join(block for page in PAGES for block in blocks(page, "sh"))
    commands = re.findall(
        r"^(?:wgpu-tensor|scripts/run|uv run scripts/tasks.py run) (.*)", scripts, re.MULTILINE
    )
    assert commands
    for command in commands:
        _make_parser().parse_args(shlex.split(command, comments=True))


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def links(page):
    """The file and the anchor of each relative link and image."""
    targets = re.findall(r'(?:\]\(|src=")(?!https?:)([^)"#]*)#?([^)"]*)', prose(page))
    here = ROOT / page
    return [((here.parent / file).resolve() if file else here, anchor) for file, anchor in targets]


@pytest.mark.parametrize("page", [*PAGES, "demos/README.md"])
def test_the_links_and_paths_lead_somewhere(page):
    for file, anchor in links(page):
        assert file.exists(), file
        assert not anchor or anchor in anchors(file), f"{file}#{anchor}"
    folders = r"benchmarks|demos|docs|scripts|shaders|tests|web|wgpu_tensor|_[a-z]+"
    for path in re.findall(rf"(?<=[` ])(?:{folders})/[a-z0-9_/.]*(?=[` \n])", text_of(page)):
        assert (ROOT / path).exists() or (ROOT / "wgpu_tensor" / path).exists(), path


def test_the_readme_links_to_every_page():
    assert {ROOT / page for page in PAGES[1:]} <= {file for file, _ in links("README.md")}
