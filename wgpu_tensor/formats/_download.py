"""Fetches a file for the loaders, in a browser that cannot block."""

from __future__ import annotations

from .._runtime.sources import ByteSource, Progress, open_source_async


async def download_async(url: str, on_progress: Progress | None = None) -> ByteSource:
    """In the browser, downloads a file that `load_file` and `InferenceSession` then take in place of a path.

    The result has a `name`, a `size` and `read(offset, length)`. `on_progress` gets the bytes so far, and
    the total if it is known. A missing file raises FileNotFoundError. On the desktop, `url` must be a path.
    """
    return await open_source_async(url, on_progress)
