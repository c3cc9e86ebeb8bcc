from support.oracle import DTYPES, Case, cases, each_case, each_placement, of

CASES = [
    *cases(
        "torch.cat([x, y]), torch.cat((x, y, x), dim=-1)",
        "torch.cat([x[:, :0], x, torch.tensor([]), y[:, 1:]], 1), torch.cat([x[:0], y[:0]])",
        "torch.cat([x.detach(), y[y > 99]], 1)",
        "torch.cat([x]), torch.concat([x * 2, y.exp()]) + 1",
        "torch.stack([x, y]), torch.stack([x, y, x], dim=1), torch.stack((x, y), -1)",
        "torch.stack([x[0, 0], y.sum()])",
        "torch.hstack([x, y]), torch.vstack([x[0], y]), torch.hstack([x[0], y[0]])",
        "torch.cat(x.split(1, 1)[::-1], 1)",
        "first, second = x.chunk(2, -1); torch.cat([-second, first], -1) * y",
        "torch.meshgrid(x[0], y[:, 0], indexing='ij'), torch.meshgrid(x[0], y[:, 0], indexing='xy')",
        x=(3, 4),
        y=(3, 4),
    ),
    Case("torch.cat([x, y]), torch.stack([x, y])", x=of("int32", 3), y=of("float16", 3)),
    Case("torch.stack([row * 2 for row in x.unbind(0)], 1)", x=(40, 3)),
    *(Case("torch.cat([x, y, x], 1)", x=of(name, 2, 3), y=of(name, 2, 1), grad=False) for name in DTYPES),
]

ERRORS = cases(
    "torch.cat([])",
    "torch.stack([])",
    "torch.cat([x, x.t()])",
    "torch.cat([x, x[0]])",
    "torch.cat([x, x], 2)",
    "torch.cat([x[0, 0], x[0, 0]])",
    "torch.cat([x, 1])",
    "torch.stack([x, x[:1]])",
    "torch.stack([x, x], 3)",
    x=(2, 3),
)


@each_placement(CASES)
def test_matches_torch(case, device, layout):
    case.check(layout)


@each_case(ERRORS)
def test_raises_as_torch_does(case, device):
    case.check_error()
