// Runs the editor's code. Each run has a Python of its own, which starts while the visitor edits.
import { startEditing } from "./playground_menu.js";
import { Output } from "./playground_output.js";
import { byId, startPython } from "./shell.js";

const FILE = "playground.py";
const PRELUDE = `
import interactive, page, pictures

pictures.display = lambda picture: page.send("picture", {"type": picture.media_type, "bytes": picture.data})
`;
// The GPU reports a fault, such as a bad label, only to a read. Unlike synchronize(), this one needs no JSPI.
const AWAIT_GPU = `
import wgpu_tensor

if wgpu_tensor.webgpu.is_available():
    await wgpu_tensor.rand(1, device="webgpu").numpy_async()
`;
const CLEAN_EXIT = /^SystemExit(: (0|None))?\n?$(?![^])/m;

const [runButton, stopButton, readout] = ["run", "stop", "readout"].map(byId);
const output = new Output(byId("output"));
let python;
let prepared;

function start() {
  python?.terminate();
  python = startPython({
    packages: ["wgpu-tensor-interactive"],
    env: { PYTHONUNBUFFERED: "1" },
    onOutput: (text, stream) => output.write(text, stream),
    onMessage: (name, picture) => name === "picture" && output.draw(picture),
  });
  prepared = prepare(python);
  prepared.catch(() => {}); // `startPython` reports a failed start, and `run` any other failure
}

async function prepare(starting) {
  const { adapter, canBlock } = await starting.ready;
  byId("no-jspi").hidden = canBlock || !adapter;
  await starting.run(PRELUDE, { fresh: true });
}

function setRunning(running) {
  const hadFocus = [runButton, stopButton].includes(document.activeElement);
  runButton.disabled = running;
  stopButton.disabled = !running;
  if (hadFocus) (running ? stopButton : runButton).focus();
}

async function execute(code) {
  try {
    await python.run(`${code}\nNone`, { filename: FILE, globals: { __file__: FILE } });
  } catch (error) {
    if (!(error.type === "SystemExit" && CLEAN_EXIT.test(error.message))) throw error;
  }
  try {
    await python.run(AWAIT_GPU, { fresh: true });
  } catch (error) {
    // None of this traceback's lines is the visitor's.
    if (error.type) error.message = error.message.replace(/^Traceback.*\n( .*\n)*/, "");
    throw error;
  }
}

async function run() {
  if (runButton.disabled) return;
  const code = editor.code();
  setRunning(true);
  output.clear();
  byId("output").scrollIntoView({ block: "nearest" });
  readout.textContent = "Starting Python…";
  let verdict;
  try {
    await prepared;
    readout.textContent = "Running…";
    const began = performance.now();
    await execute(code);
    verdict = `Finished in ${((performance.now() - began) / 1000).toFixed(2)} s`;
  } catch (error) {
    const stopped = error.name === "AbortError";
    if (!stopped) output.write(error.message, "error");
    verdict = stopped ? "Stopped" : "Failed";
  }
  output.refresh();
  readout.textContent = verdict;
  setRunning(false);
  start();
}

const editor = startEditing(run);
runButton.addEventListener("click", run);
stopButton.addEventListener("click", () => python.terminate());
start();
