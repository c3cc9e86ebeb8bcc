"""The forms that ops take to save memory give PyTorch's values and derivatives.

Their thresholds are lowered, so that small tensors take those forms.
"""

import pytest
import torch
from support.oracle import (
    Case,
    assert_close,
    assert_same,
    between,
    cases,
    each_case,
    exactly,
    like_torch,
    noise,
    of,
)

import wgpu_tensor
from wgpu_tensor._core import limits
from wgpu_tensor._executors.webgpu.planner import build
from wgpu_tensor._ops.base import pieces
from wgpu_tensor._ops.nn import bilinear
from wgpu_tensor._ops.products import matrix_products as products


@pytest.fixture
def small_pieces(monkeypatch):
    for name in ("_MOST_FUSED_TERMS", "_MOST_STORED_TERMS"):
        monkeypatch.setattr(limits, name, 40)
    monkeypatch.setattr(pieces, "_FEWEST_WORTH_AVOIDING", 40)
    monkeypatch.setattr(pieces, "_SHORTEST_MAPPED_PIECE", 7)
    monkeypatch.setattr(products, "_FEWEST_WORTH_FOLDING", 0)
    monkeypatch.setattr(bilinear, "_FEWEST_PAIRS", 0)


EXACT = "compute_mode='donot_use_mm_for_euclid_dist'"
ON_BOTH = [
    Case("w @ x", w=(2, 1, 5, 6), x=(3, 2, 4, 6, 1)),
    Case("torch.cdist(x, y, 1)", x=(2, 5, 4), y=(3, 4)),
    Case("F.pdist(x, 3)", x=(6, 4)),
    Case("F.avg_pool2d(x, 3, 2, 1, ceil_mode=True)", x=(2, 2, 8, 7)),
    Case("F.avg_pool2d(x, (7, 5), 1, 2)", x=(2, 9, 8)),
    Case("x.unfold(1, 4, 1)", x=(3, 12)),
    Case("F.bilinear(x, y, w, b)", x=(3, 9, 8), y=(3, 9, 7), w=(2, 8, 7), b=(2,)),
]
ON_THE_CPU = [
    *cases(
        "w @ x",
        "x.mT @ w.mT",
        "w[None].mT.mT @ x",
        "torch.einsum('ij,bjk->bik', w, x)",
        w=(5, 6),
        x=(4, 6, 2),
    ),
    Case("w @ x", w=of("complex64", 5, 6), x=of("complex64", 4, 6, 1)),
    Case("w @ x", w=(5, 6), x=(0, 6, 1)),
    Case("torch.addbmm(c, x, y)", c=(5, 6), x=(4, 5, 2), y=(4, 2, 6)),
    *cases(
        "torch.linalg.solve(w + 6 * torch.eye(5), x)",
        "torch.linalg.solve(w + 6 * torch.eye(5), x.mT, left=False)",
        "torch.linalg.solve_triangular(w + 6 * torch.eye(5), x, upper=True)",
        w=(5, 5),
        x=(4, 5, 1),
    ),
    *cases(
        *(f"torch.cdist(x, y, {p}, {EXACT})" for p in (0, 0.5, 1, 1.5, 2, 3, "inf")),
        x=(2, 1, 5, 4),
        y=(3, 6, 4),
    ),
    *cases(
        *(f"torch.cdist(x, x, {p}, {EXACT})" for p in (0.5, 1, 1.5, 2, "inf")),
        x=exactly([[1, 2.0], [1, 2], [1, 0], [3, 4]]),
    ),
    Case("torch.cdist(x, y, 1)", x=(1, 4), y=(1, 4)),
    Case("torch.cdist(x, y, 3)", x=(0, 4), y=(3, 4)),
    *cases(*(f"F.pdist(x, {p})" for p in (0, 1, 2, "inf")), "F.pdist(x[:1])", x=(6, 4)),
    *cases(
        "F.pairwise_distance(x, y, 3, 0.5, keepdim=True)",
        "F.pairwise_distance(x, y, -1)",
        "F.cosine_similarity(x, y, -1)",
        "F.cosine_similarity(x, y, 0)",
        "F.cosine_similarity(x, y[:, :1], 2)",
        "torch.linalg.vecdot(x, y)",
        "torch.linalg.vecdot(x, y, dim=1)",
        x=(7, 1, 4),
        y=(6, 4),
    ),
    *cases(
        "F.avg_pool1d(x[0], 4, 3, 2, True, False)",
        "F.avg_pool2d(x, (2, 5), (3, 2), (1, 0))",
        "F.avg_pool2d(x, 6, 4, 3, ceil_mode=True)",
        "F.avg_pool3d(x, (2, 4, 5), (1, 3, 1), (1, 1, 2), divisor_override=7)",
        "F.lp_pool2d(x, 2, 3, 1)",
        "F.max_pool2d(x, 3, 1, 1, 2, return_indices=True)",
        "F.unfold(x, 3, 2, 1)",
        "F.fractional_max_pool2d(x, 3, (4, 5), None, True, x[..., 0, :2].detach() % 1)",
        "F.interpolate(x, (13, 4), mode='bicubic')",
        x=(2, 3, 9, 10),
    ),
    Case(
        "F.multilabel_margin_loss(x, i, reduction='none')",
        x=(3, 5),
        i=exactly([[3, 0, -1, 1, 2], [1, 1, 4, -1, 0], [-1, 2, 2, 2, 2]], "int64"),
    ),
    *cases(
        "F.scaled_dot_product_attention(q, k, k * 2)",
        "F.scaled_dot_product_attention(q, k[0], k[1, ..., :2])",
        "F.scaled_dot_product_attention(q, k[:1, 0], k[1:, 0], is_causal=True)",
        q=(5, 2, 3, 2, 4),
        k=(2, 1, 70, 4),
    ),
    Case("torch.igamma(a.detach(), x)", a=between(0.5, 4, 5, 1), x=between(0.1, 5, 6)),
]


@pytest.mark.usefixtures("small_pieces")
@each_case(ON_BOTH)
def test_matches_torch(case, device):
    case.check()


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("layout", ["contiguous", "offset"])
@each_case(ON_THE_CPU)
def test_each_form_matches_torch(case, layout, device):
    case.check(layout)


@pytest.mark.usefixtures("small_pieces", "gpu")
def test_an_integer_product_in_pieces():
    Case("x @ y", x=of("int32", 2, 3, 5), y=of("int32", 5, 6)).check()


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_a_complex_bilinear_form_in_pieces(small_pieces, device):
    operands = {"x": of("complex64", 30, 8), "y": of("complex64", 30, 7), "w": of("complex64", 2, 8, 7)}
    plain = Case(
        "torch.einsum('ni,nj,kij->nk', x, y, w).contiguous()", **operands
    )  # PyTorch's has no gradient
    assert_same(Case("F.bilinear(x, y, w)", **operands).run(wgpu_tensor), plain.run(torch))


def test_poisson_draws_in_pieces_keep_their_places_and_do_not_repeat(small_pieces, device):
    wgpu_tensor.manual_seed(0)
    counts = wgpu_tensor.poisson(wgpu_tensor.tensor([0.0, 1e4]).expand(14, 2))
    assert counts[:, 0].tolist() == [0] * 14
    assert (counts[:, 1] - 1e4).abs().max().item() < 600
    assert len(set(counts[:, 1].tolist())) > 10


# Of `x`, whose shape is (8, 6). PyTorch gets the second form where it lacks a derivative of the first.
DIFFERENCES = "(x[:5, None] - x[5:])"
TRANSFORMED = [
    *((f"torch.cdist(x[:5], x[5:], {p}, {EXACT})", f"{DIFFERENCES}.norm({p}, -1)") for p in (1, 1.5, 2, 3)),
    ("torch.cdist(x[:5].detach() * 0 + 1, x[5:], 3)", "(1 - x[5:]).norm(3, -1).expand(5, 3)"),
    ("F.avg_pool2d(x[None], 3, 2, 1)", None),
    ("x.unfold(0, 5, 1)", "torch.stack([x[at : at + 5].t() for at in range(4)])"),
    ("x[:6] @ x[:4, :, None]", None),
    (
        "F.bilinear(x.repeat(4, 1), x.repeat(4, 1).cos(), x[None, :6])",
        "torch.einsum('ni,nj,ij->n', x, x.cos(), x[:6]).repeat(4)[:, None]",
    ),
    ("F.bilinear(torch.ones(30, 6), torch.ones(30, 6), x[None, :6])", "x[:6].sum().expand(30, 1)"),
]


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize(("code", "plain"), TRANSFORMED)
def test_transforms(code, plain, device):
    def results(lib, code):
        def function(x):
            return Case(code).evaluate(lib, x=x)

        def loss(x):
            return (function(x) / 4).sin().sum()

        func, batch = lib.func, noise(lib, 2, 8, 6) / 2
        found = (
            func.vmap(function)(batch),
            func.vmap(func.grad(loss))(batch),
            func.jvp(function, (batch[0],), (batch[1],))[1],
            func.hessian(loss)(batch[0]),
            func.jacrev(func.grad(loss))(batch[0]),
        )
        return [each.contiguous() for each in found]

    assert_close(results(wgpu_tensor, code), results(torch, plain or code))


@like_torch
def test_a_cache_that_outgrows_the_buffer_that_it_took_over(lib):
    cache = noise(lib, 4, 64).clone()
    cache.sum().item()
    cache[0] = 1
    for _ in range(6):
        cache = lib.cat([cache, cache[-1:] + cache[:1]])
    return cache


@like_torch
def test_lookups_of_a_large_table_in_a_loop(lib):
    table = noise(lib, 1024, 64, requires_grad=True)
    sum(table[lib.tensor([turn, 3])].sum() * turn for turn in range(8)).backward()
    return table.grad


def test_kernels_that_move_up_to_free_memory_give_the_same_steps(gpu, monkeypatch):
    monkeypatch.setattr(build, "LARGE_BYTES", 64)

    def trained(lib):
        weights = [noise(lib, 4, 4, seed=seed, requires_grad=True) for seed in range(6)]
        for _ in range(2):  # the second adds to the gradients of the first
            x = noise(lib, 32, 4)
            for weight in weights:
                x = (x @ weight + weight[0]).tanh()
            x.sum().backward()
        return [weight.grad for weight in weights]

    assert_close(trained(wgpu_tensor), trained(torch))
