"""Uses the site's pages through Playwright, as a visitor does."""

import json
import os
import re
from pathlib import Path

from playwright.sync_api import expect

PATIENCE_MS = 180_000
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 340, "height": 700}

expect.set_options(timeout=PATIENCE_MS)


def prepare(page, hub=None, without=None):
    """Names on the Hub then lead to `hub`, and the browser lacks `without`: "jspi" or "webgpu"."""
    page.set_default_timeout(PATIENCE_MS)
    if hub:
        page.add_init_script(f"""
            const {{ postMessage }} = Worker.prototype;
            Worker.prototype.postMessage = function (message, transfer) {{
                if (message.env) message.env.HF_ENDPOINT = {hub.url!r};
                postMessage.call(this, message, transfer);
            }};""")
    if without:
        removal = (Path(__file__).parent / "pages" / "remove_features.js").read_text()
        removal = removal.replace("location.search", repr(f"without={without}"))
        page.add_init_script(removal)
        # A worker whose script came from `page.route` could not reach a second server on loopback.
        page.add_init_script(f"""
            window.Worker = class extends Worker {{
                constructor(url, options) {{
                    const source = `import "${{url}}";` + {json.dumps(removal)};
                    super(URL.createObjectURL(new Blob([source], {{ type: "text/javascript" }})), options);
                }}
            }};""")


def open_page(page, url, without=None, hub=None):
    prepare(page, hub, without)
    page.goto(url)
    page.locator("#device[data-state]:not([data-state=starting])").wait_for()
    return page


def outcome(page):
    """Waits for a model's page to rest. Gives the error that it shows, which has to be in view, or ""."""
    expect(page.locator("#load")).to_be_enabled()
    if page.is_hidden("#failure"):
        return ""
    expect(page.locator("#failure > p")).to_be_in_viewport(ratio=0.99, timeout=5000)
    return page.text_content("#failure > p")


def press(page, button):
    page.press(button, "Enter")
    return outcome(page)


def load(page, model):
    page.fill("#model", model)
    return press(page, "#load")


def press_stop(page):
    """Gives the button's label at that very moment."""
    return page.eval_on_selector("#stop", "(button) => (button.click(), button.textContent)")


def download(page, link):
    with page.expect_download() as started:
        page.click(link)
    return Path(started.value.path()).read_bytes()


def assert_fits_the_screen(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def check_layouts(page, name):
    """Leaves the page at a phone's width. WGPU_TENSOR_SCREENSHOTS names a folder for pictures of it."""
    for size in DESKTOP, PHONE:
        page.set_viewport_size(size)
        assert_fits_the_screen(page)
        for scheme in ("dark", "light") if (folder := os.environ.get("WGPU_TENSOR_SCREENSHOTS")) else ():
            page.emulate_media(color_scheme=scheme)
            page.screenshot(path=Path(folder, f"{name}-{size['width']}-{scheme}.png"), full_page=True)


def run_code(page, code=None):
    """In the playground. Gives the output."""
    if code is not None:
        page.fill("#code", code)
    page.press("#code", "Control+Enter")
    expect(page.locator("#readout")).to_contain_text(re.compile("Finished|Failed"))
    return page.text_content("#output")


def lose_device(page):
    """At the next command that the page's Python sends."""
    page.workers[-1].evaluate("""() => {
        const { createCommandEncoder } = GPUDevice.prototype;
        GPUDevice.prototype.createCommandEncoder = function () {
            this.destroy();
            return createCommandEncoder.call(this);
        };
    }""")
