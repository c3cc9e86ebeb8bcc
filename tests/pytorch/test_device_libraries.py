"""Hugging Face's libraries give on the device what they give on the CPU, with no op left to the CPU."""

import copy

import numpy as np
import pytest
import torch
import transformers
from architectures import check
from support import tiny_models
from support.bridged import cost_of
from torch import nn

pytestmark = pytest.mark.usefixtures("strict")
DEVICE = "webgpu"


def on_both(function):
    results = []
    for device in (DEVICE, "cpu"):
        torch.manual_seed(0)
        results.append(function(device))
    return results


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    options = {"dtype": torch.float32, "tie_word_embeddings": True, "num_hidden_layers": 1}
    return tiny_models.save_model(tmp_path_factory.mktemp("model"), **options)


def loaded(name, device):
    model = transformers.AutoModelForCausalLM.from_pretrained(name, device_map=device, dtype=torch.float32)
    assert {each.device.type for each in (*model.parameters(), *model.buffers())} == {device}
    assert model.lm_head.weight is model.get_input_embeddings().weight
    return model


def generated(folder, device, **options):
    ids = torch.tensor([[0, 0, 7, 8], [3, 4, 5, 6]], device=device)
    options |= {
        "max_new_tokens": 3,
        "pad_token_id": 0,
        "return_dict_in_generate": True,
        "output_logits": True,
    }
    result = loaded(folder, device).generate(ids, attention_mask=(ids > 0).long(), **options)
    assert result.sequences.device.type == device
    return result.sequences.cpu(), torch.stack(result.logits).cpu()


@pytest.mark.parametrize(
    "options",
    [
        {},
        pytest.param({"num_beams": 2, "repetition_penalty": 1.3}, marks=pytest.mark.long),
        pytest.param({"cache_implementation": "static"}, marks=pytest.mark.long),
    ],
    ids=["greedy", "beams", "static cache"],
)
def test_generate(folder, options):
    torch.testing.assert_close(*on_both(lambda device: generated(folder, device, **options)))


@pytest.mark.long
def test_sampling_follows_the_seed_and_keeps_to_the_likeliest_tokens(folder):
    def sampled(seed):
        torch.manual_seed(seed)
        return generated(folder, DEVICE, do_sample=True, top_k=5, top_p=0.95, temperature=2.0)

    tokens, logits = sampled(0)
    assert (logits.topk(5).indices == tokens[:, 4:].T.unsqueeze(-1)).any(-1).all()
    assert tokens.equal(sampled(0)[0]) and not tokens.equal(sampled(1)[0])


def test_trainer_chooses_the_device_unless_told(tmp_path):
    for options, device in ({"use_cpu": True}, "cpu"), ({"bf16": True}, DEVICE):
        assert transformers.TrainingArguments(tmp_path, **options).device.type == device


@pytest.mark.long
def test_trainer_with_a_lora(folder, tmp_path):
    import peft

    rows = [{"input_ids": each, "labels": each} for each in torch.randint(256, (4, 4))]

    def train(device):
        lora = peft.LoraConfig(r=2, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM")
        model = peft.get_peft_model(tiny_models.reference_model(folder), lora)
        arguments = transformers.TrainingArguments(
            tmp_path / device,
            use_cpu=device == "cpu",
            per_device_train_batch_size=2,
            per_device_eval_batch_size=2,
            max_steps=3,
            learning_rate=1e-2,
            logging_steps=1,
            save_steps=2,
            report_to=[],
        )
        trainer = transformers.Trainer(model, arguments, train_dataset=rows)
        trainer.train()
        losses = [each["loss"] for each in trainer.state.log_history[:3]]
        trainer.train(resume_from_checkpoint=str(tmp_path / device / "checkpoint-2"))
        assert model.device.type == device
        weights = {name: each.cpu() for name, each in peft.get_peft_model_state_dict(model).items()}
        assert all(each.any() for each in weights.values())
        return losses, weights, trainer.evaluate(rows)["eval_loss"]

    torch.testing.assert_close(*on_both(train), rtol=1e-4, atol=1e-4)


@pytest.mark.long
@pytest.mark.parametrize("half", ["bf16", "fp16"])
def test_trainer_in_mixed_precision(folder, tmp_path, half):
    ids, model = torch.randint(256, (1, 4)), tiny_models.reference_model(folder)
    before, dtypes = model(ids, labels=ids).loss.item(), set()
    model.lm_head.register_forward_hook(lambda *call: dtypes.add(call[-1].dtype))
    options = {"max_steps": 8, "learning_rate": 1e-2, "logging_steps": 1, "report_to": [], half: True}
    arguments = transformers.TrainingArguments(tmp_path, activation_checkpointing=True, **options)
    trainer = transformers.Trainer(model, arguments, train_dataset=[{"input_ids": ids[0], "labels": ids[0]}])
    trainer.train()
    first, *_, last = (each["loss"] for each in trainer.state.log_history[:8])
    assert first == pytest.approx(before, rel=0.02) and last < first - 0.5
    assert dtypes == {torch.bfloat16 if half == "bf16" else torch.float16} and model.device.type == DEVICE


@pytest.mark.filterwarnings("ignore:WebGPU does not tell")
def test_an_automatic_device_map_chooses_the_device(folder):
    assert transformers.AutoModel.from_pretrained(folder, device_map="auto").device == torch.device(DEVICE, 0)


class Residual(nn.Sequential):
    def forward(self, x):
        return super().forward(x).add_(x).relu_()


def test_a_step_of_a_residual_network_moves_only_its_batch_and_its_loss():
    def train(device):
        block = Residual(nn.Conv2d(4, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4))
        head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3)
        model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.MaxPool2d(2), block, *head).to(device)
        optimizer, losses = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9), []

        def step():
            images, labels = torch.randn(2, 3, 8, 8).to(device), torch.randint(3, (2,)).to(device)
            loss = nn.functional.cross_entropy(model(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
            torch.webgpu.synchronize()

        step()
        cost = cost_of(step)
        return (cost["bytes_uploaded"], cost["bytes_downloaded"]), (losses, model.state_dict())

    (moved, actual), (_, expected) = on_both(train)
    assert moved == (2 * 3 * 8 * 8 * 4 + 2 * 8, 4)
    assert (expected[1]["2.1.running_var"] != 1).all()
    torch.testing.assert_close(actual, expected, rtol=1e-5, atol=1e-5, check_device=False)


@pytest.mark.parametrize("model_type", ["bert", "mixtral"])
def test_an_architecture(model_type):
    check(model_type)


@pytest.mark.long
@pytest.mark.parametrize(
    "scheduler", ["DDIM", "EulerDiscrete", "DPMSolverMultistep", "PNDM", "UniPCMultistep"]
)
@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_stable_diffusion(scheduler):
    import diffusers
    from bridge.test_bridge_models import built, conditional_unet, vae

    text = transformers.CLIPTextConfig(
        **tiny_models.SIZES | {"hidden_size": 12}, bos_token_id=0, eos_token_id=2
    )
    encoder, ids = transformers.CLIPTextModel(text).eval(), torch.randint(3, 99, (2, 5))

    def draw(device):
        pipeline = diffusers.StableDiffusionPipeline(
            vae=built(vae)[0],
            unet=built(conditional_unet)[0],
            text_encoder=copy.deepcopy(encoder),
            scheduler=getattr(diffusers, f"{scheduler}Scheduler")(steps_offset=1),
            requires_safety_checker=False,
            **dict.fromkeys(["tokenizer", "safety_checker", "feature_extractor"]),
        ).to(device)
        assert pipeline.device.type == device
        wanted, unwanted = pipeline.text_encoder(ids.to(device))[0].chunk(2)
        options = {"height": 16, "width": 16, "num_inference_steps": 4, "output_type": "np"}
        generator = torch.Generator().manual_seed(0)  # the CPU's, so that the noise is the same
        return pipeline(
            prompt_embeds=wanted, negative_prompt_embeds=unwanted, generator=generator, **options
        ).images

    actual, expected = on_both(draw)
    assert expected.std() > 0.05
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-4)


@pytest.mark.long
def test_a_real_language_model():
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_models.SMOLLM2)
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")

    def reply(device):
        tokens = loaded(tiny_models.SMOLLM2, device).generate(**prompt.to(device), max_new_tokens=7)
        return tokenizer.decode(tokens[0])

    actual, expected = on_both(reply)
    assert actual == expected and "Paris" in actual


@pytest.mark.long
def test_a_whisper_pipeline():
    seconds = np.arange(32000, dtype=np.float32) / 16000
    sound = np.sin(2 * np.pi * 220 * seconds * (1 + seconds)) * np.sin(9 * seconds)

    def transcribe(device):
        pipeline = transformers.pipeline("automatic-speech-recognition", "openai/whisper-tiny", device=device)
        assert pipeline.model.device.type == device
        logits = []
        pipeline.model.proj_out.register_forward_hook(lambda *call: logits.append(call[-1].cpu().clone()))
        options = {"max_new_tokens": 5, "num_beams": 1, "language": "en"}
        return pipeline(sound, generate_kwargs=options), logits

    (actual, actual_logits), (expected, expected_logits) = on_both(transcribe)
    assert actual == expected and expected_logits
    torch.testing.assert_close(actual_logits, expected_logits, rtol=1e-4, atol=1e-3)
