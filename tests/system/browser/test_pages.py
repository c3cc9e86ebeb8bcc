"""The site's pages, used through the keyboard and the mouse in Chromium."""

import re

import pytest
from playwright.sync_api import expect
from support.paths import ROOT
from system.browser.harness import serving
from system.browser.launchers import chromium_page
from system.browser.visiting import PHONE, assert_fits_the_screen, check_layouts, open_page, run_code

PAGES = ["index.html", "playground.html", "fluid.html", "training.html"]


@pytest.fixture(scope="module")
def browser():
    with chromium_page() as first:
        yield first.context.browser


@pytest.fixture(scope="module")
def site_url(site, tmp_path_factory):
    """Under a path, as most static hosts would have it."""
    with serving(tmp_path_factory.mktemp("empty"), {"project": site}) as server:
        yield f"{server.url}project/"


@pytest.fixture
def page(browser):
    with browser.new_context(viewport=PHONE) as context:
        page = context.new_page()
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert errors == []


def step_shown(page):
    return int(page.text_content("#readout").split()[1])


def wait_for_step(page, step):
    page.wait_for_function(
        "(step) => parseInt(readout.textContent.slice(5)) >= step || !failure.hidden", arg=step
    )
    assert page.text_content("#failure") == ""


def test_the_front_page_names_the_adapter_and_its_links_lead_somewhere(page, site_url):
    open_page(page, site_url)
    assert page.get_attribute("#device", "data-state") == "gpu"
    assert not page.is_visible("#no-webgpu")
    assert "pip install ." in page.text_content("#install")
    check_layouts(page, "index")
    for link in set(page.eval_on_selector_all("a", "(links) => links.map((link) => link.href)")):
        assert link.startswith(site_url) and page.request.get(link).ok, link
        if "?path=" in link:
            assert page.request.get(f"{site_url}lite/files/{link.partition('?path=')[2]}").ok, link
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.evaluate("document.activeElement.id") == "main"


def test_the_manual_can_be_read_from_the_front_page(page, site_url):
    open_page(page, site_url)
    page.click("text=Read the manual")
    page.wait_for_function(
        "[...document.querySelectorAll('article img')].filter((i) => i.naturalWidth).length > 1"
    )
    check_layouts(page, "manual")
    page.click("#all-pages >> text=Getting started")
    expect(page.locator("h1")).to_have_text("Getting started")
    expect(page.locator(".site-header [aria-current]")).to_have_text("Manual")
    check_layouts(page, "getting-started")
    page.click("article a[href='conformance.html#results']")
    expect(page.locator("#results")).to_be_in_viewport()
    assert_fits_the_screen(page)


@pytest.mark.long
def test_every_page_of_the_manual_fits_a_phone(page, site, site_url):
    for file in (site / "manual").rglob("*.html"):
        page.goto(site_url + file.relative_to(site).as_posix())
        assert_fits_the_screen(page)


@pytest.mark.parametrize("path", PAGES)
def test_a_missing_webgpu_is_explained(page, site_url, path):
    open_page(page, site_url + path, without="webgpu")
    expect(page.locator("#no-webgpu")).to_contain_text("This browser offers no WebGPU")
    assert_fits_the_screen(page)
    if path == "playground.html":
        printed = run_code(page)
        assert "device: cpu" in printed and "tensors use NumPy" in printed
    elif path == "training.html":
        wait_for_step(page, 10)
    elif path == "fluid.html":
        assert page.is_disabled("#pause") and "cannot start" in page.text_content("#no-webgpu")


def inked_share(page, left, top):
    """Of one quarter of the tank."""
    script = """([left, top]) => {
        const [width, height] = [tank.width / 2, tank.height / 2];
        const { data } = tank.getContext("2d").getImageData(left * width, top * height, width, height);
        return data.filter((value, index) => index % 4 < 3 && value > 100).length / data.length;
    }"""
    return page.evaluate(script, [left, top])


def test_the_fluid_runs_without_jspi_and_follows_the_mouse_and_the_keys(page, site_url):
    open_page(page, f"{site_url}fluid.html", without="jspi")
    wait_for_step(page, 20)
    assert inked_share(page, 1, 1) > 0.01
    assert "webgpu.kernel" in page.text_content("details.source")
    check_layouts(page, "fluid")

    # While a brush is in use, the fluid does not stir itself.
    page.evaluate("performance.now = () => 0")
    page.hover("#tank", position={"x": 30, "y": 30})
    page.mouse.down()
    page.evaluate("reset.click(), readout.textContent = ''")
    page.wait_for_function("parseInt(readout.textContent.slice(5)) < 20")
    assert inked_share(page, 0, 0) == 0
    for x in (35, 40, 45, 50):
        page.hover("#tank", position={"x": x, "y": 30})
        wait_for_step(page, step_shown(page) + 2)
    page.mouse.up()
    assert inked_share(page, 0, 0) > 0 and inked_share(page, 1, 0) == 0

    page.keyboard.down("ArrowRight")
    wait_for_step(page, step_shown(page) + 60)
    assert inked_share(page, 1, 0) > 0.01


def test_the_training_page_learns_without_jspi_pauses_and_changes_its_data(page, site_url):
    open_page(page, f"{site_url}training.html", without="jspi")
    wait_for_step(page, 250)
    assert float(page.text_content("#accuracy").rstrip("%")) > 90
    assert float(page.text_content("#last-loss")) < 0.2
    colors = """(canvas) => {
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        return new Set(new Uint32Array(data.buffer)).size;
    }"""
    assert page.eval_on_selector("#boundary", colors) > 100 and page.eval_on_selector("#loss", colors) > 10
    check_layouts(page, "training")

    page.press("#pause", "Space")
    expect(page.locator("#pause")).to_have_text("Resume")
    page.select_option("#dataset", "rings")
    page.wait_for_function("parseInt(readout.textContent.slice(5)) < 250")
    expect(page.locator("#pause")).to_have_text("Pause")


def test_the_documented_snippet_works_beside_a_copy_of_the_pyodide_folder(page, site, tmp_path):
    docs = (ROOT / "docs" / "browser.md").read_text(encoding="utf-8")
    snippet, promised = re.search(r"```html\n(.*?)```\s+It shows `(.*?)`", docs, re.DOTALL).groups()
    assert len(snippet.splitlines()) <= 15
    (tmp_path / "index.html").write_text(snippet, encoding="utf-8")
    with serving(tmp_path, {"pyodide": site / "pyodide"}) as server:
        page.goto(server.url)
        expect(page.locator("#output")).to_have_text(promised)
