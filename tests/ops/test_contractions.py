from support.op_tables import placements
from support.oracle import between, cases, each_case, of

CASES = [
    *cases(
        "torch.einsum('bhqd,bhkd->bhqk', x, x), torch.einsum('bhqd,bhkd->bqkh', x, x)",
        x=(2, 3, 4, 5),
        layouts=["contiguous"],
    ),
    *cases(
        "torch.einsum('b,b...->...', x[:, 0, 0], x), torch.einsum('iij,kj->ik', x[:, :3], x[0])", x=(3, 4, 5)
    ),
    *cases("torch.cross(x, y, dim=1), torch.kron(x, y), torch.inner(x, y)", x=(2, 3), y=(2, 3)),
    *cases(
        "torch.linalg.matrix_power(x, 5), torch.linalg.multi_dot([x[0], x, x[:, :2], x[:2]])",
        x=between(-1, 1, 3, 3),
    ),
    *cases("torch.cdist(x, y), torch.cdist(x[:4], y), torch.cdist(x[:4], y, 1)", x=(30, 6), y=(5, 6)),
    *cases(
        "torch.linalg.norm(x), torch.linalg.norm(x, inf), torch.linalg.vector_norm(x, 3, dim=1)", x=(3, 4)
    ),
    *cases("torch.einsum('ij,kj', x, x), torch.tensordot(x, x, ([1], [1]))", x=of("int32", 3, 4)),
]

VARIANTS = [
    *cases(
        "torch.einsum(x, [0, 1, 2], x, [0, 1, 3], [3, 2]), torch.einsum(x, [..., 1], x[0, 0], [1])",
        "torch.einsum('...ij, ...ij -> ...', x, x[:1]), torch.einsum('...j->j', [x])",
        "torch.einsum('aBc', x), torch.einsum('ijk,ijk->', x, x[:, :1])",
        "torch.einsum(',i', x[0, 0, 0], x[0, 0])",
        "torch.einsum('ij,jk,kl,lm->mi', x[0], x[1].T, x[0], x[1].T)",
        "torch.einsum('ij,jk', x[0, :, :0], x[0, :0]), torch.einsum('ij,kj', x[0, :0], x[0])",
        "torch.tensordot(x, x[0]), torch.tensordot(x[0], x[1], 0), torch.tensordot(x, x[:, :1], [[1], [1]])",
        "torch.addmv(x[0, :, 0], x[0], x[1, 0], beta=0.5, alpha=2), torch.addr(x[0], x[0, :, 0], x[1, 0])",
        "torch.addbmm(x[0, :, :3], x, x.mT, alpha=0.5), torch.vdot(x[0, 0], x[1, 1])",
        "torch.linalg.cross(x.mT, x[:1].mT.flip(-1)), torch.linalg.vecdot(x, x[0], dim=-2)",
        "torch.kron(x.contiguous(), x[0, 0]), x[..., :3].matrix_power(0), x[..., :3].matrix_power(1)",
        "v = x[0, 0].detach(); torch.vander(v), torch.vander(v, 3, True), torch.linalg.vander(x, N=3)",
        "[torch.linalg.matrix_norm(x, p, (2, 0), True) for p in ('fro', 1, -1, inf, -inf)]",
        "[torch.linalg.norm(x, p, dim=1) for p in (None, 0, 1, 2, -1.5, inf, -inf)]",
        "[torch.cdist(x, x[0] * 2, p) for p in (0, 0.5, 1, 2, 3, inf)], torch.dist(x, x[0], 3)",
        "torch.cdist(x, x, compute_mode='donot_use_mm_for_euclid_dist'), x.renorm(2, 1, 2.5)",
        x=(2, 3, 4),
    ),
    *cases(
        "torch.einsum('ij,kj', z, z), torch.vdot(z[0], z[1]), torch.linalg.norm(z)",
        z=of("complex64", 2, 3),
    ),
    # `conj` is a copy, where PyTorch's is a view with the input's gaps.
    *cases("z.H", z=of("complex64", 2, 3), strides=False),
    *cases("torch.addmv(x[0], x, x[1], beta=2, alpha=3), torch.kron(x, x)", x=of("int64", 3, 3)),
]

ERRORS = cases(
    "torch.einsum('ij,jk', x, x)",
    "torch.einsum('ii', x)",
    "torch.einsum('i1', x)",
    "torch.einsum('...i...', x)",
    "torch.einsum('ij->ii', x)",
    "torch.einsum('ij->k', x)",
    "torch.einsum('ij,ij', x)",
    "torch.einsum('ij')",
    "torch.einsum(x, [0, 52])",
    "torch.tensordot(x, x, 1)",
    "torch.tensordot(x, x, 3)",
    "torch.inner(x, x.T)",
    "torch.linalg.cross(x, x, dim=0)",
    "torch.linalg.matrix_power(x, 2)",
    "torch.linalg.multi_dot([x, x])",
    "torch.linalg.norm(x.long())",
    "torch.linalg.norm(x[None], 1)",
    "torch.linalg.matrix_norm(x, 3)",
    "torch.linalg.vector_norm(x[:0], inf)",
    "torch.cdist(x, x.T)",
    "torch.cdist(x, x, compute_mode='fast')",
    "x.renorm(0, 0, 1)",
    x=(2, 3),
)


@placements(CASES, VARIANTS)
def test_matches_torch(case, device, layout):
    case.check(layout)


@each_case(ERRORS)
def test_raises_as_torch_does(case, device):
    case.check_error()
