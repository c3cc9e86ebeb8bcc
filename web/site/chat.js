// Loads a model, and shows demos/chat.py's conversation. `?model=ADDRESS` fills in another model.
import { showProgress } from "./loader.js";
import { byId, clearError, element, onSubmit, showCause, startPython } from "./shell.js";

const HUB_NAME = /^\w[\w.-]*\/\w[\w.-]*$/;

const LOAD = `
import page
from chat import Chat, Conversation

conversation = None  # frees the last model first
modules = [await page.import_js(f"vendor/{name}.mjs") for name in ("tokenizers", "jinja")]
report = lambda *progress: page.send("progress", list(progress))
conversation = Conversation(await Chat.from_pretrained_async(model, js_modules=modules, on_progress=report))
`;

const ANSWER = `
page.drain()  # a "stop" that came after the last reply had ended
async for piece in conversation.answer(text, max_new_tokens, temperature):
    page.send("piece", {"text": piece, "speed": conversation.speed()})
    if page.drain():
        break
{"tokens": conversation.reply.tokens, "speed": conversation.speed()}
`;

const transcript = byId("transcript");
const progress = byId("progress");

const handlers = {
  progress: showProgress,

  piece({ text, speed }) {
    const isFollowing = transcript.scrollHeight - transcript.scrollTop - transcript.clientHeight < 40;
    transcript.lastChild.append(text);
    if (isFollowing) transcript.scrollTop = transcript.scrollHeight;
    byId("readout").textContent = speed;
  },
};

const python = startPython({ onMessage: (name, data) => handlers[name](data) });

/** `state` is "empty", "loading", "ready" or "answering". */
function setState(state) {
  byId("load").disabled = byId("browse").disabled = state === "loading" || state === "answering";
  byId("load").classList.toggle("primary", state === "empty");
  byId("controls").disabled = state === "empty" || state === "loading";
  byId("send").disabled = byId("clear").disabled = state !== "ready";
  byId("stop").disabled = state !== "answering";
  progress.hidden = state !== "loading";
  transcript.ariaBusy = String(state === "answering");
  transcript.dataset.empty = state === "ready" ? "Ask something." : "Load the model to begin.";
}

function typedAddress() {
  const name = byId("model").value.trim();
  return HUB_NAME.test(name) && !/\.gguf$/i.test(name) ? name : new URL(name, location.href).href;
}

/** Loads a File or, without one, the model that is typed in. */
async function load(file) {
  clearError();
  setState("loading");
  transcript.replaceChildren();
  progress.removeAttribute("value");
  byId("model-help").textContent = "Loading…";
  try {
    const model = file ?? typedAddress();
    await python.load("demos/chat.py");
    await python.run(LOAD, { globals: { model } });
    byId("model-help").textContent = `Loaded ${file?.name ?? model}`;
    setState("ready");
    byId("prompt").focus();
  } catch (error) {
    byId("model-help").textContent = "No model is loaded.";
    setState("empty");
    showCause(error);
  }
}

async function answer() {
  const text = byId("prompt").value;
  const question = element("p", { className: "user" }, text);
  const reply = element("p", { className: "assistant" });
  clearError();
  setState("answering");
  byId("prompt").value = "";
  byId("prompt").focus();
  byId("readout").textContent = "Reading the prompt…";
  transcript.append(question, reply);
  transcript.scrollTop = transcript.scrollHeight;
  try {
    const globals = {
      text,
      max_new_tokens: byId("max-new-tokens").valueAsNumber,
      temperature: byId("temperature").valueAsNumber,
    };
    const { tokens, speed } = await python.run(ANSWER, { globals });
    reply.dataset.tokens = JSON.stringify(tokens);
    byId("readout").textContent = `${tokens.length} tokens · ${speed}`;
  } catch (error) {
    question.remove();
    reply.remove();
    byId("prompt").value ||= text;
    byId("readout").textContent = "";
    showCause(error);
  }
  setState("ready");
}

onSubmit(byId("loader"), load);
byId("browse").addEventListener("click", () => byId("file").click());
byId("file").addEventListener("change", ({ target }) => {
  const [file] = target.files;
  target.value = ""; // so that the same file can be chosen again
  if (file) load(file);
});
onSubmit(byId("composer"), answer);
byId("prompt").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  byId("send").click();
});
byId("stop").addEventListener("click", () => {
  python.post("stop");
  byId("prompt").focus();
});
byId("clear").addEventListener("click", () => {
  clearError();
  transcript.replaceChildren();
  byId("readout").textContent = "";
  byId("prompt").focus();
  python.run("conversation.messages.clear()").catch(showCause);
});
byId("model").value = new URLSearchParams(location.search).get("model") ?? byId("model").value;
