"""`wgpu-tensor benchmark`: measures the adapter's limits, and the kernels as a share of them."""

from __future__ import annotations

import argparse
import asyncio
import time
from collections.abc import AsyncIterator

from .._benchmark import suite, table
from .._benchmark.libraries import find_pytorch
from .._benchmark.report import Row, finish_report, read_report, start_report, to_json
from .._support.files import atomic_write, check_writable
from .arguments import seconds

_SECONDS = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--report", metavar="FILE", help="write the results as JSON")
    parser.add_argument(
        "--seconds", type=seconds, metavar="N", help=f"about how long to take (default: {_SECONDS})"
    )
    parser.add_argument(
        "--workload", action="append", default=[], metavar="NAME", help="only those whose names start so"
    )
    parser.add_argument("--no-pytorch", action="store_true", help="leave out PyTorch's column")
    parser.add_argument("--show", metavar="REPORT", help="print a saved report, and measure nothing")
    parser.epilog = (
        f"Workloads: {', '.join(suite.NAMES)}. WGPU_TENSOR_DEVICE chooses the adapter. "
        "The exit status is 1 if any result is wrong or missing."
    )


def run(args: argparse.Namespace) -> int:
    if args.show is not None:
        if args.report or args.seconds or args.workload or args.no_pytorch:
            raise ValueError("--show measures nothing, and takes no other option.")
        report = read_report(args.show)
        print(table.heading(report), *map(table.line, report["rows"]), sep="\n")
        return 0
    names = suite.select(args.workload)
    if args.report is not None:
        check_writable(args.report)

    pytorch = None if args.no_pytorch else find_pytorch()
    report, began = start_report(pytorch), time.monotonic()
    print(table.heading(report), flush=True)
    rows = asyncio.run(_watch(suite.run(names, args.seconds or _SECONDS, pytorch)))
    report = finish_report(report, rows, time.monotonic() - began)
    if args.report is not None:
        with atomic_write(args.report) as file:
            file.write(to_json(report).encode())
    failed = sum("error" in row["wgpu_tensor"] for row in rows)
    print(f"\n{len(rows) - failed} agreed with NumPy, {failed} failed, in {report['seconds']:.0f} s.")
    print("A share is of the multiply-add's GFLOP/s, or of the copy's GB/s.")
    return 1 if failed else 0


async def _watch(measured: AsyncIterator[Row]) -> list[Row]:
    rows = []
    async for row in measured:
        print(table.line(row), flush=True)
        rows.append(row)
    return rows
