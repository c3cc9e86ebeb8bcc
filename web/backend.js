// The JavaScript half of wgpu_tensor/_runtime/browser.py, which evaluates this file to get `discover`.
// GPU objects stay in a table here and Python names them by index, because a proxy for each would
// cost more than the work it describes.
(() => {
  "use strict";

  // The commands of a packed list. browser.py has the same numbers.
  const DISPATCH = 0; // pipeline, bind group, x, y, z
  const COPY = 1; // source, destination, size
  const BIND = 2; // new bind group, pipeline, count, then (buffer, offset, size) for each
  const RELEASE = 3; // count, then the indices

  const ERROR_FILTERS = ["validation", "out-of-memory", "internal"];
  const SMALL_READ_BYTES = 4096;
  const LOSS_GRACE_MS = 200;
  // Firefox looks for finished work every 100 ms, or when something is submitted.
  const NEEDS_NUDGING = navigator.userAgent.includes("Firefox/");

  /** Lends a Python buffer's memory to `use`. The view dies when the heap grows, so it is never kept. */
  function borrow(pythonBuffer, type, use) {
    const view = pythonBuffer.getBuffer(type);
    try {
      return use(view.data);
    } finally {
      view.release();
    }
  }

  /** The promise's value, or else a failure after some seconds, which may be infinitely many. */
  function within(promise, seconds) {
    if (!(seconds * 1000 < 2 ** 31)) return promise;
    let timer;
    const late = new Promise((resolve) => (timer = setTimeout(resolve, seconds * 1000, { kind: "timeout" })));
    return Promise.race([promise, late]).finally(() => clearTimeout(timer));
  }

  /** The failure that `describe` makes of the innermost error scope's error, if it has one. */
  function popFailure(device, describe) {
    // Some browsers reject once the device is lost, and a read reports that by itself.
    return device.popErrorScope().then(
      (error) => (error ? describe(error) : undefined),
      () => undefined,
    );
  }

  /**
   * WebGPU reports errors late, so each call that can fail leaves a check: a promise of a
   * {kind, message} failure or of nothing. A read takes over the checks made before it.
   */
  class Backend {
    constructor(device) {
      this.device = device;
      this.table = [];
      this.layouts = new Map();
      this.idleStaging = [];
      this.checks = [];
      this.refusedBuffers = new Map();
      this.loss = undefined;
      this.backlog = undefined; // while calls wait for a pipeline, the promise of the last of them
      this.newest = new Map(); // the pipelines by index, ahead of any backlog
      this.lost = device.lost.then((info) => {
        this.loss = { kind: "lost", message: info.message || info.reason };
      });
      // Unlike `uncapturederror`, a scope says for certain that all errors so far have arrived.
      for (const filter of ERROR_FILTERS) device.pushErrorScope(filter);
    }

    /** Runs `call` after all earlier ones: at once, unless those wait for a pipeline. */
    inTurn(call) {
      if (!this.backlog) return call();
      const result = this.backlog.then(call);
      this.waitFor(result.catch(({ message }) => this.checks.push({ kind: "error", message })));
      return result;
    }

    waitFor(promise) {
      const backlog = (this.backlog = promise.then(() => {
        if (this.backlog === backlog) this.backlog = undefined;
      }));
    }

    /** `inTurn`, for a call that takes the memory of a Python buffer. */
    withData(pythonBuffer, type, call) {
      return borrow(pythonBuffer, type, (view) => {
        const data = this.backlog ? view.slice() : view;
        return this.inTurn(() => call(data));
      });
    }

    allocate(size, usage) {
      this.device.pushErrorScope("out-of-memory");
      const buffer = this.device.createBuffer({ size, usage });
      const check = popFailure(this.device, () => ({
        kind: "memory",
        message: `no room for a buffer of ${size.toLocaleString("en")} bytes`,
      }));
      this.checks.push(check);
      return [buffer, check];
    }

    createBuffer(index, size, uniform) {
      const usage = uniform ? GPUBufferUsage.UNIFORM : GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC;
      this.inTurn(() => {
        const [buffer, check] = this.allocate(size, usage | GPUBufferUsage.COPY_DST);
        this.table[index] = buffer;
        check.then((failure) => failure && this.table[index] === buffer && this.refusedBuffers.set(index, failure));
      });
    }

    destroyBuffer(index) {
      this.inTurn(() => {
        this.refusedBuffers.delete(index);
        this.table[index].destroy();
      });
    }

    write(index, offset, pythonBuffer) {
      this.withData(pythonBuffer, "u8", (bytes) => this.device.queue.writeBuffer(this.table[index], offset, bytes));
    }

    writeJs(index, offset, bytes) {
      this.inTurn(() => this.device.queue.writeBuffer(this.table[index], offset, bytes));
    }

    /** Starts to compile, beside any others. `access` has a "w" or an "r" for each storage buffer. */
    createPipeline(index, source, access) {
      const { device } = this;
      const { groupLayout, layout } = this.layoutsFor(access);
      device.pushErrorScope("validation");
      const module = device.createShaderModule({ code: source });
      popFailure(device, () => undefined); // the pipeline is refused too, which says the same
      const entry = { pipeline: undefined, groupLayout, failure: undefined };
      entry.ready = device.createComputePipelineAsync({ layout, compute: { module, entryPoint: "main" } }).then(
        (pipeline) => void (entry.pipeline = pipeline),
        async (error) => {
          const { messages } = await module.getCompilationInfo().catch(() => ({ messages: [] }));
          const errors = messages.filter(({ type }) => type === "error");
          const message = errors.map((item) => `line ${item.lineNum}: ${item.message}`).join("\n");
          return (entry.failure = { kind: "shader", message: message || error.message, source });
        },
      );
      this.newest.set(index, entry);
      this.inTurn(() => (this.table[index] = entry));
    }

    /** Holds back all later calls until a pipeline is compiled. */
    awaitPipeline(index) {
      const entry = this.newest.get(index);
      if (!entry.pipeline) this.waitFor(Promise.all([this.backlog, entry.ready]));
    }

    /** The promise of a pipeline's failure, or of nothing. */
    checkPipeline(index) {
      return this.newest.get(index).ready;
    }

    /** `within` gives nothing once the work so far is done. */
    mark() {
      const done = Promise.resolve(this.inTurn(() => this.device.queue.onSubmittedWorkDone())).catch(() => undefined);
      return { within: (seconds) => within(done, seconds) };
    }

    layoutsFor(access) {
      // An automatic layout would drop the bindings that a shader never uses.
      if (!this.layouts.has(access)) {
        const types = ["uniform", ...[...access].map((mode) => (mode === "w" ? "storage" : "read-only-storage"))];
        const groupLayout = this.device.createBindGroupLayout({
          entries: types.map((type, binding) => ({ binding, visibility: GPUShaderStage.COMPUTE, buffer: { type } })),
        });
        const layout = this.device.createPipelineLayout({ bindGroupLayouts: [groupLayout] });
        this.layouts.set(access, { groupLayout, layout });
      }
      return this.layouts.get(access);
    }

    submit(packed) {
      this.withData(packed, "u32", (words) => {
        const encoder = this.device.createCommandEncoder();
        this.encode(encoder, words);
        this.device.queue.submit([encoder.finish()]);
      });
    }

    /** Gives the `Read` of `count` timestamps, two for each dispatch. */
    submitTimed(packed, count) {
      const size = 8 * count;
      return this.read(packed, size, (encoder, words, staging) => {
        const querySet = this.device.createQuerySet({ type: "timestamp", count });
        const [ticks] = this.allocate(size, GPUBufferUsage.QUERY_RESOLVE | GPUBufferUsage.COPY_SRC);
        this.encode(encoder, words, querySet);
        encoder.resolveQuerySet(querySet, 0, count, ticks, 0);
        encoder.copyBufferToBuffer(ticks, 0, staging, 0, size);
      });
    }

    encode(encoder, words, querySet) {
      const { table } = this;
      let query = 0;
      let pass;
      let current;
      for (let at = 0; at < words.length; ) {
        switch (words[at]) {
          case DISPATCH: {
            if (querySet) {
              pass?.end();
              current = undefined;
              const timestampWrites = { querySet, beginningOfPassWriteIndex: query++, endOfPassWriteIndex: query++ };
              pass = encoder.beginComputePass({ timestampWrites });
            }
            pass ??= encoder.beginComputePass();
            const entry = table[words[at + 1]];
            if (entry !== current) {
              current = entry;
              if (entry.failure) this.checks.push(entry.failure);
              else pass.setPipeline(entry.pipeline);
            }
            if (!entry.failure) {
              pass.setBindGroup(0, table[words[at + 2]]);
              pass.dispatchWorkgroups(words[at + 3], words[at + 4], words[at + 5]);
            }
            at += 6;
            break;
          }
          case COPY:
            pass?.end();
            pass = current = undefined;
            encoder.copyBufferToBuffer(table[words[at + 1]], 0, table[words[at + 2]], 0, words[at + 3]);
            at += 4;
            break;
          case BIND: {
            const index = words[at + 1];
            const layout = table[words[at + 2]].groupLayout;
            const count = words[at + 3];
            const entries = [];
            for (at += 4; entries.length < count; at += 3) {
              const resource = { buffer: table[words[at]], offset: words[at + 1], size: words[at + 2] };
              entries.push({ binding: entries.length, resource });
            }
            table[index] = this.device.createBindGroup({ layout, entries });
            break;
          }
          case RELEASE: {
            const end = at + 2 + words[at + 1];
            for (at += 2; at < end; at++) {
              if (this.newest.get(words[at]) === table[words[at]]) this.newest.delete(words[at]);
              table[words[at]] = undefined;
              this.refusedBuffers.delete(words[at]);
            }
            break;
          }
          default:
            throw new Error(`unknown command ${words[at]} at word ${at}`);
        }
      }
      pass?.end();
    }

    /** `packed` holds (buffer, offset, size) for each range, and `size` is their total. */
    startRead(packed, size) {
      return this.read(packed, size, (encoder, words, staging) => {
        for (let at = 0, position = 0; at < words.length; position += words[at + 2], at += 3) {
          encoder.copyBufferToBuffer(this.table[words[at]], words[at + 1], staging, position, words[at + 2]);
        }
      });
    }

    read(packed, size, fill) {
      const read = new Read(this, size);
      const started = this.withData(packed, "u32", (words) => {
        const staging = this.stagingFor(size);
        const encoder = this.device.createCommandEncoder();
        fill(encoder, words, staging);
        this.device.queue.submit([encoder.finish()]);
        return [read.settle(staging, this.takeChecks())]; // wrapped, so that later calls do not wait for it
      });
      read.done = Promise.resolve(started).then(([settled]) => settled);
      return read;
    }

    stagingFor(size) {
      const idle = size <= SMALL_READ_BYTES ? this.idleStaging.pop() : undefined;
      const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
      return idle ?? this.allocate(Math.max(size, SMALL_READ_BYTES), usage)[0];
    }

    takeChecks() {
      // A buffer that was refused is invalid for good, and spoils each later command that uses it.
      const describe = ({ message }) => this.refusedBuffers.values().next().value ?? { kind: "error", message };
      const checks = [...this.checks, ...ERROR_FILTERS.map(() => popFailure(this.device, describe))];
      for (const filter of ERROR_FILTERS) this.device.pushErrorScope(filter);
      this.checks = [];
      return checks;
    }
  }

  /** `within` gives a failure or nothing. After nothing, call `take`. */
  class Read {
    constructor(backend, size) {
      Object.assign(this, { backend, size, staging: undefined, checks: undefined, done: undefined });
    }

    within(seconds) {
      return within(this.done, seconds);
    }

    async settle(staging, checks) {
      Object.assign(this, { staging, checks });
      const { backend } = this;
      const nudge = NEEDS_NUDGING ? setInterval(() => backend.device.queue.submit([]), 1) : undefined;
      const mapping = this.staging.mapAsync(GPUMapMode.READ, 0, this.size).then(
        () => undefined,
        async ({ message }) => {
          // The mapping can fail just before the loss that caused it is announced.
          await Promise.race([backend.lost, new Promise((resolve) => setTimeout(resolve, LOSS_GRACE_MS))]);
          return { kind: "error", message };
        },
      );
      const failures = await Promise.all([...this.checks, mapping]).finally(() => clearInterval(nudge));
      const failure = backend.loss ?? failures.find(Boolean);
      if (failure) this.staging.destroy();
      return failure;
    }

    take(pythonBuffer) {
      const { staging, size } = this;
      borrow(pythonBuffer, "u8", (bytes) => bytes.set(new Uint8Array(staging.getMappedRange(0, size))));
      staging.unmap();
      if (size <= SMALL_READ_BYTES) this.backend.idleStaging.push(staging);
      else staging.destroy();
    }

    /** Leaves the errors that this read would have reported to the next one. */
    abandon() {
      this.backend.inTurn(() => this.backend.checks.unshift(...this.checks));
      this.done.then(() => this.staging.destroy());
    }
  }

  /** Describes the browser's fastest adapter, if it has one. */
  async function discover() {
    const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
    if (!adapter) return undefined;
    const { info, limits } = adapter;
    return {
      vendor: info.vendor,
      architecture: info.architecture,
      description: info.description,
      fallback: Boolean(info.isFallbackAdapter ?? adapter.isFallbackAdapter),
      features: [...adapter.features],
      languageFeatures: [...(navigator.gpu.wgslLanguageFeatures ?? [])],
      limits,
      async open(bufferBytes, bindingBytes, storageBuffers, workgroupBytes, ...features) {
        const requiredFeatures = features.filter((name) => adapter.features.has(name));
        const requiredLimits = {
          maxBufferSize: bufferBytes,
          maxStorageBufferBindingSize: bindingBytes,
          maxStorageBuffersPerShaderStage: storageBuffers,
          maxComputeWorkgroupStorageSize: workgroupBytes,
        };
        return new Backend(await adapter.requestDevice({ requiredLimits, requiredFeatures }));
      },
    };
  }

  return { discover };
})();
