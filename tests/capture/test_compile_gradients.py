"""A compiled call's results have the history that they would have had, and its backward pass replays."""

import pytest
from support.oracle import assert_close, noise
from support.replays import Watched, python_calls

import wgpu_tensor as torch
from wgpu_tensor import nn
from wgpu_tensor.nn import functional as F

pytestmark = [pytest.mark.usefixtures("gpu"), pytest.mark.filterwarnings("error")]
CALLS = 6


class Network(nn.Module):
    """Returns what nanoGPT does: logits, and a loss that is made from them."""

    def __init__(self, layers=1):
        super().__init__()
        self.embedding = nn.Embedding(5, 8)
        self.blocks = nn.Sequential(*(nn.TransformerEncoderLayer(8, 2, 16, 0.25) for _ in range(layers)))
        self.norm, self.head = nn.BatchNorm1d(8), nn.Linear(8, 5)

    def forward(self, ids, targets):
        logits = self.head(self.norm(self.blocks(self.embedding(ids)).flatten(0, 1)))
        return logits, F.cross_entropy(logits, targets.flatten())


def batch(call):
    ids = (torch.arange(6).view(3, 2) * (call + 1) + call) % 5
    return ids, (ids + 1) % 5


def check_against_eager(scenario, replays=True):
    outcomes, watched = [], []
    for wrap in (
        lambda function: function,
        lambda function: watched.append(Watched(function)) or watched[-1],
    ):
        torch.manual_seed(0)
        outcomes.append(scenario(wrap))
    assert_close(outcomes[1], outcomes[0])
    assert [each.replayed for each in watched] == [replays] * len(watched)


def test_a_compiled_model_trains():
    def scenario(wrap):
        model = Network()
        run, optimizer, losses = wrap(model), torch.optim.SGD(model.parameters(), 0.1), []
        for call in range(CALLS):
            for part in range(2):  # both forward passes come before either backward pass
                losses.append(run(*batch(2 * call + part))[1])
            (losses[-1] + losses[-2]).backward()
            optimizer.step()
            optimizer.zero_grad()
        return [each.detach() for each in losses], model.state_dict()

    check_against_eager(scenario)


def hooked(y, z, x, w):
    y.register_hook(lambda g: g * 3)
    y.retain_grad()
    z.backward()
    return y.grad


def twice(y, z, x, w):
    z.backward(retain_graph=True)
    z.backward()
    with pytest.raises(RuntimeError, match="second time"):
        z.backward()


def second_order(y, z, x, w):
    (slope,) = torch.autograd.grad(z, w, create_graph=True)
    slope.square().sum().backward()


def written(y, z, x, w):
    y[0] *= 2
    (y.sum() + z).backward()


USES = [
    lambda y, z, x, w: z.backward(),
    lambda y, z, x, w: y.backward(x.detach()),
    lambda y, z, x, w: (y.sum() * z).backward(),
    lambda y, z, x, w: z.backward(inputs=[w]),
    lambda y, z, x, w: torch.autograd.grad(z, [y, x]),
    lambda y, z, x, w: (y.requires_grad, z.is_leaf, z.grad_fn is None),
    hooked,
    twice,
    second_order,
    written,
]


@pytest.mark.parametrize("use", USES)
def test_results_serve_every_use_of_a_history(use):
    def scenario(wrap):
        w, found = noise(torch, 4, requires_grad=True), []

        def function(x):
            first, second = (x * w).sin().chunk(2)
            y = torch.cat([second, first * 2])
            return y, (y * w).exp().sum()

        function = wrap(function)
        for call in range(CALLS):
            leaf = noise(torch, 4, seed=call + 1, requires_grad=True)
            x, w.grad = leaf * 2, None
            found.append((use(*function(x), x, w), leaf.grad, w.grad))
        return found

    check_against_eager(scenario)


def test_views_among_the_results_share_their_history():
    def scenario(wrap):
        function, grads = wrap(lambda x: (x[1:], *(lambda y: (y[:2], y[1:]))(x * 3))), []
        for call in range(CALLS):
            leaf = noise(torch, 3, seed=call, requires_grad=True)
            x = leaf * 1
            tail, low, high = function(x)
            low.mul_(5)
            tail.mul_(7)
            (high.sum() + x.sum()).backward()
            grads.append(leaf.grad)
        return grads

    check_against_eager(scenario)


def test_a_backward_pass_uses_the_values_and_numbers_of_its_own_call():
    def scenario(wrap):
        w = noise(torch, 4, requires_grad=True)
        function = wrap(lambda x, k: (x * w * w * k).sum())
        losses = [function(noise(torch, 4, seed=call), 0.5 + call) for call in range(2 * CALLS)]
        return [torch.autograd.grad(loss, w) for loss in losses]

    check_against_eager(scenario)


def test_a_step_may_return_its_loss():
    def scenario(wrap):
        model = Network()
        optimizer = torch.optim.Adam(model.head.parameters())

        def step(*batch):
            model.zero_grad()
            loss = model(*batch)[1]
            loss.backward()
            optimizer.step()
            return loss

        step = wrap(step)
        losses = [step(*batch(call)) for call in range(CALLS)]
        with pytest.raises(RuntimeError, match="second time"):
            losses[-1].backward()
        return [(each.item(), each.requires_grad, each.is_leaf) for each in losses]

    check_against_eager(scenario)


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x * 1)
    backward = staticmethod(lambda ctx, g: -g)


def with_hook(x):
    y = x * 2
    y.register_hook(lambda g: -g)
    return y * 3


@pytest.mark.parametrize("function", [lambda x: Reversed.apply(x) * 2, with_hook])
def test_a_backward_pass_with_python_in_it_is_not_replayed(function):
    def scenario(wrap):
        x, run = noise(torch, 3, requires_grad=True), wrap(function)
        return [torch.autograd.grad(run(x).sum(), x) for _ in range(CALLS)]

    with pytest.warns(RuntimeWarning, match="backward pass runs Python"):
        check_against_eager(scenario, replays=False)


@pytest.mark.parametrize("form", ["model", "step"])
def test_a_replayed_step_makes_under_two_fifths_of_the_python_calls(form):
    def calls(wrap):
        model = Network(layers=2)
        run, optimizer = wrap(model) if form == "model" else model, torch.optim.SGD(model.parameters(), 0.1)

        def step(*batch):
            optimizer.zero_grad()
            loss = run(*batch)[1]
            loss.backward()
            optimizer.step()
            return loss

        step, given = wrap(step) if form == "step" else step, batch(0)
        for _ in range(20):  # bind groups take longer than a recording to be cached
            with python_calls() as codes:
                step(*given).item()
        return len(codes)

    replayed, eager = calls(torch.compile), calls(lambda function: function)
    assert replayed < 0.4 * eager


def test_chained_results_of_one_shape_keep_their_own_backward_passes():
    def chain(x):
        first = x.sin()
        return first, first.cos()

    compiled = torch.compile(chain)
    for _ in range(CALLS + 2):
        x = torch.arange(4.0).requires_grad_()
        got, want = (torch.autograd.grad(sum(each(x)).sum(), x)[0] for each in (compiled, chain))
        torch.testing.assert_close(got, want)


def test_attributes_of_a_compiled_module_are_the_modules():
    class Scale(nn.Module):
        k = 2

        def forward(self, x):
            return x * self.k

    module = Scale()
    compiled = torch.compile(module)
    assert [compiled(torch.ones(())).item() for _ in range(CALLS)] == [2] * CALLS
    compiled.k = 7
    assert (module.k, compiled(torch.ones(())).item()) == (7, 7)
    del compiled.k
    module.eval()
    assert (compiled.k, compiled.training, compiled.train().training, module.training) == (
        2,
        False,
        True,
        True,
    )
