"""Gives the shader variants to our lint, and to Chromium's compiler, which is stricter than the desktop's."""

import itertools
import re

import pytest
from support.wgsl_lint import lint
from system.browser.harness import serving
from system.browser.shader_variants import collecting, kernel_files, whole_library

from wgpu_tensor._conformance.checking import evaluate
from wgpu_tensor._conformance.suite import select
from wgpu_tensor._conformance.variants import planning_as
from wgpu_tensor._runtime.backend import with_directives

# Those of shared files that a kernel decides. A gemv is chosen only for operands that lie along k.
_FORWARD = ["attention_decode", "attention_prefill", "attention_streamed"]
FIXED_SWITCHES = {
    *itertools.product(["gemv"], ["A_ALONG_K", "B_ALONG_K"]),
    *itertools.product(["matmul_small"], ["A_ALONG_K", "RAGGED_K"]),
    *itertools.product(_FORWARD, ["OWNS_KEYS"]),
    *itertools.product([*_FORWARD, "attention_sweep", "attention_sweep_streamed"], ["STREAMED"]),
}

COMPILE = """async (sources) => {
    const adapter = await navigator.gpu.requestAdapter();
    const device = await adapter.requestDevice({ requiredFeatures: ["subgroups"] });
    device.pushErrorScope("validation");
    return Promise.all(sources.map(async (code) => {
        const { messages } = await device.createShaderModule({ code }).getCompilationInfo();
        const lines = code.split("\\n");
        const describe = ({ lineNum, message }) => `${message}\\n    ${lines[lineNum - 1]?.slice(0, 200)}`;
        return messages.filter(({ type }) => type === "error").map(describe).join("\\n");
    }));
}"""


def collect(cases):
    with collecting() as (collector, executor):
        for case in cases:
            collector.label = case.name
            with planning_as(executor, case.variant):
                collector.held = evaluate(case, "webgpu")
    return collector


@pytest.fixture(scope="module")
def quick():
    return collect(select())


@pytest.fixture(scope="module")
def sources(quick):
    """Those of the quick suite, and of every dtype in the kernels that only real GPUs choose."""
    others = collect(case for case in select(full=True) if case.variant == "gpu" and not case.is_quick)
    return others.sources | quick.sources | {whole_library(): "the library"}


def test_the_quick_suite_reaches_every_kernel_file_and_both_sides_of_every_switch(quick):
    assert quick.files == kernel_files(), "add a row to wgpu_tensor/_conformance/kernel_cases.py"
    assert {key for key, seen in quick.switches.items() if len(seen) < 2} == FIXED_SWITCHES


def test_the_quick_suite_reaches_every_function_of_the_library(quick):
    def functions(text):
        return set(re.findall(r"^fn (\w+)", text, re.MULTILINE))

    assert functions(whole_library()) - functions("\n".join(quick.sources)) == set()


def test_no_shader_has_a_known_trap(sources):
    assert {trap: label for source, label in sources.items() for trap in lint(source)} == {}


def test_tint_accepts_every_variant(sources, page, tmp_path):
    (tmp_path / "index.html").write_text("<!doctype html><title>Shaders</title>")
    with serving(tmp_path) as server:
        page.goto(server.url)
        # The first shows that errors are seen: WGSL forbids an infinite constant.
        control, *errors = page.evaluate(
            COMPILE, ["fn f() -> f32 { return bitcast<f32>(0x7f800000u); }", *map(with_directives, sources)]
        )
    assert "cannot be represented" in control
    refused = [f"{label}: {error}" for label, error in zip(sources.values(), errors, strict=True) if error]
    assert not refused, f"Tint refused {len(refused)} of {len(sources)}:\n" + "\n".join(refused[:20])
    print(f"Tint accepted {len(sources)} shaders")
