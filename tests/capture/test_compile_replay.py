import copy
import pickle
import warnings
from contextlib import suppress

import pytest
from support.oracle import Counted, assert_close, noise, resident
from support.replays import Watched, python_calls
from system.fuzz.stateful import ctrl_c_at_call

import wgpu_tensor as torch
from wgpu_tensor._core.mode import MODE, Mode

pytestmark = [pytest.mark.usefixtures("gpu"), pytest.mark.filterwarnings("error")]

# Enough calls for two in a row to record the same graph, and for several replays after that.
CALLS = 6


def check_against_eager(make, arguments=lambda call: (noise(torch, 3, 4, seed=call),)):
    """`make()` gives a function and the state that it changes. Both must end up as they do eagerly."""
    outcomes = []
    for wrap in (lambda function: function, Watched):
        torch.manual_seed(0)
        function, state = make()
        function = wrap(function)
        given = [arguments(call) for call in range(CALLS)]
        outcomes.append([[function(*each) for each in given], given, state])
    assert_close(outcomes[1], outcomes[0])
    assert function.replayed


def check_falls_back(function, *args):
    compiled = Watched(function)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = [compiled(*args) for _ in range(CALLS)]
    assert_close(results, [function(*args)] * CALLS)
    assert (compiled.runs, len(caught)) == (CALLS, 1)
    return results[-1]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x @ x.t()).softmax(1).sum(0),
        lambda x: {"pair": (x + 1, [x * 2]), "shape": 3, "nothing": None},
        lambda x: (x, x[1:], x.t()),
        lambda x: x * torch.tensor([1.0, 2.0, 3.0, 4.0]) + torch.arange(4),
        lambda x: torch.ones(2),
        lambda x: x[:0] * 2,
        lambda x: x.mul_(2).sum(),
        lambda x: x[1].zero_(),
        lambda x: x + torch.randn(3, 4) * torch.rand(4),
        lambda x: torch.func.vmap(torch.func.grad(lambda row: row.sin().sum()))(x),
        lambda x: torch.compile(torch.sin)(x) + 1,
    ],
)
def test_replay_gives_eager_results(function):
    check_against_eager(lambda: (function, None))


def test_a_replay_is_one_submit_and_compiles_nothing():
    compiled, x = Watched(lambda x: (x @ x).softmax(1) + 1), resident(noise(torch, 8, 8))
    for _ in range(CALLS):
        compiled(x)
    with Counted() as counted:
        compiled(x)
    assert compiled.replayed
    assert (counted.submits, counted.shaders_compiled, counted.read_backs) == (1, 0, 0)


def test_each_part_of_the_signature_is_told_apart():
    def function(x, y, scale=1, mode="plain"):
        x.add_(1)
        z = x * scale + y if mode == "plain" else x - y
        return z, z.float() @ z.float().t(), torch.is_grad_enabled(), x.requires_grad

    def variations():
        x, y = noise(torch, 4, 4), noise(torch, 4, 4, seed=1)
        yield "shapes", (x[:2].clone(), y[:2].clone()), {}
        yield "strides", (x.clone().t(), y), {}
        yield "offsets", (torch.cat([y, x])[4:], y), {}
        yield "dtypes", (x.int(), y.int()), {}
        yield "identity", (x.clone(),) * 2, {}
        yield "overlap", (lambda both: (both, both.view(4, 4)))(x.clone()), {}
        yield "numbers", (x.clone(), y, 3), {}
        yield "keywords", (x.clone(), y), {"mode": "other"}

    for (name, args, kwargs), (_, same_args, _) in zip(variations(), variations(), strict=True):
        compiled = Watched(function)
        for _ in range(CALLS):
            compiled(noise(torch, 4, 4), noise(torch, 4, 4))
        for _ in range(CALLS):
            assert_close([name, compiled(*args, **kwargs)], [name, function(*same_args, **kwargs)])
        assert compiled.replayed, name


def test_equal_numbers_of_different_types_are_told_apart():
    compiled, x = Watched(lambda x, scale: x * scale), torch.ones(2, dtype=torch.bool)
    for scale, dtype in [(1, torch.int64), (1.0, torch.float32), (True, torch.bool)]:
        assert [compiled(x, scale).dtype for _ in range(CALLS)] == [dtype] * CALLS


def test_grad_mode_and_autocast_are_part_of_the_signature():
    compiled, x = Watched(lambda x: (x @ x, torch.is_grad_enabled())), noise(torch, 2, 2)
    for _ in range(CALLS):
        compiled(x)
    with torch.no_grad():
        assert compiled(x)[1] is False
    with torch.autocast("webgpu", torch.bfloat16):
        assert compiled(x)[0].dtype is torch.bfloat16


def test_a_module_follows_its_training_flag_and_its_parameters():
    module = torch.nn.Sequential(torch.nn.Linear(4, 64), torch.nn.Dropout(0.5))
    compiled, x = torch.compile(module), noise(torch, 3, 4)
    with torch.no_grad():
        assert len({str(compiled(x).tolist()) for _ in range(CALLS)}) == CALLS
        for change in [
            compiled.eval,
            lambda: module[0].weight.mul_(2),
            lambda: setattr(module[0].bias, "data", torch.ones(64)),
            lambda: setattr(module[0], "bias", torch.nn.Parameter(torch.zeros(64))),
        ]:
            change()
            assert_close([compiled(x) for _ in range(CALLS)], [module(x)] * CALLS)
    assert [id(each) for each in compiled.parameters()] == [id(each) for each in module.parameters()]


def test_it_waits_for_two_calls_that_record_the_same_graph():
    def make():
        state = {}

        def running_total(x):
            if not state:
                state["total"] = x * 100
            return state["total"].add_(x) * 1

        return running_total, state

    check_against_eager(make)


def test_state_that_python_rebinds_is_not_frozen():
    state = {"total": torch.zeros(2)}

    def function(x):
        state["total"] = state["total"] + x
        return state["total"] * 1

    compiled = torch.compile(function)
    with warnings.catch_warnings(action="ignore"):
        assert [compiled(torch.ones(2))[0].item() for _ in range(CALLS)] == list(range(1, CALLS + 1))


def test_captured_tensors_are_read_at_each_replay():
    weight = torch.zeros(3)
    compiled = Watched(lambda x: x + weight[1:])
    for call in range(CALLS):
        weight.fill_(call)
        assert compiled(torch.ones(2)).tolist() == [call + 1] * 2
    assert compiled.replayed


def test_outputs_are_fresh_and_views_among_them_stay_views():
    def function(x):
        y = x + torch.tensor([1.0, 2.0])
        return y, y[1:], torch.tensor([5.0])

    compiled = Watched(function)
    for _ in range(CALLS):
        whole, tail, constant = compiled(torch.zeros(2))
        tail.add_(10)
        constant.add_(1)
        assert (whole.tolist(), constant.item()) == ([1, 12], 6)
    assert compiled.replayed


@pytest.mark.parametrize("reset", [True, False], ids=["assigned", "accumulated"])
def test_grads_are_reapplied(reset):
    outcomes = []
    for wrap in (lambda function: function, Watched):
        weight, grads = noise(torch, 4, requires_grad=True), []

        def function(x, weight=weight):
            if reset:
                weight.grad = None
            (x @ weight).square().sum().backward()

        function = wrap(function)
        for call in range(CALLS):
            function(noise(torch, 3, 4, seed=call))
            grads.append(weight.grad.clone())
        outcomes.append(grads)
    assert_close(*outcomes)
    assert function.replayed


def test_an_optimizer_supplies_its_step_and_learning_rate():
    outcomes = []
    for wrap in (lambda function: function, Watched):
        weight = noise(torch, 4, requires_grad=True)
        optimizer = torch.optim.Adam([weight], lr=0.1)

        def step(x, weight=weight, optimizer=optimizer):
            optimizer.zero_grad()
            loss = (x @ weight).square().mean()
            loss.backward()
            optimizer.step()
            return loss.detach()

        step, losses = wrap(step), []
        for call in range(CALLS):
            losses.append(step(noise(torch, 3, 4, seed=call)))
            optimizer.param_groups[0]["lr"] *= 0.7
        outcomes.append([losses, weight, float(optimizer.state[weight]["step"])])
    assert_close(*outcomes)
    assert step.replayed


def test_a_generator_can_be_reseeded_between_replays():
    generator = torch.Generator()
    compiled = Watched(lambda: torch.rand(3, generator=generator))
    for seed in range(CALLS):
        generator.manual_seed(seed)
        assert_close(compiled(), torch.rand(3, generator=torch.Generator().manual_seed(seed)))
    assert compiled.replayed


def test_decoding_with_a_fixed_cache_and_a_position_tensor():
    def make():
        cache, position = torch.zeros(1, CALLS, 4), torch.zeros(1, dtype=torch.int64)

        def step(x):
            cache.index_copy_(1, position, x[None, :1])
            mask = torch.arange(CALLS) <= position
            position.add_(1)
            return torch.nn.functional.scaled_dot_product_attention(x[None, 1:2], cache, cache, mask[None])

        return step, (cache, position)

    check_against_eager(make)


def test_a_read_back_falls_back_with_one_warning():
    check_falls_back(lambda x: x * 2 if x.sum().item() > 0 else -x, resident(noise(torch, 3)))


def test_too_many_signatures_fall_back_with_one_warning():
    compiled = torch.compile(lambda x, number: x + number)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [compiled(torch.zeros(()), number).item() for number in range(200)] == list(range(200))
    assert len(caught) == 1


def test_an_exception_keeps_the_writes_before_it():
    def function(x):
        x.add_(1)
        raise KeyError

    x = torch.zeros(2)
    with pytest.raises(KeyError):
        torch.compile(function)(x)
    assert x.tolist() == [1, 1]


def test_it_decorates_and_takes_pytorchs_options():
    @torch.compile(mode="reduce-overhead", fullgraph=True)
    def double(x):
        return x * 2

    assert [double(torch.ones(())).item() for _ in range(CALLS)] == [2] * CALLS


@pytest.mark.parametrize("own_generator", [False, True])
def test_seeding_inside_is_repeated(own_generator):
    def noisy(x):
        generator = torch.Generator().manual_seed(3) if own_generator else torch.manual_seed(3)
        return x + torch.rand(3, 4, generator=generator)

    check_against_eager(lambda: (noisy, []))


def test_a_branch_that_alternates_is_never_replayed():
    turns = iter(range(100))
    compiled = torch.compile(lambda x: x + 1 if next(turns) % 2 else x * 3)
    with pytest.warns(RuntimeWarning, match="uses `turns`"):
        assert [compiled(torch.ones(())).item() for _ in range(8)] == [3, 2] * 4


def test_a_slice_that_only_some_calls_write_is_written():
    def bump(part, writes):
        return (part.add_(1) if writes else part).sum()

    compiled, data = torch.compile(bump), resident(torch.zeros(8))
    for start in range(4):
        compiled(data[start : start + 2], False)
    for _ in range(CALLS):
        compiled(data[6:], True)
    assert data.tolist() == [0] * 6 + [CALLS] * 2


def test_a_replayed_constant_is_a_tensor_like_any_other():
    make, x = torch.compile(lambda x: torch.tensor([1.0, 1.0])), torch.zeros(2)
    *_, first, second, third = (make(x) for _ in range(6))
    double = torch.compile(lambda y: y * 2)
    assert [double(each).tolist() for each in (first, second, x + 5)] == [[2, 2], [2, 2], [10, 10]]
    third[0] = 7
    assert (third.tolist(), second.tolist(), make(x).tolist()) == ([7, 1], [1, 1], [1, 1])


def test_ctrl_c_anywhere_in_a_traced_call_loses_no_tensor():
    with python_calls() as codes:
        torch.compile(torch.ones(4).mul_)(2)
    for number in range(1, len(codes), 3):
        weight = torch.ones(4)
        step = torch.compile(lambda weight=weight: weight.mul_(2).sum())
        with suppress(KeyboardInterrupt), ctrl_c_at_call(number):
            step()
        assert weight.tolist() in ([1] * 4, [2] * 4)
        assert MODE.get() == Mode()


def test_a_compiled_module_can_be_copied_and_pickled():
    compiled, x = torch.compile(torch.nn.Linear(4, 2)), noise(torch, 4)
    expected = [compiled(x) for _ in range(CALLS)][-1]
    for twin in (copy.deepcopy(compiled), pickle.loads(pickle.dumps(compiled))):
        assert_close(twin(x), expected)
        torch.nn.init.zeros_(twin.weight)
        assert_close([twin(x), compiled(x)], [twin.bias, expected])
