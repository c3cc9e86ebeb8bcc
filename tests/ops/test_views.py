from support.oracle import Case, cases, each_case, each_placement, like_torch, of

CASES = [
    *cases(
        "x.reshape(6, 4), x.reshape(-1), x.reshape((4, -1, 2)), torch.reshape(x, [2, 3, 2, 2])",
        "x.view(2, 3, 2, 2), x.view(2, 1, 3, -1), x.view_as(x), x.reshape_as(torch.ones(24))",
        "x.flatten(), x.flatten(1), x.flatten(0, 1), x.ravel(), x.unflatten(2, (2, -1))",
        "x.permute(2, 0, 1), x.permute((-1, 1, 0)), x.transpose(0, -1), x.mT, x[0].T, x[0].t()",
        "x.movedim(0, 2), x.movedim((0, 1), (2, 0)), x.swapaxes(0, 1)",
        "x.unsqueeze(0), x.unsqueeze(-1), x[:1, :, :1].squeeze(), x[:1].squeeze(0), x.squeeze(1)",
        "x[:1, :, :1].squeeze((0, -1)), x[:, :1].expand(5, -1, 3, -1), x[0].expand_as(x)",
        "torch.broadcast_to(x[0, 0], (2, 4)), torch.broadcast_tensors(x[:, :1], x[0])",
        "x.narrow(2, 1, 2), x.narrow(-1, -2, 2), x.narrow(1, 3, 0), x.select(1, -1)",
        "x.diagonal(), x.diagonal(1, 1, 2), x.diagonal(-1, 2, 0), x.diagonal(9)",
        "x.unfold(2, 2, 1), x.unfold(1, 2, 2)",
        "x.split(2, 1), x.split([1, 0, 3], -1), x.split(split_size=1)",
        "x.chunk(2, 1), x.chunk(3, 2), x.chunk(9)",
        "x.tensor_split(3, 2), x.tensor_split([1, 2], 1)",
        "x.unbind(1), list(x)",
        "x.split(1, 2)[1] * x.unbind(0)[1].sum()",
        "x.flip(0), x.flip((1, 2))",
        "x.detach(), x.data",
        "x.sum_to_size(3, 1).flatten(), torch.broadcast_shapes(x.shape, (5, 1, 1, 1))",
        x=(2, 3, 4),
    ),
    *cases(
        "x.roll(1, 0), x.roll((-1, 6), (0, 1)), x.roll(3)",
        "x.repeat(2, 1), x.repeat(2, 1, 3), x.tile((2,)), x.repeat(0, 1)",
        "x.repeat_interleave(2, 0), x.repeat_interleave(3), x.repeat_interleave(torch.tensor([1, 0, 2]), 0)",
        "x.tril(), x.triu(1), x.tril(-1)",
        "x.diag(), x[0].diag(), x[0].diag(-1)",
        x=(3, 4),
    ),
    Case("x.reshape(1, 1), x.flatten(), x.unsqueeze(0), x.squeeze(0), x.expand(3), x.t(), x.flip(0)", x=()),
    Case(
        "x.reshape(3, 0), x.reshape(-1), x.t(), x.unsqueeze(1), x.split(2), x.unbind(0), x.flip(1)", x=(0, 3)
    ),
    Case("x.t().contiguous(), x[:, 1::2].clone(), x.flip(1)", x=of("uint8", 5, 7)),
    Case("x.t().reshape(-1), x[1:].clone()", x=of("bfloat16", 5, 7)),
    Case("(x * 2).view(4, 3).t().reshape(2, 6)[:, 1:].exp().t() + 1", x=(12,)),
]

ERRORS = cases(
    "x.view(5)",
    "x.reshape(-1, -1)",
    "x.reshape(4, -1)",
    "x[:0].reshape(0, -1)",
    "x.t().view(6)",
    "x.permute(0, 0)",
    "x.permute(0)",
    "x.transpose(0, 2)",
    "x[None].t()",
    "x.unsqueeze(3)",
    "x.squeeze(2)",
    "x.expand(4, 3)",
    "x.expand(3)",
    "x.expand(-1, 2, 3)",
    "x.narrow(1, 2, 2)",
    "x.select(0, 2)",
    "x.split([1, 1], 1)",
    "x.chunk(0)",
    "x.flatten(1, 0)",
    "x.unflatten(1, (2, 2))",
    "x.diagonal(0, 1, 1)",
    "x.unfold(1, 4, 1)",
    "x.flip((0, 0))",
    "x.repeat(2)",
    x=(2, 3),
)


@each_placement(CASES)
def test_matches_torch(case, device, layout):
    case.check(layout)


@each_case(ERRORS)
def test_raises_as_torch_does(case, device):
    case.check_error()


@like_torch
def test_which_results_share_storage(torch):
    x = torch.arange(6.0).reshape(2, 3).clone()
    views = [x.reshape(6), x.t(), x.contiguous(), x.detach(), x.data, x.expand(2, 2, 3), x.unfold(1, 2, 1)]
    views += [*x.unbind(1), *x.split(1), x.diagonal(), x.float(), x[...], x[None]]
    copies = [x.t().reshape(6), x.t().contiguous(), x.clone(), x.flip(0), x.repeat(1, 1), x[[0, 1]], x + 0]
    copies += [torch.cat([x]), torch.stack([x]), x.sum(0, keepdim=True), x[:1].sum(0), x.roll(0, 0), x**1]
    x.add_(10)
    return views, copies


@like_torch
def test_a_view_knows_its_base(torch):
    x = torch.zeros(2, 3)
    return x._base is None, x[0]._base is x, x.t()[1:]._base is x, x.detach()._base is None
