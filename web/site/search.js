// Passes the passages and the question to demos/search.py, and lists what it finds.
import { ModelPage } from "./loader.js";
import { byId, element, onSubmit } from "./shell.js";

const RESULTS = 5;

const LOAD = `
from search import EXAMPLES, MODEL_NAMES, InferenceSession, Search

async def load(source):
    files = downloads.Files(source)
    tokenizer = await files.tokenizer()
    session = await InferenceSession.create_async(await files.find(*MODEL_NAMES))
    return Search(session, lambda text: list(tokenizer.encode(text).ids))
`;

const SEARCH = `
await model.index(passages)
{"found": await model.nearest(query, count), "total": len(model.passages)}
`;

const page = new ModelPage({
  scripts: ["demos/search.py"],
  code: LOAD,
  async onLoad() {
    const examples = await page.run("EXAMPLES");
    byId("passages").value ||= examples;
    byId("query").focus();
  },
});

const row = ([score, passage]) => element("li", {}, element("b", {}, score.toFixed(3)), element("span", {}, passage));

async function search() {
  const globals = { passages: byId("passages").value, query: byId("query").value, count: RESULTS };
  const started = performance.now();
  byId("query").focus();
  byId("readout").textContent = "Searching…";
  byId("results").replaceChildren();
  const { found, total } = await page.run(SEARCH, globals);
  byId("results").replaceChildren(...found.map(row));
  byId("readout").textContent = `${found.length} of ${total} · ${(performance.now() - started).toFixed(0)} ms`;
}

onSubmit(byId("asker"), () => page.work(search));
