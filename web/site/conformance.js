// Runs the conformance suite a case at a time, and starts Python afresh when a case hangs or loses the device.
// Then it runs the benchmark. docs/conformance.md lists the options that the address may have.
import { chooseWorkloads, runBenchmark } from "./benchmark.js";
import { byId, clearError, element, offerFile, showError, startPython } from "./shell.js";

const OPTIONS = new URLSearchParams(location.search);
const TIMEOUT_SECONDS = Number(OPTIONS.get("timeout")) || 120;
const BENCHMARK_SECONDS = Number(OPTIONS.get("seconds")) || 60;
const MOST_DEATHS_IN_A_ROW = 10;

let python;
let prepared;
let stopping = false;

function start() {
  python?.terminate();
  python = startPython({ withoutWebGpu: "There is no GPU here to check." });
  prepared = python.run("from wgpu_tensor._conformance import in_browser");
  prepared.catch(() => {}); // `startPython` reports a failed start, and `run` any other failure
}

async function call(expression, globals) {
  await prepared;
  return python.run(expression, { globals });
}

async function runCase(name) {
  await prepared;
  let timer;
  const hung = new Promise((resolve) => {
    const outcome = { status: "hung", detail: `no answer came in ${TIMEOUT_SECONDS} s` };
    timer = setTimeout(resolve, TIMEOUT_SECONDS * 1000, outcome);
  });
  const answered = call("await in_browser.run(name)", { name });
  const outcome = await Promise.race([hung, answered.catch(({ message }) => ({ status: "crashed", detail: message }))]);
  clearTimeout(timer);
  return outcome;
}

function showFailure(name, { status, detail }) {
  const link = element("a", { href: `?${new URLSearchParams({ case: name })}` }, name);
  byId("failures").append(element("li", { className: "notice error" }, link, element("p", {}, `${status}: ${detail}`)));
}

async function runAll(names, adapter) {
  const outcomes = {};
  let deaths = 0;
  byId("progress").max = names.length;
  for (const [done, name] of names.entries()) {
    if (deaths >= MOST_DEATHS_IN_A_ROW) {
      outcomes[name] = { status: "not run", detail: "the device was lost, and did not come back" };
      continue;
    }
    byId("summary").textContent = `${done + 1} of ${names.length}: ${name}`;
    const outcome = (outcomes[name] = await runCase(name));
    if (stopping) return undefined;
    byId("progress").value = done + 1;
    if (outcome.status !== "passed") showFailure(name, outcome);
    deaths = outcome.usable ? 0 : deaths + 1;
    if (deaths) {
      start();
      // After a reset, a software adapter may be the only one left.
      if ((await call("in_browser.adapter()").catch(() => null)) !== adapter) deaths = MOST_DEATHS_IN_A_ROW;
    }
  }
  return outcomes;
}

function showSubset({ suite, cases }, total) {
  const share = `${cases.toLocaleString("en")} of ${total.toLocaleString("en")} cases`;
  const note =
    suite === "selected"
      ? [`Only ${share} ran: those that the address names. `, element("a", { href: location.pathname }, "Check everything")]
      : [`The quick suite ran, which is ${share}. "Full suite" runs every dtype in every kernel variant.`];
  byId("subset").replaceChildren(...note);
  byId("subset").hidden = cases === total;
}

function showErrors({ ops }, allowed) {
  const rows = Object.entries(ops).map(([op, row]) =>
    element(
      "div",
      { className: row.failures ? "failed" : "" },
      element("dt", {}, element("code", {}, op)),
      element("dd", {}, row.failures ? `${row.failures} of ${row.cases} failed` : `${row.worst_ulp} of ${allowed[op]}`),
    ),
  );
  byId("errors").querySelector("dl").replaceChildren(...rows);
  byId("errors").hidden = false;
}

function offer(report) {
  const { cases, failures, seconds, benchmark } = report;
  let summary = `${cases - failures.length} passed, ${failures.length} failed, in ${Math.round(seconds)} s.`;
  if (benchmark) {
    const failed = benchmark.rows.filter((row) => row.wgpu_tensor.error).length;
    summary += ` Benchmark: ${benchmark.rows.length - failed} measured, ${failed} failed.`;
  }
  byId("summary").textContent = summary;
  offerFile(byId("save"), `${JSON.stringify(report, null, 1)}\n`, "application/json");
}

async function measure(report, workloads) {
  byId("summary").append(" Measuring speed…");
  const benchmark = await runBenchmark(call, workloads, BENCHMARK_SECONDS);
  if (stopping) {
    offer(report);
    byId("summary").append(" The benchmark was stopped.");
  } else {
    offer({ ...report, benchmark: { ...benchmark, system: report.system } });
    start(); // Python's heap never shrinks, and a workload may have hung or lost the device
  }
}

function setRunning(running) {
  const hadFocus = [byId("run"), byId("stop")].includes(document.activeElement);
  byId("run").disabled = byId("full").disabled = byId("measure").disabled = running;
  byId("stop").disabled = !running;
  if (hadFocus) byId(running ? "stop" : "run").focus();
}

async function run() {
  setRunning(true);
  stopping = false;
  clearError();
  byId("failures").replaceChildren();
  byId("progress").value = 0;
  for (const id of ["subset", "speed", "errors", "save"]) byId(id).hidden = true;
  try {
    const choice = { full: byId("full").checked, patterns: OPTIONS.getAll("case") };
    const names = await call("in_browser.names(full, patterns)", choice);
    const workloads = byId("measure").checked && (await chooseWorkloads(call, OPTIONS.getAll("workload")));
    const [adapter, total, allowed] = await call(
      "in_browser.adapter(), in_browser.total(), in_browser.allowed_ulp(names)",
      { names },
    );
    const began = performance.now();
    const outcomes = await runAll(names, adapter);
    if (outcomes) {
      const seconds = (performance.now() - began) / 1000;
      const results = JSON.stringify({ ...choice, adapter, outcomes, seconds, browser: navigator.userAgent });
      const report = JSON.parse(await call("in_browser.report(results)", { results }));
      showSubset(report, total);
      showErrors(report, allowed);
      offer(report); // now, so that it can be saved whatever becomes of the benchmark
      if (workloads) await measure(report, workloads);
    }
  } catch (error) {
    if (!stopping) showError(error);
  }
  if (stopping && byId("save").hidden) byId("summary").textContent = "Stopped";
  setRunning(false);
}

byId("run").addEventListener("click", run);
byId("stop").addEventListener("click", () => {
  stopping = true;
  start();
});
// A link to one failure is for repeating that alone.
if (OPTIONS.has("case")) byId("measure").checked = OPTIONS.has("workload");
start();
python.ready.then(({ adapter }) => (byId("run").disabled = !adapter), () => {});
