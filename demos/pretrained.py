"""Finds a pretrained model's files for the demos, in a folder or on the Hugging Face Hub, and reads them."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from wgpu_tensor import Tensor
from wgpu_tensor.formats import safetensors


def find(model: str, *names: str) -> Path:
    """The first of `names` that the model has. The Hub's files are downloaded once, and kept."""
    folder = Path(model).expanduser()
    if folder.is_dir():
        for name in names:
            if (folder / name).is_file():
                return folder / name
        raise FileNotFoundError(f"{' or '.join(names)} is missing from {model}.")
    if folder.exists():
        raise NotADirectoryError(f"{model} is a file. Name the model's folder.")
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", model):
        raise FileNotFoundError(f"There is no folder {model!r}, and a Hub name looks like OWNER/MODEL.")
    return _download(model, names)


def _download(model: str, names: Sequence[str]) -> Path:
    import huggingface_hub  # which a browser does not have

    causes = []
    for name in names:  # after any failure, since offline a later one may be in the cache
        try:
            return Path(huggingface_hub.hf_hub_download(model, name))
        except Exception as error:  # the Hub's client passes on those of whatever HTTP library it uses
            causes.append(f"{name}: {' '.join(str(error).split())}")
    raise OSError("\n  ".join([f"{model} is not a folder here, and the Hub did not give", *causes]))


def read_text(path: Path) -> str:
    return decode_text(path.read_bytes(), str(path))


def decode_text(data: bytes, name: str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()  # which also mends line ends
    except UnicodeDecodeError as error:
        raise ValueError(f"{name} is not UTF-8 text (at byte {error.start}). Save it as UTF-8.") from None


class Config(dict[str, Any]):
    """A JSON object whose errors name its file."""

    def __init__(self, values: Mapping[str, Any], name: str) -> None:
        super().__init__(values)
        self.name = name

    @classmethod
    def parse(cls, text: str, name: str) -> Config:
        try:
            values = json.loads(text, object_hook=lambda values: cls(values, name))
        except ValueError as error:
            raise ValueError(f"{name} is not valid JSON: {error}.") from None
        if not isinstance(values, cls):
            raise ValueError(f"{name} is not a JSON object.")
        return values

    @classmethod
    def read(cls, path: Path) -> Config:
        return cls.parse(read_text(path), str(path))

    def __missing__(self, key: str) -> Any:
        raise ValueError(f"{self.name} has no {key!r}. Is this the right kind of model?")

    def expect(self, **supported: Any) -> None:
        """Refuses a variant of the model that would otherwise run, and give wrong results."""
        for key, value in supported.items():
            if self.get(key, value) != value:
                raise ValueError(f"{self.name} sets {key} to {self[key]!r}, and this demo needs {value!r}.")


@dataclass(frozen=True)
class Weights:
    """The tensors whose names start with `prefix`. `weights / "conv1"` goes one level down.

    Models are built on these very tensors, so no parameter is initialised only to be replaced.
    """

    tensors: Mapping[str, Tensor]
    name: str
    prefix: str = ""

    @classmethod
    def load(cls, file: Any, name: str | None = None) -> Weights:
        """Streams a safetensors file to the device, where half-precision weights become float32."""
        tensors = safetensors.load_file(file)
        return cls({key: tensor.float() for key, tensor in tensors.items()}, name or str(file))

    def __truediv__(self, part: str | int) -> Weights:
        return replace(self, prefix=f"{self.prefix}{part}.")

    def __contains__(self, key: str) -> bool:
        return self.prefix + key in self.tensors

    def __getitem__(self, key: str) -> Tensor:
        if key not in self:
            raise ValueError(f"{self.name} lacks {self.prefix + key!r}, which the model needs.")
        return self.tensors[self.prefix + key]


def read_tokenizer(path: Path) -> Any:
    """A `tokenizers.Tokenizer`, without the truncation and padding that its file may keep from training."""
    import tokenizers  # which a browser does not have

    definition = json.dumps(Config.read(path) | {"truncation": None, "padding": None})
    try:
        tokenizer = tokenizers.Tokenizer.from_str(definition)
    except Exception as error:  # the package raises no narrower kind
        raise ValueError(f"{path} does not define a tokenizer: {error}") from None
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # needed from version 1 on
