"""The report of one run, as versioned JSON. docs/benchmark.md describes its fields."""

from __future__ import annotations

import datetime
import json
import platform
from collections.abc import Sequence
from typing import Any

from .. import __version__
from .._conformance.report import describe_adapter
from .._runtime.sources import open_source
from ..formats._text import read_json
from .libraries import PyTorch
from .problem import Bound
from .timing import Timing

FORMAT, VERSION = "wgpu-tensor-benchmark", 1
UNITS = {"arithmetic": "GFLOP/s", "memory": "GB/s"}
Report = dict[str, Any]
Row = dict[str, Any]


def start_report(pytorch: PyTorch | None) -> Report:
    return {
        "format": FORMAT,
        "version": VERSION,
        "library_version": __version__,
        "date": datetime.date.today().isoformat(),
        "system": f"{platform.system()} {platform.machine()}",
        "adapter": describe_adapter(),
        "pytorch": pytorch and pytorch.describe(),
    }


def finish_report(started: Report, rows: Sequence[Row], seconds: float) -> Report:
    return started | {"seconds": round(seconds, 1), "rows": list(rows)}


def make_row(
    name: str,
    bound: Bound,
    ours: Timing | str,
    limit: float | None = None,
    theirs: Timing | str | None = None,
) -> Row:
    """A text in place of a timing says why there is none."""
    timing = ours if isinstance(ours, Timing) else None
    return {
        "name": name,
        "unit": UNITS[bound],
        "size": timing and timing.size,
        "work": timing and timing.work,
        "share": _rounded(timing.rate / limit) if timing and limit else None,
        "wgpu_tensor": _result(ours),
        "pytorch": None if theirs is None else _result(theirs),
    }


def _result(outcome: Timing | str) -> dict[str, Any]:
    if isinstance(outcome, str):
        return {"error": outcome}
    return {
        "rate": _rounded(outcome.rate / 1e9),
        "seconds": _rounded(outcome.seconds),
        "calls": outcome.calls,
    }


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")


def to_json(report: Report) -> str:
    return json.dumps(report, indent=1, allow_nan=False) + "\n"


def _is_result(result: object) -> bool:
    match result:
        case {"error": str()}:
            return True
        case {"rate": int() | float(), "seconds": int() | float(), "calls": int(), **rest}:
            return "error" not in rest
    return False


def _is_row(row: object) -> bool:
    match row:
        case {
            "name": str(),
            "unit": str(),
            "size": str() | None,
            "share": int() | float() | None,
            "wgpu_tensor": ours,
            "pytorch": theirs,
        }:
            return _is_result(ours) and (theirs is None or _is_result(theirs))
    return False


def read_report(path: str) -> Report:
    report = read_json(open_source(path))
    if isinstance(report.get("benchmark"), dict):  # the conformance page puts both reports in one file
        report = report["benchmark"]
    if report.get("format") != FORMAT:
        raise ValueError(f"{path} is not a benchmark report. `wgpu-tensor benchmark --report` writes one.")
    if report.get("version") != VERSION:
        raise ValueError(
            f"{path} is a report of version {report.get('version')!r}, and this release reads version "
            f"{VERSION}. Upgrade wgpu-tensor."
        )
    match report:
        case {
            "adapter": {"name": str(), "backend": str(), "kind": str()},
            "pytorch": {"version": str(), "name": str()} | None,
            "rows": list(rows),
        } if all(map(_is_row, rows)):
            return report
    raise ValueError(f"{path} is a damaged benchmark report: a field is missing, or has the wrong type.")
