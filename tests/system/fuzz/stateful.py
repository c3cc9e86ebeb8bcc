"""Two equal worlds, of which one calls a function compiled and the other plain. Between calls, all that the
function can reach is changed, rebound and aliased alike in both. Some compiled calls are cut short.

    PYTHONPATH=tests python -m system.fuzz.stateful FIRST_SEED COUNT
"""

import random
import signal
import sys
import warnings
from contextlib import contextmanager, suppress

import numpy as np
from support.device_helpers import refusing_buffers
from support.replays import Watched

import wgpu_tensor as torch
from wgpu_tensor._executors.registry import gpu_executor

WORLD = """
import types
import numpy as np
import wgpu_tensor as torch

def full(value): return torch.tensor([float(value), value + 0.5])

class Layer(torch.nn.Module):
    flag = False
    def __init__(self, value):
        super().__init__()
        self.weight = torch.nn.Parameter(full(value))
        self.register_buffer("shift", full(0))
    def forward(self, x):
        x = x + self.shift
        return x + self.weight if self.flag or not self.training else x - self.weight

def make_helper():
    gain = 1.0
    def helper(x): return x * gain if gain < 4 else x - gain
    def set_gain(value):
        nonlocal gain
        gain = value
    return helper, set_gain

helper, set_gain = make_helper()
model = torch.nn.Sequential(Layer(1), Layer(2))
optimizer = torch.optim.SGD(model.parameters(), 0.125)
pool = [full(value) for value in range(4)]
table, shifts, array = {"a": pool[0]}, [1], np.zeros(2, np.float32)
total, holder, settings = pool[1], types.SimpleNamespace(tensor=pool[2]), types.SimpleNamespace(k=1)
argument, scale, log, logs, hooks = lambda: full(7), 1.0, [], False, []

def function(x, settings):
    y = helper(x) * scale + table["a"] - holder.tensor + torch.tensor(array)
    for shift in shifts:
        y = y + shift * settings.k
    total.copy_(y.clamp(-9, 9))
    x.neg_()
    if logs:
        log.append(len(log))
    optimizer.zero_grad()
    loss = model(y).clamp(-9, 9).sum()
    if loss.requires_grad:
        loss.backward()
        optimizer.step()
    return loss, x + total

def tensors():
    return [*pool, total, holder.tensor, table["a"], *model.parameters()]
"""
CHANGES = [
    "scale = {n} / 4",
    "set_gain({n} / 2)",
    "settings.k = {n}",
    "settings = types.SimpleNamespace(k={n})",
    "shifts[0] = {n}",
    "shifts[1:] = [1] * ({n} % 3)",
    "shifts = [{n}]",
    "array[{n} % 2] = {n}",
    "table['a'] = pool[{n} % 4]",
    "table = dict(a=full({n}))",
    "holder.tensor = pool[{n} % 4]",
    "holder.tensor = pool[{n} % 4].detach()",
    "total = pool[{n} % 4]",
    "pool[{n} % 4].fill_({n})",
    "pool[{n} % 4].data = full({n})",
    "argument = lambda: pool[{n} % 4]",
    "argument = lambda: total",
    "argument = lambda: table['a'].view(2)",
    "argument = lambda: full({n})",
    "model[{n} % 2].flag = {n} > 4",
    "model[{n} % 2].shift = pool[{n} % 4]",
    "Layer.flag = {n} > 4",
    "model.train({n} > 4)",
    "model[0].weight.requires_grad_({n} > 4)",
    "model[1] = Layer({n}); optimizer = torch.optim.SGD(model.parameters(), 0.25)",
    "hooks.append(model[0].register_forward_hook(lambda module, args, y: y + {n}))",
    "hooks and hooks.pop().remove()",
    "optimizer.param_groups[0]['lr'] = {n} / 16",
    "optimizer.param_groups[0]['maximize'] = {n} > 4",
    "Layer({n}).eval()",
]
# Changes that come at every call for a while.
SCHEDULES = ["scale = {n} / 4", "set_gain({n} / 2)"]


@contextmanager
def ctrl_c_at_call(number):
    calls = 0

    def watch(frame, event, argument):
        nonlocal calls
        calls += event == "call"
        if calls == number:
            sys.setprofile(None)
            signal.raise_signal(signal.SIGINT)

    hook = sys.unraisablehook
    sys.unraisablehook = lambda unraisable: None  # for one that lands in a finalizer
    try:
        sys.setprofile(watch)
        yield
    finally:
        sys.setprofile(None)
        sys.unraisablehook = hook


def no_room_from_allocation(number):
    pool, count = gpu_executor().gpu.pool, iter(range(10**9))
    return refusing_buffers(pool, lambda size: next(count) >= number)


def state(world):
    return [each.tolist() for each in world["tensors"]()], world["log"]


def call(world, function):
    loss, result = function(world["argument"](), world["settings"])
    return loss.item(), loss.requires_grad, result.tolist(), state(world)


def cut_short(rng, plain, compiled, function):
    """Each tensor must stay readable. How far the call got is not defined, so the plain world follows."""
    state(compiled)
    trouble = rng.choice([ctrl_c_at_call(rng.randrange(1, 1500)), no_room_from_allocation(rng.randrange(6))])
    x = compiled["argument"]()
    with torch.enable_grad(), suppress(KeyboardInterrupt, torch.OutOfMemoryError), trouble:
        function(x, compiled["settings"])[0].item()
    with suppress(torch.OutOfMemoryError):  # which pending work may still have to report
        torch.webgpu.synchronize()
    with torch.no_grad():
        for mine, theirs in zip(plain["tensors"](), state(compiled)[0], strict=True):
            mine.copy_(torch.tensor(theirs))
    plain["log"][:] = compiled["log"]


def run(seed, rounds=12, changes=CHANGES, with_trouble=True):
    """Gives how many calls were replayed. Raises AssertionError, with the story, if the worlds part."""
    rng, worlds, story, replays = random.Random(seed), [{"__name__": "world"}, {"__name__": "world"}], [], 0
    for world in worlds:
        exec(WORLD, world)
        if seed % 2:  # floats become parameters only where no NumPy is in reach
            world["array"] = [0, 0]
    plain, compiled = worlds
    function = Watched(compiled["function"])

    def change(statement):
        story.append(statement.format(n=rng.randrange(1, 10)))
        for world in worlds:
            exec(story[-1], world)

    with warnings.catch_warnings(action="ignore"):
        for number in range(rounds):
            change("logs = True" if number == rounds - 1 else rng.choice(changes))
            schedule = rng.choice([*SCHEDULES, *[None] * 12])
            for _ in range(rng.choice([1, 4, 4, 5]) + 5 * bool(schedule)):
                if schedule:
                    change(schedule)
                if with_trouble and rng.random() < 0.15:
                    story.append("# cut short")
                    cut_short(rng, plain, compiled, function.compiled)
                story.append("# call")
                got, want = call(compiled, function), call(plain, plain["function"])
                assert got == want, "\n".join([f"seed {seed}: {got} != {want}", *story])
                replays += function.replayed
    return replays


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    print(np.sum([run(seed) for seed in range(first, first + count)]), "calls were replayed")
