"""demos/pretrained.py with the Hub's client offline, over a cache that the test writes."""

import huggingface_hub.constants
import pytest
from system.demos.demo_helpers import import_demo

pretrained = import_demo("pretrained")


def test_a_cached_file_is_found_offline_under_any_of_its_names(tmp_path, monkeypatch):
    model, commit = tmp_path / "models--owner--model", "0" * 40
    cached = model / "snapshots" / commit / "unet" / "config.json"
    for path, text in {model / "refs" / "main": commit, cached: "{}"}.items():
        path.parent.mkdir(parents=True)
        path.write_text(text)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)

    assert pretrained.find("owner/model", "config.json", "unet/config.json") == cached
    with pytest.raises(OSError, match=r"owner/model is not a folder here.*\n  absent.json: "):
        pretrained.find("owner/model", "absent.json")
