"""The chat page, with small models served from loopback."""

import json
import re

import pytest
from playwright.sync_api import expect
from support.tiny_gguf import save_gguf, sentence_piece_metadata
from support.tiny_models import END, FAMILIES, save_model
from system.browser.harness import serving
from system.browser.hub import running_hub
from system.browser.visiting import check_layouts, load, open_page, outcome, press, press_stop

from wgpu_tensor.models import Chat

MARKUP = "<img src=x onerror=alert(1)> héllo 東京"

WITHOUT_JSPI = """
import page
from wgpu_tensor.models import Chat

modules = [await page.import_js(f"vendor/{name}.mjs") for name in ("tokenizers", "jinja")]
sizes = {}
note = lambda file, received, size: sizes.update({file: size})
chat = await Chat.from_pretrained_async(page.url("job/model"), js_modules=modules, on_progress=note)
reply = chat.reply(text, max_new_tokens=12)
["".join([piece async for piece in reply]), reply.tokens, sizes]
"""


def desktop_reply(folder, messages):
    reply = Chat.from_pretrained(folder).reply(messages, max_new_tokens=12)
    return "".join(reply), reply.tokens


def ask(page, text):
    """Sends a message by keyboard, and gives the reply's text and tokens."""
    page.fill("#prompt", text)
    assert press(page, "#prompt") == ""
    reply = page.locator("#transcript .assistant").last
    return reply.text_content(), json.loads(reply.get_attribute("data-tokens"))


def cached_tokens(page):
    return int(re.search(r"(\d+) of \d+ cached", page.text_content("#readout"))[1])


def new_chat(page):
    assert press(page, "#clear") == ""


def test_the_page_chats_as_the_desktop_does(site, page, tmp_path):
    folder = save_model(tmp_path / "model")
    with serving(site, {"models": tmp_path}) as server, running_hub() as hub:
        page.emulate_media(reduced_motion="reduce")  # animations take much of a software renderer's time
        open_page(page, f"{server.url}chat.html?model=/models/model/", hub=hub)
        assert press(page, "#load") == ""
        expect(page.locator("#prompt")).to_be_focused()
        page.fill("#max-new-tokens", "12")

        first = ask(page, MARKUP)
        assert first == desktop_reply(folder, MARKUP) and cached_tokens(page) == 0
        assert (
            page.text_content("#transcript .user") == MARKUP and not page.locator("#transcript p *").count()
        )
        assert page.text_content(".ending") == "Cut off at the longest reply"
        check_layouts(page, "chat")

        # A wrong address or file costs neither the conversation nor the model.
        missing = load(page, "/models/missing/")
        assert missing == f"config.json is missing from {server.url}models/missing/."
        (tmp_path / "notes.gguf").write_text("These are only notes.")
        with page.expect_file_chooser() as asked:
            page.click("#browse")
        asked.value.set_files(tmp_path / "notes.gguf")
        expect(page.locator("#failure:visible")).to_contain_text("notes.gguf")
        assert page.text_content("#model-help") == "/models/model/ is still loaded."
        turns = [("user", MARKUP), ("assistant", first[0]), ("user", "More")]
        assert ask(page, "More") == desktop_reply(folder, [{"role": r, "content": c} for r, c in turns])
        assert cached_tokens(page) > len(MARKUP) and page.locator("#transcript .user").count() == 2

        new_chat(page)
        assert ask(page, MARKUP) == first

        new_chat(page)
        page.fill("#max-new-tokens", "800")
        page.fill("#prompt", "Go on")
        page.click("#send")
        page.wait_for_function("document.querySelector('#transcript').lastChild.textContent")
        assert press_stop(page) == "Stopping…" and outcome(page) == ""
        stopped = json.loads(page.get_attribute(".assistant", "data-tokens"))
        assert len(stopped) < 800 and stopped[-1] != END and page.text_content(".ending") == "Stopped"
        page.fill("#max-new-tokens", "12")
        ask(page, "More")
        assert cached_tokens(page) > len("user: Go on assistant:")

        page.fill("#prompt", "word " * 300)
        assert "The prompt is too long" in press(page, "#prompt")
        expect(page.locator("#prompt")).to_have_value("word " * 300)

        # On this page, since starting Python is the slow part.
        check_gguf_files(page, hub, tmp_path / "gguf")
        other = save_model(tmp_path / "other", **FAMILIES["mistral"])
        hub.publish("someone/other", other, "refs/pr/1")
        assert load(page, "someone/other@refs/pr/1") == ""
        assert page.locator("#transcript .user").count() == 1
        new_chat(page)
        assert ask(page, MARKUP)[1] == desktop_reply(other, MARKUP)[1]


def check_gguf_files(page, hub, tmp_path):
    folder = save_model(tmp_path, intermediate_size=96)
    files = [
        save_gguf(folder, tmp_path / "<b>bytes.gguf", "Q8_0"),
        save_gguf(folder, tmp_path / "pieces-Q8_0.gguf", "Q8_0", sentence_piece_metadata()),
    ]
    (tmp_path / "cut.gguf").write_bytes(files[0].read_bytes()[:-100])
    hub.publish("someone/tiny", tmp_path)
    assert "cut.gguf is truncated" in load(page, "someone/tiny/cut.gguf@main")

    page.set_input_files("#file", files[0])
    expect(page.locator("#model-help")).to_have_text(f"Loaded {files[0].name}")
    for file in files:
        if file is files[1]:
            assert load(page, "someone/tiny:q8_0") == ""
        new_chat(page)
        # Random models say bytes that are not UTF-8, which the two libraries replace in different ways.
        tokens = ask(page, MARKUP)[1]
        assert tokens == desktop_reply(file, MARKUP)[1] and len(set(tokens)) > 3


@pytest.mark.long
def test_sharded_weights_load_and_generate_without_jspi(pyodide):
    folder = save_model(pyodide.folder / "model", "qwen2", max_shard_size="20KB")
    text, tokens, sizes = pyodide.run_script(WITHOUT_JSPI, {"text": MARKUP}, without=["jspi"])
    assert (text, tokens) == desktop_reply(folder, MARKUP)
    assert sizes == {file.name: file.stat().st_size for file in folder.iterdir()}
