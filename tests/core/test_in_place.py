import pytest
from support.oracle import DTYPES, Case, between, cases, each_case, each_placement, like_torch, of

import wgpu_tensor

CASES = [
    *cases(
        "x.add_(y, alpha=2).sub_(1).neg_() is x",
        "y.div_(3), x.mul_(y)",
        "x += y; x -= 1; x *= 2; x /= 4; x",
        "x.exp_(), y.tanh_()",
        "x.relu_(), y.sigmoid_()",
        "x.clamp_(-0.5, 0.5), y.abs_()",
        "x.pow_(2), y.clamp_min_(0)",
        "x.addcmul_(y, y, value=0.5).addcdiv_(y, y.exp()).lerp_(y, 0.25)",
        "x.masked_fill_(y > 0, 7)",
        "x.zero_(), y.fill_(2)",
        "x.fill_(y[0, 0])",
        "x.copy_(y)",
        "x.copy_(y[0])",
        "x.add_(x)",
        "x[1].mul_(y[0])",
        "x.t()[1:3].add_(y[:2, :4])",
        "x[:2].copy_(x[2:])",
        "x[:, 0].add_(x[:, 1])",
        "x.diagonal().zero_()",
        "x[::2, 1::2].mul_(3)",
        "x[:0].add_(1)",
        "before = x * 2; x.add_(y); before, x * 2",
        "row, column = x[1], x[:, 2]; row.mul_(2); column.add_(1); row, column",
        "x[0] += 1; x[:, 1] *= 2; x[0, 1] -= y[0, 0]; x",
        "x.tril_()",
        x=(4, 5),
        y=(4, 5),
        writes=True,
    ),
    Case("x.sqrt_(), y.log_()", x=between(1, 2, 3, 2), y=between(1, 2, 3), writes=True),
    Case("x.unsqueeze_(0).squeeze_(0).t_()", x=(2, 3), writes=True),
    Case("x.mul_(y)", x=(), y=(), writes=True),
    Case("x.add_(y)", x=of("float16", 3, 3), y=(3,), writes=True, grad=False),
    Case("x.copy_(y * 9)", x=of("int16", 3, 3), y=(3, 3), writes=True, grad=False),
    Case(
        "x //= 2; x %= 5; x <<= 1; x |= y; x &= 14; x ^= 1; x", x=of("int32", 6), y=of("int8", 6), writes=True
    ),
    # Narrow elements share a word with their neighbours.
    *(
        Case("x[1:, 1::2] = y; x[0, 1:6] = 1; x", x=of(name, 3, 7), y=of(name, 3), writes=True, grad=False)
        for name in DTYPES
    ),
]

ERRORS = [
    *cases(
        "x[0].add_(x)",
        "x.copy_(x.t())",
        "x[:1].expand(2, 3).add_(1)",
        "x[:1].expand(2, 3).copy_(x)",
        "x.add_(1j)",
        "x.fill_(x[0])",
        "x.requires_grad_().add_(1)",
        "x.requires_grad_()[0].zero_()",
        x=(2, 3),
    ),
    *cases("x.add_(0.5)", "x.div_(2)", "x.sqrt_()", x=of("int32", 3)),
    Case("x.add_(1)", x=of("bool", 3)),
]


@each_placement(CASES)
def test_matches_torch(case, device, layout):
    case.check(layout)


@each_case(ERRORS)
def test_raises_as_torch_does(case, device):
    case.check_error()


@like_torch
def test_assigning_data_rebinds_one_handle(torch):
    x, y = torch.zeros(3), torch.ones(2, 2)
    view = x[:2]
    x.data = y
    x.add_(1)
    return x, y, view


@like_torch
def test_a_write_is_seen_whether_or_not_reads_came_between(torch):
    x = torch.zeros(5)
    seen = []
    for step in range(5):
        seen.append(x.clone())
        x[step] = x.sum() + 1
        if step % 2:
            x.tolist()
    return seen, x


@pytest.mark.parametrize(("target", "source"), [("cpu", "webgpu"), ("webgpu", "cpu")])
def test_a_write_keeps_its_destinations_device(target, source, gpu):
    x = wgpu_tensor.zeros(3, device=target)
    y = wgpu_tensor.arange(3.0, device=source)
    x.copy_(y).add_(y)
    x[0] = y[2]
    assert (x.device.type, x.tolist()) == (target, [2, 2, 4])


UNARY = "acos asin asinh atan atanh ceil cos cosh erf erfc exp2 expm1 floor frac log10 log1p log2 logit"
UNARY += " logical_not nan_to_num reciprocal round rsqrt sgn sign sinh square tan triu trunc"
BINARY = "atan2 clamp_max copysign eq floor_divide fmod ge gt hypot le logical_and logical_or logical_xor lt"
BINARY += " ne remainder true_divide xlogy"


# They share one wrapper, so what is left to check is that each names the right function.
@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize(
    "call", [*(f"{name}_()" for name in UNARY.split()), *(f"{name}_(y)" for name in BINARY.split())]
)
def test_each_in_place_method(call, device):
    values = between(0.1, 0.9, 3, 4)
    Case(f"x.{call} is x", x=values, y=values, writes=True, grad=False).check()
