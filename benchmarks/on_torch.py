"""The workloads in PyTorch's API, which serves both wgpu_tensor and PyTorch on CUDA."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

from workloads import EPSILON, LEARNING_RATE, Prepared, Workload


class Library:
    def __init__(self, module: str) -> None:
        self.torch = torch = importlib.import_module(module)
        if not torch.cuda.is_available():
            raise RuntimeError(f"{module} finds no GPU.")
        adapter = torch.cuda.get_device_properties(torch.device("cuda"))
        self.description = f"{torch.__version__} on {adapter.name}"
        self._is_ours = module == "wgpu_tensor"
        if not self._is_ours:
            # TF32 would round the inputs to ten bits, which no other column does.
            torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False

    def prepare(self, workload: Workload) -> Prepared:
        tensors = [self.torch.tensor(each, device="cuda") for each in workload.inputs()]
        step = self._adam(*tensors) if workload.operation == "adam" else self._kernel(workload, tensors)
        if workload.replayed:
            step = self.torch.compile(step) if self._is_ours else self._graphed(step)
        result: Any = None

        def call() -> float:
            nonlocal result
            number, result = step()
            return float(number.item())

        return Prepared(call, lambda: result.cpu().numpy())

    def _kernel(self, workload: Workload, tensors: list[Any]) -> Callable[[], Any]:
        functional = self.torch.nn.functional
        operations: dict[str, Callable[..., Any]] = {
            "matmul": lambda a, b: a @ b,
            "convolution": lambda x, filters: functional.conv2d(x, filters, padding=1),
            "attention": functional.scaled_dot_product_attention,
            "softmax": lambda x: x.softmax(-1),
            "layer_norm": lambda x, weight, bias: functional.layer_norm(
                x, weight.shape, weight, bias, EPSILON
            ),
            "elementwise": lambda a, b, c: ((a * b + c).relu() * a - b).tanh(),
            "row_sum": lambda x: x.sum(1),
        }

        def step() -> Any:
            result = operations[workload.operation](*tensors)
            return result.square().sum(), result

        return step

    def _adam(self, batch: Any, labels: Any, *start: Any) -> Callable[[], Any]:
        functional, labels = self.torch.nn.functional, labels.long()
        parameters = [each.requires_grad_() for each in start]
        options = {} if self._is_ours else {"fused": True, "capturable": True}
        optimizer = self.torch.optim.Adam(parameters, LEARNING_RATE, **options)

        def step() -> Any:
            optimizer.zero_grad()
            hidden = functional.linear(batch, *parameters[:2]).relu()
            hidden = functional.linear(hidden, *parameters[2:4]).relu()
            loss = functional.cross_entropy(functional.linear(hidden, *parameters[4:]), labels)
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
