import os
import signal

import pytest
from support.child_process import printed_by

from wgpu_tensor._runtime.interrupts import uninterrupted

needs_posix = pytest.mark.skipif(os.name != "posix", reason="Windows has neither fork nor interval timers")

STORM = """
import random

def interrupt(number, frame):
    global armed
    if armed:
        armed = False
        raise KeyboardInterrupt

signal.signal(signal.SIGINT, interrupt)
signal.signal(signal.SIGALRM, lambda number, frame: signal.raise_signal(signal.SIGINT))
sys.unraisablehook = lambda unraisable: None  # Python itself drops an interrupt that lands in a finalizer
random.seed(0)
armed, interrupts = False, 0

def interrupted(action):
    global armed, interrupts
    try:
        armed = True
        signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-6, 1e-3))
        action()
        armed = False
    except KeyboardInterrupt:
        interrupts += 1
"""


@needs_posix
def test_ctrl_c_during_a_flush_or_a_wait_loses_nothing_and_repeats_nothing():
    lines = printed_by(
        STORM
        + """
counts, index, one = torch.zeros(64), torch.tensor([3]), torch.ones(1)
for step in range(1, 601):
    counts.index_add_(0, index, one)  # in its own buffer, so a second run would count twice
    total = counts.sum()
    interrupted(total.item)
    assert total.item() == step, (step, total.item())
before = torch.webgpu.memory_allocated()
del counts
print(interrupts > 100, before - torch.webgpu.memory_allocated())
"""
    )
    assert lines == ["True 256"]


@needs_posix
def test_ctrl_c_leaves_a_replayed_step_whole_or_undone():
    lines = printed_by(
        STORM
        + """
left, right = torch.zeros(8), torch.zeros(8)

@torch.compile
def step():
    left[2:4] += 1
    right.add_(1)

for _ in range(4):
    step()
for _ in range(600):
    interrupted(lambda: [step() for _ in range(3)])
    assert left[2].item() == right[0].item()
print(interrupts > 100, right[0].item() > 4)
"""
    )
    assert lines == ["True True"]


@needs_posix
def test_ctrl_c_anywhere_in_training_leaves_it_able_to_learn():
    lines = printed_by(
        STORM
        + """
torch.manual_seed(0)
model, x = torch.nn.Linear(4, 1), torch.randn(32, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

def step():
    optimizer.zero_grad()
    loss = (model(x)[:, 0] - x.sum(1)).square().mean()
    loss.backward()
    optimizer.step()
    return loss.item()

step()
for _ in range(400):
    with torch.enable_grad():  # as in PyTorch, an interrupt can land between a mode's change and its `with`
        interrupted(step)
print(interrupts > 100, [step() for _ in range(100)][-1] < 1e-6)
"""
    )
    assert lines == ["True True"]


def test_ctrl_c_ends_a_long_wait():
    lines = printed_by(
        """
x = torch.arange(3.0) * 2
torch.webgpu.memory_allocated()
queue = gpu.backend._queue._raw
queue.poll = lambda: None
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
try:
    x.tolist()
except KeyboardInterrupt:
    del queue.poll
    print((x + 1).tolist())
"""
    )
    assert lines == ["[1.0, 3.0, 5.0]"]


def test_a_held_signal_reaches_its_own_handler_afterwards():
    events = []

    def handler(number, frame):
        events.append("handled")

    before = signal.signal(signal.SIGTERM, handler)
    try:
        with uninterrupted():
            with uninterrupted():
                signal.raise_signal(signal.SIGTERM)
            events.append("finished")
        assert signal.getsignal(signal.SIGTERM) is handler
    finally:
        signal.signal(signal.SIGTERM, before)
    assert events == ["finished", "handled"]


@needs_posix
def test_a_forked_child_gets_an_error_and_can_use_the_cpu():
    *errors, on_cpu, status, in_parent = printed_by(
        """
x = torch.arange(3.0)
x.tolist()
pending = x + 1
held, forked = threading.Event(), threading.Event()

def hold_the_locks():
    with gpu.lock, registry.CPU.lock:
        held.set()
        forked.wait()

threading.Thread(target=hold_the_locks).start()
held.wait()
if os.fork() == 0:
    for action in (x.tolist, pending.tolist, lambda: torch.ones(2).sum().item(), torch.webgpu.synchronize):
        print(error_of(action))
    leaf = torch.ones(2, device="cpu", requires_grad=True)
    (leaf * 3).sum().backward()
    print(leaf.grad.tolist())
    sys.exit()
forked.set()
print(os.wait()[1])
print(pending.tolist())
"""
    )
    assert len(errors) == 4 and all("forked process" in each and "'spawn'" in each for each in errors)
    assert (on_cpu, status, in_parent) == ("[3.0, 3.0]", "0", "[1.0, 2.0, 3.0]")


ENDINGS = {
    "recorded": "y = x @ x",
    "submitted": "y = x @ x @ x; torch.webgpu.memory_allocated()",
    "being read": "y = x @ x @ x; torch.webgpu.memory_allocated(); read = gpu.start_download()",
    "on another thread": """
def work():
    while True:
        (x @ x).sum().item()
threading.Thread(target=work, daemon=True).start()
time.sleep(1)
""",
}


@pytest.mark.parametrize("name", ENDINGS)
def test_the_interpreter_exits_quietly_with_work(name):
    assert printed_by(f"x = torch.randn(512, 512)\n{ENDINGS[name]}\nprint('end')") == ["end"]
