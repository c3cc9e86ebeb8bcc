"""Small random models of `transformers` and `diffusers`, with no op left to PyTorch."""

import copy

import pytest
import torch
from support.bridged import assert_same, compiled

CLOSE = {"rtol": 1e-4, "atol": 1e-4}
ENCODER = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}


def tokens(length):
    return torch.randint(3, 60, (2, length))


def padding(length):
    return (torch.arange(length) < torch.tensor([[length], [length - 3]])).long()


def qwen2(layers=2):
    from transformers import Qwen2Config, Qwen2ForCausalLM

    config = Qwen2Config(vocab_size=64, num_key_value_heads=2, **ENCODER | {"num_hidden_layers": layers})
    return Qwen2ForCausalLM(config), {
        "input_ids": tokens(9),
        "attention_mask": padding(9),
        "use_cache": False,
    }


def t5():
    from transformers import T5Config, T5ForConditionalGeneration

    config = T5Config(vocab_size=64, d_model=32, d_kv=8, d_ff=48, num_layers=2, num_heads=4)
    # Long enough for every bucket of relative positions whose edge is a whole logarithm.
    inputs = {"input_ids": tokens(70), "attention_mask": padding(70), "decoder_input_ids": tokens(5)}
    return T5ForConditionalGeneration(config), inputs | {"use_cache": False}


def bert():
    from transformers import BertConfig, BertModel

    return BertModel(BertConfig(vocab_size=64, **ENCODER)), {
        "input_ids": tokens(9),
        "attention_mask": padding(9),
    }


def vit():
    from transformers import ViTConfig, ViTForImageClassification

    config = ViTConfig(image_size=16, patch_size=4, num_labels=5, **ENCODER)
    return ViTForImageClassification(config), {"pixel_values": torch.randn(2, 3, 16, 16)}


def whisper():
    from transformers import WhisperConfig, WhisperForConditionalGeneration

    sides = {"layers": 2, "attention_heads": 4, "ffn_dim": 48}
    config = WhisperConfig(
        vocab_size=64,
        num_mel_bins=10,
        d_model=32,
        max_source_positions=12,
        max_target_positions=8,
        **dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"], 1),
        **{f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sides.items()},
    )
    inputs = {"input_features": torch.randn(2, 10, 24), "decoder_input_ids": tokens(5), "use_cache": False}
    return WhisperForConditionalGeneration(config), inputs


def early_times():
    """Würstchen takes sines of 10,000 times these. Near 1, their last bit moves the result by 1%."""
    return torch.rand(2) / 100


def wuerstchen_prior():
    from diffusers.pipelines.deprecated.wuerstchen import WuerstchenPrior

    model = WuerstchenPrior(c_in=4, c=16, c_cond=12, c_r=8, depth=2, nhead=2)
    return model, {"x": torch.randn(2, 4, 6, 6), "r": early_times(), "c": torch.randn(2, 5, 12)}


def wuerstchen_decoder():
    from diffusers.pipelines.deprecated.wuerstchen import WuerstchenDiffNeXt

    model = WuerstchenDiffNeXt(
        c_r=8,
        c_cond=12,
        c_hidden=[16, 24],
        nhead=[-1, 2],
        blocks=[1, 1],
        level_config=["CT", "CTA"],
        inject_effnet=[False, True],
        effnet_embd=6,
        clip_embd=10,
    )
    conditions = {"effnet": torch.randn(2, 6, 3, 3), "clip": torch.randn(2, 5, 10)}
    return model, {"x": torch.randn(2, 4, 16, 16), "r": early_times(), **conditions}


def stable_diffusion_3():
    from diffusers import SD3Transformer2DModel

    model = SD3Transformer2DModel(
        sample_size=8,
        in_channels=4,
        out_channels=4,
        num_layers=2,
        attention_head_dim=8,
        num_attention_heads=2,
        joint_attention_dim=12,
        caption_projection_dim=16,
        pooled_projection_dim=10,
        pos_embed_max_size=6,
        dual_attention_layers=(0,),
        qk_norm="rms_norm",
    )
    conditions = {"encoder_hidden_states": torch.randn(2, 5, 12), "pooled_projections": torch.randn(2, 10)}
    return model, {
        "hidden_states": torch.randn(2, 4, 8, 8),
        "timestep": torch.tensor([3.0, 500.0]),
        **conditions,
    }


def conditional_unet():
    from diffusers import UNet2DConditionModel

    model = UNet2DConditionModel(
        block_out_channels=(8, 16),
        layers_per_block=1,
        norm_num_groups=4,
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        cross_attention_dim=12,
        attention_head_dim=2,
    )
    return model, {
        "sample": torch.randn(2, 4, 8, 8),
        "timestep": 37,
        "encoder_hidden_states": torch.randn(2, 5, 12),
    }


def vae():
    from diffusers import AutoencoderKL

    model = AutoencoderKL(
        block_out_channels=(8, 16),
        norm_num_groups=4,
        down_block_types=("DownEncoderBlock2D",) * 2,
        up_block_types=("UpDecoderBlock2D",) * 2,
    )
    return model, {"sample": torch.randn(2, 3, 16, 16)}


def built(build, *args):
    torch.manual_seed(0)
    model, inputs = build(*args)
    with torch.no_grad():
        for each in model.parameters():  # some start at zero, which would hide whole branches
            each.add_(torch.randn_like(each), alpha=0.05)
    return model.eval(), inputs


def test_a_language_model_matches_eager():
    model, inputs = built(qwen2, 1)
    with torch.no_grad():
        assert_same(compiled(model)(**inputs), model(**inputs), **CLOSE)


@pytest.mark.long
@pytest.mark.parametrize(
    "build",
    [
        qwen2,
        t5,
        bert,
        vit,
        whisper,
        wuerstchen_prior,
        wuerstchen_decoder,
        stable_diffusion_3,
        conditional_unet,
        vae,
    ],
)
def test_model_matches_eager(build):
    model, inputs = built(build)
    runner = compiled(model)
    with torch.no_grad():
        expected = model(**inputs)
        for _ in range(3):  # the third call is a replay
            assert_same(runner(**inputs), expected, **CLOSE)


@pytest.mark.long
def test_five_steps_of_training_give_the_same_losses():
    model, inputs = built(qwen2)

    def losses(model, wrap):
        optimizer, runner = torch.optim.AdamW(model.train().parameters(), lr=1e-2), wrap(model)
        for _ in range(5):
            loss = runner(**inputs, labels=inputs["input_ids"]).loss
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            yield loss.item()

    expected = list(losses(copy.deepcopy(model), lambda each: each))
    assert expected[-1] < 0.7 * expected[0]
    assert list(losses(model, compiled)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.long
def test_generation_with_a_growing_cache_gives_the_same_tokens():
    model, inputs = built(qwen2)
    prompt = {"input_ids": inputs["input_ids"], "attention_mask": inputs["attention_mask"].flip(1)}
    expected = model.generate(**prompt, max_new_tokens=6, do_sample=False)
    model.forward = compiled(model.forward, fullgraph=False)
    assert_same(model.generate(**prompt, max_new_tokens=6, do_sample=False), expected)
