// The playground's editor: CodeMirror, set up for Python.
import * as cm from "./vendor/codemirror.mjs";

const INDENT = "    ";
const LEAVING_MS = 3000; // for this long after Esc, Tab moves the focus

/** Types an indent, or shifts the selected lines. */
function indent(view) {
  if (!view.state.selection.main.empty) return cm.indentMore(view);
  view.dispatch(view.state.replaceSelection(INDENT), { scrollIntoView: true, userEvent: "input" });
  return true;
}

/** `onEdit(code)` follows each change that the visitor makes. */
export function createEditor(parent, { onEdit, onRun }) {
  const extensions = [
    cm.lineNumbers(),
    cm.history(),
    cm.python(),
    cm.indentUnit.of(INDENT),
    cm.indentOnInput(),
    cm.bracketMatching(),
    cm.syntaxHighlighting(cm.classHighlighter),
    cm.keymap.of([
      ...["Ctrl-Enter", "Meta-Enter"].map((key) => ({ key, run: () => (onRun(), true) })),
      { key: "Escape", run: (view) => (view.setTabFocusMode(LEAVING_MS), false) },
      { key: "Tab", run: indent, shift: cm.indentLess },
      ...cm.defaultKeymap,
      ...cm.historyKeymap,
    ]),
    cm.EditorView.contentAttributes.of({ id: "code", "aria-label": "Python code", "aria-describedby": "help" }),
    cm.EditorView.updateListener.of(({ docChanged, state }) => docChanged && onEdit(state.doc.toString())),
  ];
  const view = new cm.EditorView({ parent, extensions });
  return {
    code: () => view.state.doc.toString(),
    /** With a new history, so that an undo cannot put one program in another's place. */
    open: (doc) => view.setState(cm.EditorState.create({ doc, extensions })),
    focus: () => view.focus(),
  };
}
