"""The report of one run, as versioned JSON. docs/conformance.md describes its fields."""

from __future__ import annotations

import datetime
import json
import platform
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import wgpu_tensor

from .._executors.registry import gpu_executor
from .._runtime import adapters
from .._runtime.sources import open_source
from ..formats._refusals import refuse_lfs_pointer
from ..formats._text import LARGEST_TEXT_BYTES, parse_object
from .case import Case, Outcome

FORMAT, VERSION = "wgpu-tensor-conformance", 1
Report = dict[str, Any]


def describe_adapter() -> dict[str, Any]:
    gpu = gpu_executor().gpu
    return {
        **{key: getattr(gpu.adapter, key) for key in ("name", "vendor", "driver", "backend", "kind")},
        "features": sorted(gpu.adapter.features),
        "limits": asdict(gpu.limits) | {"features": sorted(gpu.limits.features)},
        "baseline": adapters.baseline_requested(),
        "checks": gpu.checks,
    }


def make_report(
    adapter: dict[str, Any], suite: str, results: Sequence[tuple[Case, Outcome]], seconds: float
) -> Report:
    ops: dict[str, dict[str, Any]] = {}
    for case, outcome in sorted(results, key=lambda pair: pair[0].op):
        row = ops.setdefault(case.op, {"cases": 0, "failures": 0, "worst_ulp": 0})
        row["cases"] += 1
        row["failures"] += outcome.status != "passed"
        errors: Any = row["worst_ulp"], outcome.worst_ulp
        row["worst_ulp"] = None if None in errors else round(max(errors), 2)
    failures = [
        {"case": case.name, "status": outcome.status, "detail": outcome.detail, "reproducer": case.reproducer}
        for case, outcome in results
        if outcome.status != "passed"
    ]
    return {
        "format": FORMAT,
        "version": VERSION,
        "library_version": wgpu_tensor.__version__,
        "date": datetime.date.today().isoformat(),
        "system": f"{platform.system()} {platform.machine()}",
        "browser": None,
        "adapter": adapter,
        "suite": suite,
        "seconds": round(seconds, 1),
        "cases": len(results),
        "failures": failures,
        "ops": ops,
    }


def to_json(report: Report) -> str:
    return json.dumps(report, indent=1, allow_nan=False) + "\n"


def _is_row(row: object) -> bool:
    match row:
        case {"cases": int(), "failures": int(), "worst_ulp": int() | float() | None}:
            return True
    return False


def _is_failure(failure: object) -> bool:
    match failure:
        case {"case": str(), "status": str(), "detail": str(), "reproducer": str()}:
            return True
    return False


def read_report(path: str) -> Report:
    source = open_source(path)
    refuse_lfs_pointer(source)
    if source.size > LARGEST_TEXT_BYTES:
        raise ValueError(f"{path} is too large to be a conformance report: {source.size:,} bytes.")
    report = parse_object(source.read(0, source.size), path)
    if report.get("format") != FORMAT:
        raise ValueError(
            f"{path} is not a conformance report. `wgpu-tensor conformance --report` writes one."
        )
    if report.get("version") != VERSION:
        raise ValueError(
            f"{path} is a report of version {report.get('version')!r}, and this release reads version "
            f"{VERSION}. Upgrade wgpu-tensor."
        )
    match report:
        case {
            "adapter": {
                "name": str(),
                "vendor": str(),
                "driver": str(),
                "backend": str(),
                "baseline": bool(),
            },
            "browser": str() | None,
            "suite": str(),
            "cases": int(),
            "failures": list(failures),
            "ops": dict(ops),
        } if all(map(_is_failure, failures)) and all(map(_is_row, ops.values())):
            return report
    raise ValueError(f"{path} is a damaged conformance report: a field is missing, or has the wrong type.")
