"""All the cases, and the choice of those to run."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache

from . import elementwise_cases, kernel_cases, trap_cases
from .case import Case


@cache
def all_cases() -> dict[str, Case]:
    return {
        each.name: each for table in (elementwise_cases, kernel_cases, trap_cases) for each in table.cases()
    }


def select(full: bool = False, patterns: Sequence[str] = ()) -> list[Case]:
    """A pattern is a case's name, or its first parts, and may have wildcards. It finds slow cases too."""

    def matches(case: Case, pattern: str) -> bool:
        return fnmatchcase(case.name, pattern) or fnmatchcase(case.name, f"{pattern}.*")

    cases = all_cases().values()
    for pattern in patterns:
        if not any(matches(case, pattern) for case in cases):
            raise ValueError(
                f"No case matches {pattern!r}. `wgpu-tensor conformance --list --full` names them."
            )
    if patterns:
        return [case for case in cases if any(matches(case, pattern) for pattern in patterns)]
    return [case for case in cases if full or case.is_quick]


def suite_name(full: bool, patterns: Sequence[str]) -> str:
    return "selected" if patterns else "full" if full else "quick"
