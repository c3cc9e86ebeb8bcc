"""What takes a process of its own: the import, two GPUs, `run --pytorch` and `torchrun`."""

import re
import socket
import sys
import textwrap

import pytest
import torch
from support.processes import PYTHON, ROOT, RUN, start, two_drivers

import wgpu_tensor.pytorch  # noqa: F401


@pytest.fixture
def run(tmp_path):
    """Runs a script, which must reach its end and exit cleanly."""

    def run(text, command=PYTHON, **environment):
        (tmp_path / "script.py").write_text(textwrap.dedent(text) + "\nprint('done')\n")
        result = start([*command, "script.py"], tmp_path, PYTHONPATH=str(ROOT), **environment)
        assert "done" in result.stdout, result.stderr
        return result

    return run


def test_the_manuals_example_runs(capsys):
    """Its fence says "py", which keeps it out of the process that runs the other pages."""
    page = (ROOT / "docs" / "pytorch-device.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    exec(example, {})
    assert capsys.readouterr().out == "webgpu:0\n"


@pytest.mark.skipif(sys.platform != "linux", reason="It forks, and hides Vulkan's drivers")
def test_without_a_driver_programs_on_the_cpu_run_as_before(run, tmp_path):
    torch.save(torch.arange(3).to("webgpu"), tmp_path / "saved.pt")
    script = """
        import multiprocessing, sys, pytest, torch

        def backward():
            torch.ones((), requires_grad=True).exp().backward()

        def in_fork(function):
            process = multiprocessing.get_context("fork").Process(target=function)
            process.start()
            process.join()
            assert process.exitcode == 0

        def refused(reason):
            zeros = torch.zeros
            with pytest.raises(ImportError, match=reason):
                import wgpu_tensor.pytorch
            assert torch.zeros is zeros and not hasattr(torch, "webgpu")

        def beside_another():
            torch.utils.rename_privateuse1_backend("other")
            refused('"other" has taken it')

        def on_another_version():
            del torch._C._accelerator_getMemoryInfo
            refused("needs PyTorch 2.13")
            assert "webgpu" not in str(torch.accelerator.current_accelerator())

        assert torch.load("saved.pt", map_location="cpu").tolist() == [0, 1, 2]
        import wgpu_tensor
        in_fork(beside_another)
        in_fork(on_another_version)

        import wgpu_tensor.pytorch
        assert not torch.webgpu.is_available() and not torch.accelerator.is_available()
        assert torch.webgpu.device_count() == torch.webgpu.memory_allocated() == 0
        with pytest.raises(RuntimeError, match="No WebGPU adapter is available"):
            torch.ones(1).to("webgpu")
        torch.manual_seed(0)
        with torch.random.fork_rng(), torch.profiler.profile():
            backward()
        in_fork(backward)
        assert torch.autograd.is_multithreading_enabled()
        torch.distributed.init_process_group(store=torch.distributed.HashStore(), rank=0, world_size=1)
        torch.distributed.all_reduce(torch.ones(1))
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()
    """
    hidden = dict.fromkeys(["VK_DRIVER_FILES", "VK_ICD_FILENAMES"], str(tmp_path / "none.json"))
    run(script, WGPU_TENSOR_DEVICE="", GLOO_SOCKET_IFNAME="lo", **hidden)


def test_two_gpus_with_threads_signals_a_fork_and_an_earlier_backward_pass(run):
    script = """
        import copy, multiprocessing, signal, threading, time, pytest, torch
        torch.ones((), requires_grad=True).exp().backward()
        import wgpu_tensor.pytorch

        assert torch.webgpu.get_device_name(0) != torch.webgpu.get_device_name(1)
        x = torch.ones(2, device="webgpu:0", requires_grad=True)
        w = torch.full((2,), 3.0, device="webgpu:1", requires_grad=True)
        thread = threading.Thread(target=(x.to(w.device) * w * w).sum().backward)
        thread.start()
        thread.join()
        assert (x.grad.device.index, x.grad.tolist()) == (0, [9, 9])
        assert (w.grad.device.index, w.grad.tolist()) == (1, [6, 6])
        assert copy.deepcopy(w).device == w.device
        with pytest.raises(RuntimeError, match="same device"):
            x * w

        def indices():
            made = [torch.ones(1, device="webgpu"), torch.tensor(1, device="webgpu")]
            made += [x.to("webgpu"), x.webgpu()]
            return {torch.accelerator.current_device_index(), *(each.device.index for each in made)}

        with torch.webgpu.device(1):
            assert indices() == {1} and w.to("webgpu:0").device == x.device
        assert indices() == {0}

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        y = x
        for _ in range(50):
            y = y.view(2)
        y = y.sum()
        for delay in range(1, 30):  # Ctrl-C at any moment of a backward pass must not abort the process
            timer = y.register_hook(lambda grad: signal.setitimer(signal.ITIMER_REAL, delay * 5e-6) and None)
            with pytest.raises(KeyboardInterrupt):
                y.backward(retain_graph=True)
                time.sleep(5)
            timer.remove()

        def child():
            with pytest.raises(RuntimeError, match="forked process"):
                (x * x).tolist()

        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join()
        assert process.exitcode == 0
    """
    run(script, **two_drivers())


def test_cuda_means_the_device_under_the_run_command(run):
    script = """
        import io, sys, torch
        from torch import nn

        assert torch.__name__ == "torch" and torch.cuda.is_available() and torch.cuda.device_count() == 1
        device = torch.device("cuda:0")
        torch.cuda.set_device(device)
        torch.cuda.manual_seed_all(0)
        assert torch.cuda.get_device_capability() == (0, 0) and torch.cuda.get_device_name(device)
        x, file = torch.ones(2, 2), io.BytesIO()
        torch.save(x, file)
        file.seek(0)
        with torch.device("cuda"):
            made = [torch.ones(1)]
        made += [
            x.cuda(), x.to("cuda"), x.to(device, non_blocking=True), x.to(device=device), x.to(0),
            x.new_ones(1, device="cuda"), torch.as_tensor([1], device=device), torch.cuda.LongTensor([1]),
            x.type(torch.cuda.HalfTensor), torch.load(file, map_location=device),
            torch.randn(1, device="cuda", generator=torch.Generator("cuda")),
            nn.Linear(1, 1, device="cuda").weight, nn.Linear(1, 1).cuda().weight,
        ]
        assert all(each.is_cuda and str(each.device) == "webgpu:0" for each in made) and not x.is_cuda

        model = nn.Linear(2, 1).to(device)
        optimizer, scaler = torch.optim.SGD(model.parameters(), 0.1), torch.amp.GradScaler(init_scale=4)
        before = model.bias.item()
        for autocast in (torch.autocast(device.type), torch.cuda.amp.autocast()):
            with autocast:
                y = model(x.cuda())
                assert torch.is_autocast_enabled() and y.dtype is torch.float16
        scaler.scale(y.float().mean()).backward()
        scaler.step(optimizer)
        assert abs(before - model.bias.item() - 0.1) < 1e-6
        torch.cuda.synchronize(device)
        torch.cuda.empty_cache()
    """
    run(script, [*RUN, "--pytorch"])


@pytest.mark.long
def test_the_run_command_serves_libraries_the_compiler_and_spawned_processes(run):
    script = """
        import torch

        def child(rank):
            assert torch.ones(1).cuda().device.type == "webgpu"

        def function(x):
            with torch.autocast("cuda"):
                y = x.cuda() @ torch.ones(2, 2, device="cuda" if torch.cuda.is_available() else "cpu")
            return y.to("cuda:0") + y.new_ones(1)

        if __name__ == "__main__":
            torch.multiprocessing.spawn(child)
            y = torch.compile(function, fullgraph=True)(torch.ones(2, 2))
            assert y.is_cuda and y.dtype is torch.float16 and y.tolist() == [[3, 3], [3, 3]]

            from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

            sizes = dict(hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=2)
            plain = LlamaForCausalLM(LlamaConfig(vocab_size=16, **sizes))
            plain.save_pretrained("model")
            model = LlamaForCausalLM.from_pretrained("model", device_map="cuda")
            ids = torch.tensor([[1, 5, 6]])
            expected = plain.generate(ids, max_new_tokens=3).tolist()
            assert model.generate(ids.cuda(), max_new_tokens=3).tolist() == expected
            arguments = TrainingArguments("out", max_steps=2, report_to=[], optim="adamw_torch", save_steps=1)
            trainer = Trainer(model, arguments, train_dataset=[{"input_ids": ids[0], "labels": ids[0]}] * 2)
            trainer.train()
            trainer.train(resume_from_checkpoint="out/checkpoint-1")
            assert model.lm_head.weight.is_cuda
            assert not torch.equal(model.lm_head.weight.cpu(), plain.lm_head.weight)
    """
    run(script, [*RUN, "--pytorch"], HF_HUB_OFFLINE="1")


@pytest.mark.skipif(sys.platform != "linux", reason="It names the loopback interface")
def test_two_ranks_average_their_gradients_under_torchrun(run):
    script = """
        import torch, torch.distributed as dist
        from torch import nn

        dist.init_process_group("nccl", device_id=torch.device("cuda:0"))
        rank = dist.get_rank()

        def own(size=2):
            return torch.full((size,), rank + 1.0, device="cuda")

        for options in ({"gradient_as_bucket_view": True}, {"find_unused_parameters": True}):
            layer = nn.Linear(2, 1, bias=False).cuda()
            nn.init.constant_(layer.weight, rank + 5)
            if "find_unused_parameters" in options:
                layer.unused = nn.Parameter(own())
            model = nn.parallel.DistributedDataParallel(layer, device_ids=[0], **options)
            for _ in range(3):  # the buckets are rebuilt after the first step
                model.zero_grad()
                model(own().cpu()).sum().backward()
                assert layer.weight.tolist() == [[5, 5]] and layer.weight.grad.tolist() == [[1.5, 1.5]]

        x = own(4)
        assert dist.all_reduce(x[::2], async_op=True).get_future().wait()[0].is_cuda
        assert x.tolist() == [3, rank + 1] * 2
        dist.broadcast(x, 1)
        assert x.tolist() == [3, 2, 3, 2]
        dist.all_gather_single(x, own())
        assert x.tolist() == [1, 1, 2, 2]
        dist.reduce_scatter_single(part := own(), x)
        assert part.tolist() == [2 * rank + 2] * 2
        dist.all_gather(parts := [own(1), own(1)], own(1))
        assert torch.cat(parts).tolist() == [1, 2]
        dist.all_to_all_single(part, own())
        assert part.tolist() == [1, 2]
        dist.reduce(part := own(), 0, dist.ReduceOp.MAX)
        assert part.tolist() == [2, 2]
        dist.gather(own(1) * 2, parts if rank == 0 else None)
        dist.scatter(part := own(1), parts[::-1] if rank == 0 else None)
        assert part.item() == 4 - 2 * rank
        for work in (dist.irecv(part, 1 - rank), dist.isend(own(1), 1 - rank)):
            work.wait()
        assert part.item() == 2 - rank
        dist.all_gather_object(ranks := [None, None], rank, dist.new_group(backend="nccl"))
        assert ranks == [0, 1]
        dist.barrier(device_ids=[0])
        dist.destroy_process_group()
    """
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = ["--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"]
    torchrun = [*PYTHON, "-m", "torch.distributed.run", "--nproc-per-node=2", *address]
    run(script, [*torchrun, "-m", "wgpu_tensor", "run", "--pytorch"], GLOO_SOCKET_IFNAME="lo")
