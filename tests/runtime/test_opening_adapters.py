"""An adapter that does not open, or that computes wrongly, is passed over or refused."""

import warnings
from dataclasses import replace

import pytest
import wgpu

import wgpu_tensor as torch
from wgpu_tensor._executors import registry
from wgpu_tensor._executors.webgpu.kernels import variants
from wgpu_tensor._runtime import adapters
from wgpu_tensor._runtime.native import backend as native
from wgpu_tensor._runtime.shader_errors import shader_error


@pytest.fixture
def machine(gpu, monkeypatch, tmp_path):
    """Starts afresh, with an adapter for each function. A function makes a backend from the real one."""
    real = gpu.gpu.adapter

    def start(*changes):
        found = [
            replace(real, name=f"Card {number}", open=lambda limits, change=change: change(real.open(limits)))
            for number, change in enumerate(changes)
        ]
        monkeypatch.setattr(adapters, "all_adapters", lambda: found)
        monkeypatch.setattr(adapters, "_passed_over", set())
        for name, value in {"_opened": {}, "_default": None, "_current": None}.items():
            monkeypatch.setattr(registry, name, value)

    monkeypatch.delenv("WGPU_TENSOR_DEVICE", raising=False)
    monkeypatch.setenv("WGPU_TENSOR_SELF_TEST", "1")
    monkeypatch.setenv("WGPU_TENSOR_CACHE", str(tmp_path))
    return start


def sound(backend):
    return backend


def unopenable(backend):
    class Adapter:
        def __getattr__(self, name):
            return getattr(backend._device.adapter, name)

        def request_device_sync(self, **_):
            raise wgpu.GPUInternalError("the driver\n  says no")

    return native._open(Adapter(), adapters.Limits())


def rewriting(old, new):
    """A compiler with a fault."""

    def change(backend):
        create = backend.create_pipeline
        backend.create_pipeline = lambda source, *rest: create(source.replace(old, new), *rest)
        return backend

    return change


DROPS_NAN = rewriting(
    "fn isnan_f32(x: f32) -> bool {", "fn isnan_f32(x: f32) -> bool { if true { return false; }"
)


@pytest.mark.parametrize(
    ("fault", "reason"), [(unopenable, "the driver says no"), (DROPS_NAN, "NaN and inf")]
)
def test_the_next_adapter_is_used_after_one_warning(fault, reason, machine):
    machine(fault, sound)
    with pytest.warns(RuntimeWarning, match=f"{reason}.*New tensors use Card 1") as caught:
        assert (torch.ones(1) + torch.ones(1, device="cuda")).device == torch.device("webgpu:1")
    assert [each.filename for each in caught] == [__file__]


def test_with_none_left_the_cpu_serves_and_says_so(machine):
    machine(unopenable, unopenable)
    with pytest.warns(RuntimeWarning, match="says no.*says no.*NumPy on the CPU") as caught:
        assert torch.ones(1).is_cpu
    assert len(caught) == 1 and not torch.cuda.is_available()


def test_an_adapter_that_was_named_is_never_replaced(machine, monkeypatch):
    machine(unopenable, sound)
    monkeypatch.setenv("WGPU_TENSOR_DEVICE", "card 0")
    for device in (None, "webgpu:0"):
        with pytest.raises(RuntimeError, match="could not be opened: the driver says no"):
            torch.ones(1, device=device)


def test_safe_kernels_are_chosen_if_they_pass(machine, monkeypatch):
    machine(sound)
    usual = variants.tuning_for(adapters.all_adapters()[0])

    def fails_as_usual(device):
        return ["masks"] if registry.executor_for(device).tuning.threads == usual.threads else []

    usual = replace(usual, threads=32, rolled=True)
    monkeypatch.setattr("wgpu_tensor._executors.webgpu.executor.tuning_for", lambda adapter: usual)
    monkeypatch.setattr(registry, "self_test", fails_as_usual)
    with pytest.warns(RuntimeWarning, match="fails the self-test for masks.*variant 'gpu'"):
        assert registry.executor_for(None).tuning.threads == variants.GPU.threads
    assert registry.executor_for(None).tuning.rolled  # which FXC needs, whatever the variant


def test_a_driver_is_tested_once_and_apart_from_the_program(machine, monkeypatch):
    runs, real = [], registry.self_test
    monkeypatch.setattr(registry, "self_test", lambda device: runs.append(device) or real(device))
    for _ in range(2):
        machine(sound)
        with warnings.catch_warnings(action="error"), torch.autocast("cuda"), torch.device("meta"):
            assert not any(torch.webgpu.stats().values())
        assert torch.webgpu.max_memory_allocated() == torch.webgpu.max_memory_reserved() == 0
    assert len(runs) == 1


def test_a_long_complaint_of_a_compiler_is_cut(monkeypatch, tmp_path):
    monkeypatch.setenv("WGPU_TENSOR_CACHE", str(tmp_path))
    lines = str(shader_error("error X3003\n" + "x" * 9000 + "\nmore" * 500, "// é")).splitlines()
    assert lines[0] == "error X3003" and len(lines) < 25 and max(map(len, lines)) < 400
    (saved,) = tmp_path.rglob("*.wgsl")
    assert lines[-1].endswith(str(saved)) and saved.read_text(encoding="utf-8") == "// é"
