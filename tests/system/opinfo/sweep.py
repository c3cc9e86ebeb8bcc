"""Runs every sample of every OpInfo entry in scope on the default device: `scripts/test --opinfo`."""

import argparse
import re
import sys
import traceback

from system.opinfo.checking import check_entry
from system.opinfo.recorded import record, tally
from system.opinfo.scope import COLUMNS, ENTRIES, columns_of
from system.opinfo.support_page import write_page

import wgpu_tensor


def outcome_of(name, column, most_samples, verbose):
    """Whether it passes, or None if every sample needs a dtype that WebGPU lacks."""
    try:
        return True if check_entry(name, column, most_samples) else None
    except Exception as error:
        text = " ".join("".join(traceback.format_exception_only(error)).split())
        print(f"FAIL {name} {column}: {traceback.format_exc() if verbose else text[:400]}", flush=True)
        return False


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the entries' names")
    parser.add_argument("--columns", nargs="+", choices=COLUMNS, default=list(COLUMNS))
    parser.add_argument("--samples", type=int, help="at most this many of each entry")
    parser.add_argument("--verbose", action="store_true", help="print tracebacks")
    parser.add_argument("--record", action="store_true", help="update results.json and docs/support.md")
    options = parser.parse_args()
    if options.record and (options.samples or wgpu_tensor.get_default_device().type == "cpu"):
        parser.error("--record needs every sample, on a WebGPU device")

    entries = {}
    for name in filter(re.compile(options.pattern).search, ENTRIES):
        columns = [column for column in columns_of(name) if column in options.columns]
        outcomes = {each: outcome_of(name, each, options.samples, options.verbose) for each in columns}
        entries[name] = {column: passed for column, passed in outcomes.items() if passed is not None}
    if options.record:
        record(wgpu_tensor.webgpu.get_device_properties().name, entries)
        write_page()
    tallies = {column: tally(entries, column) for column in options.columns}
    print(", ".join(f"{column} {passed}/{total}" for column, (passed, total) in tallies.items()))
    return any(passed < COLUMNS[column] * total for column, (passed, total) in tallies.items())


if __name__ == "__main__":
    sys.exit(main())
