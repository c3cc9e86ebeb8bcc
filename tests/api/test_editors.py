"""An editor, which reads the source and runs nothing, shows each op's own parameters."""

import inspect
import runpy

import jedi
import pytest
from support.paths import ROOT

import wgpu_tensor as torch

PRELUDE = "import wgpu_tensor as torch\nimport wgpu_tensor.nn.functional as F\nx: torch.Tensor\n"


def test_the_lists_of_exports_are_up_to_date():
    for file, text in runpy.run_path(ROOT / "scripts" / "export_lists.py")["renewed"]().items():
        assert file.read_text(encoding="utf-8") == text, "Run scripts/test --renew."


@pytest.mark.parametrize(
    ("callee", "name"),
    [
        ("x.add_", "add"),
        ("x.squeeze_", "squeeze"),
        ("x.mul", "mul"),
        ("x.half", "half"),
        ("torch.sin", "sin"),
        ("torch.eq", "eq"),
        ("torch.linalg.solve", "solve"),
        ("torch.special.hermite_polynomial_h", "hermite_polynomial_h"),
        ("F.conv2d", "conv2d"),
        ("F.max_pool2d", "max_pool2d"),
        ("F.mse_loss", "mse_loss"),
    ],
)
def test_an_editor_shows_the_parameters_and_the_docstring(callee, name):
    (shown,) = jedi.Script(f"{PRELUDE}{callee}(", project=jedi.Project(ROOT)).get_signatures()
    real = eval(callee, {"torch": torch, "F": torch.nn.functional, "x": torch.empty(0, device="cpu")})
    assert [each.name for each in shown.params] == list(inspect.signature(real).parameters)
    assert shown.name == name and shown.docstring(raw=True)
