"""The diffusion and search pages, with small models served from loopback, on a phone's screen."""

import numpy as np
import pytest
from playwright.sync_api import expect
from system.browser.harness import serving
from system.browser.visiting import PATIENCE_MS, assert_fits_the_screen, check_layouts, outcome
from system.demos.tiny_diffusion import reference_steps, save_pipeline
from system.demos.tiny_encoder import reference_ranking, save_encoder

import wgpu_tensor

MARKUP = "<img src=x onerror=alert(1)> héllo"
CANVAS_BYTES = "[...pictures.getContext('2d').getImageData(0, 0, pictures.width, pictures.height).data]"


def load_by_keyboard(page, url, then_focused):
    page.set_viewport_size({"width": 360, "height": 740})
    page.set_default_timeout(PATIENCE_MS)
    page.emulate_media(reduced_motion="reduce")  # animations take much of a software renderer's time
    page.goto(url)
    expect(page.locator("#device")).to_contain_text("Adapter", timeout=PATIENCE_MS)
    page.press("#model", "Enter")
    page.locator(f"{then_focused}:focus, #failure:visible").wait_for()
    assert page.text_content("#failure") == ""


def submit(page, button):
    page.keyboard.press("Enter")
    expect(page.locator(button)).to_be_enabled(timeout=PATIENCE_MS)
    assert_fits_the_screen(page)
    return outcome(page)


def test_the_diffusion_page_draws_what_diffusers_does(site, page, tmp_path):
    # One level keeps down the number of shaders to compile.
    blocks = {"down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"]}
    reference, scheduler = save_pipeline(tmp_path / "model", block_out_channels=[8], **blocks)
    with serving(site, {"models": tmp_path}) as server:
        load_by_keyboard(page, f"{server.url}diffusion.html?model=/models/model/", "#generate")
        page.fill("#steps", "4")
        assert submit(page, "#generate") == ""
        noise = wgpu_tensor.randn(1, 3, 8, 8, generator=wgpu_tensor.Generator().manual_seed(0))
        *_, expected = reference_steps(reference, scheduler, noise.numpy(), 4)
        drawn = np.reshape(page.evaluate(CANVAS_BYTES), (1, 8, 8, 4))
        np.testing.assert_allclose(drawn[..., :3], expected, atol=1)
        assert page.locator("#times td").all_text_contents()[:2] == ["1", "4"]

        page.fill("#steps", "1000")
        page.press("#generate", "Enter")
        expect(page.locator("#readout")).to_contain_text("of 1000", timeout=PATIENCE_MS)
        assert submit(page, "#generate") == ""  # the focus has moved to Stop
        assert page.text_content("#readout").endswith("stopped") and page.locator("#times tr").count() == 1

        page.fill("#steps", "1001")
        assert "must be from 1 to 1000" in submit(page, "#generate")
        page.fill("#model", "/models/missing")
        assert f"config.json is missing from {server.url}models/missing." in submit(page, "#load")

        # The model stays, and a lone step takes noise away too.
        page.fill("#steps", "1")
        assert submit(page, "#generate") == ""
        (expected,) = reference_steps(reference, scheduler, noise.numpy(), 1)
        np.testing.assert_allclose(
            np.reshape(page.evaluate(CANVAS_BYTES), drawn.shape)[..., :3], expected, atol=1
        )
        check_layouts(page, "diffusion")


def test_the_search_page_ranks_as_onnx_runtime_does(site, page, tmp_path):
    tokenizer = save_encoder(tmp_path / "model")
    passages = ["a cat", MARKUP, "zebras buzz"]
    with serving(site, {"models": tmp_path}) as server:
        load_by_keyboard(page, f"{server.url}search.html?model=/models/model", "#query")
        assert "Dogs and cats" in page.input_value("#passages")
        page.fill("#passages", "\n".join(passages))
        page.fill("#query", "hello")
        assert submit(page, "#search") == ""
        scores, ranked = zip(
            *reference_ranking(tmp_path / "model/onnx/model.onnx", tokenizer, passages, "hello"), strict=True
        )
        assert tuple(page.locator("#results span").all_text_contents()) == ranked
        shown = page.locator("#results b").all_text_contents()
        assert tuple(map(float, shown)) == pytest.approx(scores, abs=6e-4)

        page.fill("#passages", " ")
        page.focus("#query")
        assert "There are no passages" in submit(page, "#search")
