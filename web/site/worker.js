// The module worker that starts Pyodide with the wheel and runs Python. Pages use it through python.js.

const START = `
from pyodide.ffi import can_run_sync
from wgpu_tensor._runtime import adapters

await adapters.start()
{"adapter": next(map(str, adapters.all_adapters()), None), "canBlock": can_run_sync()}
`;

// The frames of Pyodide's own `eval`, which open every traceback.
const EVAL_FRAMES = /^  File "[^"]*\/_pyodide\/_base\.pyc?".*\n(?:    .*\n)*/gm;

const TOO_DEEP =
  "Python ran out of stack: calls were nested too deeply, as when a function or a module calls itself without end.";

// Output is sent at once, unless so much comes that the page would fall behind.
const BURST_MESSAGES = 5000;
const MESSAGES_PER_MS = 0.2;

let pyodide;
let unsent; // {stream, text}
let allowance = BURST_MESSAGES;
let lastWrite = 0;
const inbox = [];
const receivers = [];
const failedImports = new Map();

const siteUrl = (path) => new URL(path, import.meta.url).href;

function downloadError(url, status) {
  const cause = status ? `the server answered HTTP ${status}` : "the connection failed, or the file arrived damaged";
  return new Error(`Could not download ${new URL(url, import.meta.url).pathname.split("/").pop()}: ${cause}.`);
}

async function importModule(path) {
  // A browser remembers a failed import by its address.
  const failures = failedImports.get(path) ?? 0;
  try {
    return await import(siteUrl(path) + (failures ? `?retry=${failures}` : ""));
  } catch (error) {
    failedImports.set(path, failures + 1);
    throw error instanceof TypeError ? downloadError(path) : error;
  }
}

/** Pyodide only logs a download that fails, and then hangs or goes on without it. So they are watched. */
async function loadOrFail(options) {
  const { loadPyodide } = await importModule("pyodide/pyodide.mjs");
  await importModule("pyodide/pyodide.asm.mjs");
  const { fetch } = self;
  return new Promise((resolve, reject) => {
    self.fetch = (url, settings) => {
      const answered = fetch(url, settings);
      answered
        .then((response) => (response.ok ? response.clone().blob() : reject(downloadError(url, response.status))))
        .catch(() => reject(downloadError(url)));
      return answered;
    };
    loadPyodide(options).then(resolve, reject);
  }).finally(() => (self.fetch = fetch));
}

/** Python's `import page`. */
const page = {
  /** Calls the page's `onMessage`. Dicts, lists, bytes and NumPy arrays are copied to plain JavaScript. */
  send: (name, data) => send({ kind: "message", name, data: toPlain(data) }),
  /** Waits for the next [name, data] that the page posts. */
  receive: async () => pyodide.toPy(inbox.shift() ?? (await new Promise((resolve) => receivers.push(resolve)))),
  /** Every [name, data] posted so far. They arrive only while Python awaits or reads from the GPU. */
  drain: () => pyodide.toPy(inbox.splice(0)),
  /** The absolute URL of a path of the site. */
  url: siteUrl,
  /** Imports a JavaScript module of the site, such as "vendor/tokenizers.mjs". */
  import_js: importModule,
};

function toPlain(value) {
  if (!(value instanceof pyodide.ffi.PyProxy)) return value;
  return value.toJs({ create_pyproxies: false, default_converter: (other) => other.toString() });
}

function sendOutput() {
  if (unsent) postMessage({ kind: "output", ...unsent });
  unsent = undefined;
}

/** Sends a message after all output so far. */
function send(message) {
  sendOutput();
  postMessage(message);
}

function write(stream, text) {
  const now = performance.now();
  allowance = Math.min(allowance + (now - lastWrite) * MESSAGES_PER_MS, BURST_MESSAGES);
  lastWrite = now;
  if (unsent?.stream !== stream) sendOutput();
  if (!unsent && allowance < 1) queueMicrotask(sendOutput); // for when Python next waits
  unsent = { stream, text: (unsent?.text ?? "") + text };
  if (allowance >= 1) {
    allowance--;
    sendOutput();
  }
}

function writerFor(stream) {
  const decoder = new TextDecoder();
  return {
    write(bytes) {
      write(stream, decoder.decode(bytes, { stream: true }));
      return bytes.length;
    },
  };
}

async function run({ code, globals = {}, filename, fresh }) {
  const scope = fresh ? pyodide.toPy({ __name__: "__main__" }) : pyodide.globals;
  const additions = pyodide.toPy(globals);
  scope.update(additions);
  additions.destroy();
  let result;
  try {
    result = await pyodide.runPythonAsync(code, { globals: scope, filename });
    return toPlain(result);
  } finally {
    if (result instanceof pyodide.ffi.PyProxy) result.destroy();
    if (fresh) scope.destroy();
    pyodide.runPython("__import__('sys').stdout.flush(); __import__('sys').stderr.flush()");
  }
}

const actions = {
  run,

  async start({ packages, env }) {
    pyodide = await loadOrFail({ packages: ["wgpu-tensor", ...packages], env });
    pyodide.setStdout(writerFor("stdout"));
    pyodide.setStderr(writerFor("stderr"));
    // No call ever settles after this.
    pyodide._api.on_fatal = ({ message }) => {
      const isTooDeep = /call stack|too much recursion/i.test(message);
      send({ kind: "crash", text: isTooDeep ? TOO_DEEP : `Python has crashed: ${message}` });
    };
    pyodide.registerJsModule("page", page);
    return run({ code: START, filename: "<start>", fresh: true });
  },

  async load({ path }) {
    const response = await fetch(siteUrl(path)).catch(() => undefined);
    if (!response?.ok) throw downloadError(path, response?.status);
    pyodide.FS.writeFile(path.split("/").pop(), new Uint8Array(await response.arrayBuffer()));
    pyodide.runPython("__import__('importlib').invalidate_caches()");
  },
};

self.onmessage = async ({ data: request }) => {
  if (request.action === "post") {
    const message = [request.name, request.data];
    if (receivers.length) receivers.shift()(message);
    else inbox.push(message);
    return;
  }
  try {
    send({ id: request.id, value: await actions[request.action](request) });
  } catch (error) {
    const message = error.message.replace(EVAL_FRAMES, "");
    send({ id: request.id, error: { message, type: error.type } });
  }
};
