"""A local server that answers as the Hugging Face Hub does, or as a mirror that has only files."""

import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

NAME = "someone/tiny"


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.is_mirror = True  # whose 404 has no headers
        self.commits = {}  # each one's files; the last is `main`
        self.branches = {}  # the commits of the others
        self.statuses = {}  # by file, in place of the true answer
        self.requests = []

    def publish(self, files):
        self.commits[f"{len(self.commits):040x}"] = files

    def answer(self, path):
        """The status, the headers and the body."""
        self.requests.append(path)
        asked = re.fullmatch(rf"/{NAME}/resolve/([^/]+)/(.+)", path)
        if not self.commits or (self.is_mirror and not asked):
            return 404, {}, b""
        named = asked or re.search("/revision/([^/]+)", urlsplit(path).path)
        revision = unquote(named[1]) if named else "main"
        commit = ({"main": list(self.commits)[-1]} | self.branches).get(revision, revision)
        if commit not in self.commits:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        if not asked:
            return self._describe(path, commit)
        name = unquote(asked[2])
        if name in self.statuses:
            return self.statuses[name], {}, b""
        if (body := self.commits[commit].get(name)) is not None:
            return 200, {"X-Repo-Commit": commit, "ETag": hashlib.sha1(body).hexdigest()}, body
        return 404, {} if self.is_mirror else {"X-Repo-Commit": commit, "X-Error-Code": "EntryNotFound"}, b""

    def _describe(self, path, commit):
        if "additional_chat_templates" in path:  # a folder that transformers looks for
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        files = [
            {"type": "file", "path": name, "size": len(body), "oid": hashlib.sha1(body).hexdigest()}
            for name, body in self.commits[commit].items()
        ]
        model = {"id": NAME, "sha": commit, "siblings": [{"rfilename": file["path"]} for file in files]}
        return 200, {}, json.dumps(files if "/tree/" in path else model).encode()


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        status, headers, body = self.server.answer(self.path)
        self.send_response(status)
        for name, value in (
            headers | {"Content-Length": len(body), "Access-Control-Allow-Origin": "*"}
        ).items():
            self.send_header(name, str(value))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass
