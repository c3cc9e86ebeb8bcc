"""A small random voice with Piper's inputs, and the sound that ONNX Runtime makes with any voice."""

import io
import json
import wave

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from piper import PiperVoice, SynthesisConfig
from piper.phoneme_ids import DEFAULT_PHONEME_ID_MAP

VOICE_FOLDER = "en/en_US/ljspeech/medium"
VOICE_FILE = f"{VOICE_FOLDER}/en_US-ljspeech-medium.onnx"
# As in a real voice, the length depends on the data: here, the loud samples are dropped.
GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
voice (int64[1, length] input, int64[1] input_lengths, float[3] scales) => (float[1, samples] output)
    <int64[1] flat = {-1}, int64 first = {0}, int64 second = {1}, float limit = {0.9}>
{
    sounds = Gather(table, input)
    clean = Reshape(sounds, flat)
    pace = Gather(scales, second)
    bound = Mul(limit, pace)
    is_kept = Less(clean, bound)
    kept = NonZero(is_kept)
    chosen = Gather(clean, kept)
    noise = RandomNormalLike(chosen)
    strength = Gather(scales, first)
    scaled = Mul(noise, strength)
    output = Add(chosen, scaled)
}
"""
CONFIG = {
    "audio": {"sample_rate": 8000},
    "espeak": {"voice": "en-us"},
    "inference": {"noise_scale": 0.667, "length_scale": 1, "noise_w": 0.8},
    "phoneme_id_map": DEFAULT_PHONEME_ID_MAP,
    "num_symbols": 256,
    "num_speakers": 1,
}


def save_voice(file):
    model = onnx.parser.parse_model(GRAPH)
    table = np.random.default_rng(0).normal(0, 0.5, (256, 64)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    file.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, file)
    file.with_suffix(".onnx.json").write_text(json.dumps(CONFIG))
    return file


def assert_sounds_like_piper(wav, file, text, speed=1):
    """Piper's own program runs the voice on ONNX Runtime, with the noise off."""
    voice = PiperVoice.load(file)
    assert isinstance(voice.session, onnxruntime.InferenceSession)
    settings = SynthesisConfig(noise_scale=0, noise_w_scale=0, length_scale=1 / speed)
    expected = np.concatenate([each.audio_float_array for each in voice.synthesize(text, settings)])
    with wave.open(io.BytesIO(wav)) as sound:
        assert (sound.getnchannels(), sound.getframerate()) == (1, voice.config.sample_rate)
        samples = np.frombuffer(sound.readframes(sound.getnframes()), np.int16) / 32767
    np.testing.assert_allclose(samples, expected, atol=1e-3)
