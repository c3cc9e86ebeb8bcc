// A page's side of worker.js: Python, with wgpu_tensor, running off the main thread.

const WORKER_URL = new URL("worker.js", import.meta.url);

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
  #nextId = 0;
  #stopped;

  /**
   * `onOutput(text, stream)` gets what Python prints to "stdout" or "stderr", and
   * `onMessage(name, data)` what it passes to `page.send`. Show both as text, never as HTML.
   * `packages` names more of the site's wheels to load, and `env` sets environment variables.
   */
  constructor({ onOutput, onMessage, packages = [], env = {}, workerUrl = WORKER_URL } = {}) {
    this.#worker = new Worker(workerUrl, { type: "module" });
    this.#worker.onerror = (event) => this.#stop(new Error(event.message ?? "Python's worker did not load."));
    this.#worker.onmessage = ({ data: message }) => {
      if (message.kind === "output") onOutput?.(message.text, message.stream);
      else if (message.kind === "message") onMessage?.(message.name, message.data);
      else this.#settle(message);
    };
    /** Gives {adapter, canBlock}. `adapter` describes the GPU, and is undefined without WebGPU. */
    this.ready = this.#call("start", { packages, env });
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
    const call = this.#calls.get(id);
    this.#calls.delete(id);
    if (!error) call?.resolve(value);
    else call?.reject(error.type ? new PythonError(error.message, error.type) : new Error(error.message));
  }

  #stop(reason) {
    this.#stopped = reason;
    this.#worker.terminate();
    for (const { reject } of this.#calls.values()) reject(reason);
    this.#calls.clear();
  }
}
