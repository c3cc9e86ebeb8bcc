"""What programs are made of. A hole such as `{a}` or `{dim}` is the property of that name in `holes.py`."""


def _lines(text):
    return [line.strip() for line in text.strip().splitlines()]


VIEWS = _lines("""
    {a}[{slices}]
    {a}[{slices}]
    {a}[{slices}]
    {a}.transpose({dim}, {other_dim})
    {a}.permute({permutation})
    {a}.movedim({dim}, {other_dim})
    {a}.mT
    {a}.narrow({dim}, {position}, {length})
    {a}.select({dim}, {position})
    {a}.unsqueeze({dim})
    {a}.squeeze()
    {a}.squeeze({dim})
    {a}.expand({expanded})
    {a}.unsqueeze({dim}).expand({inserted})
    {a}.diagonal({small}, {dim}, {other_dim})
    {a}.unfold({dim}, {length}, {count})
    {a}.split({count}, {dim})[{end}]
    {a}.chunk({count}, {dim})[{end}]
    {a}.tensor_split({count}, {dim})[{end}]
    {a}.unbind({dim})[{end}]
    {a}.reshape({reshaped})
    {a}.view({reshaped})
    {a}.flatten()
    {a}.flatten({dim})
    {a}.contiguous()
    {a}.detach()
    {a}.data
    {a}.to({dtype})
    {a}.detach().as_strided({a}.shape[::-1], {a}.stride()[::-1])
    {a}.view_as({a})
""")

ELEMENTWISE = _lines("""
    {a} {arithmetic} {b}
    {a} {arithmetic} {b}
    {a} {arithmetic} {b}
    {a} {arithmetic} {scalar}
    {scalar} {arithmetic} {a}
    ({a} {arithmetic} {b}) {arithmetic} {c}
    ({a} * {like} {arithmetic} {a}) {arithmetic} {like}
    ({a} * {like}).to({dtype}) {arithmetic} {b}
    {a} {arithmetic} {a}.transpose({dim}, {other_dim}).sum({dim}, keepdim=True)
    {a} {comparison} {operand}
    {a} {bitwise} {operand}
    {a} {division} {operand}
    {a} {division} ({b}.abs() + 1)
    {a} {shift} {count}
    {a} ** {count}
    ~{a}
    -{a}
    {a}.logical_not()
    {a}.{exact}()
    {a}.{exact}()
    {a}.{smooth}()
    ({a}.abs() + 1).{positive}()
    F.{activation}({a})
    torch.{binary}({a}, {b})
    torch.add({a}, {b}, alpha={scalar})
    torch.div({a}, {operand}, rounding_mode={rounding})
    torch.addcmul({b}, {a}, {like}, value={small})
    torch.lerp({a}, {like}, 0.25)
    torch.where({mask}, {a}, {operand})
    torch.where({a} > 0, {scalar}, {b})
    {a}.clamp({small}, {count})
    {a}.clamp(min={operand})
    {a}.masked_fill({mask}, {scalar})
    {a}.nan_to_num(1, 2, -3)
    {a}.real.clone()
    {a}.clone()
    {a}.to({dtype}, copy=True)
    {a}.to({dtype}) {arithmetic} {b}
    {a}.to("cpu", copy=True)
    torch.full_like({a}, {scalar})
    torch.zeros_like({a})
    torch.arange({size}) {arithmetic} {a}.movedim({dim}, -1)
""")

REDUCTIONS = _lines("""
    {a}.{reduction}()
    {a}.{reduction}({dims}, keepdim={flag})
    {a}.{reduction}({dims}, keepdim={flag})
    ({a} {arithmetic} {b}).{reduction}({dims})
    {a} {arithmetic} {a}.{reduction}({dims}, keepdim=True)
    {a}.sum({dims}, dtype={dtype})
    {a}.count_nonzero({dim})
    {a}.prod({short_dim}, keepdim={flag})
    {a}.{extreme}()
    {a}.{extreme}({dim}, keepdim={flag})[{end}]
    {a}.arg{extreme}()
    {a}.arg{extreme}({dim}, keepdim={flag})
    {a}.var({dims}, correction=0, keepdim={flag})
    {a}.logsumexp({dims})
    torch.linalg.vector_norm({a}, {count}, {dims})
    {a}.cumsum({dim})
    {a}.cumsum({dim}, dtype={dtype})
    {a}.cumprod({short_dim})
    {a}.cum{extreme}({dim})[{end}]
    {a}.sort(dim={dim}, descending={flag}, stable=True)[{end}]
    {a}.detach().topk({length}, {dim}, largest={flag}).values
    {a}.detach().contiguous().median({dim}).values
    {a}.softmax({dim})
    {a}.log_softmax({dim})
    F.layer_norm({a}, {last}, {row}, {row})
    F.rms_norm({a}, {last}, eps=0.25)
""")

PRODUCTS = _lines("""
    {a} @ {right}
    {a} @ {right}
    {a} @ {a}.mT
    {a}.mT @ {like}
    {row} @ {a}.mT
    ({a} @ {right} + {scalar}).relu()
    F.linear({a}, {matrix}, {matrix}[:, 0])
    torch.tensordot({a}, {like}, ([{dim}], [{dim}]))
    torch.einsum("...i,...i->...", {a} * 1, {like} * 1)
    F.conv1d({a}, {filters}, stride={count}, padding={count}).contiguous()
    F.conv2d({a}, {filters}, stride={count}, padding={count}).contiguous()
    F.scaled_dot_product_attention({a}, {like}, {like}.flip(-2), is_causal={flag}).contiguous()
    torch.outer({a}.flatten()[:9], {b}.flatten()[:70])
""")

# PyTorch's joins and pads keep a channels-last format, and ours are documented as row-major.
MOVES = _lines("""
    torch.cat([{a}, {longer}], {dim}).contiguous()
    torch.cat([{longer}, {a} {arithmetic} {scalar}, {a}], {dim}).contiguous()
    torch.stack([{a}, {like}], {dim}).contiguous()
    {a}.flip({dims})
    {a}.roll({small}, {dim}).contiguous()
    {a}.repeat({repeats})
    {a}.repeat_interleave({count}, {dim})
    {a}.tril({small})
    {a}.triu({small})
    {a}.diff(dim={dim}).clone()
    F.pad({a}, ({small}, {count}), value={count}).contiguous()
    {a}.index_select({dim}, {index})
    {a}.gather({dim}, {grid})
    {a}.gather({dim}, {like}.argsort(dim={dim}, stable=True))
    {a}[{advanced}]
    {a}[{advanced}]
    {a}[{leading_mask}]
    {a}.masked_select({mask})
    {a}.nonzero()
    F.embedding({first_index}.abs() // 2, {a})
    F.max_pool2d({a}, {count}).contiguous()
    {a}.clone().slice_scatter({like}.narrow({dim}, 0, {length}), {dim}, 0, {length})
""")

# Each of these has an in-place form, whose name ends in `_`.
UPDATES = _lines("""
    {a}.add{_}({operand})
    {a}.add{_}({like})
    {a}.sub{_}({like}, alpha={small})
    {a}.mul{_}({operand})
    {a}.mul{_}({like})
    {a}.add{_}({a})
    {a}.div{_}({count})
    {a}.neg{_}()
    {a}.{exact}{_}()
    {a}.{smooth}{_}()
    {a}.clamp{_}({small}, {count})
    {a}.addcmul{_}({like}, {b})
    {a}.lt{_}({b}.detach())
    {a}.bitwise_xor{_}({operand})
    {a}.cumsum{_}({dim}, dtype={a}.dtype)
    {a}.tril{_}({small})
    {a}.masked_fill{_}({mask}, {scalar})
    {a}.masked_scatter{_}({mask}, {like})
    {a}.index_fill{_}({dim}, {distinct}, {small})
    {a}.index_copy{_}({dim}, {distinct}, {slab})
    {a}.index_add{_}({dim}, {index}, {slab})
    {a}.scatter{_}({dim}, {distinct_grid}, {like})
    {a}.scatter{_}({dim}, {grid}, {small})
    {a}.scatter_add{_}({dim}, {grid}, {like})
    {a}.scatter_reduce{_}({dim}, {grid}, {like}, "a{extreme}", include_self={flag})
    {a}.index_put{_}(({first_index},), {like}[0], accumulate=True)
""")

WRITES = _lines("""
    {a}.copy_({b})
    {new} = {a} * 2; {a}[{slices}] = {sliced}; {new} = {new} {arithmetic} {a}
    {new} = {a}.flip({dims}); {a}[{slices}] *= 2; {new} = ({new} * {a}).sum({dim})
    {new} = {a} * {a}; {a}[{distinct_subscript}] = {slab}
    {a}.copy_({a}.flip({dims}))
    {a}.fill_({scalar})
    {a}.zero_()
    {a}[{slices}] = {scalar}
    {a}[{slices}] = {sliced}
    {a}[{slices}] = {sliced}
    {a}[{slices}] {arithmetic}= {sliced}
    {a}[{slices}] {arithmetic}= {scalar}
    {a}[{advanced}] = {scalar}
    {a}[{distinct_subscript}] = {slab}
    {a}[{distinct_subscript}] {arithmetic}= {slab}
    {a}[{leading_mask}] = {scalar}
    {a}[{leading_mask}] = {like}[{leading_mask}]
    {a}.transpose({dim}, {other_dim})[..., ::2].mul_({small})
    {a}.diagonal({small}, {dim}, {other_dim}).add_({count})
    {a}.detach().add_({like})
    {a}.data.mul_({small})
    with torch.no_grad(): {a}.sub_({like})
    with torch.no_grad(): {a}[{slices}] = {sliced}
    with torch.no_grad(): torch.add({like}, {scalar}, out={a})
    with torch.no_grad(): {a}.copy_({b})
    for step in range({turns}): {a}.copy_(({a} * {like} + step % 3).clamp(0, 2).flip({dims}))
    for step in range({size})[:17]: {a}.select({dim}, step).add_({a}.select({dim}, step - 1).clamp(0, 2))
    {whole}.data = {whole}.detach() * 2
    {a}.transpose_({dim}, {other_dim})
    {a}.unsqueeze_({dim})
    {a}.squeeze_()
""")

# `{a}` requires grad in these.
GRADIENTS = _lines("""
    {a}.backward({cotangent}, retain_graph=True)
    {a}.backward({cotangent}, retain_graph=True)
    ({a} * {like}).sum().abs().backward(retain_graph=True)
    {a}.backward({cotangent})
    {a}.clone().backward({cotangent}, inputs=[{leaf}], retain_graph=True)
    {new} = {gradient_of}({a}, {leaf}, {cotangent}, retain_graph=True)[0].clone(memory_format={row_major})
    {new} = {gradient_of}({a}, {whole}, {cotangent}, retain_graph=True)[0].clone(memory_format={row_major})
    {new} = {gradient_of}({a}, {leaf}, {cotangent}, create_graph=True)[0].contiguous() + {leaf}
    {new} = {gradient_of}({a} * {a}, {leaf}, {cotangent}, create_graph=True)[0].contiguous() * {leaf}
    {new} = {a} * 3; {new} = ({new} * {new}, {new}[{slices}].mul_(2))[0] + {new}
    {new} = {a} * 3; {new} = ({new} * {new}, {new}.index_add_({dim}, {index}, {slab}))[0]
    {new} = {leaf}.grad
    {leaf}.grad = None
    {leaf}.grad.zero_()
    with torch.no_grad(): {leaf}.sub_({leaf}.grad.clamp(-1, 1))
    with torch.no_grad(): {new} = {a} * {like}
    {new} = {a}.detach().requires_grad_()
    {new} = {a}.detach()[{slices}].detach().requires_grad_()
    {leaf}.grad = {leaf}.detach().clone()
    {leaf}.requires_grad_(False)
    {leaf}.requires_grad_(False).requires_grad_()
    {new} = {a}.clone(); {new}.retain_grad()
    {new} = {a}.clone(); {new}.register_hook(lambda grad: None if grad is None else grad * 2)
    {leaf}.register_hook(lambda grad: None if grad is None else grad * 2)
    torch.autograd.backward([{a}, {a} * {like}], [{cotangent}, {cotangent}], retain_graph=True)
""")

# `{body}` is an expression of `{a}`, which here is the function's parameter.
TRANSFORMS = _lines("""
    torch.func.vmap(lambda {a}: {body})(torch.stack([{a}, {like}, {cotangent}]))
    torch.func.vmap(lambda {a}: {body}, -1)(torch.stack([{a}, {like}], -1))
    torch.func.jvp(lambda {a}: {body}, ({a}.detach().clone(),), ({cotangent},))[1].detach()
    torch.func.grad(lambda {a}: {loss})({a}).detach()
    torch.func.vmap(torch.func.grad(lambda {a}: {loss}))(torch.stack([{a}, {like}])).detach()
    torch.func.jvp(torch.func.grad(lambda {a}: {loss}), ({a}.detach().clone(),), ({cotangent},))[1].detach()
""")

CHOICES = {
    "activation": "relu gelu silu softplus hardtanh leaky_relu mish logsigmoid",
    "arithmetic": "+ - *",
    "binary": "maximum minimum fmax fmod logical_and logical_xor",
    "bitwise": "& | ^",
    "comparison": "== != < <= > >=",
    "count": "1 2 2 3",
    "division": "/ // %",
    "end": "0 -1",
    "exact": "abs sign floor ceil round trunc frac relu square conj_physical",
    "extreme": "max min",
    "flag": "False True",
    "gradient_of": "torch.autograd.grad",
    "positive": "log sqrt rsqrt reciprocal log1p",
    "reduction": "sum sum sum mean amax amin any all nansum",
    "rounding": "'floor' 'trunc'",
    "row_major": "torch.contiguous_format",
    "scalar": "0 1 2 3 -1 -2 2 -3 100 0.5 -1.5 2.0 0.25 0.1 True False 1j",
    "shift": "<< >>",
    "small": "-2 -1 0 1 2",
    "turns": "2 3 3 5 150",  # the last is long enough to be flushed on the way
    "smooth": "exp tanh sigmoid sin cos erf atan expm1",
}
