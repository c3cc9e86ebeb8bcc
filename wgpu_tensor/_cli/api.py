"""`wgpu-tensor api`: serves a model through OpenAI's chat API."""

from __future__ import annotations

import argparse
import ipaddress
import os
import re
import socket
import warnings
from contextlib import suppress

from .._server.access import Access
from ..models._extras import import_extra
from . import model_options
from .model_options import count

_KEY_VARIABLE = "WGPU_TENSOR_API_KEY"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    model_options.add_model(parser)
    add = parser.add_argument
    add("--port", type=int, default=8080, metavar="N", help="0 picks a free one (default: %(default)s)")
    add("--host", default="127.0.0.1", metavar="ADDRESS", help="where to listen (default: %(default)s)")
    add("--api-key", metavar="KEY", help=f"what clients must send (default: ${_KEY_VARIABLE}, or none)")
    for name, metavar, meaning in (
        ("--allow-host", "NAME", "another name that clients may reach the server by"),
        ("--allow-origin", "ORIGIN", "a site whose pages may use the server, such as http://localhost:3000"),
    ):
        add(name, action="append", default=[], metavar=metavar, help=f"{meaning}; may be repeated; * is any")
    add("--parallel", type=count, default=8, metavar="N", help="requests decoded together (default: 8)")
    add("--queue", type=count, default=256, metavar="N", help="more that may wait (default: 256)")
    add("--context", type=count, metavar="N", help="a request's most tokens (default: the model's)")


def run(args: argparse.Namespace) -> int:
    for name in ("starlette", "uvicorn"):
        import_extra(name, "api")
    from .._server.app import Server

    key = os.environ.get(_KEY_VARIABLE) or None if args.api_key is None else args.api_key
    if key is not None and not re.fullmatch("[!-~]+", key):
        raise ValueError("The API key must be one or more ASCII characters, with no spaces.")
    origins = [each.lower().rstrip("/") for each in args.allow_origin]
    for origin in origins:
        if not re.fullmatch(r"\*|null|[\w+.-]+://[^/*]+", origin):
            raise ValueError(
                f"--allow-origin takes a scheme and a host, like https://a.example, not {origin}."
            )

    with _listen(args.host, args.port) as listener:  # first, since loading may take minutes
        address, port = listener.getsockname()[:2]
        is_public = not ipaddress.ip_address(address).is_loopback
        if is_public and key is None:
            warnings.warn(f"Anyone who can reach {address} can use the model. See --api-key.", stacklevel=1)
        hosts = [each.lower().strip("[]") for each in (args.host, *args.allow_host)]
        chat = model_options.load_chat(args.model, args.adapter)
        context = chat.model._config.max_position_embeddings
        if (args.context or 0) > context:
            raise ValueError(f"--context is {args.context}, but the model's context holds {context} tokens.")
        # A path would tell clients about this machine.
        path = os.path.expanduser(args.model)
        name = os.path.basename(os.path.abspath(path)) if os.path.exists(path) else args.model
        access = Access(hosts, origins, key, takes_any_address=is_public)
        server = Server(chat, name, access, args.parallel, args.queue, args.context or context)
        url = f"http://{f'[{address}]' if ':' in address else address}:{port}/v1"
        with suppress(KeyboardInterrupt):
            print(f"Serving {name} at {url} (Ctrl+C stops it)", flush=True)
            server.run([listener])
    if server.worker.failure:
        raise server.worker.failure
    return 0


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host.strip("[]"), port), family=family)
    except (OSError, OverflowError) as error:
        raise OSError(f"Cannot listen on {host}, port {port}: {error}. See --host and --port.") from None
    # Connections inherit this, without which a token may wait for the one before to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
