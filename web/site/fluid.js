// Turns the pointer and the arrow keys into strokes for demos/fluid.py, and draws its pictures.
import { Animation, Rate } from "./animation.js";
import { showError, startPython } from "./shell.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const KEY_STRIDE = 0.02;
const IDLE_MS = 4000;

const canvas = document.querySelector("#tank");
const heightChoice = document.querySelector("#height");
const readout = document.querySelector("#readout");

/** Its places are in the tank's units: 2 wide and 1 high. */
class Brush {
  #place = [1, 0.5];
  #reported = this.#place;
  #heldKeys = new Set();
  #usedAt = -Infinity;

  constructor() {
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.#follow(event);
      this.#reported = this.#place;
    });
    canvas.addEventListener("pointermove", (event) => event.buttons && this.#follow(event));
    canvas.addEventListener("keydown", (event) => {
      if (!(event.key in ARROWS)) return;
      event.preventDefault();
      this.#heldKeys.add(event.key);
    });
    canvas.addEventListener("keyup", (event) => this.#heldKeys.delete(event.key));
    canvas.addEventListener("blur", () => this.#heldKeys.clear());
  }

  /** [x, y, dx, dy] since the last call, or undefined once the user has let go for a while. */
  takeStroke() {
    for (const key of this.#heldKeys) {
      this.#moveTo(...this.#place.map((value, axis) => value + KEY_STRIDE * ARROWS[key][axis]));
    }
    const move = this.#place.map((value, axis) => value - this.#reported[axis]);
    this.#reported = this.#place;
    return move.some(Boolean) || performance.now() - this.#usedAt < IDLE_MS ? [...this.#place, ...move] : undefined;
  }

  #follow({ offsetX, offsetY }) {
    this.#moveTo((2 * offsetX) / canvas.clientWidth, offsetY / canvas.clientHeight);
  }

  #moveTo(x, y) {
    this.#place = [Math.min(Math.max(x, 0), 2), Math.min(Math.max(y, 0), 1)];
    this.#usedAt = performance.now();
  }
}

async function main() {
  const python = startPython({ withoutWebGpu: "This demo runs a WGSL kernel of its own, so it cannot start." });
  const { adapter } = await python.ready;
  if (!adapter) return;
  if (adapter.includes("software")) heightChoice.selectedIndex = 0;
  await python.load("demos/pictures.py");
  await python.load("demos/fluid.py");
  await python.run("from fluid import Fluid");

  const brush = new Brush();
  let steps;
  let rate;
  new Animation({
    async start() {
      const height = Number(heightChoice.value);
      await python.run("fluid = Fluid(height)", { globals: { height } });
      Object.assign(canvas, { width: 2 * height, height });
      steps = 0;
      rate = new Rate();
    },
    async step() {
      const globals = { stroke: brush.takeStroke() };
      const bytes = await python.run("(await fluid.step(stroke).numpy_async()).tobytes()", { globals });
      canvas.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(bytes), canvas.width), 0, 0);
      readout.textContent = `Step ${++steps} · ${rate.update(steps).toFixed(0)} a second`;
    },
  });
}

main().catch(showError);
