"""The stored outcomes of the last whole sweep."""

import json
from pathlib import Path

from system.opinfo.scope import ENTRIES

_FILE = Path(__file__).with_name("results.json")


def load():
    """The adapter's name, and by entry and column, whether every sample passed."""
    stored = json.loads(_FILE.read_text())
    return stored["adapter"], stored["entries"]


def record(adapter, entries):
    """Adds to the stored outcomes, so that a sweep can run in parts."""
    _, stored = load()
    merged = {name: {**stored.get(name, {}), **entries.get(name, {})} for name in ENTRIES}
    rows = ",\n".join(f"{json.dumps(name)}: {json.dumps(row)}" for name, row in merged.items() if row)
    _FILE.write_text(f'{{"adapter": {json.dumps(adapter)}, "entries": {{\n{rows}\n}}}}\n')


def tally(entries, column):
    outcomes = [each[column] for each in entries.values() if column in each]
    return sum(outcomes), len(outcomes)
