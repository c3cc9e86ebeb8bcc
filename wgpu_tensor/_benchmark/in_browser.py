"""What web/site/benchmark.js calls. The page asks for one row at a time, and so outlives one that hangs."""

from __future__ import annotations

import json
from collections.abc import Sequence

from . import suite
from .kernels import KERNELS
from .probes import COPY, MULTIPLY_ADD
from .report import make_row, start_report


class Run:
    def __init__(self, names: Sequence[str], seconds: float) -> None:
        self._names = names
        self._rows = suite.run(names, seconds)

    def blank_report(self) -> str:
        """As JSON, with each row in its place, saying that it has not run."""
        bounds = {each.name: each.bound for each in (MULTIPLY_ADD, COPY, *KERNELS)}
        names = MULTIPLY_ADD.name, COPY.name, *self._names
        rows = [make_row(name, bounds.get(name, "memory"), "not run") for name in names]
        return json.dumps(start_report(None) | {"seconds": 0, "rows": rows})

    async def next_row(self) -> str:
        return json.dumps(await anext(self._rows))
