"""Times what the host does once the GPU is fast, on AMD's real driver with no GPU behind it.

python benchmarks/host_time.py SmolLM2-Q4_K_M.gguf [--baseline CHECKOUT]

llama.cpp's `llama-bench` and `llama-completion` must be on the PATH.
`compare.py --help` says how to make the file.
"""

from __future__ import annotations

import argparse
import json
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import null_drivers
from figures import LLAMA_CPP, OURS, TORCH_CPU, Row, Run
from host_workloads import COLD_TOKENS, PROMPT, TIMED_TOKENS

_CHIP = "navi21"
_WORKLOADS = Path(__file__).with_name("host_workloads.py")
_BASELINE = "baseline"
_ROUNDS = 3


def _python(bytecode: str, *arguments: object, **variables: str) -> float:
    # With bytecode, as an installed package has it.
    variables |= {"PYTHONPYCACHEPREFIX": bytecode, "PYTHONDONTWRITEBYTECODE": ""}
    printed = null_drivers.output(_CHIP, [sys.executable, str(_WORKLOADS), *map(str, arguments)], **variables)
    return float(re.findall(r"^[\d.]+$", printed, re.MULTILINE)[-1])


def _llama(program: str, model: Path, *arguments: object) -> str:
    command = [str(shutil.which(program)), "-m", str(model), "-ngl", "99", *map(str, arguments)]
    return null_drivers.output(_CHIP, command)


def _llama_token(model: Path) -> float:
    printed = _llama("llama-bench", model, "-p", 0, "-n", TIMED_TOKENS, "-o", "jsonl")
    (test,) = (json.loads(line) for line in printed.splitlines() if line.startswith("{"))
    if _CHIP not in test["gpu_info"].lower():
        raise RuntimeError(f"llama-bench ran on {test['gpu_info'] or 'no Vulkan adapter'}")
    return 1000 / max(test["samples_ts"])


def _llama_cold_start(model: Path) -> float:
    options = "--ignore-eos", "-no-cnv", "--no-warmup", "--temp", 0
    _llama("llama-completion", model, "-n", COLD_TOKENS, "-p", PROMPT, *options)
    return time.time()


def _since_start(finish: Callable[[], float]) -> float:
    began = time.time()
    return 1000 * (finish() - began)


def _best(name: str, description: str, **measures: Callable[[], float]) -> Row:
    """The libraries take turns, so that a busy moment hits them alike."""
    rounds = [{library: measure() for library, measure in measures.items()} for _ in range(_ROUNDS)]
    return Row(
        name, description, "ms", {library: min(each[library] for each in rounds) for library in measures}
    )


def rows(model: Path, baseline: Path | None, bytecode: str) -> Iterator[Row]:
    ours = partial(_python, bytecode)
    yield _best(
        "token", model.stem, **{OURS: partial(ours, "token", model), LLAMA_CPP: partial(_llama_token, model)}
    )
    starts = {OURS: partial(ours, "cold_start", model), LLAMA_CPP: partial(_llama_cold_start, model)}
    description = f"process start to token {COLD_TOKENS}, no shader cache"
    yield _best(
        "cold-start", description, **{name: partial(_since_start, each) for name, each in starts.items()}
    )
    for how in ("eager", "compiled"):
        measures = {OURS: partial(ours, "training", "wgpu_tensor", how)}
        if how == "eager":
            measures[TORCH_CPU] = partial(ours, "training", "torch")
        if baseline is not None:
            measures[_BASELINE] = partial(ours, "training", "wgpu_tensor", how, PYTHONPATH=str(baseline))
        yield _best(f"training-{how}", "6 layers, 256 wide, (16, 128), AdamW", **measures)
    yield _best(
        "device-training", "the same, eagerly in real PyTorch", **{OURS: partial(ours, "device_training")}
    )
    yield Row("device-op", "an eager op in real PyTorch", "µs", {OURS: 1000 * ours("device_op")})
    yield Row("new-shapes", "24 batches after the first 8", "shaders", {OURS: ours("new_shapes")})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path, help="a GGUF file")
    parser.add_argument("--baseline", type=Path, metavar="CHECKOUT", help="another version to train with")
    arguments = parser.parse_args()
    if not all(map(shutil.which, ("llama-bench", "llama-completion"))):
        parser.error("llama.cpp's programs are not on the PATH")
    null_drivers.set_up()
    libraries = {
        OURS: f"on {_CHIP}",
        LLAMA_CPP: f"on {_CHIP}",
        TORCH_CPU: "with tensors too small to take time",
    }
    run = Run(libraries | ({_BASELINE: str(arguments.baseline)} if arguments.baseline else {}))
    run.print_heading()
    with tempfile.TemporaryDirectory() as bytecode:
        for row in rows(arguments.model, arguments.baseline, bytecode):
            run.print_row(row)


if __name__ == "__main__":
    main()
