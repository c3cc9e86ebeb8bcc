// A page's side of worker.js: Python, with wgpu_tensor, running off the main thread.

const WORKER_URL = new URL("worker.js", import.meta.url);
const START_ID = 0;

/** An exception that Python raised. `message` is its traceback and `type` its class's name. */
export class PythonError extends Error {
  constructor(message, type) {
    super(message);
    this.name = "PythonError";
    this.type = type;
  }
}

export class Python {
  #worker;
  #calls = new Map();
  #nextId = START_ID + 1;
  #stopped;
  #options;

  /**
   * `onOutput(text, stream)` gets what Python prints to "stdout" or "stderr", and
   * `onMessage(name, data)` what it passes to `page.send`. Show both as text, never as HTML.
   * `packages` names more of the site's wheels to load, and `env` sets environment variables.
   * With `onStartFailure(error)`, a failed start rejects nothing: calls wait for `retry` to succeed.
   */
  constructor(options = {}) {
    this.#options = options;
    /** Gives {adapter, canBlock}. `adapter` describes the GPU, and is undefined without WebGPU. */
    this.ready = new Promise((resolve, reject) => this.#calls.set(START_ID, { resolve, reject }));
    this.retry();
  }

  /** Begins the start anew, unless it has succeeded. */
  retry() {
    if (!this.#calls.has(START_ID)) return;
    const { onOutput, onMessage, packages = [], env = {}, workerUrl = WORKER_URL } = this.#options;
    this.#worker?.terminate();
    this.#worker = new Worker(workerUrl, { type: "module" });
    this.#worker.onerror = ({ message = "Could not download worker.js." }) => {
      if (this.#calls.has(START_ID)) this.#settle({ id: START_ID, error: { message } });
      else this.#stop(new Error(message));
    };
    this.#worker.onmessage = ({ data: message }) => {
      if (message.kind === "output") onOutput?.(message.text, message.stream);
      else if (message.kind === "message") onMessage?.(message.name, message.data);
      else if (message.kind === "crash") this.#stop(new Error(message.text));
      else this.#settle(message);
    };
    this.#worker.postMessage({ id: START_ID, action: "start", packages, env });
  }

  /**
   * Runs code, which may use a top-level `await`, and gives the value of its last expression.
   * `globals` become Python variables; list in `transfer` those to move, such as an OffscreenCanvas.
   * Runs share their variables, except a `fresh` one, which starts empty and leaves nothing.
   */
  async run(code, { globals = {}, transfer = [], filename = "<page>", fresh = false } = {}) {
    await this.ready;
    return this.#call("run", { code, globals, filename, fresh }, transfer);
  }

  /** Copies a file of the site, such as "demos/fluid.py", to where Python can import or open it. */
  async load(path) {
    await this.ready;
    return this.#call("load", { path });
  }

  /** Queues [name, data] for Python's `await page.receive()` or `page.drain()`. */
  post(name, data, transfer = []) {
    this.#worker.postMessage({ action: "post", name, data }, transfer);
  }

  /** Ends Python, even in an endless loop. Calls under way reject with an AbortError. */
  terminate() {
    this.#stop(new DOMException("Python was stopped.", "AbortError"));
  }

  #call(action, fields, transfer = []) {
    if (this.#stopped) return Promise.reject(this.#stopped);
    return new Promise((resolve, reject) => {
      const id = this.#nextId++;
      this.#worker.postMessage({ id, action, ...fields }, transfer);
      this.#calls.set(id, { resolve, reject });
    });
  }

  #settle({ id, value, error }) {
    const failure = error && (error.type ? new PythonError(error.message, error.type) : new Error(error.message));
    if (failure && id === START_ID) {
      this.#worker.terminate();
      if (this.#options.onStartFailure) this.#options.onStartFailure(failure);
      else this.#stop(failure);
      return;
    }
    const call = this.#calls.get(id);
    this.#calls.delete(id);
    if (failure) call?.reject(failure);
    else call?.resolve(value);
  }

  #stop(reason) {
    this.#stopped = reason;
    this.#worker.terminate();
    for (const { reject } of this.#calls.values()) reject(reason);
    this.#calls.clear();
  }
}
