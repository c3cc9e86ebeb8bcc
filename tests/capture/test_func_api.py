import pytest
from support.oracle import like_torch, noise


@like_torch
def test_grad_takes_argnums_aux_and_containers(torch):
    def loss(params, x, scale):
        y = (x @ params["w"] + params["b"][0]) * scale
        return y.square().sum(), {"y": y}

    params = {"w": noise(torch, 3, 2), "b": [noise(torch, 2, seed=1), torch.ones(1)]}
    x = noise(torch, 4, 3, seed=2)
    return (
        torch.func.grad(loss, argnums=(0, 1), has_aux=True)(params, x, 2.0),
        torch.func.grad_and_value(loss, argnums=1, has_aux=True)(params, x, scale=0.5),
    )


@like_torch
def test_vmap_takes_in_dims_out_dims_and_containers(torch):
    vmap, x, y = torch.func.vmap, noise(torch, 3, 4), noise(torch, 4, 3, seed=1)
    return (
        vmap(torch.dot, in_dims=(0, 1))(x, y),
        vmap(lambda a, b: a * b.sum(), in_dims=(-1, None), out_dims=1)(x, y),
        vmap(lambda both: {"sum": both[0] + both[1], "one": torch.ones(2)}, in_dims=((0, 1),))((x, y)),
        vmap(vmap(torch.mul, (None, 0)), (0, None))(x[0], y[0]),
        vmap(torch.sin, chunk_size=2)(x),
        torch.vmap(lambda row: row.new_zeros(row.shape) + row.ndim + len(row))(x),
    )


@like_torch
def test_vjp_can_be_called_twice(torch):
    x, y = noise(torch, 3), noise(torch, 3, seed=1)
    out, pull_back = torch.func.vjp(lambda a, b: (a * b, a.sin()), x, y)
    return out, pull_back((x, y)), pull_back((y, x))


@like_torch
def test_jvp_with_several_inputs_and_a_constant_output(torch):
    x, y = noise(torch, 3), noise(torch, 3, seed=1)
    return torch.func.jvp(lambda a, b: (a * b, torch.ones(2)), (x, y), (y, x))


@like_torch
def test_jacobians_and_hessians(torch):
    func, x, y = torch.func, noise(torch, 2, 3), noise(torch, 3, seed=1)

    def function(a, b):
        return (a @ b).tanh()

    return (
        func.jacrev(function, argnums=(0, 1))(x, y),
        func.jacfwd(function, argnums=(0, 1))(x, y),
        func.hessian(lambda b: function(x, b).sum())(y),
        func.jacrev(func.jacrev(torch.sin))(y),
        func.jacfwd(func.jacfwd(torch.sin))(y),
    )


@like_torch
def test_nested_derivatives_keep_their_variables_apart(torch):
    grad, jvp, one = torch.func.grad, torch.func.jvp, torch.tensor(1.0)
    return (
        grad(lambda x: x * grad(lambda y: x + y)(one))(one * 2),
        jvp(lambda x: x * jvp(lambda y: x * y, (one,), (one,))[1], (one * 3,), (one,)),
    )


@like_torch
def test_backward_runs_through_transforms(torch):
    weight, x = noise(torch, 3, requires_grad=True), noise(torch, 4, 3, seed=1)
    slopes = torch.func.vmap(torch.func.grad(lambda row: (row @ weight).sin()))(x)
    slopes.square().sum().backward()
    return slopes, weight.grad


@like_torch
def test_no_grad_inside_and_outside_a_transform(torch):
    def function(x):
        with torch.no_grad():
            constant = x**2
        return x * constant

    with torch.no_grad():
        return torch.func.grad(function)(torch.tensor(3.0))


@like_torch
def test_vmap_writes_reach_the_argument(torch):
    x = noise(torch, 3, 4)
    torch.func.vmap(lambda row: row[1:].mul_(2))(x)
    return x


@like_torch
def test_randomness_under_vmap(torch):
    def draw(randomness):
        return torch.func.vmap(lambda x: x + torch.rand(4), randomness=randomness)(torch.zeros(2, 4))

    with pytest.raises(RuntimeError):
        draw("error")
    return [torch.equal(*draw(randomness)) for randomness in ("same", "different")]


@like_torch
def test_misuse(torch):
    func, x = torch.func, noise(torch, 2, 3)
    for error, mistake in [
        (RuntimeError, lambda: func.grad(torch.sin)(x)),
        (RuntimeError, lambda: func.jvp(torch.sin, (x,), (x[0],))),
        (RuntimeError, lambda: func.vmap(lambda row: row.sum().item())(x)),
        (RuntimeError, lambda: func.vmap(lambda row: row[row > 0])(x)),
        (RuntimeError, lambda: func.vmap(lambda row: torch.zeros(3).add_(row))(x)),
        (ValueError, lambda: func.vmap(torch.add)(x, x.t())),
        (ValueError, lambda: func.vmap(torch.sin, in_dims=2)(x)),
        (ValueError, lambda: func.vmap(torch.sin, in_dims=None)(x)),
    ]:
        with pytest.raises(error):
            mistake()
    return func.vmap(torch.sum)(x)


@like_torch
def test_an_ensemble_through_functional_call(torch):
    models = [torch.nn.Linear(3, 2, bias=False) for _ in range(2)]
    for seed, model in enumerate(models):
        model.load_state_dict({"weight": noise(torch, 2, 3, seed=seed)})
    parameters, _ = torch.func.stack_module_state(models)

    def loss(parameters):
        return torch.func.functional_call(models[0], parameters, noise(torch, 4, 3)).square().sum()

    return torch.func.vmap(torch.func.grad(loss))(parameters), models[0].weight
