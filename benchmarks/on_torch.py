"""The workloads in PyTorch's API, which serves both wgpu_tensor and PyTorch itself."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

import networks
from workloads import CHAIN_DECAY, EPSILON, LEARNING_RATE, Prepared, Workload


class Library:
    def __init__(self, module: str, device: str | None = None) -> None:
        self.torch = torch = importlib.import_module(module)
        self._is_ours = module == "wgpu_tensor"
        if device == "cuda":
            if not torch.cuda.is_available():
                raise RuntimeError("it finds no GPU")
            torch.set_default_device(device)
            # TF32 would round the inputs to ten bits, which no other column does.
            torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
        self._is_cuda = device == "cuda"
        on_cpu = torch.get_default_device().type == "cpu"
        self.description = f"{torch.__version__} on {'the CPU' if on_cpu else torch.cuda.get_device_name()}"

    def prepare(self, workload: Workload) -> Prepared | None:
        tensors = [self.torch.tensor(each) for each in workload.inputs()]
        if self._is_ours and workload.operation in ("minilm", "resnet"):
            return self._session(workload, tensors)
        if workload.operation == "minilm":
            return None  # PyTorch does not read ONNX
        step = self._step(workload, tensors)
        if workload.replayed and self._is_ours:
            step = self.torch.compile(step)
        elif workload.replayed and self._is_cuda:
            step = self._graphed(step)
        result: Any = None

        def call() -> float:
            nonlocal result
            number, result = step()
            return float(number.item())

        return Prepared(call, lambda: result.cpu().numpy())

    def _session(self, workload: Workload, tensors: list[Any]) -> Prepared:
        from wgpu_tensor.onnx import InferenceSession

        session = InferenceSession(networks.onnx_file(workload))
        feed = {each.name: tensor for each, tensor in zip(session.get_inputs(), tensors, strict=True)}
        return Prepared.reading_all(lambda: session.run(None, feed)[0])

    def _step(self, workload: Workload, tensors: list[Any]) -> Callable[[], Any]:
        """A function that gives the number to read back, and the tensor to check."""
        if workload.operation in ("adam", "resnet_training", "gpt_training"):
            return self._training(workload, tensors)
        if workload.operation in networks.BUILDERS:
            operation, _ = networks.BUILDERS[workload.operation](self.torch, workload)
        else:
            operation = self._operation(workload)

        def step() -> Any:
            result = operation(*tensors)
            return result.square().sum(), result

        return step

    def _operation(self, workload: Workload) -> Callable[..., Any]:
        torch, functional = self.torch, self.torch.nn.functional

        def chain(x: Any, shift: Any) -> Any:
            for _ in range(workload.repeats):
                x = (x * CHAIN_DECAY + shift).relu()
            return x

        operations: dict[str, Callable[..., Any]] = {
            "matmul": lambda a, b: a @ b,
            "convolution": lambda x, filters: functional.conv2d(x, filters, padding=1),
            "depthwise": lambda x, filters: functional.conv2d(x, filters, padding=1, groups=x.shape[1]),
            "pointwise": functional.conv2d,
            "attention": functional.scaled_dot_product_attention,
            "softmax": lambda x: x.softmax(-1),
            "layer_norm": lambda x, weight, bias: functional.layer_norm(
                x, weight.shape, weight, bias, EPSILON
            ),
            "elementwise": lambda a, b, c: ((a * b + c).relu() * a - b).tanh(),
            "row_sum": lambda x: x.sum(1),
            "sort": lambda x: x.sort().values,
            "scan": lambda x: x.cumsum(1),
            "fft": lambda x: torch.view_as_real(torch.fft.rfft(x)),
            "chain": chain,
        }
        return operations[workload.operation]

    def _training(self, workload: Workload, tensors: list[Any]) -> Callable[[], Any]:
        batch, labels, *start = tensors
        labels = labels.long()
        if workload.operation == "adam":
            model, parameters = networks.mlp(self.torch, start)
        else:
            model, parameters = networks.BUILDERS[workload.operation](self.torch, workload)
        if workload.operation == "resnet_training":
            optimizer = self.torch.optim.SGD(parameters, LEARNING_RATE, momentum=0.9, fused=self._is_cuda)
        else:
            options = {"fused": True, "capturable": True} if self._is_cuda else {}
            optimizer = self.torch.optim.Adam(parameters, LEARNING_RATE, **options)

        def step() -> Any:
            for _ in range(workload.repeats):
                optimizer.zero_grad()
                loss = self.torch.nn.functional.cross_entropy(model(batch), labels)
                loss.backward()
                optimizer.step()
            return loss.detach(), parameters[0].detach()

        return step

    def _graphed(self, step: Callable[[], Any]) -> Callable[[], Any]:
        """PyTorch's replay: one eager call to set its libraries up, and a CUDA graph from then on."""
        cuda = self.torch.cuda
        graph, outputs = cuda.CUDAGraph(), None

        def replay() -> Any:
            nonlocal outputs
            if outputs is not None:
                graph.replay()
                return outputs
            stream = cuda.Stream()
            cuda.synchronize()
            with cuda.stream(stream):
                first = step()
            with cuda.graph(graph, stream=stream):
                outputs = step()
            return first

        return replay
