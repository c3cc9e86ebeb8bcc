"""What web/site/conformance.js calls. The page supervises, since it can end a worker that hangs."""

from __future__ import annotations

import json
import re
from typing import Any

from .case import Outcome
from .checking import check, is_usable
from .report import describe_adapter, make_report, to_json
from .suite import all_cases, select, suite_name

# Order matters: each browser's user agent also names those after it.
_BROWSERS = {"Edg": "Edge", "Firefox": "Firefox", "Chrome": "Chromium", "Version": "Safari"}


def adapter() -> str:
    return json.dumps(describe_adapter())


def names(full: bool, patterns: list[str]) -> list[str]:
    return [case.name for case in select(full, patterns)]


def total() -> int:
    return len(all_cases())


def allowed_ulp(names: list[str]) -> dict[str, float]:
    """For each op, the largest error that any of these cases allows."""
    cases = sorted((all_cases()[name] for name in names), key=lambda case: case.ulps)
    return {case.op: case.ulps for case in cases}


async def run(name: str) -> dict[str, Any]:
    outcome = await check(all_cases()[name])
    return {**outcome._asdict(), "usable": await is_usable(outcome)}


def _browser(user_agent: str) -> str:
    for token, name in _BROWSERS.items():
        if found := re.search(rf"{token}/(\d+)", user_agent):
            return f"{name} {found[1]}"
    return user_agent


def report(results_json: str) -> str:
    run = json.loads(results_json)
    results = [
        (all_cases()[name], Outcome(each["status"], each.get("worst_ulp"), each["detail"]))
        for name, each in run["outcomes"].items()
    ]
    suite = suite_name(run["full"], run["patterns"])
    made = make_report(json.loads(run["adapter"]), suite, results, run["seconds"])
    return to_json(made | {"browser": _browser(run["browser"]), "system": run["browser"]})
