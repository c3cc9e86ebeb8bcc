"""Discrete Fourier transforms of any length, as in `torch.fft`.

`n` or `s` cuts or zero-pads the input first. `norm` says which direction is divided by the length:
"backward" (the default), "forward", or "ortho" for its square root in both.
"""

from ._api.namespaces import publish

# Written by scripts/export_lists.py, from the `@export` declarations and the other names here.
# fmt: off
from ._ops.signal.fft import (
    fft, fft2, fftfreq, fftn, fftshift, hfft, hfft2, hfftn, ifft, ifft2, ifftn, ifftshift, ihfft, ihfft2,
    ihfftn, irfft, irfft2, irfftn, rfft, rfft2, rfftfreq, rfftn,
)

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "hfft2", "hfftn", "ifft", "ifft2", "ifftn",
    "ifftshift", "ihfft", "ihfft2", "ihfftn", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq",
    "rfftn",
]
# fmt: on

publish(globals())
