"""The Python that browser.html times inside Pyodide."""

from __future__ import annotations

import time

import numpy as np
from numpy.typing import NDArray

import wgpu_tensor as torch
from wgpu_tensor import Tensor, webgpu
from wgpu_tensor._benchmark.language_model import SMOLLM2_135M, RandomCheckpoint
from wgpu_tensor._executors.webgpu.kernels.variants import VARIANTS
from wgpu_tensor.models import Llama
from wgpu_tensor.models._batch import Batch
from wgpu_tensor.models._request import Request
from wgpu_tensor.models._sampling import Sampling

CHAIN_LENGTH = 1000
WARM_UP_CALLS = 6
# The host's work does not depend on these sizes, and a software adapter's does.
_NARROW = {"vocab_size": 256, "hidden_size": 192, "intermediate_size": 256, "num_attention_heads": 3}


class Matmul:
    def __init__(self, left: memoryview, right: memoryview, size: int) -> None:
        self.left, self.right = (
            torch.tensor(np.frombuffer(data, np.float32).reshape(size, size)) for data in (left, right)
        )

    async def product(self) -> NDArray[np.float32]:
        return await (self.left @ self.right).numpy_async()

    async def seconds(self) -> float:
        began = time.perf_counter()
        await self.product()
        return time.perf_counter() - began


async def replay_cost(rounds: int) -> tuple[int, list[float]]:
    """The dispatches that one call submits, and the seconds that each call takes before it returns."""
    weight = torch.randn(16, 16) / 4

    @torch.compile
    def chain(x: Tensor) -> Tensor:
        for _ in range(CHAIN_LENGTH):
            x = torch.tanh(x @ weight)
        return x

    start = torch.randn(8, 16)
    seconds = []
    for _ in range(WARM_UP_CALLS + rounds):
        before = webgpu.stats()["dispatches"]
        began = time.perf_counter()
        result = chain(start)
        seconds.append(time.perf_counter() - began)
        dispatches = webgpu.stats()["dispatches"] - before
        await result.numpy_async()
        del result
    if dispatches < CHAIN_LENGTH:
        raise RuntimeError(
            f"A call submitted only {dispatches} dispatches, so its time is not the whole cost."
        )
    return dispatches, seconds[WARM_UP_CALLS:]


async def decoding_cost(steps: int = 8) -> tuple[int, list[float]]:
    """The dispatches of one step of a model with SmolLM2's layers, and the seconds of Python in each step."""
    executor = torch.empty(0)._executor
    executor.configure(VARIANTS["gpu"])  # as on a GPU, whatever the adapter
    model = Llama(RandomCheckpoint(SMOLLM2_135M | _NARROW), "webgpu")
    request = Request(model._config, [1], 2 * WARM_UP_CALLS + steps, Sampling())
    batch, seconds = Batch(model, is_plain=True), []
    batch.add(request)
    for _ in range(WARM_UP_CALLS + steps):
        before, began = webgpu.stats()["dispatches"], time.perf_counter()
        batch._start_work()
        seconds.append(time.perf_counter() - began)
        dispatches = webgpu.stats()["dispatches"] - before
        await batch.advance_async()
    return dispatches, seconds[WARM_UP_CALLS:]
