"""These run in Chromium. For Firefox: `WGPU_TENSOR_BROWSER=firefox pytest tests/system/browser`."""

import os
import shutil
import sys

import pytest
from system.browser.harness import Pyodide, serving
from system.browser.launchers import LAUNCHERS, chromium_page

from wgpu_tensor._site.build import build_site

BROWSER = os.environ.get("WGPU_TENSOR_BROWSER", "chromium")

# In Chromium, the tests that use Playwright cover what test_pages_in_a_frame.py does.
collect_ignore = ["inside", *(["test_pages_in_a_frame.py"] if BROWSER == "chromium" else [])]


@pytest.fixture(scope="session", autouse=True)
def _programs_are_there():
    """On Linux the test command installs them, so there their lack is a failure."""
    names = ("chromium", "google-chrome") if BROWSER == "chromium" else (BROWSER,)
    if sys.platform != "linux" and not (shutil.which("npm") and any(map(shutil.which, names))):
        pytest.skip(f"These need npm and {BROWSER} on PATH")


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
    if BROWSER not in LAUNCHERS:
        raise pytest.UsageError(f"WGPU_TENSOR_BROWSER is {BROWSER!r}, not one of {', '.join(LAUNCHERS)}.")
    return Pyodide(LAUNCHERS[BROWSER], site, tmp_path)


@pytest.fixture
def page():
    """A Playwright page, always in Chromium."""
    with chromium_page() as page:
        yield page
