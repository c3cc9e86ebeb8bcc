"""The conformance page, in the browser that WGPU_TENSOR_BROWSER names.

With WGPU_TENSOR_REPORT=FILE, the `long` test also keeps the page's report.
"""

import json
import os
from pathlib import Path

import pytest

RUN_AND_DOWNLOAD = """
    await until(() => !find("#run").disabled);
    find("#run").click();
    await until(() => !find("#run").disabled);
    return text("#failure") || (await fetch(find("#save").href)).text();
"""


def test_offers_a_report(pyodide):
    cases = "case=exp.hard.float32&case=gather.out-of-range"
    report = json.loads(pyodide.drive_page(f"conformance.html?{cases}", RUN_AND_DOWNLOAD))
    assert (report["cases"], report["failures"], report["adapter"]["backend"]) == (2, [], "WebGPU")
    assert 0 < report["ops"]["exp"]["worst_ulp"] <= 16


@pytest.mark.long
def test_outlives_cases_that_take_too_long(pyodide):
    page = "conformance.html?case=sum.million.float32&timeout=0.001"
    report = json.loads(pyodide.drive_page(page, RUN_AND_DOWNLOAD))
    assert [each["status"] for each in report["failures"]] == ["hung", "hung"]


@pytest.mark.long
def test_the_quick_suite_passes(pyodide):
    text = pyodide.drive_page("conformance.html", RUN_AND_DOWNLOAD, timeout=1800)
    if "WGPU_TENSOR_REPORT" in os.environ:
        Path(os.environ["WGPU_TENSOR_REPORT"]).write_text(text, encoding="utf-8")
    assert json.loads(text)["failures"] == []
