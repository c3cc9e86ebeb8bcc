"""The chat page, with small models served from loopback."""

import json

from playwright.sync_api import expect
from support.tiny_gguf import save_gguf, sentence_piece_metadata
from support.tiny_models import END, save_model
from system.browser.harness import serving
from system.browser.launchers import chromium_page

from wgpu_tensor.models import Chat

PATIENCE_MS = 180_000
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
    page.keyboard.press("Enter")
    expect(page.locator("#send")).to_be_enabled(timeout=PATIENCE_MS)
    assert page.is_hidden("#failure"), page.text_content("#failure")
    reply = page.locator("#transcript .assistant").last
    return reply.text_content(), json.loads(reply.get_attribute("data-tokens"))


def test_the_page_chats_as_the_desktop_does(site, tmp_path):
    folder = save_model(tmp_path / "model")
    with serving(site, {"models": tmp_path}) as server, chromium_page() as page:
        page.goto(f"{server.url}chat.html?model=/models/model/")
        page.click("#load")
        expect(page.locator("#prompt")).to_be_focused(timeout=PATIENCE_MS)
        expect(page.locator("#device")).to_contain_text("Adapter")
        page.fill("#max-new-tokens", "12")

        first = ask(page, MARKUP)
        assert first == desktop_reply(folder, MARKUP)
        assert (
            page.text_content("#transcript .user") == MARKUP and not page.locator("#transcript p *").count()
        )
        expect(page.locator("#readout")).to_contain_text("tokens/s")
        turns = [("user", MARKUP), ("assistant", first[0]), ("user", "More")]
        assert ask(page, "More") == desktop_reply(folder, [{"role": r, "content": c} for r, c in turns])

        page.click("#clear")
        assert ask(page, MARKUP) == first

        page.click("#clear")
        page.fill("#max-new-tokens", "800")
        page.fill("#prompt", "Go on")
        page.click("#send")
        page.wait_for_function("document.querySelector('#transcript').lastChild.textContent")
        page.click("#stop")
        expect(page.locator("#send")).to_be_enabled(timeout=PATIENCE_MS)
        stopped = json.loads(page.get_attribute(".assistant", "data-tokens"))
        assert len(stopped) < 800 and stopped[-1] != END

        page.fill("#prompt", "word " * 300)
        page.keyboard.press("Enter")
        expect(page.locator("#failure pre")).to_contain_text("The prompt is too long")
        expect(page.locator("#prompt")).to_have_value("word " * 300)

        page.fill("#model", "/models/missing/")
        page.click("#load")
        expect(page.locator("#failure pre")).to_have_text(
            f"config.json is missing from {server.url}models/missing/."
        )
        expect(page.locator("#send")).to_be_disabled()

        check_gguf_files_from_disk(page, tmp_path)  # on this page, since starting Python is the slow part


def check_gguf_files_from_disk(page, tmp_path):
    folder = save_model(tmp_path / "blocks", intermediate_size=96)
    files = [
        save_gguf(folder, tmp_path / "<b>bytes.gguf", "Q8_0"),
        save_gguf(folder, tmp_path / "pieces.gguf", "Q8_0", sentence_piece_metadata()),
    ]
    (tmp_path / "cut.gguf").write_bytes(files[0].read_bytes()[:-100])
    with page.expect_file_chooser() as asked:
        page.click("#browse")
    asked.value.set_files(tmp_path / "cut.gguf")
    expect(page.locator("#failure pre")).to_contain_text("cut.gguf is truncated", timeout=PATIENCE_MS)

    for file in files:
        page.set_input_files("#file", file)
        expect(page.locator("#model-help")).to_have_text(f"Loaded {file.name}", timeout=PATIENCE_MS)
        page.fill("#max-new-tokens", "12")
        # Random models say bytes that are not UTF-8, which the two libraries replace in different ways.
        tokens = ask(page, MARKUP)[1]
        assert tokens == desktop_reply(file, MARKUP)[1] and len(set(tokens)) > 3


def test_sharded_weights_load_and_generate_without_jspi(pyodide):
    folder = save_model(pyodide.folder / "model", "qwen2", max_shard_size="20KB")
    text, tokens, sizes = pyodide.run_script(WITHOUT_JSPI, {"text": MARKUP}, without=["jspi"])
    assert (text, tokens) == desktop_reply(folder, MARKUP)
    assert sizes == {file.name: file.stat().st_size for file in folder.iterdir()}
