"""The functions, and the arguments of them, that PyTorch's layer samples do not reach."""

import zlib

import numpy as np
import pytest
import torch
from support.gpu_samples import ALL_SAMPLES
from support.oracle import (
    INF,
    NAN,
    Case,
    Counted,
    assert_close,
    between,
    cases,
    each_case,
    exactly,
    indices,
    noise,
    of,
)

import wgpu_tensor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

LINE, IMAGE, VOLUME = (2, 3, 9), (2, 3, 7, 8), (1, 2, 4, 5, 6)
KINKS = exactly([-1e4, -30, -6, -3, -1, -0.5, 0, 0.5, 1, 3, 6, 30, 1e4])
IN_PLACE = ["relu6", "leaky_relu", "rrelu", "elu", "celu", "selu", "mish", "hardsigmoid", "hardswish"]
PLAIN = [*IN_PLACE, "hardtanh", "logsigmoid", "softplus", "hardshrink", "softshrink", "softsign"]

ACTIVATIONS = [
    *cases(*(f"F.{name}(x)" for name in PLAIN), x=KINKS),
    *cases(*(f"F.{name}(x, inplace=True) is x" for name in IN_PLACE), x=(3, 4), writes=True),
    *cases(
        "F.relu_(x)",
        "F.elu_(x, 2)",
        "F.leaky_relu_(x, 0.3)",
        "F.hardtanh_(x)",
        "F.threshold_(x, 0.1, 5)",
        x=(3, 4),
        writes=True,
    ),
    *cases(
        *(f"F.{name}(x)" for name in ("elu", "relu6", "softplus", "logsigmoid", "leaky_relu")),
        x=exactly([-INF, NAN, INF]),
        grad=False,
    ),
    *cases(
        *(
            f"torch.autograd.grad(F.{name}(x).sum(), x, create_graph=True)"
            for name in ("logsigmoid", "softplus", "mish")
        ),
        x=exactly([-2, 0, 2]),
    ),
    *cases("F.softplus(x, 3, 2)", "F.softplus(x, -2)", "F.softmin(x)", "F.glu(x, 0)", x=(4, 3)),
]

POOLS = [
    *cases(
        "F.max_pool2d(x, 3, 2, 1, return_indices=True)",
        "F.max_pool2d(x, (2, 3), (3, 2), (1, 0), (2, 1), ceil_mode=True, return_indices=True)",
        "F.max_pool2d(x.round(), 3, 1, 1, return_indices=True)",  # ties
        "F.max_pool2d(x.detach(), 2, ceil_mode=True)",
        "F.avg_pool2d(x, 3, 2, 1, ceil_mode=True)",
        "F.avg_pool2d(x, (3, 4), 3, (1, 2), ceil_mode=True, count_include_pad=False)",
        "F.avg_pool2d(x, 2, divisor_override=3)",
        "F.lp_pool2d(x, 2, 3, 2, ceil_mode=True)",
        "F.lp_pool2d(x.relu(), 2, 2)",
        "F.lp_pool2d(x, inf, 2)",
        "F.adaptive_avg_pool2d(x, (3, 4))",
        "F.adaptive_avg_pool2d(x, (9, 11))",
        "F.adaptive_max_pool2d(x.round(), (4, 3), return_indices=True)",
        "F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2)",
        "F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2, output_size=x.shape)",
        x=IMAGE,
    ),
    Case("F.max_pool1d(x, 3, 2, 1, return_indices=True)", x=exactly([[-INF, -INF, 1, NAN, 2, -INF, -INF]])),
    Case("F.max_pool2d(x, 3, 2, 1)", x=of("int32", *IMAGE)),
    Case("F.max_pool3d(x, 2, 2, 1, ceil_mode=True, return_indices=True)", x=VOLUME),
    Case("F.avg_pool1d(x, 4, 3, 2, True, False)", x=LINE),
    Case("F.max_pool2d(x, 2), F.adaptive_avg_pool2d(x, 3)", x=(0, 3, 4, 4)),
]

PADDING = [
    *cases(
        *(
            f"F.pad(x, {amounts}, {mode!r})"
            for mode in ("constant", "reflect", "replicate", "circular")
            for amounts in ((2, 3, 0, 1), (-1, 2, 3, -2))
        ),
        "F.pad(x, (0, 1, 0, 0, 2, 0, 1, 1), value=-inf)",
        "F.unfold(x, (2, 3), (2, 1), 1, (1, 2))",
        "F.unfold(x[0], 3)",
        "F.fold(F.unfold(x, 3, 2, 2, 2), (7, 8), 3, 2, 2, 2)",
        "F.fold(F.unfold(x[0], 2), (7, 8), 2)",
        x=IMAGE,
    ),
    *cases(
        "F.pad(x, (0, 0)).zero_()",
        "F.pad(x, (-1, 0)).zero_()",
        "F.unfold(x, 1).zero_()",
        "F.interpolate(x, (7, 8)).zero_()",
        "F.interpolate(x, (7, 8), mode='bilinear').zero_()",
        x=IMAGE,
        writes=True,
    ),
    Case("F.pad(x, (1, 2), value=1)", x=of("bool", 2, 3)),
    Case("F.pad(x, (1, 2), value=7)", x=of("int64", 0)),
]

RESIZING = [
    *cases(
        *(
            f"F.interpolate(x, {geometry}, {mode})"
            for geometry in (
                "(11, 5)",
                "(1, 16)",
                "scale_factor=2",
                "scale_factor=(1.7, 0.6)",
                "scale_factor=1.3, recompute_scale_factor=True",
            )
            for mode in (
                "mode='nearest'",
                "mode='nearest-exact'",
                "mode='area'",
                "mode='bilinear'",
                "mode='bilinear', align_corners=True",
                "mode='bilinear', antialias=True",
                "mode='bicubic'",
                "mode='bicubic', align_corners=True",
                "mode='bicubic', antialias=True",
            )
        ),
        "F.pixel_unshuffle(x[:, :, 1:], 2)",
        "F.channel_shuffle(x.reshape(1, 6, 56), 2)",
        "torch.nn.UpsamplingBilinear2d(scale_factor=2)(x)",
        "torch.nn.UpsamplingNearest2d((9, 9))(x)",
        x=IMAGE,
    ),
    Case("F.interpolate(x, 14, mode='linear'), F.interpolate(x, 4)", x=LINE),
    Case("F.interpolate(x, (5, 3, 9), mode='trilinear'), F.interpolate(x, scale_factor=2)", x=VOLUME),
    Case("F.interpolate(x, scale_factor=2)", x=of("uint8", *IMAGE)),
    Case("F.pixel_shuffle(x, 2)", x=(2, 8, 3, 2)),
    *cases(
        *(
            f"F.grid_sample(x, grid, {mode!r}, {padding!r}, {aligned})"
            for mode in ("bilinear", "nearest", "bicubic")
            for padding in ("zeros", "border", "reflection")
            for aligned in (False, True)
        ),
        x=(2, 3, 4, 5),
        grid=between(-1.6, 1.6, 2, 3, 4, 2),
    ),
    Case(
        "F.grid_sample(x, F.affine_grid(theta, (1, 2, 2, 3, 4), True))",
        x=VOLUME,
        theta=between(-0.5, 0.5, 1, 3, 4),
    ),
    Case("F.affine_grid(theta, (2, 1, 3, 4), False)", theta=(2, 2, 3)),
]

VECTORS = [
    *cases(
        "F.normalize(x)",
        "F.normalize(x, 1, (0, 1))",
        "F.cosine_similarity(x, y[:1])",
        "F.pairwise_distance(x, y, 1, keepdim=True)",
        "F.pdist(x)",
        x=(4, 5),
        y=(4, 5),
    ),
    Case("F.normalize(x, eps=0.5)", x=exactly([[0, 0], [0.1, 0.2], [3, 4]])),
    *cases("F.one_hot(x)", "F.one_hot(x, 7)", "F.one_hot(x[0, 0], 5)", x=indices(5, 2, 3)),
    *cases(
        *(f"F.embedding_bag(x, w, starts, mode={mode!r}, padding_idx=2)" for mode in ("sum", "mean", "max")),
        "F.embedding_bag(x.view(2, 4), w)",
        "F.embedding_bag(x, w, starts + (starts == 7), None, 2, False, 'sum', False, s, True)",
        "torch.nn.EmbeddingBag.from_pretrained(w, mode='sum')(x, starts)",
        x=exactly([1, 2, 4, 0, 4, 3, 2, 1], "int64"),
        starts=exactly([0, 3, 3, 7], "int64"),
        w=(5, 3),
        s=(8,),
    ),
]

LOSSES = [
    *cases(
        "F.cross_entropy(x, t, ignore_index=1, label_smoothing=0.2, weight=w.detach())",
        "F.cross_entropy(x, t * 0, ignore_index=0)",
        "F.cross_entropy(x * 1e3, t, reduction='none')",
        "F.cross_entropy(x.masked_fill(F.one_hot((t + 1) % 4, 4).bool(), -inf), t)",
        "F.cross_entropy(x, t, size_average=False), F.nll_loss(x, t, reduce=False)",
        "F.cross_entropy(x[:0], t[:0], reduction='sum')",
        x=(6, 4),
        t=indices(4, 6),
        w=between(0.5, 2, 4),
    ),
    Case(
        "F.binary_cross_entropy(p, t.detach(), reduction='none')",
        p=exactly([0, 0, 1, 1, 0.3, 1e-20]),
        t=exactly([0, 1, 0, 1, 0.5, 1]),
    ),
    Case(
        "F.binary_cross_entropy_with_logits(x, t, pos_weight=w.detach())",
        x=KINKS,
        t=between(0, 1, 13),
        w=between(1, 3, 13),
    ),
    *cases(
        *(f"F.{name}_loss(x, y, weight=w.detach())" for name in ("mse", "l1", "huber")),
        "F.smooth_l1_loss(x, y, beta=0)",
        "F.mse_loss(x, y[0])",
        "F.gaussian_nll_loss(x, y, w[:, 0], full=True, eps=1), F.gaussian_nll_loss(x, y, 0.5)",
        "F.kl_div(x, y.detach().relu(), reduction='batchmean')",
        "F.triplet_margin_loss(x, y, w, swap=True, p=3)",
        "torch.nn.TripletMarginLoss(0.5)(x, y, w)",
        "torch.nn.TripletMarginWithDistanceLoss(distance_function=torch.nn.CosineSimilarity())(x, y, w)",
        x=(4, 5),
        y=(4, 5),
        w=between(0.5, 2, 4, 5),
    ),
    *cases(
        "F.ctc_loss(x.log_softmax(2), t, (5, 3), (3, 3), reduction='none', zero_infinity=True)",
        "F.ctc_loss(x.detach().log_softmax(2), t, (5, 3), (0, 3), reduction='none')",
        "F.ctc_loss(x[:, 0].log_softmax(1), t[0], torch.tensor(5), torch.tensor(3))",
        x=(5, 2, 4),
        t=exactly([[1, 3, 2], [2, 2, 1]], "int64"),
    ),
]

HALF_PRECISION = [
    "F.mish(x)",
    "F.avg_pool2d(x, 3, 2, 1)",
    "F.batch_norm(x, None, None, training=True)",
    "F.group_norm(x, 3)",
    "F.interpolate(x, (9, 5), mode='bicubic')",
    "F.normalize(x)",
    "F.cross_entropy(x, x.argmax(1), label_smoothing=0.1)",
    "F.mse_loss(x, -x)",
]

ERRORS = [
    *cases(
        "F.max_pool2d(x, 9)",
        "F.max_pool2d(x, 2, 0)",
        "F.max_pool2d(x, (2, 2, 2))",
        "F.avg_pool2d(x, 2, padding=2)",
        "F.avg_pool2d(x, 2, divisor_override=0)",
        "F.adaptive_max_pool2d(x[0, 0], 2)",
        "F.max_unpool2d(x, x.long(), 2, output_size=(30, 30))",
        "F.pad(x, (1, 2, 3))",
        "F.pad(x, (8, 0, 0, 0), 'reflect')",
        "F.pad(x, (9, 0, 0, 0), 'circular')",
        "F.pad(x, (1, 1), 'reflect')",
        "F.pad(x, (1, 1, 1, 1), 'reflect', 2)",
        "F.pad(x, (1, 1), 'mirror')",
        "F.pad(x, (-5, -5))",
        "F.fold(x[0], (5, 5), 2)",
        "F.interpolate(x)",
        "F.interpolate(x, 3, 2)",
        "F.interpolate(x, (3, 3, 3))",
        "F.interpolate(x, 3, align_corners=True)",
        "F.interpolate(x, 3, antialias=True)",
        "F.interpolate(x, 3, mode='linear')",
        "F.interpolate(x, 0)",
        "F.pixel_shuffle(x, 2)",
        "F.grid_sample(x, x)",
        "F.dropout(x, 1.5)",
        "F.glu(x, 1)",
        "F.prelu(x, torch.ones(2))",
        "F.hardtanh(x, 2, 1)",
        "F.batch_norm(x[:1, :, 0, 0], None, None, training=True)",
        "F.batch_norm(x, None, None)",
        "F.batch_norm(x, torch.ones(2), torch.ones(2))",
        "F.instance_norm(x[:, :, :1, :1])",
        "F.group_norm(x, 2)",
        "F.one_hot(x)",
        "F.one_hot(torch.tensor([3]), 3)",
        "F.one_hot(torch.tensor([-1]), 3)",
        "F.cross_entropy(x[0, 0], torch.tensor([0, 1, 2, 3, 4, 5, 8]))",
        "F.mse_loss(x, x, reduction='average')",
        "F.binary_cross_entropy_with_logits(x, x[0])",
        "F.huber_loss(x, x, delta=0)",
        x=IMAGE,
    ),
]


def placements(table):
    """Two layouts on the CPU, and a fixed sixth of the cases on the GPU."""
    rows = [(case, "cpu", layout) for case in table for layout in case.layouts[:2]]
    chosen = [case for case in table if ALL_SAMPLES or zlib.crc32(str(case).encode()) % 6 == 0]
    return rows + [(case, "webgpu", "contiguous") for case in chosen]


@pytest.mark.parametrize(
    ("case", "device", "layout"),
    placements(ACTIVATIONS + POOLS + PADDING + RESIZING + VECTORS + LOSSES),
    ids=str,
    indirect=["device"],
)
def test_function_matches_torch(case, device, layout):
    case.check(layout)


@each_case(ERRORS)
@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_bad_input_raises_what_torch_raises(case, device):
    case.check_error()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("code", HALF_PRECISION)
@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_half_precision_rounds_once(code, dtype, device):
    dtype = getattr(wgpu_tensor, dtype)
    x = noise(wgpu_tensor, *IMAGE).to(dtype)
    got, wide = (Case(code).evaluate(wgpu_tensor, x=each) for each in (x, x.float()))
    assert got.dtype is dtype
    assert wgpu_tensor.equal(got, wide.to(dtype))


def test_losses_stay_in_float32_under_autocast(device):
    F = wgpu_tensor.nn.functional
    logits, target = noise(wgpu_tensor, 4, 3).half(), wgpu_tensor.tensor([0, 2, 1, 1])
    with wgpu_tensor.autocast(device, dtype=wgpu_tensor.float16):
        losses = [loss(logits, target, wgpu_tensor.ones(3)) for loss in (F.cross_entropy, F.nll_loss)]
    assert [loss.dtype for loss in losses] == [wgpu_tensor.float32] * 2


@pytest.mark.parametrize(
    "code",
    [
        "F.max_pool2d(x, 3, 2, 1)",
        "F.avg_pool2d(F.pad(x, (1, 1, 1, 1), 'reflect'), 3, 2, 1)",
        "F.interpolate(F.group_norm(x, 3), (4, 9), mode='bilinear')",
        "F.cross_entropy(x, x.argmin(1), label_smoothing=0.1)",
        "F.fold(F.unfold(F.instance_norm(x), 2), (7, 8), 2)",
    ],
)
@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_transforms_nest(code, device):
    def per_sample_hessian_products(lib):
        slope = lib.func.grad(lambda x: Case(code).evaluate(lib, x=x).sin().mean())
        return lib.func.vmap(lambda x: lib.func.jvp(slope, (x,), (x.cos(),)))(noise(lib, 2, *IMAGE))

    assert_close(per_sample_hessian_products(wgpu_tensor), per_sample_hessian_products(torch))


@pytest.mark.parametrize(
    ("name", "shape", "free_dims"),
    [
        ("Dropout", (200, 100), 2),
        ("Dropout1d", (20000, 2), 1),
        ("Dropout2d", (200, 100, 2, 2), 2),
        ("Dropout3d", (20000, 2, 1, 2), 1),
    ],
)
def test_dropout_drops_the_right_share_and_scales_the_rest(name, shape, free_dims, device):
    wgpu_tensor.manual_seed(0)
    layer, x = getattr(wgpu_tensor.nn, name)(0.25), wgpu_tensor.ones(shape, requires_grad=True)
    y = layer(x)
    y.sum().backward()
    units = y.detach().numpy().reshape(np.prod(shape[:free_dims]), -1)
    assert (units == units[:, :1]).all()
    np.testing.assert_allclose(np.unique(units), [0, 4 / 3], rtol=1e-6)
    assert abs((units == 0).mean() - 0.25) < 0.015
    assert wgpu_tensor.equal(x.grad, y)
    assert not wgpu_tensor.equal(layer(x), y)
    assert layer.eval()(x) is x
    assert not getattr(wgpu_tensor.nn, name)(1.0)(x).any()


@pytest.mark.parametrize("name", ["AlphaDropout", "FeatureAlphaDropout"])
def test_alpha_dropout_keeps_mean_and_variance(name, device):
    wgpu_tensor.manual_seed(0)
    y = getattr(wgpu_tensor.nn, name)(0.3)(noise(wgpu_tensor, 200, 100, 2)).numpy()
    assert abs(y.mean()) < 0.03 and abs(y.std() - 1) < 0.03


def test_random_slopes_and_gumbel_draws_follow_their_distributions(device):
    F = wgpu_tensor.nn.functional
    wgpu_tensor.manual_seed(0)
    slopes = -F.rrelu(-wgpu_tensor.ones(20000), 0.1, 0.5, training=True).numpy()
    np.testing.assert_allclose(np.quantile(slopes, [0, 0.5, 1]), [0.1, 0.3, 0.5], atol=0.01)
    shares = wgpu_tensor.tensor([0.1, 0.6, 0.3])
    draws = F.gumbel_softmax(shares.log().expand(20000, 3), hard=True).numpy()
    assert set(draws.ravel()) == {0, 1}
    np.testing.assert_allclose(draws.mean(0), shares.numpy(), atol=0.015)


def test_a_training_step_reads_nothing_back(gpu):
    nn = wgpu_tensor.nn
    model = nn.Sequential(
        nn.BatchNorm2d(3, momentum=None), nn.MaxPool2d(2), nn.Dropout(), nn.Flatten(), nn.Linear(36, 4)
    )
    x = noise(wgpu_tensor, *IMAGE)
    with Counted() as counted:
        logits = model(x)
        nn.functional.cross_entropy(logits, logits.argmin(1)).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        gpu.flush()
    assert counted.dispatches and not counted.bytes_downloaded


@pytest.mark.parametrize("name", [*PLAIN, "threshold"])
def test_activations_give_the_strides_that_torch_does(name):
    settings = (0.5, 2.0) if name == "threshold" else ()
    ours, theirs = (
        getattr(lib.nn.functional, name)(lib.ones(2, 3, 4, device="cpu").permute(2, 0, 1), *settings)
        for lib in (wgpu_tensor, torch)
    )
    assert ours.stride() == theirs.stride()
