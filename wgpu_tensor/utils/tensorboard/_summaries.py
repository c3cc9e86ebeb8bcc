"""Builds TensorBoard's `Summary` messages. Most of its own builders need TensorFlow, so few are used."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.custom_scalar import layout_pb2
from tensorboard.plugins.custom_scalar import metadata as layout_metadata
from tensorboard.plugins.hparams import api_pb2, plugin_data_pb2
from tensorboard.plugins.hparams import metadata as hparams_metadata
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.pr_curve import metadata as curve_metadata
from tensorboard.plugins.scalar import metadata as scalar_metadata
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.util.tensor_util import make_tensor_proto

from ..._tensor import Tensor
from ._arrays import Array, as_array, as_number, as_pixels, png, tiled, wav

# TensorFlow's edges for histograms: each is a tenth beyond the last, from 1e-12 to 1e20 on both sides of 0.
_POSITIVE_EDGES = np.cumprod([1e-12] + [1.1] * 773)
DEFAULT_EDGES = np.concatenate([-_POSITIVE_EDGES[::-1], [0], _POSITIVE_EDGES])
_IMAGES_IN_A_ROW = 8
_HPARAM_TYPES = {bool: "DATA_TYPE_BOOL", str: "DATA_TYPE_STRING"}


def _summary(tag: str, **fields: Any) -> Summary:
    return Summary(value=[Summary.Value(tag=tag, **fields)])


def scalar(tag: str, value: Any, as_tensor: bool = False, double_precision: bool = False) -> Summary:
    number = as_number(tag, value)
    if not as_tensor:
        return _summary(tag, simple_value=number)
    stored = make_tensor_proto(np.array(number, np.float64 if double_precision else np.float32))
    return _summary(tag, tensor=stored, metadata=scalar_metadata.create_summary_metadata(None, None))


def text(tag: str, string: str) -> Summary:
    if not isinstance(string, str):
        raise TypeError(f"The text for {tag!r} must be a str, not {type(string).__name__}")
    return text_pb(f"{tag}/text_summary", [string])


def histogram(tag: str, values: Any, bins: Any, max_bins: int | None) -> Summary:
    data = as_array(values).astype(np.float64).ravel()
    counts, edges = np.histogram(data, bins if isinstance(bins, str) else as_array(bins))
    if max_bins is not None and len(counts) > max_bins:
        starts = np.arange(0, len(counts), len(counts) // max_bins)
        counts, edges = np.add.reduceat(counts, starts), np.append(edges[starts], edges[-1])
    used = counts.nonzero()[0]
    if not used.size:
        raise ValueError(f"The histogram {tag!r} is empty: none of its {data.size} values lies in a bin")
    # Only right edges are stored, so an empty bin goes first, to hold the left edge.
    limits, counts = edges[used[0] : used[-1] + 2], np.append(0, counts[used[0] : used[-1] + 1])
    return raw_histogram(tag, (data.min(), data.max(), data.size, data.sum(), data @ data), limits, counts)


def raw_histogram(tag: str, totals: Sequence[Any], limits: Any, counts: Any) -> Summary:
    if len(limits) != len(counts):
        raise ValueError(f"The histogram {tag!r} has {len(limits)} bucket limits, but {len(counts)} counts")
    names = "min", "max", "num", "sum", "sum_squares"
    fields = {name: as_number(name, total) for name, total in zip(names, totals, strict=True)}
    buckets = {"bucket_limit": as_array(limits).tolist(), "bucket": as_array(counts).tolist()}
    return _summary(tag, histo=fields | buckets)


def image(tag: str, images: Any, dataformats: str) -> Summary:
    pixels = as_pixels(images, dataformats)
    columns = min(len(pixels), _IMAGES_IN_A_ROW)
    picture = tiled(pixels, columns, math.ceil(len(pixels) / columns))
    height, width, channels = picture.shape
    stored = Summary.Image(height=height, width=width, colorspace=channels, encoded_image_string=png(picture))
    return _summary(tag, image=stored)


def audio(tag: str, sound: Any, sample_rate: int) -> Summary:
    samples = as_array(sound).squeeze()
    if samples.ndim != 1:
        raise ValueError(f"The sound {tag!r} must be one channel of samples, not of shape {samples.shape}")
    stored = Summary.Audio(
        sample_rate=sample_rate,
        num_channels=1,
        length_frames=len(samples),
        encoded_audio_string=wav(samples, sample_rate),
        content_type="audio/wav",
    )
    return _summary(tag, audio=stored)


def pr_curve(tag: str, labels: Any, predictions: Any, thresholds: int, weights: Any) -> Summary:
    truth, scores = as_array(labels).astype(np.float64), as_array(predictions)
    if truth.shape != scores.shape:
        raise ValueError(f"{tag!r} has labels of shape {truth.shape}, but predictions of {scores.shape}")
    levels, weight = np.floor(scores * (thresholds - 1)), as_array(1.0 if weights is None else weights)

    def at_or_above(shares: Array) -> Array:
        counts, _ = np.histogram(levels, thresholds, (0, thresholds - 1), weights=shares * weight)
        return counts[::-1].cumsum()[::-1]

    hits, false_alarms = at_or_above(truth), at_or_above(1 - truth)
    precision, recall = hits / np.maximum(hits + false_alarms, 1e-7), hits / max(hits[0], 1e-7)
    rows = hits, false_alarms, false_alarms[0] - false_alarms, hits[0] - hits, precision, recall
    return raw_pr_curve(tag, rows, thresholds)


def raw_pr_curve(tag: str, rows: Sequence[Any], thresholds: int) -> Summary:
    table = make_tensor_proto(np.stack([as_array(row) for row in rows]).astype(np.float32))
    return _summary(
        tag, tensor=table, metadata=curve_metadata.create_summary_metadata(None, None, thresholds)
    )


def hparams(given: Mapping[str, Any], metrics: Sequence[str], domains: Mapping[str, Any]) -> list[Summary]:
    """The experiment's columns, then the start and the end of one trial. A value of None is left out."""
    values = {
        name: value.item() if isinstance(value, Tensor | np.generic) else value
        for name, value in given.items()
        if value is not None
    }
    experiment = api_pb2.Experiment(metric_infos=[{"name": {"tag": tag}} for tag in metrics])
    for name, value in values.items():
        if not isinstance(value, int | float | str):
            raise ValueError(f"{name!r} must be a number, str, bool or tensor, not {type(value).__name__}")
        column = experiment.hparam_infos.add(
            name=name, type=_HPARAM_TYPES.get(type(value), "DATA_TYPE_FLOAT64")
        )
        if name in domains:
            column.domain_discrete.extend(domains[name])
    end = plugin_data_pb2.SessionEndInfo(status=api_pb2.STATUS_SUCCESS)
    return [
        _hparams_record(hparams_metadata.EXPERIMENT_TAG, experiment=experiment),
        hparams_pb(values, trial_id=""),  # with no id, TensorBoard names the trial after its run
        _hparams_record(hparams_metadata.SESSION_END_INFO_TAG, session_end_info=end),
    ]


def _hparams_record(tag: str, **content: Any) -> Summary:
    metadata = hparams_metadata.create_summary_metadata(plugin_data_pb2.HParamsPluginData(**content))
    return _summary(tag, metadata=metadata, tensor=hparams_metadata.NULL_TENSOR)


def chart_layout(categories: Mapping[str, Mapping[str, Any]]) -> Summary:
    layout = layout_pb2.Layout()
    for heading, charts in categories.items():
        category = layout.category.add(title=heading)
        for title, (kind, tags) in charts.items():
            if kind != "Margin":
                category.chart.add(title=title, multiline={"tag": tags})
            elif len(tags) == 3:
                series = dict(zip(("value", "lower", "upper"), tags, strict=True))
                category.chart.add(title=title, margin={"series": [series]})
            else:
                raise ValueError(
                    f"The margin chart {title!r} needs a value, a lower and an upper tag: {tags}"
                )
    stored, metadata = (
        make_tensor_proto(layout.SerializeToString()),
        layout_metadata.create_summary_metadata(),
    )
    return _summary(layout_metadata.CONFIG_SUMMARY_TAG, tensor=stored, metadata=metadata)
