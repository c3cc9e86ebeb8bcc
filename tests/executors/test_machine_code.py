"""The hot kernels keep to their marks, as AMD's real compiler counts them. See benchmarks/hot_kernels.py."""

import sys

import pytest
from support.paths import ROOT

sys.path.append(str(ROOT / "benchmarks"))

import listings
import machine_code
import null_drivers
from hot_kernels import KERNELS, MODELS, MOST_DISPATCHES

LISTING = """disasm:
BB0:
\tv_mul_lo_u32 v0, v1, v2
BB1:
\tv_add_nc_u32_e32 v0, v1, v2
\tbuffer_load_dwordx4 v[0:3], v1
BB2:
\tds_read_b128 v[0:3], v1
\tv_fmac_f32_e32 v0, v1, v2
\tv_fma_mix_f32 v0, v1, v2, v3
\ts_cbranch_scc0 BB2
\tv_exp_f32_e32 v0, v1
\ts_cbranch_scc1 BB3
\ts_branch BB1
BB3:
\tv_fmac_f32_e32 v0, v1, v2
*** SHADER STATS ***
VGPRs: 24
Spilled VGPRs: 0
LDS size: 512
Scratch size: 64
********************
"""


@pytest.fixture(scope="module")
def chip():
    if not null_drivers.can_set_up():
        pytest.skip("The drivers are Debian's packages for x86-64.")
    null_drivers.set_up()
    return machine_code.MARKED_CHIP


def test_a_step_counts_its_inner_loops_by_their_turns():
    (shader,) = listings.shaders(LISTING)
    assert (shader.registers, shader.spills, listings.share(shader.hot_loop)) == (24, True, 1)
    assert shader.step() is None
    assert listings.share(shader.step(phase=6)) == 6 / 8
    row = machine_code.Row("it", shader, KERNELS["matmul float32 NN"]._replace(phase=6))
    assert list(row.misses(checks=False)) == ["it spills", "it: multiply-adds are 75.0% of a step, below 85%"]


@pytest.mark.parametrize("checks", [False, True])
def test_the_marks_hold(chip, checks):
    names = [name for name, kernel in KERNELS.items() if kernel.least_checked_share or not checks]
    rows = list(machine_code.our_rows(chip, names, checks))
    assert {row.name for row in rows} == set(names)
    assert [miss for row in rows for miss in row.misses(checks)] == []


def test_a_layer_decodes_in_few_dispatches(chip):
    counts = machine_code.dispatches_a_layer(chip)
    assert counts.keys() == MODELS.keys() and all(0 < each <= MOST_DISPATCHES for each in counts.values())
