"""Times matmul from Python beside jax-js in one browser, and the host's cost of a replayed dispatch.

python benchmarks/browser.py           # in headless Chromium
python benchmarks/browser.py --serve   # prints an address to open in any browser
"""

from __future__ import annotations

import argparse
import shutil
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from playwright.sync_api import sync_playwright

from wgpu_tensor._site.build import build_site
from wgpu_tensor._site.npm import copy_from_package
from wgpu_tensor._site.serve import SiteServer
from wgpu_tensor._site.tools import SiteError

JAX_JS = "@jax-js/jax@0.1.25"
JAX_FILES = ("index.js", "backend-CnjgxpXq.js", "rolldown-runtime-D7D4PA-g.js", "webgpu-D5edCWOx.js")


def run_in_chromium(program: str, url: str) -> int:
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=["--enable-unsafe-webgpu"]) as browser,
    ):
        page = browser.new_page()
        page.goto(url)
        report = page.locator("#report:not([data-state=running])")
        print(report.text_content(timeout=600_000))
        return 0 if report.get_attribute("data-state") == "done" else 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--size", type=int, default=1024, help="of the matrices (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=7, help="default: %(default)s")
    parser.add_argument("--chromium", default="chromium", help="the program to run (default: %(default)s)")
    parser.add_argument("--serve", action="store_true", help="only serve the page, until Ctrl+C")
    args = parser.parse_args()
    if args.size < 1 or args.rounds < 1:
        parser.error("--size and --rounds must be at least 1")
    program = shutil.which(args.chromium)
    if program is None and not args.serve:
        parser.error(f"{args.chromium} was not found. Name the browser with --chromium, or use --serve")

    with tempfile.TemporaryDirectory() as scratch:
        site = Path(scratch, "site")
        try:
            build_site(site, notebooks=False)
            copy_from_package(JAX_JS, {f"dist/{name}": name for name in JAX_FILES}, site / "jax")
        except SiteError as error:
            sys.exit(f"error: {error}")
        with SiteServer(site, {"benchmarks": Path(__file__).parent}) as server:
            url = f"{server.url}benchmarks/browser.html?size={args.size}&rounds={args.rounds}"
            if program and not args.serve:
                threading.Thread(target=server.serve_forever, daemon=True).start()
                return run_in_chromium(program, url)
            print(f"Open {url} (Ctrl+C stops the server)", flush=True)
            with suppress(KeyboardInterrupt):
                server.serve_forever()
    return 0


if __name__ == "__main__":
    sys.exit(main())
