"""Gets the device past the fixed lists of devices in `transformers`, without importing it."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec
from typing import Any

from . import _device_module as webgpu
from ._devices import NAME

_ARGUMENTS = "transformers.training_args"


def adapt() -> None:
    # Its downloadable kernels are for other devices, and `from_pretrained` would refuse ours for that.
    os.environ.setdefault("USE_HUB_KERNELS", "0")
    if _ARGUMENTS in sys.modules:
        _adapt_trainer(sys.modules[_ARGUMENTS])
    else:
        sys.meta_path.insert(0, _Watcher())


class _Watcher:
    """Has the other finders find the module, and adapts it once it has run."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != _ARGUMENTS:
            return None
        found = (each.find_spec(name, path, target) for each in sys.meta_path if each is not self)
        spec: Any = next(filter(None, found), None)
        if spec is not None:
            run = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                run(module)
                if module.__name__ == _ARGUMENTS:  # one loader may serve many modules
                    _adapt_trainer(module)

            spec.loader.exec_module = exec_module
        return spec


def _adapt_trainer(module: Any) -> None:
    """`accelerate` puts the model on our device, while `Trainer` would put its batches on the CPU."""
    own_choice = module.TrainingArguments.device.fget

    def device(arguments: Any) -> Any:
        chosen = own_choice(arguments)
        of_model = getattr(arguments.distributed_state, "device", chosen)
        return of_model if chosen.type == "cpu" and of_model.type == NAME else chosen

    module.TrainingArguments.device = property(device, doc=own_choice.__doc__)
    if others_have_bf16 := getattr(module, "is_torch_bf16_gpu_available", None):
        module.is_torch_bf16_gpu_available = lambda: others_have_bf16() or webgpu.is_available()
