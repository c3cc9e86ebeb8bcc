"""Pretrained language models, written in the public API."""

from .._api.namespaces import publish
from ._chat import Chat
from ._config import Config, ExpertConfig, SamplingDefaults
from ._decoder import _Attention, _Decoder, _FeedForward, _GemmaNorm, _Layer, _RMSNorm
from ._experts import _Experts, _MixtureOfExperts, _Router
from ._linear import _FloatLinear, _PackedParts
from ._rotary import RopeScaling
from .llama import Llama, load

__all__ = ["Chat", "Llama", "load"]


publish(
    globals(),
    pickled=[
        *(Config, ExpertConfig, RopeScaling, SamplingDefaults),
        *(_Attention, _Decoder, _FeedForward, _GemmaNorm, _Layer, _RMSNorm),
        *(_Experts, _MixtureOfExperts, _Router, _FloatLinear, _PackedParts),
    ],
)
