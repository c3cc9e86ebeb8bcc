"""On a GPU, elementwise kernels read large transposed views through tiles."""

import pytest
from support.oracle import DTYPES, Case, cases, each_case, indices, of

import wgpu_tensor as torch
from wgpu_tensor._conformance.variants import reconfigured

pytestmark = pytest.mark.parametrize("kernel_variants", ["hardware"], indirect=True)


@pytest.fixture
def is_tiled(gpu, kernel_variants, monkeypatch):
    """Tells whether any kernel so far was the tiled one."""
    sources, pipeline = [], gpu.gpu.pipeline

    def noting(source, *rest):
        sources.append(source)
        return pipeline(source, *rest)

    monkeypatch.setattr(gpu.gpu, "pipeline", noting)
    return lambda: any("fn stage(" in each for each in sources)


TILED = [
    # Whole tiles, each remainder of a vec4, and the narrowest sides.
    *(
        Case("x.t().contiguous()", x=shape)
        for shape in [
            (128, 160),
            (129, 131),
            (130, 127),
            (131, 130),
            (132, 129),
            (16, 1025),
            (1025, 16),
            (17, 999),
        ]
    ),
    *(Case("x.mT.contiguous()", x=of(name, 3, 67, 85), grad=False) for name in DTYPES),
    *cases(
        "x.permute(0, 2, 3, 1).contiguous()",
        "x.permute(0, 3, 1, 2).contiguous()",
        "x.permute(3, 2, 1, 0).contiguous()",
        "x[1:, 1:, :, 2:].permute(2, 3, 0, 1).contiguous()",
        x=(5, 18, 17, 21),
    ),
    *cases(
        "x + y.t()",
        "(x * y.t()).tanh() + x[0] * y.t()",
        "x + (y.exp() * y[0]).t()",
        "x.where(y.t() > 0, (y < 1).t())",
        "z = x - y.t(); z, z.exp()",
        "x + y.t() + (y * 2).t() * y.sin().t() + y.cos().t() + y.flip(0).t() + y.flip(1).t()",
        "(x + y.t()).flatten() * torch.arange(130 * 133) / 1e4",
        "x.cfloat() * y.cfloat().t() + y.t() + (y * 2j).t()",
        "x + y.half().t()",
        "x.expand(2, -1, -1) + y.t()",
        "x.sin().cos().erf().exp().tanh() + y.t()",
        "torch.cat([x * 2, y.t()], 1)",
        x=(130, 133),
        y=(133, 130),
        grad=False,
    ),
    Case("x + y.mT + z.permute(2, 0, 1)", x=(26, 26, 26), y=(26, 26, 26), z=(26, 26, 26)),
    Case("x.gather(1, i.t())", x=(130, 9), i=indices(9, 133, 130)),
    Case("x // y.t()", x=of("int32", 131, 133), y=of("int32", 133, 131, low=1)),
    *(
        Case(f"x[:, {columns}] = y.t(); x", x=of(name, 130, 140), y=of(name, 132, 130), writes=True)
        for name in ("float32", "int8")
        for columns in ("4:136", "3:135")
    ),
]
UNTILED = [
    Case("x.t().contiguous()", x=(64, 64)),
    Case("x.t().contiguous()", x=(3, 9000)),
    Case("x.t() * 2", x=(130, 133)),
    Case("x.transpose(0, 1).contiguous()", x=(20, 20, 64)),
    Case("x + x[:, :1] + x[0, :130, None]", x=(130, 133)),
]


@each_case(TILED)
def test_matches_torch_in_tiles(case, is_tiled):
    case.check()
    assert is_tiled()


@each_case(UNTILED)
def test_small_or_already_coalesced_reads_need_no_tiles(case, is_tiled):
    case.check()
    assert not is_tiled()


def test_a_view_larger_than_a_binding(gpu, is_tiled):
    with reconfigured(gpu, binding_bytes=1 << 18):
        Case("x.mT.contiguous()", x=(5, 130, 133), grad=False).check()
    assert is_tiled()


def test_a_bad_index_under_a_transpose_raises(is_tiled):
    places = torch.zeros(130, 133, dtype=torch.int64)
    places[129, 132] = 9
    with pytest.raises(IndexError):
        torch.ones(130, 9).gather(1, places).t().contiguous().tolist()
    assert is_tiled()
