"""Starts headless browsers that have WebGPU, and makes sure that they end."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

CHROMIUM_FLAGS = ["--enable-unsafe-webgpu", "--disable-gpu", "--disable-quic"]
FIREFOX_PREFERENCES = {
    "dom.webgpu.enabled": True,
    "gfx.webgpu.ignore-blocklist": True,
    "dom.max_script_run_time": 0,
    # Keeps Firefox's own services off the network. The tests use an address, not a name.
    "network.dns.disabled": True,
}


def find_program(*names):
    for name in names:
        if path := shutil.which(name):
            return path
    raise RuntimeError(f"The browser tests need {' or '.join(names)} on PATH.")


@contextmanager
def chromium_page(flags=CHROMIUM_FLAGS):
    """A Playwright page in a new Chromium."""
    program = find_program("chromium", "chromium-browser", "google-chrome")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=flags) as browser,
    ):
        yield browser.new_page()


@contextmanager
def open_in_chromium(url):
    with chromium_page() as page:
        page.goto(url)
        yield


@contextmanager
def open_in_firefox(url):
    """Playwright drives only its own patched Firefox, so this one is merely pointed at the page."""
    program = find_program("firefox", "firefox-esr")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        lines = [f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in FIREFOX_PREFERENCES.items()]
        Path(profile, "user.js").write_text("".join(lines))
        command = [program, "--headless", "--no-remote", "--profile", profile, url]
        quiet = subprocess.DEVNULL
        with subprocess.Popen(command, stdout=quiet, stderr=quiet, start_new_session=True) as firefox:
            try:
                yield
            finally:
                os.killpg(firefox.pid, signal.SIGKILL)


LAUNCHERS = {"chromium": open_in_chromium, "firefox": open_in_firefox}
