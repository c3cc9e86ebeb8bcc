// Puts an error into a visitor's words.

const OUT_OF_MEMORY = "There is not enough memory for this. Close other tabs, or try something smaller.";
// By the name of Python's exception, for those whose own message advises a programmer.
const REWORDED = {
  DeviceLostError:
    "The browser has lost the GPU, and all that this page had on it. That can follow sleep, a driver's " +
    "reset or a lack of memory.",
  MemoryError: OUT_OF_MEMORY,
  OutOfMemoryError: OUT_OF_MEMORY,
  TimeoutError: "The GPU took too long to answer. Try again, or try something smaller.",
};
// These are about a model or the visitor's input, and say it all.
const PLAIN = ["FileNotFoundError", "NotImplementedError", "OSError", "RuntimeError", "ValueError"];
const NO_JSPI = "This needs a newer browser: Chrome or Edge 137, Firefox 153, or Safari 27.";
const UNEXPECTED = "The page's program met a fault. The details say where.";

/** Gives {text, details, needsReload}. `details` is Python's traceback, where `text` leaves it out. */
export function explain({ type, message }) {
  if (!type) return { text: message };
  const start = message.lastIndexOf(`${type}: `);
  const cause = start < 0 ? "" : message.slice(start + type.length + 2).trim();
  if (cause.includes("Python cannot block here")) return { text: NO_JSPI, details: message };
  if (cause && PLAIN.includes(type) && !cause.startsWith("WebGPU refused")) return { text: cause };
  // The site's own JavaScript words its errors for visitors, and they may pass through Python.
  if (type === "JsException" && cause.startsWith("Error: Could not")) return { text: cause.slice("Error: ".length) };
  return { text: REWORDED[type] ?? UNEXPECTED, details: message, needsReload: type === "DeviceLostError" };
}
