"""The backend on wgpu-py, which drives Vulkan, Metal and DX12."""
