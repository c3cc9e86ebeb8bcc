"""Importing this adds the device "webgpu" to real PyTorch. It opens no adapter until one is used.

import torch
import wgpu_tensor.pytorch

model = model.to("webgpu")
"""

from .._api.namespaces import publish
from ._registration import register

__all__: list[str] = []

register()
publish(globals())
