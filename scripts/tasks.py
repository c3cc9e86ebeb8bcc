# /// script
# requires-python = ">=3.11,<3.15"
# ///
"""The project's two commands, on every system: `uv run scripts/tasks.py run|test [ARGUMENT ...]`.

Any Python serves in place of `uv run`, since only the standard library is used. CONTRIBUTING.md lists the
arguments of `test`; those of `run` are `wgpu-tensor`'s.
"""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from environment import (
    ROOT,
    check,
    exit_as,
    hand_over,
    have,
    in_venv,
    install_debian_packages,
    install_debootstrap,
    install_python_packages,
    say,
    step,
    succeeds,
    wine_lacks,
)

_IS_LINUX = sys.platform == "linux"
_HAS_ADAPTER = "import sys, wgpu_tensor; sys.exit(not wgpu_tensor.webgpu.is_available())"
_PYTEST = in_venv("pytest", "--quiet", "--numprocesses=2", "--dist=loadfile", "-m", "not long")
_SWIFTSHADER = "/usr/lib/chromium/vk_swiftshader_icd.json"
# What leans hardest on limits and on a driver's own arithmetic.
_BASELINE_TESTS = [
    "tests/system/portable",
    "tests/system/stress",
    "tests/core/test_chunks.py",
    "tests/graph/test_dtype_rules.py",
    "tests/executors/test_device_faults.py",
    "tests/executors/test_quantized_kernels.py",
    "tests/executors/test_shader_library.py",
    "tests/ops/test_attention.py",
    "tests/ops/test_convolutions.py",
    "tests/ops/test_elementwise.py",
    "tests/ops/test_products.py",
    "tests/ops/test_reductions.py",
    "tests/ops/test_row_kernels.py",
]
_BASELINE_FILTER = (
    "portable or shader_library or test_chunks or device_faults or dtype_rules or corners or ties_nan"
    " or (every_kernel and software and not products) or gradients_through_every_kernel"
    " or (stress and not test_large_tensors and not test_peak_memory)"
)


def run(arguments: list[str]) -> None:
    if arguments[:1] in (["site"], ["serve"]):
        install_python_packages("site")
        if _IS_LINUX and not have("npm") and not install_debian_packages("npm"):
            sys.exit(1)
    else:
        install_python_packages("api" if arguments[:1] == ["api"] else "generate")
        if arguments[:2] == ["run", "--pytorch"]:
            install_python_packages("torch")
        is_chosen = os.environ.get("WGPU_TENSOR_DEVICE")
        if _IS_LINUX and not is_chosen and not succeeds(in_venv("python", "-c", _HAS_ADAPTER)):
            # If no driver can be had, NumPy does the work, and the package says so.
            install_debian_packages("mesa-vulkan-drivers")
    hand_over(in_venv("wgpu-tensor", *arguments))


def test(arguments: list[str]) -> None:
    os.chdir(ROOT)
    install_python_packages("test")
    if _IS_LINUX and (missing := _missing_debian_packages()) and not install_debian_packages(*missing):
        say("The tests that need those will fail.")
    first, *rest = arguments or [""]
    if first == "--opinfo":
        hand_over(in_venv("python", "-m", "system.opinfo.sweep", *rest), PYTHONPATH="tests")
    elif first == "--fuzz":
        hand_over(in_venv("python", "-m", "system.fuzz", *rest), PYTHONPATH="tests")
    elif first == "--packages":
        hand_over(in_venv("pytest", "tests/system/install/test_install.py", "-m", "long", *rest))
    elif first == "--renew":
        check(in_venv("python", "scripts/export_lists.py"))
        check(in_venv("python", "-m", "support.public_api"), PYTHONPATH="tests")
        hand_over(in_venv("python", "-m", "system.opinfo.support_page"), PYTHONPATH="tests")
    elif first == "--dx12":
        hand_over(_dx12_conformance(*rest), WGPU_TENSOR_DEVICE="dx12")
    elif first:
        hand_over(in_venv("pytest", *arguments))
    else:
        with _windows_meanwhile():
            _lint()
            _test_on_two_drivers()


def _missing_debian_packages() -> list[str]:
    is_there = {
        # Also beside a GPU: the tests of two adapters use lavapipe and Chromium's SwiftShader.
        "mesa-vulkan-drivers": any(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json")),
        "chromium": have("chromium", "chromium-browser", "google-chrome"),
        "npm": have("npm"),
        "git": have("git"),
        # Playwright brings its own Node.js, which needs this.
        "libatomic1": succeeds(in_venv("python", "-c", "import ctypes; ctypes.CDLL('libatomic.so.1')")),
    }
    return [name for name, found in is_there.items() if not found]


def _lint() -> None:
    step("Linters")
    for command in ("ruff check", "ruff format --check", "mypy", "lint-imports"):
        check(in_venv(*command.split()))


def _test_on_two_drivers() -> None:
    step("Tests")
    check([*_PYTEST, "--durations=10"])
    step('The tests of the "webgpu" device in real PyTorch')
    check([*_PYTEST, "tests/pytorch"])
    # Audited, since the desktop runs our kernels with no bounds checks.
    variables = {"WGPU_TENSOR_BASELINE": "1", "WGPU_TENSOR_CHECKS": "audit"}
    if os.path.exists(_SWIFTSHADER):
        step("A slice of the tests on SwiftShader, at WebGPU's default limits")
        variables.update(VK_DRIVER_FILES=_SWIFTSHADER, VK_ICD_FILENAMES=_SWIFTSHADER)
        variables.update(WGPU_TENSOR_DEVICE="swiftshader")
    else:
        step("A slice of the tests at WebGPU's default limits (SwiftShader comes with Debian's chromium)")
    check([*_PYTEST, *_BASELINE_TESTS, "-k", _BASELINE_FILTER], **variables)


def _dx12_conformance(*options: str) -> list[str]:
    # FXC is slow, and more so beside the tests.
    return in_venv("python", "scripts/wine.py", "-m", "wgpu_tensor", "conformance", "--timeout=900", *options)


@contextmanager
def _windows_meanwhile(*options: str) -> Iterator[None]:
    """Runs DX12's quick suite during the block, which leaves a core idle at times, then Windows' tests."""
    title = "The quick conformance suite on DX12, under Wine"
    if lack := wine_lacks():
        yield
        step(f"{title}, was not run, nor were Windows' tests: that needs {lack}")
        return
    install_debootstrap()  # not in the background, where a failing test would stop dpkg halfway
    step(f"{title}, starts in the background")
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that the suite is stopped too
        signal.signal(number, lambda number, frame: exit_as(-number))
    with tempfile.TemporaryFile() as log:
        suite = subprocess.Popen(
            _dx12_conformance(*options),
            env={**os.environ, "WGPU_TENSOR_DEVICE": "dx12"},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            yield
            step(title)
            status = suite.wait()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(suite.pid, signal.SIGTERM)
        log.seek(0)
        shutil.copyfileobj(log, sys.stdout.buffer)
        sys.stdout.flush()
    if status:
        exit_as(status)
    step("The tests of Windows' own behaviour, under Wine")
    check(in_venv("python", "scripts/wine.py", "-m", "pytest", "--quiet", "tests/system/test_windows.py"))


if __name__ == "__main__":
    name, *given = sys.argv[1:] or [""]
    if name not in ("run", "test"):
        say("usage: tasks.py run|test [ARGUMENT ...]")
        sys.exit(2)
    try:
        (run if name == "run" else test)(given)
    except KeyboardInterrupt:
        sys.exit(130)
