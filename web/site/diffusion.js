// Draws each step of demos/diffusion.py's sampler, and lists the times of its runs.
import { ModelPage } from "./loader.js";
import { byId, element, onSubmit } from "./shell.js";

const LOAD = `
from diffusion import CONFIG_NAMES, SCHEDULE_NAMES, WEIGHTS_NAMES, Sampler, UNet, Weights

async def load(source):
    files = downloads.Files(source)
    config = UNet.check(await files.config(*CONFIG_NAMES))
    schedule = await files.config(*SCHEDULE_NAMES)
    file = await files.find(*WEIGHTS_NAMES)
    return Sampler(UNet(config, Weights.load(file, file.name)), schedule)
`;

const GENERATE = `
async for pixels in model.frames(batch, steps, seed):
    done = len(model.step_seconds)
    page.send("frame", {"bytes": pixels.tobytes(), "width": pixels.shape[1], "done": done, "steps": steps})
    if is_stopped():
        break
list(model.timing(batch)) if done == steps else None
`;

const page = new ModelPage({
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

async function generate() {
  const [batch, steps, seed] = ["batch", "steps", "seed"].map((id) => Number(byId(id).value));
  byId("readout").textContent = "Starting…";
  const seconds = await page.run(GENERATE, { batch, steps, seed });
  if (seconds) {
    const cells = [batch, steps, ...seconds.map((each) => `${each.toFixed(each < 1 ? 3 : 1)} s`)];
    byId("times").append(element("tr", {}, ...cells.map((cell) => element("td", {}, cell))));
  } else {
    byId("readout").append(", stopped");
  }
}

onSubmit(byId("settings"), () => page.work(generate));
page.python.ready.then(({ adapter }) => {
  if (!adapter || adapter.includes("software")) byId("batch").value = "1";
});
