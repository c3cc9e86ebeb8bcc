"""Differences from PyTorch that the fuzzer has found, each at its smallest."""

import warnings

import numpy as np
import pytest
import torch
from support.oracle import Case, cases, each_case, exactly, indices, like_torch, noise, of
from support.replays import Watched

import wgpu_tensor

on_the_cpu = pytest.mark.parametrize("device", ["cpu"], indirect=True)
on_the_gpu = pytest.mark.parametrize("device", ["webgpu"], indirect=True)


def compiled(lib, function):
    return lib.compile(function) if lib is wgpu_tensor else function


CASES = [
    *cases(  # a later `view` works or fails by these strides
        "x.sort(0), x.sort(1), x.argsort(2)",
        "x[:, i], x[..., i], x[i, :, i], x[None, 0, i, 1:]",
        "x.scatter(0, i.view(2, 1, 1), 1.0), x.index_add(0, i, x), x.index_copy(0, i, x)",
        "x.scatter_reduce(0, i.view(2, 1, 1), x, 'amax'), x.masked_scatter(x > 0, x)",
        "x[:1].cumprod(0), x > x.contiguous(), x.contiguous() >= x, x.fmax(x.contiguous())",
        x=(2, 3, 4),
        i=exactly([1, 0], "int64"),
    ),
    Case("torch.einsum('...i,...i->...', x.permute(2, 1, 0), x.permute(2, 1, 0))", x=(1, 3, 4)),
    Case("x.add(x, alpha=-1), x.add(~x, alpha=0), x.add(True, alpha=2)", x=of("bool", 6), grad=False),
    Case("x.flip(1).stride(), x.flip(0, 1).stride(), x[0, 0].flip(0)", x=(2, 1), grad=False),
    Case("x[:, i, ::3]", x=(4, 1, 1, 5), i=indices(1, 4)),
    Case("F.rms_norm(x.T, (3,), eps=0.25)", x=of("complex64", 3, 4), grad=False),
    Case("F.rms_norm(x.permute(0, 3, 1, 2)[:, 1:], (3,), eps=0.25)", x=(2, 2, 3, 4)),
    Case("x.detach().sigmoid().bernoulli().stride(), torch.normal(x, 1.0).stride()", x=(2, 3)),
    Case("x % 0.1, x.fmod(0.1)", x=exactly([0.1, 0.2, 1.5], "float16")),
    Case("x.index_copy(0, i, y), y.index_copy(0, i, x)", x=(), y=(1,), i=indices(1, 1)),
    Case(
        "x.nan_to_num(1, 2, 3)", x=exactly([complex("nan+infj"), complex("-inf+1j")], "complex64"), grad=False
    ),
]


@on_the_cpu
@each_case(CASES)
def test_matches_torch(case, device):
    for layout in case.layouts:
        case.check(layout)


COMPOSITES = """
    x.logical_and(y); x.logical_xor(y); x.add(y, alpha=2); x.addcmul(x, y); x.addcdiv(x, y); x.lerp(y, 0.7);
    x.lerp(y, y); x.clamp(x, y); x.xlogy(y); x.logaddexp(y); x.logaddexp2(y); x.heaviside(y); x.isclose(y);
    x.igamma(y)"""


@on_the_cpu
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("call", [each.strip() for each in COMPOSITES.split(";")])
def test_a_composite_is_laid_out_as_one_elementwise_op(call, dtype, device):
    def strides(lib):
        whole = lib.ones(3, 5, 4, dtype=getattr(lib, dtype)).mT
        rows = whole.contiguous()
        operands = whole, rows, rows[:, :1].expand(3, 4, 5), whole[..., :1].expand(3, 4, 5)
        return [eval(call, {"x": x, "y": y}).stride() for x in operands for y in operands]

    assert strides(wgpu_tensor) == strides(torch)


@like_torch
def test_a_running_sum_in_half_precision_has_a_float32_gradient(lib):
    for half in lib.float16, lib.bfloat16:
        little = lib.finfo(half).eps / 4
        x = lib.tensor([1 + little, -1.0, 3.4e38, float("inf")], requires_grad=True)
        sums = x.cumsum(0, dtype=half)
        sums.backward(lib.tensor([0.0, 0.0, little, 1.0], dtype=half))
        assert sums.tolist() == [1, 0, float("inf"), float("inf")]
        assert x.grad.tolist() == [1 + little] * 3 + [1]


@like_torch
def test_a_reduction_of_no_values_has_a_gradient_by_them(lib):
    start, nowhere = lib.ones(3), lib.zeros(0, dtype=lib.int64)
    for scatter in start.scatter_reduce, start.index_reduce:
        values = lib.ones(0, requires_grad=True)
        total = scatter(0, nowhere, values, "amin", include_self=False).sum()
        total.backward()
        assert (total.item(), values.grad.shape) == (3, (0,))


@on_the_cpu
@each_case([Case("x.fill_(-1.5)", x=of("uint8", 2)), Case("x.add(x, alpha=1j)", x=(2,))])
def test_a_number_that_does_not_fit_is_refused(case, device):
    case.check_error()


@on_the_cpu
@like_torch
def test_a_leaf_that_is_frozen_and_thawed_keeps_its_graphs_and_hooks(lib):
    weight = noise(lib, 3, requires_grad=True)
    weight.register_hook(lambda grad: grad * 2)
    loss, part = (weight * weight).sum(), weight[1:]
    weight.requires_grad_(False)
    later = part.sum()
    weight.requires_grad_()
    (loss + later + weight.sum()).backward()
    return weight.grad


@on_the_cpu
@like_torch
def test_a_retained_gradient_is_not_added_to_in_place(lib):
    hidden = noise(lib, 2, 3, requires_grad=True).mT * 2
    hidden.retain_grad()
    hidden.sum().backward(retain_graph=True)
    first = hidden.grad
    hidden.sum().backward()
    return first, first.stride(), hidden.grad


@on_the_cpu
@pytest.mark.filterwarnings("ignore:.*resized")
@like_torch
def test_a_resized_out_keeps_its_storage(lib):
    whole = lib.zeros(6)
    lib.add(noise(lib, 2, 2), 1, out=whole[1:])
    return whole


@on_the_gpu
@pytest.mark.filterwarnings("ignore:compile")
@like_torch
def test_a_compiled_write_extends_a_history_each_time(lib):
    weight, total = lib.ones(2, requires_grad=True), lib.zeros(2)
    step = compiled(lib, lambda: total.add_(weight).detach())
    for _ in range(5):
        step()
    total.sum().backward()
    return weight.grad


@on_the_gpu
@like_torch
def test_a_replay_notices_that_a_captured_tensor_has_gained_a_history(lib):
    weight, bias, shift = lib.ones(2, requires_grad=True), lib.ones(2, requires_grad=True), lib.zeros(2)
    step = compiled(lib, lambda: (weight + shift).sum().backward(retain_graph=True))
    for turn in range(8):
        step()
        if turn == 5:
            shift.add_(bias)
    return weight.grad, bias.grad


@on_the_gpu
@pytest.mark.filterwarnings("ignore:compile")
@like_torch
def test_compile_follows_a_captured_tensor_whose_shape_alone_matters(lib):
    grown = lib.zeros(2)
    grow, imitate = (
        compiled(lib, lambda: grown.unsqueeze_(0).ndim),
        compiled(lib, lambda: lib.ones_like(grown)),
    )
    before = [imitate() for _ in range(4)]
    return before, [grow() for _ in range(4)], grown, imitate()


@on_the_gpu
@like_torch
def test_a_replay_does_not_skip_the_hooks_of_an_argument(lib):
    step = compiled(lib, lambda x: (x * x).sum().backward())
    leaves = [lib.full((2,), 3.0, requires_grad=True) for _ in range(6)]
    leaves[4].register_hook(lambda grad: grad * 2)
    leaves[5].register_post_accumulate_grad_hook(lambda leaf: setattr(leaf, "grad", -leaf.grad))
    with warnings.catch_warnings(action="ignore"):
        for each in leaves:
            step(each)
    return [each.grad for each in leaves]


@on_the_gpu
@like_torch
def test_a_replay_notices_a_change_to_a_leaf_whose_values_it_never_reads(lib):
    def grad_after(change):
        bias, x = lib.zeros(2, requires_grad=True), lib.ones(2, requires_grad=True)
        step = compiled(lib, lambda: (x + bias).sum().backward())
        for _ in range(5):
            step()
        change(bias)
        with warnings.catch_warnings(action="ignore"):
            step()
        return bias.grad

    return [
        grad_after(lambda bias: bias.register_hook(lambda grad: grad * 2)),
        grad_after(lambda bias: bias.requires_grad_(False)),
    ]


@on_the_gpu
def test_a_replay_does_not_write_to_a_read_only_copy(device):
    double = wgpu_tensor.compile(lambda x: x.mul_(2))
    for _ in range(4):
        double(wgpu_tensor.ones(2))
    with pytest.raises(RuntimeError, match="copy"):
        double(wgpu_tensor.ones(2, dtype=wgpu_tensor.complex64).real)


def test_a_temporary_leaf_over_an_argument_still_replays(gpu):
    @Watched
    def slope(x):
        x = x.detach().requires_grad_()
        return wgpu_tensor.autograd.grad((x * x).sum(), x)[0]

    assert [slope(wgpu_tensor.tensor([float(at)])).item() for at in range(5)] == [0, 2, 4, 6, 8]
    assert slope.replayed


@like_torch
def test_complex_zero_to_the_power_of_zero_is_one(lib):
    x = lib.tensor([0j, 2 + 1j], requires_grad=True)
    (x**1).backward(lib.ones_like(x))
    return x.detach() ** 0, x.grad


@pytest.mark.parametrize("side", ["min", "max"])
@pytest.mark.parametrize("jacobian", [wgpu_tensor.func.jacfwd, wgpu_tensor.func.jacrev])
def test_both_modes_follow_the_input_of_clamp_at_its_bound(device, jacobian, side):
    slopes = jacobian(lambda x, bound: x.clamp(**{side: bound}), argnums=(0, 1))
    assert [each.item() for each in slopes(wgpu_tensor.ones(()), wgpu_tensor.ones(()))] == [1, 0]


@pytest.mark.parametrize("formula", ["lib.addcmul(y, x, x)", "x.clamp(min=y)", "lib.where(x > 0, x, y)"])
def test_vmap_promotes_a_batch_of_scalars_as_each_alone(device, formula):
    def of_sample(lib):
        return lambda x: eval(formula, {"lib": lib, "x": x, "y": lib.ones(())})

    batched = wgpu_tensor.func.vmap(of_sample(wgpu_tensor))(wgpu_tensor.ones(3).half())
    assert str(batched.dtype) == str(of_sample(torch)(torch.ones(()).half()).dtype)


@like_torch
def test_a_weight_with_no_dims_takes_part_in_lerps_promotion(lib):
    weight, one = lib.tensor(0.25), lib.ones(()).half()
    return one.lerp(one * 3, weight), one.expand(2).lerp(one * 3, weight)


@pytest.mark.parametrize("scan", [wgpu_tensor.cummax, wgpu_tensor.cummin])
def test_the_gradient_of_an_empty_running_extreme_has_no_history(device, scan):
    x = wgpu_tensor.ones(2, 0, 3, requires_grad=True)
    (gradient,) = wgpu_tensor.autograd.grad(scan(x, 1).values.sum(), x)
    assert (gradient.shape, gradient.requires_grad) == (x.shape, False)


@pytest.mark.parametrize(
    "formula",
    [
        "(y > 0) * x",
        "x * y.isnan()",
        "(x * (y > 0).int()).view(6, 6).sum(1)",
        "x / ((y > 0) ^ (y > 0))",
        "x // ((y > 0) ^ (y > 0)).float()",
        "x + -x",
        "x + y - y",
        "x * y - y * x",
        "x * (1 - y) + x * y",
        "x * x.reciprocal()",
        "x.lerp(y, (y > 0).float())",
        "x + 2.0**40 - 2.0**40",
    ],
)
def test_drivers_do_no_algebra_across_fused_ops(device, formula):
    def result(lib):
        x = lib.tensor([torch.nan, torch.inf, -torch.inf, 0, 1, -2])
        return eval(formula, {"x": x.repeat_interleave(6).clone(), "y": x.repeat(6)}).numpy()

    np.testing.assert_array_equal(result(wgpu_tensor), result(torch))
