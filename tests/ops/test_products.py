import numpy as np
import pytest
from support.oracle import INF, NAN, Case, cases, each_case, each_placement, exactly, of

import wgpu_tensor as torch
from wgpu_tensor._ops.products.quantized import int8_product

CASES = [
    *(
        Case("a @ b", a=a, b=b)
        for a, b in [
            ((5,), (5,)),
            ((3, 5), (5,)),
            ((5,), (5, 3)),
            ((3, 5), (5, 7)),
            ((5,), (2, 5, 3)),
            ((2, 3, 5), (5,)),
            ((2, 3, 5), (5, 4)),
            ((3, 5), (2, 5, 4)),
            ((2, 1, 3, 5), (1, 3, 5, 2)),
            ((2, 1, 2, 2, 3, 5), (3, 2, 1, 5, 2)),
            ((0, 5), (5, 3)),
            ((3, 0), (0, 2)),
            ((0, 3, 5), (5, 2)),
            ((3, 1), (1, 4)),
        ]
    ),
    *cases(
        "torch.mm(a, b), torch.mv(a, b[:, 0]), torch.dot(a[0], b[:, 0]), torch.outer(a[0], c)",
        "torch.bmm(a[None], b[None]), torch.baddbmm(c, a[None], b[None], beta=2, alpha=0.5)",
        "torch.addmm(c, a, b), torch.addmm(c, a, b, beta=0.5, alpha=2)",
        "F.linear(a, b.t(), c), F.linear(a[0], b.t()), F.linear(a.expand(2, 3, 5), b.t(), c)",
        "a @ a.t()",
        a=(3, 5),
        b=(5, 4),
        c=(4,),
    ),
    *cases(
        "torch.einsum('bij,bjk->bik', a, b)",
        "torch.einsum('...ij,...jk', a, b)",
        "torch.einsum('bij,cjk->kb', a, b)",
        "torch.einsum('bii->bi', b), torch.einsum('bii', b), torch.einsum('bij->jb', a)",
        "torch.einsum('bij,bjk,bkl->il', a, b, b)",
        "torch.tensordot(a, b, ([0, 2], [0, 1]))",
        a=(2, 3, 4),
        b=(2, 4, 4),
    ),
    *(Case("a @ b", a=of(name, 3, 6), b=of(name, 6, 5)) for name in ("float16", "bfloat16", "complex64")),
    *(Case("a @ b", a=of(name, 3, 6), b=of(name, 6, 5)) for name in ("int32", "int64")),
    Case("torch.addmm(c, a, a, beta=0)", a=(2, 2), c=exactly([NAN, INF]), grad=False),
]

# (m, k, n): each variant, with whole and ragged tiles.
VARIANTS = [(1, 64, 40), (3, 67, 21), (9, 13, 6), (40, 32, 128), (64, 48, 64), (67, 35, 131)]

KERNELS = [
    *(
        Case(code, a=a, b=b, grad=False)
        for m, k, n in VARIANTS
        for code, a, b in [
            ("a @ b", (m, k), (k, n)),
            ("a @ b.t()", (m, k), (n, k)),
            ("a.t() @ b", (k, m), (k, n)),
            ("a.t() @ b.t()", (k, m), (n, k)),
        ]
    ),
    *(
        Case(code, a=(2, m + 1, 2 * k), b=(3, 1, n, k + 3), grad=False)
        for m, k, n in VARIANTS[1::2]
        for code in ["a[:, 1:, 1::2] @ b[..., 3:].mT", "a[:, :1, ::2].expand(2, 50, -1) @ b[..., 1:-2].mT"]
    ),
    # Few outputs and a long k, which is split.
    *(
        Case("(a @ b.t() + 1).abs()", a=(m, k), b=(n, k), grad=False)
        for m, k, n in [(1, 2051, 5), (6, 1500, 7), (50, 1024, 52), (2, 40_000, 2)]
    ),
    *(
        Case(code, a=(m, k), w=(n, k), bias=(n,), skip=(m, n), grad=False)
        for m, k, n in VARIANTS[::2] + VARIANTS[-1:]
        for code in ["F.silu(F.linear(a, w, bias)) + skip", "y = a @ w.t(); y, y * skip, y > 0"]
    ),
    *(
        Case(code, a=of(name, m, k), w=of(name, n, k), grad=False)
        for (m, k, n), name in zip(VARIANTS, ["bfloat16", "float16"] * 3, strict=True)
        for code in ["a @ w.t()", "a.float() @ w.float().t()"]
    ),
    Case("a @ b", a=(32, 256, 8), b=(32, 8, 256), grad=False),  # enough outputs for the tallest staged tile
    # Too narrow to share a tile, and a column that runs as a row.
    *(
        Case(code, a=a, b=b, grad=False)
        for a, b in [
            ((37, 3, 3), (37, 3, 3)),
            ((9, 1, 5), (9, 5, 8)),
            ((70, 9), (9, 6)),
            ((2, 21, 70), (70, 1)),
        ]
        for code in ["(a @ b).relu()", "a.mT.contiguous().mT @ b.mT.contiguous().mT"]
    ),
    Case("a @ b", a=(70_000, 1, 2), b=(70_000, 2, 17), grad=False),  # more tiles than one dim of a grid holds
    Case("torch.ones(2, 5000).bfloat16() @ torch.ones(5000, 3).bfloat16()"),
    # What lies past the end of a ragged row must not leak into it.
    *(
        Case("a[-1, 0] = nan; b[0, -1] = inf; a @ b", a=(m, k), b=(k, n), grad=False)
        for m, k, n in VARIANTS[1::2]
    ),
]

ERRORS = cases(
    "a @ a",
    "a[0] @ a[:, 0]",
    "a @ a[0, 0]",
    "a @ a.t().half()",
    "a.expand(2, 2, 3) @ a.t().expand(3, 3, 2)",
    "torch.mm(a[None], a.t())",
    "torch.bmm(a, a.t())",
    "torch.dot(a, a)",
    "F.linear(a, a.t())",
    "torch.einsum('ij,jk', a, a)",
    "torch.einsum('ijk', a)",
    a=(2, 3),
)


@each_placement(CASES)
def test_matches_torch(case, device, layout):
    case.check(layout)


@each_case(ERRORS)
def test_raises_as_torch_does(case, device):
    case.check_error()


@each_case(KERNELS)
def test_every_kernel(case, kernel_variants):
    case.check()


@pytest.mark.parametrize(("m", "k", "n"), VARIANTS[1::2])
def test_gradients_through_every_kernel(m, k, n, kernel_variants):
    Case("F.linear(a, w, bias)", a=(m, k), w=(n, k), bias=(n,)).check()


def test_a_long_sum_keeps_its_accuracy(kernel_variants):
    product = torch.full((5, 200_000), 0.1) @ torch.ones(200_000, 9)
    np.testing.assert_allclose(product.numpy(), 20_000, rtol=2e-5)


def test_halves_round_nothing_before_the_sum(kernel_variants):
    left = torch.tensor([[300.0, -300.0, 2**-24] * 16] * 48, dtype=torch.float16)
    right = torch.tensor([[1024.0] * 48, [1024.0] * 48, [0.0] * 48] * 16, dtype=torch.float16)
    right[-1] = 1024
    assert (left @ right).unique().tolist() == [2**-14]


@pytest.mark.parametrize(("m", "k", "n"), [(1, 64, 40), (37, 70, 41), (9, 3000, 4), (3, 0, 2)])
def test_int8_products_are_exact(m, k, n, kernel_variants):
    random = np.random.default_rng(0)
    left, right = (random.integers(-128, 128, shape, np.int8) for shape in ((m + 1, k), (k, n)))
    left[1], right[:, 0] = -128, -128
    product = int8_product(torch.tensor(left)[1:], torch.tensor(right))
    assert product.dtype is torch.int32
    np.testing.assert_array_equal(product.numpy(), left[1:].astype(np.int32) @ right)


@each_case(
    [
        Case(code, x=(rows, 68), a=(24, 68), b=(24, 68), grad=False)
        for rows in (1, 3)
        for code in [
            "F.silu(F.linear(x, a)) * F.linear(x, b)",
            "g, u = F.linear(x, a), F.linear(x, b); g, u, g - u",
            "F.linear(x, a) * F.linear(x, b) - F.linear(x, b * 2) * F.linear(x * 2, a)",
            "F.linear(x, a[:12]) - F.linear(x, a[12:])",
            "g = F.linear(x, a); g - F.linear(x, b * g[0, :, None])",
            "y = torch.zeros(len(x), 48); y[:, ::2] = F.linear(x, a) - F.linear(x, b); y",
        ]
    ]
)
def test_two_products_of_one_row_that_meet_in_an_epilogue(case, kernel_variants):
    case.check()
