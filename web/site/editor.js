// Makes a textarea bearable for Python: Tab indents, and a new line keeps its indentation.

const INDENT = "    ";

// Unlike an assignment to `value`, this can be undone.
const type = (text) => document.execCommand("insertText", false, text);

const lineStart = ({ value, selectionStart }) => value.slice(0, selectionStart).lastIndexOf("\n") + 1;

function shiftLines(area, outwards) {
  const start = lineStart(area);
  const lineEnd = area.value.indexOf("\n", Math.max(area.selectionEnd - 1, area.selectionStart));
  const end = lineEnd < 0 ? area.value.length : lineEnd;
  const lines = area.value.slice(start, end).replace(outwards ? /^ {1,4}/gm : /^/gm, outwards ? "" : INDENT);
  area.setSelectionRange(start, end);
  type(lines);
  area.setSelectionRange(start, start + lines.length);
}

export function enhanceEditor(area, onRun) {
  let escaped = false; // Esc hands Tab back to the browser, or the keyboard could never leave
  area.addEventListener("blur", () => (escaped = false));
  area.addEventListener("keydown", (event) => {
    if (event.key === "Shift" || event.isComposing) return;
    const leaving = escaped;
    escaped = event.key === "Escape";
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
      onRun();
    } else if (event.key === "Enter") {
      const line = area.value.slice(lineStart(area), area.selectionStart);
      type(`\n${line.match(/^ */)[0]}${line.endsWith(":") ? INDENT : ""}`);
    } else if (event.key === "Tab" && !leaving) {
      if (event.shiftKey || area.selectionStart !== area.selectionEnd) shiftLines(area, event.shiftKey);
      else type(INDENT);
    } else {
      return;
    }
    event.preventDefault();
  });
}
