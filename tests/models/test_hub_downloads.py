"""Loading a language model by its name on the Hub, with the real client and a local server."""

import json
import threading
from types import SimpleNamespace

import huggingface_hub
import pytest
import transformers
from huggingface_hub import constants
from support.mock_hub import NAME, MockHub
from support.tiny_models import TEMPLATE, reference_reply, save_model

from wgpu_tensor.models import Chat
from wgpu_tensor.models._checkpoints import open_checkpoint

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
