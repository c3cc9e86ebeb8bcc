"""Nested transforms, over a table of functions that between them reach every primitive."""

import gc
import importlib
import pkgutil

import pytest
import torch
from support.oracle import Case, Operand, assert_close

import wgpu_tensor
from wgpu_tensor import _ops
from wgpu_tensor._core.autograd.levels import BatchLevel
from wgpu_tensor._core.gate import CHOOSE
from wgpu_tensor._executors.numpy.functions import FUNCTIONS
from wgpu_tensor._executors.webgpu.kernels.lower import KERNELS
from wgpu_tensor._graph.primitives import Custom, Pointwise, Primitive, View

WITHOUT_OPERANDS = {"empty", "fill", "gate", "iota"}
# These run only inside composites and rules, where no tape or transform sees them.
WITHOUT_RULES = {"patch_matmul", "padded_patch_matmul", "attention_sweep", "depthwise", "int8_matmul"}
WITHOUT_RULES |= {"cholesky_panel", "lu_panel", "qr_panel", "substitute", "reinterpret", *WITHOUT_OPERANDS}
WITHOUT_RULES.add("linalg_leading_basis")  # which is applied only to a detached tensor
# Ops choose these only where the executor has them, and where they fit a binding.
OPTIONAL = {"depthwise", "int8_matmul", "padded_patch_matmul", "reinterpret"}
# PyTorch has no such ops; see test_quantized_kernels.py and test_experts.py.
QUANTIZED = {"dequantize", "quantized_matmul", "expert_matmul"}

# Functions of `x`, whose shape is (3, 4) and whose values lie between 0.2 and 0.8.
STRUCTURAL = [
    "x.t().reshape(2, 6)[1, ::2].expand(2, 3)",
    "x.diagonal(1) * x.flip(1)[:, 0] + x.unfold(1, 2, 1).sum((1, 2))",
    "a, b = x.split([1, 3], 1); torch.cat([b, torch.ones(3, 1), a * b], 1)",
    "y = x * 1; y[1:, ::2] = x[0, :2] * 2; y.t()[1].mul_(x[:, 0]); y",
    "x[[2, 0, 2]] * x.gather(1, x.argmax(1, keepdim=True))",
    "x.scatter(1, x.argmin(1, keepdim=True), x[:, :1] * 3).index_add(0, torch.tensor([1, 1]), x[:2])",
    "x.sum(0) * x.prod(0) + x.amax(0) * x.amin()",
    "x.cumsum(1) * torch.arange(4)",
    "x.sort(1).values",
    "x.topk(2).values",
    "torch.conv1d(x, x[:2, :3, None].expand(2, 3, 2), stride=2, padding=1)",
    "torch.conv_transpose1d(x, x[:, None, :2], stride=2, groups=3)",
    "F.cross_entropy(x, torch.tensor([3, 0, 1]), reduction='none')",
    "x.softmax(1) + x.log_softmax(0)",
    # The weight stays outside: PyTorch's batched second derivative of layer_norm by its weight is wrong.
    "F.layer_norm(x * 4, (4,)) * x[0] + F.rms_norm(x, (4,))",
    "x @ x.t() @ torch.ones(3, 2)",
    "F.scaled_dot_product_attention(x, x * 2, x.flip(0), x[:, :3])",
    "F.scaled_dot_product_attention(x, x, x, is_causal=True)",
    "torch.where(x > 0.5, x * x, -x).cpu().to(x.device)",
]
ELEMENTWISE = [
    "x.exp() + x.exp2() * x.expm1() - x.log() / x.log1p().cosh() + x.log2() + x.log10()",
    "x.sqrt() + x.rsqrt() + x.reciprocal() + x**2.5 + x ** x[0] + x.square()",
    "x.sin() * x.cos() + x.tan() + x.asin() * x.acos() + x.atan() + x.atan2(x[0])",
    "x.sinh() + x.tanh() + x.asinh() + (x + 1).acosh() + x.atanh() + x.sigmoid()",
    "x.erf() * x.erfc() + x.erfinv() + F.gelu(x) + F.silu(x) + (x - 0.5).relu()",
    "(x - 0.5).abs() * (x - 0.5).sign() + x.maximum(x[0]) * x.minimum(x[1]) + x.clamp(0.3, 0.6)",
    "y = x * 5; y.floor() + y.ceil() + y.round() + y.trunc() + y % x[0] + y.fmod(0.7) + y.detach() // 0.7",
    "x.i0() + torch.special.i1(x) + torch.special.i0e(x) + torch.special.i1e(x)",
    "(x + 1).lgamma() + (x + 1).digamma()",
    "torch.special.erfcx(x) + torch.special.ndtri(x) + torch.special.log_ndtr(x)",
    "S, c = torch.special, x.detach(); x * S.hermite_polynomial_h(c, 3) * S.hermite_polynomial_he(c, 2)",
    "S, c = torch.special, x.detach(); x * S.laguerre_polynomial_l(c, 3) * S.legendre_polynomial_p(c, 2)",
    "x * torch.special.chebyshev_polynomial_u(x.detach(), 3)",
    "c, n = x.detach(), (x * 9).int(); x.frexp()[0] * n.gcd(n[0]) * c.nextafter(c[0])",
    "c = x.detach(); x * c.half().nextafter(c[0].half()) * c.bfloat16().nextafter(c[0].bfloat16())",
    "x.hypot(x[0]) + x.copysign(x[0] - 0.5) + x.logaddexp(x[1]) + x.lerp(x[0], x[1])",
    "n = (x * 9).int(); x * ((n & 3 | 4 ^ ~n) + (n << 1 >> 2) + n.div(2, rounding_mode='trunc'))",
    "x * ((x == 1) | (x != 0) & (x <= 0.6) & (x >= 0.3) & (x < 1) | x.isnan() | x.isinf() | x.signbit())",
    "z = torch.complex(x, x * x); w = (z * z.conj().exp()); w.real + w.imag + z.abs() + z.angle()",
]
_SQUARE = "L = torch.linalg; a = x @ x.T / 4 + torch.arange(1.0, 4).diag(); "
FACTORIZATIONS = [
    _SQUARE + "L.cholesky(a) + L.lu(a).P @ L.lu(a).U + L.qr(a).Q + L.inv(a) + a.det() / 9 + L.slogdet(a)[1]",
    _SQUARE + "L.svdvals(a) + L.eigvalsh(a) + L.eigvals(a).real.sort().values + L.pinv(a)",
    _SQUARE + "L.solve_triangular(a, x, upper=True) * torch.geqrf(a.detach()).tau.sum()",
    _SQUARE + "c = a.detach(); x * L.ldl_solve(*L.ldl_factor_ex(c)[:2], c + 1).mean()",
]
# Made of other primitives, whose kernels the rows above try.
COMPOSED = [
    # PyTorch has no forward mode for igamma, so it is given the closed form that a shape of 1 has.
    "a = torch.ones(()); (-x).exp() * 2 - 1 if torch.__name__ == 'torch' else a.igammac(x) - a.igamma(x)",
    # Nor for cdist.
    "y = x[:2] * 2; (x[:, None] - y).norm(3, -1) if torch.__name__ == 'torch' else torch.cdist(x, y, 3)",
    "F.avg_pool2d(x[None], 2, 1, 1)",
    "y = x[0].expand(16400, 4); F.bilinear(y, y, (x.t() @ x / 8)[None])[:2]",  # fewer rows keep their pairs
]


def values(lib, *shape, seed=0):
    return lib.tensor(Operand(shape, low=0.2, high=0.8).draw(seed))


def transformed(lib, code, name):
    func, case = lib.func, Case(code)
    x, tangent, batch = values(lib, 3, 4), values(lib, 3, 4, seed=1), values(lib, 3, 2, 4, seed=2)

    def function(x):
        return case.evaluate(lib, x=x)

    def loss(x):
        y = function(x)
        return (y.square() * values(lib, *y.shape, seed=3)).mean()

    return {
        "grad(grad)": lambda: func.grad(lambda x: (func.grad(loss)(x) * tangent).sum())(x),
        "vmap(grad)": lambda: func.vmap(func.grad(loss), in_dims=1)(batch),
        "grad(vmap)": lambda: func.grad(lambda x: func.vmap(loss, in_dims=1)(x).sum())(batch),
        "jvp(grad)": lambda: func.jvp(func.grad(loss), (x,), (tangent,)),
        "vmap(vmap)": lambda: func.vmap(func.vmap(function, in_dims=1))(lib.stack([batch, batch * 0.9])),
        "jacrev": lambda: func.jacrev(function)(x),
        "jacfwd": lambda: func.jacfwd(function)(x),
        "hessian": lambda: func.hessian(loss)(x),
    }[name]()


def check(code, name):
    # Only PyTorch's plain attention has higher derivatives.
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        want = transformed(torch, code, name)
    assert_close(transformed(wgpu_tensor, code, name), want)


NESTINGS = [
    "grad(grad)",
    "vmap(grad)",
    "grad(vmap)",
    "jvp(grad)",
    "vmap(vmap)",
    "jacrev",
    "jacfwd",
    "hessian",
]
pytestmark = pytest.mark.filterwarnings("ignore:There is a performance drop")


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("name", NESTINGS)
@pytest.mark.parametrize("code", STRUCTURAL + ELEMENTWISE + COMPOSED + FACTORIZATIONS)
def test_every_nesting_on_the_cpu(code, name, device):
    check(code, name)


# The rules are the same on both devices, so one nesting is enough to try their kernels.
@pytest.mark.parametrize(
    ("code", "name"),
    [*((code, "vmap(grad)") for code in STRUCTURAL), *((code, "jvp(grad)") for code in ELEMENTWISE)],
)
def test_one_nesting_on_the_gpu(code, name, gpu):
    check(code, name)


def all_primitives(but=()):
    for module in pkgutil.walk_packages(_ops.__path__, "wgpu_tensor._ops."):
        importlib.import_module(module.name)
    found = (each for each in gc.get_objects() if issubclass(type(each), Primitive))
    return [
        each for each in found if type(each) is not Custom and each is not CHOOSE and each.name not in but
    ]


def with_kernels(but=()):
    return [each for each in all_primitives(but) if not isinstance(each, View) and each.composite is None]


def test_every_primitive_has_every_rule():
    for primitive in all_primitives(but=WITHOUT_RULES):
        assert primitive.vjp and primitive.jvp and primitive.batch, primitive


def test_every_primitive_runs_on_both_executors_and_in_chunks():
    for primitive in with_kernels(but=WITHOUT_OPERANDS | OPTIONAL):
        is_pointwise = isinstance(primitive, Pointwise)
        assert is_pointwise or primitive.name in KERNELS, primitive
        on_cpu = primitive.name in FUNCTIONS or (is_pointwise and primitive.numpy is not None)
        assert on_cpu or primitive.name == "attention_sweep", primitive  # the CPU keeps attention's scores
        assert primitive.in_chunks is not None, primitive


def test_every_row_of_an_executor_has_its_primitive():
    assert {*KERNELS, *FUNCTIONS} - {each.name for each in all_primitives()} == {"custom"}


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_the_table_reaches_every_primitive(device, monkeypatch):
    reached, apply = set(), BatchLevel.apply

    def watched(level, primitive, operands, attrs):
        reached.add(primitive.name)
        return apply(level, primitive, operands, attrs)

    monkeypatch.setattr(BatchLevel, "apply", watched)
    for code in STRUCTURAL + ELEMENTWISE + COMPOSED + FACTORIZATIONS:
        transformed(wgpu_tensor, code, "vmap(grad)")
    # Attention is a composite under a transform. Random numbers have no oracle in PyTorch. Only the
    # table's run on the GPU changes device.
    missed = {each.name for each in all_primitives(but=WITHOUT_RULES | QUANTIZED)} - reached
    assert missed == {"attention", "random_bits", "transfer"}
