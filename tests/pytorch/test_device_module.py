"""`torch.webgpu`, `torch.accelerator`, and what PyTorch expects of any device besides its ops."""

import copy
import io
import math
import pickle
import threading
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

import wgpu_tensor.pytorch  # noqa: F401

DEVICE = torch.device("webgpu", 0)
DTYPES = [torch.float32, torch.bfloat16, torch.int64, torch.bool, torch.float64, torch.complex64]


def test_the_device_describes_itself():
    assert torch.webgpu.is_available() and torch.accelerator.is_available()
    assert torch.accelerator.device_count() == torch.webgpu.device_count() >= 1
    assert torch.webgpu.get_device_name(DEVICE) == torch.webgpu.get_device_properties("webgpu").name != ""
    assert torch.bfloat16 in torch.accelerator.get_device_capability()["supported_dtypes"]
    with pytest.raises(RuntimeError, match="no device webgpu:99"):
        torch.webgpu.set_device(99)
    with pytest.raises(ValueError, match="Expected a webgpu device"):
        torch.webgpu.set_device("cpu")
    with pytest.warns(UserWarning, match="NaN"):
        assert math.isnan(torch.accelerator.get_memory_info()[1])


@pytest.mark.parametrize("module", [torch.webgpu, torch.accelerator], ids=["webgpu", "accelerator"])
def test_memory_is_counted_and_given_back(module):
    torch.webgpu.init()
    module.reset_peak_memory_stats()
    before = module.memory_allocated()
    tensor = torch.ones(1 << 18, device="webgpu").add_(1)
    module.synchronize()
    assert module.memory_allocated() >= before + (1 << 20)
    del tensor
    module.empty_cache()
    torch.accelerator.empty_host_cache()
    assert module.memory_reserved() < before + (1 << 20) <= module.max_memory_allocated()


def test_streams_and_events_wait_for_the_work():
    start, stream = torch.webgpu.Event(enable_timing=True), torch.webgpu.Stream()
    start.record()
    with torch.webgpu.stream(stream):
        before = torch.webgpu.stats()["dispatches"]
        result = torch.ones(4, device="webgpu") + 1
        result.record_stream(stream)
    torch.accelerator.current_stream().wait_stream(stream)
    torch.accelerator.current_stream().synchronize()
    assert torch.webgpu.stats()["dispatches"] > before
    assert start.elapsed_time(stream.record_event()) > 0


def draw(**options):
    return torch.rand(4, device="webgpu", **options).tolist()


def test_random_state_is_seeded_saved_and_forked():
    torch.manual_seed(3)
    states, first = torch.webgpu.get_rng_state_all(), draw()
    assert torch.webgpu.initial_seed() == 3 and draw() != first
    torch.webgpu.set_rng_state_all(states)
    with torch.random.fork_rng([0]):
        assert draw() == first
    assert draw() == first


def test_a_generator_is_a_stream_of_its_own():
    generator, state = torch.Generator("webgpu").manual_seed(1), torch.webgpu.get_rng_state()
    copies = [copy.deepcopy(generator), pickle.loads(pickle.dumps(generator)), generator.clone_state()]
    first = draw(generator=generator)
    assert draw(generator=generator) != first and torch.equal(torch.webgpu.get_rng_state(), state)
    for each in copies:
        assert isinstance(each, torch.Generator) and each.device == DEVICE and draw(generator=each) == first
    assert type(torch.Generator()) is type(torch.Generator(device="cpu")) is torch.Generator


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_repeats_the_dropout_mask(reentrant):
    x = torch.ones(64, device="webgpu", requires_grad=True)
    y = checkpoint(nn.Dropout(), x, use_reentrant=reentrant)
    y.backward(torch.ones_like(y))
    assert x.grad.tolist() == y.tolist() and set(y.tolist()) == {0, 2}


def saved(value, **options):
    file = io.BytesIO()
    torch.save(value, file, **options)
    file.seek(0)
    return file


COPIES = {
    "deepcopy": copy.deepcopy,
    "save": lambda value: torch.load(saved(value), weights_only=True),
    "old format": lambda value: torch.load(saved(value, _use_new_zipfile_serialization=False)),
    "mapped": lambda value: torch.load(
        saved(torch.load(saved(value), map_location="cpu")), map_location="webgpu"
    ),
}


@pytest.mark.filterwarnings("ignore:WebGPU has no")
@pytest.mark.parametrize("how", COPIES)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_copy_keeps_values_and_sharing(how, dtype):
    expected = torch.arange(7).to(dtype)
    whole = expected.to("webgpu")
    base, part, empty = COPIES[how]([whole, whole[2:], whole.new_empty(0)])
    assert base.device == part.device == empty.device == DEVICE
    assert torch.equal(base.cpu(), expected)
    part.copy_(torch.zeros(5, dtype=dtype))
    assert not base.cpu()[2:].any() and torch.equal(whole.cpu(), expected)


def test_a_module_survives_pickle_and_deepcopy():
    model = nn.Linear(2, 2).to("webgpu")
    for each in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert each.weight.device == DEVICE and each.weight.tolist() == model.weight.tolist()


def test_storages_are_made_moved_and_resized():
    storage = torch.UntypedStorage([1, 2, 3], device="webgpu")
    assert storage.device == storage.new().device == storage.clone().device == DEVICE
    assert storage.resize_(8).nbytes() == 8 and storage.cpu().tolist()[:3] == [1, 2, 3]
    assert storage.resize_(2).cpu().to(device="webgpu").cpu().tolist() == [1, 2]
    tensor = torch.ones(2).to("webgpu")
    assert tensor.untyped_storage().resize_(0).nbytes() == 0
    tensor.untyped_storage().resize_(8)
    assert tensor.copy_(torch.tensor([4.0, 5])).tolist() == [4, 5]


def test_safetensors_saves_and_loads(tmp_path):
    safetensors.torch.save_file({"x": torch.arange(3.0).to("webgpu")}, tmp_path / "x")
    with safetensors.safe_open(tmp_path / "x", framework="pt", device="webgpu:0") as file:
        assert isinstance(file, safetensors.safe_open)
        loaded = [file.get_tensor("x"), safetensors.torch.load_file(tmp_path / "x", device="webgpu")["x"]]
    assert [(each.device, each.tolist()) for each in loaded] == [(DEVICE, [0, 1, 2])] * 2


@pytest.mark.parametrize(
    "export",
    [np.from_dlpack, torch.from_dlpack, torch.to_dlpack, ForkingPickler.dumps],
    ids=["numpy", "torch", "capsule", "process"],
)
def test_the_made_up_address_is_never_handed_out(export):
    tensor = torch.ones(2).to("webgpu")
    with pytest.raises((BufferError, RuntimeError), match=r"tensor\.cpu\(\)"):
        export(tensor)
    assert tensor.tolist() == [1, 1]


def test_memory_can_be_pinned():
    plain = torch.ones(3)
    for each in (
        plain.pin_memory(),
        torch.ones(3, pin_memory=True),
        torch.tensor([1.0] * 3, pin_memory=True),
    ):
        assert each.is_pinned() and not plain.is_pinned()
        assert each.to("webgpu", non_blocking=True).to("cpu", non_blocking=True).tolist() == [1, 1, 1]


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("workers", [0, 1])
def test_a_loader_pins_its_batches_while_the_device_is_open(workers):
    torch.webgpu.init()
    loader = DataLoader(TensorDataset(torch.arange(4)), 2, num_workers=workers, pin_memory=True)
    assert [(x.is_pinned(), x.to("webgpu").tolist()) for (x,) in loader] == [(True, [0, 1]), (True, [2, 3])]


@pytest.mark.filterwarnings("error")
def test_printing_reads_once_and_computes_nothing():
    tensor = torch.tensor([1.5, 2.25]).to("webgpu")
    torch.webgpu.synchronize()
    before = torch.webgpu.stats()["dispatches"]
    assert repr(tensor) == "tensor([1.5000, 2.2500], device='webgpu:0')"
    assert torch.webgpu.stats()["dispatches"] == before


def test_backward_runs_on_the_thread_that_asks_and_reports_errors():
    x, threads = torch.ones(2, device="webgpu", requires_grad=True), []
    x.register_hook(lambda grad: threads.append(threading.current_thread()))
    thread = threading.Thread(target=(x + x).sum().backward)
    thread.start()
    thread.join()
    assert threads == [thread] and x.grad.tolist() == [2, 2]
    x.register_hook(lambda grad: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        (x + x).sum().backward()


def test_data_parallel_stays_where_its_module_is():
    wrapper = nn.DataParallel(nn.Linear(2, 2))
    expected = wrapper(torch.ones(1, 2))
    assert expected.is_cpu
    torch.testing.assert_close(wrapper.to("webgpu")(torch.ones(1, 2)).cpu(), expected)


def test_the_wrapped_factories_pass_for_pytorchs():
    def fill(x):
        return torch.zeros_like(x) + torch.tensor(2.0)

    class Noting(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            return func is torch.zeros

    with Noting():
        assert torch.zeros(1) is True
    with torch.device("webgpu"):
        assert torch.ones(1).device == DEVICE
    with pytest.warns(DeprecationWarning, match="jit"):
        assert torch.jit.script(fill)(torch.ones(1)).tolist() == [2]
    assert torch.fx.symbolic_trace(fill)(torch.ones(1)).tolist() == [2]
    assert pickle.loads(pickle.dumps(torch.zeros)) == copy.deepcopy(torch.zeros) == torch.zeros


def test_an_error_in_a_nested_backward_pass_keeps_its_type():
    class Failing(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x.clone()

        @staticmethod
        def backward(context, grad):
            raise KeyboardInterrupt("in backward")

    x = torch.ones(2, device="webgpu", requires_grad=True)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt, match="in backward"):
            checkpoint(Failing.apply, x, use_reentrant=True).sum().backward()
    x.sum().backward()
    assert x.grad.tolist() == [1, 1]
