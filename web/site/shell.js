// What every page has around its demo: the header, the line that names the device, and notices.
// A page supplies <header class="site-header">, <main id="main"> and, for the last two, <div id="status">.
import { HAS_NOTEBOOKS } from "./contents.js";
import { explain } from "./errors.js";
import { Python } from "./python.js";

const PAGES = {
  "playground.html": "Playground",
  "chat.html": "Chat",
  "finetune.html": "Fine-tuning",
  "speech.html": "Speech",
  "search.html": "Search",
  "diffusion.html": "Diffusion",
  "fluid.html": "Fluid",
  "training.html": "Training",
  "conformance.html": "Conformance",
  ...(HAS_NOTEBOOKS && { "lite/lab/index.html?path=tour.ipynb": "Notebooks" }),
  "manual/index.html": "Manual",
};
const WEBGPU_ADVICE =
  "WebGPU needs a current Chrome, Edge or Safari, or Firefox on Windows or macOS, with hardware " +
  "acceleration on, and a page loaded over HTTPS or from localhost.";
const NUMPY_SERVES = "Tensors use NumPy on the CPU instead, which is slower.";
const SLOW_START_MS = 20_000;

/** Makes an element. Children that are strings become text, never HTML. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const byId = (id) => document.getElementById(id);

export function onSubmit(form, action) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}

/** Makes `button` open the hidden file `input`, and passes the chosen File to `action`. */
export function onFile(button, input, action) {
  button.addEventListener("click", () => input.click());
  input.addEventListener("change", () => {
    const [file] = input.files;
    input.value = ""; // so that the same file can be chosen again
    if (file) action(file);
  });
}

/** Shows a download link, with these contents in place of its last. Gives their URL. */
export function offerFile(link, contents, type) {
  URL.revokeObjectURL(link.href);
  link.href = URL.createObjectURL(new Blob([contents], { type }));
  link.hidden = false;
  return link.href;
}

const siteUrl = (path) => new URL(path, import.meta.url).href;
const button = (label, onclick) => element("button", { type: "button", onclick }, label);

const device = element("p", { id: "device", className: "device", role: "status" });
const missingWebGpu = element("div", { id: "no-webgpu", className: "notice", role: "note", hidden: true });
const failure = element("div", { id: "failure", className: "notice error", role: "alert", hidden: true });

function setDevice(state, ...contents) {
  device.dataset.state = state;
  device.replaceChildren(...contents);
}

/** Names the adapter or, given none, explains that and its `consequence` for this page. */
export function showAdapter(adapter, consequence = NUMPY_SERVES) {
  setDevice(adapter ? "gpu" : "cpu", adapter ? `Adapter: ${adapter}` : "No WebGPU adapter");
  missingWebGpu.hidden = Boolean(adapter);
  missingWebGpu.replaceChildren(
    element("strong", {}, "This browser offers no WebGPU."),
    element("p", {}, `${consequence} ${WEBGPU_ADVICE}`),
  );
}

/** Says what went wrong, where the visitor can see it. With `retry`, a button calls that. */
export function showError(error, retry) {
  const { text, details, needsReload } = explain(error);
  failure.replaceChildren(element("strong", {}, "That did not work."), element("p", {}, text));
  if (details) failure.append(element("details", {}, element("summary", {}, "Details"), element("pre", {}, details)));
  if (retry) failure.append(button("Try again", retry));
  else if (needsReload) failure.append(button("Reload the page", () => location.reload()));
  failure.hidden = false;
  failure.scrollIntoView({ block: "nearest" });
}

/** A failed start is pointed out again instead, since nothing can go on until it is retried. */
export function clearError() {
  if (device.dataset.state === "failed") failure.scrollIntoView({ block: "nearest" });
  else failure.hidden = true;
}

/**
 * A `Python` whose start is reported on the page, and can be retried there. Calls wait until it succeeds.
 * `withoutWebGpu` is `showAdapter`'s consequence.
 */
export function startPython({ withoutWebGpu, ...options } = {}) {
  let slowTimer;

  function showStarting() {
    const hadFailed = device.dataset.state === "failed";
    // A page that replaces its Python goes on naming the adapter.
    if (!["gpu", "cpu"].includes(device.dataset.state)) setDevice("starting", "Starting Python…");
    if (hadFailed) clearError();
    clearTimeout(slowTimer);
    slowTimer = setTimeout(() => {
      setDevice("starting", "Python is slow to start. Its download may have stalled.", button("Try again", retry));
    }, SLOW_START_MS);
  }

  function retry() {
    showStarting();
    python.retry();
  }

  function onStartFailure(error) {
    clearTimeout(slowTimer);
    setDevice("failed", "Python did not start");
    showError(error, retry);
  }

  showStarting();
  const python = new Python({ ...options, onStartFailure });
  python.ready
    .then(
      ({ adapter }) => showAdapter(adapter, withoutWebGpu),
      () => {}, // the page has ended it
    )
    .finally(() => clearTimeout(slowTimer));
  return python;
}

function fillHeader() {
  const links = Object.entries(PAGES).map(([path, title]) => {
    const link = element("a", { href: siteUrl(path) }, title);
    if (location.pathname.startsWith(link.pathname.replace(/index\.html$/, ""))) link.ariaCurrent = "page";
    return link;
  });
  const icon = element("img", { src: siteUrl("icon.svg"), alt: "", width: 20, height: 20 });
  const bar = element(
    "div",
    {},
    element("a", { href: "#main", className: "skip" }, "Skip to the content"),
    element("a", { href: siteUrl("./"), className: "brand" }, icon, "wgpu_tensor"),
    element("nav", { ariaLabel: "Site" }, ...links),
  );
  document.querySelector(".site-header").append(bar);
}

/** Fills each <details class="source" data-path="demos/NAME.py"> with that file. */
async function fillSources() {
  for (const details of document.querySelectorAll("details.source")) {
    const response = await fetch(details.dataset.path);
    if (!response.ok) throw new Error(`Could not load ${details.dataset.path}: HTTP ${response.status}`);
    details.append(element("pre", { tabIndex: 0 }, await response.text()));
  }
}

fillHeader();
document.querySelector("#status")?.append(device, missingWebGpu, failure);
fillSources().catch(showError);
