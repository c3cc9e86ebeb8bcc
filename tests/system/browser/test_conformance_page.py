"""The conformance page. The tests that take `pyodide` use the browser that WGPU_TENSOR_BROWSER names.

With WGPU_TENSOR_REPORT=FILE, the test of the quick suite also keeps the page's report.
"""

import json
import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect
from system.browser.visiting import check_layouts, download, lose_device, open_page

from wgpu_tensor._benchmark.suite import NAMES
from wgpu_tensor._cli import main

RUN_AND_DOWNLOAD = """
    await until(() => !find("#run").disabled);
    find("#run").click();
    await until(() => !find("#run").disabled);
    return text("#failure") || (await fetch(find("#save").href)).text();
"""


def run_and_download(page):
    page.click("#run")
    expect(page.locator("#run")).to_be_enabled()
    assert page.text_content("#failure") == ""
    return json.loads(download(page, "#save"))


def test_one_visit_gives_a_report_of_both_even_without_jspi(page, site_url, tmp_path, capsys):
    options = "case=exp.hard.float32&case=gather.out-of-range&workload=row-sum&seconds=0.1"
    report = run_and_download(open_page(page, f"{site_url}conformance.html?{options}", without="jspi"))
    assert (report["cases"], report["failures"], report["adapter"]["backend"]) == (2, [], "WebGPU")
    assert 0 < report["ops"]["exp"]["worst_ulp"] <= 16
    assert f"exp{report['ops']['exp']['worst_ulp']} of 16" in page.text_content("#errors")
    assert re.match(r"Only 2 of [\d,]+ cases", page.inner_text("#subset"))
    rows = report["benchmark"]["rows"]
    assert [row["name"] for row in rows if row["wgpu_tensor"]["rate"]] == ["multiply-add", "copy", "row-sum"]
    assert page.locator("#speed tbody tr").count() == 3 and page.is_visible("#software")
    check_layouts(page, "conformance")
    (file := tmp_path / "report.json").write_text(json.dumps(report))
    assert main(["benchmark", "--show", str(file)]) == main(["conformance", "--compare", str(file)]) == 0
    assert re.search(r"(?s)row-sum .* GB/s.*Chromium", capsys.readouterr().out)


@pytest.mark.long
def test_a_lost_device_or_a_stop_in_the_benchmark_keeps_the_rest_of_the_report(page, site_url):
    open_page(page, f"{site_url}conformance.html?case=exp.hard.float32&workload=row-sum&seconds=20")
    for ending in (lambda: lose_device(page)), (lambda: page.click("#stop")):
        page.click("#run")
        expect(page.locator("#summary")).to_contain_text("Measuring speed")
        ending()
        expect(page.locator("#run")).to_be_enabled()
        report = json.loads(download(page, "#save"))
        assert (report["cases"], report["failures"]) == (1, []) and page.is_hidden("#failure")
        if "stopped" not in page.text_content("#summary"):
            assert "lost" in report["benchmark"]["rows"][-1]["wgpu_tensor"]["error"]
    assert "benchmark" not in report


@pytest.mark.long
def test_the_whole_benchmark_runs(pyodide):
    page = "conformance.html?case=exp.hard.float32&workload=&seconds=5"
    rows = json.loads(pyodide.drive_page(page, RUN_AND_DOWNLOAD, timeout=1800))["benchmark"]["rows"]
    assert [row["name"] for row in rows[2:]] == NAMES
    assert [row for row in rows if "error" in row["wgpu_tensor"]] == []


@pytest.mark.long
def test_outlives_cases_that_take_too_long(pyodide):
    page = "conformance.html?case=sum.million.float32&timeout=0.001"
    report = json.loads(pyodide.drive_page(page, RUN_AND_DOWNLOAD))
    assert [each["status"] for each in report["failures"]] == ["hung", "hung"]


@pytest.mark.long
def test_the_quick_suite_passes(pyodide):
    text = pyodide.drive_page(
        "conformance.html", 'find("#measure").click();' + RUN_AND_DOWNLOAD, timeout=1800
    )
    if "WGPU_TENSOR_REPORT" in os.environ:
        Path(os.environ["WGPU_TENSOR_REPORT"]).write_text(text, encoding="utf-8")
    assert json.loads(text)["failures"] == []
