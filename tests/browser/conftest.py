"""The browser tests run in Chromium. For Firefox: `WGPU_TENSOR_BROWSER=firefox pytest tests/browser`."""

import os

import pytest
from browser.harness import Pyodide, serving
from browser.launchers import LAUNCHERS, chromium_page

from wgpu_tensor._site.build import build_site

collect_ignore = ["inside"]


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """The folder of the whole site, built from this checkout, with pytest added."""
    folder = tmp_path_factory.mktemp("site")
    build_site(folder, packages=["pytest"])
    return folder


@pytest.fixture(scope="session")
def site_url(site):
    with serving(site) as server:
        yield server.url


@pytest.fixture
def pyodide(site, tmp_path):
    name = os.environ.get("WGPU_TENSOR_BROWSER", "chromium")
    if name not in LAUNCHERS:
        raise pytest.UsageError(f"WGPU_TENSOR_BROWSER is {name!r}, not one of {', '.join(LAUNCHERS)}.")
    return Pyodide(LAUNCHERS[name], site, tmp_path)


@pytest.fixture
def page():
    """A Playwright page, always in Chromium."""
    with chromium_page() as page:
        yield page
