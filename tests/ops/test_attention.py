from dataclasses import replace

from support.oracle import Case, each_case, each_placement, like_torch, noise, of

import wgpu_tensor
from wgpu_tensor._conformance.variants import reconfigured
from wgpu_tensor._ops.nn import attention as ops
from wgpu_tensor.nn import functional as F


def attention(options, queries, keys, size=8, *, heads=(2, 2), value_size=None, dtype="float32", **more):
    return Case(
        f"F.scaled_dot_product_attention(q, k, v, {options})",
        q=of(dtype, 2, heads[0], queries, size),
        k=of(dtype, 2, heads[1], keys, size),
        v=of(dtype, 2, heads[1], keys, value_size or size),
        **more,
    )


CASES = [
    attention("", 9, 11),
    attention("is_causal=True", 9, 11),
    attention("scale=0.2", 1, 11),
    attention("attn_mask=m", 3, 5, m=of("bool", 2, 1, 3, 5)),
    attention("attn_mask=m", 9, 5, m=(9, 5)),
    attention("enable_gqa=True", 3, 5, heads=(4, 2)),
    attention("", 3, 5, heads=(2, 1), value_size=3),
    attention("", 0, 5),
    Case("F.scaled_dot_product_attention(x, x, x)", x=(5, 4)),
]

KERNELS = [
    *(
        case
        for queries, keys in [(70, 45), (1, 70), (3, 700)]
        for case in [
            attention("", queries, keys, 16, grad=False),
            attention("is_causal=True", queries, keys, 16, grad=False),
            attention("attn_mask=m", queries, keys, 16, m=of("bool", queries, keys), grad=False),
            attention("attn_mask=m", queries, keys, 16, m=(2, 1, 1, keys), grad=False),
            attention("enable_gqa=True", queries, keys, 6, heads=(6, 2), value_size=5, grad=False),
            attention("", queries, keys, 16, dtype="bfloat16", grad=False),
            # Rows with no key give zeros; others have none until late.
            attention(
                f"attn_mask=torch.arange({keys}) > {keys} - 1 - 2 * torch.arange({queries})[:, None]",
                queries,
                keys,
                16,
                grad=False,
            ),
        ]
    ),
    attention("is_causal=True", 33, 33, 128, grad=False),
    attention("", 1, 20_000, 4, heads=(1, 1), grad=False),
    attention("", 9, 17_000, 4, heads=(1, 1), grad=False),
    attention("", 9, 70_000, 4, heads=(1, 1), grad=False),
    attention("is_causal=True, enable_gqa=True", 7, 9, 20, heads=(6, 2), value_size=44, grad=False),
    attention("", 20, 20, dtype="float16", grad=False),
    Case(
        "q, k, v = x.view(1, 40, 3, 2, 8).permute(2, 0, 3, 1, 4);"
        "F.scaled_dot_product_attention(q, k[:, :, :31], v[:, :, :31]).transpose(1, 2).flatten(2) + 1",
        x=(40, 48),
        grad=False,
    ),
    Case(
        "F.scaled_dot_product_attention(q * 1024, q, v)",  # scores far past the range of exp
        q=(1, 1, 12, 16),
        v=(1, 1, 12, 16),
        grad=False,
    ),
]

# With this many keys the backward pass streams too, instead of keeping the scores.
BACKWARD = [
    attention("", 70, 67),
    attention("is_causal=True", 70, 67),
    attention("is_causal=True, scale=0.1", 5, 90),
    attention("attn_mask=m", 20, 67, m=of("bool", 2, 1, 20, 67)),
    attention("attn_mask=m", 20, 67, m=(20, 67)),
    attention("attn_mask=torch.arange(67) > 66 - 2 * torch.arange(20)[:, None]", 20, 67),
    attention("enable_gqa=True", 9, 67, 6, heads=(6, 2), value_size=5),
    attention("", 9, 67, dtype="bfloat16"),
]

ERRORS = [
    attention("", 3, 5, heads=(4, 2)),
    attention("enable_gqa=True", 3, 5, heads=(3, 2)),
    attention("attn_mask=m", 3, 5, m=(3, 4)),
    attention("attn_mask=m", 3, 5, m=of("int32", 3, 5)),
    Case("F.scaled_dot_product_attention(x, x[:, :3], x)", x=(5, 4)),
    Case("F.scaled_dot_product_attention(x, x, x[:3])", x=(5, 4)),
    Case("F.scaled_dot_product_attention(x, x.half(), x)", x=(5, 4)),
]


@each_placement(CASES)
def test_matches_torch(case, device, layout):
    case.check(layout)


@each_case(ERRORS)
def test_raises_as_torch_does(case, device):
    case.check_error()


@each_case(KERNELS)
def test_every_kernel(case, kernel_variants):
    case.check()


@each_case(BACKWARD)
def test_streaming_backward(case, kernel_variants):
    case.check("offset")


@like_torch
def test_second_derivatives_of_the_streaming_kernel(torch):
    q, k = (noise(torch, length, 4, seed=length, requires_grad=True) for length in (3, 70))
    out = torch.nn.functional.scaled_dot_product_attention(q, k, k)
    (slope,) = torch.autograd.grad(out.square().sum(), q, create_graph=True)
    return torch.autograd.grad(slope.square().sum(), (q, k))


@each_case(BACKWARD[1:5])
def test_a_long_backward_pass_goes_in_stretches(case, kernel_variants, monkeypatch):
    monkeypatch.setattr(ops, "_LONGEST_SWEEP", 32)
    case.check()


@each_case([attention("is_causal=True", queries, 600, heads=(2, 1), grad=False) for queries in (5, 70)])
def test_pieces_take_turns_in_a_small_scratch_space(case, kernel_variants, gpu):
    with reconfigured(gpu, replace(gpu.tuning, scratch_bytes=256, busy_threads=1 << 16)):
        case.check()


def test_decoding_ignores_whatever_the_hidden_slots_hold(kernel_variants):
    query, cache = noise(wgpu_tensor, 6, 1, 8), noise(wgpu_tensor, 2, 300, 8, seed=1)
    expected = F.scaled_dot_product_attention(query, cache[:, :101], cache[:, :101], enable_gqa=True)
    cache[:, 101:] = float("nan")
    found = F.scaled_dot_product_attention(
        query, cache, cache, wgpu_tensor.arange(300) < 101, enable_gqa=True
    )
    wgpu_tensor.testing.assert_close(found, expected)


def test_a_long_prefill_is_cut_to_the_watchdogs_budget(kernel_variants, gpu):
    query, cache = noise(wgpu_tensor, 256, 4), noise(wgpu_tensor, 20_000, 4, seed=1)
    expected = F.scaled_dot_product_attention(query.cpu(), cache.cpu(), cache.cpu())
    with (
        reconfigured(gpu, replace(gpu.tuning, dispatch_work=1 << 23)),
        wgpu_tensor.profiler.profile() as profile,
    ):
        found = F.scaled_dot_product_attention(query, cache, cache).cpu()
    wgpu_tensor.testing.assert_close(found, expected)
    kernels = [each.kernel for each in profile.events()]
    assert "attention_decode" not in kernels and len(kernels) >= 256 * 20_000 * 8 >> 23
