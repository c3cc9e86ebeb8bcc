"""What `import torch` finds in a process that a script under `wgpu-tensor run` has started."""

from wgpu_tensor._cli import torch_alias

torch_alias.install()
