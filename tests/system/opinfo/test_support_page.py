"""docs/support.md, and the errors that point to it."""

import importlib
import subprocess
import sys

import pytest
from system.opinfo.missing_names import NAMESPACES, missing_from_tensor
from system.opinfo.support_page import PAGE, page_text

import wgpu_tensor
from wgpu_tensor._api.missing import ABSENT_FROM_TENSOR


def test_the_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == page_text(), (
        "Run `python -m system.opinfo.support_page` in tests/."
    )


@pytest.mark.parametrize("path", ["", *(f".{path}" for path in NAMESPACES)])
def test_a_missing_name_points_to_the_page(path):
    with pytest.raises(AttributeError, match=r"no attribute 'frobnicate'.*docs/support\.md"):
        importlib.import_module(f"wgpu_tensor{path}").frobnicate  # noqa: B018


def test_every_missing_method_points_to_the_page():
    assert missing_from_tensor() == ABSENT_FROM_TENSOR
    for name in ABSENT_FROM_TENSOR:
        with pytest.raises(AttributeError, match=rf"no attribute '{name}'.*docs/support\.md"):
            getattr(wgpu_tensor.empty(0, device="cpu"), name)


def test_a_missing_method_can_still_be_used_as_an_attribute():
    tensor = wgpu_tensor.empty(0, device="cpu")
    tensor.name = "weight"
    assert tensor.name == "weight"


def test_onnx_is_imported_on_first_use():
    code = (
        "import sys, wgpu_tensor as t; assert 'wgpu_tensor.onnx' not in sys.modules; t.onnx.InferenceSession"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
