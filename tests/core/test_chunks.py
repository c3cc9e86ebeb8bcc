"""With bindings of 4 KiB, a tensor of 1,025 floats is already too large for one."""

import io

import pytest
import torch
from support.oracle import Case, assert_close, cases, each_case, indices, noise, of

import wgpu_tensor
from wgpu_tensor._conformance.variants import reconfigured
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
    # One plane of an image, or one row of its gradient, is itself too large.
    Case("torch.conv2d(x.round(), w, padding=1)", x=(1, 1, 40, 40), w=(2, 1, 3, 3)),
    *cases(
        "x.var(), x.mean(0), x.norm(dim=1)",
        "x.max(1), x.argmax()",
        "x.log_softmax(0), F.cross_entropy(x, i)",
        "F.layer_norm(x, (1100,))",
        "x.index_select(1, i), x.gather(1, i[:, None])",
        "torch.stack((x * 2).unbind(), 1)",
        x=(3, 1100),
        i=indices(1100, 3),
    ),
    *cases("x.topk(5)", "x.flip(0).cumsum(0) / 50", x=(2500,)),
    Case("x.topk(3, 0, largest=False).values", x=of("int32", 1100, 2)),
    Case("x.mean(), x.mean(0), x.cumsum(1)", x=of("bfloat16", 3, 1500), grad=False),
    Case("y = x * 1001; y.view(torch.uint8), y[1:].view(torch.int16)", x=of("int32", 1500)),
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
def test_large_tensors_run_in_chunks(case, small_bindings, largest_binding):
    case.check()
    assert 0 < largest_binding() <= small_bindings


@each_case(
    [
        Case("x.sum(), x.sum(0), x.t().sum(0)", x=of("bool", 70, 90)),
        Case("x.mean()", x=of("float16", 4000)),
        Case("x[x > 1]", x=(1500,)),
        Case("F.embedding(i, x)", x=of("float16", 100, 30), i=indices(100, 60), grad=False),
    ]
)
def test_a_wider_intermediate_need_not_fit_a_buffer(case, small_bindings, gpu):
    with reconfigured(gpu, buffer_bytes=2 * small_bindings):
        case.check()


@pytest.mark.filterwarnings("error")
def test_a_compiled_step_trains_a_tied_embedding(small_bindings):
    def train(lib, wrap):
        table = noise(lib, 100, 16, requires_grad=True)
        optimizer = lib.optim.AdamW([table], lr=0.01, eps=1e-4)

        def step(tokens):
            optimizer.zero_grad()
            loss = lib.nn.functional.cross_entropy(table[tokens] @ table.t() / 4, tokens.flip(0))
            loss.backward()
            norm = lib.nn.utils.clip_grad_norm_([table], 0.5)
            optimizer.step()
            return loss.detach(), norm

        step = wrap(step)
        return [step(lib.tensor([turn, 50, 99 - turn, 50])) for turn in range(5)], table

    assert_close(train(wgpu_tensor, wgpu_tensor.compile), train(torch, lambda step: step))


def test_a_transposed_tensor_is_saved_and_loaded(small_bindings):
    file = io.BytesIO()
    wgpu_tensor.save((noise(wgpu_tensor, 70, 50) * 2).t(), file)
    file.seek(0)
    assert_close(wgpu_tensor.load(file) + 1, noise(torch, 70, 50).t() * 2 + 1)


def test_a_random_stream_does_not_depend_on_the_chunks(small_bindings):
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
