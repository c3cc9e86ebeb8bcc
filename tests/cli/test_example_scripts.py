"""Scripts of the shapes that people have give PyTorch's numbers under `wgpu-tensor run`, on the GPU."""

import json
import runpy
import sys
from contextlib import chdir

import numpy as np
import pytest
from support.processes import RUN, SCRIPTS, start
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

EXAMPLES = SCRIPTS / "examples"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # PyTorch's, on nested and sparse tensors


@pytest.fixture
def compare(tmp_path, monkeypatch, capsys):
    """Runs a script in each library, in folders that last for the test, and gives our report."""
    (tmp_path / "ours").mkdir()
    (tmp_path / "pytorch").mkdir()
    monkeypatch.syspath_prepend(EXAMPLES)

    def run(script, *arguments, rtol=1e-4):
        done = start([*RUN, EXAMPLES / script, *arguments], tmp_path / "ours", WGPU_TENSOR_DEVICE="")
        monkeypatch.setattr(sys, "argv", [script, *arguments])
        with chdir(tmp_path / "pytorch"):
            runpy.run_path(str(EXAMPLES / script), run_name="__main__")
        got, want = json.loads(done.stdout), json.loads(capsys.readouterr().out)
        assert (got.pop("device"), got.keys()) == ("cuda", want.keys() - {"device"})
        for name in got:
            np.testing.assert_allclose(got[name], want[name], rtol, err_msg=name)
        return got

    return run


@pytest.mark.parametrize("model", ["Recurrent", "Attending"])
def test_a_language_model_is_saved_whole_and_resumes(model, compare):
    first, second = (compare("word_language_model.py", model) for _ in range(2))
    assert (first["epoch"], second["epoch"]) == (0, 1)
    assert second["losses"][0] < first["losses"][0]


def test_an_lstm_in_double_precision_trains_with_lbfgs(compare):
    losses = compare("sine_waves.py", rtol=1e-10)["losses"]
    assert losses[-1] < losses[0]


def test_a_graph_network_trains_on_a_sparse_adjacency(compare):
    losses = compare("graph_network.py")["losses"]
    assert losses[-1] < losses[0]


def test_ppo_refills_its_buffer_and_logs_to_tensorboard(compare, tmp_path):
    losses = compare("ppo.py")["losses"]
    events = EventAccumulator(str(tmp_path / "ours" / "runs")).Reload()
    assert [each.value for each in events.Scalars("loss")] == pytest.approx(losses[1::2])
    assert len(events.Histograms("weights")) == 1  # the reader's default sample
