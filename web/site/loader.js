// What the pages that load a model share. `?model=ADDRESS` fills in another model. Such a page has:
// - #loader, with #model, #load and #cancel, and perhaps #browse and #file; then #progress and #model-help
// - #controls, which need a model, with #readout, perhaps #stop, and buttons of class "needs-rest"
import { byId, clearError, onFile, onSubmit, showError, startPython } from "./shell.js";

const STALL_NOTICE_MS = 4000;

const PRELUDE = `
import downloads, page

def is_stopped():
    return ["stop", job] in page.drain()
`;

// The last model stays until the next is whole.
const LOAD = `
if candidate := await downloads.unless_cancelled(load(source)):
    model = candidate
bool(candidate)
`;

const megabytes = (bytes) => (bytes / 1e6).toFixed(1);

export class ModelPage {
  /** Whether Stop was pressed during the latest `work`. */
  isStopped = false;
  #options;
  #prepared;
  #loadedName;
  #cancel;
  #stallTimer;
  #job = 0;

  /**
   * Starts Python. `code` may import the site's `scripts`, and defines `async def load(source)`, which gets
   * the typed text or a File. Its result becomes Python's `model`, and then `onLoad` is called.
   * `handlers` get what Python passes to `page.send`, by name.
   */
  constructor(options) {
    this.#options = options;
    const handlers = { progress: (data) => this.#showProgress(data), ...options.handlers };
    this.python = startPython({ onMessage: (name, data) => handlers[name](data) });

    onSubmit(byId("loader"), () => this.#load(byId("model").value.trim()));
    if (byId("browse")) onFile(byId("browse"), byId("file"), (file) => this.#load(file));
    byId("cancel").addEventListener("click", () => this.#cancel());
    byId("stop")?.addEventListener("click", () => {
      this.isStopped = true;
      this.python.post("stop", this.#job);
      byId("stop").textContent = "Stopping…";
    });
    byId("model").value = new URLSearchParams(location.search).get("model") ?? byId("model").value;
  }

  /** Runs Python, in which `is_stopped()` tells once that Stop was pressed. */
  run(code, globals = {}) {
    return this.python.run(code, { globals: { ...globals, job: this.#job } });
  }

  /** Awaits `action` while nothing else can be started, and shows its error. */
  async work(action) {
    this.#job++;
    this.isStopped = false;
    await this.#during("working", byId("stop"), async () => {
      try {
        await action();
      } catch (error) {
        byId("readout").textContent = "";
        throw error;
      }
    });
  }

  /** The keyboard's focus waits on the button `escape`, if its own button is disabled meanwhile. */
  async #during(state, escape, action) {
    const starter = document.activeElement;
    let failure;
    clearError();
    this.#setState(state);
    if (starter.matches(":disabled")) escape?.focus();
    await action().catch((error) => (failure = error));
    const givesFocusBack = document.activeElement === escape;
    this.#setState("resting");
    if (givesFocusBack) starter.focus();
    if (failure) showError(failure);
  }

  /** `state` is "resting", "loading" or "working". */
  #setState(state) {
    for (const each of document.querySelectorAll("#load, #browse, .needs-rest")) each.disabled = state !== "resting";
    byId("load").classList.toggle("primary", !this.#loadedName);
    byId("controls").disabled = !this.#loadedName || state === "loading";
    byId("cancel").hidden = byId("progress").hidden = state !== "loading";
    byId("cancel").textContent = "Cancel";
    if (byId("stop")) Object.assign(byId("stop"), { disabled: state !== "working", textContent: "Stop" });
  }

  async #load(source) {
    let isLoaded = false;
    this.#describe("Loading…");
    await this.#during("loading", byId("cancel"), async () => {
      try {
        isLoaded = await this.#loadUnlessCancelled(source);
      } finally {
        if (isLoaded) this.#loadedName = source.name ?? source;
        const kept = this.#loadedName ? `${this.#loadedName} is still loaded.` : "No model is loaded.";
        this.#describe(isLoaded ? `Loaded ${this.#loadedName}` : kept);
      }
    });
    if (isLoaded) await this.#options.onLoad();
  }

  async #loadUnlessCancelled(source) {
    this.#prepared ??= this.#prepare().catch((error) => {
      this.#prepared = undefined;
      throw error;
    });
    const cancelled = new Promise((resolve) => (this.#cancel = () => resolve(true)));
    if (await Promise.race([this.#prepared, cancelled])) return false;
    this.#cancel = () => {
      byId("cancel").textContent = "Cancelling…";
      this.python.run("downloads.cancel()").catch(showError);
    };
    return this.run(LOAD, { source });
  }

  async #prepare() {
    const { scripts, code } = this.#options;
    for (const path of ["downloads.py", "demos/pretrained.py", ...scripts]) await this.python.load(path);
    await this.python.run(PRELUDE + code);
  }

  #describe(text, share) {
    clearTimeout(this.#stallTimer);
    byId("model-help").textContent = text;
    if (share === undefined) byId("progress").removeAttribute("value");
    else byId("progress").value = share;
  }

  #showProgress([file, received, size]) {
    if (received === size) return this.#describe("Loading…");
    const text = `${file}: ${megabytes(received)}${size ? ` of ${megabytes(size)}` : ""} MB`;
    this.#describe(text, size ? received / size : undefined);
    this.#stallTimer = setTimeout(() => {
      byId("model-help").textContent =
        `${text}. The download has stalled, and will be tried again. If you cancel, Load goes on from here.`;
    }, STALL_NOTICE_MS);
  }
}
