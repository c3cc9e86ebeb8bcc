// The JavaScript half of wgpu_tensor/_runtime/browser_sources.py. Files stay in Blobs, which the
// browser may keep on disk, and never enter Python's heap.
(() => {
  "use strict";

  const CACHE_NAME = "wgpu-tensor"; // whole files, and a 404 for each that is known to be absent
  const UNFINISHED_CACHE_NAME = "wgpu-tensor-unfinished";
  const VERSION_HEADER = "x-source-version";
  const SIZE_HEADER = "x-source-size";
  const PROGRESS_INTERVAL_MS = 100;
  const STALL_MS = 15_000;
  const CACHED_STALL_MS = 5000; // with a copy at hand, there is less reason to wait
  const SILENCE_REMEMBERED_MS = 30_000;
  const MOST_ATTEMPTS = 3; // in a row that get no further
  const LONGEST_PAUSE_SECONDS = 10;

  // When each origin last left a request unanswered, so that a model's files do not each wait for it.
  const silentAt = new Map();

  /** A failure that may pass. */
  const outage = (message, more) => Object.assign(new Error(message), { isOutage: true }, more);

  function refusal({ status, headers }) {
    if (status === 408 || status === 429 || status >= 500) {
      const state = status === 429 ? "has had too many requests" : "is busy or out of order";
      const retryAfter = Number(headers.get("retry-after") ?? NaN);
      return outage(`HTTP ${status} (the server ${state}; try again later)`, { status, retryAfter });
    }
    // The Hub answers 401 for a repository that does not exist.
    const meaning = status === 401 || status === 403 ? " (the name is wrong, or the files need a login)" : "";
    return Object.assign(new Error(`HTTP ${status}${meaning}`), { status });
  }

  /** The body at `url`, from the cache if the server still has that version or is out of service. */
  async function download(url, onProgress, signal) {
    // Insecure origins have no Cache API, and private windows may refuse it.
    const open = (name) => globalThis.caches?.open(name).catch(() => undefined);
    const [files, unfinished] = await Promise.all([CACHE_NAME, UNFINISHED_CACHE_NAME].map(open));
    // A full cache only costs a download next time.
    const keep = (cache, response) => cache?.put(url, response).catch(() => {});
    const cached = await files?.match(url);
    const { origin } = new URL(url);

    const transfer = new Transfer(url, cached, onProgress, signal);
    if (!(cached && performance.now() - silentAt.get(origin) < SILENCE_REMEMBERED_MS)) {
      await transfer.continueFrom(await unfinished?.match(url));
      try {
        await transfer.run();
        await unfinished?.delete(url);
      } catch (error) {
        if (error.status === 404) await keep(files, new Response(null, { status: 404 }));
        else if (transfer.hasBegun && transfer.canResume) await keep(unfinished, transfer.toResponse());
        if (!transfer.cacheServesAfter(error)) throw error;
        if (error.isStall) silentAt.set(origin, performance.now());
      }
    }
    if (transfer.hasBegun) await keep(files, transfer.toResponse());
    else if (!cached.ok) throw refusal(cached);
    const blob = transfer.hasBegun ? transfer.blob : await cached.blob();
    onProgress?.(blob.size, blob.size);
    return blob;
  }

  /** Receives one file, over as many connections as that takes. */
  class Transfer {
    blob = new Blob();
    version = "";
    size = 0; // as announced, or 0
    hasBegun = false; // whether the server has offered another version than the cached one

    constructor(url, cached, onProgress, signal) {
      Object.assign(this, { url, cached, onProgress, signal });
    }

    /** A weak ETag does not promise the same bytes. */
    get canResume() {
      return this.version && !this.version.startsWith("W/") && 0 < this.blob.size && this.blob.size < this.size;
    }

    cacheServesAfter(error) {
      return this.cached && error.isOutage && !this.hasBegun;
    }

    toResponse() {
      return new Response(this.blob, { headers: { [VERSION_HEADER]: this.version, [SIZE_HEADER]: this.size } });
    }

    async continueFrom(response) {
      if (!response) return;
      this.version = response.headers.get(VERSION_HEADER);
      this.size = Number(response.headers.get(SIZE_HEADER));
      this.blob = await response.blob();
    }

    async run() {
      for (let failures = 0, furthest = this.blob.size; ; ) {
        try {
          return await this.attempt();
        } catch (error) {
          failures = this.blob.size > furthest ? 1 : failures + 1;
          furthest = Math.max(furthest, this.blob.size);
          const mayPass = error.isOutage && (this.hasBegun || error.status); // unlike a wrong address
          if (!mayPass || failures === MOST_ATTEMPTS || this.cacheServesAfter(error)) throw error;
          await this.pause(error.retryAfter >= 0 ? Math.min(error.retryAfter, LONGEST_PAUSE_SECONDS) : failures);
        }
      }
    }

    pause(seconds) {
      return new Promise((resolve) => {
        setTimeout(resolve, 1000 * seconds);
        this.signal.addEventListener("abort", resolve);
      });
    }

    async attempt() {
      this.signal.throwIfAborted();
      const connection = (this.connection = new AbortController());
      this.signal.addEventListener("abort", () => connection.abort());
      try {
        // `If-Range` would need the server's leave under CORS, so the version is compared here instead.
        const headers = this.canResume ? { range: `bytes=${this.blob.size}-` } : {};
        const response = await this.inTime(
          fetch(this.url, { cache: "no-store", headers, signal: connection.signal }),
          "the server is out of reach, or does not allow this site to read it",
        );
        const version = response.headers.get("etag") ?? response.headers.get("last-modified") ?? "";
        const length = Number(response.headers.get("content-length"));
        if (response.ok && version && this.cached?.headers.get(VERSION_HEADER) === version) {
          this.hasBegun = false;
        } else if (headers.range && [206, 416].includes(response.status)) {
          if (response.ok && version === this.version && this.blob.size + length === this.size) {
            return await this.receive(response);
          }
          this.blob = new Blob(); // the file has changed
          connection.abort();
          return await this.attempt();
        } else {
          if (!response.ok) throw refusal(response);
          Object.assign(this, { blob: new Blob(), version, size: length });
          await this.receive(response);
        }
      } finally {
        connection.abort();
      }
    }

    /** Waits for the network, and hangs up if it stalls. `breakage` describes any other failure. */
    async inTime(promise, breakage) {
      const { connection } = this;
      const patience = this.cached && !this.hasBegun ? CACHED_STALL_MS : STALL_MS;
      const timer = setTimeout(() => connection.abort(), patience);
      try {
        return await promise;
      } catch {
        this.signal.throwIfAborted();
        const isStall = connection.signal.aborted;
        throw outage(isStall ? `nothing arrived for ${patience / 1000} seconds` : breakage, { isStall });
      } finally {
        clearTimeout(timer);
      }
    }

    /** Adds the body to `blob`, as far as it arrives. */
    async receive(response) {
      this.hasBegun = true;
      const reader = (response.body ?? new Blob().stream()).getReader();
      let received = this.blob.size;
      let reportedAt = -Infinity;
      let failure;
      const pull = async (controller) => {
        const { value } = await this.inTime(reader.read(), "the connection broke").catch((error) => {
          failure = error;
          return {};
        });
        if (!value) return controller.close();
        received += value.byteLength;
        controller.enqueue(value);
        if (performance.now() - reportedAt < PROGRESS_INTERVAL_MS) return;
        reportedAt = performance.now();
        // The length of a compressed response says nothing about what it expands to.
        this.onProgress?.(received, received <= this.size ? this.size : undefined);
      };
      this.blob = new Blob([this.blob, await new Response(new ReadableStream({ pull })).blob()]);
      if (failure) throw failure;
    }
  }

  /** Bytes of a Blob, followed by zeros up to a multiple of 4. */
  function paddedSlice(blob, offset, length) {
    const slice = blob.slice(offset, offset + length);
    return length % 4 ? new Blob([slice, new Uint8Array(4 - (length % 4))]) : slice;
  }

  return { download, paddedSlice, isBlob: (value) => value instanceof Blob };
})();
