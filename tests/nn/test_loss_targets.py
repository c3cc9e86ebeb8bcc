"""Losses refuse the targets that PyTorch's do, with no read-back, and take int32 class indices."""

import warnings

import pytest
import torch
from support.oracle import Case, Counted, assert_close, between, cases, each_case, exactly, noise, of

import wgpu_tensor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SCORES = (2, 4)
BY_CLASS = [
    "F.cross_entropy(x, t)",
    "F.cross_entropy(x, t, x[0].detach().abs(), label_smoothing=0.1)",
    "F.nll_loss(x, t, x[0].detach().abs())",
    "F.linear_cross_entropy(x, torch.eye(4), t)",
    "F.multi_margin_loss(x, t)",
    "F.multilabel_margin_loss(x, torch.stack([t, t * 0 - 1, t, t], 1))",
    "x * F.one_hot(t, 4)",
]
BAD_VALUES = [
    *(Case(code, x=SCORES, t=exactly([1, bad], "int64")) for code in BY_CLASS for bad in (4, -2, 2**32 + 1)),
    Case("F.cross_entropy(x, t, ignore_index=-1)", x=SCORES, t=exactly([1, -100], "int64")),
    Case("F.multilabel_margin_loss(x, t)", x=(3,), t=exactly([0, -1, 3], "int64")),
    *(
        Case(code, x=between(0.1, 0.9, 2), t=exactly([0.5, bad]))
        for code in ("F.binary_cross_entropy(x, t)", "F.binary_cross_entropy(t + 0 * x, x)")
        for bad in (-0.1, 1.1, float("nan"))
    ),
    Case("F.gaussian_nll_loss(x, x + 1, t)", x=(2,), t=exactly([1, -1e-9])),
]
CTC = {"x": (3, 2, 4), "t": exactly([[1], [2], [3]], "int64")}
BAD_ARGUMENTS = [
    *cases(
        "F.binary_cross_entropy(x[0], x[0], x)",
        "F.binary_cross_entropy_with_logits(x[0], x[0], x)",
        "F.binary_cross_entropy_with_logits(x[0], x[0], pos_weight=x)",
        "F.soft_margin_loss(x[0], x)",
        "F.kl_div(x, x.long())",
        "F.multi_margin_loss(x, x[:, 0])",
        "F.multilabel_margin_loss(x, x)",
        x=between(0.1, 0.9, *SCORES),
    ),
    *cases(
        "F.ctc_loss(x, t, (3, 3), (1, 1))",
        "F.ctc_loss(x, t.flatten(), (3, 3), (1, 1))",
        "F.ctc_loss(x, t[:2], torch.tensor([3.0, 3.0]), torch.tensor([1.0, 1.0]))",
        **CTC,
    ),
    *cases(
        *(f"F.{name}_loss(x, x, reduction='none')" for name in ("mse", "huber", "smooth_l1")),
        "F.mse_loss(x, x)",
        "F.adaptive_avg_pool1d(x, 1)",
        "F.adaptive_avg_pool1d(x, 2)",
        "F.adaptive_avg_pool2d(x[None], 1)",
        x=of("int64", *SCORES),
    ),
]


@each_case(BAD_VALUES)
@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_the_cpu_refuses_a_bad_value_at_the_call(case, device):
    case.check_error()


@each_case(BAD_VALUES)
def test_the_gpu_refuses_a_bad_value_even_if_only_the_gradient_is_read(case, gpu):
    x, t = case.tensors(wgpu_tensor).values()
    t = t * 1  # which the host cannot see

    def total(x):
        return case.evaluate(wgpu_tensor, x=x, t=t).sum()

    for function in (total, wgpu_tensor.func.grad(total)):
        with Counted() as counted:
            result = function(x)
        assert not counted.read_backs
        with pytest.raises((IndexError, RuntimeError), match="The GPU found this"):
            result.tolist()


@each_case(BAD_ARGUMENTS)
def test_bad_arguments_are_refused_at_the_call(case, device):
    case.check_error()


def test_ctc_loss_refuses_a_label_that_names_no_class(device):
    with pytest.raises(IndexError):
        wgpu_tensor.nn.functional.ctc_loss(
            noise(wgpu_tensor, 3, 1, 4), wgpu_tensor.tensor([[2]]) * 2, (3,), (1,)
        ).item()


@pytest.mark.parametrize("code", [*BY_CLASS, "F.ctc_loss(x[:, None].expand(2, 2, 4), t, (2, 2), (1, 1))"])
def test_class_indices_may_be_int32(code, device):
    ours, theirs = (Case(code, x=SCORES, t=exactly([1, 3], kind)) for kind in ("int32", "int64"))
    assert_close(
        ours.evaluate(wgpu_tensor, **ours.tensors(wgpu_tensor)),
        theirs.evaluate(torch, **theirs.tensors(torch)),
    )


@pytest.mark.parametrize(
    ("name", "good", "bad"), [("binary_cross_entropy", 0.5, 2.0), ("cross_entropy", 1, -1)]
)
def test_a_replayed_step_checks_its_target_and_makes_no_update(name, good, bad, gpu):
    weight = wgpu_tensor.nn.Parameter(wgpu_tensor.full((3,), 0.25))
    optimizer = wgpu_tensor.optim.SGD([weight], lr=0.01)

    @wgpu_tensor.compile
    def step(target):
        optimizer.zero_grad()
        getattr(wgpu_tensor.nn.functional, name)(weight, target).backward()
        optimizer.step()

    shape = (3,) if isinstance(good, float) else ()
    with warnings.catch_warnings(action="error"):  # one would say that the step runs eagerly
        for _ in range(4):
            step(wgpu_tensor.full(shape, good))
    before = weight.tolist()
    step(wgpu_tensor.full(shape, bad))
    with pytest.raises((IndexError, RuntimeError), match="The GPU found this"):
        weight.tolist()
    assert weight.tolist() == before


@each_case(
    cases(
        *(f"F.{name}(x, t.double())" for name in ("huber_loss", "soft_margin_loss", "hinge_embedding_loss")),
        "F.mse_loss(x, t.double())",
        "F.binary_cross_entropy(x, t, t.double())",
        "F.binary_cross_entropy_with_logits(x.double(), t, pos_weight=t.double())",
        "F.cross_entropy(x, t, t[0].double())",
        x=between(0.1, 0.9, *SCORES),
        t=between(0.1, 0.9, *SCORES),
        grad=False,
    )
)
@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_a_mix_that_pytorch_takes_has_its_dtype(case, device):
    ours, theirs = (case.evaluate(lib, **case.tensors(lib)) for lib in (wgpu_tensor, torch))
    assert str(ours.dtype) == str(theirs.dtype)
    assert_close(ours.float(), theirs.float())


@pytest.mark.filterwarnings("ignore:WebGPU has no")
@each_case(
    cases(
        "F.binary_cross_entropy(x, x.double())",
        *(
            f"F.{name}(x, x.argmax(1), weight=x[0].double())"
            for name in ("nll_loss", "cross_entropy", "multi_margin_loss")
        ),
        "F.scaled_dot_product_attention(x.double(), x, x)",
        "F.grid_sample(x[None, None], x.double().view(1, 2, 2, 2), align_corners=True)",
        "torch.linalg.solve(x[:, :2], x.double())",
        "torch.linalg.lstsq(x.double(), x).solution",
        "torch.cholesky_solve(x.double(), x[:, :2])",
        "torch.linalg.lu_solve(*torch.linalg.lu_factor(x[:, :2]), x.double())",
        "torch.linalg.ldl_solve(*torch.linalg.ldl_factor(x[:, :2]), x.double())",
        "torch.linalg.vecdot(x, x.double())",
        x=between(0.1, 0.9, *SCORES),
    )
)
def test_a_mix_that_pytorch_refuses_is_narrowed(case, gpu):
    with pytest.raises(RuntimeError):
        case.evaluate(torch, **case.tensors(torch))
    result = case.evaluate(wgpu_tensor, **case.tensors(wgpu_tensor))
    assert (result.dtype, result.device.type) == (wgpu_tensor.float32, "webgpu")
