"""The autotuner checks its candidates, remembers its choice, and ignores a damaged cache."""

import json

import pytest
from support.oracle import Counted, assert_close, noise
from support.paths import FIXTURES

import wgpu_tensor as torch
from wgpu_tensor._executors.webgpu import autotune

VERSION_1 = FIXTURES / "autotune_v1.json"


@pytest.fixture
def cache(gpu, tmp_path, monkeypatch):
    # Every candidate is a shader to compile, and two are enough to choose between.
    everyone = autotune._candidates
    names = "default", "staged-64x64"
    monkeypatch.setattr(autotune, "_candidates", lambda own: {name: everyone(own)[name] for name in names})
    yield tmp_path / "folder" / "cache.json"
    torch.webgpu.autotune(False)


def dispatches_for_a_product(cache, rows=100):
    torch.webgpu.autotune(cache=cache)
    a, b = noise(torch, rows, 120), noise(torch, 110, 120, seed=1)
    with Counted() as counted:
        result = (a @ b.T + 1).cpu()
    assert_close(result, a.cpu() @ b.cpu().T + 1)
    return counted.dispatches


def choices(cache):
    (own,) = json.loads(cache.read_text())["adapters"].values()
    return list(own.values())


def test_tries_once_and_then_remembers_for_similar_sizes(cache):
    assert dispatches_for_a_product(cache) > 4
    assert choices(cache) in (["default"], ["staged-64x64"])
    assert dispatches_for_a_product(cache, rows=90) == 1


def test_a_wrong_candidate_loses_however_fast(cache, gpu, monkeypatch):
    pipeline = gpu.gpu.pipeline

    def with_an_idle_staged_kernel(text, *rest):
        return pipeline(text.replace("k < tile.k_end; k += DEPTH", "k < tile.k_start; k += DEPTH"), *rest)

    monkeypatch.setattr(gpu.gpu, "pipeline", with_an_idle_staged_kernel)
    monkeypatch.setattr(autotune, "_WORTHWHILE", 1e9)
    dispatches_for_a_product(cache)
    assert choices(cache) == ["default"]


@pytest.mark.parametrize(
    "damage",
    [str, lambda text: text[:40], lambda text: "[]", lambda text: text.replace('"staged 64"', "[3]")],
)
def test_reads_version_1_and_ignores_damage(cache, gpu, damage):
    adapter = gpu.gpu.adapter
    cache.parent.mkdir()
    cache.write_text(damage(VERSION_1.read_text().replace("ADAPTER", f"{adapter} {adapter.driver}")))
    assert (dispatches_for_a_product(cache) == 1) == (damage is str)
    assert choices(cache) in ([["staged 64"]] if damage is str else [["default"], ["staged-64x64"]])


def test_every_choice_of_version_1_names_a_variant(gpu):
    stored = ["default", "staged 64", "staged 128", "unsplit"]
    stored += [f"registers {tile}" for tile in ("4x4", "8x4", "8x8", "16x8")]
    assert (
        len({autotune._variant_named(each) for each in stored} & set(autotune._candidates(gpu.tuning))) == 8
    )
