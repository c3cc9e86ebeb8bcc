"""Pretrained language models, written in the public API."""

from .._api.namespaces import publish
from ._chat import Chat
from ._chat_data import read_chats
from ._config import Config, ExpertConfig, SamplingDefaults
from ._decoder import _Attention, _Decoder, _FeedForward, _GemmaNorm, _Layer, _RMSNorm
from ._experts import _Experts, _MixtureOfExperts, _Router
from ._finetuning import FineTuning
from ._linear import _FloatLinear, _PackedParts
from ._lora import _LoraLinear, load_adapter, remove_adapter
from ._rotary import RopeScaling
from .llama import Llama, load

__all__ = ["Chat", "FineTuning", "Llama", "load", "load_adapter", "read_chats", "remove_adapter"]


publish(
    globals(),
    pickled=[
        *(Config, ExpertConfig, RopeScaling, SamplingDefaults),
        *(_Attention, _Decoder, _FeedForward, _GemmaNorm, _Layer, _RMSNorm),
        *(_Experts, _MixtureOfExperts, _Router, _FloatLinear, _LoraLinear, _PackedParts),
    ],
)
