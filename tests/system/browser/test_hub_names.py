"""Models by their names on the Hub, in a browser that cannot block on a download."""

import threading

import pytest
import safetensors.torch
import torch
from support.mock_hub import NAME, MockHub
from support.tiny_gguf import save_gguf
from support.tiny_models import FAMILIES, save_model

from wgpu_tensor.models import load

SCRIPT = """
import os
from wgpu_tensor.models import Llama
from wgpu_tensor.models._checkpoints import open_checkpoint_async

os.environ["HF_ENDPOINT"] = endpoint
replies = []
for name in names:
    model = Llama(await open_checkpoint_async(name, None))
    replies.append([token async for token in model.generate([5, 6, 7], max_new_tokens=4)])
replies
"""


@pytest.mark.long
def test_every_kind_of_name(pyodide, tmp_path_factory):
    folder, parts = (
        save_model(tmp_path_factory.mktemp("model"), **FAMILIES["qwen3_moe"]),
        tmp_path_factory.mktemp("gguf"),
    )
    save_gguf(folder, parts / "tiny-F16.gguf", "F16", split_max_tensors=20)
    expected = list(load(folder, device="cpu").generate([5, 6, 7], max_new_tokens=4))
    torch.save(safetensors.torch.load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    with MockHub() as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        hub.is_mirror = False
        hub.publish({name: (folder / name).read_bytes() for name in ("config.json", "pytorch_model.bin")})
        hub.branches["refs/pr/1"] = next(iter(hub.commits))
        hub.publish({f"F16/{file.name}": file.read_bytes() for file in parts.iterdir()})
        names = [f"{NAME}@refs/pr/1", f"{NAME}:f16", f"{NAME}/F16/tiny-F16-00001-of-00002.gguf@main"]
        try:
            replies = pyodide.run_script(SCRIPT, {"endpoint": hub.url, "names": names}, without=["jspi"])
        finally:
            hub.shutdown()
    assert replies == [expected] * 3
