"""The site's scripts and notebooks, run as a desktop user would run them."""

import os
import subprocess
import sys
import zlib
from xml.etree import ElementTree

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from support.paths import ROOT

DEMOS = ROOT / "demos"


@pytest.fixture(autouse=True)
def import_paths(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    monkeypatch.syspath_prepend(DEMOS)


def run_script(name, *arguments):
    command = [sys.executable, DEMOS / name, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def run_notebook(name):
    """What its cells printed, and how many pictures they drew."""
    notebook = nbformat.read(DEMOS / name, as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": DEMOS}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [
        output.text for output in outputs if output.get("name") == "stderr" and "Warning" in output.text
    ] == []
    pictures = sum(kind.startswith("image/") for output in outputs for kind in output.get("data", {}))
    return "".join(output.text for output in outputs if output.get("name") == "stdout"), pictures


def read_png(data):
    width, height = np.frombuffer(data, ">u4", 2, 16)
    rows = np.frombuffer(zlib.decompress(data[data.index(b"IDAT") + 4 : -16]), np.uint8).reshape(height, -1)
    return rows[:, 1:].reshape(height, width, -1)


def test_the_tour():
    printed, pictures = run_notebook("tour.ipynb")
    assert printed == "dispatches: 1\nmatches -sin(x): True\nweights: [2.0, -1.0, 0.5]\n"
    assert pictures == 3


def test_the_kernel_notebook():
    printed, pictures = run_notebook("kernel.ipynb")
    assert printed.count(": True") == 4 and "return x[i] * gain;" in printed
    assert pictures == 2


@pytest.mark.long
def test_the_oscillator_matches_its_exact_solution():
    printed, _ = run_notebook("oscillator.ipynb")
    assert float(printed.removeprefix("largest error:")) < 0.01


def test_the_fluid_script_draws_ink(tmp_path):
    result = run_script("fluid.py", "--steps", 40, "--height", 48, "--output", tmp_path / "ink.png")
    assert result.returncode == 0, result.stderr
    pixels = read_png((tmp_path / "ink.png").read_bytes())
    assert pixels.shape == (48, 96, 4) and 0.005 < (pixels[..., :3] > 100).mean() < 0.3


def test_the_fluid_carries_ink_the_way_it_is_pushed_and_is_not_compressed():
    from fluid import Fluid

    fluid = Fluid(48)
    for _ in range(20):
        fluid.step((0.5, 0.5, 0.02, 0.0))
    ink = fluid.ink.sum(0).numpy()
    rows, columns = (np.indices(ink.shape) + 0.5) / 48
    assert np.average(columns, weights=ink) > 0.6
    assert np.average(rows, weights=ink) == pytest.approx(0.5, abs=0.01)
    # As much water flows back as forth through every upright line.
    u = fluid.velocity()[0].numpy()
    assert np.abs(u.mean(axis=0)).max() < 1e-4 * u.max()


def test_the_classifier_script_learns(tmp_path):
    result = run_script("classifier.py", "--steps", 250, "--output", tmp_path)
    assert result.returncode == 0, result.stderr
    last = result.stdout.splitlines()[-2].split()
    assert last[1] == "250" and float(last[-1].rstrip("%")) > 90
    assert read_png((tmp_path / "boundary.png").read_bytes()).shape == (80, 80, 3)
    assert len(ElementTree.parse(tmp_path / "loss.svg").find("{*}polyline").get("points").split()) == 250


@pytest.mark.parametrize("script", ["fluid.py", "classifier.py"])
def test_a_script_refuses_bad_arguments(script):
    result = run_script(script, "--steps", 0)
    assert result.returncode == 2 and "--steps must be at least 1" in result.stderr


def test_pictures_keep_text_as_text_and_refuse_what_they_cannot_draw():
    from pictures import Chart, Image

    chart = ElementTree.fromstring(Chart({"<a & b>": [1, float("nan"), 0, 10]}, log=True).data)
    assert "<a & b>" in [text.text for text in chart.findall("{*}text")]
    assert len(chart.find("{*}polyline").get("points").split()) == 2
    assert read_png(Image([[[0.0, 1.0, 2.0]]]).data).tolist() == [[[0, 255, 255]]]
    with pytest.raises(ValueError, match=r"not \(2, 2, 2\)"):
        Image(np.zeros((2, 2, 2)))
    with pytest.raises(ValueError, match="'y' has 2 values, but x has 3"):
        Chart({"y": [1, 2]}, x=[1, 2, 3])
    with pytest.raises(ValueError, match="positive value"):
        Chart({"y": [-1]}, log=True)


def test_show_and_plot_take_what_a_pytorch_user_has(monkeypatch):
    import pictures

    import wgpu_tensor as torch

    drawn = []
    monkeypatch.setattr(pictures, "display", drawn.append)

    def heights(*values, **named):
        pictures.plot(*values, **named)
        lines = ElementTree.fromstring(drawn[-1].data).findall("{*}polyline")
        return [[point.split(",")[1] for point in line.get("points").split()] for line in lines]

    x = torch.tensor([0.0, 1.0, 4.0], device="cpu", requires_grad=True)
    (line,) = heights([0, 1, 4])
    for y in x, x.bfloat16(), list(x), [x[0], 1, x[2:]], x[:, None]:
        assert heights(y) == heights(x, y) == heights(name=y) == heights(x, name=y) == [line]
    assert heights(x, x, x) == heights(torch.stack([x, x], 1)) == [line, line]
    with pytest.raises(TypeError, match=r"plot\(x, y\)"):
        pictures.plot(x, x, "r-")
    for shape in (8, 4), (1, 1, 8, 4), (8, 4, 1), (8, 4, 3):
        pictures.show(torch.ones(shape, device="cpu"))
        assert read_png(drawn[-1].data).shape == (320, 160, 3)
    pictures.show(np.ones((3, 2, 8)) * np.array([1, 0, 0])[:, None, None])
    assert read_png(drawn[-1].data).shape == (80, 320, 3) and read_png(drawn[-1].data)[0, 0].tolist() == [
        255,
        0,
        0,
    ]
