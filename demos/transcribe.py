"""Transcribes a WAV file with `transformers`' own Whisper, which real PyTorch hands to the GPU.

pip install ".[demos,torch]" transformers
python demos/transcribe.py speech.wav
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
import soundfile
import soxr
import torch
from numpy.typing import NDArray
from transformers import WhisperForConditionalGeneration, WhisperProcessor

from wgpu_tensor.bridge import backend  # "wgpu_tensor" names it too, once the package is installed


def read_sound(path: Path, rate: int) -> NDArray[np.float32]:
    """One channel at `rate` samples a second, whatever the file has."""
    try:
        channels, own_rate = soundfile.read(path, dtype="float32", always_2d=True)
    except soundfile.LibsndfileError as error:
        raise ValueError(f"cannot read {path}: {error.error_string}") from None
    if not len(channels):
        raise ValueError(f"{path} holds no sound")
    return soxr.resample(channels.mean(1), own_rate, rate)


def transcribe(path: Path, name: str, language: str | None) -> str:
    processor = WhisperProcessor.from_pretrained(name)
    listener = processor.feature_extractor
    sound = read_sound(path, listener.sampling_rate)
    is_long = len(sound) > listener.n_samples  # then timestamps say where each next window starts
    inputs = listener(
        sound,
        sampling_rate=listener.sampling_rate,
        truncation=False,
        padding="longest" if is_long else "max_length",
        return_attention_mask=True,
        return_tensors="pt",
    )

    model = WhisperForConditionalGeneration.from_pretrained(name, use_safetensors=True, dtype=torch.float32)
    model.get_encoder().compile(backend=backend)  # `generate` calls this once for each window,
    model.compile(backend=backend)  # and this once for each token
    tokens = model.generate(**inputs, language=language, return_timestamps=is_long)
    return processor.batch_decode(tokens, skip_special_tokens=True)[0].strip()


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints what is said in a recording.")
    parser.add_argument("recording", type=Path, help="WAV, FLAC, Ogg or MP3, of any rate and channel count")
    parser.add_argument(
        "--model", default="openai/whisper-tiny", help="a folder or a Hub name (default: %(default)s)"
    )
    parser.add_argument("--language", help="such as en or french (default: the model's guess)")
    args = parser.parse_args()
    if not args.recording.is_file():
        parser.error(f"there is no file {args.recording}")
    try:
        print(transcribe(args.recording, args.model, args.language))
    except (OSError, ValueError) as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()
