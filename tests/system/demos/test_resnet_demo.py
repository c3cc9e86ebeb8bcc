"""demos/resnet.py against transformers' ResNet, which has the same layers under other names."""

import json
import re

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from PIL import Image
from sklearn.datasets import load_sample_image
from support.tiny_models import edit_json
from system.demos.demo_helpers import host_peak, import_demo, randomized, run_main

import wgpu_tensor

resnet = import_demo("resnet")

NAMES = ["ant", "bée", "cat"]
PREPARATION = {
    "input_size": [3, 40, 40],
    "interpolation": "bicubic",
    "crop_pct": 0.8,
    "mean": [0.5, 0.4, 0.3],
    "std": [0.2, 0.25, 0.3],
}
RENAMINGS = {
    r"resnet.embedder.embedder.convolution": "conv1",
    r"resnet.embedder.embedder.normalization": "bn1",
    r"resnet.encoder.stages.(\d).layers": lambda match: f"layer{int(match[1]) + 1}",
    r"layer\.(\d).convolution": lambda match: f"conv{int(match[1]) + 1}",
    r"layer\.(\d).normalization": lambda match: f"bn{int(match[1]) + 1}",
    r"shortcut.convolution": "downsample.0",
    r"shortcut.normalization": "downsample.1",
    r"classifier.1": "fc",
}


def timm_name(name):
    for pattern, replacement in RENAMINGS.items():
        name = re.sub(pattern, replacement, name)
    return name


def reference_model(widths, classes, depths=(2, 2, 2, 2)):
    config = transformers.ResNetConfig(
        embedding_size=widths[0], hidden_sizes=widths, depths=depths, layer_type="basic", num_labels=classes
    )
    return transformers.ResNetForImageClassification(config).eval()


def save_model(folder, widths=(4, 8, 8, 16), architecture="resnet18", depths=(2, 2, 2, 2)):
    reference = randomized(reference_model(widths, len(NAMES), depths), 0.12)
    tensors = {timm_name(name): tensor for name, tensor in reference.state_dict().items()}
    safetensors.torch.save_file(tensors, folder / "model.safetensors")
    config = {"architecture": architecture, "num_classes": 3, "label_names": NAMES}
    (folder / "config.json").write_text(json.dumps(config | {"pretrained_cfg": PREPARATION}))
    return reference


@pytest.fixture
def photo():
    return Image.fromarray(load_sample_image("flower.jpg")).resize((60, 40))


@torch.no_grad()
def assert_same_logits(model, reference, x):
    expected = reference(torch.tensor(x.numpy())).logits
    np.testing.assert_allclose(model(x).numpy(), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("architecture, depths", [("resnet18", (2, 2, 2, 2)), ("resnet34", (3, 4, 6, 3))])
def test_logits_match_transformers(device, tmp_path, architecture, depths):
    reference = save_model(tmp_path, architecture=architecture, depths=depths)
    assert_same_logits(resnet.ResNet(str(tmp_path)), reference, wgpu_tensor.randn(2, 3, 45, 64))


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_the_command_ranks_the_classes_of_the_central_square(device, tmp_path, photo, capsys):
    reference = save_model(tmp_path)
    photo = photo.resize((70, 50))  # whose central square has just the model's size
    photo.save(tmp_path / "photo.png")
    pixels = (np.asarray(photo)[5:45, 15:55] / 255 - PREPARATION["mean"]) / PREPARATION["std"]
    prepared = torch.tensor(pixels).float().permute(2, 0, 1)
    np.testing.assert_allclose(resnet.ResNet(str(tmp_path)).prepare(photo).numpy(), prepared, atol=1e-6)
    chances = reference(prepared[None]).logits[0].softmax(0)

    status, printed, _ = run_main(resnet, capsys, tmp_path / "photo.png", "--model", tmp_path)
    ranked = sorted(zip(chances.tolist(), NAMES, strict=True), reverse=True)
    assert status == 0
    assert printed.splitlines()[1:] == [f"{chance:8.1%}  {name}" for chance, name in ranked]


def test_pictures_are_read_as_a_viewer_shows_them(tmp_path, photo):
    def check(name, stored, expected, **options):
        stored.save(tmp_path / name, **options)
        np.testing.assert_array_equal(resnet.read_picture(tmp_path / name), expected.convert("RGB"), name)

    turn_clockwise = Image.Exif()
    turn_clockwise[0x0112] = 6
    check("turned.png", photo.transpose(Image.Transpose.ROTATE_90), photo, exif=turn_clockwise)
    check("turned.tiff", photo.transpose(Image.Transpose.ROTATE_90), photo, exif=turn_clockwise)
    check("cmyk.tiff", photo.convert("CMYK"), photo)

    grey = photo.convert("L")
    check("grey.png", grey, grey)
    check("deep.png", Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), grey)

    cut_out, on_white = photo.convert("RGBA"), photo.copy()
    cut_out.paste((9, 9, 9, 0), (0, 0, 20, 40))
    on_white.paste("white", (0, 0, 20, 40))
    check("alpha.png", cut_out, on_white)
    check("grey-alpha.png", cut_out.convert("LA"), on_white.convert("L"))
    check("palette.gif", Image.new("P", (4, 4)), Image.new("RGB", (4, 4), "white"), transparency=0)

    photo.convert("CMYK").save(tmp_path / "cmyk.jpg", quality=100)
    np.testing.assert_allclose(resnet.read_picture(tmp_path / "cmyk.jpg"), np.asarray(photo, float), atol=3)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_bad_pictures_and_models_are_named(device, tmp_path, photo, capsys):
    def error(picture, *arguments):
        status, _, printed = run_main(resnet, capsys, tmp_path / picture, "--model", tmp_path, *arguments)
        assert status
        return printed

    save_model(tmp_path)
    photo.save(tmp_path / "photo.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "photo.jpg").read_bytes()[:-200])
    assert "there is no file" in error("absent.jpg")
    assert re.search("cut.jpg: .*truncated", error("cut.jpg"))
    assert "config.json: cannot identify image" in error("config.json")
    assert "--top must be" in error("photo.jpg", "--top", 0)
    assert "There is no folder" in error("photo.jpg", "--model", tmp_path / "absent")
    assert "is a file" in error("photo.jpg", "--model", tmp_path / "config.json")

    edit_json(tmp_path / "config.json", label_names=None, id2label={"1": "b", "0": "a"})
    assert "has 3 classes, but there are 2 names" in error("photo.jpg", "--labels", tmp_path)
    edit_json(tmp_path / "config.json", label_names=NAMES, architecture="resnet34")
    assert "model.safetensors lacks 'layer1.2.conv1.weight'" in error("photo.jpg")
    (tmp_path / "model.safetensors").unlink()
    assert "model.safetensors is missing from" in error("photo.jpg")
    edit_json(tmp_path / "config.json", architecture="resnet18d")
    assert "is a resnet18d, not" in error("photo.jpg")
    edit_json(tmp_path / "config.json", architecture=None)
    assert "config.json has no 'architecture'" in error("photo.jpg")
    (tmp_path / "config.json").write_text("{")
    assert "config.json is not valid JSON" in error("photo.jpg")


def test_loading_holds_no_copy_of_the_weights_on_the_host(gpu, tmp_path):
    save_model(tmp_path, widths=(96, 97, 98, 99))
    size = (tmp_path / "model.safetensors").stat().st_size
    assert host_peak(lambda: resnet.ResNet(str(tmp_path))) < size / 4


@pytest.mark.long
def test_resnet18_matches_transformers_and_knows_a_flower(gpu, tmp_path, capsys):
    stored = safetensors.torch.load_file(resnet.find(resnet.DEFAULT_MODEL, "model.safetensors"))
    reference = reference_model((64, 128, 256, 512), 1000)
    reference.load_state_dict({name: stored[timm_name(name)] for name in reference.state_dict()})
    model = resnet.ResNet(resnet.DEFAULT_MODEL)
    flower = Image.fromarray(load_sample_image("flower.jpg"))
    assert_same_logits(model, reference, model.prepare(flower)[None])

    flower.save(tmp_path / "flower.jpg")
    status, printed, _ = run_main(resnet, capsys, tmp_path / "flower.jpg")
    assert status == 0 and "daisy" in printed
