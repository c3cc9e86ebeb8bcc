"""ONNX's node tests, at their own tolerances."""

import random
from dataclasses import replace

import pytest
from support.onnx_models import like_onnxruntime
from support.onnx_node_cases import (
    all_cases,
    check,
    failures,
    has_containers,
    is_in_scope,
    with_scalars_as_constants,
)

_PICTURES = "jpeg_rgb jpeg_grayscale jpeg_bgr jpeg2k_rgb bmp_rgb png_rgb tiff_rgb webp_rgb pnm_rgb"
REFUSED = {
    **{f"test_image_decoder_decode_{each}": "ImageDecoder" for each in _PICTURES.split()},
    **{f"test_not_{rank}d": "opset 1" for rank in (2, 3, 4)},
}
# The test counts what `ceil_mode` adds past the input as padding, though the node has no `pads`. The
# specification does not, and nor do ONNX Runtime and PyTorch.
DISPUTED = {"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}
# These allow an error of 1e-7 in sums of terms near 500, which is less than float32's rounding.
FINER_THAN_FLOAT32 = {"test_dft_inverse", "test_dft_inverse_opset19"}


def check_all(cases, device):
    """Fails for any failure but the known ones, and if those fail in another way. Returns how many pass."""
    failed = failures(cases, device)
    known = {*REFUSED, *DISPUTED, *FINER_THAN_FLOAT32}
    assert {name: repr(error) for name, error in failed.items() if name not in known} == {}
    for case in cases:
        if case.name in REFUSED:
            assert isinstance(failed[case.name], NotImplementedError)
            assert REFUSED[case.name] in str(failed[case.name])
        elif case.name in FINER_THAN_FLOAT32:
            check(replace(case, atol=1e-5), device)
        elif case.name in DISPUTED:
            like_onnxruntime(case.model, {"x": case.data_sets[0][0][0]}, device=device)
    return len(cases) - len(failed)


def test_those_in_scope_pass_on_the_numpy_device():
    cases = list(filter(is_in_scope, all_cases()))
    assert len(cases) > 1200
    check_all(cases, "cpu")


def test_those_with_sequences_or_optionals_pass(device):
    cases = list(filter(has_containers, all_cases()))
    assert check_all(cases, device) == len(cases) > 15


def test_those_of_uint16_codes_pass(device):
    cases = [case for case in all_cases() if case.name.endswith("quantizelinear_uint16")]
    assert check_all(cases, device) == 2


def test_a_slice_passes_on_the_gpu(gpu):
    check_all(random.Random(0).sample(list(filter(is_in_scope, all_cases())), 20), "webgpu")


@pytest.mark.long
def test_those_with_scalar_inputs_pass_with_constants_instead(gpu):
    cases = list(filter(None, map(with_scalars_as_constants, filter(is_in_scope, all_cases()))))
    assert check_all(cases, "webgpu") > 50


@pytest.mark.long
def test_those_in_scope_pass_on_the_gpu(gpu, capsys):
    cases = list(filter(is_in_scope, all_cases()))
    passed = check_all(cases, "webgpu")
    with capsys.disabled():
        print(f"\n{passed:,} of the {len(cases):,} node tests in scope pass")
    assert passed >= 0.9 * len(cases)
