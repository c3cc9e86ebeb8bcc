"""Small random models in Hugging Face's layout, and what transformers makes of them."""

import json
from copy import deepcopy

import tokenizers
import torch
import transformers

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
SPECIAL_TOKENS = ["<start>", "<end>"]
START, END = 256, 257
TEMPLATE = """\
{% for message in messages %}
{{ bos_token }}{{ message.role }}: {{ message.content }}{{ eos_token }}
{% endfor %}
{% if add_generation_prompt %}{{ bos_token }}assistant: {% endif %}"""
SIZES = {
    "vocab_size": 272,  # more than the tokenizer has, as in Qwen2
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
}


_ROPE = {"rope_type": "default", "rope_theta": 100.0}
YARN = {**_ROPE, "rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 24}
LONGROPE = {**_ROPE, "rope_type": "longrope", "short_factor": [1, 1.2, 2, 3], "long_factor": [3, 5.5, 9, 20]}
_PHI = {"family": "phi3", "pad_token_id": END}
# Each has a window, or an original context, that 40 tokens pass.
FAMILIES = {
    "mistral": {"family": "mistral", "sliding_window": 7, "head_dim": 16},
    "qwen3": {"family": "qwen3", "head_dim": 16, "rope_parameters": YARN, "max_position_embeddings": 96},
    "qwen3_moe": {
        "family": "qwen3_moe",
        "num_experts": 6,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 64,
        "norm_topk_prob": True,
    },
    "gemma3": {
        "family": "gemma3_text",
        "head_dim": 16,
        "query_pre_attn_scalar": 16,
        "sliding_window": 7,
        "num_hidden_layers": 6,
        "rope_parameters": {
            "full_attention": {**_ROPE, "rope_type": "linear", "factor": 8.0},
            "sliding_attention": {**_ROPE, "rope_theta": 20.0},
        },
    },
    "phi3": _PHI | {"sliding_window": 9},
    "phi4": _PHI
    | {
        "hidden_size": 64,
        "rope_parameters": LONGROPE | {"partial_rotary_factor": 0.5},
        "original_max_position_embeddings": 24,
        "tie_word_embeddings": True,
    },
}


def save_model(folder, family="llama", dtype=torch.bfloat16, max_shard_size="1GB", **settings):
    """Writes a model whose tokenizer has a token for each byte, so that most characters take several."""
    config = transformers.AutoConfig.for_model(
        family, **SIZES | deepcopy(settings), bos_token_id=START, eos_token_id=END
    )
    model = transformers.AutoModelForCausalLM.from_config(config)
    randomized(model).to(dtype).save_pretrained(folder, max_shard_size=max_shard_size)
    _byte_tokenizer().save(str(folder / "tokenizer.json"))
    tokenizer_settings = {"bos_token": "<start>", "eos_token": "<end>", "chat_template": TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(tokenizer_settings))
    return folder


def randomized(model):
    """Initialization leaves biases at 0 and norms at 1, which would hide their absence."""
    generator = torch.Generator().manual_seed(0)
    is_gemma = model.config.model_type.startswith("gemma")  # whose norms add the 1 themselves
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            parameter.normal_(1 if "norm" in name and not is_gemma else 0, 0.2, generator=generator)
    return model


def _byte_tokenizer():
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.BPE({each: at for at, each in enumerate(alphabet)}, [])
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL_TOKENS)
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        single="<start> $A", special_tokens=[("<start>", START)]
    )
    tokenizer.enable_truncation(16)  # left over from training in some real models, and not to be obeyed
    return tokenizer


def edit_json(path, **changes):
    """A change to None removes its key."""
    values = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: value for key, value in values.items() if value is not None}))


def reference_model(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def reference_tokens(model, prompt, count):
    ids = torch.tensor([prompt])
    output = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=count, do_sample=False)
    return output[0, len(prompt) :].tolist()


def reference_reply(folder, messages, count):
    """The greedy tokens and their text."""
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    tokens = reference_tokens(reference_model(folder), prompt, count)
    return tokens, tokenizer.decode(tokens, skip_special_tokens=True)
