import pytest
from support.oracle import like_torch, noise


def scaled_cube(torch):
    class ScaledCube(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, scale):
            assert not torch.is_grad_enabled()
            ctx.save_for_backward(x)
            ctx.scale = scale
            return scale * x**3

        @staticmethod
        def backward(ctx, grad):
            (x,) = ctx.saved_tensors
            return 3 * ctx.scale * x**2 * grad, None

    return ScaledCube.apply


@like_torch
def test_first_and_second_derivatives(torch):
    x = noise(torch, 3, requires_grad=True)
    y = scaled_cube(torch)(x, 2.0)
    (first,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    return y, first, torch.autograd.grad(first.sum(), x), scaled_cube(torch)(x.detach(), 1.0)


@like_torch
def test_a_function_that_returns_its_input(torch):
    class Reverse(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x

        @staticmethod
        def backward(ctx, grad):
            return -grad

    x = noise(torch, 3, requires_grad=True)
    (Reverse.apply(x) * 2 + x).sum().backward()
    return x.grad, x.is_leaf


@like_torch
def test_several_outputs_of_which_some_are_unused(torch):
    seen = []

    class Three(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, y):
            rank = x.round()
            ctx.mark_non_differentiable(rank)
            return x * 2, y * 3, rank

        @staticmethod
        def backward(ctx, first, second, third):
            seen.extend([second, ctx.needs_input_grad])
            return first * 2, None

    x = noise(torch, 3, requires_grad=True)
    outputs = Three.apply(x, noise(torch, 2))
    outputs[0].sum().backward()
    return outputs, seen, x.grad


@like_torch
def test_a_function_that_writes_in_place(torch):
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x)
            return x.mul_(2)

        @staticmethod
        def backward(ctx, grad):
            return grad * 2

    x = noise(torch, 3, requires_grad=True)
    y = x + 1
    same = Double.apply(y) is y
    y.sum().backward()
    return same, y, x.grad


def transformable_exp(torch):
    class Exp(torch.autograd.Function):
        generate_vmap_rule = True

        @staticmethod
        def forward(x):
            return x.exp()

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(output)
            ctx.save_for_forward(output)

        # Twice the true slope, to tell these rules from those of `exp` itself.
        @staticmethod
        def backward(ctx, grad):
            return 2 * grad * ctx.saved_tensors[0]

        @staticmethod
        def jvp(ctx, tangent):
            return 2 * tangent * ctx.saved_tensors[0]

    return Exp.apply


@like_torch
def test_a_saved_output_is_differentiable(torch):
    x = noise(torch, 3, requires_grad=True)
    (first,) = torch.autograd.grad(transformable_exp(torch)(x).sum(), x, create_graph=True)
    return first, torch.autograd.grad(first.sum(), x)


@like_torch
def test_a_function_under_transforms(torch):
    func, exp, x = torch.func, transformable_exp(torch), noise(torch, 3)
    return func.grad(exp)(x[0]), func.vmap(func.grad(exp))(x), func.jvp(exp, (x,), (x,))


@like_torch
def test_gradients_of_the_wrong_number_or_shape(torch):
    class Wrong(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, gradients):
            ctx.gradients = gradients
            return x * 1

        @staticmethod
        def backward(ctx, grad):
            return ctx.gradients

    for gradients in [(torch.ones(3),), (torch.ones(2), None)]:
        with pytest.raises(RuntimeError):
            Wrong.apply(noise(torch, 3, requires_grad=True), gradients).sum().backward()


@like_torch
def test_outputs_without_a_gradient_get_zeros_unless_told_otherwise(torch):
    seen = []

    class Three(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, materialize):
            used, unused, constant = x * 2, x * 3, x * 4
            ctx.mark_non_differentiable(constant)
            ctx.set_materialize_grads(materialize)
            return used, unused, constant

        @staticmethod
        def backward(ctx, used, unused, constant):
            seen.append((unused, constant))
            return used * 2, None

    for materialize in (True, False):
        Three.apply(torch.ones(2, requires_grad=True), materialize)[0].sum().backward()
    return seen
