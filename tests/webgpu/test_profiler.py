"""The profiler, and the switch that prints plans."""

import json

import pytest
from support.oracle import Counted, noise, resident

import wgpu_tensor as torch
from wgpu_tensor._conformance.variants import reconfigured
from wgpu_tensor._runtime.adapters import baseline_requested
from wgpu_tensor.profiler import ProfilerActivity, profile, record_function

needs_timestamps = pytest.mark.skipif(baseline_requested(), reason="the baseline hides timestamp queries")


@needs_timestamps
def test_reports_each_kernel_of_the_block(gpu, tmp_path):
    a, b = resident(noise(torch, 64, 32)), resident(noise(torch, 32, 16))
    earlier = a.exp()
    with (
        Counted() as counted,
        profile(activities=[ProfilerActivity.CUDA]) as profiler,
        record_function('"step"'),
    ):
        results = [(a @ b).relu(), a.sum(), a.sum()]
    product, *sums = profiler.events()
    assert counted.dispatches == 3 and earlier.shape == (64, 32)
    assert (product.name.split("+")[0], product.shape, product.flops) == ("mm", (64, 16), 2 * 64 * 32 * 16)
    assert product.bytes == 4 * (64 * 32 + 32 * 16 + 64 * 16)
    assert product.gigaflops == pytest.approx(product.flops / product.device_time_total / 1000)
    assert product.start >= 0 and product.start + product.device_time_total <= sums[0].start
    assert results[1].item() == pytest.approx(a.numpy().sum(), rel=1e-4)

    _, total = profiler.key_averages()
    assert (total.name, total.count, total.bytes) == ("sum", 2, 2 * 4 * (64 * 32 + 1))
    header, first, last = profiler.key_averages().table(sort_by="count", row_limit=1).splitlines()
    assert header.split()[-2:] == ["GB/s", "GFLOP/s"] and first.startswith("sum ") and last.split()[1] == "3"

    profiler.export_chrome_trace(tmp_path / "trace.json")
    spans = [
        each for each in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if "dur" in each
    ]
    assert [each["name"] for each in spans] == ['"step"', product.name, "sum", "sum"]


@needs_timestamps
def test_sees_replays_and_survives_an_error(gpu):
    step, x = torch.compile(lambda x: x.sin()), resident(noise(torch, 8))
    with pytest.raises(KeyError), profile() as profiler:
        results = [step(x) for _ in range(5)]
        raise KeyError
    assert [each.name for each in profiler.events()] == ["sin"] * len(results)
    with profile() as empty:
        with pytest.raises(RuntimeError, match="being profiled already"):
            profile().start()
        with pytest.raises(RuntimeError, match="only after its block"):
            empty.events()
    assert "total" in empty.key_averages().table()


def test_names_what_is_missing(gpu):
    with (
        reconfigured(gpu, features=frozenset()),
        pytest.raises(RuntimeError, match="needs timestamp queries"),
    ):
        profile().start()


def test_prints_a_plan_and_its_shaders(gpu, monkeypatch, capsys):
    x = resident(noise(torch, 3, 5))
    monkeypatch.setenv("WGPU_TENSOR_PRINT_PLANS", "1")
    with reconfigured(gpu):
        x.tanh().sum(1).tolist()
    printed = capsys.readouterr().err
    assert "b1 = sum+tanh(b0)  shape [3, 1]" in printed and "fn tanh_f32(" in printed
