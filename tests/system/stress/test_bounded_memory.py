"""Memory stays level when nothing is read, and when shapes never repeat."""

import ast
import gc
import tracemalloc

import numpy as np
from support.child_process import ROOT

import wgpu_tensor as torch
from wgpu_tensor import webgpu
from wgpu_tensor._conformance.variants import reconfigured
from wgpu_tensor._executors.webgpu import executor
from wgpu_tensor._graph.node import Node
from wgpu_tensor._runtime import pool

MIB = 1 << 20


def nodes_alive():
    return sum(type(each) is Node for each in gc.get_objects())


def test_a_loop_that_never_reads_keeps_few_nodes_and_buffers(gpu):
    x = torch.zeros(1000)
    nodes, reserved = nodes_alive(), webgpu.memory_reserved()
    for _ in range(20_000):
        x = x + 1
    assert nodes_alive() - nodes <= 1024
    assert webgpu.memory_reserved() - reserved < MIB
    assert x[0].item() == 20_000


class SlowQueue:
    """Reports one finished submit for each poll. Python cannot outrun lavapipe itself."""

    def __init__(self, raw):
        self.raw, self.unfinished = raw, []

    def __getattr__(self, name):
        return getattr(self.raw, name)

    def submit(self, command_buffers):
        self.raw.submit(command_buffers)
        self.unfinished.append(None)

    def poll(self):
        self.raw.poll()
        if len(self.unfinished) > len(self.raw.unfinished):
            self.unfinished.pop()


def test_python_stays_a_few_submits_ahead_of_the_device(gpu, monkeypatch):
    queue = gpu.gpu.backend._queue
    monkeypatch.setattr(queue, "_raw", SlowQueue(queue._raw))
    x, backlogs = torch.zeros(8), []
    step = torch.compile(lambda: x.add_(1))
    for _ in range(200):
        step()
        backlogs.append(queue.backlog)
    assert 16 < max(backlogs) <= 34
    assert x[0].item() == 200


def test_batches_that_wait_on_the_host_do_not_pile_up(gpu):
    batch, total = np.ones(8 * MIB, np.float32), torch.zeros(())
    tracemalloc.start()
    try:
        for _ in range(24):
            total += torch.tensor(batch)[:4].sum()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 12 * batch.nbytes
    assert total.item() == 96


def test_growing_shapes_leave_a_bounded_number_of_plans_and_idle_buffers(gpu, monkeypatch):
    monkeypatch.setattr(pool, "_IDLE_FLOOR_BYTES", MIB)
    webgpu.synchronize()
    gc.collect()
    webgpu.empty_cache()
    webgpu.reset_peak_memory_stats()
    held, shaders = webgpu.memory_allocated(), webgpu.stats()["shaders_compiled"]
    with reconfigured(gpu):
        for length in range(1, 2 * executor._PLANS_KEPT):
            x = torch.ones(length, 1024).cumsum(1)
            assert x[-1, -1].item() == 1024
        assert gpu.plan.cache_info().currsize == executor._PLANS_KEPT
    assert gpu.gpu.pool.idle_bytes <= 1.25 * (held + 4 * x.nbytes)
    assert webgpu.stats()["shaders_compiled"] - shaders < 10


# These have no limit because their arguments come from a fixed set.
FINITE = {"_discovery", "load_script", "read_shader", "promote_types", "_rule", "_word_copy"}
FINITE |= {"_decay_factor", "_taylor_at_two", "_wave_factor", "_dispatcher", "_float8_values"}
FINITE |= {"_gauss_legendre", "_executor", "functional_form", "kernel_for"}


def test_every_cache_has_a_limit():
    unlimited = {
        function.name
        for path in (ROOT / "wgpu_tensor").rglob("*.py")
        for function in ast.parse(path.read_bytes()).body
        if isinstance(function, ast.FunctionDef) and function.args.args
        for decorator in map(ast.unparse, function.decorator_list)
        if decorator.endswith(("cache", "cache(None)", "cache(maxsize=None)")) and decorator != "lru_cache"
    }
    assert unlimited <= FINITE and unlimited
