"""`topk` gives the start of the stable sort, whichever kernel finds it."""

import numpy as np
import pytest
import torch
from support.oracle import (
    INF,
    NAN,
    REALS,
    Case,
    Counted,
    assert_close,
    each_case,
    like_torch,
    noise,
    resident,
)

import wgpu_tensor
from wgpu_tensor.models._sampling import Sampler, Sampling

on_hardware = pytest.mark.parametrize("kernel_variants", ["hardware"], indirect=True)


def assert_starts_the_stable_sort(values, k, dtype="float32", dim=-1):
    ours, theirs = (lib.tensor(values).to(getattr(lib, dtype)) for lib in (wgpu_tensor, torch))
    for largest in (True, False):
        want = [each.narrow(dim, 0, k) for each in theirs.sort(dim=dim, descending=largest, stable=True)]
        assert_close(ours.topk(k, dim, largest), want)


# On either side of a sorted run, a block, a last block with fewer than k, and the largest k.
@pytest.mark.parametrize(
    ("rows", "length", "k"),
    [
        (70, 7, 3),
        (70, 33, 1),
        (5, 70, 70),
        (5, 700, 500),
        (70, 64, 8),
        (9, 100, 25),
        (3, 1024, 256),
        (3, 1025, 3),
        (2, 2050, 50),
        (2, 5000, 512),
        (2, 5000, 513),
        (1, 151_936, 50),
        (0, 100, 5),
    ],
)
def test_ties_keep_their_order(rows, length, k, kernel_variants):
    assert_starts_the_stable_sort(
        np.random.default_rng(0).integers(-length // 9, length // 9, (rows, length)), k
    )


@pytest.mark.parametrize("dtype", ["bool", *REALS])
def test_every_dtype_up_to_its_limits(dtype, kernel_variants):
    if "float" in dtype:
        choices = np.array([NAN, -NAN, INF, -INF, 0.0, -0.0, 1.0, -1.0, 6e4], np.float32)
    elif dtype == "bool":
        choices = np.array([False, True])
    else:
        limits = np.iinfo(dtype)
        choices = np.array([limits.min, limits.min + 1, 0, 1, limits.max // 3, limits.max - 1, limits.max])
    rng = np.random.default_rng(0)
    # Rows of one value tie with the padding of a block, if that value is the worst.
    alike = np.repeat(choices[:, None], 1030, 1)
    rare = np.where(rng.random((4, 1030)) < 0.02, rng.choice(choices, (4, 1030)), choices[len(choices) // 2])
    assert_starts_the_stable_sort(np.concatenate([alike, rare]), 20, dtype)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_on_the_cpu(device):
    assert_starts_the_stable_sort(np.random.default_rng(0).choice([NAN, 0.0, -0.0, 1.0], (3, 40)), 25)


def test_rows_longer_than_a_binding(kernel_variants, small_bindings):
    assert_starts_the_stable_sort(np.random.default_rng(0).integers(0, 300, (2500, 3)), 7, dim=0)


@each_case(
    [
        Case("x.topk(5), x.topk(3, 0, largest=False)", x=(40, 1100)),
        Case("(x.t() * y + 1).topk(4)", x=(1100, 3), y=(1100,)),
        Case("x.exp().topk(9, 1).indices + 1", x=(2, 50, 3)),
    ]
)
def test_matches_torch_with_gradients(case, kernel_variants):
    case.check()


@like_torch
def test_vmap_and_forward_mode(lib):
    def best(row):
        return row.topk(3).values

    x = noise(lib, 4, 70, 2)
    batched = lib.func.vmap(lambda each: tuple(each.topk(3)), in_dims=2)(x)
    slopes = lib.func.vmap(lib.func.grad(lambda row: best(row).square().sum()))(x[..., 0])
    return batched, slopes, lib.func.jvp(best, (x[..., 0],), (x[..., 1],))


@on_hardware
def test_a_vocabulary_takes_three_dispatches(kernel_variants):
    logits = resident(noise(wgpu_tensor, 1, 151_936))
    with Counted() as counted:
        best = logits.topk(50)
        wgpu_tensor.webgpu.synchronize()
    assert (counted.dispatches, best.values.shape) == (3, (1, 50))


@pytest.mark.parametrize(("top_k", "top_p"), [(1, 1), (40, 1), (40, 0.8), (0, 0.8), (5000, 0.8)])
def test_sampling_draws_what_it_would_from_sorted_logits(top_k, top_p, kernel_variants, monkeypatch):
    logits = (noise(wgpu_tensor, 1, 30, 3000) * 4).round() / 4

    def draw():
        generator = wgpu_tensor.Generator("webgpu").manual_seed(5)
        return (
            Sampler.of([Sampling(1.5, top_k, top_p)], [generator], [[]], 3000, logits.device)
            .choose(logits)
            .tolist()
        )

    def by_sorting(x, k):
        values, indices = whole = x.sort(descending=True)
        return type(whole)(values[..., :k], indices[..., :k])

    drawn = draw()
    monkeypatch.setattr(wgpu_tensor.Tensor, "topk", by_sorting)
    assert drawn == draw()
