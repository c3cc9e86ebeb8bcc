from support.op_tables import placements
from support.oracle import INF, NAN, between, cases, each_case, exactly, indices, of

WITH_NAN = exactly([[3, NAN, 1, 9, NAN], [NAN, NAN, NAN, NAN, NAN], [5, 5, 0, 0, 6.5]])

CASES = [
    *cases("x.cumprod(1), x.logcumsumexp(1)", x=between(0.8, 1.2, 2, 37)),
    *cases("x.cumprod(1)", x=exactly([[2, 0, 3, 4, 5], [2, 0, 3, 0, 5], [1, 2, 3, 4, 0.0]])),
    *cases("x.cummax(1), x.cummin(1), x.nansum(1), x[0].nanmean(0)", x=WITH_NAN),
    *cases("x.diff(), x.diff(2, 0, x[:1]), torch.trapezoid(x), torch.gradient(x)", x=(4, 5)),
    *cases("x.cov(), x.corrcoef(), x.aminmax(dim=1)", x=(3, 9)),
    *cases(
        "[x.scatter_reduce(0, i, y, way, include_self=False) for way in ('mean', 'amax', 'prod')]",
        x=(5, 3),
        i=indices(4, 7, 3),
        y=(7, 3),
    ),
]

VARIANTS = [
    *cases(
        "x.cumprod(0), x[0, 0].cumprod(0), x[:0].cumprod(0)",
        "x.detach().half().cumprod(1, dtype=torch.float32)",
        "x.cummax(0), x[0, 0].cummin(0), x[:, :0].cummax(1), (x * 30).detach().logcumsumexp(0)",
        "x.diff(0), x.diff(9), x.diff(dim=0, append=x), (x > 0).diff()",
        "torch.trapezoid(x, x[0].detach()), torch.trapz(x, dx=0.3, dim=0)",
        "torch.cumulative_trapezoid(x, x * x)",
        "torch.gradient(x, spacing=[0.5, 2.0], edge_order=2), torch.gradient(x, spacing=3, dim=1)",
        "torch.gradient(x, spacing=(torch.tensor([0, 1, 1.5, 4]),), dim=0, edge_order=2)",
        "x.cov(correction=0), x[0].cov(), x.cov(fweights=torch.arange(5), aweights=torch.linspace(1, 2, 5))",
        "x.nansum(), x.nanmean((0, 1), True), torch.aminmax(x), x.aminmax(keepdim=True)",
        x=(4, 5),
    ),
    *cases("x.cumprod(1), x.cummax(1), x.nansum(0), x.cov(), x.diff()", x=of("int8", 3, 6)),
    *cases("x.logcumsumexp(0)", x=exactly([-INF, -INF, 0, 1, INF, 2]), grad=False),
    *(
        case
        for way in ("sum", "prod", "mean", "amax", "amin")
        for dtype in ("float32", "int64")
        for case in cases(
            f"x.scatter_reduce(1, i, y, '{way}'), x.scatter_reduce(1, i, y, '{way}', include_self=False)",
            f"x.clone().scatter_reduce_(1, i[:2], y, '{way}').detach()",
            x=of(dtype, 3, 5),
            i=indices(4, 3, 6),
            y=of(dtype, 3, 6),
        )
    ),
    *cases(
        "x.scatter_reduce(0, torch.tensor([0, 0, 1, 0]), y, 'amax')",
        x=exactly([2.0, 0, 7]),
        y=exactly([2.0, 2, -1, 1]),
    ),
    *cases("x.index_reduce(1, i, y, 'amin', include_self=False)", x=(2, 4), i=indices(3, 5), y=(2, 5)),
]

ERRORS = cases(
    "x.cumprod(2)",
    "x.long().logcumsumexp(0)",
    "x.diff(-1)",
    "x[0, 0].diff()",
    "torch.trapezoid(x, x[0, :2])",
    "torch.gradient(x, edge_order=2)",
    "x[None].cov()",
    "x.cov(fweights=x[0])",
    "x.long().nanmean()",
    "x.scatter_reduce(0, x.long() * 0, x, 'median')",
    "x.scatter_reduce(0, x.long() * 0, x.half(), 'amax')",
    "x.scatter_reduce(0, x.long() * 0, x[:1], 'amax')",
    x=(2, 3),
)


@placements(CASES, VARIANTS)
def test_matches_torch(case, device, layout):
    case.check(layout)


@each_case(ERRORS)
def test_raises_as_torch_does(case, device):
    case.check_error()
