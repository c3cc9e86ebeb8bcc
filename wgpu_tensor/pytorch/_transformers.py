"""Gets the device past the fixed lists of devices in `transformers`, without importing it."""

from __future__ import annotations

import math
import os
import sys
from importlib.machinery import ModuleSpec
from typing import Any

from . import _device_module as webgpu
from ._devices import NAME

_UNLIMITED_BYTES = 1 << 60


def adapt() -> None:
    # Its downloadable kernels are for other devices, and `from_pretrained` would refuse ours for that.
    os.environ.setdefault("USE_HUB_KERNELS", "0")
    for name in _ADAPTERS.keys() & sys.modules.keys():
        _ADAPTERS[name](sys.modules[name])
    sys.meta_path.insert(0, _Watcher())


class _Watcher:
    """Has the other finders find a module, and adapts it once it has run."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _ADAPTERS:
            return None
        found = (each.find_spec(name, path, target) for each in sys.meta_path if each is not self)
        spec: Any = next(filter(None, found), None)
        if spec is not None:
            run = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                run(module)
                if module.__name__ == name:  # one loader may serve many modules
                    _ADAPTERS[name](module)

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


def _adapt_device_map(module: Any) -> None:
    """`device_map="auto"` would leave the model on the CPU, since our devices' free memory is unknown."""
    measured: Any = getattr(module, "accelerate_max_memory", None)

    def max_memory(given: Any = None) -> dict[Any, Any]:
        sizes = measured(given)
        known = {place: size for place, size in sizes.items() if not math.isnan(size)}
        return known if known == sizes else {webgpu.current_device(): _UNLIMITED_BYTES} | known

    if measured is not None:
        module.accelerate_max_memory = max_memory


_ADAPTERS = {
    "transformers.integrations.accelerate": _adapt_device_map,
    "transformers.training_args": _adapt_trainer,
}
