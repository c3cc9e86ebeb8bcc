// Chooses what the editor holds: an example, a link's code, or a program of the visitor's, saved at each edit.
import { createEditor } from "./editor.js";
import { EXAMPLES } from "./playground_examples.js";
import { carriesCode, fromFragment, toFragment } from "./playground_links.js";
import { deleteProgram, listPrograms, readProgram, saveProgram } from "./playground_programs.js";
import { byId, clearError, element, showError } from "./shell.js";

const EARLY_DRAFT_KEY = "wgpu-tensor-playground"; // release 0.1's, in sessionStorage
const FIRST_EXAMPLE = Object.keys(EXAMPLES)[0];
const NEW = "New program";
const LINKED = "From a link";
const LABEL_CHARACTERS = 32;
const CANNOT_SAVE = "The browser's storage is full or turned off, so this code is not saved. Copy it elsewhere.";

const menu = byId("program");
let editor;
let choice; // the menu's value: the id of `program`, or else a name
let program; // the saved one that the editor holds
let isUnsaved = false;

function labelOf({ code, time }) {
  const line = code.split("\n").find((each) => each.trim() && !/^(import|from) /.test(each)) ?? "Empty";
  const date = new Date(time).toLocaleString([], { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
  return `${line.trim().slice(0, LABEL_CHARACTERS)} (${date})`;
}

function fillMenu() {
  const group = (label, options) => (options.length ? [element("optgroup", { label }, ...options)] : []);
  menu.replaceChildren(
    ...(choice === LINKED ? [LINKED, NEW] : [NEW]).map((name) => new Option(name)),
    ...group("Yours", listPrograms().map((each) => new Option(labelOf(each), each.id))),
    ...group("Examples", Object.keys(EXAMPLES).map((name) => new Option(name))),
  );
  menu.value = choice;
  byId("delete").disabled = !program;
}

function showChoice() {
  fillMenu();
  byId("link").hidden = true;
  // The tab's history keeps the choice, so that a reload does not open another tab's program.
  if (choice !== LINKED) history.replaceState({ choice }, "", location.pathname + location.search);
}

function open(value, linkedCode) {
  if (isUnsaved && !confirm("This code is not saved. Leave it?")) return fillMenu();
  program = readProgram(value);
  choice = program || value === NEW || value in EXAMPLES || linkedCode !== undefined ? value : FIRST_EXAMPLE;
  isUnsaved = false;
  editor.open(linkedCode ?? program?.code ?? EXAMPLES[choice] ?? "import torch\n\n");
  byId("linked").hidden = choice !== LINKED;
  showChoice();
}

function save(code) {
  const earlier = choice;
  try {
    program = saveProgram(code, program);
  } catch {
    if (!isUnsaved) showError(new Error(CANNOT_SAVE));
    isUnsaved = true;
    return;
  }
  if (isUnsaved) clearError();
  isUnsaved = false;
  choice = program.id;
  byId("link").hidden = true;
  if (choice === earlier && menu.value === choice) menu.selectedOptions[0].text = labelOf(program);
  else showChoice();
}

async function openLink() {
  if (!carriesCode(location.hash)) return;
  try {
    open(LINKED, await fromFragment(location.hash));
    clearError();
  } catch (error) {
    if (!choice) openLast();
    showError(error);
  }
}

const openLast = () => open(history.state?.choice ?? listPrograms()[0]?.id ?? FIRST_EXAMPLE);

async function share() {
  const address = new URL(await toFragment(editor.code()), location.href).href;
  byId("address").value = address;
  byId("link").hidden = false;
  byId("address").select();
  const isCopied = await navigator.clipboard?.writeText(address).then(() => true, () => false);
  byId("link-label").textContent = isCopied ? "Link copied" : "Copy this link";
}

function keepEarlyDraft() {
  try {
    const draft = sessionStorage.getItem(EARLY_DRAFT_KEY);
    if (draft && !Object.values(EXAMPLES).includes(draft)) saveProgram(draft);
    sessionStorage.removeItem(EARLY_DRAFT_KEY);
  } catch {
    // It stays where it is, and the first edit reports the storage.
  }
}

/** Gives the editor. */
export function startEditing(onRun) {
  editor = createEditor(byId("editor"), { onEdit: save, onRun });
  menu.addEventListener("change", () => open(menu.value));
  byId("share").addEventListener("click", () => share().catch(showError));
  byId("delete").addEventListener("click", () => {
    if (!confirm("Delete this program for good?")) return;
    deleteProgram(program);
    open(listPrograms()[0]?.id ?? FIRST_EXAMPLE);
    editor.focus();
  });
  addEventListener("hashchange", openLink);
  addEventListener("storage", fillMenu); // another tab has saved or deleted a program
  addEventListener("beforeunload", (event) => isUnsaved && event.preventDefault());
  keepEarlyDraft();
  if (carriesCode(location.hash)) openLink();
  else openLast();
  return editor;
}
