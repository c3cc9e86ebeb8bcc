"""What a model's name means on the Hub, and which of several GGUF files it stands for."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import Any, NamedTuple
from urllib.parse import quote

from ..formats._gguf_parts import PART_SUFFIX

# No part starts with a dot, so none leads out of a folder.
_PART = r"\w[\w.+-]*"
_REPOSITORY = r"(?P<repository>\w[\w.-]*/\w[\w.-]*)"
_CHOICE = rf"(?:/(?P<file>(?:{_PART}/)*{_PART}\.(?i:gguf))|:(?P<quant>{_PART}))"
_SPELLINGS = (
    rf"{_REPOSITORY}@(?P<revision>refs/{_PART}/{_PART}|{_PART}){_CHOICE}",
    rf"{_REPOSITORY}{_CHOICE}?(?:@(?P<revision>{_PART}(?:/{_PART})*))?",
)
# Hidden files, image encoders, quantization statistics and draft models lie beside the models.
_NOT_A_MODEL = re.compile(r"^(\.|imatrix|mtp-|eagle3-)|mmproj|\.imatrix$")


class HubName(NamedTuple):
    repository: str
    revision: str | None
    file: str | None
    quant: str | None

    @property
    def folder_url(self) -> str:
        return f"{_endpoint()}/{self.repository}/resolve/{quote(self.revision or 'main', safe='')}"

    @property
    def listing_url(self) -> str:
        return (
            f"{_endpoint()}/api/models/{self.repository}/revision/{quote(self.revision or 'main', safe='')}"
        )


def _endpoint() -> str:
    return os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")


def hub_name(model: Any) -> HubName | None:
    """None for anything that is here, or looks like the path of a missing file."""
    if not isinstance(model, str) or os.path.exists(model):
        return None
    for spelling in _SPELLINGS:
        if found := re.fullmatch(spelling, model, re.ASCII):
            name = HubName(**found.groupdict())
            is_path = os.path.isdir(name.repository) if name.file else model.lower().endswith(".gguf")
            return None if is_path else name
    return None


def gguf_models(files: Iterable[str]) -> dict[str, str]:
    """One file of each model, by the model's path without suffixes. A whole file comes before parts."""
    models: dict[str, str] = {}
    for file in sorted(files, key=lambda file: (len(file), file)):
        stem, suffix = os.path.splitext(PART_SUFFIX.sub("", file))
        if suffix.lower() == ".gguf" and not _NOT_A_MODEL.search(os.path.basename(stem).lower()):
            models.setdefault(stem, file)
    return models


def choose_gguf(files: Iterable[str], location: str, quant: str | None = None) -> str:
    """The one model whose file's name has `quant` as a whole word, in any case."""
    models = gguf_models(files)
    chosen = list(models.values())
    # Unsloth's UD-Q4_K_M is another quantization than the Q4_K_M beside it.
    for before in ("(?<!ud-)", "") if quant else ():
        word = re.compile(rf"{before}(?<![a-z\d]){re.escape(quant or '')}(?![^.-])", re.IGNORECASE)
        if chosen := [file for stem, file in models.items() if word.search(os.path.basename(stem))]:
            break
    if len(chosen) == 1:
        return chosen[0]
    subject = f"{location} has {len(chosen) or 'no'} GGUF models" + (f" in {quant}" if quant else "")
    choices = f" Name one of its files: {', '.join(sorted(chosen or models.values()))}." if models else ""
    raise (ValueError if chosen else FileNotFoundError)(f"{subject}.{choices}")
