// The JavaScript half of wgpu_tensor/_runtime/browser_sources.py. Files stay in Blobs, which the
// browser may keep on disk, and never enter Python's heap.
(() => {
  "use strict";

  const CACHE_NAME = "wgpu-tensor";
  const VERSION_HEADER = "x-source-version";
  const PROGRESS_INTERVAL_MS = 100;

  /** The body at `url`, from the cache if the server still has that version or cannot be reached. */
  async function download(url, onProgress) {
    // Insecure origins have no Cache API, and private windows may refuse it.
    const cache = await globalThis.caches?.open(CACHE_NAME).catch(() => undefined);
    const cached = await cache?.match(url);
    const useCached = async () => {
      const blob = await cached.blob();
      onProgress?.(blob.size, blob.size);
      return blob;
    };

    let response;
    try {
      response = await fetch(url, { cache: "no-store" });
    } catch (error) {
      if (cached) return useCached();
      throw new Error(`${error.message} (the server is out of reach, or does not allow this origin)`);
    }
    if (!response.ok) throw Object.assign(new Error(`HTTP ${response.status}`), { status: response.status });

    const version = response.headers.get("etag") ?? response.headers.get("last-modified");
    if (version && cached?.headers.get(VERSION_HEADER) === version) {
      await response.body.cancel();
      return useCached();
    }
    const blob = await receive(response, onProgress);
    // A full cache only costs a download next time.
    await cache?.put(url, new Response(blob, { headers: { [VERSION_HEADER]: version ?? "" } })).catch(() => {});
    return blob;
  }

  async function receive(response, onProgress) {
    const announced = Number(response.headers.get("content-length"));
    let received = 0;
    let reportedAt = -Infinity;
    const counter = new TransformStream({
      transform(chunk, controller) {
        received += chunk.byteLength;
        controller.enqueue(chunk);
        if (performance.now() - reportedAt < PROGRESS_INTERVAL_MS) return;
        reportedAt = performance.now();
        // The length of a compressed response says nothing about what it expands to.
        onProgress?.(received, received <= announced ? announced : undefined);
      },
    });
    const blob = await new Response(response.body.pipeThrough(counter)).blob();
    onProgress?.(blob.size, blob.size);
    return blob;
  }

  /** Bytes of a Blob, followed by zeros up to a multiple of 4. */
  function paddedSlice(blob, offset, length) {
    const slice = blob.slice(offset, offset + length);
    return length % 4 ? new Blob([slice, new Uint8Array(4 - (length % 4))]) : slice;
  }

  return { download, paddedSlice, isBlob: (value) => value instanceof Blob };
})();
