"""Tensors on "meta" have shapes, strides and dtypes, and no values."""

import copy
import pickle

import pytest
from support.both_libraries import assert_matches_torch, work_of

import wgpu_tensor as torch


def test_ops_give_shapes_and_strides(gpu):
    def program(lib):
        x = lib.empty(1 << 20, 1 << 16, device="meta", requires_grad=True)
        results = [
            x.T,
            x @ x.T,
            x[1:, ::2].double(),
            x.softmax(1),
            x.argmax(0),
            lib.cat([x, x]) * lib.tensor(2.0),
        ]
        results += [
            lib.ones(2, 3).to("meta"),
            lib.randn_like(x),
            lib.tensor([1], device="meta"),
            x.sort().values,
        ]
        results += [copy.deepcopy(x), pickle.loads(pickle.dumps(x)), x.detach().normal_()]
        x.sum().backward()
        return [
            (tuple(each.shape), each.stride(), str(each.dtype), each.is_meta) for each in [*results, x.grad]
        ]

    assert_matches_torch(program)


def test_it_prints_as_in_pytorch():
    assert_matches_torch(
        lambda lib: [repr(lib.empty(2, 3, dtype=of, device="meta")) for of in (None, lib.int64)]
    )


def test_a_model_is_built_with_no_work(gpu):
    def build():
        with torch.device("meta"):
            assert torch.nn.Transformer()(torch.ones(3, 1, 512), torch.ones(2, 1, 512)).shape == (2, 1, 512)

    state = torch.get_rng_state()
    assert not any(work_of(build).values())
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    "read", [torch.Tensor.tolist, torch.Tensor.cpu, torch.Tensor.cuda, torch.nonzero, bool]
)
def test_values_cannot_be_had(read, gpu):
    with pytest.raises(NotImplementedError, match="no values"):
        read(torch.ones(1, device="meta"))


def test_a_model_that_was_never_loaded_does_not_seem_to_run(device):
    with pytest.raises(RuntimeError, match="same device"):
        torch.nn.Linear(2, 2, device="meta")(torch.ones(1, 2))
    with pytest.raises(NotImplementedError, match="no values"):
        torch.ones(2).copy_(torch.ones(2, device="meta"))
    assert torch.ones(2, device="meta").copy_(torch.ones(2)).is_meta
