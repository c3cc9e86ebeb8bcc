"""The fine-tuning page, in a browser without JSPI."""

import io
import json
import zipfile

import peft
from playwright.sync_api import expect
from support.tiny_models import reference_model, reference_tokens, save_model
from system.browser.hub import running_hub
from system.browser.visiting import check_layouts, download, load, open_page, outcome, press, press_stop

from wgpu_tensor._cli import main
from wgpu_tensor.models import Chat

CHAT = json.dumps({"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Arr"}]})


def test_an_adapter_from_the_page_changes_the_desktops_answer(page, site_url, tmp_path, capsys):
    folder = save_model(tmp_path / "model", num_hidden_layers=1)
    with running_hub() as hub:
        hub.publish("someone/tiny", folder, "v1")
        page.emulate_media(reduced_motion="reduce")  # animations take much of a software renderer's time
        open_page(page, f"{site_url}finetune.html", "jspi", hub)
        assert load(page, "someone/tiny@v1") == ""
    expect(page.locator("#chats")).not_to_have_value("")
    for field, value in {
        "chats": CHAT,
        "question": "Hi",
        "steps": 24,
        "rate": 0.01,
        "max-new-tokens": 6,
    }.items():
        page.fill(f"#{field}", str(value))
    assert press(page, "#train") == ""
    assert page.text_content("#readout") == "Step 24 of 24" and page.text_content("#after") == "Arr"
    assert page.get_attribute("#before", "data-ending").startswith("Cut off")
    before = page.text_content("#before")
    check_layouts(page, "finetune")

    # Bad chats cost neither the adapter nor the text.
    (tmp_path / "bad.jsonl").write_text(f"{CHAT}\nnot JSON")
    page.set_input_files("#chats-file", tmp_path / "bad.jsonl")
    assert press(page, "#train").startswith("bad.jsonl, line 2: It is not valid JSON")
    page.click("#unchoose")
    assert press(page, "#compare") == ""
    assert [page.text_content(side) for side in ("#before", "#after")] == [before, "Arr"] and before != "Arr"
    archive = download(page, "#save")

    page.fill("#steps", "5000")
    page.click("#train")
    expect(page.locator("#readout")).to_contain_text("of 5000")
    assert press_stop(page) == "Stopping…" and outcome(page) == ""
    assert page.text_content("#readout").endswith("stopped") and download(page, "#save") != archive
    page.reload()
    expect(page.locator("#chats")).to_have_value(CHAT)
    page.close()

    zipfile.ZipFile(io.BytesIO(archive)).extractall(tmp_path)
    command = ["generate", "--model", str(folder), "--prompt", "Hi", "--max-new-tokens", "6", "--json"]
    replies = []
    for options in [], ["--adapter", str(tmp_path / "adapter")]:
        capsys.readouterr()
        assert main([*command, *options]) == 0
        replies.append(json.loads(capsys.readouterr().out))
    assert replies[0]["text"] != replies[1]["text"] == "Arr"

    adapted = peft.PeftModel.from_pretrained(reference_model(folder), tmp_path / "adapter")
    config = peft.PeftConfig.from_pretrained(tmp_path / "adapter")
    assert (config.base_model_name_or_path, config.revision) == ("someone/tiny", "v1")
    prompt = Chat.from_pretrained(folder, device="cpu")._prompting.encode("Hi")
    assert reference_tokens(adapted.base_model, prompt, 6) == replies[1]["tokens"]
