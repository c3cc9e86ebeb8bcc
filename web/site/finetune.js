// Trains an adapter with demos/finetune.py, draws its loss, and shows answers without and with it.
import { ModelPage } from "./loader.js";
import { byId, offerFile, onFile, onSubmit } from "./shell.js";
import { drawLoss } from "./training_plots.js";

const DRAFT_KEY = "wgpu-tensor-chats";

const LOAD = `
from contextlib import aclosing
from finetune import EXAMPLES, Trainer

async def load(source):
    return Trainer(await downloads.load_chat(source), source if isinstance(source, str) else source.name)
`;

const TRAIN = `
async for loss in model.train(chats, steps, rate, rank, is_stopped):
    page.send("loss", {"loss": loss, "steps": steps})
model.archive()
`;

const ANSWER = `
async with aclosing(model.answer(question, side == "after", max_new_tokens)) as pieces:
    async for piece in pieces:
        page.send("piece", [side, piece])
        if is_stopped():
            break
model.reply.finish_reason
`;

const ENDINGS = { stop: "", length: "Cut off at the longest reply", context: "Cut off: the context is full" };

let chosenFile;
let curve; // the latest run's {losses, steps}
let nextLosses;
let isUnsaved = false;

const draw = () => curve && drawLoss(byId("loss"), curve.losses, curve.steps);

const page = new ModelPage({
  scripts: ["demos/finetune.py"],
  code: LOAD,
  async onLoad() {
    byId("comparison").disabled = true; // the adapter was the last model's
    const examples = await page.run("EXAMPLES");
    byId("chats").value ||= examples;
    byId("train").focus();
  },
  handlers: {
    loss({ loss, steps }) {
      curve = { losses: nextLosses, steps };
      curve.losses.push(loss);
      draw();
      byId("last-loss").textContent = loss.toPrecision(3);
      byId("readout").textContent = `Step ${curve.losses.length} of ${steps}`;
    },
    piece: ([side, text]) => byId(side).append(text),
  },
});

async function train() {
  const [steps, rate, rank] = ["steps", "rate", "rank"].map((id) => byId(id).valueAsNumber);
  const chats = chosenFile ?? new File([byId("chats").value], "The text");
  nextLosses = [];
  byId("readout").textContent = "Starting…";
  offerFile(byId("save"), await page.run(TRAIN, { chats, steps, rate, rank }), "application/zip");
  isUnsaved = true;
  byId("comparison").disabled = false;
  if (nextLosses.length < steps) byId("readout").append(", stopped");
  await compare();
}

async function compare() {
  const globals = { question: byId("question").value, max_new_tokens: byId("max-new-tokens").valueAsNumber };
  for (const side of ["before", "after"]) {
    byId(side).replaceChildren();
    byId(side).dataset.ending = "";
  }
  for (const side of ["before", "after"]) {
    if (page.isStopped) return;
    byId(side).dataset.ending = ENDINGS[await page.run(ANSWER, { ...globals, side })] ?? "Stopped";
  }
}

/** A file is used in place of the text, which stays as it is. */
function choose(file) {
  chosenFile = file;
  byId("chats").hidden = Boolean(file);
  byId("chosen").hidden = byId("unchoose").hidden = !file;
  byId("chosen").textContent = `The chats come from ${file?.name}.`;
}

onSubmit(byId("settings"), () => byId("asker").reportValidity() && page.work(train));
onSubmit(byId("asker"), () => page.work(compare));
onFile(byId("choose"), byId("chats-file"), choose);
byId("unchoose").addEventListener("click", () => choose(undefined));
byId("save").addEventListener("click", () => (isUnsaved = false));
addEventListener("beforeunload", (event) => isUnsaved && event.preventDefault());
addEventListener("resize", draw);
try {
  byId("chats").value = localStorage.getItem(DRAFT_KEY) ?? "";
  byId("chats").addEventListener("input", () => localStorage.setItem(DRAFT_KEY, byId("chats").value));
} catch {
  // The browser's settings deny this site storage.
}
