"""demos/search.py against ONNX Runtime."""

import io
import sys

import pytest
import tokenizers
from system.demos.demo_helpers import host_peak, import_demo, run_main
from system.demos.tiny_encoder import reference_ranking, save_encoder

search = import_demo("search")

on_numpy = pytest.mark.parametrize("device", ["cpu"], indirect=True)
EXAMPLES = search.EXAMPLES.splitlines()


def assert_lists(printed, expected):
    found = [line.split(maxsplit=1) for line in printed.replace("> ", "").splitlines()]
    assert [passage for _, passage in found] == [passage for _, passage in expected]
    assert [float(score) for score, _ in found] == pytest.approx([score for score, _ in expected], abs=6e-4)


@on_numpy
def test_padded_batches_rank_as_single_texts_do(device, tmp_path, capsys):
    tokenizer = save_encoder(tmp_path)
    tokenizer.enable_truncation(search.LONGEST_TEXT)
    passages = [*EXAMPLES, *EXAMPLES[0].split(), "Café", "abc " * 90 + "xyz " * 90 + "end"]
    # As Notepad saves it, with an empty line and a repeated one.
    (tmp_path / "notes.txt").write_text("\r\n".join([*passages, " ", "Café "]), "utf-8-sig", newline="")
    arguments = ["--model", tmp_path, "--passages", tmp_path / "notes.txt", "--top", 99]
    status, printed, _ = run_main(search, capsys, "a late train", *arguments)
    assert status == 0 and len(passages) > search.BATCH
    assert_lists(
        printed, reference_ranking(tmp_path / "onnx/model.onnx", tokenizer, passages, "a late train")
    )


@on_numpy
def test_it_asks_for_queries_until_an_empty_line(device, tmp_path, capsys, monkeypatch):
    tokenizer = save_encoder(tmp_path)
    monkeypatch.setattr(sys, "stdin", io.StringIO("dogs\n\nunread\n"))
    status, printed, _ = run_main(search, capsys, "--model", tmp_path)
    assert status == 0
    assert_lists(printed, reference_ranking(tmp_path / "onnx/model.onnx", tokenizer, EXAMPLES, "dogs")[:3])


@on_numpy
def test_bad_passages_and_models_are_named(device, tmp_path, capsys):
    def error(*arguments):
        status, _, printed = run_main(search, capsys, "--model", tmp_path, *arguments)
        assert status
        return printed

    save_encoder(tmp_path)
    notes = tmp_path / "notes.txt"
    assert "notes.txt" in error("a", "--passages", notes)
    notes.write_text("\n \n")
    assert "no passages" in error("a", "--passages", notes)
    notes.write_text("Café", "cp1252")
    assert "notes.txt is not UTF-8" in error("a", "--passages", notes)
    assert "The query is empty" in error(" ")
    assert "--top must be" in error("a", "--top", 0)
    model = tmp_path / "onnx" / "model.onnx"
    model.write_bytes(model.read_bytes().replace(b"input_ids", b"spectrums"))
    assert "its inputs are spectrums, attention_mask" in error("a")
    model.write_bytes(model.read_bytes()[:500])
    assert "model.onnx" in error("a")


@pytest.mark.long
def test_minilm_matches_onnx_runtime_and_finds_a_paraphrase(gpu, capsys):
    tokenizer = tokenizers.Tokenizer.from_file(str(search.find(search.DEFAULT_MODEL, "tokenizer.json")))
    tokenizer.no_padding()
    query = "Can I bring my puppy?"
    status, printed, _ = run_main(search, capsys, query, "--top", 10)
    assert status == 0 and "Dogs and cats" in printed.splitlines()[0]
    file = search.find(search.DEFAULT_MODEL, *search.MODEL_NAMES)
    assert_lists(printed, reference_ranking(file, tokenizer, EXAMPLES, query))


@pytest.mark.long
def test_loading_minilm_holds_no_copy_of_the_weights_on_the_host(gpu):
    file = search.find(search.DEFAULT_MODEL, *search.MODEL_NAMES)
    assert host_peak(lambda: search.InferenceSession(file)) < file.stat().st_size / 4
