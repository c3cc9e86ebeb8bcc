"""Which kernels an adapter gets, which of them keep their bounds checks, and the audit of the rest."""

from dataclasses import replace

import numpy as np
import pytest

import wgpu_tensor as torch
from wgpu_tensor._conformance.suite import all_cases
from wgpu_tensor._conformance.variants import reconfigured
from wgpu_tensor._executors import registry
from wgpu_tensor._executors.webgpu.executor import GpuExecutor
from wgpu_tensor._executors.webgpu.kernels import shader, variants, wgsl
from wgpu_tensor._executors.webgpu.trial import rounds_halves_exactly
from wgpu_tensor._runtime.adapters import checks_requested
from wgpu_tensor._runtime.backend import FLOAT16, Adapter, Limits
from wgpu_tensor._runtime.gpu import Gpu


def tuning_for(maker, backend, kind):
    return variants.tuning_for(Adapter("", "", "", backend, kind, Limits(), frozenset(), None, maker))


@pytest.mark.parametrize(
    ("adapter", "name"),
    [
        (("amd", "Vulkan", "discrete"), "discrete"),
        (("intel", "D3D12", "integrated"), "dx12"),
        (("nvidia", "WebGPU", "unknown"), "discrete"),
        (("qualcomm", "WebGPU", "unknown"), "mobile"),
    ],
)
def test_defaults_go_by_maker_and_backend(adapter, name, monkeypatch):
    monkeypatch.delenv("WGPU_TENSOR_KERNELS", raising=False)
    assert tuning_for(*adapter) == variants.VARIANTS[name]


def test_a_browser_gets_a_gpus_kernels_unless_its_adapter_is_software(monkeypatch):
    monkeypatch.delenv("WGPU_TENSOR_KERNELS", raising=False)
    assert {tuning_for(maker, "WebGPU", "unknown") for maker in ("apple", "amd", "intel", "")} == {
        variants.GPU
    }
    assert tuning_for("google", "WebGPU", "software") == variants.SWIFTSHADER
    assert tuning_for("", "Vulkan", "software") == variants.LAVAPIPE


def test_the_environment_forces_a_variant_or_is_refused(monkeypatch):
    monkeypatch.setenv("WGPU_TENSOR_KERNELS", "gpu")
    assert tuning_for("", "Vulkan", "software") == variants.VARIANTS["gpu"]
    monkeypatch.setenv("WGPU_TENSOR_KERNELS", "fastest")
    with pytest.raises(ValueError, match="'fastest' is none of: gpu, "):
        tuning_for("", "Vulkan", "software")
    monkeypatch.setenv("WGPU_TENSOR_CHECKS", "1")
    with pytest.raises(ValueError, match="none of: off, on, audit"):
        checks_requested()


def test_the_conformance_suite_runs_every_variant():
    assert set(variants.VARIANTS) <= {case.variant for case in all_cases().values()}


@pytest.fixture
def opened(gpu, monkeypatch):
    """Opens the adapter again under a setting of the checks, and makes that the device "webgpu"."""

    def open_with(checks):
        monkeypatch.setenv("WGPU_TENSOR_CHECKS", checks)
        executor = GpuExecutor(Gpu(gpu.gpu.adapter), 0)
        monkeypatch.setattr(registry, "gpu_executor", lambda index=None: executor)
        return executor

    return open_with


@pytest.mark.parametrize(("checks", "expected"), [("off", [True, False]), ("on", [False, False])])
def test_only_our_own_kernels_are_trusted(checks, expected, opened, monkeypatch):
    backend, trusted = opened(checks).gpu.backend, []
    create = backend.create_pipeline
    monkeypatch.setattr(backend, "create_pipeline", lambda *given: trusted.append(given[2]) or create(*given))
    x = torch.tensor([1.0, 2.0], device="webgpu") + 1
    assert x.tolist() == [2, 3]
    double = torch.webgpu.kernel("fn element(i: u32) -> f32 { return 2.0 * x[i]; }", ["x"])
    assert double(x).tolist() == [4, 6]
    assert trusted == expected


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("min(row, params.m - 1u) * params.a_row_stride", "row * params.a_row_stride"),  # a buffer
        ("DEPTH * (B_WIDTH + PADDING)>", "DEPTH * (B_WIDTH + PADDING) - 2u>"),  # workgroup memory
        ("store_one(i + k, lanes[0])", "store_one(i + k, lanes[k + 1u])"),  # a vector
    ],
)
def test_the_audit_reports_a_stray_index(right, wrong, opened, monkeypatch):
    executor = opened("audit")

    a, b = (torch.ones(shape, device="cpu").to("webgpu") for shape in ((9, 40), (40, 65)))

    def product():
        with reconfigured(executor, variants.GPU):
            return (a @ b).sum().item()

    assert product() == 9 * 40 * 65
    launch = shader.Shader.launch

    def planted(*arguments, **options):
        made = launch(*arguments, **options)
        return replace(made, source=made.source.replace(right, wrong))

    monkeypatch.setattr(shader.Shader, "launch", planted)
    with pytest.raises(AssertionError, match="indexed past an array"):
        product()


def test_native_rounding_is_used_only_if_it_is_exact(opened, monkeypatch):
    executor, read = opened("off"), wgsl.read_shader
    truncating = "fn encode_f16(x: f32) -> u32 { return ((bitcast<u32>(x) >> 13u) - 0x1c000u) & 0x7fffu; }"
    monkeypatch.setattr(
        wgsl, "read_shader", lambda name: truncating if name == "native_halves" else read(name)
    )
    assert not rounds_halves_exactly(executor.gpu, variants.GPU)
    values = np.linspace(1, 2, 999, dtype=np.float32)
    with reconfigured(executor, variants.GPU, features=executor.gpu.limits.features | {FLOAT16}):
        np.testing.assert_array_equal(
            torch.tensor(values, device="webgpu").half().numpy(), values.astype("f2")
        )
    monkeypatch.setattr(wgsl, "read_shader", lambda name: "" if name == "native_halves" else read(name))
    assert rounds_halves_exactly(executor.gpu, variants.GPU)  # the integer code, which stands in here
