"""ONNX has no atan2, and what PyTorch's exporter writes for it gives NaN or -pi where y is zero."""

from __future__ import annotations

import math
from dataclasses import replace

from .._graph import Node
from .matching import Matcher

_ATAN = ("Atan", ("Div", "y", "x"))
_LEFT_HALF = ("Where", ("Greater", "y", 0), ("Add", _ATAN, math.pi), ("Sub", _ATAN, math.pi))
_ATAN2 = ("Where", ("Less", "x", 0), _LEFT_HALF, _ATAN)


def fuse_atan2(node: Node, matcher: Matcher) -> Node | None:
    for match in matcher.ending_at(node, _ATAN2):
        return replace(node, op="fused.Atan2", inputs=[match["y"], match["x"]])
    return None
