"""`wgpu-tensor conformance`: checks the adapter against the NumPy device, or compares reports."""

from __future__ import annotations

import argparse
import shutil
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from .._conformance import matrix
from .._conformance.case import Case, Outcome
from .._conformance.report import make_report, read_report, to_json
from .._conformance.suite import select, suite_name
from .._conformance.supervisor import Supervisor
from .._support.files import atomic_write, check_writable
from .arguments import seconds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--full", action="store_true", help="every dtype in every kernel variant")
    parser.add_argument(
        "--case", action="append", default=[], metavar="NAME", help="only the cases whose names start so"
    )
    parser.add_argument("--list", action="store_true", help="name the cases, with their code, and stop")
    parser.add_argument("--report", metavar="FILE", help="write the results as JSON")
    parser.add_argument("--label", metavar="TEXT", help="the adapter's name, if its own would mislead")
    parser.add_argument(
        "--timeout",
        type=seconds,
        default=120,
        metavar="SECONDS",
        help="for each case (default: %(default)s)",
    )
    parser.add_argument("--compare", nargs="+", metavar="REPORT", help="print reports as one HTML matrix")
    parser.add_argument(
        "--output", metavar="FILE", help="write the matrix here; as Markdown if it ends in .md"
    )
    parser.epilog = "WGPU_TENSOR_DEVICE chooses the adapter. The exit status is 1 if any case fails."


def run(args: argparse.Namespace) -> int:
    if args.compare:
        if args.full or args.case or args.list or args.report:
            raise ValueError("--compare runs no cases. Its only option is --output FILE.")
        return _compare(args.compare, args.output)
    if args.output:
        raise ValueError("--output goes with --compare. For a run's results, use --report FILE.")
    cases = select(args.full, args.case)
    if args.list:
        print("\n".join(f"{case.name}  {case.code}" for case in cases))
        return 0
    if args.report:
        check_writable(args.report)

    with Supervisor(args.timeout) as supervisor:
        adapter, started = supervisor.adapter, time.monotonic()
        adapter["name"] = args.label or adapter["name"]
        print(
            f"Checking {adapter['name']} ({adapter['backend']}) against NumPy: {len(cases):,} cases",
            flush=True,
        )
        results = _watch(supervisor, cases)
    report = make_report(adapter, suite_name(args.full, args.case), results, time.monotonic() - started)
    failed = len(report["failures"])
    print(f"{len(cases) - failed:,} passed, {failed:,} failed, in {report['seconds']:.0f} s")
    if args.report:
        with atomic_write(args.report) as file:
            file.write(to_json(report).encode())
    return 1 if failed else 0


def _watch(supervisor: Supervisor, cases: Sequence[Case]) -> list[tuple[Case, Outcome]]:
    results, outcomes = [], supervisor.run(cases)
    for number, case in enumerate(cases):
        _show_progress(number, len(cases), case.name)
        outcome = next(outcomes)
        _clear_progress()
        if outcome.status != "passed":
            print(
                f"FAILED {case.code}\n  {outcome.status}: {outcome.detail}\n  {case.reproducer}", flush=True
            )
        results.append((case, outcome))
    return results


def _show_progress(done: int, total: int, name: str) -> None:
    line = f"[{done + 1}/{total}] {name}"
    if sys.stderr.isatty():
        print(line[: shutil.get_terminal_size().columns - 1], end="", file=sys.stderr, flush=True)
    elif done % max(total // 20, 1) == 0:
        print(line, file=sys.stderr, flush=True)


def _clear_progress() -> None:
    if sys.stderr.isatty():
        print("\r" + " " * (shutil.get_terminal_size().columns - 1), end="\r", file=sys.stderr)


def _compare(paths: Sequence[str], output: str | None) -> int:
    reports = list(map(read_report, paths))
    if output and Path(output).resolve() in {Path(each).resolve() for each in paths}:
        raise ValueError(f"{output} is one of the reports. Name another file for the matrix.")
    draw = matrix.as_markdown if output and output.lower().endswith(".md") else matrix.as_html
    with ExitStack() as stack:
        file = stack.enter_context(atomic_write(output)) if output else sys.stdout.buffer
        file.write(draw(reports).encode(errors="replace"))
    return 0
