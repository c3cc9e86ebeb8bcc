// Loads a model, and shows demos/chat.py's conversation. `?model=ADDRESS` fills in another model.
import { clearError, element, showError, startPython } from "./shell.js";

const HUB_NAME = /^\w[\w.-]*\/\w[\w.-]*$/;

const LOAD = `
import page
from chat import Chat, Conversation

conversation = None  # frees the last model first
modules = [await page.import_js(f"vendor/{name}.mjs") for name in ("tokenizers", "jinja")]
report = lambda *progress: page.send("progress", list(progress))
conversation = Conversation(await Chat.from_pretrained_async(address, js_modules=modules, on_progress=report))
`;

const ANSWER = `
page.drain()  # a "stop" that came after the last reply had ended
async for piece in conversation.answer(text, max_new_tokens, temperature):
    page.send("piece", {"text": piece, "speed": conversation.speed()})
    if page.drain():
        break
{"tokens": conversation.reply.tokens, "speed": conversation.speed()}
`;

const byId = (id) => document.getElementById(id);
const transcript = byId("transcript");
const progress = byId("progress");
const megabytes = (bytes) => (bytes / 1e6).toFixed(1);

const handlers = {
  progress([file, received, size]) {
    if (size) progress.value = received / size;
    else progress.removeAttribute("value");
    byId("model-help").textContent = `${file}: ${megabytes(received)}${size ? ` of ${megabytes(size)}` : ""} MB`;
  },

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
  byId("load").disabled = state === "loading" || state === "answering";
  byId("load").classList.toggle("primary", state === "empty");
  byId("controls").disabled = state === "empty" || state === "loading";
  byId("send").disabled = byId("clear").disabled = state !== "ready";
  byId("stop").disabled = state !== "answering";
  progress.hidden = state !== "loading";
  transcript.ariaBusy = String(state === "answering");
  transcript.dataset.empty = state === "ready" ? "Ask something." : "Load the model to begin.";
}

/** Python's errors here are about the model or the prompt, and their last line says it all. */
function showCause(error) {
  const start = error.type ? error.message.lastIndexOf(`${error.type}: `) : -1;
  showError(start < 0 ? error : new Error(error.message.slice(start + error.type.length + 2).trim()));
}

async function load() {
  const name = byId("model").value.trim();
  clearError();
  setState("loading");
  transcript.replaceChildren();
  progress.removeAttribute("value");
  byId("model-help").textContent = "Loading…";
  try {
    const address = HUB_NAME.test(name) ? name : new URL(name, location.href).href;
    await python.load("demos/chat.py");
    await python.run(LOAD, { globals: { address } });
    byId("model-help").textContent = `Loaded ${address}`;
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

function onSubmit(form, action) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}

onSubmit(byId("loader"), load);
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
