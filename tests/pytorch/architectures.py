"""Shrinks an architecture of `transformers` to a small random model, and compares the device with the CPU."""

import copy
import inspect
import warnings

import torch
import transformers
from torch.utils._pytree import tree_leaves

from wgpu_tensor.pytorch import _on_host

TOLERANCE = 1e-4
MOST_PARAMETERS = 5_000_000
VOCABULARY, TOKENS = 128, 8

_LAYERS = "num_hidden_layers num_layers n_layer n_layers encoder_layers decoder_layers num_decoder_layers"
_LARGEST = {
    VOCABULARY: "vocab_size src_vocab_size tgt_vocab_size decoder_vocab_size vocab_size_per_layer_input",
    64: "image_size intermediate_size d_ff d_inner ffn_dim encoder_ffn_dim decoder_ffn_dim ffn_hidden_size "
    "dim_feedforward mlp_dim dense_intermediate_size intermediate_size_mlp",
    32: "hidden_size d_model n_embd dim emb_dim embed_dim embedding_size embedding_dim hidden_dim "
    "projection_dim word_embed_proj_dim output_hidden_size out_hidden_size moe_intermediate_size "
    "shared_expert_intermediate_size shared_intermediate_size expert_ffn_hidden_size conv_dim hidden_sizes "
    "pooler_hidden_size max_source_positions",
    16: "head_dim d_kv d_head kv_channels attention_head_dim v_head_dim qk_head_dim kv_lora_rank q_lora_rank "
    "linear_key_head_dim linear_value_head_dim mamba_d_state state_size ssm_state_size num_mel_bins",
    8: "qk_rope_head_dim qk_nope_head_dim rotary_dim chunk_size mamba_chunk_size num_queries",
    4: "num_experts num_local_experts n_routed_experts moe_num_experts linear_num_key_heads "
    "linear_num_value_heads",
    2: f"{_LAYERS} depth num_attention_heads num_key_value_heads n_head n_heads num_heads "
    "encoder_attention_heads decoder_attention_heads num_experts_per_tok moe_topk moe_k top_k_experts",
    1: "depths n_group topk_group n_groups first_k_dense_replace",
}
LARGEST = {name: size for size, names in _LARGEST.items() for name in names.split()}


class Unsuitable(Exception):
    """The CPU gives nothing to compare with."""


def shrunken(settings):
    """Caps each size that is known by name. Two layers remain, which are of two kinds if the model's are."""
    layers = next((settings[name] for name in _LAYERS.split() if type(settings.get(name)) is int), 0)

    def small(name, value):
        if isinstance(value, dict):
            return shrunken(value)
        if isinstance(value, list) and len(value) == layers > 2 and name not in LARGEST:
            return [value[0], next((each for each in value if each != value[0]), value[0])]
        if isinstance(value, list | tuple):
            return type(value)(small(name, each) for each in value)
        if type(value) is int and str(name).endswith(("token_id", "token_index")) and value >= VOCABULARY:
            return VOCABULARY - 1 - value % 16
        return min(value, LARGEST.get(name, value)) if type(value) is int else value

    return {name: small(name, value) for name, value in settings.items()}


def small_model(model_type):
    default = transformers.AutoConfig.for_model(model_type)
    config = type(default).from_dict(shrunken(default.to_dict()))
    with torch.device("meta"):
        count = transformers.AutoModel.from_config(copy.deepcopy(config)).num_parameters()
    if count > MOST_PARAMETERS:
        raise Unsuitable(f"it still has {count} parameters")
    model = transformers.AutoModel.from_config(config, dtype=torch.float32)
    with torch.no_grad():
        for each in model.parameters():  # some start at zero, which would hide whole branches
            if each.is_floating_point():
                each.add_(torch.randn_like(each), alpha=0.05)
    return model.eval()


def candidate_inputs(model):
    """All the inputs that the model names and that we can make up, and then its text alone."""
    vision = getattr(model.config, "vision_config", None) or model.config
    side = getattr(vision, "image_size", None) or 64
    image = side if isinstance(side, list | tuple) else (side, side)
    frames = 2 * getattr(model.config, "max_source_positions", 16)
    known = {
        "input_ids": torch.randint(3, 20, (2, TOKENS)),
        "attention_mask": (torch.arange(TOKENS) < torch.tensor([[TOKENS], [TOKENS - 2]])).long(),
        "decoder_input_ids": torch.randint(3, 20, (2, 4)),
        "pixel_values": torch.randn(2, getattr(vision, "num_channels", 3), *image),
        "input_values": torch.randn(2, 2000),
        "input_features": torch.randn(2, getattr(model.config, "num_mel_bins", 16), frames),
    }
    named = {name: known[name] for name in inspect.signature(model.forward).parameters if name in known}
    if "input_ids" not in named:
        return [{name: value for name, value in named.items() if name != "attention_mask"}]
    return [named, {name: value for name, value in named.items() if not value.is_floating_point()}]


def results_of(model, inputs, device):
    """The outputs, and the parameters' gradients for a random weighting of them."""
    model = copy.deepcopy(model).to(device)
    result = model(**{name: value.to(device) for name, value in inputs.items()})
    outputs = [each for each in tree_leaves(result) if isinstance(each, torch.Tensor) and each.numel()]
    generator = torch.Generator().manual_seed(0)
    tracked = [each for each in outputs if each.requires_grad]
    torch.autograd.backward(tracked, [torch.randn(x.shape, generator=generator).to(x) for x in tracked])
    gradients = {name: each.grad.cpu() for name, each in model.named_parameters() if each.grad is not None}
    return {f"output {at}": each.detach().cpu() for at, each in enumerate(outputs)}, gradients


def reference(model_type):
    """A model, its inputs, and the CPU's results, which are finite and the same each time."""
    torch.manual_seed(0)
    try:
        model = small_model(model_type)
        candidates = candidate_inputs(model)
    except Exception as error:
        raise Unsuitable(repr(error)) from error
    for inputs in candidates:
        state = torch.get_rng_state()
        try:
            outputs, gradients = results_of(model, inputs, "cpu")
        except Exception as error:
            reason = repr(error)
            continue
        if not gradients or not all(each.isfinite().all() for each in (outputs | gradients).values()):
            raise Unsuitable("its results are missing, or not finite")
        if not state.equal(torch.get_rng_state()):  # some draw numbers that they do not use
            again = results_of(model, inputs, "cpu")[0]
            if not all(map(torch.equal, outputs.values(), again.values())):
                raise Unsuitable("its results are random")
        return model, inputs, (outputs, gradients)
    raise Unsuitable(reason)


def check(model_type):
    """Raises unless the device, with no op on the CPU, gives the CPU's outputs and gradients."""
    with warnings.catch_warnings(action="ignore"):
        model, inputs, expected = reference(model_type)
        _on_host._reported.clear()  # each warning comes only once
        warnings.filterwarnings("error", ".* runs? on the CPU")
        actual = results_of(model, inputs, "webgpu")
    # A gradient that should cancel, as that of a key's bias does, holds only the others' rounding.
    floors = 0, max(each.abs().max().item() for each in expected[1].values() if each.numel()) / 100
    for ours, theirs, floor in zip(actual, expected, floors, strict=True):
        assert ours.keys() == theirs.keys()
        for name, value in theirs.items():
            scale = max(value.abs().max().item(), floor) if value.is_floating_point() and value.numel() else 0
            torch.testing.assert_close(
                ours[name], value, rtol=0, atol=TOLERANCE * scale, msg=lambda text, at=name: f"{at}: {text}"
            )
