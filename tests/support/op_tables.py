"""How the tables of ops are run."""

import pytest


def placements(table, cpu_only=()):
    """Every layout on the CPU, and one on the GPU: these ops are made of others, whose layouts have tests.

    `cpu_only` rows vary only what Python decides, and would cost the GPU many shaders.
    """
    found = [(case, "cpu", layout) for case in (*table, *cpu_only) for layout in case.layouts]
    found += [(case, "webgpu", case.layouts[0]) for case in table]
    return pytest.mark.parametrize(("case", "device", "layout"), found, ids=str, indirect=["device"])
