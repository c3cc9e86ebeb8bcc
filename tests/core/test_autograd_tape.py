import gc
import weakref

import pytest
from support.oracle import like_torch, noise

import wgpu_tensor


def leaf(torch, *shape, seed=0):
    return noise(torch, *shape, seed=seed, requires_grad=True)


@like_torch
def test_flags_of_leaves_results_and_detached_tensors(torch):
    x = leaf(torch, 3)
    tensors = [x, x * 2, x[0], x.detach(), x.data, x > 0, x.long(), torch.ones(1) * 2, x.clone(), x.argmax()]
    return [(each.requires_grad, each.is_leaf, each.grad_fn is None) for each in tensors]


@like_torch
def test_grad_accumulates_in_place(torch):
    x = leaf(torch, 3)
    (x * x).sum().backward()
    first = x.grad
    x.exp().backward(noise(torch, 3, seed=1))
    return first, x.grad is first


@like_torch
def test_grads_do_not_share_storage(torch):
    x, y, seed = leaf(torch, 3), leaf(torch, 3, seed=1), torch.ones(3)
    (x + y).backward(seed)
    x.grad.mul_(5)
    return x.grad, y.grad, seed


@like_torch
def test_grad_has_its_leafs_dtype_and_strides(torch):
    x = noise(torch, 3, 4).half().t().requires_grad_()
    (x * noise(torch, 4, 3, seed=1)).sum().backward()
    return x.grad, x.grad.stride()


@like_torch
def test_a_diamond_and_several_roots(torch):
    x = leaf(torch, 4)
    shared = x.sin()
    torch.autograd.backward([(shared * shared.exp()).sum(), shared * 3], [None, noise(torch, 4, seed=1)])
    return x.grad


@like_torch
def test_inputs_limit_what_backward_fills(torch):
    x, y = leaf(torch, 2), leaf(torch, 2, seed=1)
    (x * y).sum().backward(inputs=[y])
    return x.grad, y.grad


@like_torch
def test_grad_reaches_intermediates_and_leaves_no_trace(torch):
    x, unused = leaf(torch, 3), leaf(torch, 1)
    middle = x * 2
    found = torch.autograd.grad((middle**2).sum(), [middle, x, unused], allow_unused=True)
    return found, x.grad


@like_torch
def test_a_graph_is_used_once_unless_retained(torch):
    x = leaf(torch, 3)
    loss = (x * x).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    with pytest.raises(RuntimeError):
        loss.backward()
    return x.grad


@like_torch
def test_misuse(torch):
    x = leaf(torch, 3)
    for mistake in [
        lambda: (x * 2).backward(),
        lambda: (x * 2).backward(torch.ones(2)),
        lambda: torch.ones(()).backward(),
        lambda: torch.autograd.grad(x.sum(), leaf(torch, 1)),
        lambda: torch.autograd.grad(x.sum(), torch.ones(1)),
        lambda: (x * 2).requires_grad_(False),
        lambda: torch.ones(1, dtype=torch.int32).requires_grad_(),
        lambda: setattr(x, "grad", torch.ones(2)),
        lambda: torch.ones(1).register_hook(print),
        lambda: x.numpy(),
    ]:
        with pytest.raises(RuntimeError):
            mistake()


@like_torch
def test_grad_modes_nest_and_decorate(torch):
    x = leaf(torch, 2)
    seen = [torch.no_grad()(lambda: x * 2)()]
    with torch.no_grad():
        seen += [x * 2, torch.is_grad_enabled()]
        with torch.enable_grad():
            seen.append(x * 2)
    with torch.set_grad_enabled(False):
        seen.append(x * 2)
    with torch.inference_mode():
        seen.append(x * 2)
    return seen, x * 2


@like_torch
def test_a_leaf_can_be_updated_without_grad(torch):
    x = leaf(torch, 4)
    for _ in range(3):
        (x**2).sum().backward()
        with torch.no_grad():
            x -= 0.1 * x.grad
            x[0] = 1
        x.data[1] = 2
        x.grad.zero_()
    return x, x.is_leaf


@like_torch
def test_a_write_through_a_view_gives_the_base_a_history(torch):
    x, base = leaf(torch, 3), torch.zeros(2, 3)
    earlier = base[:, 1]
    base[0].add_(x * x)
    (earlier * 5).sum().backward()
    return base, earlier, x.grad


@like_torch
def test_an_old_view_follows_a_write_to_its_base(torch):
    x = leaf(torch, 2, 3)
    base = x * 1
    view = base.t()[1:]
    base.mul_(3).sin_()
    view.backward(noise(torch, 2, 2, seed=1))
    return x.grad


@like_torch
def test_a_write_through_a_detached_alias_has_no_history(torch):
    x = leaf(torch, 3)
    y = x + 1
    y.detach().mul_(5)
    y.sum().backward()
    return y, x.grad


@like_torch
def test_a_recurrence_written_into_one_buffer(torch):
    x, weight = leaf(torch, 6, 3), leaf(torch, 3, 3, seed=1)
    states, state = torch.zeros(6, 3), torch.zeros(3)
    for step, row in enumerate(x):
        state = (row + weight @ state).tanh()
        states[step] = state
    states.backward(noise(torch, 6, 3, seed=2))
    return states, x.grad, weight.grad


@like_torch
def test_hooks_see_and_replace_gradients_in_order(torch):
    x, seen = leaf(torch, 3), []
    y = x * 2
    y.register_hook(lambda grad: grad + 1)
    y.register_hook(lambda grad: seen.append(grad.clone()))
    y.register_hook(lambda grad: grad * 100).remove()
    x.register_hook(lambda grad: -grad)
    y.retain_grad()
    (y * y + y).sum().backward()
    return seen, y.grad, x.grad


@like_torch
def test_higher_derivatives(torch):
    x = leaf(torch, 4)
    found = [(x**3 * x.sin()).sum()]
    for _ in range(3):
        found += torch.autograd.grad(found[-1].sum(), x, create_graph=True)
    return found


@like_torch
def test_backward_with_create_graph_leaves_a_differentiable_grad(torch):
    x = leaf(torch, 3)
    (x**3).sum().backward(create_graph=True)
    first, x.grad = x.grad, None
    first.sum().backward()
    return first, x.grad


@like_torch
def test_a_gradient_penalty_through_fused_kernels(torch):
    x, weight = leaf(torch, 3, 5), leaf(torch, 5, 5, seed=1)
    out = torch.nn.functional.layer_norm(x @ weight, (5,)).softmax(1)
    (slope,) = torch.autograd.grad(out, x, noise(torch, 3, 5, seed=2), create_graph=True)
    slope.square().sum().backward()
    return x.grad, weight.grad


@like_torch
def test_dual_tensors(torch):
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level():
        x = forward_ad.make_dual(noise(torch, 2, 3), noise(torch, 2, 3, seed=1))
        y = (x @ x.t()).sin()
        y[0].mul_(x[1, :2])
        return tuple(forward_ad.unpack_dual(y)), forward_ad.unpack_dual(torch.ones(1)).tangent


@like_torch
def test_forward_over_reverse_with_dual_tensors(torch):
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level():
        x = forward_ad.make_dual(leaf(torch, 3), noise(torch, 3, seed=1))
        (slope,) = torch.autograd.grad((x**3).sum(), x, create_graph=True)
        return forward_ad.unpack_dual(slope).tangent.detach()


def test_backward_uses_the_values_of_the_forward_pass(device):
    x = wgpu_tensor.tensor([1.0, 2.0], requires_grad=True)
    factor = wgpu_tensor.tensor([3.0, 4.0])
    y = x * factor
    factor.zero_()
    y.sum().backward()
    assert x.grad.tolist() == [3, 4]


def test_a_gradient_returns_to_its_leafs_device(gpu):
    x = wgpu_tensor.ones(2, device="cpu", requires_grad=True)
    y = wgpu_tensor.full((2,), 3.0, requires_grad=True)
    product = x * y
    (product.cpu().sum() + x.to("webgpu").sum()).backward()
    assert [each.device.type for each in (product, x.grad, y.grad)] == ["webgpu", "cpu", "webgpu"]
    assert (x.grad.tolist(), y.grad.tolist()) == ([4, 4], [1, 1])


def test_a_chain_of_100_000_ops_needs_no_recursion(device):
    x = wgpu_tensor.ones(2, requires_grad=True)
    y = x
    for _ in range(100_000):
        y = y + 1
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([100_001] * 2, [1, 1])


def test_tensors_die_without_the_cycle_collector(device):
    gc.disable()
    try:
        x = leaf(wgpu_tensor, 3)
        y = x.exp()
        view = y[1:]
        view.mul_(2)
        y.retain_grad()
        y.sum().backward(retain_graph=True)
        references = [weakref.ref(each) for each in (x, y, view)]
        del x, y, view
        assert [each() is None for each in references] == [True] * 3
    finally:
        gc.enable()


@like_torch
def test_a_post_accumulate_hook_sees_the_summed_gradient(torch):
    x, seen = torch.ones(2, requires_grad=True), []
    with x.register_post_accumulate_grad_hook(lambda leaf: seen.append(leaf.grad.clone())):
        (x * 2 + x * 3).sum().backward()
        (x * 4).sum().backward()
    x.sum().backward()
    return seen, torch.detach(x)[torch.newaxis]
