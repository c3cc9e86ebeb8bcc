"""A seeded slice of the OpInfo sweep: what is recorded as passing must go on passing."""

import random

import pytest
from system.opinfo import recorded
from system.opinfo.checking import check_entry
from system.opinfo.scope import COLUMNS

_, RECORDED = recorded.load()
PASSING = {name: [column for column in COLUMNS if row.get(column)] for name, row in RECORDED.items()}
PAIRS = [(name, column) for name, columns in PASSING.items() for column in columns]
OTHER_COLUMNS = 2
GPU_PAIRS = 30  # each compiles shaders of its own


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("name", [name for name, columns in PASSING.items() if columns])
def test_a_sample_of_every_entry_on_the_cpu(name, device):
    always, others = PASSING[name][:2], PASSING[name][2:]  # float32 and gradients come first
    for column in always + random.Random(name).sample(others, min(OTHER_COLUMNS, len(others))):
        assert check_entry(name, column, most_samples=1)


@pytest.mark.parametrize(("name", "column"), random.Random(0).sample(PAIRS, min(GPU_PAIRS, len(PAIRS))))
def test_a_sample_of_some_entries_on_the_gpu(name, column, gpu):
    assert check_entry(name, column, most_samples=1)


@pytest.mark.parametrize("column", COLUMNS)
def test_the_recorded_pass_rate_meets_its_target(column):
    passed, total = recorded.tally(RECORDED, column)
    assert passed >= COLUMNS[column] * total > 0
