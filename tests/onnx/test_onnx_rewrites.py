"""Patterns that exporters spell out reach the fused kernels, and near misses keep their meaning."""

import numpy as np
import pytest
from support.onnx_models import from_text, like_onnxruntime
from support.oracle import Counted

RNG = np.random.default_rng(0)
LOWEST = np.finfo(np.float32).min
SEEN = np.arange(6) < np.array([6, 4, 0]).reshape(3, 1, 1, 1)  # the last text is all padding
CONSTANTS = {
    name: np.float32(value)
    for name, value in {
        "zero": 0, "half": 0.5, "one": 1, "two": 2, "three": 3, "tiny": 1e-3, "lowest": LOWEST,
        "root2": 2**0.5, "bend": 0.044715, "slope": (2 / np.pi) ** 0.5,
    }.items()
}  # fmt: skip
FEED = {
    **{name: RNG.normal(size=(3, 2, 6, 8)).astype(np.float32) for name in ("x", "k", "v")},
    "bias": np.where(SEEN, 0, LOWEST).astype(np.float32),
    "minus_infinity": np.where(SEEN, 0, -np.inf).astype(np.float32),
    "seen": SEEN,
    "unseen": ~SEEN,
    "w": RNG.normal(size=(8, 8)).astype(np.float32),
    "b": RNG.normal(size=8).astype(np.float32),
}
KEYS = "t = Transpose<perm=[0,1,3,2]>(k) "
SCORES = KEYS + "p = MatMul(x, t) s = Div(p, two) "
MIX = " a = Softmax<axis=-1>(m) y = MatMul(a, v)"
LINEAR = "p = MatMul(x, w) h = Add(p, b) "
MEAN = "ReduceMean<axes=[-1]>"

FUSED = {
    "added mask": SCORES + "m = Add(s, bias)" + MIX,
    "filled mask": SCORES + "m = Where(unseen, lowest, s)" + MIX,
    "kept mask, and casts": SCORES + """m = Where(seen, s, lowest) a = Softmax<axis=3>(m)
        c = Cast<to=1>(a) y = MatMul(c, v)""",
    "scale from a shape": KEYS + """p = MatMul(x, t) n = Size(b) f = Cast<to=1>(n) r = Sqrt(f)
        s = Div(p, r) m = Add(bias, s)""" + MIX,
    "scaled operands": KEYS + """q = Mul(x, half) u = Mul(half, t) s = MatMul(q, u) m = Add(s, minus_infinity)
        a = Softmax<axis=-1>(m) n = IsNaN(a) z = Where(n, zero, a) y = MatMul(z, v)""",
    "gelu": LINEAR + "d = Div(h, root2) e = Erf(d) f = Add(e, one) g = Mul(h, f) y = Mul(g, half)",
    "tanh gelu": LINEAR + """c = Pow(h, three) d = Mul(c, bend) e = Add(h, d) f = Mul(e, slope) t = Tanh(f)
        g = Add(t, one) i = Mul(h, half) y = Mul(i, g)""",
    "layer norm": f"""m = {MEAN}(x) d = Sub(x, m) s = Pow(d, two) q = {MEAN}(s) e = Add(q, tiny) r = Sqrt(e)
        n = Div(d, r) g = Mul(n, b) y = Add(g, b)""",
    "rms norm": f"""s = Mul(x, x) q = {MEAN}(s) e = Add(q, tiny) r = Sqrt(e) i = Div(one, r)
        n = Mul(x, i) y = Mul(b, n)""",
}  # fmt: skip
NEAR_MISSES = {
    "softmax over queries": SCORES + "a = Softmax<axis=2>(s) y = MatMul(a, v)",
    "a mild fill": SCORES + "m = Where(unseen, half, s)" + MIX,
    "a mask as a factor": KEYS + "p = MatMul(x, t) c = Cast<to=1>(seen) m = Mul(p, c)" + MIX,
    "weights cast to bool": SCORES + """a = Softmax<axis=-1>(s) c = Cast<to=9>(a) d = Cast<to=1>(c)
        y = MatMul(d, v)""",
    "another slope": "d = Div(x, two) e = Erf(d) f = Add(e, one) g = Mul(x, f) y = Mul(g, half)",
    "means over other axes": f"""m = ReduceMean<axes=[1]>(x) d = Sub(x, m) s = Pow(d, two) q = {MEAN}(s)
        e = Add(q, tiny) r = Sqrt(e) y = Div(d, r)""",
    "a norm over channels": """m = ReduceMean<axes=[1]>(x) d = Sub(x, m) s = Pow(d, two)
        q = ReduceMean<axes=[1]>(s) e = Add(q, tiny) r = Sqrt(e) y = Div(d, r)""",
}  # fmt: skip


def model_of(nodes, opset=14):
    inputs = ", ".join(
        f"{'bool' if each.dtype == bool else 'float'}{list(each.shape)} {name}" for name, each in FEED.items()
    )
    return from_text(f"g ({inputs}) => (y) {{ {nodes} }}", opset, **CONSTANTS)


@pytest.mark.parametrize("name", FUSED)
def test_a_pattern_takes_one_kernel(name, gpu):
    session = like_onnxruntime(model_of(FUSED[name]), FEED)
    with Counted() as counted:
        session.run(None, FEED)
    assert counted.dispatches == 1 + (name in ("filled mask", "kept mask, and casts"))  # one makes the mask


@pytest.mark.parametrize("opset", [11, 14])
@pytest.mark.parametrize("name", [*FUSED, *NEAR_MISSES])
def test_results_are_those_of_the_nodes(name, opset):
    like_onnxruntime(model_of((FUSED | NEAR_MISSES)[name], opset), FEED, device="cpu")
