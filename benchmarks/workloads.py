"""What is timed beside the peers: each workload's name, group and inputs."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]
Shape: TypeAlias = tuple[int, ...]
# The number that the last warm-up call reads back, and the tensor that it leaves.
Outcome: TypeAlias = tuple[float, Array]

LEARNING_RATE = 1e-3
EPSILON = 1e-5  # of layer norm
CHAIN_DECAY = 0.999  # so near 1 that every link counts in the result
CHARACTERS = 96  # the GPT's vocabulary


class Workload(NamedTuple):
    operation: str  # the name under which each library implements it
    description: str
    shapes: tuple[Shape, ...]
    replayed: bool = True
    warm_up_calls: int = 5  # enough for every library to compile and to start replaying
    repeats: int = 1  # links of a chain, or training steps, in one call

    def inputs(self) -> list[Array]:
        rng, first = np.random.default_rng(0), self.shapes[0]
        arrays = [rng.standard_normal(shape, np.float32) for shape in self.shapes]
        match self.operation:
            case "adam":
                batch, scores, *weights = arrays
                return [batch, scores.argmax(1).astype(np.int32), *(each / 12 for each in weights)]
            case "resnet_training":
                return [*arrays, rng.integers(1000, size=first[0])]
            case "gpt_training":
                return [rng.integers(CHARACTERS, size=size) for size in (first, math.prod(first))]
            case "minilm":  # tokens, their mask and their types
                return [
                    rng.integers(1000, 30_000, first),
                    np.ones(first, np.int64),
                    np.zeros(first, np.int64),
                ]
        return arrays


class Prepared(NamedTuple):
    """A workload whose inputs are on a library's device."""

    call: Callable[[], float]  # runs it, and reads one number back
    result: Callable[[], Array]  # fetches what the last call wrote
    note: str = ""  # how its settings differ from the usual

    @classmethod
    def reading_all(cls, run: Callable[[], Array]) -> Prepared:
        """For an ONNX model, whose callers read its whole output."""
        return cls(lambda: float(np.square(run()).sum()), run)

    def warmed_up(self, workload: Workload) -> Outcome:
        numbers = [self.call() for _ in range(workload.warm_up_calls)]
        return numbers[-1], self.result()


def _plain(operation: str, *shapes: Shape) -> Workload:
    return Workload(operation, ", ".join(map(str, dict.fromkeys(shapes))), shapes)


def _matmul(rows: int, inner: int, columns: int) -> Workload:
    return Workload("matmul", f"{rows} x {inner} x {columns}", ((rows, inner), (inner, columns)))


def _networks(operation: str, name: str, *shapes: Shape) -> tuple[Workload, ...]:
    return tuple(Workload(operation, f"{name}, {shape}", (shape,), warm_up_calls=3) for shape in shapes)


def elementwise(shape: Shape) -> Workload:
    return Workload("elementwise", f"six ops on three of {shape}", (shape,) * 3)


def chain(ops: int) -> Workload:
    description = f"{ops} eager ops on (8, 8)"
    return Workload("chain", description, ((8, 8),) * 2, replayed=False, repeats=ops // 3)


def _with_odd(pairs: dict[str, tuple[Workload, ...]]) -> dict[str, Workload]:
    return {
        name + suffix: workload
        for name, pair in pairs.items()
        for suffix, workload in zip(("", "-odd"), pair, strict=True)
    }


ADAM = Workload(
    "adam",
    "MLP 128-128-128-10, batch 64",
    ((64, 128), (64, 10), (128, 128), (128,), (128, 128), (128,), (10, 128), (10,)),
)

# Each workload comes with a neighbour of odd size, so that nothing is tuned to one shape.
_KERNELS = {
    "matmul": (_matmul(1024, 1024, 1024), _matmul(1023, 1025, 1021)),
    "odd-matmul": (_matmul(333, 1001, 517), _matmul(347, 983, 499)),
    "gemv": (_matmul(1, 4096, 4096), _matmul(1, 4093, 4099)),
    "convolution": (
        _plain("convolution", (1, 64, 56, 56), (64, 64, 3, 3)),
        _plain("convolution", (1, 61, 55, 57), (67, 61, 3, 3)),
    ),
    "attention": (_plain("attention", *[(1, 8, 512, 64)] * 3), _plain("attention", *[(1, 7, 509, 63)] * 3)),
    "softmax": (_plain("softmax", (4096, 1024)), _plain("softmax", (4099, 1021))),
    "layer-norm": (
        _plain("layer_norm", (4096, 768), (768,), (768,)),
        _plain("layer_norm", (4099, 769), (769,), (769,)),
    ),
    "elementwise": (elementwise((2048, 2048)), elementwise((2047, 2049))),
    "row-sum": (_plain("row_sum", (4096, 2048)), _plain("row_sum", (4099, 2045))),
}
_MODELS = {
    "minilm": _networks("minilm", "all-MiniLM-L6-v2", (4, 32), (3, 37)),
    "resnet": _networks("resnet", "ResNet-18", (1, 3, 224, 224), (1, 3, 219, 227)),
    "unet": _networks("unet", "CIFAR-10 U-Net", (1, 3, 32, 32), (1, 3, 24, 24)),
}
_TRAINING = {
    "resnet-training": _networks("resnet_training", "ResNet-18, SGD", (4, 3, 64, 64), (3, 3, 67, 71)),
    "gpt-training": _networks("gpt_training", "GPT of 2 layers, 128 wide, Adam", (16, 64), (15, 67)),
}
_ALGORITHMS = {
    "sort": (_plain("sort", (256, 1024)), _plain("sort", (251, 1001))),
    "scan": (_plain("scan", (256, 4096)), _plain("scan", (251, 4099))),
    "fft": (_plain("fft", (256, 4096)), _plain("fft", (251, 4095))),
    "small-matmuls": (_plain("matmul", *[(32768, 4, 4)] * 2), _plain("matmul", *[(32771, 3, 3)] * 2)),
    "skinny-matmul": (_matmul(32768, 64, 8), _matmul(32771, 61, 7)),
    "depthwise": (
        _plain("depthwise", (1, 256, 56, 56), (256, 1, 3, 3)),
        _plain("depthwise", (1, 251, 55, 57), (251, 1, 3, 3)),
    ),
    "convolution-1x1": (
        _plain("pointwise", (1, 128, 56, 56), (256, 128, 1, 1)),
        _plain("pointwise", (1, 131, 55, 57), (251, 131, 1, 1)),
    ),
}

GROUPS = {
    "kernels": {name: even for name, (even, _) in _KERNELS.items()},
    "odd": {f"{name}-odd": odd for name, (_, odd) in _KERNELS.items()},
    "models": _with_odd(_MODELS),
    "training": {"adam-eager": ADAM._replace(replayed=False), "adam-compiled": ADAM} | _with_odd(_TRAINING),
    "algorithms": _with_odd(_ALGORITHMS),
    "host": {"chain": chain(600)},
}
WORKLOADS = {name: workload for group in GROUPS.values() for name, workload in group.items()}
