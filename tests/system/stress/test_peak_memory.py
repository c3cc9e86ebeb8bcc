"""No op, and no loop of ops, holds far more memory than its operands and results."""

import inspect
from contextlib import suppress

import pytest
from support.oracle import of
from system.stress.peaks import counting, peak_bytes, peak_ratio

import wgpu_tensor as torch
from wgpu_tensor._executors.webgpu.planner import build
from wgpu_tensor.nn import functional as F

BOUND = 8  # times the operands and results, which the backward pass doubles by itself

IMAGES, VOLUMES, SIGNALS = (8, 4, 128, 128), (2, 4, 32, 48, 48), (8, 16, 4096)
LARGE_IMAGES = (16, 3, 352, 352)  # whose windows hold more than a binding
MATRIX = (512, 512)


def calls(*codes, **operands):
    return [(code, operands) for code in codes]


# Ops whose arguments decide their memory. The others are found by `plain_calls`.
CALLS = [
    *calls(
        "w @ x",
        "w[None] @ x",
        "x.mT @ w[None]",
        "torch.einsum('ij,bjk->bik', w, x)",
        w=MATRIX,
        x=(600, 512, 1),
    ),
    *calls("torch.func.vmap(lambda v: w @ v)(x)", "torch.func.vmap(w.mv)(x)", w=MATRIX, x=(600, 512)),
    *calls("w @ x", "x.mT @ w", w=(4, 1, 256, 256), x=(4, 200, 256, 2)),
    *calls("w @ x", "x.mT @ w", w=(4, 256, 256), x=(200, 1, 256, 2)),
    *calls("w @ x", w=of("complex64", 256, 256), x=of("complex64", 300, 256, 1)),
    *calls("w @ x", w=of("float16", *MATRIX), x=of("float16", 300, 512, 1)),
    *calls("w @ x", w=of("int32", 1024, 1024), x=of("int32", 1024, 1024)),
    *calls("torch.addbmm(c, x, x.mT)", "torch.einsum('bik,bjk->ij', x, x)", c=MATRIX, x=(300, 512, 2)),
    *calls(
        "torch.linalg.solve(w, x)",
        "torch.linalg.solve_triangular(w, x, upper=True)",
        "torch.cholesky_solve(x, w)",
        "torch.linalg.lu_solve(*torch.linalg.lu_factor_ex(w)[:2], x)",
        "torch.linalg.solve_ex(w, x)",
        "torch.triangular_solve(x, w)",
        w=(128, 128),
        x=(600, 128, 1),
    ),
    *calls(
        "F.bilinear(x, y, w)",
        "torch.einsum('bi,oij,bj->bo', x, w, y)",
        x=(4096, 128),
        y=(4096, 96),
        w=(64, 128, 96),
    ),
    *calls("F.bilinear(x, y, w)", x=(8, 512, 256), y=(8, 512, 256), w=(1, 256, 256)),
    *calls(
        *(f"torch.cdist(x, y, {p})" for p in (0, 0.5, 1, 2, 3, "inf")),
        "torch.cdist(x, y, compute_mode='donot_use_mm_for_euclid_dist')",
        *(f"F.pdist(x, {p})" for p in (1, 2, 3)),
        "F.cosine_similarity(x[:, None], y[None], -1)",
        "F.pairwise_distance(x[:, None], y[None])",
        "torch.linalg.vecdot(x[:, None], y[None])",
        x=(700, 128),
        y=(600, 128),
    ),
    *calls("torch.cdist(x, y, 1)", x=(8, 200, 128), y=(300, 128)),
    *calls("torch.cdist(x, y, 1)", "torch.cdist(x, y)", x=(25, 1 << 14), y=(25, 1 << 14)),
    *calls(
        "F.avg_pool2d(x, 11, 1, 5)",
        "F.avg_pool2d(x, 11, 2, 5, True, False)",
        "F.max_pool2d(x, 11, 1, 5)",
        "F.lp_pool2d(x, 3, 11, 1)",
        "F.conv2d(x, x[:3, :1, :11, :11], padding=5, groups=3)",
        "x.unfold(3, 64, 1).sum(-1)",
        "x.unfold(3, 64, 1).mean(-1)",
        x=LARGE_IMAGES,
    ),
    *calls(
        "F.avg_pool2d(x, 11, 1, 5)",
        "F.max_pool2d(x, 7, 1, 3)",
        "F.conv2d(x, x[:4, :1, :7, :7], padding=3, groups=4)",
        x=of("float16", *IMAGES),
    ),
    *calls(
        "F.avg_pool2d(x, 5, 1, 2)",
        "F.avg_pool2d(x, 32, 16)",
        "F.avg_pool2d(x, 2)",
        "F.max_pool2d(x, 7, 1, 3, 2, return_indices=True)",
        "F.lp_pool2d(x, inf, 7, 1)",
        "F.adaptive_avg_pool2d(x, 127)",
        "F.adaptive_avg_pool2d(x, 7)",
        "F.adaptive_max_pool2d(x, 127)",
        "F.adaptive_max_pool2d(x, 7)",
        "F.fractional_max_pool2d(x, 7, 100)",
        "F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2)",
        "F.local_response_norm(x.view(8, 256, 16, 16), 31)",
        "F.unfold(x, 7, padding=3)",
        "F.fold(x.view(2, 64, 4096), 71, 8)",
        "F.conv2d(x, x[:4, :1, :7, :7], padding=3, groups=4)",
        "F.conv2d(x, x[:4, :, :15, :15], padding=7)",
        "F.conv2d(x, x[:4, :, :3, :3], stride=8, dilation=8)",
        "F.conv_transpose2d(x, x[:4, :, :8, :8], stride=2)",
        *(
            f"F.interpolate(x, {size}, mode='{mode}')"
            for size in (50, 300)
            for mode in ("nearest", "bilinear", "bicubic", "area")
        ),
        "F.interpolate(x, 13, mode='bicubic', antialias=True)",
        "F.interpolate(x, (2000, 2), mode='bilinear')",
        "F.interpolate(x, (2, 2000), mode='bilinear')",
        *(f"F.pad(x, (9, 9, 9, 9), '{mode}')" for mode in ("constant", "reflect", "replicate", "circular")),
        "F.batch_norm(x, None, None, training=True)",
        "F.instance_norm(x)",
        "F.group_norm(x, 2)",
        "F.layer_norm(x, (128,))",
        "F.rms_norm(x, (128,))",
        "F.pixel_shuffle(x, 2)",
        "F.prelu(x, x[0, :, 0, 0])",
        x=IMAGES,
    ),
    *calls("F.conv2d(image, weight)", image=of("int32", *IMAGES), weight=of("int32", 4, 4, 7, 7)),
    *calls(
        *(
            f"F.grid_sample(x, grid, '{mode}', align_corners=False)"
            for mode in ("nearest", "bilinear", "bicubic")
        ),
        x=(8, 16, 64, 64),
        grid=(8, 64, 64, 2),
    ),
    *calls("F.grid_sample(volume, grid, align_corners=False)", volume=VOLUMES, grid=(2, 32, 48, 48, 3)),
    *calls("F.affine_grid(x, (8, 3, 256, 256), False)", x=(8, 2, 3)),
    *calls(
        "F.avg_pool3d(x, 5, 1, 2)",
        "F.max_pool3d(x, 5, 1, 2)",
        "F.adaptive_avg_pool3d(x, 31)",
        "F.adaptive_max_pool3d(x, 31)",
        "F.interpolate(x, 50, mode='trilinear')",
        "F.conv3d(x, x[:, :, :5, :5, :5])",
        x=VOLUMES,
    ),
    *calls(
        "F.avg_pool1d(x, 101, 1, 50)",
        "F.max_pool1d(x, 101, 1, 50)",
        "F.lp_pool1d(x, 2, 101, 1)",
        "F.conv1d(x, x[0, :, None, :101], groups=16)",
        "torch.stft(x[0], 256, 16, window=x[0, 0, :256], return_complex=True)",
        "torch.fft.fft(x, 4093)",
        x=SIGNALS,
    ),
    *calls(
        "F.embedding(i, x)",
        *(f"F.embedding_bag(i, x, mode='{mode}')" for mode in ("sum", "mean", "max")),
        "F.embedding_bag(i, x, mode='sum', per_sample_weights=x[:512, :64])",
        "x[i]",
        x=(4096, 128),
        i=of("int64", 512, 64),
    ),
    *calls(
        "x.gather(1, i)",
        "x.scatter(1, i, x)",
        "x.scatter_add(1, i, x)",
        *(f"x.scatter_reduce(1, i, x, '{how}')" for how in ("amax", "prod", "mean")),
        "x[i, i]",
        "x.take(i)",
        "x.index_put((i, i), x, True)",
        "x.index_select(1, i[0])",
        "x.index_add(0, i[0], x)",
        "x.index_reduce(0, i[0], x, 'amax')",
        "F.cross_entropy(x, i[0], label_smoothing=0.1)",
        "F.nll_loss(x, i[0])",
        "F.multi_margin_loss(x, i[0])",
        "F.multilabel_margin_loss(x, i)",
        "F.one_hot(i[0], 512)",
        "torch.isin(i, i)",
        "torch.isin(i, i[0])",
        "torch.searchsorted(x, x)",
        "torch.bucketize(x, x[0])",
        "torch.histc(x, 100, 0, 1)",
        "x.topk(100)",
        "x.kthvalue(100)",
        "x.quantile(x[0, :50], 1)",
        "torch.multinomial(x, 100)",
        "torch.multinomial(x, 500, True)",
        "x.renorm(2, 0, 1)",
        "x.norm(3, 1)",
        "x.repeat_interleave(4, 1)",
        "x.roll(3, 1)",
        "torch.kron(x, x[:2, :2])",
        "torch.linalg.matrix_power(x, 9)",
        "F.triplet_margin_loss(x, x, x)",
        "F.gaussian_nll_loss(x, x, x)",
        "F.cosine_embedding_loss(x, x, x[0])",
        "torch.vander(x[0])",
        x=MATRIX,
        i=of("int64", *MATRIX),
    ),
    *calls(
        "F.scaled_dot_product_attention(x, x, x, is_causal=True)",
        "F.scaled_dot_product_attention(x, x[:, :1], x[:, :1], enable_gqa=True)",
        "F.scaled_dot_product_attention(x, x, x, dropout_p=0.1)",
        x=(2, 4, 1024, 32),
    ),
    *calls("F.scaled_dot_product_attention(q, k, k)", q=(300, 2, 1, 64), k=(2, 1024, 64)),
]

# These change state, give a result whose size is read back, take long in NumPy, or repeat `igamma`.
NOT_PLAIN = {"set_rng_state", "combinations", "pinverse", "pinv", "igammac", "gammainc", "gammaincc"}

# By a part of the call: its own bound, and the reason.
ABOVE_THE_BOUND = {
    "dropout_p": (75, "dropout stores the scores, their mask and what it leaves"),
    "F.conv2d(image, weight)": (25, "an integer convolution copies its patches into a matrix"),
    "bi,oij,bj": (28, "einsum stores the product of two of its three operands"),
    "mode='max'": (50, "the rows that were looked up are stored and sorted: here they are 7 times the job"),
    "per_sample_weights": (16, "the tape keeps the rows that were looked up"),
    "grid, 'bicubic'": (14, "the tape keeps what each of 16 taps read"),
    "F.grid_sample(volume": (10, "the tape keeps what each of 8 taps read"),
    "logcumsumexp": (16, "the tape keeps each of log2(n) passes"),
    "vander(x)": (16, "the same, of `cumprod`"),
    "matrix_exp": (24, "the tape keeps each power and each squaring"),
    "zeta": (55, "the tape keeps the terms of three series"),
    "eigvals(": (20, "the gradient solves with complex eigenvectors"),
    "torch.unique(": (9, "a sort by rows keeps int64 places"),
}


def plain_calls():
    """A call of each public function that needs only tensors and a dim."""
    functions = {}
    for prefix in ("torch", "F", "torch.linalg", "torch.fft", "torch.special"):
        for name, function in inspect.getmembers(eval(prefix, {"torch": torch, "F": F}), inspect.isfunction):
            if not (name.startswith("_") or name.endswith("_") or name in NOT_PLAIN):
                functions.setdefault(function, f"{prefix}.{name}")
    for function, name in functions.items():
        parameters = inspect.signature(function).parameters
        required = [
            each
            for each in parameters.values()
            if each.default is each.empty and each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        ]
        tensors = [
            each for each in required if each.annotation in ("Tensor", "Operand") or each.name == "input"
        ]
        if tensors and all(each in tensors or each.name == "dim" for each in required):
            names = "xyzw"[: len(tensors)]
            yield f"{name}({', '.join(names)}{', dim=-1' if 'dim' in parameters else ''})", names


def attempts(names):
    """Operands, of which a function takes at least one set if it is plain."""
    for operand in (MATRIX, of("int64", *MATRIX), of("complex64", *MATRIX), (1 << 10,), (64, 64, 64)):
        yield dict.fromkeys(names, operand)


def bound_of(code):
    return next((bound for part, (bound, _) in ABOVE_THE_BOUND.items() if part in code), BOUND)


@pytest.fixture(scope="module")
def counter():
    with counting() as executor:
        yield executor


@pytest.mark.parametrize(("code", "operands"), CALLS, ids=[code for code, _ in CALLS])
def test_an_op_holds_a_few_times_its_operands_and_results(code, operands, counter):
    assert max(peak_ratio(counter, code, operands)) <= bound_of(code)


@pytest.mark.filterwarnings("ignore")  # of deprecated names
def test_so_does_every_function_of_plain_tensors(counter):
    ratios = {}
    for code, names in plain_calls():
        for operands in attempts(names):
            with suppress(RuntimeError, ValueError, TypeError, IndexError):
                ratios[code] = max(peak_ratio(counter, code, operands))
                break
    assert len(ratios) > 350
    assert {code: ratio for code, ratio in ratios.items() if ratio > bound_of(code)} == {}


def grown(cache, steps, dim):
    for _ in range(steps):
        cache = torch.cat([cache, cache.mean(dim, keepdim=True)], dim)
    return cache


def shrunk(cache):
    while len(cache) > 4:
        cache = cache[4:].softmax(0)
    return cache


def recurrent(weight, steps):
    state = weight[:1].detach()
    for _ in range(steps):
        state = (state @ weight).tanh()
    return state


def written(x, steps):
    result = x.clone()
    for turn in range(steps):
        result[turn + 1] = result[turn] * 2
    return result


# Of `x`, a matrix whose gradient is taken, and `ids`, which has a row of indices for each turn.
LOOPS = {
    "embedding": lambda x, ids: sum(F.embedding(row, x).sum() for row in ids),
    "padded embedding": lambda x, ids: torch.stack([F.embedding(row, x, 0) for row in ids]),
    "index": lambda x, ids: sum(x[row].sum() for row in ids),
    "two indices": lambda x, ids: sum(x.t()[row, row].sum() for row in ids),
    "index_select": lambda x, ids: torch.cat([x.index_select(1, row) for row in ids], 1),
    "gather": lambda x, ids: sum(x.gather(0, row[None]).sum() for row in ids),
    "select": lambda x, ids: sum(x[turn].square().sum() for turn in range(len(ids))),
    "slice": lambda x, ids: torch.stack([x[:, turn : turn + 3].sum() for turn in range(len(ids))]),
    "window": lambda x, ids: sum(x[turn].unfold(0, 3, 1).sum() for turn in range(len(ids))),
    "slice of a result": lambda x, ids: torch.stack([(x @ x.detach())[turn] * 2 for turn in range(len(ids))]),
    "stacked sums": lambda x, ids: torch.stack([(x.detach() @ x).sum() for _ in ids]),
    "running total": lambda x, ids: sum(x.cumsum(0) for _ in ids),
    "recurrence": lambda x, ids: recurrent(x, len(ids)),
    "rows written": lambda x, ids: written(x, len(ids)),
    "cat": lambda x, ids: grown(x[:1].repeat(1, 4), 255, 0),
    "cat of columns": lambda x, ids: grown(x[:, :1].repeat(4, 1), 255, 1),
    "shrinking": lambda x, ids: x[0] + shrunk(x.detach()),
}


@pytest.mark.filterwarnings("error")  # a compiled function that falls back warns
@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_holds_no_more_than_a_few_turns(name, compiled, counter):
    x, ids = torch.ones(1024, 1024, requires_grad=True), torch.zeros(30, 4, dtype=torch.int64)

    def step(x, ids):
        total = LOOPS[name](x, ids).sum()
        total.backward()
        return total.detach()

    step = torch.compile(step) if compiled else step
    for _ in range(3 if compiled else 1):  # the third call is a replay
        x.grad = None
        assert peak_bytes(counter, lambda: step(x, ids))[1] <= BOUND * x.nbytes


def test_a_flush_does_not_fall_between_a_broadcast_and_its_reduction(counter):
    x = torch.ones(1500, 256)
    _, peak = peak_bytes(counter, lambda: [torch.cdist(x, x, 3).sum() for _ in range(4)])
    assert peak <= 4 * 1500 * 1500 * x.itemsize


def test_a_deep_backward_pass_frees_memory_at_no_cost_in_dispatches(counter, monkeypatch):
    def measured():
        counter.plan.cache_clear()
        layers = torch.nn.Sequential(*(torch.nn.Linear(64, 64) for _ in range(12)))
        loss = layers(torch.ones(4096, 64)).sum()
        counter.flush()
        before = counter.gpu.stats.dispatches
        return peak_bytes(counter, loss.backward)[1], counter.gpu.stats.dispatches - before

    peak, dispatches = measured()
    monkeypatch.setattr(build, "LARGE_BYTES", 1 << 40)
    counter.configure(counter.tuning)  # which forgets the first pass
    unbounded_peak, fewest_dispatches = measured()
    assert peak < unbounded_peak / 2
    assert dispatches == fewest_dispatches
