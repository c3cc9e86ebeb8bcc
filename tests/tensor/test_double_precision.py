"""float64 stays float64, on the CPU, and is narrowed only on request or where PyTorch would refuse a mix."""

import copy
import pickle
import warnings

import numpy as np
import pytest
from support.both_libraries import assert_matches_torch, assert_same, noise

import wgpu_tensor as torch
from wgpu_tensor._executors import registry

pytestmark = pytest.mark.filterwarnings("ignore:WebGPU has no")
TIMES = np.array([1700000001.0, 1700000002.0])


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.tensor(TIMES),
        lambda: torch.tensor(list(TIMES)),
        lambda: torch.as_tensor(TIMES, device="cuda"),
        lambda: torch.from_numpy(TIMES).cuda(),
        lambda: torch.tensor(TIMES.tolist(), dtype=torch.float64),
        lambda: torch.DoubleTensor(TIMES.tolist()),
        lambda: torch.tensor([1700000001, 1700000002]).double(),
        lambda: torch.zeros(2) + torch.tensor(TIMES),
        lambda: torch.cat([torch.zeros(0), torch.tensor(TIMES)]),
        lambda: torch.where(torch.ones(2) > 0, torch.tensor(TIMES), 0),
        lambda: torch.tensor(TIMES)[torch.arange(2)],
        lambda: torch.zeros(2).new_tensor(TIMES, dtype=torch.float64),
        lambda: torch.arange(1700000001, 1700000003, dtype=torch.float64),
        lambda: torch.utils.data.default_collate(TIMES.tolist()),
        lambda: pickle.loads(pickle.dumps(copy.deepcopy(torch.tensor(TIMES)))),
    ],
)
def test_seconds_survive(make, gpu):
    times = make()
    assert (times.dtype, times.device.type, (times[1] - times[0]).item()) == (torch.float64, "cpu", 1)


def test_one_warning_and_only_if_a_gpu_was_meant(gpu, monkeypatch):
    monkeypatch.setattr(registry, "_has_warned_of_stand_in", False)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        (torch.tensor(TIMES) * 2).float()
        assert not caught
        torch.ones(2).double()
        torch.tensor(TIMES).cuda()
    assert [(each.filename, "float64" in str(each.message)) for each in caught] == [(__file__, True)]


def test_narrowing_returns_to_the_gpu_that_was_meant(gpu):
    assert torch.tensor(TIMES).float().is_cuda
    assert (torch.from_numpy(TIMES).to("cuda") / 2).float().is_cuda
    assert torch.from_numpy(TIMES).float().is_cpu
    assert torch.tensor(TIMES).cpu().float().is_cpu


def test_a_double_scalar_leaves_single_precision_work_on_the_gpu(gpu):
    result = torch.ones(2) * torch.tensor(np.float64(0.1))
    assert (result.dtype, result.is_cuda) == (torch.float32, True)


def test_gradients_return_to_their_leaves(gpu):
    def program(lib):
        single = lib.tensor(noise(0, 3), requires_grad=True)
        double = lib.tensor(noise(1, 3).astype(float), requires_grad=True)
        ((single * double).sum() + single.double().exp().sum() + double.float().sin().sum()).backward()
        assert (single.grad.device, double.grad.device) == (single.device, double.device)
        return single.grad, double.grad

    assert_matches_torch(program)


def test_an_in_place_op_keeps_its_dtype_and_device(gpu):
    def program(lib):
        single, double = lib.ones(2), lib.tensor(TIMES)
        single.add_(lib.tensor(np.array([0.5, 0.25])))
        double.sub_(single)
        lib.ones(2).copy_(double)
        single[0] = double[0]
        assert single.device == lib.ones(1).device
        return single, double

    assert_matches_torch(program, rtol=0, atol=0)


ONE_DTYPE = {
    "matmul": lambda a, b: a @ b,
    "linear": lambda a, b: torch.nn.functional.linear(b, a, a[0]),
    "conv1d": lambda a, b: torch.nn.functional.conv1d(b[None], a[..., None]),
    "addmm": lambda a, b: torch.addmm(b, a, a),
    "dot": lambda a, b: a[0].dot(b[0]),
    "einsum": lambda a, b: torch.einsum("ij,jk", a, b),
    "tensordot": lambda a, b: torch.tensordot(a, b, 1),
    "cross": lambda a, b: torch.cross(a, b, dim=1),
    "cdist": torch.cdist,
    "lerp": lambda a, b: a.lerp(b, 0.5),
    "index_put": lambda a, b: a.index_put((torch.tensor([2, 0, 1]),), b),
    "index_add": lambda a, b: a.index_add(0, torch.tensor([2, 0, 1]), b),
    "scatter": lambda a, b: a.scatter(0, torch.tensor([[2, 0, 1]]), b),
    "masked_scatter": lambda a, b: a.masked_scatter(a > 0, b),
    "quantile": lambda a, b: a.quantile(b[0].sigmoid()),
}


@pytest.mark.parametrize("name", ONE_DTYPE)
def test_a_mix_that_pytorch_refuses_is_narrowed(name, gpu):
    single, double = torch.tensor(noise(0, 3, 3)), torch.from_numpy(noise(1, 3, 3).astype(float))
    result = ONE_DTYPE[name](single, double)
    assert result.is_cuda
    assert_same(result, ONE_DTYPE[name](single, double.float()))


def test_on_the_cpu_such_a_mix_is_refused_as_in_pytorch(gpu):
    with pytest.raises(RuntimeError, match="dtype"):
        torch.ones(2, device="cpu") @ torch.from_numpy(TIMES)


def test_the_default_dtype(device):
    def program(lib):
        lib.set_default_dtype(lib.float64)
        try:
            third, counts = lib.tensor(1 / 3), lib.arange(4)
            made = [
                lib.ones(2),
                lib.linspace(0, 1, 4),
                lib.Tensor([0.1]),
                lib.tensor([1j]),
                lib.hann_window(4),
            ]
            promoted = [
                counts / 3,
                counts * 0.1,
                counts.sqrt(),
                counts.sum() / 7,
                lib.where(counts > 1, 0.1, 0),
            ]
            dtypes = [lib.randn(2).dtype, lib.nn.Linear(2, 2).weight.dtype, lib.get_default_dtype()]
            return third, made, promoted, list(map(str, dtypes)), repr(third), lib.finfo().bits
        finally:
            lib.set_default_dtype(lib.float32)

    assert_matches_torch(program, rtol=1e-14, atol=1e-15)


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])
def test_float8_converts_as_in_pytorch(name, gpu):
    def program(lib):
        of = getattr(lib, name)
        every = lib.arange(256, device="cpu").byte().view(of).float()
        values = lib.cat(
            [every[:-1] / 2 + every[1:] / 2, every * 1.01, lib.tensor([1e9, -1e-9], device="cpu")]
        )
        return every, values.to(of).float(), lib.finfo(of).max, lib.finfo(of).eps

    assert_matches_torch(program, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["uint16", "uint32", "uint64"])
def test_wide_unsigned_integers_keep_their_values(name, gpu):
    data = np.array([0, np.iinfo(name).max], name)
    for made in (torch.from_numpy(data), torch.tensor(data)):
        assert (str(made.dtype), made.tolist()) == (f"torch.{name}", data.tolist())
    assert torch.tensor(data >> 1).long().is_cuda
