"""A language model's tokens a second from GGUF files, for us and for llama.cpp's Vulkan backend.

`compare.py` runs it. `python benchmarks/language.py FILE...` times decoding alone, which is far quicker.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from answers import TOLERANCE

import wgpu_tensor as torch
from wgpu_tensor.models import Llama

PROMPT_TOKENS, NEW_TOKENS = 64, 8
_WARM_UP_TOKENS = 4  # the step is traced twice before it is replayed


class Rates(NamedTuple):
    prefill: float
    decode: float


def ours(path: Path, rounds: int, prompt_tokens: int = PROMPT_TOKENS) -> Rates:
    """Like llama-bench, it leaves out loading and warming up, and decodes from a nearly empty cache."""
    model = Llama.from_pretrained(path)
    prompt = np.random.default_rng(0).integers(100, 1000, prompt_tokens).tolist()

    prefill_seconds = []
    for _ in range(1 + rounds):
        start = time.perf_counter()
        follower = list(model.generate(prompt, max_new_tokens=1))
        prefill_seconds.append(time.perf_counter() - start)

    stream = model.generate(prompt[:1], max_new_tokens=_WARM_UP_TOKENS + rounds * NEW_TOKENS)
    reply, decode_seconds = list(islice(stream, _WARM_UP_TOKENS)), []
    for _ in range(rounds):
        start = time.perf_counter()
        reply += [next(stream) for _ in range(NEW_TOKENS)]
        decode_seconds.append(time.perf_counter() - start)

    on_numpy = Llama.from_pretrained(path, device="cpu")
    _check_likeliest(on_numpy, prompt, follower)
    _check_likeliest(on_numpy, prompt[:1], reply)
    return Rates(prompt_tokens / min(prefill_seconds[1:]), NEW_TOKENS / min(decode_seconds))


@torch.no_grad()
def _check_likeliest(model: Llama, prompt: list[int], reply: list[int]) -> None:
    """Compares logits and not tokens, since rounding may break a tie either way."""
    logits = model(torch.tensor([prompt + reply[:-1]], device=model.device))[0, -len(reply) :].numpy()
    shortfall = logits.max(1) - logits[np.arange(len(reply)), reply]
    if not (shortfall <= TOLERANCE * np.abs(logits).max(1)).all():
        raise ValueError("its tokens are not the likeliest on the NumPy device")


def llama_cpp(
    paths: list[Path], rounds: int, prompt_tokens: int = PROMPT_TOKENS
) -> tuple[str, dict[Path, Rates]]:
    """Its build and adapter, and each file's rates. All go in one call, since it is slow to start."""
    command = ["llama-bench", "-ngl", "99", "-o", "json", "-r", str(rounds)]
    command += ["-p", str(prompt_tokens), "-n", str(NEW_TOKENS), "-m", ",".join(map(str, paths))]
    # It passes over a software adapter unless that is named.
    environment = {"GGML_VK_VISIBLE_DEVICES": "0"} | dict(os.environ)
    finished = subprocess.run(command, env=environment, capture_output=True, text=True)
    if finished.returncode:
        raise RuntimeError(finished.stderr.strip()[-500:])
    tests = json.loads(finished.stdout)
    if "Vulkan" not in tests[0]["backends"] or not tests[0]["gpu_info"]:
        raise RuntimeError(f"llama-bench ran on {tests[0]['backends']}, with no Vulkan adapter")
    best = {(Path(test["model_filename"]), test["n_gen"]): max(test["samples_ts"]) for test in tests}
    description = f"build {tests[0]['build_number']} on {tests[0]['gpu_info']}"
    return description, {path: Rates(best[path, 0], best[path, NEW_TOKENS]) for path in paths}


if __name__ == "__main__":
    files = list(map(Path, sys.argv[1:]))
    peer, theirs = llama_cpp(files, rounds=2, prompt_tokens=1)
    print(f"Tokens a second, here and on llama.cpp's {peer}:")
    for file in files:
        own, other = ours(file, rounds=2, prompt_tokens=1).decode, theirs[file].decode
        print(f"| {file.stem} | {own:.3g} | {other:.3g} | {own / other:.2f}x |", flush=True)
