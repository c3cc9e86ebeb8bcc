"""Models as PyTorch and Keras export them, and as they are published, against ONNX Runtime on the CPU."""

import numpy as np
import onnx
import pytest
from support.onnx_models import ONNX_FIXTURES as FIXTURES
from support.onnx_models import assert_same, like_onnxruntime, reference_session, session_of
from support.oracle import Counted

EXPORTERS = ["torchscript", "dynamo"]


def texts(batch, length, words=32):
    mask = (np.arange(length) < length - 2 * np.arange(batch)[:, None]).astype(np.int64)
    ids = np.random.default_rng(length).integers(words // 4, words, mask.shape, np.int64)
    return {"input_ids": ids, "attention_mask": mask}


def images(batch, side):
    return {
        "pixel_values": np.random.default_rng(batch).normal(size=(batch, 3, side, side)).astype(np.float32)
    }


def cost_of_replay(session, feed):
    for _ in range(2):
        session.run(None, feed)
    with Counted() as counted:
        session.run(None, feed)
    assert (counted.shaders_compiled, counted.read_backs) == (0, 1)
    return counted.dispatches


def operators_of(session):
    return {node.op for node in session._graph.nodes}


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", ["bert", "gpt2"])
def test_tiny_transformers_match_and_are_fused(name, exporter):
    session = like_onnxruntime(FIXTURES / f"{name}_{exporter}.onnx", texts(1, 4), texts(3, 9), device="cpu")
    assert {"fused.Attention", "Gelu"} <= operators_of(session)
    assert operators_of(session).isdisjoint({"Softmax", "Erf", "Tanh", "ReduceMean"})


@pytest.mark.parametrize("exporter", [pytest.param("torchscript", marks=pytest.mark.long), "dynamo"])
def test_a_tiny_bert_takes_few_kernels(exporter, gpu):
    session = like_onnxruntime(FIXTURES / f"bert_{exporter}.onnx", texts(3, 9))
    assert cost_of_replay(session, texts(3, 9)) <= 14


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_a_tiny_resnet_matches(exporter):
    like_onnxruntime(FIXTURES / f"resnet_{exporter}.onnx", images(1, 20), images(3, 20), device="cpu")


@pytest.mark.parametrize("on", ["cpu", pytest.param("webgpu", marks=pytest.mark.long)])
def test_a_keras_model_matches_keras_too(on):
    saved = np.load(FIXTURES / "keras.npz")
    feed = {"image": saved["images"]}
    session = like_onnxruntime(FIXTURES / "keras.onnx", feed, {"image": saved["images"][:1]}, device=on)
    assert_same(session.run(None, feed), [saved["expected"]])


def published(repository, name):
    from huggingface_hub import hf_hub_download

    return hf_hub_download(repository, name)


def sentences():
    feed = texts(4, 32, 20_000)
    return feed | {"token_type_ids": 0 * feed["input_ids"]}


@pytest.mark.long
def test_minilm(gpu):
    session = like_onnxruntime(published("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), sentences())
    assert cost_of_replay(session, sentences()) <= 62


@pytest.mark.long
def test_quantized_minilm(gpu):
    """A last digit can flip a code, and the flips spread. So the measure is quantizing's own error."""
    exact, quantized = (
        published("Xenova/all-MiniLM-L6-v2", f"onnx/{each}.onnx") for each in ("model", "model_quantized")
    )
    (ideal,), (expected,) = (reference_session(each).run(None, sentences()) for each in (exact, quantized))
    session = session_of(quantized)
    (actual,) = session.run(None, sentences())
    assert np.linalg.norm(actual - expected) < np.linalg.norm(expected - ideal) / 2


@pytest.mark.long
def test_quantized_kokoro():
    """The vocoder takes phases that rounding flips between pi and -pi, so only what precedes it can match."""
    model = onnx.load(published("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx"))
    inner = [node.output[0] for node in model.graph.node if node.op_type in ("DynamicQuantizeLSTM", "STFT")]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
    style = np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32)
    feed = {"input_ids": np.array([[0, 50, 43, 0]], np.int64), "style": style, "speed": np.float32([2])}
    waveform, *actual = session_of(model, device="cpu").run(None, feed)
    reference, *expected = reference_session(model).run(None, feed)
    assert len(actual) == 7
    assert_same(actual, expected, 1e-3)
    assert waveform.shape == reference.shape and np.isfinite(waveform).all()


@pytest.mark.long
def test_a_piper_voice_with_its_noise_off(gpu):
    voice = published("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    hello = np.array([[1, 0, 20, 0, 59, 0, 24, 0, 120, 0, 27, 0, 100, 0, 2]], np.int64)
    feed = {"input": hello, "input_lengths": np.array([15], np.int64), "scales": np.float32([0, 1, 0])}
    like_onnxruntime(voice, feed, tolerance=1e-3)


@pytest.mark.long
@pytest.mark.parametrize("exporter", EXPORTERS)
def test_bert(exporter, tmp_path, gpu):
    from export_pytorch import text_model
    from transformers import AutoModel

    path = text_model(
        AutoModel.from_pretrained("google-bert/bert-base-uncased"), tmp_path / "bert.onnx", exporter
    )
    session = like_onnxruntime(path, texts(2, 8, 20_000), tolerance=1e-4)
    assert cost_of_replay(session, texts(2, 8, 20_000)) <= 12 * 10 + 4


@pytest.mark.long
@pytest.mark.parametrize("exporter", EXPORTERS)
def test_resnet_18(exporter, tmp_path, gpu):
    from export_pytorch import image_model
    from transformers import ResNetConfig, ResNetForImageClassification, set_seed

    set_seed(0)
    config = ResNetConfig(
        hidden_sizes=[64, 128, 256, 512], depths=[2] * 4, layer_type="basic", num_labels=1000
    )
    path = image_model(ResNetForImageClassification(config), 224, tmp_path / "resnet.onnx", exporter)
    like_onnxruntime(path, images(1, 224), tolerance=1e-4)
