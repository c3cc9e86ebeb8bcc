"""The playground. Each run starts a Python, which is slow, so one program checks many things."""

import base64
import json
import re
import zlib

import pytest
from playwright.sync_api import expect
from support.paths import FIXTURES
from system.browser.launchers import chromium_page
from system.browser.visiting import DESKTOP, PHONE, check_layouts, lose_device, open_page, prepare, run_code

UNTIDY = """
import pickle, sys
print("early " * 30_000)
import torch
import torch.nn.functional as F

class Mine(torch.nn.Linear): pass
class Endless(torch.nn.Module):
    def forward(self, x): return self(x)

try: Endless()(1)
except RecursionError: print("too deep")
x = torch.arange(3.0)
print(type(pickle.loads(pickle.dumps(Mine(1, 1)))).__name__, x.device, "<b>bold</b>")
print("1%\\r100%")
plot(x, x * x)
plot([x.sum(), x.max()])
show(torch.eye(8))
loss = F.cross_entropy(x[None], x[2:].long() + 5)
torch.set_default_device("cpu")
torch.set_grad_enabled(False)
sys.left_over = True
"""
ENDLESS = """
import sys, time, wgpu_tensor as torch
state = torch.arange(4).sum().item(), torch.ones(1).device.type, torch.is_grad_enabled()
print("line\\n" * 200, *state, hasattr(sys, "left_over"), end="")
time.sleep(1)
while True: print("again")
"""
AT_THE_END = "output.scrollTop > 0 && output.scrollHeight - output.scrollTop - output.clientHeight < 30"
BAD_LABEL = (
    "import torch\nloss = torch.nn.functional.cross_entropy(torch.rand(1, 3), torch.arange(1).cumsum(0) + 5)"
)


def fragment(code):
    """Version 1 of the links, which must go on opening."""
    return "#code=1." + base64.urlsafe_b64encode(zlib.compress(code.encode())).decode().rstrip("=")


def code_in(page):
    return "\n".join(page.locator(".cm-line").all_text_contents())


def saved(page):
    return page.locator("optgroup[label=Yours] option")


@pytest.fixture(scope="module")
def browser():
    with chromium_page() as first:
        yield first.context.browser


@pytest.fixture(scope="module")
def playground(browser, site_url):
    with browser.new_context(viewport=PHONE, reduced_motion="reduce") as context:
        yield open_page(context.new_page(), f"{site_url}playground.html{fragment(UNTIDY)}")


@pytest.fixture
def new_tab(browser, site_url):
    """Opens tabs that share their storage, and whose Python never starts."""

    def new_tab(address=f"{site_url}playground.html"):
        prepare(page := context.new_page())
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(address)
        page.locator("#program option").first.wait_for(state="attached")
        return page

    errors = []
    with browser.new_context(viewport=PHONE, reduced_motion="reduce") as context:
        context.add_init_script("window.Worker = class { postMessage() {} }")
        yield new_tab
    assert errors == []


def test_a_link_waits_for_run_and_a_run_reports_its_own_faults(playground):
    assert playground.is_visible("#linked")
    assert playground.text_content("#output") == playground.text_content("#readout") == ""
    printed = run_code(playground)
    assert printed.startswith("Earlier output is left out.") and len(printed) < 101_000
    assert "too deep\nMine cuda:0 <b>bold</b>\n100%\nIndexError" in printed, printed[-2000:]
    assert 'cross_entropy (file "playground.py", line 19)' in printed
    assert playground.text_content("#readout") == "Failed" and playground.locator("#output b").count() == 0
    widths = "[...output.querySelectorAll('img')].map((image) => image.naturalWidth)"
    playground.wait_for_function(f"{widths}.every(Boolean)")
    playground.wait_for_function(AT_THE_END, timeout=10_000)
    assert playground.evaluate(widths) == [640, 640, 320]
    check_layouts(playground, "playground")


def test_the_next_run_starts_clean_is_followed_and_can_be_stopped(playground):
    playground.set_viewport_size(PHONE)
    playground.fill("#code", ENDLESS)
    playground.press("#run", "Enter")
    playground.wait_for_function("output.textContent.endsWith(' 6 webgpu True False') || !run.disabled")
    assert playground.text_content("#readout") == "Running…", playground.text_content("#output")
    expect(playground.locator("#output")).to_contain_text("Earlier output is left out.")
    playground.wait_for_function(AT_THE_END, timeout=10_000)
    expect(playground.locator("#output")).to_be_in_viewport(ratio=0.9, timeout=5000)
    expect(playground.locator("#stop")).to_be_in_viewport(ratio=1, timeout=5000)
    playground.keyboard.press("Enter")
    expect(playground.locator("#readout")).to_have_text("Stopped")


def test_the_examples_run_and_draw_and_an_error_shows_its_line(playground):
    playground.set_viewport_size(DESKTOP)
    examples = playground.evaluate("import('./playground_examples.js').then((module) => module.EXAMPLES)")
    code = "".join(examples.values()) + "show([1, 2, 3])"
    printed = run_code(playground, code)
    assert printed.startswith("device: webgpu") and printed.endswith("not (3,).\n"), printed
    assert f'File "playground.py", line {len(code.splitlines())}' in printed
    assert playground.locator("#output img").count() == len(examples)


@pytest.mark.long
def test_a_crash_or_a_lost_device_fails_only_its_own_run(playground):
    deep = "import sys\nsys.setrecursionlimit(10**6)\nclass A:\n    def __call__(self): self()\nA()()"
    assert "Python ran out of stack" in run_code(playground, deep)[-200:]
    playground.fill("#code", "import page, torch\nprint(torch.rand(2).sum() > 0)\nawait page.receive()")
    playground.click("#run")
    expect(playground.locator("#output")).to_contain_text("True")
    lose_device(playground)
    playground.workers[-1].evaluate("onmessage({ data: { action: 'post' } })")
    expect(playground.locator("#readout")).to_have_text("Failed")
    assert "DeviceLostError" in playground.text_content("#output")
    assert run_code(playground, "import sys, torch\nprint(torch.arange(4).sum().item())\nsys.exit()") == "6\n"
    assert playground.text_content("#readout").startswith("Finished")


@pytest.mark.long
def test_without_jspi_a_read_is_awaited_and_a_fault_is_still_reported(browser, site_url):
    with browser.new_context() as context:
        page = open_page(context.new_page(), f"{site_url}playground.html", without="jspi")
        printed = run_code(page, f"import torch\nshow(await torch.rand(2, 2).numpy_async())\n{BAD_LABEL}")
        assert printed.startswith("IndexError") and page.locator("#output img").count() == 1
        assert page.is_visible("#no-jspi")


def test_the_editor_highlights_indents_and_lets_the_keyboard_out(new_tab):
    page = new_tab()
    page.select_option("#program", "New program")
    page.fill("#code", "")
    page.keyboard.type("if 1:\nx = 1\n")
    page.keyboard.press("Tab")
    page.keyboard.type("y")
    assert code_in(page) == "if 1:\n    x = 1\n        y"
    assert page.text_content(".tok-keyword") == "if" and page.text_content(".cm-lineNumbers").endswith("123")
    page.keyboard.press("Control+A")
    page.keyboard.press("Shift+Tab")
    assert code_in(page) == "if 1:\nx = 1\n    y"
    page.keyboard.press("Escape")
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.id") == "output"


def test_code_outlives_an_example_a_closed_tab_and_another_tabs_edits(new_tab):
    first = new_tab()
    first.fill("#code", "mine = 1")
    first.select_option("#program", "Mandelbrot set")
    assert "imaginary" in code_in(first)
    first.close()
    second, third = new_tab(), new_tab()
    assert code_in(second) == code_in(third) == "mine = 1"
    second.fill("#code", "mine = 2")
    expect(saved(third)).to_contain_text(["mine = 2"])
    third.fill("#code", "mine = 3")
    expect(saved(second)).to_contain_text(["mine = 3", "mine = 2"])
    second.evaluate("sessionStorage.setItem('wgpu-tensor-playground', 'of_release = 0.1')")
    second.reload()
    expect(saved(second)).to_contain_text(["of_release", "mine = 3", "mine = 2"])
    assert code_in(second) == "mine = 2"
    second.once("dialog", lambda dialog: dialog.accept())
    second.click("#delete")
    expect(saved(second)).to_have_count(2)


def test_code_that_cannot_be_saved_is_not_dropped_unasked(new_tab):
    page = new_tab()
    page.evaluate("() => { Storage.prototype.setItem = () => { throw new DOMException('full') } }")
    page.fill("#code", "mine = 1")
    expect(page.locator("#failure")).to_contain_text("not saved")
    page.select_option("#program", "Mandelbrot set")  # Playwright answers no to the question
    assert code_in(page) == "mine = 1"


def test_a_link_carries_code_and_replaces_none(new_tab):
    code = "print('é 模型 <&>')"
    sender = new_tab()
    sender.fill("#code", code)
    sender.click("#share")
    expect(sender.locator("#address")).to_have_value(re.compile("#code="))
    address = sender.input_value("#address")
    check_layouts(sender, "share")
    sender.fill("#code", "mine = 1")
    page = new_tab(address)
    assert code_in(page) == code and page.is_visible("#linked")
    page.fill("#code", "theirs = 2")
    expect(saved(page)).to_contain_text(["theirs = 2", "mine = 1"])
    for link, cause in (
        (address[:-6], "cut short"),
        (page.url + fragment("#" * 2_000_000), "1 MB at most"),
        (address.replace("=1.", "=2."), "later release"),
    ):
        page.goto(link)
        expect(page.locator("#failure")).to_contain_text(cause)
        assert code_in(page) == "theirs = 2"


def test_a_link_and_a_program_of_version_1_open(new_tab, site_url):
    stored = json.loads((FIXTURES / "playground_v1.json").read_bytes())
    new_tab().evaluate("items => Object.assign(localStorage, items)", stored["storage"])
    page = new_tab(f"{site_url}playground.html{stored['link']}")
    assert code_in(page) == "linked = 'é'"
    expect(saved(page)).to_contain_text(["kept = 'é'"])
