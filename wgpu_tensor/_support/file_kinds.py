"""Recognises a file by its first bytes, so that a loader that refuses it can say what it was given."""

from __future__ import annotations

import re

OPENING_BYTES = 32
LFS_POINTER = b"version https://git-lfs"
LFS_ADVICE = "a Git LFS pointer, not the file itself. Run `git lfs pull`"

_KINDS = {
    LFS_POINTER: LFS_ADVICE,
    rb"GGUF": "a GGUF file, which `wgpu_tensor.formats.gguf.load_file` reads",
    rb'.{4}\0{4}\{\s*["}]': "a safetensors file, which `wgpu_tensor.formats.safetensors.load_file` reads",
    rb"\x08[\x03-\x1f][\x12\x1a\x22\x28\x32\x3a]": "an ONNX model, which `wgpu_tensor.onnx` runs",
    rb"PK\x03\x04": "a zip archive. If it is PyTorch's checkpoint, `wgpu_tensor.load` reads it",
    rb"\x80[\x02-\x05]\x8a\x0al\xfc\x9c": (
        "a checkpoint in the format of PyTorch before 1.6, which `wgpu_tensor.load` reads"
    ),
    rb"\x80[\x02-\x05]": "a plain pickle, which `pickle.load` reads if you trust it",
    rb"\x93NUMPY": "an array that `numpy.load` reads",
    rb"\x1f\x8b|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd": "a compressed file. Unpack it first",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html)": "a web page. Download the file itself, not the page about it",
}


def hint(opening: bytes) -> str:
    """A sentence to append to an error, or nothing. `opening` is the file's first `OPENING_BYTES`."""
    for pattern, kind in _KINDS.items():
        if re.match(pattern, opening, re.DOTALL):
            return f" It looks like {kind}."
    return ""
