from support.op_tables import placements
from support.oracle import cases, each_case, of

CASES = [
    *cases(
        "x.repeat_interleave(torch.tensor([2, 0, 3]), 0), x.take(torch.tensor([[0, -1], [5, 5]]))",
        "x.masked_scatter(x[0] > 0, x * 2), x.put(torch.tensor([1, 1, -2]), x[:, 0], accumulate=True)",
        "x.diag_embed(1), x.trace(), torch.block_diag(x, x[0]), x.rot90()",
        x=(3, 4),
    ),
    *cases("torch.tril_indices(4, 5, 1), torch.triu_indices(4, 3, -1, dtype=torch.int32)"),
    *cases(
        "y = x * 2; row = y[1]; y.t_().unsqueeze_(0); y[0, 0] = 7; y, row", x=(3, 4), layouts=["contiguous"]
    ),
]

SCATTERS = (
    "x.select_scatter(x[0] * 2, 0, -1), x.slice_scatter(x[:, :2], 1, 1, None, 2)",
    "x.diagonal_scatter(x[:, 0], 1)",
)
VARIANTS = [
    *cases(*SCATTERS, x=(3, 4), layouts=["contiguous", "transposed", "expanded"]),
    # The results are dense, where PyTorch's keep the input's gaps.
    *cases(*SCATTERS, x=(3, 4), layouts=["offset"], strides=False),
    *cases(
        "x.tensor_split(3, 1), x.tensor_split([3, 1, 9], 1), x.tensor_split(torch.tensor(5))",
        "x.hsplit(2), x.vsplit([1]), x[None].dsplit(4), x[0].hsplit([1]), x.split_with_sizes([1, 2])",
        "torch.atleast_1d(x[0, 0]), torch.atleast_2d(x[0], x), torch.atleast_3d([x[0, 0], x[0], x])",
        "x.adjoint(), x.H, torch.linalg.diagonal(x, offset=1), x.swapdims(0, 1)",
        "y = x.clone(); y[1:].transpose_(0, 1).mul_(x[0, 1:3]); y",
        "y = x * 2\nwith torch.no_grad(): y.unsqueeze_(1).squeeze_()\ny",
        x=(3, 4),
    ),
    *cases(
        "torch.column_stack([x[:, 0], x]), torch.dstack([x, x]), torch.row_stack([x, x[0]])",
        "x.fliplr(), x.flipud(), [x.rot90(k, (1, 0)) for k in range(-1, 4)]",
        "torch.cartesian_prod(x[0], x[:, 0]), torch.combinations(x[0], 3), torch.combinations(x[0], 2, True)",
        "x.diag_embed(-1, 2, 0), x.diagflat(1), x.diag(9), x[:0, 0].diag(2)",
        "x.take_along_dim(x.argsort(1)[:1], 1), x[0].take_along_dim(torch.tensor([3, 0]))",
        "(x > 0).argwhere()",
        "x.repeat_interleave(0, 1), x.repeat_interleave(torch.tensor(2), -1), x[0, 0].repeat_interleave(2)",
        "x.repeat_interleave(torch.tensor([1, 0, 4]), 0, output_size=5)",
        "x.masked_scatter(x > 99, x[:0])",
        "x.clone().fill_diagonal_(5), x.repeat(3, 1).detach().fill_diagonal_(0, wrap=True)",
        x=(3, 4),
    ),
    *cases("torch.repeat_interleave(n), torch.unravel_index(n, (2, 1, 3))", n=of("int32", 7, low=0, high=6)),
    *cases(
        "[f(r, c, k) for f in (torch.tril_indices, torch.triu_indices) for r, c in ((0, 3), (3, 0), (2, 5)) "
        "for k in (-9, -1, 0, 2, 9)]"
    ),
]

ERRORS = cases(
    "x.tensor_split(0)",
    "x.hsplit(2)",
    "x[0].vsplit(1)",
    "x[0].fliplr()",
    "x.rot90(1, (0, 0))",
    "x[None].diag()",
    "x[0].trace()",
    "x[None].H",
    "x.take(torch.tensor([6]))",
    "x.take(torch.tensor([0], dtype=torch.int32))",
    "x.take_along_dim(torch.tensor([0]), 1)",
    "x.repeat_interleave(-1)",
    "x.repeat_interleave(torch.tensor([3, -1]), 0)",
    "x.repeat_interleave(torch.tensor([1, 2]), 1)",
    "x.repeat_interleave(2, output_size=3)",
    "x.masked_scatter(x > 0, x.half())",
    "x.select_scatter(x, 0, 0)",
    "x.requires_grad_().t_()",
    "torch.combinations(x)",
    x=(2, 3),
)


@placements(CASES, VARIANTS)
def test_matches_torch(case, device, layout):
    case.check(layout)


@each_case(ERRORS)
def test_raises_as_torch_does(case, device):
    case.check_error()
