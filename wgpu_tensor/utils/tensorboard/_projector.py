"""Writes the files of TensorBoard's embedding projector, which lie beside the event file."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from google.protobuf import text_format
from tensorboard.plugins.projector import ProjectorConfig
from tensorboard.plugins.projector.metadata import PROJECTOR_FILENAME

from ..._support.files import atomic_write
from ..._tensor import Tensor
from ._arrays import as_array, as_pixels, png, tiled


def add_embedding(
    log_dir: Path, tag: str, step: int, points: Any, labels: Any, header: Sequence[str] | None, images: Any
) -> None:
    vectors = as_array(points)
    if vectors.ndim != 2:
        raise ValueError(f"The embedding {tag!r} must be (points, features), not {vectors.shape}")
    for name, given in (("metadata", labels), ("label_img", images)):
        if given is not None and len(given) != len(vectors):
            raise ValueError(f"The embedding {tag!r} has {len(vectors)} points, but {name} has {len(given)}")

    config = _config_without(log_dir, f"{tag}:{step:05}")
    folder = f"{step:05}/{quote(tag, safe='').replace('.', '%2E')}"
    entry = config.embeddings.add(tensor_name=f"{tag}:{step:05}", tensor_path=f"{folder}/tensors.tsv")
    files = {entry.tensor_path: _table(vectors)}
    if labels is not None:
        entry.metadata_path = f"{folder}/metadata.tsv"
        files[entry.metadata_path] = _label_table(labels, header)
    if images is not None:
        pixels, side = as_pixels(images, "NCHW"), math.ceil(math.sqrt(len(vectors)))
        entry.sprite.image_path = f"{folder}/sprite.png"
        entry.sprite.single_image_dim.extend([pixels.shape[2], pixels.shape[1]])
        files[entry.sprite.image_path] = png(tiled(pixels, side, side))
    files[PROJECTOR_FILENAME] = text_format.MessageToBytes(config)  # last, since it names the others

    (log_dir / folder).mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        with atomic_write(log_dir / name) as file:
            file.write(content)


def _config_without(log_dir: Path, name: str) -> Any:
    """What the folder lists already, so that a resumed run keeps its earlier embeddings."""
    config, path = ProjectorConfig(), log_dir / PROJECTOR_FILENAME
    if path.exists():
        text_format.Parse(path.read_bytes(), config)
    return ProjectorConfig(embeddings=[each for each in config.embeddings if each.tensor_name != name])


def _label_table(labels: Any, header: Sequence[str] | None) -> bytes:
    labels = labels.tolist() if isinstance(labels, Tensor | np.ndarray) else labels
    rows = [[label] for label in labels] if header is None else [header, *labels]
    if any(len(row) != len(rows[0]) for row in rows):
        raise ValueError(f"Each row of metadata needs one item for each column of {header}")
    return _table([_label(cell) for cell in row] for row in rows)


def _label(value: Any) -> str:
    """The format has no quoting, and a tab or a line break would shift every later label."""
    return re.sub(r"[\t\r\n]", " ", str(value.tolist() if isinstance(value, Tensor) else value))


def _table(rows: Iterable[Iterable[Any]]) -> bytes:
    return "".join("\t".join(map(str, row)) + "\n" for row in rows).encode()
