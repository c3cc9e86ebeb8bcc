"""GELU, from `erf` or from `tanh`. As one operator it is short enough to join a matmul's kernel."""

from __future__ import annotations

import math
from typing import Any

from .._graph import Node
from .matching import Matcher

_GELU_OPSET = 20


def _half_of_x_times(factor: Any) -> list[Any]:
    return [
        ("Mul", ("Mul", "x", factor), 0.5),
        ("Mul", ("Mul", "x", 0.5), factor),
        ("Mul", "x", ("Mul", factor, 0.5)),
    ]


_CUBE = [("Pow", "x", 3), ("Mul", "x", ("Mul", "x", "x"))]
_SHAPES = {
    "none": ("Erf", [("Div", "x", math.sqrt(2)), ("Mul", "x", math.sqrt(0.5))]),
    "tanh": ("Tanh", ("Mul", ("Add", "x", ("Mul", _CUBE, 0.044715)), math.sqrt(2 / math.pi))),
}
_PATTERNS = {name: _half_of_x_times(("Add", shape, 1)) for name, shape in _SHAPES.items()}


def fuse_gelu(node: Node, matcher: Matcher) -> Node | None:
    for approximate, pattern in _PATTERNS.items():
        for match in matcher.ending_at(node, pattern):
            return Node(
                "Gelu", [match["x"]], node.outputs, {"approximate": approximate}, _GELU_OPSET, node.name
            )
    return None
