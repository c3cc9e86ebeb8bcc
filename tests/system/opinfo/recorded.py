"""The stored outcomes of the last whole sweep."""

import json
from pathlib import Path

from system.opinfo.scope import ENTRIES

OWN_API = Path(__file__).with_name("results.json")
PYTORCH_DEVICE = Path(__file__).with_name("results_pytorch.json")
ON_CPU = "cpu"  # the outcome of an entry that the device in PyTorch hands to the CPU


def load(file=OWN_API):
    """The adapter's name, and by entry and column, whether every sample passed."""
    if not file.exists():
        return None, {}
    stored = json.loads(file.read_text())
    return stored["adapter"], stored["entries"]


def record(adapter, entries, file=OWN_API):
    """Adds to the stored outcomes, so that a sweep can run in parts."""
    _, stored = load(file)
    merged = {name: {**stored.get(name, {}), **entries.get(name, {})} for name in ENTRIES}
    rows = ",\n".join(f"{json.dumps(name)}: {json.dumps(row)}" for name, row in merged.items() if row)
    partial = file.with_suffix(".partial")
    partial.write_text(f'{{"adapter": {json.dumps(adapter)}, "entries": {{\n{rows}\n}}}}\n')
    partial.replace(file)


def tally(entries, column):
    outcomes = [each[column] for each in entries.values() if column in each]
    return outcomes.count(True), len(outcomes)
