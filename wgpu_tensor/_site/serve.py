"""`wgpu-tensor serve`: serves a built site, and optionally a model, to this machine alone."""

from __future__ import annotations

import argparse
import os
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, BinaryIO

from .build import DEFAULT_FOLDER
from .manifest import MARKER
from .tools import SiteError

_LOOPBACK = "127.0.0.1"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", type=Path, default=DEFAULT_FOLDER, help="a built site (default: %(default)s)"
    )
    parser.add_argument("--port", type=int, default=8000, help="0 picks a free one (default: %(default)s)")
    parser.add_argument("--model", type=Path, metavar="FOLDER", help="also serve this folder, at /model/")


def run(args: argparse.Namespace) -> int:
    if not (args.folder / MARKER).is_file():
        raise SiteError(f"There is no site in {args.folder}. Build it with `wgpu-tensor site {args.folder}`.")
    if args.model is not None and not args.model.is_dir():
        raise SiteError(f"There is no model folder {args.model}. For a GGUF file, name the folder it is in.")
    try:
        server = SiteServer(args.folder, {"model": args.model} if args.model else {}, args.port)
    except (OSError, OverflowError) as error:
        raise SiteError(f"Cannot listen on port {args.port}: {error}. Choose another with --port.") from None
    if sys.platform == "win32":  # Ctrl-Break is the only key that one program can send to just one other
        signal.signal(signal.SIGBREAK, signal.default_int_handler)
    with server, suppress(KeyboardInterrupt):
        print(f"Serving {args.folder} at {server.url} (Ctrl+C stops it)", flush=True)
        if args.model:
            print(f"Serving {args.model} at {server.url}model/", flush=True)
        server.serve_forever()
    return 0


class SiteHandler(SimpleHTTPRequestHandler):
    server: SiteServer
    _version: str | None = None
    # Browsers insist on these, and the system's table may lack them or have them wrong.
    extensions_map = {  # noqa: RUF012
        ".css": "text/css; charset=utf-8",
        ".html": "text/html; charset=utf-8",
        ".js": "text/javascript; charset=utf-8",
        ".json": "application/json",
        ".mjs": "text/javascript; charset=utf-8",
        ".py": "text/plain; charset=utf-8",
        ".svg": "image/svg+xml",
        ".wasm": "application/wasm",
    }

    def translate_path(self, path: str) -> str:
        first, slash, rest = path.lstrip("/").partition("/")
        if slash and first in self.server.mounts:
            self.directory = os.fspath(self.server.mounts[first])
            return super().translate_path(f"/{rest}")
        self.directory = os.fspath(self.server.site)
        return super().translate_path(path)

    def send_head(self) -> BinaryIO | None:
        # Another site could otherwise read these files by pointing its own name at loopback.
        if self.headers.get("Host", "").partition(":")[0] not in (_LOOPBACK, "localhost"):
            self.send_error(HTTPStatus.FORBIDDEN, "Open this site as localhost")
            return None
        try:
            status = os.stat(self.translate_path(self.path))
        except (OSError, ValueError):
            self.send_error(HTTPStatus.NOT_FOUND)
            return None
        # A date alone would let a browser mistake one model for another served at the same address.
        self._version = f'"{status.st_ino:x}-{status.st_mtime_ns:x}-{status.st_size:x}"'
        del self.headers["If-Modified-Since"]
        if self.headers.get("If-None-Match") == self._version:
            self.send_response(HTTPStatus.NOT_MODIFIED)
            self.end_headers()
            return None
        return super().send_head()

    def end_headers(self) -> None:
        self.send_header("Cache-Control", "no-cache")
        if self._version:
            self.send_header("ETag", self._version)
        super().end_headers()

    def list_directory(self, path: str | os.PathLike[str]) -> None:
        self.send_error(HTTPStatus.NOT_FOUND)

    def handle(self) -> None:
        # A page hangs up on a download when it finds the file in its cache.
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """Stays quiet: one notebook makes hundreds of requests."""


class SiteServer(ThreadingHTTPServer):
    """Serves `site` at the root, and each folder of `mounts` under its name."""

    request_queue_size = 64
    allow_reuse_address = sys.platform != "win32"  # where it would let two servers share a port

    def __init__(
        self,
        site: Path,
        mounts: Mapping[str, Path],
        port: int = 0,
        handler: type[SiteHandler] = SiteHandler,
    ) -> None:
        self.site = site
        self.mounts = mounts
        super().__init__((_LOOPBACK, port), handler)
        self.url = f"http://{_LOOPBACK}:{self.server_port}/"
