"""Byte sources of the browser: URLs, Files and Blobs. `web/sources.js` is the other half."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from typing import Any, cast

import js
from pyodide.ffi import JsException, can_run_sync, create_proxy

from .browser import BrowserBackend
from .gpu import Gpu
from .javascript import block_on, load_script, require_blocking
from .pool import Buffer
from .sources import Progress, check_range, check_upload, pieces, wait_for_writes


def is_blob(value: object) -> bool:
    return load_script("sources.js").isBlob(value)


class BlobSource:
    def __init__(self, blob: Any, name: str | None = None) -> None:
        self.name: str = name or getattr(blob, "name", "a Blob")
        self.size = int(blob.size)
        self._blob = blob

    def read(self, offset: int, length: int) -> bytes:
        check_range(self, offset, length)
        return self._contents(self._blob.slice(offset, offset + length)).to_bytes()

    def upload(self, gpu: Gpu, buffer: Buffer, offset: int, length: int) -> None:
        check_upload(self, buffer, offset, length)
        backend = cast(BrowserBackend, gpu.backend)
        for start, size, catch_up in pieces(length):
            data = self._contents(load_script("sources.js").paddedSlice(self._blob, offset + start, size))
            with gpu.lock:
                backend.write_js(buffer.handle, start, data)
                gpu.stats.bytes_uploaded += size
                gpu.submit(())
            if catch_up and can_run_sync():
                wait_for_writes(gpu)

    def _contents(self, blob: Any) -> Any:
        """An ArrayBuffer. A worker can get it without JSPI, though nothing else runs meanwhile."""
        try:
            if not can_run_sync() and hasattr(js, "FileReaderSync"):
                return js.FileReaderSync.new().readAsArrayBuffer(blob)
            require_blocking(f"Reading {self.name} outside a worker")
            return block_on(blob.arrayBuffer())
        except JsException as error:
            raise OSError(f"Could not read {self.name}: {error.message}") from None


def download(url: str, on_progress: Progress | None) -> BlobSource:
    require_blocking(f"Downloading {url}")
    task = asyncio.ensure_future(download_async(url, on_progress))
    # Pyodide prints an exception that passes through a blocking wait, even one that is then handled.
    block_on(asyncio.wait([task]))
    return task.result()


async def download_async(url: str, on_progress: Progress | None) -> BlobSource:
    """Cancelling the task ends the download, and the next one of this URL goes on from there."""
    callback, controller = on_progress and create_proxy(on_progress), js.AbortController.new()
    pending = asyncio.ensure_future(load_script("sources.js").download(url, callback, controller.signal))
    try:
        return BlobSource(await asyncio.shield(pending), url)
    except asyncio.CancelledError:
        controller.abort()
        with suppress(JsException):
            await pending  # which stores what has arrived
        raise
    except JsException as error:
        kind = FileNotFoundError if getattr(error, "status", None) == 404 else OSError
        raise kind(f"Could not download {url}: {error.message}") from None
    finally:
        if callback:
            callback.destroy()
