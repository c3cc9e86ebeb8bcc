"""Starting Python and downloading a model when the network fails, in a browser without JSPI."""

import pytest
from playwright.sync_api import expect
from support.tiny_models import save_model
from system.browser.harness import serving
from system.browser.hub import running_hub
from system.browser.launchers import chromium_page
from system.browser.visiting import PHONE, check_layouts, load, lose_device, outcome, prepare, press

from wgpu_tensor._site.serve import SiteHandler

WEIGHTS = "model.safetensors"
# The same as the server's, if the browser's copy is whole and in order.
CACHED_BYTES = "async (url) => [...await (await caches.match(url)).bytes()]"


class _FailingHandler(SiteHandler):
    def do_GET(self):
        if self.server.failing and self.server.failing in self.path:
            self.send_error(503)
        else:
            super().do_GET()


@pytest.fixture(scope="module")
def hub():
    with running_hub() as hub:
        yield hub


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("model"), num_hidden_layers=1)


@pytest.fixture(scope="module")
def server(site):
    with serving(site, handler=_FailingHandler) as server:
        server.failing = None
        yield server


@pytest.fixture(scope="module")
def page(hub):
    with chromium_page() as page:
        page.set_viewport_size(PHONE)
        page.emulate_media(reduced_motion="reduce")  # animations take much of a software renderer's time
        prepare(page, hub, without="jspi")
        yield page


@pytest.fixture
def name(page, server, hub, folder, request):
    """That of a model which the browser has never seen, on a chat page that has been opened."""
    if not page.url.endswith("chat.html"):
        page.goto(f"{server.url}chat.html")
    hub.outage = server.failing = None
    hub.transfers.clear()
    hub.publish(name := f"someone/model{len(hub.repositories)}", folder)
    return name


def assert_cached_whole(page, hub, name):
    cached = page.evaluate(CACHED_BYTES, f"{hub.url}/{name}/resolve/main/{WEIGHTS}")
    assert bytes(cached) == hub.repositories[name, "main"][WEIGHTS]


def stall_and_cancel(page, hub, name, notice):
    hub.faults[WEIGHTS].append("stall")
    page.fill("#model", name)
    page.press("#load", "Enter")
    expect(page.locator("#model-help")).to_contain_text(notice)
    check_layouts(page, "stalled")
    page.keyboard.press("Enter")  # the focus has moved to Cancel
    assert outcome(page) == "" and page.is_hidden("#cancel")


def test_a_failed_start_names_the_file_and_can_be_retried(page, server):
    for file in "pyodide.mjs", "pyodide.asm.wasm", "wgpu_tensor-":
        server.failing = file
        if page.url.endswith("chat.html"):
            page.click("#failure button")
        else:
            page.goto(f"{server.url}chat.html")
            page.fill("#model", "typed meanwhile")
        expect(page.locator("#failure:visible")).to_contain_text(f"Could not download {file}")
    check_layouts(page, "failed-start")
    server.failing = None
    page.click("#failure button")
    expect(page.locator("#device")).to_contain_text("Adapter")
    assert page.is_hidden("#failure") and page.input_value("#model") == "typed meanwhile"


def test_a_missing_script_or_model_is_named(page, server, hub, name):
    server.failing = "jinja.mjs"
    assert load(page, name).startswith("Could not download jinja.mjs")
    server.failing = None
    assert "the name is wrong, or the files need a login" in load(page, "someone/else")
    assert "neither a name on Hugging Face" in load(page, "http://")
    hub.outage = "hang up"
    assert "out of reach" in load(page, name)


def test_a_busy_server_is_asked_again_and_a_broken_download_goes_on(page, hub, name):
    hub.faults["config.json"] += [429, 503, 429]
    assert "too many requests" in load(page, name)
    hub.faults["config.json"] += [429, 503]
    hub.faults[WEIGHTS].append("break")
    assert load(page, name) == ""
    assert hub.transfers == [(WEIGHTS, 0), (WEIGHTS, len(hub.repositories[name, "main"][WEIGHTS]) // 2)]
    assert_cached_whole(page, hub, name)


def test_a_cached_model_loads_while_its_host_is_down(page, hub, name):
    assert load(page, name) == ""
    for hub.outage in "hang up", 503, 429:
        assert load(page, name) == "" and page.text_content("#model-help") == f"Loaded {name}"


def test_a_stall_is_noticed_and_a_cancelled_download_resumes(page, hub, name):
    stall_and_cancel(page, hub, name, "The download has stalled")
    assert press(page, "#load") == ""
    assert hub.transfers == [(WEIGHTS, 0), (WEIGHTS, len(hub.repositories[name, "main"][WEIGHTS]) // 2)]
    assert_cached_whole(page, hub, name)


def test_a_file_that_changed_meanwhile_is_not_resumed(page, hub, name):
    files = hub.repositories[name, "main"]
    whole, files[WEIGHTS] = files[WEIGHTS], bytes(len(files[WEIGHTS]))
    stall_and_cancel(page, hub, name, f"{WEIGHTS}: ")
    files[WEIGHTS] = whole
    assert press(page, "#load") == ""
    assert_cached_whole(page, hub, name)


@pytest.mark.long
def test_a_stall_ends_by_itself_and_a_silent_host_is_waited_for_once(page, hub, name):
    hub.faults[WEIGHTS].append("stall")
    assert load(page, name) == "" and hub.transfers[-1][1] > 0
    assert_cached_whole(page, hub, name)
    hub.outage = "silence"
    page.press("#load", "Enter")
    expect(page.locator("#model-help")).to_have_text(f"Loaded {name}", timeout=20_000)


def test_a_lost_device_is_explained(page, name):
    assert load(page, name) == ""
    lose_device(page)
    page.fill("#prompt", "Hello")
    assert press(page, "#send").startswith("The browser has lost the GPU")
    assert page.input_value("#prompt") == "Hello"
    check_layouts(page, "lost")
    with page.expect_navigation():
        page.click("#failure button")


@pytest.mark.long
def test_a_start_that_hangs_can_be_retried(page, server):
    page.route("**/pyodide.asm.wasm", lambda route: None, times=1)
    page.goto(f"{server.url}training.html")
    expect(page.locator("#device")).to_contain_text("slow to start")
    page.click("#device button")
    expect(page.locator("#pause")).to_be_enabled()
