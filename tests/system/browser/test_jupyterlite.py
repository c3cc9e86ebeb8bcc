"""The notebooks, in one kernel. A second local server stands for Pyodide's CDN and for PyPI."""

import hashlib
import json
import zipfile

import pytest
from jupyterlite_pyodide_kernel.constants import PYODIDE_CDN_URL
from playwright.sync_api import expect
from system.browser.harness import serving
from system.browser.launchers import chromium_page
from system.browser.notebook import run_cell, run_notebook, start_cell
from system.browser.visiting import DESKTOP, PHONE, check_layouts, prepare

from wgpu_tensor._site.distribution import CDN
from wgpu_tensor._site.notebooks import ONLINE_LOCK
from wgpu_tensor._site.serve import SiteHandler

IS_WIDE = "document.querySelector('.jp-Notebook')?.offsetWidth > 0.9 * innerWidth"


class _OtherOrigin(SiteHandler):
    def end_headers(self):
        self.server.asked.append(self.path)
        self.send_header("Access-Control-Allow-Origin", "*")
        super().end_headers()


class _WithLocalLock(SiteHandler):
    def translate_path(self, path):
        return str(self.server.lock) if path.endswith(ONLINE_LOCK) else super().translate_path(path)


def write_wheel(file, module):
    """One with an empty module. Gives its checksum."""
    name, version = file.name.split("-")[:2]
    with zipfile.ZipFile(file, "w") as wheel:
        wheel.writestr(f"{module}.py", "")
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        wheel.writestr(f"{name}-{version}.dist-info/METADATA", metadata)
    return hashlib.sha256(file.read_bytes()).hexdigest()


@pytest.fixture(scope="module")
def internet(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("internet"), handler=_OtherOrigin) as server:
        server.asked = []
        yield server


@pytest.fixture(scope="module")
def site_url(site, internet):
    """Under a path. Its CDN has stand-ins for matplotlib and for all that matplotlib needs."""
    lock = json.loads((site / "pyodide" / ONLINE_LOCK).read_text().replace(CDN, internet.url))
    pending = ["matplotlib"]
    for name in pending:
        entry = lock["packages"][name]
        if entry["file_name"].startswith(internet.url):
            file = internet.site / entry["file_name"].removeprefix(internet.url)
            entry["sha256"] = write_wheel(file, name.replace("-", "_"))
            pending += set(entry["depends"]) - set(pending)
    with serving(internet.site, {"project": site}, _WithLocalLock) as server:
        server.lock = internet.site / ONLINE_LOCK
        server.lock.write_text(json.dumps(lock))
        yield f"{server.url}project/"


@pytest.fixture(scope="module")
def page(site_url):
    """After a run of the kernel notebook."""
    with chromium_page() as page:
        page.emulate_media(reduced_motion="reduce")
        page.requested = []
        page.on("request", lambda request: page.requested.append(request.url))
        page.printed = "\n".join(run_notebook(page, site_url, "kernel.ipynb"))
        prepare(page)
        yield page


def test_the_kernel_notebook_runs_offline(page, site_url, internet):
    assert page.printed.count(": True") == 4 and "return x[i] * gain;" in page.printed, page.printed
    assert page.locator(".jp-OutputArea-output img").count() == 2
    origin = site_url.removesuffix("project/")
    assert [url for url in page.requested if url.startswith("http") and not url.startswith(origin)] == []
    assert internet.asked == []


def test_cells_have_what_the_playground_has(page):
    code = """
import pickle, pictures, torch.nn
class Mine(torch.nn.Module):
    def forward(self): return self()
try: pickle.loads(pickle.dumps(Mine()))()
except RecursionError: print(torch.ones(1).device, show is pictures.show, plot is pictures.plot)
"""
    assert run_cell(page, code) == "cuda:0 True True"


def test_packages_come_from_the_cdn_and_from_an_index(page, internet):
    assert CDN.rstrip("/") == PYODIDE_CDN_URL.rstrip("/")
    checksum = write_wheel(wheel := internet.site / "pure-1.0-py3-none-any.whl", "pure")
    (folder := internet.site / "simple" / "pure").mkdir(parents=True)
    (folder / "index.html").write_text(
        f'<a href="{internet.url}{wheel.name}#sha256={checksum}">{wheel.name}</a>'
    )
    code = f"""
import micropip
micropip.set_index_urls("{internet.url}simple")
%pip install pure
import matplotlib, pure, kiwisolver
print(pure.__name__, matplotlib.__name__)
"""
    assert run_cell(page, code) == "pure matplotlib"
    assert not any("numpy" in path for path in internet.asked)


def test_a_phone_gets_the_whole_width_and_a_way_back(page, site_url):
    page.set_viewport_size(DESKTOP)
    expect(page.locator("#filebrowser")).to_be_visible()
    check_layouts(page, "notebook")
    expect(page.locator("#filebrowser")).to_be_hidden()
    page.wait_for_function(IS_WIDE, timeout=10_000)
    assert page.get_by_role("link", name="← wgpu_tensor").get_attribute("href") == site_url


def test_interrupt_offers_a_restart(page):
    page.set_viewport_size(DESKTOP)
    start_cell(page, "while True: pass")
    page.get_by_text("Python (Pyodide) | Busy").wait_for()
    page.click("[data-command='notebook:interrupt-kernel']")
    expect(page.locator("#site-notice")).to_contain_text("cannot be interrupted")
    page.set_viewport_size(PHONE)
    expect(page.get_by_role("button", name="Restart the kernel", exact=True).last).to_be_in_viewport(ratio=1)


@pytest.mark.long
def test_the_restart_ends_the_cell(page):
    page.set_viewport_size(DESKTOP)
    start_cell(page, "while True: pass")
    page.get_by_text("Python (Pyodide) | Busy").wait_for()
    page.click("[data-command='notebook:interrupt-kernel']")
    page.click("#site-notice >> text=Restart the kernel >> nth=-1")
    page.get_by_text("Python (Pyodide) | Idle").wait_for()
    assert run_cell(page, "print('limiter' in globals())") == "False"


@pytest.mark.long
def test_a_phone_without_jspi_opens_the_tour_wide_and_is_told(page, site_url):
    with page.context.browser.new_context(viewport=PHONE, reduced_motion="reduce") as context:
        prepare(phone := context.new_page())
        phone.add_init_script("delete WebAssembly.Suspending")
        phone.goto(f"{site_url}lite/lab/index.html?path=tour.ipynb")
        expect(phone.locator("#site-notice")).to_contain_text("They need Chrome")
        phone.wait_for_function(IS_WIDE)
        phone.get_by_role("heading", name="Tensors and gradients").first.wait_for()
        check_layouts(phone, "tour")
