"""Importing this adds the device "webgpu" to real PyTorch. It opens no adapter until one is used.

import torch
import wgpu_tensor.pytorch

model = model.to("webgpu")
"""

from .._api.namespaces import publish

__all__: list[str] = []

try:  # these modules look up all that they need of PyTorch, and change nothing in it
    from ._registration import register
except (AttributeError, ImportError) as error:
    raise ImportError(f'The "webgpu" device needs PyTorch 2.13: {error}') from error

register()
publish(globals())
