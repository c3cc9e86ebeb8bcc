// The loop of a page whose demo runs frame by frame, with the page's #controls, #pause and #reset.
import { clearError, showError } from "./shell.js";

const nextFrame = () => new Promise(requestAnimationFrame);

export class Animation {
  #button = document.querySelector("#pause");
  #paused = false;
  #needsStart = true;
  #wake;

  /** `start` and `step` never overlap, so neither sees Python's state half changed. */
  constructor({ start, step }) {
    const controls = document.querySelector("#controls");
    controls.disabled = false;
    controls.addEventListener("change", () => this.#restart());
    document.querySelector("#reset").addEventListener("click", () => this.#restart());
    this.#button.addEventListener("click", () => this.setPaused(!this.#paused));
    this.setPaused(matchMedia("(prefers-reduced-motion: reduce)").matches);
    this.#run(start, step);
  }

  setPaused(paused) {
    this.#paused = paused;
    this.#button.textContent = paused ? "Resume" : "Pause";
    this.#wake?.();
  }

  #restart() {
    this.#needsStart = true;
    this.setPaused(false);
  }

  async #run(start, step) {
    for (;;) {
      while (this.#paused) await new Promise((resolve) => (this.#wake = resolve));
      // Asked for first, so that the wait for the screen overlaps the work.
      const frame = nextFrame();
      try {
        if (this.#needsStart) {
          this.#needsStart = false;
          clearError();
          await start();
        }
        await step();
      } catch (error) {
        showError(error);
        this.#needsStart = true;
        this.setPaused(true);
      }
      await frame;
    }
  }
}

/** How fast a count has been growing, per second. */
export class Rate {
  #samples = [];

  update(count) {
    const now = performance.now();
    // A pause, or a wait for shaders, says nothing about the speed.
    if (now - this.#samples.at(-1)?.time > 2000) this.#samples = [];
    this.#samples = [...this.#samples.slice(-20), { time: now, count }];
    const [first] = this.#samples;
    return now > first.time ? (1000 * (count - first.count)) / (now - first.time) : 0;
  }
}
