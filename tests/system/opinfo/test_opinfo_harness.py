"""The allowances of the comparison do not hide a wrong result."""

import pytest
from system.opinfo.checking import check_entry

import wgpu_tensor
from wgpu_tensor import sort, topk
from wgpu_tensor.nn.functional import scaled_dot_product_attention


def repeats_an_index(input, *args, **options):
    values, indices = sort(input, *args, **options)
    return values, indices.clamp_min(1) if input.ndim else indices


def loses_its_indices(input, *args):
    values, indices = topk(input, *args)
    return values, indices.flip(-1)


def ignores_causality(*args, is_causal=False, **options):
    return scaled_dot_product_attention(*args, **options)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize(
    ("name", "column", "fault", "complaint"),
    [
        ("sort", "bool", repeats_an_index, "distinct indices"),
        ("topk", "int64", loses_its_indices, "select the values"),
        ("nn.functional.scaled_dot_product_attention", "float32", ignores_causality, "Not equal"),
        ("exp", "float32", lambda input: input.exp() * 1.0001, "Not equal"),
    ],
)
def test_a_planted_fault_is_caught(name, column, fault, complaint, monkeypatch, device):
    monkeypatch.setattr(f"{wgpu_tensor.__name__}.{name}", fault)
    with pytest.raises(AssertionError, match=complaint):
        check_entry(name, column)
