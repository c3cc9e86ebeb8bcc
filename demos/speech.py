"""Speaks a text with a Piper voice, which is an ONNX file. The site's speech page runs this same file.

pip install ".[generate]" piper-tts
python demos/speech.py "Hello from the GPU." --output speech.wav

Of `piper-tts`, only the phonemizer is used. That is eSpeak NG, and both are under the GPL.
"""

from __future__ import annotations

import argparse
import asyncio
import io
import re
import textwrap
import time
import unicodedata
import wave
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pretrained import Config, find

from wgpu_tensor.onnx import InferenceSession

VOICES = "rhasspy/piper-voices"
DEFAULT_VOICE = "en_US-ljspeech-medium"
START, PAD, END = "^", "_", "$"
LONGEST_SENTENCE = 400  # phonemes; a longer one is said in parts, since attention grows with its square
# A clause ends at punctuation before a space, but not at the stop in "e.g. this".
CLAUSE = re.compile(r"""(.+?)(?:([,;:!?]|\.(?!\s+[a-z]))["'”’)\]]*(?:\s+|$)|$)""")  # noqa: RUF001

# Given a clause and one of eSpeak's languages, gives its sounds in the phonetic alphabet.
Phonemize = Callable[[str, str], Awaitable[str]]


def voice_path(name: str) -> str | None:
    """Where a voice such as en_US-ljspeech-medium is in `VOICES`. None for the path of an ONNX file."""
    if name.lower().endswith(".onnx"):
        return None
    if parts := re.fullmatch(r"(([a-z]+)_[A-Z]+)-(\w+)-(\w+)", name):
        return f"{parts[2]}/{parts[1]}/{parts[3]}/{parts[4]}/{name}.onnx"
    raise ValueError(f"{name} is neither the name of a voice, such as {DEFAULT_VOICE}, nor an .onnx file.")


class Voice:
    def __init__(self, session: InferenceSession, config: Config, phonemize: Phonemize) -> None:
        self.inputs = {each.name for each in session.get_inputs()}
        if self.inputs - {"sid"} != {"input", "input_lengths", "scales"}:
            raise ValueError(f"This is not a Piper voice: its inputs are {', '.join(sorted(self.inputs))}.")
        self.session, self.config, self.phonemize = session, config, phonemize
        self.rate = config["audio"]["sample_rate"]

    @staticmethod
    def check(config: Config) -> Config:
        config.expect(phoneme_type="espeak")
        return config

    async def sentences(self, text: str) -> list[str]:
        """The phonemes of each, with the punctuation that the voice takes its pauses and its tune from."""
        sentences = []
        for paragraph in re.split(r"\n\s*\n", text):
            sentences.append("")
            for clause in CLAUSE.finditer(" ".join(paragraph.split())):
                sounds = await self.phonemize(clause[0], self.config["espeak"]["voice"])
                # eSpeak marks a word of another language, as in "(fr)".
                if sounds := re.sub(r"\(.*?\)", "", sounds).strip(" ,;:.!?"):
                    sentences[-1] += f"{unicodedata.normalize('NFD', sounds)}{clause[2] or ''} "
                if clause[2] in (".", "!", "?"):
                    sentences.append("")
        return [part for each in sentences for part in textwrap.wrap(each, LONGEST_SENTENCE)]

    def ids(self, phonemes: str) -> list[int]:
        """Piper's voices learned with a pad between any two phonemes."""
        known = self.config["phoneme_id_map"]
        symbols = PAD.join([START, *(each for each in phonemes if each in known), END])
        return [number for symbol in symbols for number in known[symbol]]

    async def waveform(self, phonemes: str, speed: float, variation: float) -> NDArray[np.float32]:
        """`variation` scales the voice's noise, so that with 0 a text always sounds the same."""
        ids, usual = self.ids(phonemes), self.config["inference"]
        scales = variation * usual["noise_scale"], usual["length_scale"] / speed, variation * usual["noise_w"]
        feed = {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array(scales, np.float32),
            "sid": np.zeros(1, np.int64),  # the first speaker, of a voice that has several
        }
        samples, *_ = await self.session.run_async(None, {name: feed[name] for name in self.inputs})
        return samples.ravel() / max(np.abs(samples).max(), 1e-8)

    async def speak(self, text: str, speed: float, variation: float) -> AsyncIterator[tuple[int, int]]:
        """After each sentence, yields how many are done and how many there are."""
        started = time.perf_counter()
        sentences = await self.sentences(text)
        if not sentences:
            raise ValueError("The text has no words to say.")
        self.waveforms = []
        for phonemes in sentences:
            self.waveforms.append(await self.waveform(phonemes, speed, variation))
            self.seconds = time.perf_counter() - started
            yield len(self.waveforms), len(sentences)

    def wav(self) -> bytes:
        """A file of what was last spoken."""
        contents = io.BytesIO()
        with wave.open(contents, "wb") as file:
            file.setparams((1, 2, self.rate, 0, "NONE", ""))
            file.writeframes((np.concatenate(self.waveforms) * 32767).round().astype(np.int16).tobytes())
        return contents.getvalue()

    def timing(self) -> str:
        length = sum(map(len, self.waveforms)) / self.rate
        return (
            f"{length:.1f} s of speech in {self.seconds:.1f} s: real-time factor {self.seconds / length:.2f}"
        )


def load(name: str) -> Voice:
    from piper.phonemize_espeak import EspeakPhonemizer  # a browser has eSpeak NG from npm instead

    espeak = EspeakPhonemizer()

    async def phonemize(text: str, language: str) -> str:
        return " ".join(map("".join, espeak.phonemize(language, text)))

    folder, file = (VOICES, path) if (path := voice_path(name)) else (str(Path(name).parent), Path(name).name)
    config = Voice.check(Config.read(find(folder, f"{file}.json")))
    return Voice(InferenceSession(find(folder, file)), config, phonemize)


async def say(voice: Voice, args: argparse.Namespace) -> None:
    async for done, count in voice.speak(args.text, args.speed, args.variation):
        print(f"sentence {done} of {count}")
    draft = args.output.with_name(f".{args.output.name}.tmp")
    draft.write_bytes(voice.wav())
    draft.replace(args.output)
    print(f"{voice.timing()}\nSaved {args.output}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Speaks a text into a WAV file.")
    parser.add_argument("text")
    parser.add_argument(
        "--voice",
        default=DEFAULT_VOICE,
        help=f"a name in {VOICES}, or an .onnx file with its .onnx.json beside it (default: %(default)s)",
    )
    parser.add_argument("--speed", type=float, default=1.0, help="from 0.25 to 4 (default: 1)")
    parser.add_argument("--variation", type=float, default=1.0, help="from 0, no noise, to 2 (default: 1)")
    parser.add_argument("--output", type=Path, default=Path("speech.wav"), help="default: %(default)s")
    args = parser.parse_args()
    if not (0.25 <= args.speed <= 4 and 0 <= args.variation <= 2):
        parser.error("--speed must be from 0.25 to 4, and --variation from 0 to 2")
    if args.output.suffix.lower() != ".wav" or args.output.is_dir() or not args.output.parent.is_dir():
        parser.error(f"--output must be a .wav file in a folder that exists, not {args.output}")

    try:
        asyncio.run(say(load(args.voice), args))
    except ImportError as error:
        parser.exit(1, f'error: {error}. Run `pip install ".[generate]" piper-tts`.\n')
    except (OSError, ValueError, NotImplementedError) as error:
        parser.exit(1, f"error: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130, "Stopped.\n")


if __name__ == "__main__":
    main()
