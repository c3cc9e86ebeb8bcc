"""python.js and worker.js, as a page uses them."""

import pytest
from system.browser.harness import serving
from system.browser.launchers import chromium_page

START = """async () => {
    const { Python } = await import("/python.js");
    Object.assign(window, { output: [], messages: [] });
    window.python = new Python({
        env: { GREETING: "hello" },
        onOutput: (text, stream) => output.push([stream, text]),
        onMessage: (name, data) => messages.push([name, data]),
    });
    await python.ready;
}"""


@pytest.fixture(scope="module")
def page(site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    (folder / "index.html").write_text("<!doctype html><title>A page</title>")
    (folder / "helper.py").write_text("ANSWER = 42")
    with serving(site, {"own": folder}) as server, chromium_page() as page:
        page.goto(f"{server.url}own/")
        page.evaluate(START)
        yield page


def run(page, code, **options):
    return page.evaluate("([code, options]) => python.run(code, options)", [code, options])


def test_ready_names_the_adapter(page):
    ready = page.evaluate("python.ready")
    assert "WebGPU" in ready["adapter"] and ready["canBlock"]
    assert run(page, "import os; os.environ['GREETING']") == "hello"


def test_values_cross_both_ways_and_only_fresh_runs_forget(page):
    assert run(page, "{'twice': items * 2}", globals={"items": [1, "'"]}) == {"twice": [1, "'", 1, "'"]}
    assert run(page, "other = 1; 'items' in globals()", fresh=True) is False
    assert run(page, "['items' in globals(), 'other' in globals()]") == [True, False]


def test_output_arrives_without_a_final_newline(page):
    page.evaluate("output.length = 0")
    run(page, "import sys; print('é', end=''); print('bad', file=sys.stderr)")
    assert sorted(page.evaluate("output")) == [["stderr", "bad\n"], ["stdout", "é"]]


def test_an_error_shows_the_users_own_lines(page):
    error = page.evaluate(
        "python.run('x = 1\\nx / 0', {filename: 'mine.py'}).catch(({type, message}) => ({type, message}))"
    )
    assert error["type"] == "ZeroDivisionError"
    assert error["message"].startswith('Traceback (most recent call last):\n  File "mine.py", line 2')
    assert "x / 0" in error["message"]


def test_exit_ends_only_the_run(page):
    assert page.evaluate("python.run('raise SystemExit(3)').catch((error) => error.type)") == "SystemExit"
    assert run(page, "1 + 1") == 2


def test_messages_cross_both_ways(page):
    page.evaluate("python.post('first', {n: 1}); python.post('second', 2)")
    code = """
import numpy, page
name, data = await page.receive()
page.send(name, {"n": data["n"], "rest": page.drain(), "pixels": numpy.arange(3, dtype="uint8")})
"""
    run(page, code)
    assert page.evaluate("messages[0][1].pixels instanceof Uint8Array")
    assert page.evaluate("messages") == [["first", {"n": 1, "rest": [["second", 2]], "pixels": [0, 1, 2]}]]


def test_files_and_vendored_modules_load(page):
    page.evaluate("python.load('own/helper.py')")
    code = """
import helper, page
jinja = await page.import_js("vendor/jinja.mjs")
tokenizers = await page.import_js("vendor/tokenizers.mjs")
[helper.ANSWER, jinja.Template.new("{{ 6 * 7 }}").render(), tokenizers.Tokenizer.typeof]
"""
    assert run(page, code) == [42, "42", "function"]


def test_terminate_ends_an_endless_loop(page):
    script = """async () => {
        const other = new python.constructor({ onMessage: () => other.terminate() });
        return other.run("import page; page.send('looping')\\nwhile True: pass").catch((error) => error.name);
    }"""
    assert page.evaluate(script) == "AbortError"
