"""Loading a language model by its name on the Hub, with the real client and a local server."""

import json
import threading
from types import SimpleNamespace

import huggingface_hub
import pytest
import safetensors.torch
import transformers
from huggingface_hub import constants
from support.mock_hub import NAME, MockHub
from support.tiny_gguf import save_gguf
from support.tiny_models import TEMPLATE, reference_reply, save_model

from wgpu_tensor.models import Chat, load
from wgpu_tensor.models._checkpoints import open_checkpoint
from wgpu_tensor.models._names import choose_gguf, hub_name

OWN_FILE = "chat_template.jinja"
OPTIONAL_FILES = [OWN_FILE, "generation_config.json", "tokenizer_config.json"]


@pytest.fixture(scope="module", params=["1GB", "20KB"], ids=["whole", "sharded"])
def model(request, tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("model"), max_shard_size=request.param)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Of a model whose template, and one of whose end tokens, are each in one optional file only."""
    return files_in(save_model(tmp_path_factory.mktemp("model"))) | {
        OWN_FILE: TEMPLATE.encode(),
        "tokenizer_config.json": b'{"bos_token": "<start>"}',
        "generation_config.json": b'{"eos_token_id": 7}',
    }


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with MockHub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", server.url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        # The client waits for half a minute in all between its retries.
        clock = SimpleNamespace(**vars(huggingface_hub.utils._http.time) | {"sleep": lambda seconds: None})
        monkeypatch.setattr(huggingface_hub.utils._http, "time", clock)
        yield server
        server.shutdown()


def go_offline():
    constants.HF_HUB_OFFLINE = True  # which the `hub` fixture undoes


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def assert_replies_as(folder):
    reply = Chat.from_pretrained(NAME, device="cpu").reply("Hi", max_new_tokens=4)
    assert "".join(reply) == reference_reply(folder, "Hi", 4)[1]


def vocabulary():
    return open_checkpoint(NAME).vocabulary()


def cache_all_but(missing, files):
    for name in files.keys() - {missing}:
        huggingface_hub.hf_hub_download(NAME, name)


@pytest.mark.parametrize("is_mirror", [True, False], ids=["mirror", "hub"])
def test_a_model_loads_without_a_listing_and_then_offline(is_mirror, hub, model):
    hub.is_mirror = is_mirror
    hub.publish(files_in(model))
    assert_replies_as(model)
    assert not [path for path in hub.requests if path.startswith("/api/models")]

    hub.statuses = dict.fromkeys([*files_in(model), OWN_FILE, "model.safetensors"], 503)
    assert_replies_as(model)
    go_offline()
    hub.requests.clear()
    assert_replies_as(model)
    assert not hub.requests


def cache_by_listing():
    huggingface_hub.snapshot_download(NAME)


def cache_by_transformers():
    transformers.PreTrainedTokenizerFast.from_pretrained(NAME)
    transformers.AutoModelForCausalLM.from_pretrained(NAME)


@pytest.mark.parametrize("fill_cache", [cache_by_listing, cache_by_transformers])
def test_what_others_cached_loads_offline(fill_cache, hub, model):
    hub.is_mirror = False
    hub.publish(files_in(model))
    fill_cache()
    go_offline()
    assert_replies_as(model)


def test_one_load_keeps_to_one_commit(hub, files):
    hub.publish(files)
    checkpoint = open_checkpoint(NAME)
    hub.publish(files | {OWN_FILE: b"newer"})
    assert checkpoint.vocabulary().template == TEMPLATE
    assert vocabulary().template == "newer"


@pytest.mark.parametrize("missing", OPTIONAL_FILES)
@pytest.mark.parametrize("trouble", ["offline", 403, 500])
def test_a_file_that_may_exist_is_never_taken_as_absent(trouble, missing, hub, files):
    hub.publish(files)
    cache_all_but(missing, files)
    if trouble == "offline":
        go_offline()
    else:
        hub.statuses[missing] = trouble
    with pytest.raises(OSError, match=f"{missing} of {NAME} is not cached.*{trouble}"):
        vocabulary()

    constants.HF_HUB_OFFLINE, hub.statuses = False, {}
    assert vocabulary()[2:5] == (TEMPLATE, {"bos_token": "<start>"}, {7})


def test_a_cached_listing_does_not_excuse_a_file_that_it_names(hub, files):
    hub.is_mirror = False
    hub.publish(files)
    huggingface_hub.snapshot_download(NAME, ignore_patterns=OWN_FILE)
    go_offline()
    with pytest.raises(OSError, match=f"{OWN_FILE} of {NAME} is not cached"):
        vocabulary()


def test_a_mirror_without_the_model_does_not_rule_a_file_out(hub, files):
    hub.publish(files)
    cache_all_but(OWN_FILE, files)
    hub.commits.clear()
    with pytest.raises(OSError, match=f"{OWN_FILE} of {NAME} is not cached.*404"):
        vocabulary()


def test_a_mirrors_404_is_not_final(hub, files):
    hub.publish(files)
    hub.statuses[OWN_FILE] = 404
    assert vocabulary().template is None
    assert huggingface_hub.try_to_load_from_cache(NAME, OWN_FILE) is None
    hub.statuses.clear()
    assert vocabulary().template == TEMPLATE


def test_the_folder_that_the_error_names_loads(hub, model):
    hub.publish(files_in(model))
    cache_all_but(None, files_in(model))
    go_offline()
    with pytest.raises(OSError, match="name its folder instead: ") as caught:
        vocabulary()
    assert open_checkpoint(str(caught.value).rpartition("instead: ")[2]).vocabulary().template == TEMPLATE


def test_missing_weights_are_named(hub, model):
    last = max(name for name in files_in(model) if name.endswith(".safetensors"))
    hub.publish({name: body for name, body in files_in(model).items() if name != last})
    with pytest.raises(FileNotFoundError, match=f"{last} is missing from {NAME}"):
        Chat.from_pretrained(NAME, device="cpu")


def test_an_unknown_name_is_refused(hub):
    with pytest.raises(OSError, match=f"{NAME} is not a folder here.*404"):
        vocabulary()


def test_a_model_that_cannot_run_costs_only_its_config(hub, files):
    hub.publish(files | {"config.json": json.dumps({"model_type": "mamba"}).encode()})
    with pytest.raises(ValueError, match="mamba"):
        Chat.from_pretrained(NAME, device="cpu")
    assert {path.rpartition("/")[2] for path in hub.requests if "/resolve/" in path} == {"config.json"}


def test_a_cached_index_may_name_the_single_file(hub, files):
    index = "model.safetensors.index.json"
    names = safetensors.torch.load(files["model.safetensors"])
    hub.publish(
        files | {index: json.dumps({"weight_map": dict.fromkeys(names, "model.safetensors")}).encode()}
    )
    huggingface_hub.hf_hub_download(NAME, index)
    assert load(NAME, device="cpu").state_dict().keys() == names.keys()


def test_a_revision_of_a_folder(hub, files):
    hub.publish(files)
    hub.publish(files | {OWN_FILE: b"newer"})
    hub.branches["refs/pr/1"] = first = next(iter(hub.commits))
    for revision in (first, "refs/pr/1"):
        assert open_checkpoint(f"{NAME}@{revision}").vocabulary().template == TEMPLATE
    with pytest.raises(OSError, match="404"):
        open_checkpoint(f"{NAME}@other")


@pytest.fixture(scope="module")
def gguf_files(tmp_path_factory):
    folder, target = (
        save_model(tmp_path_factory.mktemp("model"), intermediate_size=64),
        tmp_path_factory.mktemp("gguf"),
    )
    save_gguf(folder, target / "tiny-Q8_0.gguf", "Q8_0", split_max_tensors=12)
    parts = {f"Q8_0/{name}": body for name, body in files_in(target).items()}
    return parts | {"tiny.Q4_0.gguf": save_gguf(folder, target / "whole", "Q4_0").read_bytes()}


@pytest.mark.parametrize(
    ("choice", "format"),
    [
        (":q8_0", "Q8_0"),
        (":Q4_0@v1", "Q4_0"),
        ("@v1:Q8_0", "Q8_0"),
        ("/tiny.Q4_0.gguf@v1", "Q4_0"),
        ("/Q8_0/tiny-Q8_0-00001-of-00002.gguf", "Q8_0"),
    ],
)
def test_a_gguf_model_loads_by_name_and_then_offline(choice, format, hub, gguf_files):
    hub.is_mirror = ".gguf" in choice  # a named file needs no listing
    hub.publish(gguf_files)
    if "@" in choice:
        hub.branches["v1"] = next(iter(hub.commits))
        hub.publish({})
    assert load(NAME + choice, device="cpu").lm_head.format == format
    assert all(format in path for path in hub.requests if "/resolve/" in path)
    go_offline()
    assert load(NAME + choice, device="cpu").lm_head.format == format


def test_a_gguf_model_that_is_not_found_gets_the_way_out(hub, gguf_files):
    hub.publish(gguf_files)
    with pytest.raises(OSError, match=f"could not be listed.*{NAME}/FILE.gguf"):
        load(f"{NAME}:Q4_0")
    hub.is_mirror = False
    with pytest.raises(FileNotFoundError, match=r"no GGUF models in Q5_0.*tiny\.Q4_0\.gguf"):
        load(f"{NAME}:Q5_0")
    with pytest.raises(OSError, match=f"{NAME}:Q4_K_M"):
        load(NAME)


def test_a_quantization_is_a_whole_word():
    files = [
        f"m-{each}.gguf" for each in ("BF16", "F16", "Q4_K", "Q4_K_M", "UD-Q4_K_M", "UD-Q4_K_XL", "IQ4_XS")
    ]
    files += ["mmproj-m-F16.gguf", "m-Q4_K-00001-of-00002.gguf", "m-Q4_K-00002-of-00002.gguf", "F16.md"]
    for quant in ("F16", "Q4_K", "Q4_K_M", "UD-Q4_K_M"):
        assert choose_gguf(files, NAME, quant.lower()) == f"m-{quant}.gguf"
    assert choose_gguf(files, NAME, "Q4_K_XL") == "m-UD-Q4_K_XL.gguf"
    with pytest.raises(ValueError, match="2 GGUF models in F16"):
        choose_gguf([*files, "larger-F16.gguf"], NAME, "F16")


def test_a_path_is_never_taken_for_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my" / "models").mkdir(parents=True)
    for path in ("my/models", "my/models/typo.gguf", "no/such.gguf", "a/b/../c.gguf", "a/b@../c", "./a/b"):
        assert hub_name(path) is None
