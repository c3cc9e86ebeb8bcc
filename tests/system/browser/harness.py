"""Runs Python, or pytest itself, inside Pyodide in a real browser.

`without` names what to take from the browser first: "jspi", "webgpu", or both.
"""

import json
import queue
import threading
import time
import zipfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

import pytest
from support.paths import TESTS

from wgpu_tensor._site.serve import SiteHandler, SiteServer

# Only these go to the browser. What they use of `support` must not need PyTorch.
SHIPPED_FOLDERS = ["support", "system/portable", "system/browser/inside"]

RUN_PYTEST = """
import os
import pytest
from pyodide.http import pyfetch

await (await pyfetch("/job/tests.zip")).unpack_archive(extract_dir="tests")
os.chdir("tests")
int(pytest.main(["--capture=sys", "-p", "no:cacheprovider", "-p", "no:faulthandler", *arguments]))
"""


class _ReportHandler(SiteHandler):
    def do_POST(self):
        self.server.reports.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(204)
        self.end_headers()


@contextmanager
def serving(site, mounts=None, handler=SiteHandler):
    """A SiteServer on a free loopback port. Its address is `url`."""
    with SiteServer(site, mounts or {}, handler=handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Pyodide:
    """Each run gets a new browser. The files in `folder` are served to it at /job/."""

    def __init__(self, launcher, site, folder):
        self.launcher = launcher
        self.site = site
        self.folder = folder

    def run_pytest(self, *arguments, without=(), environment=None, timeout=1200):
        """Fails the calling test unless all pass. Paths start from tests/, such as "system/portable"."""
        with zipfile.ZipFile(self.folder / "tests.zip", "w") as archive:
            archive.writestr("pytest.ini", "[pytest]\npythonpath = .\n")
            for name in SHIPPED_FOLDERS:
                for file in (TESTS / name).rglob("*"):
                    if "__pycache__" not in file.parts:
                        archive.write(file, file.relative_to(TESTS))
        job = {"code": RUN_PYTEST, "globals": {"arguments": arguments}, "inWorker": True}
        status, output = self._run(job | {"packages": ["pytest"], "env": environment or {}}, without, timeout)
        if status != 0:
            pytest.fail(f"pytest ended with status {status} in the browser:\n{output}", pytrace=False)
        print(output)

    def run_script(self, code, variables=None, without=(), in_worker=True, timeout=400):
        """The value of the code's last expression. A top-level `await` is allowed."""
        job = {"code": code, "globals": variables or {}, "inWorker": in_worker}
        value, output = self._run(job, without, timeout)
        print(output)
        return value

    def drive_page(self, path, script, timeout=400):
        """Opens a page of the site in a frame, and runs the body of an async JavaScript function.

        It gets `find(selector)`, `text(selector)` and `until(condition)`. Its result is returned.
        """
        return self._run({"page": path, "code": script}, (), timeout)[0]

    def _run(self, job, without, timeout):
        (self.folder / "job.json").write_text(json.dumps(job))
        mounts = {"harness": Path(__file__).parent / "pages", "job": self.folder}
        with serving(self.site, mounts, _ReportHandler) as server:
            server.reports = queue.SimpleQueue()
            with self.launcher(f"{server.url}harness/?{urlencode({'without': without}, doseq=True)}"):
                return _await_outcome(server.reports, timeout)


def _await_outcome(reports, timeout):
    deadline = time.monotonic() + timeout
    output = ""
    while True:
        try:
            report = reports.get(timeout=max(deadline - time.monotonic(), 0))
        except queue.Empty:
            report = {"output": "", "error": f"The browser did not finish within {timeout} s."}
        output += report["output"]
        if "error" in report:
            pytest.fail(f"{output}\n{report['error']}", pytrace=False)
        if report.get("done"):
            return report.get("value"), output
