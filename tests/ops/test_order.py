from support.op_tables import placements
from support.oracle import NAN, between, cases, each_case, exactly, of

DISTINCT = ["contiguous", "transposed", "offset"]  # PyTorch's order among ties is not defined for these ops
WITH_NAN = exactly([[3, NAN, 1, 2, 7], [NAN, NAN, NAN, NAN, NAN], [5, 4, 0, -1, 2.5]])

CASES = [
    *cases("x.sort(0), x.topk(3), x.topk(1), x.kthvalue(2, 1, True)", x=(4, 70), layouts=DISTINCT),
    *cases("x.median(), x.median(1), x.quantile(0.3), x.quantile(torch.tensor([0, 0.5, 1]), 1)", x=(3, 8)),
    *cases(
        "x.median(1), x.nanmedian(1).values, x.nanquantile(0.6, 1), x.quantile(0.6, 1)",
        x=WITH_NAN,
        grad=False,
    ),
    *cases(
        "x.mode(), x.unique(return_inverse=True, return_counts=True)", x=of("int64", 3, 12, low=0, high=4)
    ),
    *cases(
        "torch.unique(x, dim=0, return_inverse=True, return_counts=True)", x=of("int32", 40, 3, low=0, high=2)
    ),
    *cases(
        "torch.searchsorted(x.sort().values, y), torch.bucketize(y, x[0].sort().values, right=True)",
        x=of("int32", 2, 37),
        y=of("int32", 2, 9),
    ),
    *cases(
        "torch.isin(x, y), torch.isin(x, y[:3], invert=True)",
        x=of("int64", 4, 9, high=90),
        y=of("int64", 50, high=90),
    ),
    *cases("n.bincount(n * 2**30 + 1)", n=of("int64", 50, low=0), grad=False),
    *cases("n.bincount(), n.bincount(w, 12)", n=of("int64", 50, low=0), w=(50,), grad=False),
    *cases("x.histc(7), x.histc(4, -1, 1), torch.histogram(x, 5, density=True)", x=(9, 20), grad=False),
]

VARIANTS = [
    *cases(
        "x.sort(1, True), x.argsort(dim=0, stable=True), x.msort(), x[0, 0].sort(), x[:0].sort()",
        "x.topk(2, 0, largest=False), x.topk(0), x.topk(5), x[0, 0].topk(1), x.topk(1, largest=False)",
        "x.kthvalue(3, 0), x[0, 0].kthvalue(1), x.median(0, True), x[0, 0].median(0), x[:0].median()",
        "[x.quantile(0.4, 0, True, interpolation=way) for way in ('lower', 'higher', 'midpoint', 'nearest')]",
        "x.quantile(torch.tensor([0.2, 0.9]), keepdim=True), x[0, 0].quantile(0.5), x.nanmedian()",
        x=(3, 5),
        layouts=DISTINCT,
    ),
    *cases("x.median(), x.nanmedian()", x=exactly([2.0, 1, 2, 5, 2])),
    *cases(
        "x.sort(stable=True), x.sort(descending=True, stable=True), x.median(), x[0].topk(2)",
        x=WITH_NAN,
        grad=False,
    ),
    *cases(
        "x.unique(), x[:0].unique(return_counts=True), x[0, 0].unique(return_inverse=True)",
        "x.unique(dim=1, return_inverse=True), torch.unique(x[None], dim=-2, return_counts=True)",
        "x.unique_consecutive(return_inverse=True, return_counts=True), x.unique_consecutive(dim=0)",
        "(x > 1).unique(return_counts=True), x.byte().unique(), x.half().unique(), x.mode(0, True)",
        "torch.searchsorted(x[0], x, sorter=x[0].argsort(), side='right', out_int32=True)",
        "torch.searchsorted(x[0].sort().values, 1.5), torch.searchsorted(x[0, :0], x), torch.isin(2, x)",
        "x[0, :0].bincount(minlength=2), x[0].byte().bincount()",
        x=of("int64", 6, 5, low=0, high=3),
    ),
    *cases(
        "torch.bucketize(torch.tensor([nan, inf, -inf, 0.5]), x[0].sort().values)",
        "torch.histogram(x, torch.tensor([0, 0.1, 0.6, 0.9]), weight=x)",
        "torch.histogram(x, 3, range=(0.2, 0.8))",
        "torch.ones(3).histc(4), x[:0].histc(2), torch.histogram(torch.ones(3), 2)",
        x=between(0, 1, 3, 7),
        grad=False,
    ),
]

ERRORS = cases(
    "x.sort(2)",
    "x.cfloat().sort()",
    "x.topk(4)",
    "x.kthvalue(0)",
    "x[:0].median(0)",
    "x[:0].mode(0)",
    "x.quantile(1.5)",
    "x.long().quantile(0.5)",
    "x.quantile(0.5, interpolation='cubic')",
    "torch.searchsorted(x, x[:1])",
    "torch.searchsorted(x, x, side='left', right=True)",
    "torch.bucketize(x, x)",
    "x[0].bincount()",
    "torch.tensor([1, -1]).bincount()",
    "torch.tensor([1, 2]).bincount(x[0])",
    "x.histc(0)",
    "x.histc(3, 2, 1)",
    x=(2, 3),
)


@placements(CASES, VARIANTS)
def test_matches_torch(case, device, layout):
    case.check(layout)


@each_case(ERRORS)
def test_raises_as_torch_does(case, device):
    case.check_error()
