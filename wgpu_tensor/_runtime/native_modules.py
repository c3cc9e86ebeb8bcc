"""Compiles a shader with none of the checks that wgpu adds, which wgpu-py has no call for."""

from __future__ import annotations

from typing import Any

from wgpu.backends.wgpu_native import _api, ffi, lib

_NO_CHECKS = 0  # neither clamped indices nor a counter in each loop


def create_trusted_module(device: Any, source: str) -> Any:
    """For code that keeps every index in range and ends every loop, whatever its data."""
    text = ffi.new("char[]", source.encode())
    wgsl = ffi.new("WGPUShaderSourceWGSL *")
    wgsl.chain.sType = lib.WGPUSType_ShaderSourceWGSL
    wgsl.code.data, wgsl.code.length = text, len(text) - 1
    descriptor = ffi.new("WGPUShaderModuleDescriptor *")
    descriptor.nextInChain = ffi.cast("WGPUChainedStruct *", wgsl)
    handle = _api.libf.wgpuDeviceCreateShaderModuleTrusted(device._internal, descriptor, _NO_CHECKS)
    return _api.GPUShaderModule("", handle, device)
