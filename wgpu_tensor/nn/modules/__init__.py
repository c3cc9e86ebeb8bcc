"""The layers, one family to a file. `wgpu_tensor.nn` exports them."""

__all__: list[str] = []
