import numpy as np

import wgpu_tensor as torch

# Relative tolerances of `torch.testing.assert_close`, whose absolute one is 1e-5. Other dtypes are exact.
TOLERANCES = {torch.float32: 1.3e-6, torch.complex64: 1.3e-6, torch.float16: 1e-3, torch.bfloat16: 1.6e-2}


def assert_same(on_gpu, on_cpu):
    assert (on_gpu.device.type, on_cpu.device.type) == ("webgpu", "cpu")
    assert (on_gpu.shape, on_gpu.dtype) == (on_cpu.shape, on_cpu.dtype)
    tolerance = TOLERANCES.get(on_cpu.dtype)
    actual, expected = (_to_numpy(each.detach()) for each in (on_gpu, on_cpu))
    if tolerance is None:
        np.testing.assert_array_equal(actual, expected)
    else:
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=1e-5, equal_nan=False)


def _to_numpy(tensor):
    return (tensor.cpu().float() if tensor.dtype is torch.bfloat16 else tensor).numpy()
