// Runs the editor's code in a worker, and shows what it prints, raises and draws.
import { enhanceEditor } from "./editor.js";
import { EXAMPLES } from "./playground_examples.js";
import { element, startPython } from "./shell.js";

const DRAFT_KEY = "wgpu-tensor-playground";
// An endless `print` loop must leave the page able to take a click on Stop.
const MOST_CHARACTERS = 100_000;

// Builtins, since each run starts with no variables.
const PRELUDE = `
import builtins, page, pictures

def _send(picture):
    page.send("picture", {"type": picture.media_type, "bytes": picture.data})

builtins.show = lambda pixels: _send(pictures.Image(pixels))
builtins.plot = lambda x=None, /, **series: _send(pictures.Chart(series, x) if series else pictures.Chart({"": x}))
`;

const [code, output, runButton, stopButton, exampleChoice, readout] = [
  "code", "output", "run", "stop", "example", "readout",
].map((id) => document.getElementById(id));

let python;
let prepared;
let characters = 0;

function write(text, className) {
  output.append(element("span", { className }, text));
}

function onOutput(text, stream) {
  if (characters > MOST_CHARACTERS) return;
  const part = text.slice(0, MOST_CHARACTERS - characters);
  if (output.lastElementChild?.className === stream) output.lastElementChild.firstChild.appendData(part);
  else write(part, stream);
  characters += text.length;
  if (characters > MOST_CHARACTERS) write("\nThe rest of the output is left out.\n", "stderr");
}

function onMessage(name, picture) {
  if (name !== "picture") return;
  const src = URL.createObjectURL(new Blob([picture.bytes], { type: picture.type }));
  output.append(element("img", { src, alt: "A picture that the program drew", onload: () => URL.revokeObjectURL(src) }));
}

function start() {
  python = startPython({ onOutput, onMessage });
  prepared = prepare(python);
  prepared.catch(() => {}); // `startPython` reports a failed start, and `run` any other failure
}

async function prepare(starting) {
  const { adapter, canBlock } = await starting.ready;
  document.querySelector("#no-jspi").hidden = canBlock || !adapter;
  await starting.load("demos/pictures.py");
  await starting.run(PRELUDE);
}

function setRunning(running) {
  const hadFocus = [runButton, stopButton].includes(document.activeElement);
  runButton.disabled = running;
  stopButton.disabled = !running;
  if (hadFocus) (running ? stopButton : runButton).focus();
}

async function run() {
  if (runButton.disabled) return;
  setRunning(true);
  output.replaceChildren();
  characters = 0;
  readout.textContent = "Running…";
  try {
    await prepared;
    const began = performance.now();
    await python.run(`${code.value}\nNone`, { filename: "playground.py", fresh: true });
    readout.textContent = `Finished in ${((performance.now() - began) / 1000).toFixed(2)} s`;
  } catch (error) {
    const stopped = error.name === "AbortError";
    if (!stopped) write(error.message, "error");
    readout.textContent = stopped ? "Stopped" : "Failed";
  }
  output.scrollTop = output.scrollHeight;
  output.scrollIntoView({ block: "nearest" });
  setRunning(false);
}

function setCode(text) {
  code.value = text;
  sessionStorage.setItem(DRAFT_KEY, text);
}

exampleChoice.append(...Object.keys(EXAMPLES).map((name) => element("option", {}, name)));
exampleChoice.addEventListener("change", () => setCode(EXAMPLES[exampleChoice.value]));
code.addEventListener("input", () => sessionStorage.setItem(DRAFT_KEY, code.value));
runButton.addEventListener("click", run);
stopButton.addEventListener("click", () => {
  python.terminate();
  start();
});
enhanceEditor(code, run);
start();
setCode(sessionStorage.getItem(DRAFT_KEY) ?? EXAMPLES[exampleChoice.value]);
