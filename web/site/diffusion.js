// Draws each step of demos/diffusion.py's sampler, and lists the times of its runs.
import { startWithLoader } from "./loader.js";
import { byId, clearError, element, onSubmit, showCause } from "./shell.js";

const LOAD = `
import page
from diffusion import CONFIG_NAMES, SCHEDULE_NAMES, WEIGHTS_NAMES, Sampler, UNet, Weights

sampler = None  # frees the last model first
config = UNet.check(await files.config(*CONFIG_NAMES))
schedule = await files.config(*SCHEDULE_NAMES)
file = await files.find(*WEIGHTS_NAMES)
sampler = Sampler(UNet(config, Weights.load(file, file.name)), schedule)
`;

const GENERATE = `
page.drain()  # a "stop" that came after the last run had ended
async for pixels in sampler.frames(batch, steps, seed):
    done = len(sampler.step_seconds)
    page.send("frame", {"bytes": pixels.tobytes(), "width": pixels.shape[1], "done": done, "steps": steps})
    if page.drain():
        break
list(sampler.timing(batch)) if done == steps else None
`;

const python = startWithLoader({
  scripts: ["demos/pictures.py", "demos/diffusion.py"],
  code: LOAD,
  onLoad: () => byId("generate").focus(),
  handlers: {
    frame({ bytes, width, done, steps }) {
      const image = new ImageData(new Uint8ClampedArray(bytes), width);
      const canvas = Object.assign(byId("pictures"), { width, height: image.height });
      canvas.getContext("2d").putImageData(image, 0, 0);
      byId("readout").textContent = `Step ${done} of ${steps}`;
    },
  },
});

function setRunning(isRunning) {
  const [leaving, arriving] = (isRunning ? ["generate", "stop"] : ["stop", "generate"]).map(byId);
  const hadFocus = document.activeElement === leaving;
  byId("load").disabled = isRunning;
  leaving.disabled = true;
  arriving.disabled = false;
  if (hadFocus) arriving.focus();
}

async function generate() {
  const [batch, steps, seed] = ["batch", "steps", "seed"].map((id) => Number(byId(id).value));
  clearError();
  setRunning(true);
  byId("readout").textContent = "Starting…";
  try {
    const seconds = await python.run(GENERATE, { globals: { batch, steps, seed } });
    if (seconds) {
      const cells = [batch, steps, ...seconds.map((each) => `${each.toFixed(each < 1 ? 3 : 1)} s`)];
      byId("times").append(element("tr", {}, ...cells.map((cell) => element("td", {}, cell))));
    } else {
      byId("readout").append(", stopped");
    }
  } catch (error) {
    byId("readout").textContent = "";
    showCause(error);
  }
  setRunning(false);
}

onSubmit(byId("settings"), generate);
byId("stop").addEventListener("click", () => python.post("stop"));
python.ready.then(
  ({ adapter }) => {
    if (!adapter || adapter.includes("software")) byId("batch").value = "1";
  },
  () => {}, // already shown on the page
);
