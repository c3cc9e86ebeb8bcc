"""The `safetensors.torch` package, in a script under `wgpu-tensor run`."""

import torch
from safetensors.torch import load_file, save_file
from support.processes import RUN, start

SCRIPT = """
import torch
from safetensors import safe_open
from safetensors.torch import load, load_file, load_model, save, save_file, save_model

assert torch.__name__ == "wgpu_tensor"
given = load_file("given.safetensors")
on_gpu = load_file("given.safetensors", device="cuda")
assert given["float32"].is_cpu and on_gpu["float32"].is_cuda
assert load_file("given.safetensors")["float32"].add_(1)[0, 1] == on_gpu["float32"].add_(1)[0, 1] == 2
on_gpu["float32"].sub_(1)
save_file(on_gpu, "from_gpu.safetensors", metadata={"format": "pt"})
save_file(load(save(given)), "from_bytes.safetensors")
pending = {"cpu": (torch.arange(5, device="cpu") * 2)[2:], "gpu": (torch.arange(5, device="cuda") * 2)[2:]}
assert [each.tolist() for each in load(save(pending)).values()] == [[4, 6, 8]] * 2

for device in "cpu", "cuda":
    with safe_open("given.safetensors", framework="pt", device=device) as file:
        assert file.get_tensor("bfloat16").tolist() == [[0, 1, 2], [3, 4, 5]]
        assert file.get_slice("float32")[:, 1:].tolist() == [[1, 2], [4, 5]]

    def tied():
        model = torch.nn.Sequential(torch.nn.Embedding(3, 2), torch.nn.Linear(2, 3)).to(device)
        model[1].weight = model[0].weight
        return model

    first, second, tokens = tied(), tied(), torch.arange(3, device=device)
    save_model(first, "model.safetensors")
    assert sorted(load_file("model.safetensors")) == ["0.weight", "1.bias"]
    load_model(second, "model.safetensors")
    assert second[1].weight is second[0].weight and torch.equal(first(tokens), second(tokens))
"""
DTYPES = "bool uint8 uint16 uint64 int16 int64 float8_e4m3fn float16 bfloat16 float32 float64 complex64"


def test_files_and_models_pass_through_it(tmp_path, gpu):
    given = {name: torch.arange(6).view(2, 3).to(getattr(torch, name)) for name in DTYPES.split()}
    given |= {"empty": torch.zeros(0, 2), "scalar": torch.tensor(0.1, dtype=torch.float64)}
    save_file(given, tmp_path / "given.safetensors")
    (tmp_path / "script.py").write_text(SCRIPT)
    start([*RUN, "script.py"], tmp_path, WGPU_TENSOR_DEVICE="")
    for name in "from_gpu", "from_bytes":
        torch.testing.assert_close(load_file(tmp_path / f"{name}.safetensors"), given, rtol=0, atol=0)
