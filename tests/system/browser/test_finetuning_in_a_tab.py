"""Tokenizers' settings and fine-tuning, through npm's packages and with no JSPI."""

import json

import pytest
from support.tiny_gguf import CORPUS, sentence_piece_metadata
from support.tiny_models import edit_json, save_model

from wgpu_tensor.models import Chat, FineTuning, read_chats
from wgpu_tensor.models._gguf_vocabulary import read_gguf_vocabulary

TEXTS = [*CORPUS, "<s>the</s> other<s> the", "the<new> toe"]
TEMPLATE = (
    "{{ documents is none and 1 }}{% for m in messages %}{{ bos_token }}{{ m.role }}<new> "
    "{% generation %}{{ m.content }}{{ eos_token }}{% endgeneration %}{% endfor %}"
    "{% if add_generation_prompt %}{{ bos_token }}assistant<new> {% endif %}"
)
CHATS = [
    [{"role": "user", "content": text}, {"role": "assistant", "content": "toe"}] for text in ("a", "the")
]
SCRIPT = """
import pathlib
import page
from wgpu_tensor.models import Chat, FineTuning, load_adapter, read_chats, remove_adapter

modules = [await page.import_js(f"vendor/{name}.mjs") for name in ("tokenizers", "jinja")]
chat = await Chat.from_pretrained_async(page.url("job/model"), js_modules=modules)
pathlib.Path("chats.jsonl").write_text(lines)
chats = read_chats(chat, "chats.jsonl")
tuning = FineTuning(chat, chats, learning_rate=0.01)
losses = [await tuning.step_async()]
await tuning.save_async("adapter")
remove_adapter(chat.model)
tuning = FineTuning(chat, chats, learning_rate=0.01)
tuning.resume("adapter")
losses += [await tuning.step_async(), await tuning.loss_async(chats)]
remove_adapter(chat.model)
load_adapter(chat.model, "adapter")
[[chat.encode(text) for text in texts], losses]
"""


@pytest.mark.long
def test_a_tab_trains_as_the_desktop_does(pyodide):
    folder = save_model(pyodide.folder / "model", vocab_size=408, num_hidden_layers=1)
    metadata = {"general.architecture": "llama"} | sentence_piece_metadata(400)
    (folder / "tokenizer.json").write_text(read_gguf_vocabulary(metadata, "a file").definition)
    edit_json(
        folder / "tokenizer_config.json",
        tokenizer_class="LlamaTokenizer",
        bos_token="<s>",
        eos_token="</s>",
        chat_template=TEMPLATE,
        added_tokens_decoder={"400": {"content": "<new>", "special": True, "rstrip": True}},
    )
    lines = "".join(json.dumps({"messages": each}) + "\n" for each in CHATS)
    ids, losses = pyodide.run_script(SCRIPT, {"texts": TEXTS, "lines": lines}, without=["jspi"])

    (folder / "chats.jsonl").write_text(lines)
    chat = Chat.from_pretrained(folder, device="cpu")
    chats = read_chats(chat, folder / "chats.jsonl")
    tuning = FineTuning(chat, chats, learning_rate=0.01)
    assert ids == [chat.encode(text) for text in TEXTS]
    assert losses == pytest.approx([tuning.step(), tuning.step(), tuning.loss(chats)], rel=1e-3)
