"""`wgpu-tensor api`, through OpenAI's client, with servers on loopback that the tests start."""

import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import openai
import pytest
from support.paths import ROOT
from support.tiny_models import END, edit_json, reference_reply, save_model

from wgpu_tensor._cli import main
from wgpu_tensor._server.access import Access
from wgpu_tensor._server.app import LARGEST_BODY_BYTES, Server
from wgpu_tensor._server.tool_calls import call_format, parse_calls
from wgpu_tensor.models import Chat
from wgpu_tensor.models._batch import Batch
from wgpu_tensor.models._request import Request
from wgpu_tensor.webgpu import DeviceLostError

HI = [{"role": "user", "content": "Hi"}]
TOOLS = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in ("add", "neg")]
# Each shows the tools, and writes earlier calls as its family does.
CALLS = {
    "hermes": "<tool_call>{{ call.function | tojson }}</tool_call>",
    "llama": '<|start_header_id|>{"name": "{{ call.function.name }}", "parameters": {}}',
    "mistral": "[TOOL_CALLS]{{ call.function | tojson }}{{ raise_exception('id') if call.id | length != 9 }}",
    "mistral 3": "[TOOL_CALLS]{{ call.function.name }}[ARGS]{{ call.function.arguments | tojson }}",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("llama"))


class Client:
    def __init__(self, port, server=None, key="none"):
        self.port, self.server = port, server
        direct = openai.DefaultHttpxClient(trust_env=False)
        url = f"http://127.0.0.1:{port}/v1"
        self.openai = openai.OpenAI(base_url=url, api_key=key, max_retries=0, timeout=120, http_client=direct)

    def ask(self, text="Hi", **options):
        usual = {"model": "tiny", "messages": [{"role": "user", "content": text}], "temperature": 0}
        return self.openai.chat.completions.create(**usual | {"max_tokens": 12} | options)

    def text(self, text="Hi", **options):
        return self.ask(text, **options).choices[0].message.content

    def send(self, body=None, headers=None, method="POST", path="/v1/chat/completions"):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers or {})
        return connection

    def refusal(self, *request, **more):
        with closing(self.send(*request, **more)) as connection:
            response = connection.getresponse()
            error = json.load(response)["error"]
        assert set(error) == {"message", "type", "param", "code"}
        return response.status, error["message"]


@contextmanager
def serving(folder, device="cpu", parallel=8, queue=8, **access):
    server = Server(
        Chat.from_pretrained(folder, device=device), "tiny", Access(**access), parallel, queue, 1024
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        client = Client(listener.getsockname()[1], server, access.get("key", "none"))
        thread.start()
        try:
            with client.openai:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def client(folder):
    with serving(folder) as client:
        yield client


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def script(monkeypatch, folder, text):
    """Makes the model say `text`. Gives a function for the last prompt."""
    prompting, accept, prompts = Chat.from_pretrained(folder, device="cpu")._prompting, Request.accept, []
    tokens = [*prompting.encode_plain(text, add_special_tokens=False), END]

    def accept_scripted(request, _):
        prompts.append(request.prompt)
        accept(request, tokens[len(request.tokens)])

    monkeypatch.setattr(Request, "accept", accept_scripted)
    return lambda: prompting.decode(prompts[-1])


def test_a_reply_whole_and_streamed(client, folder):
    assert [each.id for each in client.openai.models.list()] == [client.openai.models.retrieve("tiny").id]
    _, text = reference_reply(folder, "Hi", 12)
    whole = client.ask([{"type": "text", "text": "Hi"}], n=1, user="someone", presence_penalty=0.0)
    type(whole).model_validate(whole.to_dict())
    assert (whole.choices[0].message.content, whole.choices[0].finish_reason) == (text, "length")
    assert (whole.usage.prompt_tokens, whole.usage.completion_tokens, whole.usage.total_tokens) == (
        23,
        12,
        35,
    )

    options = {"stream_options": {"include_usage": True}, "max_tokens": None, "max_completion_tokens": 12}
    *chunks, last = client.ask(stream=True, **options)
    assert "".join(each.choices[0].delta.content or "" for each in chunks) == text
    assert [each.choices[0].finish_reason for each in chunks] == [None] * (len(chunks) - 1) + ["length"]
    assert type(last).model_validate(last.to_dict()).choices == []
    assert last.usage.prompt_tokens_details.cached_tokens == 22


def test_only_a_seed_repeats_a_sample(client):
    assert client.text(temperature=2, seed=-1) == client.text(temperature=2, seed=-1)
    assert client.text(temperature=2) != client.text(temperature=2)
    assert client.text(temperature=2, top_p=0) == client.text(temperature=2, extra_body={"top_k": 1})


@pytest.mark.parametrize(
    ("stop", "text", "count"), [("é東", "aab é", 11), (["zz", "ab"], "a", 3), ("東 cd", "aab éé東 c", 14)]
)
def test_a_stop_may_span_tokens(stop, text, count, client, folder, monkeypatch):
    script(monkeypatch, folder, "aab éé東 c")
    whole = client.ask(stop=stop, max_tokens=50)
    assert (whole.choices[0].message.content, whole.choices[0].finish_reason) == (text, "stop")
    assert whole.usage.completion_tokens == count
    chunks = client.ask(stop=stop, max_tokens=50, stream=True)
    assert "".join(each.choices[0].delta.content or "" for each in chunks) == text


@pytest.mark.parametrize("where", ["cpu", "webgpu"])
def test_eight_requests_share_steps_and_get_what_they_would_alone(where, folder, monkeypatch):
    def ask(index):
        return client.text("ab" * index, temperature=index % 2, seed=index, max_tokens=10 + index)

    with serving(folder, where) as client, ThreadPoolExecutor(8) as pool:
        alone, served, advance = list(map(ask, range(8))), [], Batch.advance

        def advance_once_all_wait(batch):
            if served or len(client.server.worker._jobs) == 8:
                served.append(advance(batch))
                return served[-1]
            time.sleep(0.005)
            return []

        monkeypatch.setattr(Batch, "advance", advance_once_all_wait)
        assert list(pool.map(ask, range(8))) == alone
    assert max(map(len, served)) == 8 and len(set(alone)) == 8


def test_load_and_clients_that_leave_lose_no_other_request(folder, monkeypatch):
    with serving(folder, parallel=1, queue=2) as client, ThreadPoolExecutor(1) as pool:
        expected, jobs, advance = client.text(), client.server.worker._jobs, Batch.advance

        def stall_on_long_requests(batch):
            if next(iter(jobs)).most_tokens > 12 and (not batch.active or batch.active[0].tokens):
                time.sleep(0.005)
                return [] if batch.active else advance(batch)
            return advance(batch)

        monkeypatch.setattr(Batch, "advance", stall_on_long_requests)
        leaving = [client.send({"messages": HI, "temperature": 0, "stream": each}) for each in (True, False)]
        wait_until(lambda: len(jobs) == 2)
        staying = pool.submit(client.text)
        wait_until(lambda: len(jobs) == 3)
        with pytest.raises(openai.RateLimitError):
            client.ask()
        for connection in leaving:
            connection.close()
        assert staying.result() == expected == client.text()
        wait_until(lambda: not jobs)


def test_a_failing_step_ends_only_the_longest_request(client, monkeypatch):
    expected, jobs, prepare = client.text(), client.server.worker._jobs, Batch._prepare_steps
    advance, has_begun = Batch.advance, []

    def fail_when_long(batch):
        if any(len(each.prompt) > 100 for each in batch.active):
            raise MemoryError("no room")
        prepare(batch)

    def advance_once_both_wait(batch):
        has_begun.extend([True] * (len(jobs) == 2))
        return advance(batch) if has_begun else time.sleep(0.005) or []

    wait_until(lambda: not jobs)
    monkeypatch.setattr(Batch, "_prepare_steps", fail_when_long)
    monkeypatch.setattr(Batch, "advance", advance_once_both_wait)
    with ThreadPoolExecutor(1) as pool:
        short = pool.submit(client.text)
        with pytest.raises(openai.APIError, match="no room"):
            list(client.ask("a" * 200, stream=True))
        assert short.result() == expected


def test_a_lost_device_stops_the_server(folder, monkeypatch):
    def lose(batch):
        raise DeviceLostError("The device is gone.")

    monkeypatch.setattr(Batch, "advance", lose)
    with serving(folder) as client, pytest.raises(openai.InternalServerError, match="device is gone"):
        client.ask()
    assert isinstance(client.server.worker.failure, DeviceLostError)


def test_bad_requests_are_named(client):
    expected = client.text()
    for changes, cause in [
        ({"n": 2}, "n = 2 is not supported"),
        ({"frequency_penalty": 0.5}, "frequency_penalty"),
        ({"logprobs": True}, "logprobs"),
        ({"response_format": {"type": "json_object"}}, "response_format"),
        ({"mirostat": 1}, "mirostat"),
        ({"temperature": "1"}, "temperature must be"),
        ({"top_p": float("nan")}, "NaN"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"seed": True}, "seed"),
        ({"stop": [""]}, "stop"),
        ({"tools": TOOLS}, "tools are not supported"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"messages": []}, "messages must be"),
        ({"messages": [{"role": [], "content": ""}]}, "role"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "image_url"),
        ({"messages": [{"role": "user", "content": "\ud800"}]}, "not valid Unicode"),
        ({"messages": [{"role": "user", "content": "a" * 1003}]}, "the prompt has 1024"),
        ({"messages": [{"role": "user", "content": "a" * 3_000_000}]}, "the prompt has more"),
        ({"messages": HI * 2000}, "the prompt has more"),
    ]:
        status, message = client.refusal({"messages": HI} | changes)
        assert status == 400 and cause in message, message
    for body, cause in [("{", "JSON"), (b"\xff{", "JSON"), ("[]", "object"), ("[" * 10**6, "nested")]:
        assert cause in client.refusal(body)[1]
    assert "nested" in client.refusal("[" * 70 + "]" * 70)[1]
    assert client.refusal(headers={"Content-Length": str(10**12)})[0] == 413
    assert client.refusal(iter([b" " * (LARGEST_BODY_BYTES + 1)]))[0] == 413
    assert (client.refusal(method="GET")[0], client.refusal(path="/v1/embeddings")[0]) == (405, 404)
    assert client.text() == expected


def test_hosts_origins_and_keys(client, folder):
    for headers in [{"Host": "a.example"}, {"Host": "localhost.a.example:80"}, {"Origin": "null"}]:
        assert client.refusal({"messages": HI}, headers)[0] == 403
    for host in ("localhost:1", "[::1]:1"):
        assert client.refusal("", {"Host": host})[0] == 400

    with serving(folder, hosts=["a.example"], origins=["https://b.example"], key="secret") as guarded:
        assert guarded.text() == client.text()
        headers = {"Host": "A.example:1", "Origin": "https://b.example"}
        for key in ("", "Bearer secre", "Basic secret", "Bearer é"):
            assert guarded.refusal("", headers | {"Authorization": key})[0] == 401
        with closing(
            guarded.send(None, headers | {"Access-Control-Request-Method": "POST"}, "OPTIONS")
        ) as sent:
            assert sent.getresponse().headers["Access-Control-Allow-Origin"] == "https://b.example"
        assert (
            guarded.refusal("", {"Origin": "https://c.example", "Authorization": "Bearer secret"})[0] == 403
        )


@pytest.mark.parametrize(
    ("family", "said", "content"),
    [
        ("hermes", 'So <t\n<tool_call>\n{"name": "add", "arguments": {"a": "é"}}\n</tool_call>\n', "So <t"),
        ("llama", ' {"name": "add", "parameters": {"a": "é"}}', None),
        ("mistral", '[TOOL_CALLS] [{"name": "add", "arguments": {"a": "é"}}]', None),
        ("mistral 3", '[TOOL_CALLS]add[ARGS]{"a": "é"}', None),
    ],
    ids=list(CALLS),
)
def test_a_tool_is_called_and_its_result_passed_back(family, said, content, folder, tmp_path, monkeypatch):
    folder = shutil.copytree(folder, tmp_path / "model")
    template = "{{ tools | tojson }}{% for m in messages %}{{ m.content }}{% for call in m.tool_calls %}"
    (folder / "chat_template.jinja").write_text(template + CALLS[family] + "{% endfor %}{% endfor %}")
    edit_json(folder / "tokenizer_config.json", extra_special_tokens=["[TOOL_CALLS]", "[ARGS]"])
    options = {"model": "tiny", "messages": HI, "tools": TOOLS, "max_tokens": 200}

    def assert_calls_add(choice, content=content):
        (call,) = choice.message.tool_calls
        assert (call.function.name, json.loads(call.function.arguments)) == ("add", {"a": "é"})
        assert (choice.message.content or None, choice.finish_reason) == (content, "tool_calls")

    with serving(folder) as client:
        with monkeypatch.context() as patch:
            prompt = script(patch, folder, said)
            assert_calls_add(choice := client.ask(**options).choices[0])
            assert prompt() == json.dumps(TOOLS) + "Hi"
            with client.openai.chat.completions.stream(**options) as stream:
                assert_calls_add(stream.get_final_completion().choices[0])

            choice.message.tool_calls[0].id = "call_of_another_server"
            result = {"role": "tool", "tool_call_id": choice.message.tool_calls[0].id, "content": "42"}
            unused = client.ask(
                **options | {"messages": [*HI, choice.message, result], "tool_choice": "none"}
            )
            assert not unused.choices[0].message.tool_calls and re.fullmatch(
                "(?s)nullHi.*add.*}.*42", prompt()
            )

        ending = {"mistral": "}]", "mistral 3": ""}.get(family, "}")
        script(monkeypatch, folder, '{"a": "é"}' + ending)
        assert_calls_add(client.ask(tool_choice=TOOLS[0], **options).choices[0], None)
        assert client.text(**options) == '{"a": "é"}' + ending
        with pytest.raises(openai.InternalServerError, match="no valid call"):
            client.ask(tool_choice="required", **options)


def test_several_calls_and_broken_ones():
    def parsed(family, text):
        rest, calls = parse_calls(text, call_format(CALLS[family]), ["add", "neg"])
        return rest, [each["function"]["name"] for each in calls]

    add, neg = '{"name": "add", "arguments": {"a": "</tool_call>"}}', '{"name": "neg"}'
    both = "", ["add", "neg"]
    assert parsed("hermes", f"<tool_call>{add}</tool_call>\n<tool_call>{neg}") == both
    assert parsed("llama", f"{add}; {neg}") == parsed("mistral", f"[TOOL_CALLS][{add}, {neg}]") == both
    assert parsed("mistral 3", "[TOOL_CALLS]add[CALL_ID]a1[ARGS]{}[TOOL_CALLS]neg[ARGS]{}") == both
    for family, text in [
        ("hermes", f"<tool_call>{add[:-1]}"),
        ("llama", '{"name": "Ann"}'),
        ("llama", f'{{"a": {neg}}}'),
    ]:
        assert parsed(family, text) == (text, [])


def test_the_command(folder, capsys, monkeypatch):
    arguments = ["api", "--model", str(folder), "--port"]
    environment = {"PYTHONPATH": str(ROOT), "WGPU_TENSOR_DEVICE": "cpu", "WGPU_TENSOR_API_KEY": "secret"}
    command = [sys.executable, "-m", "wgpu_tensor", *arguments, "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | environment, **pipes) as server:
        try:
            port = re.search(r"http://127\.0\.0\.1:(\d+)/v1", server.stdout.readline())[1]
            client = Client(int(port), key="secret")
            assert client.text() == reference_reply(folder, "Hi", 12)[1] and client.refusal("")[0] == 401
            assert main([*arguments, port]) == 1 and "Cannot listen" in capsys.readouterr().err
            if os.name == "posix":  # Windows sends Ctrl-C to a whole console
                server.send_signal(signal.SIGINT)
                assert (server.wait(60), server.stderr.read()) == (0, "")
        finally:
            server.kill()
    assert main([*arguments, "0", "--api-key", ""]) == 1 and "API key" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert main([*arguments, "0"]) == 1 and "`api` extra" in capsys.readouterr().err
