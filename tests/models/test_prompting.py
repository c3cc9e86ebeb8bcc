"""Tokenizers' settings and chat templates: folders against transformers, GGUF files against llama.cpp."""

import json
import shutil
import subprocess

import pytest
import tokenizers
import transformers
from gguf import TokenType
from support.tiny_gguf import CORPUS, byte_level_metadata, save_gguf, sentence_piece_metadata
from support.tiny_models import END, START, edit_json, save_model

from wgpu_tensor.models._checkpoints import open_checkpoint
from wgpu_tensor.models._folder import Folder
from wgpu_tensor.models._gguf_vocabulary import read_gguf_vocabulary
from wgpu_tensor.models._prompting import Prompting, read_vocabulary
from wgpu_tensor.models._reply import Detokenizer

TEXTS = [
    *CORPUS,
    "<s>the</s> other<s> the",
    " a<start> b <end> <new>c<tool> [X]  d",
    "I'LL paY 1234567/\n東京",
]
MESSAGES = [
    {"role": "user", "content": "the é<new>"},
    {"role": "assistant", "content": "other", "name": None},
]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("llama"), intermediate_size=64)


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model")


def prompting_of(model):
    vocabulary = (
        read_vocabulary(Folder(str(model))) if model.is_dir() else open_checkpoint(model).vocabulary()
    )
    return Prompting(vocabulary, str(model), None)


def assert_as_in_transformers(folder):
    ours, theirs = prompting_of(folder), transformers.AutoTokenizer.from_pretrained(folder)
    for text in TEXTS:
        ids = theirs.encode(text)
        assert ours.encode_plain(text) == ids, text
        assert ours.tokenizer.decode(ids) == theirs.decode(ids, skip_special_tokens=True)
    expected = theirs.apply_chat_template(MESSAGES, add_generation_prompt=True, return_dict=False)
    assert ours.encode(MESSAGES) == expected


def from_metadata(metadata):
    vocabulary = read_gguf_vocabulary({"general.architecture": "llama"} | metadata, "a file")
    return Prompting(vocabulary, "a file", None)


@pytest.mark.parametrize(
    ("model_type", "settings"),
    [
        ("llama", {}),
        ("llama", {"legacy": False}),
        ("llama", {"legacy": True}),
        ("llama", {"add_prefix_space": False}),
        ("llama", {"legacy": False, "tokenizer_class": "PreTrainedTokenizerFast"}),
        ("mistral", {"legacy": False}),
        ("phi3", {"legacy": False}),
    ],
    ids=str,
)
def test_the_spaces_of_a_llama_2_tokenizer(model_type, settings, folder):
    metadata = {"general.architecture": "llama"} | sentence_piece_metadata(400)
    (folder / "tokenizer.json").write_text(read_gguf_vocabulary(metadata, "a file").definition)
    usual = {"tokenizer_class": "LlamaTokenizer", "bos_token": "<s>", "eos_token": "</s>"}
    edit_json(folder / "tokenizer_config.json", **usual | settings)
    edit_json(folder / "config.json", model_type=model_type, rope_parameters=None)
    assert_as_in_transformers(folder)


DECODER = {
    "256": {"content": "<start>", "special": True, "rstrip": True, "normalized": False},
    "257": {"content": "<end>", "special": True, "lstrip": True, "normalized": False},
    "259": {"content": "<tool>", "special": False, "normalized": False},
    "258": {"content": "<new>", "special": True, "normalized": False},
}
MAP = {"bos_token": {"content": "<new>", "rstrip": True}, "pad_token": "[X]", "eos_token": "<start>"}


@pytest.mark.parametrize(
    "files",
    [
        {"special_tokens_map.json": MAP},
        {"special_tokens_map.json": {"additional_special_tokens": ["<new>", "[X]"]}},
        {"special_tokens_map.json": MAP, "added_tokens.json": {"<tool>": 258, "<new>": 259}},
        {"special_tokens_map.json": MAP, "tokenizer_config.json": {"added_tokens_decoder": DECODER}},
        {"tokenizer_config.json": {"extra_special_tokens": {"tool_token": "<tool>"}, "unk_token": "[X]"}},
        {"tokenizer_config.json": {"added_tokens_decoder": DECODER, "split_special_tokens": True}},
        {"tokenizer_config.json": {"tokenizer_class": "LlamaTokenizer", "add_eos_token": True}},
    ],
)
def test_the_files_beside_a_tokenizer(files, folder):
    for name, values in files.items():
        if not (folder / name).exists():
            (folder / name).write_text("{}")
        edit_json(folder / name, **values)
    assert_as_in_transformers(folder)


@pytest.mark.parametrize(
    "settings", [{"added_tokens_decoder": [1]}, {"split_special_tokens": "yes"}, {"extra_special_tokens": 3}]
)
def test_a_bad_setting_is_named(settings, folder):
    edit_json(folder / "tokenizer_config.json", **settings)
    with pytest.raises(ValueError, match=next(iter(settings))):
        prompting_of(folder)


@pytest.mark.parametrize(
    "template",
    [
        "{{ documents is none }} {{ tools is none }} {{ 'name' in messages[1] }}",
        "{% for m in messages %} {%- generation -%} {{ m.content }}\n {% endgeneration %}\n.{% endfor %}",
        "{% set x = 1 %}{% generation %}{% set x = 2 %}{{ x }}{% endgeneration %}{{ x }}",
    ],
)
def test_what_a_template_may_use(template, folder):
    (folder / "chat_template.jinja").write_text(template)
    assert_as_in_transformers(folder)


def test_generation_config_overrides_the_end_tokens_of_config(folder):
    edit_json(folder / "config.json", eos_token_id=[5, END])
    edit_json(folder / "generation_config.json", eos_token_id=[6, END])
    assert prompting_of(folder).stop_tokens == {6, END}


@pytest.mark.parametrize("template", ["the", "{{ bos_token }}the{{ eos_token }}"])
def test_a_gguf_chat_gets_its_start_and_end_token_once(template):
    metadata = sentence_piece_metadata(400) | {"tokenizer.chat_template": template}
    text = from_metadata(metadata).encode_plain("the", add_special_tokens=False)
    both = from_metadata(metadata | {"tokenizer.ggml.add_eos_token": True})
    assert both.encode("") == both.encode_plain("the") == [1, *text, 2]
    neither = from_metadata(metadata | {"tokenizer.ggml.add_bos_token": False})
    assert neither.encode("") == (text if template == "the" else [1, *text, 2])


def with_tokens(metadata, added):
    columns = {"tokens": list(added), "token_type": [*map(int, added.values())], "scores": [0.0] * len(added)}
    return metadata | {
        key: metadata[key] + more
        for name, more in columns.items()
        if (key := f"tokenizer.ggml.{name}") in metadata
    }


def test_the_end_tokens_of_a_gguf_file(original):
    metadata = byte_level_metadata(json.loads((original / "tokenizer.json").read_bytes()))
    added = dict.fromkeys(["<end_of_turn>", "<EOT>", "<|file_sep|>", "</s>", "<b>"], TokenType.USER_DEFINED)
    metadata = with_tokens(metadata, added) | {
        "tokenizer.ggml.merges": [],
        "tokenizer.ggml.eos_token_id": END,
    }
    assert from_metadata(metadata).stop_tokens == {END, 258, 259, 260}


def byte_level(pre):
    """Merges are learned across the cuts, so that a cut in the wrong place changes the tokens."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = steps = tokenizers.pre_tokenizers.ByteLevel(False, use_regex=False)
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=450, initial_alphabet=steps.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator([*CORPUS, TEXTS[-1]], trainer)
    tokenizer.add_special_tokens(["<start>", "<end>"])
    ids = {f"tokenizer.ggml.{name}_token_id": 450 + at for at, name in enumerate(("bos", "eos"))}
    return byte_level_metadata(json.loads(tokenizer.to_str())) | ids | {"tokenizer.ggml.pre": pre}


def phi3():
    added = {"<tool>": TokenType.CONTROL, "<|endoftext|>": TokenType.CONTROL, "<new>": TokenType.USER_DEFINED}
    return with_tokens(sentence_piece_metadata(400), added) | {"general.name": "Phi3"}


def gemma():
    """Its runs of white space are tokens that are matched whole."""
    metadata = with_tokens(sentence_piece_metadata(400, False), {"  ": TokenType.USER_DEFINED})
    tokens, kinds = metadata["tokenizer.ggml.tokens"], metadata["tokenizer.ggml.token_type"]
    for at, token in enumerate(tokens):
        kinds[at] = kinds[at] if token.strip("\n") else int(TokenType.USER_DEFINED)
    return metadata


def test_phi_3_drops_the_space_after_its_markers():
    ours = from_metadata(phi3())
    assert ours.encode_plain("<tool>\n the") == ours.encode_plain("<tool>the")
    assert ours.encode_plain("<s>\n the") != ours.encode_plain("<s>the")


@pytest.mark.parametrize(
    ("pre", "words"),
    [
        ("gpt-4o", ["I'LL", " pa", "Y", " ", "123", "45", "!/\n/"]),
        ("tekken", ["I", "'LL", " pa", "Y", " ", *"12345", "!/\n/"]),
        ("dbrx", ["I", "'LL", " paY", " ", "123", "45", "!/\n", "/"]),
    ],
)
def test_where_text_is_cut(pre, words):
    text, cutter = "".join(words), from_metadata(byte_level(pre)).tokenizer._tokenizer.pre_tokenizer
    assert [text[start:end] for _, (start, end) in cutter.pre_tokenize_str(text)] == words


@pytest.mark.long
@pytest.mark.parametrize("kind", ["qwen2", "tekken", "dbrx", "gpt-4o", "mistral", "phi3", "gemma"])
def test_gguf_vocabularies_match_llama_cpp(kind, original, tmp_path):
    """Needs llama.cpp's `llama-tokenize` on PATH."""
    makers = {"phi3": phi3, "gemma": gemma, "mistral": lambda: sentence_piece_metadata(400)}
    metadata = makers[kind]() if kind in makers else byte_level(kind)
    metadata["tokenizer.ggml.add_eos_token"] = kind == "mistral"
    path = save_gguf(original, tmp_path / "model.gguf", metadata=metadata)
    command = ["llama-tokenize", "--model", path, "--stdin", "--ids", "--no-escape", "--log-disable"]
    text = "\n".join(TEXTS)
    result = subprocess.run(command, input=text.encode(), capture_output=True, check=True)
    assert prompting_of(path).encode_plain(text) == json.loads(result.stdout)


@pytest.mark.parametrize("kind", ["bytes", "pieces"])
def test_text_is_decoded_a_few_tokens_at_a_time(kind, original):
    prompting = prompting_of(original) if kind == "bytes" else from_metadata(sentence_piece_metadata(400))
    start = "<start>" if kind == "bytes" else "<s>"
    ids, lengths = prompting.encode_plain(f" the 東京🙂  é{start} other " * 20), []
    detokenizer = Detokenizer(lambda tokens: lengths.append(len(tokens)) or prompting.decode(tokens))
    pieces = [*map(detokenizer.add, ids), detokenizer.flush()]
    assert "".join(pieces) == prompting.decode(ids) and "🙂" in pieces and max(lengths) <= 8


def test_a_character_that_never_ends_is_given_at_last(original):
    prompting = prompting_of(original)
    detokenizer = Detokenizer(prompting.decode)
    pieces = [detokenizer.add(each) for each in [START, *prompting.encode_plain("é🙂")[:-1]]]
    assert ("".join(pieces), detokenizer.flush(), detokenizer.flush()) == ("é", "\ufffd", "")
