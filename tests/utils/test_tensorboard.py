"""`SummaryWriter`: TensorBoard reads the same from its files as from PyTorch's."""

import importlib
import io
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from support.both_libraries import assert_same, noise
from support.paths import ROOT
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
from tensorboard.plugins.hparams import metadata as hparams_metadata
from tensorboard.util.tensor_util import make_ndarray

import wgpu_tensor
from wgpu_tensor.utils.tensorboard import SummaryWriter


def pixels(encoded):
    return np.asarray(Image.open(io.BytesIO(encoded))).tolist()


def records(folder):
    """(run, step, tag, plugin, content) of each record, as TensorBoard's server loads it."""
    found = []
    for path in sorted(folder.rglob("events.*")):
        for event in EventFileLoader(str(path)).Load():
            for value in event.summary.value:
                plugin, content = value.metadata.plugin_data, make_ndarray(value.tensor).tolist()
                if plugin.plugin_name == "images":
                    content = [*content[:2], pixels(content[2])]
                elif plugin.plugin_name == "hparams":
                    content = hparams_metadata.plugin_data_pb2.HParamsPluginData.FromString(plugin.content)
                    if content.HasField("session_start_info"):
                        content.session_start_info.start_time_secs = 0
                run = path.parent.relative_to(folder).as_posix()
                found.append((run, event.step, value.tag, plugin.plugin_name, content))
    return found


def logged(lib, call, folder):
    x = lib.tensor(noise(0, 10, 3, 4, 5), requires_grad=True)
    with importlib.import_module(f"{lib.__name__}.utils.tensorboard").SummaryWriter(folder) as writer:
        exec(f"writer.{call}", {"writer": writer, "x": x, "v": x.flatten(), "lib": lib})
    return folder


@pytest.mark.parametrize(
    "call",
    [
        "add_scalar('train/loss', v[:1], 3)",
        "add_scalar('loss', v[1].bfloat16(), 2, new_style=True)",
        "add_scalar('loss', 0.1, new_style=True, double_precision=True)",
        "add_scalars('a/b', {'one': v[0], 'two': 2}, 4)",
        "add_text('note', 'naïve <b>\\n# text', 1)",
        "add_histogram('weights', x, 1)",
        "add_histogram('weights', x.half(), 1, bins=11, max_bins=4)",
        "add_histogram('ids', lib.arange(9), bins='auto')",
        "add_histogram_raw('raw', 0, 2, 3, 4, 6, [1, 2], [1, 2])",
        "add_image('image', x[0], 1)",
        "add_image('gray', x[0, 0].gt(0).to(lib.uint8) * 9, dataformats='WH')",
        "add_images('batch', x[:, :1])",
        "add_audio('sound', v[None] / 9, 1, 8000)",
        "add_pr_curve('curve', v.roll(1) > 0, v.abs() / 4, 1, 9, v.abs().detach().cpu().numpy())",
        "add_pr_curve('curve', v > 0, v.abs() / 4, num_thresholds=200)",
        "add_hparams({'lr': 0.1, 'act': 'relu', 'no': None}, {'a': v[0]}, {'lr': [0.1]}, 'r', 2)",
        "add_custom_scalars({'c': {'m': ['Multiline', ['a', 'b']], 'n': ['Margin', ['a', 'b', 'c']]}})",
    ],
)
def test_records_are_pytorchs(call, device, tmp_path):
    got, want = (records(logged(lib, call, tmp_path / lib.__name__)) for lib in (wgpu_tensor, torch))
    assert want
    assert_same(got, want)


def test_embeddings_are_pytorchs_and_a_resumed_run_keeps_them(device, tmp_path):
    call = "add_embedding(x[:, 0, 0], [(n, 'a') for n in range(10)], x[..., :4], 7, 'a/b', ['n', 'word'])"
    got, want = (logged(lib, call, tmp_path / lib.__name__) for lib in (wgpu_tensor, torch))
    (ours,), (theirs,) = ((folder / "00007").iterdir() for folder in (got, want))
    np.testing.assert_array_equal(*(np.loadtxt(each / "tensors.tsv", np.float32) for each in (ours, theirs)))
    assert (ours / "metadata.tsv").read_text() == (theirs / "metadata.tsv").read_text()
    assert pixels((ours / "sprite.png").read_bytes()) == pixels((theirs / "sprite.png").read_bytes())
    listed = (want / "projector_config.pbtxt").read_text().replace(theirs.name, ours.name)
    listed = listed.replace("\\\\", "/")  # on Windows, PyTorch writes that system's separator
    logged(wgpu_tensor, "add_embedding(x[:2, 0, 0].bfloat16(), [lib.tensor(1), 'a\\nb'])", got)
    assert (got / "projector_config.pbtxt").read_text().startswith(listed)
    assert (got / "00000/default/metadata.tsv").read_text() == "1\na b\n"


def test_hparams_keep_their_types(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        writer.add_hparams({"on": True, "size": np.int64(3), "rate": wgpu_tensor.tensor(0.5)}, {})
    values = records(tmp_path)[1][-1].session_start_info.hparams
    assert (values["on"].bool_value, values["size"].number_value, values["rate"].number_value) == (
        True,
        3,
        0.5,
    )


def test_a_figure_becomes_an_image(tmp_path):
    from matplotlib.figure import Figure

    with SummaryWriter(tmp_path) as writer:
        writer.add_figure("plot", Figure((2, 1), dpi=3, facecolor="red"))
    assert records(tmp_path)[0][-1][2] == [[[255, 0, 0]] * 6] * 3


def test_every_call_of_a_compiled_function_is_logged(gpu, tmp_path):
    with SummaryWriter(tmp_path) as writer, pytest.warns(RuntimeWarning, match="TensorBoard"):
        step = wgpu_tensor.compile(lambda x: writer.add_scalar("one", 1.0) or x + 1)
        for _ in range(5):
            step(wgpu_tensor.ones(1))
    assert len(records(tmp_path)) == 5


def test_bad_input_is_refused_and_a_graph_is_a_warning(tmp_path):
    x = wgpu_tensor.ones(2, 2, device="cpu")
    with SummaryWriter(tmp_path) as writer:
        for call, message in [
            (lambda: writer.add_scalar("loss", x), "one real number"),
            (lambda: writer.add_image("image", x), "dataformats"),
            (lambda: writer.add_histogram("nan", x * np.nan), "empty"),
            (lambda: writer.add_hparams({"sizes": [1, 2]}, {}), "sizes"),
            (lambda: writer.add_embedding(x, ["one"]), "2 points"),
        ]:
            with pytest.raises(ValueError, match=message):
                call()
        with pytest.warns(UserWarning, match="add_graph"):
            writer.add_graph(wgpu_tensor.nn.ReLU(), x)
    assert not records(tmp_path) and len(list(tmp_path.iterdir())) == 1


SCRIPT = """
import sys
from torch.utils.tensorboard import SummaryWriter
import torch

assert torch.__name__ == "wgpu_tensor" and "torch._C" not in sys.modules
for first, last in ((0, 40), (30, 35)):
    writer = SummaryWriter(sys.argv[1], purge_step=first)
    for step in range(first, last):
        writer.add_scalar("loss", torch.tensor(step + first, device="cpu"), step)
"""


def test_a_script_that_resumes_and_never_closes_its_writer(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "wgpu_tensor", "run", tmp_path / "train.py", tmp_path / "logs"]
    subprocess.run(command, cwd=ROOT, check=True, timeout=120)
    scalars = EventAccumulator(str(tmp_path / "logs")).Reload().Scalars("loss")
    assert [each.value for each in scalars] == [*range(30), *range(60, 65)]


def test_a_missing_package_is_an_import_error_that_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with pytest.raises(ImportError, match=r"\[tensorboard\]"):
        importlib.reload(sys.modules["wgpu_tensor.utils.tensorboard"])
