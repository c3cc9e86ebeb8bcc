// The conformance page's second half: runs `wgpu-tensor benchmark`'s workloads, and fills the table of speeds.
// `call(code, globals)` runs Python.
import { byId, element } from "./shell.js";

// Beyond the whole run's budget. A slow adapter needs minutes to load and check the language model.
const GRACE_SECONDS = 600;

export const chooseWorkloads = (call, prefixes) =>
  call("from wgpu_tensor._benchmark.suite import select\nselect(prefixes)", { prefixes });

function showRow({ name, size, unit, share, wgpu_tensor: { rate, error } }) {
  const cells = error
    ? [element("td", { className: "failed", colSpan: 2 }, `Failed: ${error}`)]
    : [
        element("td", {}, `${rate.toLocaleString("en", { maximumSignificantDigits: 3 })} ${unit}`),
        element("td", {}, share === null ? "" : `${(100 * share).toFixed(1)}%`),
      ];
  const title = element("td", {}, element("code", {}, name), element("small", {}, size ?? ""));
  byId("speed").querySelector("tbody").append(element("tr", {}, title, ...cells));
}

async function nextRow(call, seconds) {
  let timer;
  const hung = new Promise((_, reject) => {
    timer = setTimeout(reject, seconds * 1000, new Error(`no answer came in ${seconds} s`));
  });
  return JSON.parse(await Promise.race([hung, call("await benchmark.next_row()")]).finally(() => clearTimeout(timer)));
}

/** Gives the report. If Python hangs, crashes or is stopped, the later rows say that they did not run. */
export async function runBenchmark(call, names, seconds) {
  const begin = "from wgpu_tensor._benchmark.in_browser import Run\n(benchmark := Run(names, seconds)).blank_report()";
  const report = JSON.parse(await call(begin, { names, seconds }));
  const began = performance.now();
  byId("speed").querySelector("tbody").replaceChildren();
  byId("software").hidden = report.adapter.kind !== "software";
  byId("speed").hidden = false;
  Object.assign(byId("progress"), { value: 0, max: report.rows.length });
  let hasEnded = false;
  for (const row of report.rows) {
    try {
      if (!hasEnded) Object.assign(row, await nextRow(call, seconds + GRACE_SECONDS));
    } catch (error) {
      if (error.name === "AbortError") break;
      row.wgpu_tensor = { error: error.message.trim().split("\n").at(-1) };
      hasEnded = true;
    }
    showRow(row);
    byId("progress").value++;
  }
  return { ...report, seconds: Math.round((performance.now() - began) / 100) / 10 };
}
