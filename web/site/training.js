// Runs demos/classifier.py a few steps to a frame, and shows how it is doing.
import { Animation, Rate } from "./animation.js";
import { showError, startPython } from "./shell.js";
import { drawBoundary, drawLoss } from "./training_plots.js";

const STEPS_PER_FRAME = 10;
// Training rests at each multiple of this, so that a forgotten tab does not keep the GPU busy.
const STEPS_PER_RUN = 2000;

const START = `
trainer = Trainer(dataset, width, rate)
[(await part.numpy_async()).tolist() for part in (trainer.points, trainer.labels)]
`;
// One read for all three, because each read is a round trip.
const STEP = `
parts = trainer.train(${STEPS_PER_FRAME}), trainer.accuracy()[None], trainer.probabilities().flatten()
await torch.cat(parts).numpy_async()
`;

const field = (id) => document.getElementById(id);

async function main() {
  const python = startPython();
  await python.load("demos/pictures.py");
  await python.load("demos/classifier.py");
  await python.run("from classifier import Trainer, torch");

  let points, labels, losses, probabilities, speed;

  function draw() {
    if (!losses?.length) return;
    drawBoundary(field("boundary"), probabilities, points, labels);
    drawLoss(field("loss"), losses);
  }

  const animation = new Animation({
    async start() {
      const [width, rate] = ["width", "rate"].map((id) => Number(field(id).value));
      const globals = { dataset: field("dataset").value, width, rate };
      [points, labels] = await python.run(START, { globals });
      losses = [];
      speed = new Rate();
    },
    async step() {
      const values = await python.run(STEP);
      losses.push(...values.subarray(0, STEPS_PER_FRAME));
      probabilities = values.subarray(STEPS_PER_FRAME + 1);
      draw();
      field("accuracy").textContent = `${(100 * values[STEPS_PER_FRAME]).toFixed(1)}%`;
      field("last-loss").textContent = losses.at(-1).toPrecision(3);
      field("readout").textContent = `Step ${losses.length} · ${speed.update(losses.length).toFixed(0)} a second`;
      if (losses.length % STEPS_PER_RUN === 0) animation.setPaused(true);
    },
  });
  addEventListener("resize", draw);
}

main().catch(showError);
