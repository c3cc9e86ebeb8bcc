"""Collects the WGSL that the compiler writes, through a backend that runs nothing."""

from collections import defaultdict
from contextlib import contextmanager
from unittest import mock

from wgpu_tensor._executors import registry
from wgpu_tensor._executors.webgpu.executor import GpuExecutor
from wgpu_tensor._executors.webgpu.kernels import shader, wgsl
from wgpu_tensor._runtime.backend import PACKED_DOTS, SUBGROUPS, Adapter, Limits
from wgpu_tensor._runtime.gpu import Gpu
from wgpu_tensor._support.assets import asset_folder, shader_files

DESKTOP_FILES = {
    "receipt",
    "audit",
    "native_halves",
    "probe_copy",
    "probe_multiply_add",
}  # which have tests of their own
WHOLE_FILES = ["side_by_side", "reinterpret"]  # these are not assembled by `Shader`
# What the library's files assume of the kernel that they are linked into.
LIBRARY_BINDINGS = """
@group(0) @binding(0) var<storage, read_write> faults: atomic<u32>;
@group(0) @binding(1) var<storage, read_write> destination: array<atomic<u32>>;
"""


def kernel_files():
    return shader_files().keys() - DESKTOP_FILES


def whole_library():
    files = sorted((asset_folder("shaders") / "lib").glob("*.wgsl"))
    return "\n".join([*(path.read_text(encoding="utf-8") for path in files), LIBRARY_BINDINGS])


class Collector:
    """A backend. `sources` maps each shader to the `label` under which it was first seen."""

    def __init__(self):
        self.label = ""
        self.sources = {}
        self.files = set()
        self.switches = defaultdict(set)  # the values seen of each (kernel file, boolean constant)

    def create_pipeline(self, source, writable, trusted):
        self.sources.setdefault(source, self.label)
        self.files.update(name for name in WHOLE_FILES if wgsl.read_shader(name) in source)
        return object()

    def _new_handle(self, *arguments, **options):
        return object()

    check = catch_up = keep_pace = await_pipelines = hold_submits = _new_handle
    check_pipelines = create_buffer = create_bind_group = destroy_buffer = write = submit = _new_handle


@contextmanager
def collecting():
    """Gives a Collector, and the executor that stands for the device "webgpu" meanwhile."""
    collector = Collector()
    adapter = Adapter(
        "collector",
        "",
        "",
        "WebGPU",
        "unknown",
        Limits(features=frozenset([SUBGROUPS, PACKED_DOTS])),
        frozenset(),
        lambda limits: collector,
    )
    executor = GpuExecutor(Gpu(adapter), 0)
    kernel_text = shader._kernel_text

    def noting_kernel_text(files, constants):
        collector.files.update(files)
        for name, value in constants:
            if isinstance(value, bool):
                collector.switches[files[0], name].add(value)
        return kernel_text(files, constants)

    with (
        mock.patch.object(registry, "gpu_executor", lambda index=None: executor),
        mock.patch.object(shader, "_kernel_text", noting_kernel_text),
    ):
        yield collector, executor
