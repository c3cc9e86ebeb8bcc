"""What `import torch` finds in the site's Python, and in a process that a script under `run` has started."""

from wgpu_tensor._support import torch_alias

torch_alias.install()
