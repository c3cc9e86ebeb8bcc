"""Two local servers that answer a browser as the Hugging Face Hub and its CDN do, and fail on request."""

import hashlib
import json
import re
import threading
from collections import defaultdict, deque
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

_LARGE_FILES = (".safetensors", ".gguf", ".onnx")
_CORS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Expose-Headers": "ETag, Accept-Ranges, Content-Range, Retry-After",
}


class Hub:
    """`outage` is what every request gets: a status, "hang up" or "silence".

    `faults[file]` lists what that file's next requests get: a status, or "break" or "stall" halfway
    through the body. `transfers` records the file and the offset of each body that the CDN began.
    """

    def __init__(self):
        self.repositories = {}
        self.outage = None
        self.faults = defaultdict(deque)
        self.transfers = []
        self.closed = threading.Event()

    def publish(self, repository, folder, revision="main"):
        files = (file for file in folder.rglob("*") if file.is_file())
        self.repositories[repository, revision] = {
            file.relative_to(folder).as_posix(): file.read_bytes() for file in files
        }


@contextmanager
def running_hub():
    hub = Hub()
    with ExitStack() as stack:
        for name in ("url", "cdn_url"):
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), _Handler))
            server.hub, server.is_cdn = hub, name == "cdn_url"
            setattr(hub, name, f"http://127.0.0.1:{server.server_port}")
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            stack.callback(server.shutdown)
        stack.callback(hub.closed.set)
        yield hub


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server.hub
        if hub.outage == "silence":
            hub.closed.wait()
        elif isinstance(hub.outage, int):
            self._answer(hub.outage)
        elif not hub.outage:
            with suppress(ConnectionError):  # a browser hangs up on a file that it has
                self._route(hub)

    def _route(self, hub):
        asked = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)/(?:resolve|revision)/([^/]+)/?(.*)", self.path)
        repository, revision, name = map(unquote, asked.groups())
        if (files := hub.repositories.get((repository, revision))) is None:
            self._answer(401)
        elif not name:
            self._answer(200, body=json.dumps({"siblings": [{"rfilename": each} for each in files]}).encode())
        elif name not in files:
            self._answer(404)
        elif name.endswith(_LARGE_FILES) and not self.server.is_cdn:
            self._answer(302, {"Location": hub.cdn_url + self.path})
        else:
            self._send_file(hub, name, files[name])

    def _send_file(self, hub, name, body):
        fault = hub.faults[name].popleft() if hub.faults[name] else None
        if isinstance(fault, int):
            self._answer(fault, {"Retry-After": 0})
            return
        start = int(re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", "bytes=0-"))[1])
        if start and start >= len(body):
            self._answer(416)
            return
        headers = {"ETag": f'"{hashlib.sha1(body).hexdigest()}"', "Accept-Ranges": "bytes"}
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
        if self.server.is_cdn:
            hub.transfers.append((name, start))
        end = (start + len(body)) // 2 if fault else len(body)
        self._answer(206 if start else 200, headers | {"Content-Length": len(body) - start}, body[start:end])
        if fault:
            # A browser drops what it has not yet handed on when a connection breaks.
            hub.closed.wait(None if fault == "stall" else 0.5)

    def _answer(self, status, headers=None, body=b""):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | _CORS | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
