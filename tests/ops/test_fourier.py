import numpy as np
import pytest
from support.op_tables import placements
from support.oracle import Counted, Operand, between, cases, each_case, of, resident

import wgpu_tensor
from wgpu_tensor import fft

CASES = [
    *cases("torch.fft.fft(z), torch.fft.ifft(z, dim=0, norm='ortho')", z=of("complex64", 6, 100)),
    *cases("torch.fft.irfft(torch.fft.rfft(x) * 1j, 75)", x=(2, 75)),
    *cases("torch.fft.fftshift(torch.fft.rfft2(x), 0), torch.fft.fftfreq(7, 0.5)", x=(5, 8)),
    *cases(
        "w = torch.hann_window(16); s = torch.stft(x, 20, 6, 16, w, return_complex=True); "
        "s, torch.istft(s * s.abs(), 20, 6, 16, w, length=50)",
        x=between(-0.5, 0.5, 2, 50),
    ),
    *cases("torch.hamming_window(9), torch.blackman_window(8, False), torch.kaiser_window(11, True, 5.0)"),
]

FORMS = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]


def variants_of(form):
    x = of("float32" if form in ("rfft", "ihfft") else "complex64", 3, 4, 6)
    one_dim = f"f = torch.fft.{form}; f(x), f(x, 3, 0), f(x, 9, norm='forward'), f(x, 1), f(x, norm='ortho')"
    return [
        *cases(one_dim, x=x, layouts=["contiguous", "offset"]),
        # In the rest, PyTorch's strides follow the order in which its FFT library takes the dims.
        *cases(one_dim, x=x, layouts=["transposed", "expanded"], strides=False),
        *cases(
            f"f = torch.fft.{form}2; f(x), f(x, (4, 3), norm='ortho'), f(x, (-1, 7), (2, 0))",
            f"f = torch.fft.{form}n; f(x), f(x, (5,)), f(x, dim=(1, 0), norm='forward')",
            x=x,
            strides=False,
        ),
    ]


VARIANTS = [
    *(case for form in FORMS for case in variants_of(form)),
    *cases(
        "f = torch.fft; f.fft2(x), f.fftn(x), f.rfftn(x), f.irfftn(x)", x=(3, 4, 6), layouts=["contiguous"]
    ),
    *cases(
        "torch.fft.fft(x), torch.fft.irfft(x), torch.fft.ifftshift(x), torch.fft.fftshift(x, 1)",
        x=of("int64", 3, 5),
    ),
    *cases(
        "torch.fft.rfftfreq(8, 0.1), torch.fft.rfftfreq(7), torch.fft.fftfreq(8), torch.fft.fftfreq(0)",
        *(
            f"[torch.{name}_window(n, periodic) for n in (0, 1, 2, 7, 12) for periodic in (True, False)]"
            for name in ("hann", "hamming", "blackman", "bartlett", "kaiser")
        ),
    ),
    *cases(
        "torch.stft(x[0], 12, window=w, center=False, normalized=True, onesided=False, return_complex=True)",
        "torch.stft(x, 12, 5, window=w, pad_mode='constant', return_complex=True)",
        "torch.stft(x * 1j, 12, window=w)",
        "torch.istft(torch.stft(x, 12, window=w, return_complex=True) * 1j, 12, window=w, normalized=True)",
        "torch.istft(torch.stft(x * 1j, 12, 7, 12, w), 12, 7, 12, w, center=False, return_complex=True)",
        x=(2, 40),
        w=between(0.5, 1, 12),
    ),
]

ERRORS = cases(
    "torch.fft.fft(x, 0)",
    "torch.fft.fft(x[0, 0])",
    "torch.fft.fft(x, norm='unit')",
    "torch.fft.fft(x.bfloat16())",
    "torch.fft.rfft(x * 1j)",
    "torch.fft.irfft(x[:, :1])",
    "torch.fft.fftn(x, (2, 2, 2))",
    "torch.fft.fftn(x, (2,), (0, 1))",
    "torch.fft.fft2(x, dim=(0, 0))",
    "torch.fft.fft2(x[0])",
    "torch.hann_window(-1)",
    "torch.stft(x, 4, window=x[0, :4])",
    "torch.stft(x, 4, window=x[0], return_complex=True)",
    "torch.stft(x, 16, window=x.flatten(), center=False, return_complex=True)",
    "torch.istft(x, 2, 1, window=x[0, :2])",
    "torch.istft(x * 1j, 8, window=x[0])",
    x=(2, 8),
)


@placements(CASES, VARIANTS)
def test_matches_torch(case, device, layout):
    case.check(layout)


@each_case(ERRORS)
def test_raises_as_torch_does(case, device):
    case.check_error()


def relative_error(got, want):
    return np.linalg.norm(got.numpy() - want) / np.linalg.norm(want)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_every_short_length(device):
    for length in range(1, 300):
        signal = Operand((2, length)).draw(length).astype(np.float64)
        spectrum = fft.rfft(wgpu_tensor.tensor(signal))
        assert relative_error(spectrum, np.fft.rfft(signal)) < 1e-14, length
        assert relative_error(fft.irfft(spectrum, length), signal) < 1e-14, length


@pytest.mark.parametrize(
    "length", [2**16, 3**9, 127 * 113, 10007], ids=["two", "three", "two primes", "prime"]
)
def test_long_transforms_lose_only_a_few_bits(length, device):
    signal = Operand((length,), "complex64").draw(0)
    assert relative_error(fft.fft(wgpu_tensor.tensor(signal)), np.fft.fft(signal.astype(complex))) < 1e-6


def test_a_repeated_transform_uploads_no_table_and_reads_nothing(gpu):
    signal = resident(wgpu_tensor.randn(4, 4096))
    resident(fft.fft(signal))
    with Counted() as counted:
        resident(fft.fft(signal))
    assert counted.bytes_uploaded < 4096 * 4
    assert counted.bytes_downloaded < 4096


def test_autocast_leaves_a_transform_in_float32(device):
    signal = Operand((3, 96)).draw(0)
    with wgpu_tensor.autocast("cuda", dtype=wgpu_tensor.bfloat16):
        spectrum = fft.rfft(wgpu_tensor.tensor(signal))
    assert relative_error(spectrum, np.fft.rfft(signal)) < 1e-6
