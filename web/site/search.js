// Passes the passages and the question to demos/search.py, and lists what it finds.
import { startWithLoader } from "./loader.js";
import { byId, clearError, element, onSubmit, showCause } from "./shell.js";

const RESULTS = 5;

const LOAD = `
from search import EXAMPLES, MODEL_NAMES, InferenceSession, Search

search = None  # frees the last model first
tokenizer = await files.tokenizer()
search = Search(
    await InferenceSession.create_async(await files.find(*MODEL_NAMES)),
    lambda text: list(tokenizer.encode(text).ids),
)
EXAMPLES
`;

const SEARCH = `
await search.index(passages)
{"found": await search.nearest(query, count), "total": len(search.passages)}
`;

const python = startWithLoader({
  scripts: ["demos/search.py"],
  code: LOAD,
  onLoad(examples) {
    byId("passages").value ||= examples;
    byId("query").focus();
  },
});

const row = ([score, passage]) => element("li", {}, element("b", {}, score.toFixed(3)), element("span", {}, passage));

async function search() {
  const globals = { passages: byId("passages").value, query: byId("query").value, count: RESULTS };
  const started = performance.now();
  clearError();
  byId("query").focus();
  byId("load").disabled = byId("search").disabled = true;
  byId("readout").textContent = "Searching…";
  try {
    const { found, total } = await python.run(SEARCH, { globals });
    byId("results").replaceChildren(...found.map(row));
    byId("readout").textContent = `${found.length} of ${total} · ${(performance.now() - started).toFixed(0)} ms`;
  } catch (error) {
    byId("results").replaceChildren();
    byId("readout").textContent = "";
    showCause(error);
  }
  byId("load").disabled = byId("search").disabled = false;
}

onSubmit(byId("asker"), search);
