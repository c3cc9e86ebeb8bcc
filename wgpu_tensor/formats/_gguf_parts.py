"""Finds and joins the files of a split GGUF model, which `llama-gguf-split` tells apart by their names."""

from __future__ import annotations

import re
from collections.abc import Callable

from .._runtime.sources import ByteSource, open_source
from ._gguf_header import Header, read_header
from ._stored import StoredTensor

# A URL may have a query after it.
PART_SUFFIX = re.compile(r"-(\d{5})-of-(\d{5})(?=\.gguf(?:\?[^/]*)?$)", re.IGNORECASE)


def part_paths(path: str) -> list[str]:
    """Those of all the parts, if this is the path of one."""
    found = PART_SUFFIX.search(path)
    count = int(found[2]) if found else 0
    return [PART_SUFFIX.sub(f"-{number:05}-of-{count:05}", path) for number in range(1, count + 1)]


def read_all_parts(source: ByteSource, open_part: Callable[[str], ByteSource] = open_source) -> Header:
    """The first part's metadata, and the tensors of all. `source` is any part, or a whole model."""
    given = read_header(source)
    count = given.metadata.get("split.count", 1)
    if count in (0, 1):  # merging leaves a count of 0
        return given
    paths = part_paths(source.name)
    if len(paths) != count:
        raise ValueError(
            f"{source.name} is one of {count!r:.20} parts of a split model, but its name does not say so. "
            "The parts are found by their names, such as NAME-00001-of-00003.gguf."
        )
    parts: list[Header] = []
    tensors: dict[str, StoredTensor] = {}
    for number, path in enumerate(paths):
        try:
            part = given if path == source.name else read_header(open_part(path))
        except FileNotFoundError:
            raise FileNotFoundError(
                f"{path}, a part of a split model, is missing. Put all {count} in one folder and name one by "
                "its path or URL, or join them with `llama-gguf-split --merge`."
            ) from None
        is_in_place = (part.metadata.get("split.no"), part.metadata.get("split.count")) == (number, count)
        if not (is_in_place and tensors.keys().isdisjoint(part.tensors)):
            raise ValueError(f"{path} is not part {number + 1} of the same split model as the others.")
        parts.append(part)
        tensors |= part.tensors
    if (expected := parts[0].metadata.get("split.tensors.count")) != len(tensors):
        raise ValueError(
            f"{paths[0]} gives split.tensors.count = {expected!r:.20}, but the parts hold {len(tensors)}."
        )
    return Header(parts[0].metadata, tensors)
