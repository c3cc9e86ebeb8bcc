"""Functions with the arguments of PyTorch's kernels, and corners that OpInfo's samples do not reach."""

import pytest
from support.op_tables import placements
from support.oracle import cases, each_case, like_torch, noise, of

import wgpu_tensor

on_cpu = pytest.mark.parametrize("device", ["cpu"], indirect=True)

CASES = cases("F.conv2d(x, x, padding=1)", x=of("int64", 1, 1, 3, 3), layouts=["contiguous"])
VARIANTS = [
    *cases(
        "torch.convolution(x, w, None, [2], [1], [1], False, [0], 1)",
        "torch.convolution(x, w, None, [2], [0], [1], True, [1], 1)",
        x=(2, 3, 6),
        w=(3, 3, 2),
        layouts=["contiguous"],
    ),
    *cases(
        "F.conv1d(x, w, stride=2), F.conv_transpose1d(x, w, stride=2)",
        "x.logsumexp(1), x.logcumsumexp(2)",
        x=of("complex64", 2, 3, 6),
        w=of("complex64", 3, 3, 2),
        layouts=["contiguous"],
    ),
    *cases(
        "torch.embedding(x[0], torch.tensor([2, 0, 2]), 0), torch.dropout(x, 0.5, False)",
        "torch.group_norm(x, 3), torch.batch_norm(x, None, None, None, None, True, 0.1, 1e-5, False)",
        "F.max_pool1d_with_indices(x, 2, 1), F.upsample(x, 9), F.celu_(x * 1, 2.0), F.selu_(x * 1)",
        "x.index_fill(1, torch.tensor([2, 2, 0]), x[0, 0, 0] * 2)",
        "(x * 1).scatter_(2, torch.tensor([[[1, 1]]]), 3.0, reduce='multiply').detach()",
        "x.dim_order(), x.transpose(0, 2).dim_order(), x.detach().clone().apply_(lambda each: each * 2)",
        x=(2, 3, 6),
        layouts=["contiguous"],
    ),
]
ERRORS = cases(
    "x.gather(1, torch.tensor([[3]]))",
    "x.scatter(1, torch.tensor([[-1]]), 1.0)",
    "x[torch.tensor([2])]",
    "x.scatter(1, torch.tensor([[0]]), 1.0, reduce='mean')",
    "x.index_fill(0, torch.tensor([0]), x[0])",
    "x.nonzero_static(size=-1)",
    "torch.histogramdd(x, [2, 2])",
    "F.max_pool1d(x[:0], 1)",
    "F.multilabel_margin_loss(x[0, :0], x[0, :0].long())",
    "F.linear_cross_entropy(x, x.T, torch.tensor([0, 1]))",
    x=(2, 3),
)


@pytest.mark.filterwarnings("ignore::UserWarning")  # PyTorch deprecates some of these
@placements(CASES, VARIANTS)
def test_matches_torch(case, device, layout):
    case.check(layout)


@each_case(ERRORS)
def test_raises_as_torch_does(case, device):
    case.check_error()


def test_a_bad_gather_index_is_still_an_index_error(device):
    with pytest.raises(IndexError):
        wgpu_tensor.ones(2).gather(0, wgpu_tensor.tensor([2]))


@on_cpu
@like_torch
def test_a_sparse_embedding_trains_as_a_dense_one(lib):
    table = lib.nn.Embedding.from_pretrained(noise(lib, 4, 3), freeze=False, sparse=True)
    table(lib.tensor([1, 3, 1])).square().sum().backward()
    lib.optim.SGD(table.parameters(), lr=0.1).step()
    return table.weight


@on_cpu
@like_torch
def test_wrappers_keep_or_cut_the_history(lib):
    class Marked(lib.Tensor):
        pass

    x = noise(lib, 3, requires_grad=True)
    marked, leaf = (x * 2).as_subclass(Marked), lib.autograd.Variable(x * 3, requires_grad=True)
    assert type(marked) is Marked
    assert isinstance(x, lib.autograd.Variable)
    (marked * leaf).sum().backward()
    return x.grad, leaf.grad


@on_cpu
@like_torch
def test_helpers_that_scripts_import(lib):
    state = {"module.weight": 1, "bias": 2}
    lib.nn.modules.utils.consume_prefix_in_state_dict_if_present(state, "module.")
    x, layer = noise(lib, 1, 3, 4), lib.nn.Identity()
    assert layer.compile(backend="eager") is None
    with lib.nn.attention.sdpa_kernel(lib.nn.attention.SDPBackend.MATH):
        return state, lib.nn.functional.scaled_dot_product_attention(x, x, x)


def test_fork_rng_leaves_the_stream_where_it_was(device):
    wgpu_tensor.random.manual_seed(3)
    with wgpu_tensor.random.fork_rng():
        inside = wgpu_tensor.rand(4).tolist()
    assert wgpu_tensor.rand(4).tolist() == inside != wgpu_tensor.rand(4).tolist()
