"""Imports the demos of pretrained models, runs them as commands, and writes small random models for them."""

import importlib
import sys
import tracemalloc
from unittest import mock

import tokenizers
import torch
from support.paths import ROOT

DEMOS = ROOT / "demos"
END_OF_TEXT = 1


def import_demo(name):
    with mock.patch.object(sys, "path", [str(DEMOS), *sys.path]):
        return importlib.import_module(name)


def run_main(demo, capsys, *arguments):
    """The exit status, and what was printed to stdout and to stderr."""
    capsys.readouterr()
    status = 0
    with mock.patch.object(sys, "argv", [demo.__name__, *map(str, arguments)]):
        try:
            demo.main()
        except SystemExit as exit:
            status = exit.code
    return status, *capsys.readouterr()


def host_peak(load):
    """The most that Python and NumPy held at once during `load()`."""
    tracemalloc.start()
    try:
        load()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def randomized(model, spread):
    """Initialization leaves biases at 0 and norms at 1, which would hide their absence."""
    generator = torch.Generator().manual_seed(0)
    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point():
            is_scale = "norm" in name and name.endswith(("weight", "running_var"))
            tensor.normal_(float(is_scale), spread, generator=generator)
    return model.eval()


def save_tokenizer(folder):
    """A token for each letter and a last one for the end, with a length left over from training."""
    letters = "abcdefghijklmnopqrstuvwxyz"
    tokens = ["[PAD]", "[END]", "[UNK]", *letters, *(f"##{each}" for each in letters)]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer = tokenizers.normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = tokenizers.decoders.WordPiece()
    tokenizer.add_special_tokens(tokens[:3])
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        single="$A [END]", special_tokens=[("[END]", END_OF_TEXT)]
    )
    tokenizer.enable_truncation(8)
    tokenizer.enable_padding(length=8)
    tokenizer.save(str(folder / "tokenizer.json"))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer
