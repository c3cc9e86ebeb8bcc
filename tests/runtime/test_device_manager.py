import json
import os
import subprocess
import sys

import pytest
from support.paths import ROOT

import wgpu_tensor as torch
from wgpu_tensor._runtime import adapters
from wgpu_tensor._runtime.backend import Adapter, Limits


def adapter(name, vendor, backend, kind):
    return Adapter(name, vendor, "", backend, kind, Limits(8 << 30, 4 << 30, 64), frozenset(), open=None)


BEST_FIRST = (
    adapter("GeForce RTX 4090", "NVIDIA", "Vulkan", "discrete"),
    adapter("GeForce RTX 4090", "NVIDIA", "D3D12", "discrete"),
    adapter("UHD Graphics", "Intel", "Vulkan", "integrated"),
    adapter("llvmpipe", "Mesa", "Vulkan", "software"),
    adapter("GeForce RTX 4090", "NVIDIA", "OpenGL", "discrete"),
)


def test_ranking():
    assert adapters.ranked(BEST_FIRST[::-1]) == BEST_FIRST


@pytest.mark.parametrize(
    ("request_", "index"),
    [("", 0), ("2", 2), ("4090", 0), ("intel", 2), ("llvm", 3), ("dx12", 1), ("opengl", 4)],
)
def test_a_request_matches_an_index_a_name_or_a_backend(request_, index):
    assert adapters.match(request_, BEST_FIRST) == index


@pytest.mark.parametrize("request_", ["radeon", "9"])
def test_a_request_that_matches_nothing_lists_the_adapters(request_):
    with pytest.raises(RuntimeError, match="2: UHD Graphics"):
        adapters.match(request_, BEST_FIRST)


def test_limits_are_raised_unless_the_baseline_is_asked_for(monkeypatch):
    monkeypatch.setenv("WGPU_TENSOR_BASELINE", "0")
    assert Limits().binding_bytes < adapters.limits_to_request(BEST_FIRST[0]).binding_bytes < 1 << 31
    monkeypatch.setenv("WGPU_TENSOR_BASELINE", "1")
    assert adapters.limits_to_request(BEST_FIRST[0]) == Limits()


@pytest.mark.parametrize("spelling", ["webgpu", "cuda", "mps"])
def test_other_spellings_of_the_gpu(spelling, gpu):
    x = torch.ones(1, device="cpu").to(spelling)
    assert (x.device, x.is_cuda, x.cpu().is_cuda) == (gpu.device, True, False)
    assert torch.device(spelling, 1) == torch.device("webgpu:1")


def test_the_webgpu_namespace_describes_the_adapter(gpu):
    assert torch.webgpu.is_available()
    assert torch.cuda.is_available()
    assert torch.webgpu.get_device_properties().name == gpu.gpu.adapter.name
    with pytest.raises(RuntimeError, match="webgpu:0 is"):
        torch.ones(1, device=f"webgpu:{torch.webgpu.device_count()}")


def run_python(script, **variables):
    command = [sys.executable, "-W", "always", "-c", script]
    return subprocess.run(
        command, env=os.environ | variables, cwd=ROOT, capture_output=True, text=True, timeout=120
    )


REPORT = """
import json, sys
import wgpu_tensor as torch
totals = [torch.arange(4).sum().item() for _ in range(2)]
loaded = [name for name in ("torch", "wgpu") if name in sys.modules]
print(json.dumps([torch.ones(1).device.type, torch.cuda.is_available(), totals, loaded]))
"""


def report(**variables):
    finished = run_python(REPORT, **variables)
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout), finished.stderr


def test_the_default_device_is_an_adapter():
    assert report(WGPU_TENSOR_DEVICE="")[0] == ["webgpu", True, [6, 6], ["wgpu"]]


def test_asking_for_the_cpu_is_silent_and_never_loads_wgpu():
    assert report(WGPU_TENSOR_DEVICE="cpu") == (["cpu", False, [6, 6], []], "")


def test_an_unknown_name_is_an_error_and_not_a_fallback(gpu):
    finished = run_python(REPORT, WGPU_TENSOR_DEVICE="abacus")
    assert finished.returncode != 0
    assert gpu.gpu.adapter.name in finished.stderr


def test_with_no_driver_numpy_serves_after_one_warning(tmp_path):
    # Only Vulkan can be made to find no driver; elsewhere the search itself is emptied.
    hide = "from wgpu_tensor._runtime.native import backend; backend.find_adapters = lambda **_: []"
    missing = str(tmp_path / "none.json")
    finished = run_python(
        REPORT if sys.platform == "linux" else hide + REPORT,
        WGPU_TENSOR_DEVICE="",
        VK_DRIVER_FILES=missing,
        VK_ICD_FILENAMES=missing,
    )
    assert json.loads(finished.stdout)[:3] == ["cpu", False, [6, 6]]
    assert finished.stderr.count("RuntimeWarning: ") == finished.stderr.count("mesa-vulkan-drivers") == 1


def test_the_baseline_opens_the_device_at_default_limits():
    script = "from wgpu_tensor._executors import registry; print(registry.gpu_executor().gpu.limits)"
    finished = run_python(script, WGPU_TENSOR_DEVICE="", WGPU_TENSOR_BASELINE="1")
    assert finished.stdout.strip() == str(Limits())
