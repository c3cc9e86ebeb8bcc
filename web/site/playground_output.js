// The playground's output: it follows the program, unless the visitor has scrolled up, and keeps the end.
import { element } from "./shell.js";

// An endless loop that prints or draws must leave the page able to take a click on Stop.
const MOST_CHARACTERS = 100_000;
const PICTURE_CHARACTERS = 1000;
const REFRESH_MS = 50;

const sizeOf = (part) => part.text?.length ?? PICTURE_CHARACTERS;

export class Output {
  #panel;
  #parts = []; // each is {text, kind} or {picture}, and has a `node` once it is shown
  #size = 0;
  #timer;
  #pauseMs = REFRESH_MS;
  #isFollowing = true;
  #followedTop = 0; // a position above it is the visitor's doing
  #isCut = false;
  #cutNote = element("span", { className: "stderr" }, "Earlier output is left out.\n");

  constructor(panel) {
    this.#panel = panel;
    new ResizeObserver(() => this.#follow()).observe(panel);
    panel.addEventListener("scroll", () => {
      const isAtEnd = panel.scrollHeight - panel.scrollTop - panel.clientHeight < 8;
      this.#isFollowing = isAtEnd || (this.#isFollowing && panel.scrollTop >= this.#followedTop);
    });
  }

  clear() {
    this.#parts = [];
    this.#size = 0;
    this.#isCut = false;
    this.#isFollowing = true;
    this.#panel.replaceChildren();
  }

  /** `kind` is "stdout", "stderr" or "error". */
  write(text, kind) {
    const last = this.#parts.at(-1);
    if (last?.kind === kind) last.text += text;
    else this.#parts.push({ text, kind });
    this.#grow(text.length);
  }

  draw(picture) {
    this.#parts.push({ picture });
    this.#grow(PICTURE_CHARACTERS);
  }

  /** Shows at once all that has come. */
  refresh() {
    const began = performance.now();
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#trim();
    if (this.#isCut) this.#panel.prepend(this.#cutNote);
    for (const part of this.#parts) {
      part.node ??= this.#panel.appendChild(this.#nodeFor(part));
      if (part.text !== part.shown) {
        part.shown = part.text;
        // A progress bar redraws its line after a carriage return.
        part.node.textContent = part.text.replace(/(?<=^|\n)[^\n]*\r(?=[^\r\n])/g, "");
      }
    }
    this.#follow();
    this.#pauseMs = REFRESH_MS + 4 * (performance.now() - began); // long output is slow to lay out
  }

  #grow(size) {
    this.#size += size;
    if (this.#size > 2 * MOST_CHARACTERS) this.#trim();
    this.#timer ??= setTimeout(() => this.refresh(), this.#pauseMs);
  }

  #trim() {
    while (this.#size > MOST_CHARACTERS) {
      const [first] = this.#parts;
      const excess = this.#size - MOST_CHARACTERS;
      this.#isCut = true;
      if (first.text?.length > excess) {
        first.text = first.text.slice(excess);
        this.#size -= excess;
      } else {
        this.#parts.shift().node?.remove();
        this.#size -= sizeOf(first);
      }
    }
  }

  #nodeFor({ kind, picture }) {
    if (!picture) return element("span", { className: kind });
    const src = URL.createObjectURL(new Blob([picture.bytes], { type: picture.type }));
    const onload = () => {
      URL.revokeObjectURL(src);
      this.#follow();
    };
    return element("img", { src, alt: "A picture that the program drew", onload });
  }

  #follow() {
    if (!this.#isFollowing) return;
    this.#panel.scrollTop = this.#panel.scrollHeight;
    this.#followedTop = this.#panel.scrollTop;
  }
}
