"""From a path, URL or bytes to a graph that is known to be runnable, with its external data open."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import quote, urljoin

from .._graph import dtypes
from .._runtime.sources import ByteSource, MemorySource, Progress, is_url, open_source, open_source_async
from ..formats._refusals import refuse_lfs_pointer
from . import _operators  # noqa: F401 (which declares them)
from ._constants import Stored
from ._graph import Graph
from ._parsing import ParsedModel, parse
from ._placement import MOST_HOST_ELEMENTS
from ._registry import NEWEST_OPSET, OLDEST_OPSET, find
from ._rewrites import rewrite
from ._types import DECLARABLE, DTYPES, name_of
from ._widened_types import misuses_of_uint16


def _open(model: Any) -> ByteSource:
    if isinstance(model, bytes | bytearray | memoryview):
        return MemorySource(bytes(model), "the model")
    try:
        return open_source(model)
    except TypeError:
        way_out = " Pass model.SerializeToString()." if hasattr(model, "SerializeToString") else ""
        raise TypeError(f"Expected a model's path or bytes, not {type(model).__name__}.{way_out}") from None


def load(model: Any, on_gpu: bool) -> ParsedModel:
    parsed = parse(_open(model))
    _check_supported(parsed, on_gpu)
    return _finished(parsed, lambda location: open_source(_beside(model, location, parsed.name)))


async def load_async(model: Any, on_gpu: bool, on_progress: Progress | None) -> ParsedModel:
    if not is_url(model):
        return load(model, on_gpu)
    parsed = parse(await open_source_async(model, on_progress))
    _check_supported(parsed, on_gpu)
    locations = {each.source for each in _all_stored(parsed.graph) if isinstance(each.source, str)}
    sources = {
        each: await open_source_async(_beside(model, each, parsed.name), on_progress) for each in locations
    }
    return _finished(parsed, sources.__getitem__)


def _all_stored(top: Graph) -> Iterator[Stored]:
    for graph in top.walk():
        yield from graph.constants.values()
        for node in graph.nodes:
            yield from (each for each in node.attributes.values() if isinstance(each, Stored))


def _finished(parsed: ParsedModel, open_location: Callable[[str], ByteSource]) -> ParsedModel:
    @functools.cache
    def open_external(location: str) -> ByteSource:
        try:
            source = open_location(location)
        except OSError as error:
            error.add_note(f"{parsed.name} keeps its weights in {location!r}, which must lie beside it.")
            raise
        refuse_lfs_pointer(source)
        return source

    for graph in parsed.graph.walk():
        graph.constants = {name: each.opened(open_external) for name, each in graph.constants.items()}
        for node in graph.nodes:
            for name, each in node.attributes.items():
                node.attributes[name] = each.opened(open_external) if isinstance(each, Stored) else each
    if parsed.ir_version < 4:  # which had to list every initializer as an input
        parsed.graph.inputs = [
            each for each in parsed.graph.inputs if each.name not in parsed.graph.constants
        ]
    try:
        rewrite(parsed.graph)
    except ValueError as error:
        raise ValueError(f"{parsed.name} is damaged: {error}.") from error
    return parsed


def _beside(model: Any, location: str, name: str) -> str:
    """Where external data lies. A model may not name a file outside its own folder."""
    if not isinstance(model, str | os.PathLike):
        raise ValueError(f"{name} keeps its weights in {location!r}, so it must be loaded by path or URL.")
    outside = ValueError(f"{name} names external data outside its folder: {location!r}.")
    relative = PureWindowsPath(location)  # which knows both kinds of slash, and drives
    if relative.anchor or ".." in relative.parts or not relative.parts or "\0" in location:
        raise outside
    if is_url(model):
        return urljoin(str(model), quote(relative.as_posix()))
    path = Path(model).parent.joinpath(*relative.parts)
    # The model and its data may both be links into one other folder.
    folders = Path(model).parent.resolve(), Path(model).resolve().parent
    if not any(map(path.resolve().is_relative_to, folders)) and not _is_hub_blob(path, folders[0]):
        raise outside
    return str(path)


def _is_hub_blob(path: Path, folder: Path) -> bool:
    """Whether `path` is a link in `folder` to its own repository's file, in Hugging Face's cache.

    A file in `REPO/snapshots/` links to `REPO/blobs/ETAG`, which may in turn link to `blobs/HA/HASH`
    beside `REPO`, in a store that all repositories share.
    """
    if not path.is_symlink() or not path.parent.resolve().is_relative_to(folder):
        return False
    blobs, target = (path.parent / path.readlink()).parent.resolve(), path.resolve()
    if blobs.name != "blobs" or not folder.is_relative_to(blobs.parent / "snapshots"):
        return False
    return target.parent in (blobs, blobs.parent.parent / "blobs" / target.name[:2])


def _unsupported(top: Graph, on_gpu: bool) -> Iterator[str]:
    for node in (node for graph in top.walk() for node in graph.nodes):
        found = find(node)
        if "." not in node.op and not OLDEST_OPSET <= node.version <= NEWEST_OPSET:
            yield f"opset {node.version} (opsets {OLDEST_OPSET} to {NEWEST_OPSET} are supported)"
        elif found is None:
            yield node.op
        else:
            yield from (f"{node.op} with {each}" for each in found.objections(node))
    yield from misuses_of_uint16(top)
    doubles = 'large or declared double tensors (WebGPU has none: pass device="cpu")'
    for stored in _all_stored(top):
        if not stored.is_supported:
            yield f"tensors of {name_of(stored.code)}"
        elif on_gpu and stored.dtype is dtypes.float64 and stored.count > MOST_HOST_ELEMENTS:
            yield doubles
    for declared in (*top.inputs, *top.outputs):
        yield from (f"a {each}" for each in declared.containers if each not in ("seq", "optional"))
        if declared.code and declared.code not in DECLARABLE:
            yield f"tensors of {name_of(declared.code)}"
        elif on_gpu and DTYPES.get(declared.code) is dtypes.float64:
            yield doubles


def _check_supported(parsed: ParsedModel, on_gpu: bool) -> None:
    if problems := sorted(set(_unsupported(parsed.graph, on_gpu))):
        raise NotImplementedError(f"{parsed.name} needs what is not supported: {'; '.join(problems)}.")
