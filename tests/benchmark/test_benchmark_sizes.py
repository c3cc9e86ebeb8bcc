"""The sizes that the benchmark chooses, on imagined adapters whose speeds are given."""

import asyncio
import math
from types import SimpleNamespace

import pytest
from support.wgsl_lint import lint
from system.browser.shader_variants import collecting

import wgpu_tensor as torch
from wgpu_tensor import webgpu
from wgpu_tensor._benchmark import language_model, suite, timing
from wgpu_tensor._benchmark.kernels import KERNELS
from wgpu_tensor._benchmark.probes import COPY, MULTIPLY_ADD
from wgpu_tensor._conformance.variants import reconfigured

MIB = 1 << 20
WORKLOADS = [MULTIPLY_ADD, COPY, *KERNELS]


def simulate(monkeypatch, flops, bandwidth, share, binding_bytes):
    """The problem that each workload ends on, the longest call, and the seconds in all."""
    clock, chosen, calls = SimpleNamespace(now=0.0), {}, []

    async def time_problem(problem, library, deadline):
        (workload,) = (each for each in WORKLOADS if any(problem is step for step in each.ladder))
        rate = (flops if workload.bound == "arithmetic" else bandwidth) * (
            share if workload in KERNELS else 1
        )
        seconds = problem.work / rate + (0 if deadline else 0.002)  # a trial waits after every call
        clock.now = max(clock.now + 5 * seconds, deadline)
        chosen[workload.name] = problem
        calls.append(seconds)
        return timing.Timing(problem.size, problem.work, seconds, 2)

    async def run():
        return [row async for row in suite.run([each.name for each in KERNELS], 60)]

    monkeypatch.setattr(timing, "time_problem", time_problem)
    for module in (timing, suite):
        monkeypatch.setattr(module, "perf_counter", lambda: clock.now)
    monkeypatch.setattr(
        webgpu, "get_device_properties", lambda: SimpleNamespace(max_binding_size=binding_bytes)
    )
    asyncio.run(run())
    return chosen, max(calls), clock.now


@pytest.mark.parametrize("binding_bytes", [128 * MIB, 2047 * MIB])
@pytest.mark.parametrize(
    ("flops", "bandwidth", "share"),
    [(2e10, 4e8, 0.01), (1e12, 5e10, 0.3), (5e13, 2e12, 0.01), (5e13, 2e12, 1)],
)
def test_any_adapter_takes_a_minute_within_its_limits(flops, bandwidth, share, binding_bytes, monkeypatch):
    chosen, longest_call, seconds = simulate(monkeypatch, flops, bandwidth, share, binding_bytes)
    assert 55 < seconds < 65 and longest_call < 0.5
    assert max(problem.largest_bytes for problem in chosen.values()) <= binding_bytes


def test_a_fast_gpu_gets_large_matrices_and_outgrows_its_cache(monkeypatch):
    chosen, *_ = simulate(monkeypatch, 5e13, 2e12, 0.2, 2047 * MIB)
    assert chosen["matmul-f32"].size == chosen["matmul-f16"].size == "4096 x 4096 x 4096"
    assert min(chosen[each.name].work for each in WORKLOADS if each.bound == "memory") >= 512 * MIB


@pytest.mark.parametrize("binding_bytes", [128 * MIB, 1024 * MIB])
@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda each: each.name)
def test_the_largest_sizes_compile_for_a_gpu(workload, binding_bytes):
    """On a backend that runs nothing, since a software driver would take minutes."""
    problem = workload.largest(math.inf, binding_bytes)
    limits = {"binding_bytes": binding_bytes, "buffer_bytes": binding_bytes}
    with collecting() as (collector, executor), reconfigured(executor, **limits):
        tensors = []
        for operand in problem.operands:
            rows = operand.shape[0]
            shape = (rows, operand.size_bytes // rows) if operand.is_packed else operand.shape
            dtype = torch.uint8 if operand.is_packed else getattr(torch, operand.format)
            few = torch.ones(7, *shape[1:], dtype=dtype, device="webgpu")
            tensors.append(few.index_select(0, torch.arange(rows, device="webgpu") % 7))
        executor.flush()
        result = problem.run(torch, *tensors)
        executor.flush()
        assert result.shape[problem.row_dim] == problem.operands[0].shape[0]
    assert not [finding for source in collector.sources for finding in lint(source)]


def test_the_model_has_as_many_weights_as_smollm2():
    assert language_model.RandomCheckpoint(language_model.SMOLLM2_135M).size_bytes == 2 * 134_515_008
