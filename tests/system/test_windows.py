"""What only Windows does to files, pipes and keys. `scripts/test` runs this file under Wine."""

import os
import signal
import socket
import stat
import subprocess
import sys
import threading

import pytest
from support.processes import PYTHON, start

import wgpu_tensor as torch
from wgpu_tensor._runtime.interrupts import uninterrupted
from wgpu_tensor._site.manifest import MARKER
from wgpu_tensor._site.serve import SiteServer
from wgpu_tensor._site.tools import run_program
from wgpu_tensor._support import files
from wgpu_tensor.formats import safetensors

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="This is Windows' behaviour")
each_format = pytest.mark.parametrize("save", [torch.save, safetensors.save_file])


def weights(value):
    return {"w": torch.full((2,), value, device="cpu")}


def value_in(path):
    return torch.load(path)["w"][0].item()


@each_format
def test_a_checkpoint_that_was_loaded_can_be_saved_over(save, tmp_path):
    save(weights(1), path := tmp_path / "modèle 模型.pt")
    loaded = torch.load(path, mmap=True)
    save(weights(2), path)
    assert (loaded["w"][0].item(), value_in(path), list(tmp_path.iterdir())) == (1, 2, [path])


@each_format
def test_a_save_waits_for_a_reader(save, tmp_path):
    save(weights(1), path := tmp_path / "model.pt")
    with path.open("rb") as reader:
        threading.Timer(0.2, reader.close).start()
        save(weights(2), path)
    assert (value_in(path), list(tmp_path.iterdir())) == (2, [path])


@pytest.mark.parametrize("hold", [open, lambda path: torch.UntypedStorage.from_file(path, nbytes=8)])
def test_a_file_that_stays_in_use_loses_neither_version(hold, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_PATIENCE_SECONDS", 0.05)
    torch.save(weights(1), path := tmp_path / "model.pt")
    held = hold(path)
    with pytest.raises(PermissionError, match="has it open or mapped") as caught:
        torch.save(weights(2), path)
    (kept,) = tmp_path.glob("model.new-*.pt")
    assert str(kept) in str(caught.value) and (value_in(path), value_in(kept)) == (1, 2)
    if hold is open:
        held.close()


def test_a_read_only_file_is_named_as_such(tmp_path):
    torch.save(weights(1), path := tmp_path / "model.pt")
    path.chmod(stat.S_IREAD)
    with pytest.raises(PermissionError, match="the file is read-only"):
        torch.save(weights(2), path)
    assert (value_in(path), list(tmp_path.iterdir())) == (1, [path])


def test_ctrl_break_ends_a_server_whose_name_the_pipe_cannot_spell(tmp_path):
    program = """
import signal, sys
from wgpu_tensor._cli import main
from wgpu_tensor._site.serve import SiteServer

SiteServer.service_actions = lambda server: signal.raise_signal(signal.SIGBREAK)
sys.exit(main(sys.argv[1:]))
"""
    (site := tmp_path / "模型").mkdir()
    (site / MARKER).touch()
    result = start([*PYTHON, "-c", program, "serve", site, "--port=0"])
    assert "Serving" in result.stdout and not result.stderr


def test_a_handler_of_ctrl_break_waits_for_the_end_of_a_submit():
    events = []
    before = signal.signal(signal.SIGBREAK, lambda number, frame: events.append("handled"))
    try:
        with uninterrupted():
            signal.raise_signal(signal.SIGBREAK)
            events.append("submitted")
    finally:
        signal.signal(signal.SIGBREAK, before)
    assert events == ["submitted", "handled"]


def test_a_server_does_not_share_its_port(tmp_path):
    with SiteServer(tmp_path, {}) as server:
        assert not server.socket.getsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR)


@pytest.mark.parametrize("command", [["--version"], ["conformance", "--list"]])
def test_a_pipe_without_a_reader_gets_no_complaint(command):
    reader, writer = os.pipe()
    os.close(reader)
    variables = os.environ | {"PYTHONUNBUFFERED": ""}
    with open(writer, "wb") as output:
        command = [*PYTHON, "-m", "wgpu_tensor", *command]
        result = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, env=variables, timeout=300)
    assert (result.returncode, result.stderr) == (1, b"")


def test_a_tool_of_the_site_can_print_any_path():
    with pytest.raises(RuntimeError, match="failed:\n模型"):
        run_program(*PYTHON, "-c", r"print('\u6a21\u578b'); exit(1)")
