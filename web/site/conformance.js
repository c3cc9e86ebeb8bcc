// Runs the conformance suite a case at a time, and starts Python afresh when a case hangs or loses the device.
// The address may say ?case=NAME, which can be repeated, and ?timeout=SECONDS.
import { byId, clearError, element, showError, startPython } from "./shell.js";

const OPTIONS = new URLSearchParams(location.search);
const TIMEOUT_SECONDS = Number(OPTIONS.get("timeout")) || 120;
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

function showReport(text) {
  const { cases, failures, ops, seconds } = JSON.parse(text);
  byId("summary").textContent = `${cases - failures.length} passed, ${failures.length} failed, in ${Math.round(seconds)} s`;
  const rows = Object.entries(ops).map(([op, row]) =>
    element(
      "div",
      { className: row.failures ? "failed" : "" },
      element("dt", {}, element("code", {}, op)),
      element("dd", {}, row.failures ? `${row.failures} of ${row.cases} failed` : String(row.worst_ulp)),
    ),
  );
  byId("errors").querySelector("dl").replaceChildren(...rows);
  URL.revokeObjectURL(byId("save").href);
  byId("save").href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  byId("errors").hidden = byId("save").hidden = false;
}

function setRunning(running) {
  const hadFocus = [byId("run"), byId("stop")].includes(document.activeElement);
  byId("run").disabled = byId("full").disabled = running;
  byId("stop").disabled = !running;
  if (hadFocus) byId(running ? "stop" : "run").focus();
}

async function run() {
  setRunning(true);
  stopping = false;
  clearError();
  byId("failures").replaceChildren();
  byId("progress").value = 0;
  byId("errors").hidden = byId("save").hidden = true;
  try {
    const choice = { full: byId("full").checked, patterns: OPTIONS.getAll("case") };
    const names = await call("in_browser.names(full, patterns)", choice);
    const adapter = await call("in_browser.adapter()");
    const began = performance.now();
    const outcomes = await runAll(names, adapter);
    if (outcomes) {
      const seconds = (performance.now() - began) / 1000;
      const results = JSON.stringify({ ...choice, adapter, outcomes, seconds, browser: navigator.userAgent });
      showReport(await call("in_browser.report(results)", { results }));
    }
  } catch (error) {
    if (!stopping) showError(error);
  }
  if (stopping) byId("summary").textContent = "Stopped";
  setRunning(false);
}

byId("run").addEventListener("click", run);
byId("stop").addEventListener("click", () => {
  stopping = true;
  start();
});
start();
python.ready.then(({ adapter }) => (byId("run").disabled = !adapter), () => {});
