"""Gives every shader variant to Chromium's compiler, which refuses some WGSL that the desktop's accepts."""

import pytest
from browser.harness import serving
from browser.shader_variants import collecting, kernel_files, whole_library
from portable.workloads import DTYPES, TUNINGS, WORKLOADS, Maker

import wgpu_tensor as torch

# gemv is chosen only for operands that lie along k, and the sweep has TRIANGULAR in place of CAUSAL.
FIXED_SWITCHES = {("gemv", "A_ALONG_K"), ("gemv", "B_ALONG_K"), ("attention_sweep", "CAUSAL")}

COMPILE = """async (sources) => {
    const device = await (await navigator.gpu.requestAdapter()).requestDevice();
    device.pushErrorScope("validation");
    return Promise.all(sources.map(async (code) => {
        const { messages } = await device.createShaderModule({ code }).getCompilationInfo();
        const lines = code.split("\\n");
        const describe = ({ lineNum, message }) => `${message}\\n    ${lines[lineNum - 1]?.slice(0, 200)}`;
        return messages.filter(({ type }) => type === "error").map(describe).join("\\n");
    }));
}"""


@pytest.fixture(scope="module")
def variants():
    with collecting() as (collector, executor):

        def collect(label, held):
            collector.label = label
            executor.flush()

        for name, tuning in TUNINGS.items():
            executor.configure(tuning)
            for workload in WORKLOADS:
                # The two software tunings differ only in the size of a tile.
                for dtype in workload.dtypes[:1] if name == "lavapipe" else workload.dtypes:
                    collect(f"{workload}, {dtype}, {name}", workload.run(Maker("webgpu", dtype)))
        for dtype in DTYPES:
            source = Maker("webgpu", dtype)(8) * 1
            collect(f"conversions from {dtype}", [source.to(target) for target in DTYPES])
        collect("random", [torch.randn(9, device="webgpu"), torch.randint(9, (9,), device="webgpu")])
    return collector


def test_the_workloads_reach_every_kernel_file_and_both_sides_of_every_switch(variants):
    assert variants.files == kernel_files(), "add a row to tests/portable/workloads.py"
    assert {key for key, seen in variants.switches.items() if len(seen) < 2} == FIXED_SWITCHES


def test_tint_accepts_every_variant(variants, page, tmp_path):
    sources = variants.sources | {whole_library(): "the library"}
    (tmp_path / "index.html").write_text("<!doctype html><title>Shaders</title>")
    with serving(tmp_path) as server:
        page.goto(server.url)
        # The first shows that errors are seen: WGSL forbids an infinite constant.
        control, *errors = page.evaluate(
            COMPILE, ["fn f() -> f32 { return bitcast<f32>(0x7f800000u); }", *sources]
        )
    assert "cannot be represented" in control
    refused = [f"{label}: {error}" for label, error in zip(sources.values(), errors, strict=True) if error]
    assert not refused, f"Tint refused {len(refused)} of {len(sources)}:\n" + "\n".join(refused[:20])
    print(f"Tint accepted {len(sources)} shaders")
