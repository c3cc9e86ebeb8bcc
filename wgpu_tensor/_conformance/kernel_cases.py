"""Computations that between them reach every kernel file, and each side of each of its switches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .._executors.webgpu.kernels.variants import PRODUCT_VARIANTS, TILES
from .._graph.block_formats import FORMATS, WIDE_4, WIDE_8
from .case import ALL, COMPLEX, FLOATS, INEXACT, NUMBERS, ORDERED, REALS, Case

_VARIANTS = ("gpu", "swiftshader", "lavapipe")
_SUM_ULPS = 32
_SOLVER_ULPS = 256
_FACTORED = ("float32", "complex64")
_ATTEND = "F.scaled_dot_product_attention"


def _row(
    op: str, situation: str, dtypes: Sequence[str], code: str, ulps: float = _SUM_ULPS
) -> Iterator[Case]:
    return Case(op, situation, code, ulps, None).over(dtypes, _VARIANTS, quick_variants=2)


def _every_dtype(op: str, situation: str, code: str, ulps: float = 0) -> Iterator[Case]:
    """How an element is loaded and stored is the same in every kernel, so a few of them cover the dtypes."""
    return Case(op, situation, code, ulps, None).over(ALL, _VARIANTS, quick_dtypes=ALL)


def _movement() -> Iterator[Case]:
    yield from _every_dtype("view", "broadcast", "noise(5, 1, 7) * noise(7, 3).T + noise(7)", 4)
    yield from _every_dtype("write", "strided", "written(noise(6, 9), np.s_[1:, ::2], noise(5, 5))")
    yield from _every_dtype("scatter", "add", "noise(4, 3).scatter_add(0, indices(4, 6, 3), noise(6, 3))", 8)
    yield from _every_dtype("gather", "rows", "noise(9, 8)[indices(9, 2, 5)]")
    for op, situation, code in [
        ("view", "overlapping", "noise(40)[3:].unfold(0, 6, 2).flip(0).contiguous()"),
        ("view", "twelve-dims", "noise(*[2] * 12).permute(*range(11, -1, -1)).contiguous()"),
        ("view", "bits", "noise(5, 8).clone()[1:].view(torch.uint8)"),
        ("write", "overlapping", "(lambda x: written(x, np.s_[1:], x[:-1]))(noise(999).clone())"),
        ("concat", "odd", "torch.cat([noise(3, 8), noise(3, 0), noise(3, 5)], 1).clone()"),
        ("gather", "columns", "noise(7, 9).T.gather(1, indices(7, 9, 3))"),
        ("scatter", "replace", "noise(3, 5).scatter(1, shuffled(5)[:3].expand(3, 3), noise(3, 3))"),
    ]:
        yield from Case(op, situation, code).over(ALL, quick_dtypes=["uint8"])
    for situation, code in {
        "tiles": "noise(132, 128).T.contiguous()",
        "ragged-tiles": "noise(3, 70, 83) + noise(3, 83, 70).mT",
        "written-tiles": "written(noise(130, 135), np.s_[:, 2:], noise(133, 130).T)",
    }.items():
        quick = {"tiles": ["int64"], "ragged-tiles": ["uint8"]}.get(situation)
        yield from Case("view", situation, code).over(ALL, ["gpu"], quick_dtypes=quick)
    # Small whole numbers add up exactly in any order, so one lost or repeated update shows.
    crowded = "given([0] * 3).index_add(0, indices(3, 70_001), given(np.arange(70_001) % 7 - 3))"
    yield from Case("scatter", "crowded-add", crowded).over(INEXACT, quick_dtypes=COMPLEX)
    rivals = "(lambda at: noise(7).scatter(0, at, noise(7)[at]))(indices(6, 70_001))"
    yield from Case("scatter", "crowded-replace", rivals).over(("float16", "uint8"), quick_dtypes=["uint8"])


def _reductions() -> Iterator[Case]:
    yield from _every_dtype("sum", "long-columns", "noise(300, 7).sum(0)", _SUM_ULPS)
    yield from _row("sum", "short-rows", ALL, "noise(300, 3).sum(1)")
    yield from _row("sum", "long-rows", ALL, "noise(9, 512).sum(1)")
    yield from _row("sum", "short-columns", ALL, "noise(3, 1028).sum(0)")
    yield from _row("sum", "nan", FLOATS, "spiked(9, 77).sum(1)")
    yield from _row("sum", "empty", ALL, "noise(0, 5).sum(0), noise(0, 5).sum(1)")
    yield from _row("prod", "rows", ALL, "noise(6, 5).prod(1)")
    yield from _row("amax", "two-passes", ORDERED, "noise(70_001).amax()", 0)
    yield from _row("amax", "nan", FLOATS, "spiked(9, 301).amax(1)", 0)
    yield from _row("amin", "nan", ORDERED, "spiked(12, 40).T.contiguous().amin(0)", 0)
    truths = "(noise(9, 40) > -0.95)"
    yield from _row("amin", "all", ("float32",), f"{truths}.all(1), {truths}.all(0), {truths}.all()", 0)
    yield from _row("prod", "truths", ("float32",), f"{truths}.prod(1, dtype=torch.bool)", 0)
    infinite = "given([[-inf] * 9, [inf] * 9, [-inf] * 8 + [nan], [-nan] + [inf] * 8])"
    for op in ("amax", "amin"):
        code = f"{infinite}.{op}(1), {infinite}.T.clone(memory_format=torch.contiguous_format).{op}(0)"
        yield from _row(op, "only-infinities", FLOATS, code, 0)
    yield from _row("argmax", "nan", REALS, "spiked(9, 70).argmax(1)", 0)
    yield from _row("cumsum", "rows", ALL, "noise(2, 300).cumsum(1)")
    yield from _row("cumsum", "short-rows", ("float32", "int8"), "spiked(70, 13).cumsum(1)")
    yield from _row("cumsum", "tiles", ("int64", *INEXACT), "noise(2, 2051).cumsum(1), noise(9001).cumsum(0)")
    yield from _row("cumsum", "columns", ("int64", "float32"), "noise(5003, 3).cumsum(0)")
    yield from _row("sort", "nan", ORDERED, "spiked(5, 150).sort(dim=1, stable=True)", 0)
    yield from _row("sort", "ties", ("int64",), "indices(9, 3001).sort(descending=True, stable=True)", 0)
    yield from _row("topk", "nan", ORDERED, "spiked(9, 150).topk(5)", 0)
    yield from _row("topk", "ties", ("int64",), "(indices(900, 2, 3001) << 31).topk(50, largest=False)", 0)


def _rows() -> Iterator[Case]:
    yield from _row("softmax", "nan", FLOATS, "spiked(5, 257).softmax(1)")
    yield from _row("softmax", "logarithm", FLOATS, "between(-200, 200, 200, 8).log_softmax(1)")
    undefined = "given([[-inf] * 5, [0, 1, inf, 2, -inf], [9, -nan, 0, 1, 2], [-inf, 0, -inf, 1, -inf]])"
    yield from _row("softmax", "undefined", FLOATS, f"{undefined}.softmax(1), {undefined}.log_softmax(1)")
    for op, code in {
        "softmax": "spiked(4, 16_388).softmax(1), between(-99, 99, 1, 16_385).log_softmax(1)",
        "layer_norm": "F.layer_norm(noise(2, 16_385) + given(np.arange(16_385) / 4000), (16_385,))",
        "rms_norm": "F.rms_norm(noise(1, 16_388), (16_388,), noise(16_388), 1e-5)",
    }.items():
        yield from Case(op, "two-passes", code, _SUM_ULPS, None).over(FLOATS, ["gpu", "subgroups"])
    yield from _row("layer_norm", "wide", FLOATS, "F.layer_norm(noise(3, 96), (96,), noise(96), noise(96))")
    yield from _row("rms_norm", "odd", FLOATS, "F.rms_norm(noise(200, 7), (7,), noise(7), 1e-5)")
    yield from _row(
        "cross_entropy", "odd", FLOATS, "gradients(lambda x: F.cross_entropy(x, indices(9, 5)), noise(5, 9))"
    )


def _subgroups() -> Iterator[Case]:
    for op, code in {
        "sum": "spiked(5, 4099).sum(1)",
        "softmax": "spiked(5, 1028).softmax(1)",
        "layer_norm": "F.layer_norm(noise(3, 2051), (2051,))",
    }.items():
        yield from Case(op, "wide-rows", code, _SUM_ULPS, None).over(FLOATS, ["subgroups", "gpu"])


def _product_variants() -> Iterator[Case]:
    """Each layout and each kind of right side, through every tile that can be chosen."""
    convolution = "lambda x, w: F.conv2d(x, w, padding=(1, 2))"
    for op, situation, code in [
        ("matmul", "any-tile", "spiked(131, 37) @ noise(133, 37).T"),
        ("matmul", "any-tile-plain", "noise(132, 64) @ noise(64, 136)"),
        (
            "matmul",
            "any-tile-transposed",
            "noise(2, 35, 133).mT @ noise(35, 67), noise(32, 72).T @ noise(68, 32).T",
        ),
        ("quantized_matmul", "any-tile", "gradients(lambda x: packed_linear(x, 'Q4_K', 70), noise(19, 512))"),
        ("conv", "any-tile", f"gradients({convolution}, noise(2, 6, 9, 11), noise(20, 6, 3, 3))"),
    ]:
        is_quick, others = (op, situation) == ("matmul", "any-tile"), ["dx12", *PRODUCT_VARIANTS, "mobile"]
        case = Case(op, situation, code, _SUM_ULPS, None, is_quick=is_quick)
        yield from case.over(FLOATS[: 1 + is_quick], others, quick_variants=1 + len(TILES))


def _products() -> Iterator[Case]:
    for situation, code in {
        "one-row": "F.linear(noise(1, 64), noise(40, 64), noise(40))",
        "few-rows": "noise(3, 37) @ noise(21, 37).T",
        "few-rows-transposed": "noise(16, 3).T @ noise(10, 16).T",
        "small-transposed": "noise(8, 12).T @ noise(16, 8).T",
        "tiles": "(noise(72, 32) @ noise(32, 68)).relu()",
        "ragged-tiles": "spiked(67, 19).T.contiguous().T @ noise(65, 19).T",
        "many-small": "spiked(111, 3).view(37, 3, 3) @ noise(37, 3, 3), noise(70, 9) @ noise(6, 9).T",
        "gated": "(lambda x: F.silu(F.linear(x, noise(24, 64))) * F.linear(x, noise(24, 64)))(noise(1, 64))",
        "gated-into-a-slice": "(lambda x: written(noise(1, 16), np.s_[:, ::2], F.linear(x, noise(8, 64)) "
        "- F.linear(x, noise(8, 64))))(noise(1, 64))",
        "small-transposed-batch": "noise(40, 8, 4).mT @ noise(40, 8, 4), noise(9, 2, 4) @ noise(9, 4, 4).mT",
        "one-column": "noise(2, 21, 70) @ noise(2, 70, 1)",
        "split-depth": "noise(6, 1024) @ noise(1024, 8)",
        "empty": "noise(3, 0) @ noise(0, 4), noise(0, 3) @ noise(3, 4)",
    }.items():
        yield from _row("matmul", situation, FLOATS, code)
    subnormal = "(noise(48, 16) * 2**-14) @ (noise(16, 48) * 2**12)"
    yield Case("matmul", "subnormal", subnormal, _SUM_ULPS, None, dtype="float16", variant="f16")
    for situation, rows in (("int8-row", 1), ("int8-tiles", 37)):
        case = Case("matmul", situation, f"int8_product(codes({rows}, 70), codes(70, 41))")
        yield from case.over(["int8"], ["dot4", *_VARIANTS], quick_variants=2)
    yield from _row("matmul", "batched", NUMBERS, "noise(2, 9, 5) @ noise(2, 5, 7)")
    yield from _row("conv", "padded", FLOATS, "F.conv2d(noise(1, 2, 9, 9), noise(48, 2, 3, 3), padding=1)")
    volume = (
        "F.conv3d(spiked(30, 7).view(1, 2, 3, 5, 7), noise(6, 2, 2, 3, 2), None, (1, 2, 1), 2, (2, 1, 3))"
    )
    yield from Case("conv", "volume", volume, _SUM_ULPS, None, is_quick=False).over(FLOATS, _VARIANTS)
    yield from _row("conv", "1x1", FLOATS, "F.conv2d(noise(2, 8, 4, 5), noise(12, 8, 1, 1))")
    depthwise = "F.conv2d(spiked(63, 11).view(1, 7, 9, 11), noise(14, 1, 3, 3), None, 2, 2, 2, groups=7)"
    yield from Case("conv", "depthwise", depthwise, _SUM_ULPS, None).over(FLOATS)
    strided = "lambda x, w: F.conv2d(x, w, stride=2, padding=(0, 1))"
    yield from _row(
        "conv", "gradients", FLOATS, f"gradients({strided}, noise(2, 2, 6, 5), noise(3, 2, 3, 2))"
    )


def _quantized() -> Iterator[Case]:
    for name in (*FORMATS, WIDE_4.name, WIDE_8.name):
        yield from Case("dequantize", name, f"unpacked({name!r}, 7, 768)", 1, None).over(FLOATS[:1])
        for situation, rows in (("one-row", 1), ("tiles", 49)):
            code = f"gradients(lambda x: packed_linear(x, {name!r}, 49), noise({rows}, 768))"
            is_quick = (name, situation) == ("Q4_0", "one-row")
            case = Case("quantized_matmul", f"{name}-{situation}", code, _SUM_ULPS, None, is_quick=is_quick)
            yield from case.over(FLOATS[:2], _VARIANTS, quick_variants=2)
        gated = f"(lambda x: packed_linear(x, {name!r}, 20).relu() - packed_linear(x, {name!r}, 20))"
        for situation, code in {
            "few-rows": f"tuple(packed_linear(x, {name!r}, 9) for x in (noise(3, 2304), noise(2, 256)))",
            "gated": f"{gated}(noise(1, 512))",
        }.items():
            is_quick = (name, situation) == ("Q4_K", "few-rows")
            case = Case("quantized_matmul", f"{name}-{situation}", code, _SUM_ULPS, None, is_quick=is_quick)
            yield from case.over(FLOATS[:1], _VARIANTS)
    odd_runs = "packed_linear(noise(1, 96), 'Q8_0', 16)"  # the last block ends its buffer
    yield from _row("quantized_matmul", "odd-runs", FLOATS[:1], odd_runs)
    odd_bytes = "packed_linear(noise(1, 96), 'MXFP4', 16)"  # blocks at every skew, and likewise
    case = Case("quantized_matmul", "odd-bytes", odd_bytes, _SUM_ULPS, None, is_quick=False)
    yield from case.over(FLOATS[:1], _VARIANTS)
    for situation, (tokens, name) in {
        "one-token": (1, ""),
        "tiles": (41, ""),
        "Q4_K-one-token": (1, "Q4_K"),
        "MXFP4-few-rows": (11, "MXFP4"),
        "Q8_0-tiles": (41, "Q8_0"),
    }.items():
        code = (
            f"gradients(lambda x: routed(x, indices(5, {tokens}, 2), 5, 21, {name!r}), noise({tokens}, 256))"
        )
        case = Case("expert_matmul", situation, code, _SUM_ULPS, None, is_quick=situation == "one-token")
        yield from case.over(FLOATS[:1], _VARIANTS, quick_variants=2)
    for name in ("Q4_0", "Q2_K", "Q3_K", "Q4_K", "Q6_K", "IQ4_XS"):
        tiny = f"packed_linear(noise(1, 256), {name!r}, 9, subnormal=True)"
        case = Case(
            "quantized_matmul", f"{name}-subnormal-scales", tiny, _SUM_ULPS, None, is_quick=name == "Q6_K"
        )
        yield from case.over(FLOATS[:1], _VARIANTS)


def _attention() -> Iterator[Case]:
    for situation, (queries, keys, size, options) in {
        "causal-prefill": (20, 20, 8, "is_causal=True"),
        "masked-prefill": (9, 13, 6, "indices(9, 9, 13) * indices(3, 9, 1) > 0"),
        "causal-decode": (3, 3, 8, "is_causal=True"),
        "split-decode": (1, 600, 8, "noise(1, 600)"),
        "split-prefill": (9, 600, 8, ""),
    }.items():
        operands = ", ".join(f"noise(1, 2, {length}, {size})" for length in (queries, keys, keys))
        yield from _row("attention", situation, FLOATS, f"{_ATTEND}({operands}, {options})")
    for situation, (queries, keys, size, heads) in {
        "grouped-decode": (1, 70, 64, 3),
        "wide-decode": (3, 301, 256, 8),
        "odd-decode": (2, 37, 82, 7),
        "wide-prefill": (70, 131, 128, 2),
        "widest-prefill": (37, 70, 256, 1),
        "odd-prefill": (67, 99, 82, 1),
    }.items():
        operands = f"noise({2 * heads}, {queries}, {size}), *noise(2, 2, {keys}, {size})"
        visible = f"torch.arange({keys}, device=device) < {keys} // 2 + indices(9, {queries}, 1)"
        code = f"{_ATTEND}({operands}, {visible}, enable_gqa=True)"
        case = Case("attention", situation, code, _SUM_ULPS, None, is_quick=situation == "grouped-decode")
        yield from case.over(FLOATS[:2], ["gpu", "discrete", "dx12", "lavapipe"])
    for size in (82, 256):
        code = f"gradients(lambda *heads: {_ATTEND}(*heads, is_causal=True), *noise(3, 2, 70, {size}))"
        case = Case("attention", f"head-{size}-backward", code, 2 * _SUM_ULPS, None, is_quick=size == 82)
        yield from case.over(FLOATS[:1], ["dx12", "gpu", "discrete"])
    for situation, (size, options) in {
        "causal": (4, "is_causal=True"),
        "masked": (3, "noise(70, 70)"),
    }.items():
        operands = f"*(noise(1, 1, 70, {size}) for _ in range(3))"
        code = f"gradients(lambda *heads: {_ATTEND}(*heads, {options}), {operands})"
        yield from _row("attention", f"{situation}-backward", FLOATS, code, 2 * _SUM_ULPS)


def _factorizations() -> Iterator[Case]:
    for situation, shape in {"batch": "70, 4", "large": "70"}.items():
        for op, code in {
            "cholesky": f"linalg.cholesky_ex(definite({shape}))",
            "solve": f"linalg.solve_ex(definite({shape}).flip(-1), noise({shape}, 3))",
            "qr": f"torch.geqrf(definite({shape}))",
        }.items():
            case = Case(op, situation, code, _SOLVER_ULPS, None, is_quick=situation == "batch")
            yield from case.over(_FACTORED, _VARIANTS, _FACTORED, quick_variants=2)
    yield from Case("fft", "prime", "torch.fft.fft(noise(3, 97))", _SUM_ULPS, None).over(_FACTORED)


def cases() -> Iterator[Case]:
    for table in (
        _movement,
        _reductions,
        _rows,
        _subgroups,
        _products,
        _product_variants,
        _quantized,
        _attention,
        _factorizations,
    ):
        yield from table()
