"""Who may use the server.

Any page in a browser can send requests to loopback: openly, with its `Origin`, or by pointing its own name
there, which shows in `Host`.
"""

from __future__ import annotations

import hashlib
import hmac
import ipaddress
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from .errors import ApiError

_HOST = re.compile(r"(?:\[([^\]]+)\]|([^:]+))(?::\d+)?")


@dataclass(frozen=True)
class Access:
    hosts: Collection[str] = ()  # besides loopback's, in lower case
    origins: Collection[str] = ()
    key: str | None = None
    takes_any_address: bool = False  # as the host. Unlike a name, an address cannot be pointed elsewhere

    def check_source(self, headers: Mapping[str, str]) -> None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if not self._allows(found[1] or found[2] if (found := _HOST.fullmatch(host)) else ""):
            raise ApiError(403, f"The host {host[:80]!r} is refused. See --allow-host.", code="host_refused")
        if not (origin in (None, f"http://{host}", *self.origins) or "*" in self.origins):
            message = f"The origin {origin!r:.80} is refused. See --allow-origin."
            raise ApiError(403, message, code="origin_refused")

    def _allows(self, host: str) -> bool:
        if host in ("localhost", *self.hosts) or "*" in self.hosts:
            return True
        try:
            return ipaddress.ip_address(host).is_loopback or self.takes_any_address
        except ValueError:
            return False

    def check_key(self, headers: Mapping[str, str]) -> None:
        if self.key is None:
            return
        scheme, _, given = headers.get("authorization", "").partition(" ")
        # Digests have one length, so the time that this takes does not even show the key's.
        digests = (hashlib.sha256(each.encode()).digest() for each in (given.strip(), self.key))
        if not (hmac.compare_digest(*digests) and scheme.lower() == "bearer"):
            raise ApiError(401, "The API key is missing or wrong.", code="invalid_api_key")
