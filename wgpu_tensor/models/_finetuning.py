"""Trains a LoRA adapter on chats, a step at a time, and saves it with all that resuming needs.

Each piece of work is a generator that yields the tensors it has to read. So it is written once, for callers
that block and for those that await.
"""

from __future__ import annotations

import hashlib
import json
import math
import operator
import os
from collections.abc import Collection, Generator, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np

import wgpu_tensor as torch
from wgpu_tensor import Tensor, nn

from .._core import start_read
from .._runtime.sources import open_source
from ..formats._safetensors_header import list_file
from ..formats._text import is_count, parse_object
from ..formats.safetensors import save_file
from ._chat import Chat
from ._chat_data import Example
from ._chat_loss import passes, summed_loss
from ._lora import ADAPTER_CONFIG, ADAPTER_WEIGHTS, Update, attach, projections, save_adapter

STATE = "training_state.safetensors"
_STATE_VERSION = 1
_RECORD = "record"  # the tensor that holds the state's JSON
_MOMENTS = ("exp_avg", "exp_avg_sq")
_MOST_GRADIENT_NORM = 1.0

_T = TypeVar("_T")
_Work: TypeAlias = Generator[list[Tensor], list[Any], _T]
_Chats: TypeAlias = Sequence[Sequence[Example]]
_Path: TypeAlias = str | os.PathLike[str]


def check_settings(rank: int, alpha: float | None, learning_rate: float, batch_size: int, seed: int) -> None:
    for name, count in (("rank", rank), ("batch size", batch_size)):
        if operator.index(count) < 1:
            raise ValueError(f"The {name} must be at least 1, not {count}.")
    for name, number in (("Alpha", alpha), ("The learning rate", learning_rate)):
        if number is not None and not 0 < number < math.inf:
            raise ValueError(f"{name} must be a positive number, not {number}.")
    if not 0 <= operator.index(seed) < 1 << 32:
        raise ValueError(f"The seed must be from 0 to 2**32 - 1, not {seed}.")


def saved_files(folder: Path) -> list[str]:
    """Those that saving there would replace."""
    return [name for name in (ADAPTER_CONFIG, ADAPTER_WEIGHTS, STATE) if (folder / name).exists()]


class FineTuning:
    """Adds a new LoRA adapter to `chat.model`, and trains it on `chats`, which come from `read_chats`.

    `targets` names the projections to adapt, such as "q_proj"; by default, all. `alpha` defaults to twice
    the rank. `steps` counts the steps so far, and `steps_per_epoch` of them take each chat once.
    """

    def __init__(
        self,
        chat: Chat,
        chats: _Chats,
        *,
        rank: int = 8,
        alpha: float | None = None,
        targets: Collection[str] | None = None,
        learning_rate: float = 2e-4,
        batch_size: int = 4,
        seed: int = 0,
    ) -> None:
        check_settings(rank, alpha, learning_rate, batch_size, seed)
        self._chats = _checked(chats)
        self._model, self._location = chat.model, chat._prompting.location
        layers = _targeted(projections(chat.model), targets)
        alpha = float(2 * rank if alpha is None else alpha)
        self._settings: dict[str, Any] = {
            "rank": int(rank),
            "alpha": alpha,
            "targets": sorted({name.rpartition(".")[2] for name in layers}),
            "learning_rate": float(learning_rate),
            "batch_size": int(batch_size),
            "seed": int(seed),
            "chats": hashlib.sha256(json.dumps(self._chats).encode()).hexdigest(),
        }
        # Unlike NumPy's newer generators, this one promises the same numbers in every release.
        random, updates = np.random.RandomState(seed), {}
        for name, layer in layers.items():
            inputs, outputs, device = layer.in_features, layer.out_features, chat.model.device
            if rank > max(inputs, outputs):
                raise ValueError(f"The rank, {rank}, exceeds the size of {name}: {outputs} by {inputs}.")
            down = random.uniform(-1, 1, (rank, inputs)) / math.sqrt(inputs)
            up = torch.zeros(
                outputs, rank, dtype=torch.float32, device=device
            )  # so it starts as the model is
            updates[name] = Update(torch.tensor(down.astype(np.float32), device=device), up, alpha / rank)
        self._parameters = attach(chat.model, updates, trains=True)
        self._optimizer = torch.optim.AdamW(self._parameters.values(), lr=learning_rate, weight_decay=0.0)
        self._own_folders: set[Path] = set()
        self.steps = 0
        self.steps_per_epoch = math.ceil(len(self._chats) / batch_size)

    def step(self) -> float:
        """Learns from the next batch. Gives its mean loss per token, from before the update."""
        return _run(self._step())

    async def step_async(self) -> float:
        """`step` without blocking."""
        return await _run_async(self._step())

    def loss(self, chats: _Chats) -> float:
        """The mean loss per token of the assistant, such as on chats that were held out for validation."""
        return _run(self._loss(_checked(chats), learns=False))

    async def loss_async(self, chats: _Chats) -> float:
        """`loss` without blocking."""
        return await _run_async(self._loss(_checked(chats), learns=False))

    def save(self, folder: _Path, *, overwrite: bool = False) -> None:
        """Writes the adapter as peft does, and the state to resume from. Another run's needs `overwrite`."""
        _run(self._save(folder, overwrite))

    async def save_async(self, folder: _Path, *, overwrite: bool = False) -> None:
        """`save` without blocking."""
        await _run_async(self._save(folder, overwrite))

    def resume(self, folder: _Path) -> None:
        """Goes on from what `save` wrote, exactly as that run would have. Chats and settings must agree."""
        where = Path(folder).expanduser().resolve()
        source = open_source(where / STATE)
        stored = list_file(source)
        if (entry := stored.get(_RECORD)) is None:
            raise ValueError(f"{source.name} is not the state of a fine-tuning.")
        record = parse_object(bytes(source.read(entry.offset, entry.size_bytes)), source.name)
        if record.get("version") != _STATE_VERSION or not is_count(record.get("steps")):
            raise ValueError(
                f"{source.name} has version {record.get('version')}, and this release reads {_STATE_VERSION}."
            )
        for name, value in self._settings.items():
            if record.get(name) != value:
                was = "other chats" if name == "chats" else f"{name} = {record.get(name)}, not {value}"
                raise ValueError(f"Cannot resume from {source.name}: that run had {was}.")

        def load(name: str, like: Tensor) -> Tensor:
            if name not in stored or (stored[name].shape, stored[name].dtype) != (like.shape, like.dtype):
                raise ValueError(f"Cannot resume from {source.name}: its {name!r} does not fit this model.")
            return stored[name].load(like.device)

        weights = [load(name, each) for name, each in self._parameters.items()]
        state = {
            index: {key: load(f"{name}.{key}", each) for key in _MOMENTS}
            | {"step": torch.tensor(float(record["steps"]), device="cpu")}
            for index, (name, each) in enumerate(self._parameters.items() if record["steps"] else ())
        }
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": state})
        with torch.no_grad():
            for parameter, weight in zip(self._parameters.values(), weights, strict=True):
                parameter.copy_(weight)
        self.steps = record["steps"]
        self._own_folders.add(where)

    def _step(self) -> _Work[float]:
        epoch, index = divmod(self.steps, self.steps_per_epoch)
        order = np.random.RandomState([self._settings["seed"], epoch]).permutation(len(self._chats))
        size = self._settings["batch_size"]
        try:
            loss = yield from self._loss(
                [self._chats[at] for at in order[index * size :][:size]], learns=True
            )
            (norm,) = yield [nn.utils.clip_grad_norm_(self._parameters.values(), _MOST_GRADIENT_NORM)]
            if not math.isfinite(loss + norm.item()):
                raise RuntimeError(
                    f"The loss or its gradient is not finite at step {self.steps + 1}, which was not taken. "
                    "Try a lower learning rate."
                )
            self._optimizer.step()
            self.steps += 1
        finally:
            self._optimizer.zero_grad()
        return loss

    def _loss(self, chats: _Chats, learns: bool) -> _Work[float]:
        examples = [example for chat in chats for example in chat]
        count, total = sum(len(each.learned) for each in examples), 0.0
        for group in passes(examples):
            (loss,) = yield [summed_loss(self._model, group, 1 / count if learns else None)]
            total += loss.item()
        return total / count

    def _save(self, folder: _Path, overwrite: bool) -> _Work[None]:
        where = Path(folder).expanduser().resolve()
        if not (overwrite or where in self._own_folders) and (found := saved_files(where)):
            raise FileExistsError(
                f"{where} has another run's {found[0]}. To replace it, pass overwrite=True."
            )
        record = json.dumps({"version": _STATE_VERSION, "steps": self.steps, **self._settings})
        tensors: dict[str, Tensor] = dict(self._parameters)
        for name, parameter in self._parameters.items() if self.steps else ():
            tensors |= {f"{name}.{key}": self._optimizer.state[parameter][key] for key in _MOMENTS}
        arrays = yield [each.detach() for each in tensors.values()]
        state = {name: torch.tensor(each, device="cpu") for name, each in zip(tensors, arrays, strict=True)}
        state[_RECORD] = torch.tensor(list(record.encode()), dtype=torch.uint8, device="cpu")

        where.mkdir(parents=True, exist_ok=True)
        self._own_folders.add(where)
        # The state has its own copy of the weights, so it is whole whichever file a crash comes after.
        save_file(state, where / STATE)
        rank, alpha, targets = (self._settings[key] for key in ("rank", "alpha", "targets"))
        adapter = {name: state[name] for name in self._parameters}
        save_adapter(where, adapter, rank, alpha, targets, self._location)


def _checked(chats: _Chats) -> list[Sequence[Example]]:
    listed = list(chats)
    if not listed:
        raise ValueError("There are no chats.")
    if not all(isinstance(each, Example) for chat in listed for each in chat):
        raise TypeError("The chats must be items of what read_chats gives.")
    return listed


def _targeted(layers: dict[str, nn.Module], targets: Collection[str] | None) -> dict[str, nn.Module]:
    known = sorted({name.rpartition(".")[2] for name in layers})
    wanted = known if targets is None else [targets] if isinstance(targets, str) else list(targets)
    if not wanted or not set(wanted) <= set(known):
        raise ValueError(f"The targets must be among {', '.join(known)}, not {wanted}.")
    return {name: layer for name, layer in layers.items() if name.rpartition(".")[2] in wanted}


def _run(work: _Work[_T]) -> _T:
    try:
        tensors = next(work)
        while True:
            tensors = work.send([each.wait() for each in list(map(start_read, tensors))])
    except StopIteration as end:
        return end.value
    finally:
        work.close()


async def _run_async(work: _Work[_T]) -> _T:
    try:
        tensors = next(work)
        while True:
            tensors = work.send([await each.wait_async() for each in list(map(start_read, tensors))])
    except StopIteration as end:
        return end.value
    finally:
        work.close()
