"""Spares a value the trip to the host that a cast to double and straight back would cost."""

from __future__ import annotations

from dataclasses import replace

from .._graph import Node
from .._types import DOUBLE
from .matching import Matcher


def skip_double(node: Node, matcher: Matcher) -> Node | None:
    for match in matcher.ending_at(node, ("Cast", ("Cast:first", "x"))):
        if match["first"].attributes.get("to") == DOUBLE:
            return replace(node, op="fused.CastThroughDouble", inputs=[match["x"]])
    return None
