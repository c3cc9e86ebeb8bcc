// The form that loads a page's model: #loader with #model and #load, then #progress and #model-help.
// It enables the page's #controls once the model is there. `?model=ADDRESS` fills in another model.
import { byId, clearError, onSubmit, showCause, startPython } from "./shell.js";

const HUB_NAME = /^\w[\w.-]*\/\w[\w.-]*$/;

const megabytes = (bytes) => (bytes / 1e6).toFixed(1);

function folderUrl(name) {
  if (HUB_NAME.test(name)) return `https://huggingface.co/${name}/resolve/main`;
  return new URL(name, location.href).href.replace(/\/$/, "");
}

export function showProgress([file, received, size]) {
  if (size) byId("progress").value = received / size;
  else byId("progress").removeAttribute("value");
  byId("model-help").textContent = `${file}: ${megabytes(received)}${size ? ` of ${megabytes(size)}` : ""} MB`;
}

function setState(state, text) {
  byId("load").disabled = state === "loading";
  byId("load").classList.toggle("primary", state === "empty");
  byId("controls").disabled = state !== "ready";
  byId("progress").hidden = state !== "loading";
  byId("progress").removeAttribute("value");
  byId("model-help").textContent = text;
}

/**
 * Starts Python and returns it. Each Load copies in the site's `scripts`, runs `code`, which finds the
 * model's files through downloads.py's `files`, and passes its value to `onLoad`.
 * `handlers` get what Python passes to `page.send`, by name.
 */
export function startWithLoader({ scripts, code, onLoad, handlers }) {
  const all = { progress: showProgress, ...handlers };
  const python = startPython({ onMessage: (name, data) => all[name](data) });

  onSubmit(byId("loader"), async () => {
    const name = byId("model").value.trim();
    clearError();
    setState("loading", "Loading…");
    try {
      for (const path of ["downloads.py", "demos/pretrained.py", ...scripts]) await python.load(path);
      await python.run("from downloads import Files; files = Files(url)", { globals: { url: folderUrl(name) } });
      const value = await python.run(code);
      setState("ready", `Loaded ${name}`);
      onLoad(value);
    } catch (error) {
      setState("empty", "No model is loaded.");
      byId("load").focus();
      showCause(error);
    }
  });
  byId("model").value = new URLSearchParams(location.search).get("model") ?? byId("model").value;
  return python;
}
