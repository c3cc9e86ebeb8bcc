"""Exports `transformers` models with `torch.onnx`. As a script, it writes the tiny fixtures.

The newer exporter needs `onnxscript`.
"""

import warnings
from pathlib import Path

import onnx
import torch

FIXTURES = Path(__file__).parent.parent / "fixtures" / "onnx"
EXPORTERS = {"torchscript": {"dynamo": False, "opset_version": 14}, "dynamo": {"dynamo": True}}


class _FirstOutput(torch.nn.Module):
    def __init__(self, model, names):
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs):
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def _export(model, inputs, free_dims, path, exporter):
    options = dict(EXPORTERS[exporter])
    if options["dynamo"]:
        dims = dict.fromkeys(range(len(free_dims)), torch.export.Dim.DYNAMIC)
        options |= {"dynamic_shapes": {"inputs": tuple(dims for _ in inputs)}, "verbose": False}
    else:
        options["dynamic_axes"] = {name: dict(enumerate(free_dims)) for name in inputs}
    wrapped = _FirstOutput(model, list(inputs)).eval()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(wrapped, tuple(inputs.values()), path, input_names=list(inputs), **options)
    return path


def text_model(model, path, exporter):
    mask = torch.ones(2, 7, dtype=torch.int64).tril(4)
    inputs = {"input_ids": torch.ones_like(mask), "attention_mask": mask}
    return _export(model, inputs, ["batch", "length"], path, exporter)


def image_model(model, side, path, exporter):
    return _export(model, {"pixel_values": torch.zeros(2, 3, side, side)}, ["batch"], path, exporter)


def _without_notes(path):
    """The newer exporter notes each node's stack trace, and keeps the weights in a second file."""
    model = onnx.load(path)
    for each in (model.graph, *model.graph.node, *model.graph.value_info, *model.graph.initializer):
        each.ClearField("metadata_props")
    model.graph.ClearField("value_info")
    onnx.save(model, path)
    path.with_suffix(".onnx.data").unlink(missing_ok=True)


def _shaken(model):
    """Fresh weights are small and the biases zero, which would hide mistakes."""
    with torch.no_grad():
        for each in model.parameters():
            each += 0.2 * torch.randn_like(each)
    return model


def write_fixtures():
    import transformers as hf

    torch.manual_seed(0)
    sizes = {"vocab_size": 32, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes["max_position_embeddings"] = 32
    texts = {
        "bert": hf.BertModel(hf.BertConfig(**sizes, intermediate_size=32)),
        "gpt2": hf.GPT2Model(hf.GPT2Config(**sizes, use_cache=False)),
    }
    resnet = hf.ResNetConfig(embedding_size=4, hidden_sizes=[4, 8], depths=[1, 1], layer_type="basic")
    classifier = _shaken(hf.ResNetForImageClassification(resnet))
    for exporter in EXPORTERS:
        for name, model in texts.items():
            _without_notes(text_model(_shaken(model), FIXTURES / f"{name}_{exporter}.onnx", exporter))
        _without_notes(image_model(classifier, 20, FIXTURES / f"resnet_{exporter}.onnx", exporter))


if __name__ == "__main__":
    write_fixtures()
