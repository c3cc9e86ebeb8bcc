"""What drivers and shader compilers are known to get wrong, beyond single operations on hard values."""

from __future__ import annotations

from collections.abc import Iterator

from .case import COMPLEX, FLOATS, INTEGERS, Case
from .variants import CHUNKED

_BOTH_KINDS = ("gpu", "swiftshader")


def _fast_math() -> Iterator[Case]:
    """A compiler may assume that nothing is NaN or infinite, and reorder what it then takes for algebra."""
    for op, situation, code in [
        ("ne", "itself", "(lambda x: x != x)(hard())"),
        ("sub", "itself", "(lambda x: x - x)(hard())"),
        ("mul", "by-zero", "hard() * 0.0"),
        ("mul", "by-mask", "(lambda x, y: (y > 0) * x)(*pairs())"),
        ("clamp", "nan", "hard().clamp(0, 1)"),
        ("relu", "nan", "hard().relu()"),
        ("isnan", "fused", "(lambda x, y: (x * y).isnan())(*pairs())"),
        ("floor_divide", "itself", "(lambda x: x // x)(between(1, 999))"),
        ("where", "infinite-scalar", "torch.where(noise(99) > 0, -inf, nan)"),
        ("copy", "fused-float16", "hard().half().float()"),
        ("copy", "fused-bfloat16", "hard().bfloat16().float()"),
    ]:
        yield from Case(op, situation, code).over(FLOATS)
    cancels = Case("add", "own-negation", "(lambda x: x + -x)(hard())")
    yield from cancels.over((*FLOATS, *COMPLEX), quick_dtypes=COMPLEX)
    yield Case("sin", "rotary", "between(1e3, 1e6).sin()", 16)
    yield Case("cos", "near-zeros", "given(np.arange(1, 999) * np.pi / 2).cos()", 16)
    yield Case("pow", "negative-base", "between(-9, -1) ** indices(7, 1001)", 16)
    yield Case("layer_norm", "large-mean", "F.layer_norm(between(1000, 1002, 3, 96), (96,))", 4096, None)
    masked = "noise(9, 33).masked_fill(indices(2, 9, 33) > 0, -inf).softmax(1)"
    yield from Case("softmax", "masked", masked, 32).over(FLOATS, _BOTH_KINDS)
    # Every key is masked for the first query.
    for situation, queries in (("decode", 3), ("prefill", 9)):
        hidden = f"(indices(2, {queries}, 1) + torch.arange(40, device=device) % 3 == 1)"
        hidden += ".index_fill(0, indices(1, 1), True)"
        for kind, mask in (
            ("bool", f"~{hidden}"),
            ("infinite", f"noise({queries}, 40).masked_fill({hidden}, -inf)"),
        ):
            code = (
                f"F.scaled_dot_product_attention(noise({queries}, 4), 9 * noise(40, 4), noise(40, 4), {mask})"
            )
            yield from Case("attention", f"{kind}-mask-{situation}", code, 32, None).over(FLOATS, _BOTH_KINDS)
    for op, code in {
        "copy": "hard().half()",
        "mul": "(lambda x, y: (x.half() * y.half() + 1) * 3)(*pairs())",
    }.items():
        yield Case(op, "native-float16", code, variant="f16")


def _integers() -> Iterator[Case]:
    narrow = INTEGERS[2:]
    yield from Case("mul", "fused-wrap", "noise(99) * noise(99) // 3").over(narrow, quick_dtypes=narrow)
    yield from Case("remainder", "negative-scalar", "hard() % -7").over(INTEGERS[:4], quick_dtypes=["int32"])
    yield Case("add", "large-scalar", "hard() + (2**40 + 2**32 - 1)", dtype="int64")
    yield Case(
        "floor_divide", "by-zero", "noise(9) // (indices(1, 9) * 1)", raises="RuntimeError", dtype="int64"
    )


def _long_loops() -> Iterator[Case]:
    """Some drivers end a thread's loops after 65,535 iterations, and a plain running sum loses low bits."""
    for op, situation, code in [
        ("sum", "million", "between(0, 1, 1_200_001).sum()"),
        ("sum", "tall", "between(0, 1, 300_001, 2).sum(0)"),
        ("cumsum", "long", "between(0, 1, 300_001).cumsum(0)"),
        ("softmax", "long", "noise(1, 300_001).softmax(1)"),
        ("layer_norm", "long", "F.layer_norm(noise(1, 300_001), (300_001,))"),
        ("matmul", "deep", "between(0, 1, 2, 300_001) @ between(0, 1, 300_001, 2)"),
        ("attention", "long", "F.scaled_dot_product_attention(noise(1, 4), *between(0, 1, 2, 70_001, 4))"),
    ]:
        yield from Case(op, situation, code, 128, None).over(FLOATS[:1], _BOTH_KINDS, quick_variants=2)
    prefill = "F.scaled_dot_product_attention(noise(9, 4), *between(0, 1, 2, 70_001, 4))"
    yield from Case("attention", "long-prefill", prefill, 128, None).over(FLOATS[:1], _BOTH_KINDS)
    backward = "gradients(F.scaled_dot_product_attention, noise(3, 4), *noise(2, 70_001, 4))"
    yield from Case("attention", "long-backward", backward, 128, None, is_quick=False).over(
        FLOATS[:1], _BOTH_KINDS
    )
    contended = "noise(2).scatter_add(0, indices(2, 70_001), noise(70_001))"
    yield from Case("scatter", "contended", contended).over(INTEGERS, quick_dtypes=["int8"])


def _large_grids() -> Iterator[Case]:
    for op, code in [
        ("add", "noise(300_001) + 1"),
        ("sum", "noise(70_001, 3).sum(1)"),
        ("softmax", "noise(70_001, 3).softmax(1)"),
        ("matmul", "noise(70_001, 1, 2) @ noise(70_001, 2, 17)"),
    ]:
        yield Case(op, "large-grid", code, 32, None, variant="narrow")
    yield Case(
        "add", "huge-grid", "noise(8209, 1) + noise(8191)", dtype="uint8", variant="gpu", is_quick=False
    )


def _memory() -> Iterator[Case]:
    """Memory starts uninitialized, a stray access may land anywhere, and uploads may overtake kernels."""
    for op, step in [
        ("sum", "{}(9, 301).sum(1)"),
        ("softmax", "{}(5, 257).softmax(1)"),
        ("matmul", "{}(67, 19) @ noise(19, 65)"),
    ]:
        code = f"after({step.format('spiked')}, lambda: {step.format('noise')})"
        yield Case(op, "dirty-memory", code, 32, None, variant="gpu")
    yield Case(
        "view", "last-quad", "noise(16)[3:] + 1, noise(8, 8)[:, 7][1:] + 1, noise(3, 8)[:, 5:].T.flatten()"
    )
    yield Case("gather", "out-of-range", "noise(5)[indices(5, 9) + 5]", raises="IndexError")
    yield Case("gather", "before-a-step", "descended(noise(9) * 1, noise(5)[indices(5, 9) * 1])")
    yield Case(
        "scatter", "out-of-range", "written(noise(5), indices(5, 9) + 2**32, 1.0)", raises="IndexError"
    )
    yield Case(
        "write", "in-place", "repeated(lambda x: x.add_(x.flip(0)), noise(99).clone(), 3)", dtype="int8"
    )
    many = "repeated(lambda x: x.flip(0).cumsum(0).int() * 3 + noise(1), noise(9), 99)"
    yield Case("replay", "one-batch", many, dtype="int32")
    yield Case(
        "replay", "compiled", "repeated(torch.compile(lambda x: x * 3 + 1), noise(99), 9)", dtype="int32"
    )


def _shared_dispatches() -> Iterator[Case]:
    """Under `compile`, small kernels that do not depend on each other run side by side."""
    step = "torch.compile(lambda x, w, b: (F.linear(x, w), F.linear(x, w[:5]), x.exp(), b.sin()))"
    code = f"{step}(noise(1, 64), noise(70, 64), noise(999))"
    yield from Case("replay", "side-by-side", code, 32, None).over(FLOATS[:1], _BOTH_KINDS, quick_variants=2)
    # And every workgroup of a short kernel first runs the tiny ones whose results it reads.
    norm = "torch.compile(lambda x, s, w: F.linear(F.rms_norm(x, (256,), s), w))"
    write = "(lambda k: F.scaled_dot_product_attention(q * 2, k, k))(k.scatter_(2, at, new * 3))"
    token = "noise(1, 4, 1, 32), noise(1, 4, 40, 32).clone(), indices(40, 1).expand(1, 4, 1, 32)"
    for situation, code in [
        ("norm-as-prologue", f"{norm}(noise(1, 256), noise(256), noise(70, 256))"),
        ("write-as-prologue", f"torch.compile(lambda q, k, at, new: {write})({token}, noise(1, 4, 1, 32))"),
    ]:
        yield from Case("replay", situation, code, 32, None).over(
            FLOATS[:1], ("discrete", "dx12"), quick_variants=1
        )


def _chunks() -> Iterator[Case]:
    for op, code in [
        ("add", "noise(3001) + noise(3001)"),
        ("sum", "noise(70, 50).sum(0)"),
        ("matmul", "noise(3, 50) @ noise(70, 50).T"),
        ("gather", "noise(70, 50)[indices(70, 9)]"),
        ("scatter", "noise(70, 50).index_add(0, shuffled(70)[:9], noise(9, 50))"),
    ]:
        yield from Case(op, "larger-than-a-binding", code, 32, None).over(FLOATS[:2], [CHUNKED])
    yield Case(
        "sum",
        "160-megabytes",
        "(noise(5000, 1) + noise(4001)).cumsum(0).sum(1)",
        dtype="int64",
        is_quick=False,
    )


def cases() -> Iterator[Case]:
    for table in (_fast_math, _integers, _long_loops, _large_grids, _memory, _shared_dispatches, _chunks):
        yield from table()
