"""Runs every sample of every OpInfo entry in scope on the default device: `scripts/test --opinfo`."""

import argparse
import re
import subprocess
import sys
import traceback
from pathlib import Path

from system.opinfo import recorded
from system.opinfo.checking import check_entry
from system.opinfo.scope import COLUMNS, DEVICE_COLUMNS, ENTRIES, ERRORS, columns_of

import wgpu_tensor


def outcome_of(check, name, column, options):
    """Whether it passes, or None if there is nothing to compare, as when every sample needs float64."""
    try:
        return True if check(name, column, options.samples) else None
    except Exception as error:
        text = " ".join("".join(traceback.format_exception_only(error)).split())
        is_on_cpu = "strict mode is on" in text
        report = traceback.format_exc() if options.verbose else text[:400]
        print(f"{'CPU' if is_on_cpu else 'FAIL'} {name} {column}: {report}", flush=True)
        return recorded.ON_CPU if is_on_cpu else False


def parsed_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the entries' names")
    parser.add_argument("--pytorch", action="store_true", help='sweep the device "webgpu" in real PyTorch')
    parser.add_argument("--columns", nargs="+", choices=[*(COLUMNS | DEVICE_COLUMNS), ERRORS])
    parser.add_argument("--samples", type=int, help="at most this many of each entry")
    parser.add_argument(
        "--resume", type=Path, help="a file that keeps the outcomes; what has passed is skipped"
    )
    parser.add_argument("--verbose", action="store_true", help="print tracebacks")
    parser.add_argument("--record", action="store_true", help="update the stored results and docs/support.md")
    options = parser.parse_args()
    if options.record and (options.samples or wgpu_tensor.get_default_device().type == "cpu"):
        parser.error("--record needs every sample, on a WebGPU device")
    if not options.pytorch and not set(options.columns or ()) <= set(COLUMNS):
        parser.error(f"without --pytorch, the columns are {', '.join(COLUMNS)}")
    return options


def main():
    options = parsed_options()
    check, targets, file = check_entry, COLUMNS, recorded.OWN_API
    if options.pytorch:
        from system.opinfo.on_device import check_on_device  # which changes PyTorch for good

        check, targets, file = check_on_device, DEVICE_COLUMNS, recorded.PYTORCH_DEVICE
    columns = options.columns or list(targets)
    earlier = recorded.load(options.resume)[1] if options.resume else {}

    entries = {}
    for name in filter(re.compile(options.pattern).search, ENTRIES):
        passed = {column for column, outcome in earlier.get(name, {}).items() if outcome is True}
        outcomes = {
            column: column in passed or outcome_of(check, name, column, options)
            for column in columns_of(name, columns)
        }
        entries[name] = {column: outcome for column, outcome in outcomes.items() if outcome is not None}
        if options.resume and entries[name] != earlier.get(name, {}):
            recorded.record(None, entries, options.resume)
    if options.record:
        recorded.record(wgpu_tensor.webgpu.get_device_properties().name, entries, file)
        # In a process of its own, since the page lists PyTorch's names and the device adds to those.
        subprocess.run([sys.executable, "-m", "system.opinfo.support_page"], check=True)
    tallies = {column: recorded.tally(entries, column) for column in columns}
    print(", ".join(f"{column} {passed}/{total}" for column, (passed, total) in tallies.items()))
    return any(passed < targets.get(column, 0) * total for column, (passed, total) in tallies.items())


if __name__ == "__main__":
    sys.exit(main())
