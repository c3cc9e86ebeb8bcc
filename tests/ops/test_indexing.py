from support.oracle import DTYPES, Case, cases, each_case, each_placement, exactly, indices, of

STRIDED = ("contiguous", "transposed", "offset")
DISTINCT = exactly([[2, 0, 3], [0, 3, 1]], "int64")

CASES = [
    *cases(
        "x[1], x[-1, 2], x[1, 2, -3], x[()], x[...]",
        "x[1:], x[:, ::2], x[..., 1:-1], x[-9:9, 3:1], x[:, 1:99:3]",
        "x[None], x[:, None, ..., None], x[1, ..., None, 2]",
        "x[np.int64(1)], x[torch.tensor(1)], x[: torch.tensor(2)]",
        x=(3, 4, 5),
    ),
    *cases(
        "x[i], x[-1 - i]",
        "x[:, i], x[..., j]",
        "x[i, j]",
        "x[:, i, j]",
        "x[i, :, j]",
        "x[1, :, j], x[:, 1, j]",
        "x[i, None, j, 1:]",
        "x[i, j, j]",
        "x[[2, 0, -1]], x[[0, 1], [1, 2]], x[:, [[0], [3]]]",
        "x[np.array([1, 1])], x[i.int()], x[range(2), 0]",
        "x[[]], x[:, i[:0]]",
        "x[True], x[False], x[..., True]",
        "x[x > 0]",
        "x[x[:, :, 0] > 0], x[:, x[0, :, 0] > 0]",
        "x[[True, False, True]], x[torch.tensor([True, False, True]), [0, 3]]",
        "x[x > 9]",
        "x.index_select(1, j), x.index_select(-1, j[:0]), x.index_select(2, j[0])",
        "x.masked_select(x[0] > 0), x.take(i)",
        "(x > 0).nonzero(), (x > 0).nonzero(as_tuple=True), torch.where(x > 1)",
        "F.embedding(i, x[:, 0]), F.embedding(j, x[0], padding_idx=1)",
        x=(3, 4, 5),
        i=indices(3, 2, 1),
        j=indices(4, 3),
    ),
    *cases(
        "x[1] = 5; x[:, -1] = y[0]; x",
        "x[..., ::2] = y[0, :3]; x",
        "x[None, 1] = y[None, :1]; x",
        "x[0, 1] = y[0, 0]; x[1:1] = 3; x",
        "x[[2, 0]] = y[:2, None]; x",
        "x[:, [1, -1]] = 7; x",
        "x[[0, 2], :, [4, 1]] = y[:2, :4]; x",
        "x[[[0], [2]], [1, 3]] = y[0]; x",
        "x[[2, 0]] += 1; x",
        "x[x > 0] = 0; x",
        "x[x > 0] = y[0, 0]; x",
        "x[x > 0] *= 2; x",
        "x[:, y[:, 0] > 0] = y[0]; x",
        "x[1][[0, 3]] = y[:2]; x",
        "x[[]] = 1; x",
        "x[[0, 1]] = x[[1, 0]]; x",
        "x.index_put_((torch.tensor([0, 0, 2]), torch.tensor([1, 1, 3])), y[:3], accumulate=True)",
        x=(3, 4, 5),
        y=(4, 5),
        writes=True,
    ),
    *cases(
        "x.gather(0, i), torch.gather(x, -1, i)",
        "x.gather(1, i[:0]), torch.take_along_dim(x[:2], i, 1)",
        "x.scatter(1, i, y), x.scatter(0, i, 2.5)",
        "x.index_copy(0, i[0], y[:3]), x.index_fill(1, i[1], -1.0)",
        x=(4, 5),
        y=(4, 5),
        i=DISTINCT,
        layouts=STRIDED,
        grad=False,
    ),
    *cases(
        "x.gather(1, i)",
        "x[0].scatter_add(0, i[:, :0], y[:, :0]), x.scatter(1, i[0, :0], 2.5)",
        "x.scatter_add(0, i, y), x.scatter_add(1, i, y)",
        "x.index_add(0, i[:, 0], y.repeat(1, 2)[:, :5], alpha=2), x.index_fill(1, i[0, :1], 3.0)",
        x=(4, 5),
        y=(3, 4),
        i=indices(4, 3, 4),
    ),
    *cases(
        "x.scatter_(1, i, y)",
        "x.scatter_add_(0, i, y)",
        "x[1:].index_add_(1, i[0], y[:1].expand(3, 3))",
        "x[:, :3].index_copy_(0, i[0, :2], y)",
        x=(4, 5),
        y=(2, 3),
        i=DISTINCT,
        writes=True,
    ),
    Case("x.index_add(0, i, y)", x=(3, 2), i=indices(3, 700), y=(700, 2), layouts=["contiguous"]),
    Case("x.gather(0, i), x.index_select(0, i)", x=(), i=indices(1)),
    *(
        Case(
            "picked = x[i]; x[i[0]] = x[:3].clone(); picked, x.index_add(0, i[1] // 2, x[:3])",
            x=of(name, 4, 3),
            i=DISTINCT,
            writes=True,
            grad=False,
            layouts=["contiguous"],
        )
        for name in DTYPES
    ),
]

ERRORS = cases(
    "x[2]",
    "x[0, -4]",
    "x[0, 0, 0]",
    "x[0, 0][0]",
    "x[1.5]",
    "x[::-1]",
    "x[::0]",
    "x[x]",
    "x[[0, 2]]",
    "x[:, np.array([-4])]",
    "x[[0, 1], [0, 1, 2]]",
    "x[torch.ones(3, dtype=torch.bool)]",
    "x[0] = torch.ones(2); x",
    "x[[0]] = torch.ones(2); x",
    "x[[5]] = 1; x",
    "x[x > -9] = torch.ones(2); x",
    "x.gather(0, torch.tensor([0]))",
    "x.gather(0, x)",
    "x.gather(0, torch.zeros(1, 4, dtype=torch.int64))",
    "x.gather(2, x.long())",
    "x.scatter(0, torch.zeros(2, 3, dtype=torch.int64), x[:1])",
    "x.scatter_add(0, torch.zeros(2, 3, dtype=torch.int64), x.int())",
    "x.index_select(0, torch.zeros(1, 1, dtype=torch.int64))",
    x=(2, 3),
)


@each_placement(CASES)
def test_matches_torch(case, device, layout):
    case.check(layout)


@each_case(ERRORS)
def test_raises_as_torch_does(case, device):
    case.check_error()
