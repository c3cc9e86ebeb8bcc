"""The speech page, against Piper's own program."""

from contextlib import contextmanager
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from playwright.sync_api import expect
from support.tiny_models import edit_json
from system.browser.hub import running_hub
from system.browser.visiting import check_layouts, download, load, open_page, outcome, press, press_stop
from system.demos.tiny_voice import VOICE_FILE, assert_sounds_like_piper, save_voice

VOICES = "rhasspy/piper-voices"
# npm's release of eSpeak NG stresses some sentences otherwise than Piper's, but not these.
TEXT = "Hello, world! We can hear you now."


@contextmanager
def voice_loaded(page, site_url, folder, without=None):
    with running_hub() as hub:
        hub.publish(VOICES, folder)
        page.emulate_media(reduced_motion="reduce")  # animations take much of a software renderer's time
        open_page(page, f"{site_url}speech.html", without, hub)
        assert press(page, "#load") == ""
        yield hub


def speak(page, text, variation=0):
    page.fill("#text", text)
    page.fill("#variation", str(variation))
    assert press(page, "#speak") == ""
    return download(page, "#save")


def test_the_page_speaks_as_piper_does(page, site_url, tmp_path):
    voice = save_voice(tmp_path / VOICE_FILE)
    save_voice(tmp_path / "german.onnx")
    edit_json(tmp_path / "german.onnx.json", espeak={"voice": "de"})
    with voice_loaded(page, site_url, tmp_path) as hub:
        assert page.is_hidden("#no-jspi")
        assert_sounds_like_piper(wav := speak(page, TEXT), voice, TEXT)
        assert "real-time factor" in page.text_content("#readout")
        page.wait_for_function("audio.currentTime > 0")
        check_layouts(page, "speech")

        assert "only English" in load(page, f"{hub.url}/{VOICES}/resolve/main/german.onnx")
        assert speak(page, TEXT, variation=1) != wav
        page.fill("#text", "...")
        assert press(page, "#speak") == "The text has no words to say."

        page.fill("#text", "Go on. " * 300)
        page.click("#speak")
        expect(page.locator("#readout")).to_contain_text("of 300 sentences")
        assert press_stop(page) == "Stopping…" and outcome(page) == ""
        assert page.text_content("#readout").startswith("Stopped after")


@pytest.mark.long
@pytest.mark.parametrize("without", [None, "jspi"])
def test_the_real_voice(page, site_url, without):
    hf_hub_download(VOICES, f"{VOICE_FILE}.json")
    voice = Path(hf_hub_download(VOICES, VOICE_FILE))
    with voice_loaded(page, site_url, voice.parents[VOICE_FILE.count("/")], without):
        assert page.is_visible("#no-jspi") == bool(without)
        assert_sounds_like_piper(speak(page, "Hello, world!"), voice, "Hello, world!")
        print(page.text_content("#readout"))
