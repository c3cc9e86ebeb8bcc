"""`SummaryWriter`: which event file each record goes to. `_summaries` builds the records."""

from __future__ import annotations

import os
import socket
import time
import warnings
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from ..._core import run_eagerly
from . import _projector, _summaries
from ._arrays import figure_pixels

__all__ = ["SummaryWriter"]


class SummaryWriter:
    """Writes event files to `log_dir`, by default `runs/DATE_HOST` followed by `comment`.

    Values are numbers, NumPy arrays, or tensors on any device. Each tensor is read back, which waits for the
    GPU. With `purge_step`, TensorBoard hides what an earlier run logged from that step on.
    """

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
    ) -> None:
        run_name = f"{time.strftime('%b%d_%H-%M-%S')}_{socket.gethostname()}{comment}"
        self.log_dir = log_dir or os.path.join("runs", run_name)
        self.max_queue = max_queue
        self.flush_secs = flush_secs
        self.filename_suffix = filename_suffix
        self.default_bins = _summaries.DEFAULT_EDGES.tolist()
        self._files: dict[str, Any] = {}  # by folder
        # A daemon thread writes them, and would drop its queue if a script ended without `close`.
        weakref.finalize(self, _close_all, self._files)
        file = self._file()
        if purge_step is not None:
            start = SessionLog(status=SessionLog.START)
            file.add_event(Event(wall_time=time.time(), step=purge_step, session_log=start))

    def _file(self, run: str = "") -> Any:
        if run not in self._files:
            folder = os.path.join(self.log_dir, run)
            self._files[run] = EventFileWriter(folder, self.max_queue, self.flush_secs, self.filename_suffix)
        return self._files[run]

    def _write(self, summary: Any, step: Any = None, walltime: float | None = None, run: str = "") -> None:
        run_eagerly("writes to TensorBoard")
        event = Event(summary=summary, wall_time=time.time() if walltime is None else walltime)
        if step is not None:
            event.step = int(step)
        self._file(run).add_event(event)

    def get_logdir(self) -> str | os.PathLike[str]:
        """The folder of the event files."""
        return self.log_dir

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        """Logs one number. `new_style` stores it as a tensor, and with `double_precision` in float64."""
        self._write(_summaries.scalar(tag, scalar_value, new_style, double_precision), global_step, walltime)

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        """Logs several curves to one chart. Each is a run of its own, in a folder below `log_dir`."""
        for tag, value in tag_scalar_dict.items():
            run = f"{main_tag.replace('/', '_')}_{tag}"
            self._write(_summaries.scalar(main_tag, value), global_step, walltime, run)

    def add_text(
        self, tag: str, text_string: str, global_step: int | None = None, walltime: float | None = None
    ) -> None:
        """Logs text, which TensorBoard shows as Markdown."""
        self._write(_summaries.text(tag, text_string), global_step, walltime)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: int | None = None,
        bins: Any = "tensorflow",
        walltime: float | None = None,
        max_bins: int | None = None,
    ) -> None:
        """Logs how the values are spread. `bins` is "tensorflow", or what `numpy.histogram` takes."""
        edges = self.default_bins if isinstance(bins, str) and bins == "tensorflow" else bins
        self._write(_summaries.histogram(tag, values, edges, max_bins), global_step, walltime)

    def add_histogram_raw(
        self,
        tag: str,
        min: Any,
        max: Any,
        num: Any,
        sum: Any,
        sum_squares: Any,
        bucket_limits: Any,
        bucket_counts: Any,
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        """Logs a histogram that is already counted. Each bucket has a right edge and a count."""
        totals = min, max, num, sum, sum_squares
        self._write(
            _summaries.raw_histogram(tag, totals, bucket_limits, bucket_counts), global_step, walltime
        )

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        """Logs an image whose dims `dataformats` names. uint8 runs to 255, and other dtypes from 0 to 1."""
        self._write(_summaries.image(tag, img_tensor, dataformats), global_step, walltime)

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        """Logs a batch of images as one, eight to a row."""
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_figure(
        self,
        tag: str,
        figure: Any,
        global_step: int | None = None,
        close: bool = True,
        walltime: float | None = None,
    ) -> None:
        """Logs a matplotlib figure, or a list of figures of one size, as an image."""
        pixels = [figure_pixels(each, close) for each in (figure if isinstance(figure, list) else [figure])]
        self.add_image(tag, pixels, global_step, walltime, "NHWC")

    def add_audio(
        self,
        tag: str,
        snd_tensor: Any,
        global_step: int | None = None,
        sample_rate: int = 44100,
        walltime: float | None = None,
    ) -> None:
        """Logs one channel of sound. Samples beyond -1 to 1 are clipped."""
        self._write(_summaries.audio(tag, snd_tensor, sample_rate), global_step, walltime)

    def add_pr_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        global_step: int | None = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Logs precision against recall, for labels of 0 or 1 and predictions from 0 to 1."""
        curve = _summaries.pr_curve(tag, labels, predictions, min(num_thresholds, 127), weights)
        self._write(curve, global_step, walltime)

    def add_pr_curve_raw(
        self,
        tag: str,
        true_positive_counts: Any,
        false_positive_counts: Any,
        true_negative_counts: Any,
        false_negative_counts: Any,
        precision: Any,
        recall: Any,
        global_step: int | None = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Logs a curve that is already counted, with one value for each threshold. `weights` is unused."""
        counts = true_positive_counts, false_positive_counts, true_negative_counts, false_negative_counts
        curve = _summaries.raw_pr_curve(tag, (*counts, precision, recall), num_thresholds)
        self._write(curve, global_step, walltime)

    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, Any],
        hparam_domain_discrete: Mapping[str, Sequence[Any]] | None = None,
        run_name: str | None = None,
        global_step: int | None = None,
    ) -> None:
        """Logs one trial's settings and results, in the folder `run_name`, by default the time."""
        if not isinstance(hparam_dict, Mapping) or not isinstance(metric_dict, Mapping):
            raise TypeError("hparam_dict and metric_dict must be dicts. For a namespace, pass vars(args).")
        summaries = _summaries.hparams(hparam_dict, list(metric_dict), hparam_domain_discrete or {})
        summaries += [_summaries.scalar(tag, value) for tag, value in metric_dict.items()]
        run = run_name or str(time.time())
        for summary in summaries:
            self._write(summary, global_step, run=run)
        self._files.pop(run).close()

    def add_embedding(
        self,
        mat: Any,
        metadata: Any = None,
        label_img: Any = None,
        global_step: int | None = None,
        tag: str = "default",
        metadata_header: Sequence[str] | None = None,
    ) -> None:
        """Logs (N, D) points for the projector, with a label each, and images of (N, C, H, W).

        With `metadata_header`, each label is a row of those columns. `log_dir` must be a local folder.
        """
        run_eagerly("writes to TensorBoard")
        if "://" in os.fspath(self.log_dir):
            raise NotImplementedError(f"add_embedding writes only to a local folder, not to {self.log_dir}")
        step = 0 if global_step is None else int(global_step)
        _projector.add_embedding(Path(self.log_dir), tag, step, mat, metadata, metadata_header, label_img)

    def add_custom_scalars(self, layout: Mapping[str, Mapping[str, Any]]) -> None:
        """Arranges scalars in charts: `{category: {title: ["Multiline" or "Margin", tags]}}`."""
        self._write(_summaries.chart_layout(layout))

    def add_graph(
        self, model: Any, input_to_model: Any = None, verbose: bool = False, use_strict_trace: bool = True
    ) -> None:
        """Warns, and writes nothing: the graph would come from TorchScript, which is not implemented."""
        warnings.warn(
            "add_graph writes nothing: it needs TorchScript, which is not implemented.", stacklevel=2
        )

    def flush(self) -> None:
        """Waits until all that was logged is in the files."""
        for file in self._files.values():
            file.flush()

    def close(self) -> None:
        """Flushes and closes the files. Logging again opens new ones."""
        _close_all(self._files)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _close_all(files: dict[str, Any]) -> None:
    while files:
        files.popitem()[1].close()
