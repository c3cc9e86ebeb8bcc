"""Files that a release wrote still open, new ones keep their structure, and a failed write harms none.

The fixtures of checkpoints, quantized layers and the autotuner's cache are read beside their other tests.
"""

import json
import os
import pickle
import zipfile

import pytest
from fixtures import writers
from fixtures.writers import FOLDER

import wgpu_tensor as torch
from wgpu_tensor._cli import main
from wgpu_tensor._conformance import report, suite
from wgpu_tensor._conformance.case import Outcome
from wgpu_tensor.formats import safetensors
from wgpu_tensor.testing import assert_close

REPORT = FOLDER / "conformance_report_v1.json"


def fields(value, path=""):
    """The path and the type of each value in a JSON document."""
    if isinstance(value, dict):
        return {field for key, each in value.items() for field in fields(each, f"{path}/{key}")}
    if isinstance(value, list):
        return {field for each in value for field in fields(each, f"{path}[]")}
    return {(path, "number" if type(value) in (int, float) else type(value).__name__)}


def test_pickles_and_random_state_from_the_first_release_still_load(device):
    tensor, parameter, *names, state = pickle.loads((FOLDER / "pickle-0.1.pkl").read_bytes())
    assert (tensor.tolist(), tensor.dtype, tensor.device.type) == ([[1, 3], [2, 4]], torch.bfloat16, device)
    assert (type(parameter), parameter.item(), parameter.requires_grad) == (torch.nn.Parameter, 0.5, True)
    assert names == [torch.int8, torch.device("webgpu"), torch.Size([2])]

    resumed, original = torch.Generator().set_state(state), torch.Generator().manual_seed(7)
    torch.rand(1, generator=original)
    assert torch.rand(4, generator=resumed).tolist() == torch.rand(4, generator=original).tolist()


def test_safetensors_open_and_are_written_byte_for_byte(tmp_path):
    fixture = FOLDER / "tensors-0.1.safetensors"
    assert_close(safetensors.load_file(fixture, "cpu"), writers.tensors(), rtol=0, atol=0)
    writers.write_tensors(tmp_path / "today")
    assert (tmp_path / "today").read_bytes() == fixture.read_bytes()


@pytest.mark.parametrize("name", writers.RECIPES)
def test_training_resumes_as_if_it_had_never_stopped(name):
    resumed, unbroken = writers.training(name), writers.train(writers.training(name))
    for key, state in torch.load(FOLDER / "training-0.1.pt")[name].items():
        resumed[key].load_state_dict(state)
    assert_close(writers.train(resumed)["model"].weight, writers.train(unbroken)["model"].weight)
    assert resumed["scheduler"].get_last_lr() == pytest.approx(unbroken["scheduler"].get_last_lr())


def test_a_scaler_resumes(gpu):
    scaler = torch.amp.GradScaler()
    scaler.load_state_dict(torch.load(FOLDER / "training-0.1.pt")["scaler"])
    assert (scaler.get_scale(), scaler.get_growth_interval()) == (8, 5)


def test_a_checkpoint_keeps_its_records(gpu, tmp_path):
    fixture = FOLDER / "checkpoint-0.1.pt"
    torch.save(torch.load(fixture), tmp_path / "today")
    with zipfile.ZipFile(fixture) as old, zipfile.ZipFile(tmp_path / "today") as new:
        assert new.namelist() == old.namelist()
        changed = [name for name in old.namelist() if new.read(name) != old.read(name)]
    assert set(changed) <= {"archive/data.pkl"}  # whose bytes depend on which strings Python shares


def test_a_pickled_model_and_optimizer_train_on():
    stored = pickle.loads((FOLDER / "objects-0.1.pkl").read_bytes())
    resumed, unbroken = (writers.train(each, writers.IMAGES)["model"] for each in (stored, writers.objects()))
    assert repr(resumed) == repr(unbroken)
    assert_close(resumed.state_dict(), unbroken.state_dict())


def test_a_trace_keeps_its_fields(gpu, tmp_path):
    writers.write_trace(tmp_path / "today")
    old, new = (json.loads(path.read_bytes()) for path in (FOLDER / "trace-0.1.json", tmp_path / "today"))
    assert fields(old) <= fields(new)
    assert {event["ph"] for event in old["traceEvents"]} == {event["ph"] for event in new["traceEvents"]}


def test_a_conformance_report_keeps_its_fields(gpu):
    case = suite.select()[0]
    results = [(case, Outcome("passed", 0.5)), (case, Outcome("wrong", 9.0, "differs"))]
    new = json.loads(report.to_json(report.make_report(report.describe_adapter(), "quick", results, 1.0)))
    old = report.read_report(str(REPORT))
    for each in (old, new):
        each["ops"] = [row for row in each["ops"].values() if row["worst_ulp"] is not None]
        each["adapter"]["limits"]["features"] = each["adapter"]["features"] = ["which vary"]
    assert fields(old) <= fields(new) and new["version"] == old["version"]


def write_matrix(path):
    if main(["conformance", "--compare", str(REPORT), "--output", str(path)]):
        raise OSError("The disk is full")


each_writer = pytest.mark.parametrize(
    "write",
    [writers.write_tensors, lambda path: torch.save([1], path), writers.write_trace, write_matrix],
    ids=["safetensors", "checkpoint", "trace", "matrix"],
)


@each_writer
def test_a_write_that_fails_at_its_very_end_leaves_the_old_file(write, gpu, tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError("The disk is full")

    (path := tmp_path / "file").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="The disk is full"):
        write(path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


@each_writer
@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="Windows has no pipes among its files")
def test_a_link_or_a_pipe_is_written_through_and_stays_what_it_is(write, gpu, tmp_path):
    file, link, pipe = (tmp_path / name for name in ("file", "link", "pipe"))
    link.symlink_to(file)
    write(link)
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(pipe)
        assert reader.read()[:16] == file.read_bytes()[:16] != b""
    assert link.is_symlink() and pipe.is_fifo()
