// Loads a model, and shows demos/chat.py's conversation.
import { ModelPage } from "./loader.js";
import { byId, element, onSubmit } from "./shell.js";

const LOAD = `
from contextlib import aclosing
from chat import Conversation

messages = []  # another model takes over the conversation

async def load(source):
    return Conversation(await downloads.load_chat(source), messages)
`;

const ANSWER = `
async with aclosing(model.answer(text, max_new_tokens, temperature)) as pieces:
    async for piece in pieces:
        page.send("piece", {"text": piece, "speed": model.speed()})
        if is_stopped():
            break
{"tokens": model.reply.tokens, "speed": model.speed(), "ending": model.ending()}
`;

const transcript = byId("transcript");

/** Keeps the transcript's end in view through a change, unless the reader has scrolled away. */
function following(change) {
  const isFollowing = transcript.scrollHeight - transcript.scrollTop - transcript.clientHeight < 40;
  change();
  if (isFollowing) transcript.scrollTop = transcript.scrollHeight;
}

const page = new ModelPage({
  scripts: ["demos/chat.py"],
  code: LOAD,
  onLoad() {
    transcript.dataset.empty = "Ask something.";
    byId("prompt").focus();
  },
  handlers: {
    piece({ text, speed }) {
      following(() => transcript.lastChild.append(text));
      byId("readout").textContent = speed;
    },
  },
});

async function answer() {
  const text = byId("prompt").value;
  const question = element("p", { className: "user" }, text);
  const reply = element("p", { className: "assistant" });
  byId("prompt").value = "";
  byId("prompt").focus();
  byId("readout").textContent = "Reading the prompt…";
  transcript.ariaBusy = "true";
  transcript.append(question, reply);
  transcript.scrollTop = transcript.scrollHeight;
  try {
    const { tokens, speed, ending } = await page.run(ANSWER, {
      text,
      max_new_tokens: byId("max-new-tokens").valueAsNumber,
      temperature: byId("temperature").valueAsNumber,
    });
    reply.dataset.tokens = JSON.stringify(tokens);
    if (ending) following(() => transcript.append(element("p", { className: "ending" }, ending)));
    byId("readout").textContent = `${tokens.length} tokens · ${speed}`;
  } catch (error) {
    question.remove();
    reply.remove();
    byId("prompt").value ||= text;
    throw error;
  } finally {
    transcript.ariaBusy = "false";
  }
}

onSubmit(byId("composer"), () => page.work(answer));
byId("prompt").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  byId("send").click();
});
byId("stop").addEventListener("click", () => byId("prompt").focus());
byId("clear").addEventListener("click", () => {
  transcript.replaceChildren();
  byId("readout").textContent = "";
  byId("prompt").focus();
  page.work(() => page.run("messages.clear()"));
});
