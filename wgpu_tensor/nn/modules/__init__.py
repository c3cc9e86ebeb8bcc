"""The layers, one family to a file. `wgpu_tensor.nn` exports them."""
