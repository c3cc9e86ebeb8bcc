"""Each family against llama.cpp's server, from the same GGUF file."""

import json
import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from support.tiny_gguf import save_gguf, sentence_piece_metadata
from support.tiny_models import FAMILIES, SIZES, save_model

import wgpu_tensor
from wgpu_tensor.models import load

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore:.*as in llama.cpp")]

IDS = np.random.default_rng(0).integers(3, 256, 60).tolist()
LETTER = 3 + ord("a")
# The settings of the model, and changes to the file's metadata.
CASES = {name: (settings, {}) for name, settings in FAMILIES.items()} | {
    "qwen2": ({"family": "qwen2"}, {"qwen2.attention.sliding_window": 7}),
    "phi4 within its original context": (FAMILIES["phi4"] | {"original_max_position_embeddings": 256}, {}),
    "gemma3's options": (
        FAMILIES["gemma3"] | {"final_logit_softcapping": 3.0},
        {"gemma3.attention.sliding_window_pattern": 2, "gemma3.rope.freq_base_swa": None},
    ),
    "gemma3 as deep as 27B": (FAMILIES["gemma3"] | {"num_hidden_layers": 62}, {}),
    "yarn's options": (
        FAMILIES["qwen3"],
        {
            f"qwen3.rope.scaling.{key}": value
            for key, value in {"attn_factor": 1.2, "yarn_attn_factor": 0.5, "yarn_beta_slow": 0.1}.items()
        },
    ),
}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    if found := shutil.which("llama-server"):
        return found
    prefix = tmp_path_factory.mktemp("llama.cpp") / "prefix"
    subprocess.run(["micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", "llama.cpp"], check=True)
    return prefix / "bin" / "llama-server"


@contextmanager
def serving(program, path):
    """Gives the function from a prompt to the next token's log-probabilities."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(route, body=None):
        with opener.open(f"http://127.0.0.1:{port}/{route}", body and json.dumps(body).encode(), 60) as reply:
            return json.load(reply)

    def log_probabilities(prompt):
        # They are taken before sampling. The bias keeps the reply valid text, without which none are sent.
        options = {"n_predict": 1, "n_probs": SIZES["vocab_size"], "logit_bias": [[LETTER, 100]]}
        (step,) = ask("completion", {"prompt": prompt, "cache_prompt": False, **options})[
            "completion_probabilities"
        ]
        return [each["logprob"] for each in sorted(step["top_logprobs"], key=lambda each: each["id"])]

    exact = "--device none -ctk f32 -ctv f32 -fa off -c 256 -np 1 -t 1 --no-warmup --chat-template chatml"
    command = [program, "-m", path, "--host", "127.0.0.1", "--port", str(port), *exact.split()]
    with subprocess.Popen(command) as server:
        try:
            for _ in range(600):
                assert server.poll() is None
                with suppress(OSError):
                    ask("health")
                    break
                time.sleep(0.1)
            yield log_probabilities
        finally:
            server.kill()


@pytest.mark.parametrize("name", CASES)
def test_log_probabilities_match(name, program, tmp_path):
    settings, metadata = CASES[name]
    save_model(tmp_path, **settings)
    path = save_gguf(tmp_path, tmp_path / "model.gguf", "F32", sentence_piece_metadata() | metadata)
    model = load(path, device="cpu")
    ours = model(wgpu_tensor.tensor([IDS], device="cpu"))[0].log_softmax(-1).numpy()
    lengths = [2, 13, 30, 60]
    with serving(program, path) as log_probabilities:
        theirs = [log_probabilities(IDS[:length]) for length in lengths]
    # llama.cpp looks GELU up in a table of float16.
    tolerance = 2e-2 if "gemma" in name else 1e-4
    np.testing.assert_allclose(ours[np.subtract(lengths, 1)], theirs, rtol=0, atol=tolerance)
