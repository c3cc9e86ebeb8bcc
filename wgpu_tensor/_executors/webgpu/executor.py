"""The WebGPU device: collects nodes, and runs them as a plan when something needs a result."""

from __future__ import annotations

import sys
import threading
import traceback
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property, lru_cache
from operator import attrgetter, countOf
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary, ref

import numpy as np

from ..._graph import host
from ..._graph.device import device
from ..._graph.dtypes import BY_NAME, dtype, float16
from ..._graph.host import Array
from ..._graph.layout import Layout
from ..._graph.node import Cell, Node
from ..._graph.primitives import Check, Custom
from ..._runtime.adapters import is_switched_on
from ..._runtime.backend import OFFSET_ALIGNMENT
from ..._runtime.call_sites import describe_site
from ..._runtime.faults import site_of
from ..._runtime.gpu import Download, Gpu
from ..._runtime.interrupts import uninterrupted
from ..._runtime.pool import PADDING_BYTES, Buffer
from ..._runtime.sources import ByteSource
from ..._support.debugging import SWITCHES
from ..interface import Executor, FinishedReading, Reading
from .autotune import Autotuner, default_cache
from .kernels import factorization
from .kernels.ir import Group
from .kernels.lower import KERNELS
from .kernels.tuning import Tuning
from .kernels.variants import tuning_for
from .planner.build import build_plan
from .planner.plan import Plan
from .planner.program import holds_broadcast, serialize
from .planner.varying_sizes import History
from .recovery import Recovery
from .trial import rounds_halves_exactly

if TYPE_CHECKING:
    from ..._core.trace import Trace

_DATA = attrgetter("data")
_PLANS_KEPT = 256
_SOFT_NODE_LIMIT = 512
_HARD_NODE_LIMIT = 1024
_BYTE_LIMIT = 2 << 30
_HOST_BYTE_WEIGHT = 8  # most pending results are never stored, but data on the host is there already

# Bits of the fault word, beside those of `Check`; see shaders/lib/checks.wgsl and shaders/runtime/audit.wgsl.
_BAD_INDEX = 1
_STRAY_ACCESS = 8


class GpuExecutor(Executor):
    is_host = False
    is_lazy = True
    scatters_in_order = False
    dtypes = frozenset(each for each in BY_NAME.values() if each._kind)
    binding_slack = OFFSET_ALIGNMENT + PADDING_BYTES
    most_elements = (1 << 31) - 1  # kernels count with 32 bits

    def __init__(self, gpu: Gpu, index: int) -> None:
        self.gpu = gpu
        super().__init__()
        self.device = device("webgpu", index)
        self._pending: list[Node] = []
        self.traces: list[Trace] = []  # of the compiled calls that are running
        self._pending_bytes = 0
        self._calls: list[Sequence[Node]] = []  # the pending nodes of each compiled call
        # For threads whose writes were taken back in another thread's flush.
        self._unreported = WeakKeyDictionary[threading.Thread, Exception]()
        SWITCHES.launch_blocking = is_switched_on("WGPU_TENSOR_LAUNCH_BLOCKING")
        self._last_cut: tuple[Any, ...] | None = None
        self.autotuner = Autotuner(gpu, default_cache()) if is_switched_on("WGPU_TENSOR_AUTOTUNE") else None
        self.configure(tuning_for(gpu.adapter))

    def _renew_lock(self) -> None:
        self.lock = self.cell_lock = self.gpu.lock = threading.RLock()

    def configure(self, tuning: Tuning) -> None:
        """Plans from now on with `tuning`, and with the device's limits as they stand."""
        limits = self.gpu.limits
        self.binding_bytes = limits.binding_bytes
        self.buffer_bytes = limits.buffer_bytes
        self.tuning = tuning.within(limits)
        self.plans_for_hardware = tuning.cooperative
        history = History()

        def plan(key: Any, repeats: bool) -> Plan:
            known = None if repeats or self.autotuner else history
            return build_plan(key, self.gpu, self._tuning_for, repeats, tuning.cooperative, known)

        self.plan = lru_cache(_PLANS_KEPT)(plan)

    def _tuning_for(self, group: Group) -> Tuning:
        tuning = self.tuning
        if tuning.native_halves and not (
            any(each.dtype is float16 for each in group.members) and self._rounds_halves
        ):
            tuning = replace(tuning, native_halves=False)
        return tuning if self.autotuner is None else self.autotuner.tuning_for(tuning, group)

    @cached_property
    def _rounds_halves(self) -> bool:
        # A browser cannot wait for the test in the middle of a flush.
        return sys.platform != "emscripten" and rounds_halves_exactly(self.gpu, self.tuning)

    def has_kernel(self, name: str, of: dtype) -> bool:
        return name in KERNELS and (of.is_floating_point or not KERNELS[name].floats_only)

    def tallest_panel(self, width: int) -> int:
        return factorization.tallest_panel(width)

    def load(self, source: ByteSource, offset: int, length: int, of: dtype) -> Buffer:
        with self.lock:
            buffer = self.gpu.pool.allocate(length)
        source.upload(self.gpu, buffer, offset, length)
        return buffer

    def check_shaders(self, node: Node) -> None:
        """Compiles what a pending node needs, and raises ShaderError if that fails."""
        with self.lock:
            plan = self.plan(serialize([node], self.binding_bytes).key, False)
        self.gpu.backend.check_pipelines(plan.pipelines)

    def record(self, node: Node, cell: Cell) -> None:
        with self.lock:
            if self.traces:
                self.claim(node.source_nodes())
            is_long = len(self._pending) >= _SOFT_NODE_LIMIT or self._pending_bytes >= _BYTE_LIMIT
            if is_long and self._pending and self._should_cut_before(node):
                self.flush()
                self._last_cut = node.primitive, node.shape, node.dtype
            self._pending.append(node)  # first, so that an interrupt leaves no cell on a forgotten node
            node.owner, cell.node = ref(cell), node  # `point_at`, without a call
            self._pending_bytes += node.size * node.dtype.itemsize
            if node.primitive.has_checks:  # type: ignore[union-attr]
                self.gpu.faults.note_check()
            if SWITCHES.launch_blocking and not isinstance(
                node.primitive, Custom
            ):  # which reports for itself
                self.synchronize()

    def note_host_data(self, size_bytes: int) -> None:
        self._pending_bytes += _HOST_BYTE_WEIGHT * size_bytes

    def _should_cut_before(self, node: Node) -> bool:
        count = len(self._pending)
        # A conversion is about to be folded into its reader. Cutting here would expand it in memory.
        if self._pending[-1].op == "copy" and node.op != "copy" and count < 2 * _HARD_NODE_LIMIT:
            return False
        # Cutting a loop at the same op each time gives equal pieces, which share a plan.
        # Any other cut would part kernels that fuse, and at another op for each size of batch.
        if count < _SOFT_NODE_LIMIT and 4 * self._pending_bytes < 5 * _BYTE_LIMIT and node.op != "matmul":
            return False
        look = node.primitive, node.shape, node.dtype
        if look == self._last_cut or count >= _HARD_NODE_LIMIT or self._pending_bytes >= _BYTE_LIMIT:
            # A broadcast on its way into a reduction would be expanded in memory too.
            has_room = count < 2 * _HARD_NODE_LIMIT and self._pending_bytes < 2 * _BYTE_LIMIT
            return not (has_room and holds_broadcast(self._pending))
        return False

    def adopt(self, trace: Trace) -> None:
        """Takes over the nodes of a trace, which ends it. Doing so again, after Ctrl-C, does no harm."""
        with self.lock:
            known = set(self._pending)
            nodes = [node for node in trace.nodes if node not in known and node.data is None]
            self._pending += nodes
            self._calls += [nodes] if nodes else []
            if any(node.has_checks() for node in trace.nodes):
                self.gpu.faults.note_check()
            trace.nodes = {}
            self.traces = [each for each in self.traces if each is not trace]

    def claim(self, nodes: Sequence[Node | None], own: Trace | None = None) -> None:
        """Ends any trace but `own` that one of the nodes belongs to, as when another thread uses it."""
        for trace in self.traces:
            if trace is not own and any(each in trace.nodes for each in nodes):
                trace.release()

    def flush(self, repeats: bool = False) -> None:
        """`repeats` says that the same work is likely to be replayed."""
        with self.lock:
            self._last_cut = None  # so that where the next cuts fall does not depend on what came before
            if self._pending:
                self.gpu.get_ready()
                with uninterrupted():
                    try:
                        self._compute(self._pending, repeats)
                    except Exception as error:
                        traceback.clear_frames(error.__traceback__)  # they hold the plan's inputs
                        self._compute_singly()
                    self._pending, self._calls = [], []
            self._pending_bytes = 0
            if self._unreported and (failure := self._unreported.pop(threading.current_thread(), None)):
                raise failure

    def _compute(self, nodes: Sequence[Node], repeats: bool = False) -> None:
        program = serialize([node for node in nodes if node.data is None], self.binding_bytes)
        if program.outputs:
            plan = self.plan(program.key, repeats)
            buffers = self._submit(plan, program.inputs, program.integers, program.floats)
            for node, buffer in zip(program.outputs, buffers, strict=True):
                node.data = buffer
                node.sources = ()
                node.write = None

    def _compute_singly(self) -> None:
        """After a failure, saves every node that does not depend on its cause."""
        recovery = Recovery([node for node in self._pending if node.data is None], self._calls)
        self._pending, self._calls = [], []
        self._unreported.update(recovery.run(self._compute))

    def run(
        self, plan: Plan, inputs: Sequence[Node], integers: list[int], floats: list[float]
    ) -> list[Buffer]:
        """Replays a plan. The caller holds the lock, and holds back interrupts until it has the results."""
        try:
            return self._submit(plan, inputs, integers, floats)
        except Exception:
            self.gpu.faults.undo_gates(plan.gate_count)
            raise

    def _submit(
        self, plan: Plan, inputs: Sequence[Node], integers: list[int], floats: list[float]
    ) -> list[Buffer]:
        plan, buffers = plan.best(), list(map(_DATA, inputs))
        if countOf(map(type, buffers), Buffer) < len(buffers):
            buffers = list(map(self.buffer_of, inputs))
        submits = self.gpu.stats.submits
        try:
            return plan.run(buffers, integers, floats)
        finally:
            if self.gpu.stats.submits != submits:  # a plan that failed halfway must not write them twice
                for slot in plan.donated_inputs:
                    inputs[slot].data = RuntimeError(
                        "This tensor was lost to a write that failed halfway, or to another thread's write."
                    )

    def buffer_of(self, node: Node) -> Buffer:
        """A computed node's buffer, uploaded if need be. The caller holds the lock."""
        if type(node.data) is Buffer:
            return node.data
        if not isinstance(node.data, np.ndarray):
            raise node.data or RuntimeError("This tensor is still being computed by a compiled function.")
        buffer = self.gpu.pool.allocate(node.data.nbytes)
        self.gpu.upload(buffer, node.data.view(np.uint8).data)
        node.data = buffer
        return buffer

    def start_read(self, cell: Cell, layout: Layout, offset: int) -> Reading:
        with self.lock:
            node = cell.node
            if isinstance(node.data, np.ndarray) and threading.current_thread() not in self._unreported:
                return FinishedReading(host.strided(node.data, layout, offset).copy(order="K"))
            if self.traces:
                self.claim([node])
            with self.one_submit():
                self.flush()
                buffer, itemsize = self.buffer_of(node), node.dtype.itemsize
                download = self.gpu.start_download(
                    buffer, (offset + layout.low) * itemsize, layout.span * itemsize
                )
            return _Reading(download, node.dtype, layout)

    def one_submit(self) -> AbstractContextManager[Any]:
        return self.gpu.holding_submits

    def synchronize(self) -> None:
        with self.lock, self.one_submit():
            self.flush()
            download = self.gpu.start_download()
        _raise_faults(download.wait()[0])


class _Reading(NamedTuple):
    download: Download
    dtype: dtype
    layout: Layout

    def wait(self) -> Array:
        return self._unpack(*self.download.wait())

    async def wait_async(self) -> Array:
        return self._unpack(*await self.download.wait_async())

    def _unpack(self, faults: int, data: memoryview) -> Array:
        _raise_faults(faults)
        view = host.strided(np.frombuffer(data, self.dtype._storage), self.layout, -self.layout.low)
        is_usable = self.layout.dense and view.flags.writeable and view.flags.aligned
        return view if is_usable else view.copy(order="K")


def _raise_faults(faults: int) -> None:
    if not faults:
        return
    if faults & _STRAY_ACCESS:
        raise AssertionError("A kernel indexed past an array. Please report this bug in wgpu_tensor.")
    where = f"in {describe_site(site_of(faults))}."
    if not SWITCHES.launch_blocking:
        where += (
            " The GPU found this since the last read-back, and optimizers have made no update since then."
            " Set WGPU_TENSOR_LAUNCH_BLOCKING=1 to have it raised at the call."
        )
    if faults & _BAD_INDEX:
        raise IndexError(f"An index was out of bounds {where}")
    if faults & Check.DIVISOR.value:
        raise RuntimeError(f"ZeroDivisionError: an integer was divided by zero {where}")
    raise RuntimeError(f"An argument had values outside its domain {where}")
