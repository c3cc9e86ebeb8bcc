"""The Python that browser.html times inside Pyodide."""

from __future__ import annotations

import time

import numpy as np
from numpy.typing import NDArray

import wgpu_tensor as torch
from wgpu_tensor import Tensor, webgpu

CHAIN_LENGTH = 1000
WARM_UP_CALLS = 6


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
