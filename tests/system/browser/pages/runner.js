// Fetches a job from harness.py, runs its Python and posts back the outcome, so no driver is needed.
import "./remove_features.js";
import { Python } from "../python.js";

let unsent = "";
let posted = Promise.resolve();

function report(fields) {
  const body = JSON.stringify({ output: unsent, ...fields });
  unsent = "";
  posted = posted.then(() => fetch("/report", { method: "POST", body }));
}

function runInWorker({ code, globals, packages, env }) {
  const onOutput = (text) => (unsent += text);
  const python = new Python({ onOutput, packages, env, workerUrl: `worker.js${location.search}` });
  return python.run(code, { globals });
}

/** As a page of one's own would: nothing of the site's is involved, and nothing starts the GPU. */
async function runInPage({ code, globals }) {
  const { loadPyodide } = await import("../pyodide/pyodide.mjs");
  const print = (line) => (unsent += `${line}\n`);
  const pyodide = await loadPyodide({ packages: ["wgpu-tensor"], stdout: print, stderr: print });
  return pyodide.runPythonAsync(code, { globals: pyodide.toPy(globals) });
}

async function drivePage({ page, code }) {
  const frame = Object.assign(document.createElement("iframe"), { src: `/${page}`, width: 1200, height: 3600 });
  document.body.append(frame);
  await new Promise((resolve) => (frame.onload = resolve));
  const find = (selector) => frame.contentDocument.querySelector(selector);
  const text = (selector) => find(selector)?.textContent ?? "";
  async function until(condition) {
    unsent += `waiting for ${condition}\n`;
    while (!condition()) {
      if (find("#failure:not([hidden])")) throw new Error(text("#failure"));
      await new Promise((resolve) => setTimeout(resolve, 100));
    }
  }
  return new drivePage.constructor("find", "text", "until", code)(find, text, until);
}

// A run that hangs still shows how far it came.
const timer = setInterval(() => unsent && report({}), 1000);
try {
  const job = await (await fetch("/job/job.json")).json();
  const run = job.page ? drivePage : job.inWorker ? runInWorker : runInPage;
  report({ done: true, value: await run(job) });
} catch (error) {
  report({ done: true, error: error.message });
}
clearInterval(timer);
