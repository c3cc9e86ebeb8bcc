// What every page has around its demo: the header, the line that names the device, and notices.
// A page supplies <header class="site-header">, <main id="main"> and, inside it, <div id="status">.
import { Python } from "./python.js";

const PAGES = {
  "playground.html": "Playground",
  "chat.html": "Chat",
  "search.html": "Search",
  "diffusion.html": "Diffusion",
  "fluid.html": "Fluid",
  "training.html": "Training",
  "conformance.html": "Conformance",
  "lite/lab/index.html?path=tour.ipynb": "Notebooks",
};
const WEBGPU_ADVICE =
  "WebGPU needs a current Chrome, Edge or Safari, or Firefox on Windows or macOS, with hardware " +
  "acceleration on, and a page loaded over HTTPS or from localhost.";
const NUMPY_SERVES = "Tensors use NumPy on the CPU instead, which is slower.";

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

const device = element("p", { id: "device", className: "device", role: "status" });
const missingWebGpu = element("div", { id: "no-webgpu", className: "notice", role: "note", hidden: true });
const failure = element("div", { id: "failure", className: "notice error", role: "alert", hidden: true });

function setDevice(state, text) {
  device.dataset.state = state;
  device.textContent = text;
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

export function showError(error) {
  failure.replaceChildren(element("strong", {}, "Something went wrong."), element("pre", {}, error.message));
  failure.hidden = false;
}

/** For Python's errors about a model or the user's input, whose last line says it all. */
export function showCause(error) {
  const start = error.type ? error.message.lastIndexOf(`${error.type}: `) : -1;
  showError(start < 0 ? error : new Error(error.message.slice(start + error.type.length + 2).trim()));
}

export function clearError() {
  failure.hidden = true;
}

/** A `Python` whose start is reported on the page. `withoutWebGpu` is `showAdapter`'s consequence. */
export function startPython({ withoutWebGpu, ...options } = {}) {
  setDevice("starting", "Starting Python…");
  const python = new Python(options);
  python.ready.then(
    ({ adapter }) => showAdapter(adapter, withoutWebGpu),
    (error) => {
      if (error.name === "AbortError") return;
      setDevice("failed", "Python did not start");
      showError(error);
    },
  );
  return python;
}

function fillHeader() {
  const links = Object.entries(PAGES).map(([href, title]) => {
    const link = element("a", { href }, title);
    if (link.pathname === location.pathname) link.ariaCurrent = "page";
    return link;
  });
  const icon = element("img", { src: "icon.svg", alt: "", width: 20, height: 20 });
  const bar = element(
    "div",
    {},
    element("a", { href: "#main", className: "skip" }, "Skip to the content"),
    element("a", { href: "./", className: "brand" }, icon, "wgpu_tensor"),
    element("nav", { ariaLabel: "Demos" }, ...links),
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
document.querySelector("#status").append(device, missingWebGpu, failure);
fillSources().catch(showError);
