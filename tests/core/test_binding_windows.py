"""With bindings of 4 KiB, a tensor of 1,025 floats is already too large for one."""

import pytest
from core.oracle import Case, cases, each_case, indices, of

import wgpu_tensor
from wgpu_tensor._runtime.backend import Range

CASES = [
    *cases(
        "x * y + 1",
        "x.exp() * x[0] + x[:, :1]",
        "x.clone(), x.half(), x > 0",
        "x[1:, 3:] * 2, x[::7, ::5] + 1",
        "x.t().contiguous()",
        "x.sum(), x.sum(1), x.sum(0)",
        "x.amax(), x.argmax(1)",
        "x.softmax(1), F.layer_norm(x, (50,))",
        "x @ y[:10].t()",
        "x[:2] @ y.t()",
        "x.t() @ y",
        "torch.cat([x, y]), torch.cat([x, y], 1)",
        x=(70, 50),
        y=(70, 50),
    ),
    *cases("x[i]", "F.embedding(i, x)", "x.index_add(0, i, x[:40])", x=(200, 16), i=indices(200, 40)),
    *cases(
        "x[60] = 1; x",
        "x[1:-1].mul_(y[0])",
        "x[:, 3] = y[:, 0]; x",
        "x.copy_(y)",
        x=(70, 50),
        y=(70, 50),
        writes=True,
    ),
    Case("x[torch.tensor([199, 0, 77])] = y; x", x=(200, 16), y=(3, 16), writes=True),
    Case("x + 1, x.sum(), x[1:].clone()", x=of("uint8", 10_001)),
    Case("x * 3, x.sum()", x=of("int64", 1500)),
    Case("torch.conv2d(x, w, padding=1)", x=(6, 2, 10, 10), w=(3, 2, 3, 3)),
    Case("torch.conv2d(x, w, stride=2)", x=(1, 4, 20, 20), w=(16, 4, 3, 3)),
    Case("F.scaled_dot_product_attention(x, x, x, is_causal=True)", x=(1, 5, 70, 4), strides=False),
    Case("x.cumsum(0), x.cumsum(1), x.flatten().cumsum(0)", x=of("int32", 70, 50)),
    Case("x.sort(1)", x=(70, 20)),
    Case("x * y", x=(100, 1), y=(1, 100)),
    Case("a @ b", a=(9, 20, 10), b=(9, 10, 20)),
    Case("a.float() @ w.float().t()", a=of("bfloat16", 1, 32), w=of("bfloat16", 300, 32), grad=False),
    Case("torch.arange(3000), torch.full((3000,), 2.5), torch.zeros(40, 40), torch.eye(40)"),
]


@pytest.fixture
def largest_binding(small_bindings, gpu, monkeypatch):
    """The driver itself would accept more, so this watches what is bound."""
    sizes = [0]
    create = gpu.gpu.backend.create_bind_group

    def watched(pipeline, ranges):
        sizes.extend(Range(*each).size for each in ranges[1:])
        return create(pipeline, ranges)

    monkeypatch.setattr(gpu.gpu.backend, "create_bind_group", watched)
    return lambda: max(sizes)


@each_case(CASES)
def test_large_tensors_run_in_windows(case, small_bindings, largest_binding):
    case.check()
    assert 0 < largest_binding() <= small_bindings


def test_a_random_stream_does_not_depend_on_the_windows(small_bindings):
    draws = [
        wgpu_tensor.rand(3000, device=device, generator=wgpu_tensor.Generator().manual_seed(1)).tolist()
        for device in ("webgpu", "cpu")
    ]
    assert draws[0] == draws[1]


def test_a_bad_index_is_still_caught(small_bindings):
    table = wgpu_tensor.ones(200, 16)
    with pytest.raises(IndexError):
        table[wgpu_tensor.arange(2) * 200].tolist()


def test_what_cannot_be_split_raises_at_the_call_and_names_the_limit(small_bindings):
    x = wgpu_tensor.ones(3000)
    with pytest.raises(RuntimeError, match="4,096 bytes"):
        x.sort()
