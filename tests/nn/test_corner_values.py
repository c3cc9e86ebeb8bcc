"""Values that PyTorch owes to how it computes them: padding in inference, old hooks, ties and NaN."""

import pytest
import torch
from support.oracle import NAN, assert_close, cases, each_case, exactly, like_torch, noise

import wgpu_tensor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

cpu_only = pytest.mark.parametrize("device", ["cpu"], indirect=True)


def seeded(lib, module):
    state = sorted(module.state_dict().items())
    module.load_state_dict(
        {
            name: noise(lib, *each.shape, seed=seed).abs().to(each.dtype) / 2
            for seed, (name, each) in enumerate(state)
        }
    )
    return module


@each_case(
    [
        *cases(
            "F.max_pool1d(x, 2, return_indices=True)",
            "F.max_pool2d(x[None], 3, 1, 1, return_indices=True)",
            "F.adaptive_max_pool2d(x[None], 1, return_indices=True)",
            x=exactly([[NAN, NAN, 1, 2], [NAN, 3, 3, 3]]),
        ),
        *cases(
            "F.embedding_bag(torch.tensor([1, 0, 2, 2, 0, 3]), x, torch.tensor([0, 3, 3]), mode='max')",
            "F.embedding_bag(torch.tensor([[3, 1, 0], [3, 3, 3]]), x, mode='max', padding_idx=3)",
            x=exactly([[1, 2, NAN], [1, 2, 0], [1, 5, NAN], [1, 5, 7]]),
        ),
        *cases(
            *(
                f"torch.autograd.grad(F.{name}.sum(), x, create_graph=True)"
                for name in ("elu(x, 2)", "celu(x, 2)", "selu(x)")
            ),
            x=exactly([-1, 0, 1]),
        ),
    ]
)
def test_ties_and_nan(case, device):
    case.check()


AT_ENDS, IN_MIDDLE = [[0, 0, 1, 1], [0, 0, 0, 1]], [[0, 1, 0, 1], [0, 0, 0, 1]]


def encoded(
    lib, padding=AT_ENDS, scale=None, train=False, grad=False, frozen=False, mask=None, stack=(), **layer
):
    options = {"nhead": 2, "dim_feedforward": 4, "dropout": 0.0, "batch_first": True, **layer}
    encoder = lib.nn.TransformerEncoder(lib.nn.TransformerEncoderLayer(4, **options), 1, **dict(stack))
    encoder = seeded(lib, encoder).train(train).requires_grad_(not frozen)
    x, padding = noise(lib, 2, 4, 4), lib.tensor(padding).bool()
    with lib.set_grad_enabled(grad):
        return encoder(
            x if options["batch_first"] else x.transpose(0, 1),
            mask and lib.zeros(4, 4).bool(),
            padding * scale if scale else padding,
        ).contiguous()


@cpu_only
@pytest.mark.parametrize(
    "options",
    [
        {"padding": IN_MIDDLE},
        {"padding": IN_MIDDLE, "stack": {"mask_check": False}},
        {"padding": [[1, 1, 1, 1], [0, 0, 0, 0]]},
        {"scale": -2.0},
        {"train": True},
        {"grad": True},
        {"grad": True, "frozen": True},
        {"mask": True},
        {"stack": {"enable_nested_tensor": False}},
        {"nhead": 1},
        {"norm_first": True},
        {"batch_first": False},
        {"activation": "gelu"},
        {"activation": abs},
    ],
    ids=str,
)
def test_an_encoder_zeroes_padding_only_where_pytorch_does(options, device):
    assert_close(encoded(wgpu_tensor, **options), encoded(torch, **options))


@like_torch
def test_an_encoder_zeroes_padding_in_inference(lib):
    result = encoded(lib)
    assert not result[0, 2:].any()
    return result


def backward_through(lib, code, hook):
    layer = seeded(lib, eval(code, vars(lib.nn).copy()))
    layer.register_backward_hook(hook)
    x = noise(lib, *(2, 2, 4, 4, 4)[: 5 if "3d" in code else 3 if "1d" in code else 4]).requires_grad_()
    result = layer(x * 1)
    result.backward(noise(lib, *result.shape, seed=1))
    return x.grad


ONE_OPERAND = """
    AvgPool2d(2) AvgPool3d(2) CELU() ELU() GELU() GLU() Hardshrink() Hardsigmoid() Hardswish() Hardtanh()
    LeakyReLU() LogSigmoid() LogSoftmax(1) MaxPool2d(2) MaxPool3d(2) Mish() ReLU() ReLU(True) ReLU6() SELU()
    SiLU() Sigmoid() Softmax(1) Softplus() Softshrink() Tanh() Threshold(0,1)
""".split()  # noqa: SIM905
INPUT_FIRST = [
    *(
        f"{name}{rank}d{args}"
        for name, args in (("BatchNorm", "(2)"), ("Conv", "(2, 3, 2)"))
        for rank in "123"
    ),
    *("GroupNorm(1, 2)", "LayerNorm(4)"),
]
COMPOSITES = ["Linear(4, 4)", "Sequential(Tanh(), ReLU())", "Conv2d(2, 2, 3, 1, 1, padding_mode='reflect')"]


@cpu_only
@pytest.mark.parametrize("code", [*ONE_OPERAND, *INPUT_FIRST, *COMPOSITES])
def test_an_old_backward_hook_gets_pytorchs_gradients(code, device):
    def outcome(lib):
        seen = []

        def hook(module, grad_input, grad_output):
            seen.append([grad_output, grad_input[0] if code in INPUT_FIRST else None])
            return tuple(each.clamp(min=0) for each in grad_input) if code in ONE_OPERAND else None

        return backward_through(lib, code, hook), seen

    assert_close(outcome(wgpu_tensor), outcome(torch))


@cpu_only
@pytest.mark.parametrize("code", ["Conv2d(2, 3, 2)", *COMPOSITES])
@pytest.mark.parametrize("use", [lambda grads: grads[1], list, len, lambda grads: (None,)])
def test_an_old_backward_hook_cannot_use_what_would_differ(code, use, device):
    with pytest.raises(RuntimeError, match="register_full_backward_hook"):
        backward_through(wgpu_tensor, code, lambda module, grad_input, grad_output: use(grad_input))


@cpu_only
@pytest.mark.parametrize(
    ("name", "options"),
    [("SGD", {}), ("SGD", {"momentum": 0.9, "nesterov": True}), ("Adagrad", {"lr_decay": 0.1})],
)
def test_dense_gradients_train_as_sparse_ones_do(name, options, device):
    def trained(lib):
        table = seeded(lib, lib.nn.Embedding(5, 3, sparse=True))
        optimizer = getattr(lib.optim, name)(table.parameters(), lr=0.1, **options)
        for rows in ([0, 1, 1], [2], [1, 3]):
            optimizer.zero_grad()
            table(lib.tensor(rows)).square().sum().backward()
            optimizer.step()
        return table.weight

    assert_close(trained(wgpu_tensor), trained(torch))
