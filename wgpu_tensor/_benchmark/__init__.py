"""`wgpu-tensor benchmark`: the limits of an adapter, and how near to them the kernels come."""
