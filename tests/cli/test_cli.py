"""The `wgpu-tensor` command, and the chat demo as a desktop script."""

import io
import json
import os
import shutil
import signal
import subprocess
import sys
import warnings

import pytest
from support.paths import ROOT
from support.tiny_models import SMOLLM2, edit_json, reference_reply, save_model

from wgpu_tensor import __version__, webgpu
from wgpu_tensor._cli import devices, main
from wgpu_tensor.models._reply import Detokenizer


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("llama"))


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model")


@pytest.fixture
def command(capsys):
    """Runs a command in this process, and gives its status, output and errors."""

    def run(*arguments):
        capsys.readouterr()
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def python(*arguments, input=None, **environment):
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        input=input,
        capture_output=True,
        env=os.environ | {"PYTHONPATH": str(ROOT)} | environment,
        timeout=300,
    )
    return result.returncode, result.stdout.decode(), result.stderr.decode()


def generate(model, *options):
    return "generate", "--model", model, "--prompt", "Hi", "--max-new-tokens", 12, *options


def assert_one_line(outcome, cause):
    status, output, errors = outcome
    assert status != 0 and not output
    assert errors.startswith("error: ") and errors.count("\n") == 1 and cause in errors


def test_devices_marks_the_default(gpu, command, monkeypatch):
    status, output, _ = command("devices")
    (default,) = (line for line in output.splitlines() if "[default]" in line)
    assert status == 0 and default.startswith(str(gpu.device)) and gpu.gpu.adapter.name in default
    monkeypatch.setenv("WGPU_TENSOR_DEVICE", "cpu")
    assert "NumPy  [default]" in command("devices")[1]
    monkeypatch.setenv("WGPU_TENSOR_DEVICE", "no such card")
    assert_one_line(command("devices"), gpu.gpu.adapter.name)


def test_json_is_one_object(gpu, command, original):
    status, output, _ = command(*generate(original, "--json"))
    result = json.loads(output)
    assert status == 0 and (result.pop("tokens"), result.pop("text")) == reference_reply(original, "Hi", 12)
    assert result.pop("device") == f"{gpu.device} {webgpu.get_device_properties().name}"
    assert (
        set(result) == {"prefill_tokens_per_second", "decode_tokens_per_second"} and min(result.values()) > 0
    )


def test_only_the_reply_is_printed_whatever_the_locale(original):
    status, output, errors = python("-m", "wgpu_tensor", *generate(original), PYTHONIOENCODING="ascii")
    text = reference_reply(original, "Hi", 12)[1]
    assert not text.isascii()
    assert (status, output) == (0, text + "\n") and "12 tokens on webgpu" in errors


def test_sampling_repeats_only_with_a_seed(gpu, command, original):
    def tokens(*options):
        return json.loads(command(*generate(original, "--json", "--temperature", 5, *options))[1])["tokens"]

    assert tokens("--seed", 3) == tokens("--seed", 3)
    assert tokens() != tokens()


@pytest.mark.parametrize("cut", [["--top-k", 1], ["--top-p", 1e-6], ["--min-p", 1]])
def test_the_narrowest_cut_is_greedy(cut, command, original):
    result = json.loads(command(*generate(original, "--json", "--temperature", 5, *cut))[1])
    assert result["tokens"] == reference_reply(original, "Hi", 12)[0]


def test_a_file_of_prompts_is_answered_in_order(command, original, tmp_path):
    prompts, file = ["Hi", "Où est 東京?", "a"], tmp_path / "prompts.txt"
    file.write_text("\n\n".join(prompts), encoding="utf-8-sig", newline="\r\n")
    arguments = "generate", "--model", original, "--batch", file, "--batch-size", 2, "--max-new-tokens", 6
    results = list(map(json.loads, command(*arguments, "--json")[1].splitlines()))
    assert [(each["prompt"], each["tokens"], each["text"]) for each in results] == [
        (prompt, *reference_reply(original, prompt, 6)) for prompt in prompts
    ]
    assert command(*arguments)[1] == "".join(f"{each['text']}\n\n" for each in results)
    file.write_text("\n")
    assert_one_line(command(*arguments), "holds no prompts")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Hi\n".encode("utf-16"), "is not UTF-8"),
        ("Hi\n".encode("utf-16-le"), "is not UTF-8"),
        ("Où?".encode("cp1252"), "is not UTF-8 text (at byte 1)"),
        (b"Hi\n\n" + b"word " * 300, "Line 3: The prompt is too long"),
    ],
    ids=["UTF-16", "UTF-16 with no mark", "Windows-1252", "a long line"],
)
def test_a_bad_file_of_prompts_is_refused_before_any_reply(content, cause, command, original, tmp_path):
    (file := tmp_path / "prompts.txt").write_bytes(content)
    assert_one_line(command("generate", "--model", original, "--batch", file, "--batch-size", 1), cause)


def test_prompts_may_come_through_a_pipe(original):
    arguments = "generate", "--model", original, "--batch", "-", "--max-new-tokens", 3, "--json"
    _, output, _ = python("-m", "wgpu_tensor", *arguments, input=b"Hi\n", WGPU_TENSOR_DEVICE="cpu")
    assert json.loads(output)["tokens"] == reference_reply(original, "Hi", 3)[0]


def test_a_reader_that_has_left_gets_no_complaint():
    reader, writer = os.pipe()
    os.close(reader)
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "", "WGPU_TENSOR_DEVICE": "cpu"}
    arguments = [sys.executable, "-m", "wgpu_tensor", "devices"]
    result = subprocess.run(arguments, stdout=writer, stderr=subprocess.PIPE, env=environment, timeout=300)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, b"")


@pytest.mark.parametrize("errors", ["strict", "surrogateescape"])  # the second is that of Windows' pipes
def test_output_that_is_closed_or_cannot_spell_a_name(errors, monkeypatch, tmp_path):
    monkeypatch.setattr(devices, "run", lambda args: print("Radeon™") or 0)
    with (tmp_path / "output").open("w", encoding="ascii", errors=errors) as file:
        for output in (None, file):
            monkeypatch.setattr(sys, "stdout", output)
            assert main(["devices"]) == 0
    assert (tmp_path / "output").read_text() == "Radeon\\u2122\n"


def test_ctrl_c_ends_quietly(command, original, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("wgpu_tensor.models.llama.load_linear", interrupt)
    assert command(*generate(original)) == (130, "", "\n")


def test_a_warning_is_one_line_and_only_while_a_command_runs(command, monkeypatch):
    def shown():
        return warnings.formatwarning("Mind this.", UserWarning, __file__, 1)

    monkeypatch.setattr(devices, "run", lambda args: print(shown(), end=""))
    assert command("devices")[1] == "warning: Mind this.\n" != shown()


def test_version(command):
    assert command("--version") == (0, f"wgpu-tensor {__version__}\n", "")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--max-new-tokens", "many"], "--max-new-tokens"),
        (["--max-new-tokens", "0"], "at least 1"),
        (["--temperature", "-1"], "temperature"),
        (["--temperature", "inf"], "temperature"),
        (["--seed", "-1"], "seed"),
        (["--top-k", "-1"], "top-k"),
        (["--top-p", "0"], "top-p"),
        (["--batch", "prompts.txt"], "not allowed with argument --prompt"),
        (["--batch-size", "0"], "--batch-size"),
        (["--beams", "3"], "--beams"),
        (["--model", "no/such.gguf"], "No such file"),
        (["--prompt", "word " * 300], "context holds 1024"),
        (["--prompt", "caf\udce9"], "not valid Unicode"),
        (["--model", "./no/such/folder"], "no folder './no/such/folder'"),
        (["--model", __file__], "is a file"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_bad_flag_gets_one_line(options, cause, command, original):
    assert_one_line(command(*generate(original, *options)), cause)


@pytest.mark.parametrize("file", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_missing_file_gets_one_line(file, command, folder):
    (folder / file).unlink()
    assert_one_line(command(*generate(folder)), f"{file} is missing")


@pytest.mark.parametrize(
    "file",
    ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"],
)
def test_a_truncated_file_gets_one_line(file, command, folder):
    os.truncate(folder / file, (folder / file).stat().st_size // 2)
    assert_one_line(command(*generate(folder)), str(folder / file))


def test_an_unknown_architecture_gets_one_line(command, folder):
    edit_json(folder / "config.json", model_type="mamba", architectures=["MambaForCausalLM"])
    assert_one_line(command(*generate(folder)), "MambaForCausalLM")


@pytest.mark.parametrize(
    ("package", "model"), [("tokenizers", None), ("jinja2.sandbox", None), ("huggingface_hub", SMOLLM2)]
)
def test_a_missing_extra_gets_one_line(package, model, command, original, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    assert_one_line(command(*generate(model or original)), "`generate` extra")


def test_a_hub_that_is_out_of_reach_gets_one_line(tmp_path):
    outcome = python("-m", "wgpu_tensor", *generate(SMOLLM2), HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path))
    assert_one_line(outcome, f"{SMOLLM2} is not a folder here")


def test_a_sharded_model_runs_from_the_hubs_cache(tmp_path):
    repository, commit = tmp_path / "models--someone--tiny", "0" * 40
    folder = save_model(repository / "snapshots" / commit, max_shard_size="20KB")
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    (repository / ".no_exist" / commit).mkdir(parents=True)
    for name in ("chat_template.jinja", "special_tokens_map.json", "added_tokens.json"):
        (repository / ".no_exist" / commit / name).touch()
    arguments = "-m", "wgpu_tensor", *generate("someone/tiny", "--json")
    status, output, errors = python(*arguments, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path))
    assert (status, errors) == (0, "")
    assert json.loads(output)["tokens"] == reference_reply(folder, "Hi", 12)[0]


def test_site_and_serve_are_commands(command, tmp_path):
    assert "--no-notebooks" in command("site", "--help")[1]
    assert_one_line(command("serve", tmp_path), "There is no site")
    assert_one_line(command(), "COMMAND")


def conversation(folder, *questions, system=()):
    """The replies of transformers, of 6 tokens each."""
    messages = [{"role": "system", "content": each} for each in system]
    for question in questions:
        messages.append({"role": "user", "content": question})
        messages.append({"role": "assistant", "content": reference_reply(folder, messages, 6)[1]})
    return "".join(f"{each['content']}\n" for each in messages if each["role"] == "assistant")


def test_a_chat_from_a_pipe(original):
    lines = '\ufeffOù?\r\n\r\n"""\r\na\r\n\r\nb\r\n"""\r\n/clear\r\nHi'.encode()
    arguments = "-m", "wgpu_tensor", "chat", "--model", original, "--system", "Be é", "--max-new-tokens", 6
    status, output, _ = python(*arguments, input=lines, WGPU_TENSOR_DEVICE="cpu", PYTHONIOENCODING="cp1252")
    expected = conversation(original, "Où?", "a\n\nb", system=["Be é"])
    assert (status, output) == (0, expected + conversation(original, "Hi", system=["Be é"]))


@pytest.fixture
def typed(command, monkeypatch):
    def run(folder, text, is_terminal=True):
        monkeypatch.setattr(sys, "stdin", keys := io.StringIO(text))
        keys.isatty = lambda: is_terminal
        return command("chat", "--model", folder, "--max-new-tokens", 6)

    return run


@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_stops_a_reply_and_not_the_chat(presses, typed, original, monkeypatch):
    add, left = Detokenizer.add, [signal.SIGINT] * presses

    def interrupt_once(self, token):
        while left:
            signal.raise_signal(left.pop())
        return add(self, token)

    monkeypatch.setattr(Detokenizer, "add", interrupt_once)
    status, output, errors = typed(original, "Hi\n/clear\nMore\n/exit\nunread\n")
    assert status == 0 and errors.count("[Stopped.]") == 1
    assert output.endswith("\n" + conversation(original, "More"))


def test_a_full_context_has_a_way_on(typed, folder):
    edit_json(folder / "config.json", max_position_embeddings=60)
    long = "a" * 30
    status, output, errors = typed(folder, f"Hi\n{long}\n/trim\n{long}\n")
    assert status == 0 and "too long" in errors and "/trim forgets the older half of the" in errors
    assert output == conversation(folder, "Hi") + conversation(folder, long)
    assert typed(folder, f"Hi\n{long}\n", is_terminal=False)[0] == 1
    assert "Line 1 of standard input is not UTF-8" in typed(folder, "H\0i\0", is_terminal=False)[2]


def test_the_chat_demo_remembers_earlier_turns(original):
    _, first = reference_reply(original, "Hi", 8)
    turns = [("user", "Hi"), ("assistant", first), ("user", "More")]
    _, second = reference_reply(original, [{"role": role, "content": text} for role, text in turns], 8)
    arguments = ROOT / "demos" / "chat.py", "--model", original, "--max-new-tokens", 8
    status, output, _ = python(*arguments, input=b"Hi\nMore\n", PYTHONIOENCODING="utf-8")
    assert status == 0 and output.startswith(f"> {first}\n[") and f"tokens/s)]\n> {second}\n[" in output
