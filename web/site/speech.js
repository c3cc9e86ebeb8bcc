// Has demos/speech.py say the text, and plays the result.
import { ModelPage } from "./loader.js";
import { byId, offerFile, onSubmit } from "./shell.js";

const LOAD = `
from pyodide.ffi import can_run_sync
from speech import VOICES, InferenceSession, Voice, voice_path

async def load(source):
    if path := voice_path(source):
        files = downloads.Files(VOICES)
    else:
        folder, _, path = downloads.address(source).rpartition("/")
        files = downloads.Files(f"{folder}/")
    config = Voice.check(await files.config(f"{path}.json"))
    if not config["espeak"]["voice"].startswith("en"):
        raise ValueError(f"This page reads only English. For {source}, run demos/speech.py on the desktop.")
    espeak = await page.import_js("vendor/phonemizer.mjs")

    async def phonemize(text, language):
        return " ".join(await espeak.phonemize(text, language))

    # A voice reads its own results midway, which on the GPU needs JSPI. The page says so.
    device = None if can_run_sync() else "cpu"
    return Voice(await InferenceSession.create_async(await files.find(path), device=device), config, phonemize)
`;

const SPEAK = `
async for done, count in model.speak(text, speed, variation):
    page.send("sentence", [done, count])
    if is_stopped():
        break
{"wav": model.wav(), "timing": model.timing(), "isWhole": done == count}
`;

const page = new ModelPage({
  scripts: ["demos/speech.py"],
  code: LOAD,
  onLoad: () => byId("speak").focus(),
  handlers: { sentence: ([done, count]) => (byId("readout").textContent = `${done} of ${count} sentences`) },
});

async function speak() {
  byId("readout").textContent = "Working…";
  const [speed, variation] = ["speed", "variation"].map((id) => byId(id).valueAsNumber);
  const { wav, timing, isWhole } = await page.run(SPEAK, { text: byId("text").value, speed, variation });
  byId("audio").src = offerFile(byId("save"), wav, "audio/wav");
  byId("result").hidden = false;
  byId("readout").textContent = isWhole ? timing : `Stopped after ${timing}`;
  // A browser may refuse to play unasked, and the player's own button is there for that.
  if (!page.isStopped) byId("audio").play().catch(() => {});
}

onSubmit(byId("settings"), () => page.work(speak));
page.python.ready.then(({ adapter, canBlock }) => (byId("no-jspi").hidden = canBlock || !adapter));
