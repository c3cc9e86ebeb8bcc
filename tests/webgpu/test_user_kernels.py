import pytest
from support.oracle import Counted, assert_close, noise

import wgpu_tensor as torch
from wgpu_tensor import webgpu

pytestmark = pytest.mark.usefixtures("gpu")

scaled_product = webgpu.kernel(
    "fn element(i: u32) -> f32 { return params.scale * x[i] * y[i]; }",
    ["x", "y", "scale"],
    backward=lambda grad, out, x, y, scale: (grad * scale * y, grad * scale * x, None),
    jvp=lambda tangents, out, x, y, scale: scale * (tangents[0] * y + x * tangents[1]),
)
ROW_SUMS = """
@compute @workgroup_size(1)
fn main(@builtin(workgroup_id) id: vec3<u32>) {
    var total = 0i;
    for (var column = 0i; column < params.columns; column++) {
        total += x[i32(id.x) * params.columns + column];
    }
    result[id.x] = f32(total);
}
"""


@pytest.mark.parametrize(
    "view",
    [lambda x: x, lambda x: x.t(), lambda x: x[1:], lambda x: x[0].expand(3, -1), lambda x: x[:0]],
    ids=["contiguous", "transposed", "offset", "expanded", "empty"],
)
def test_inputs_of_any_layout_arrive_row_major(view):
    x, y = view(noise(torch, 9, 31)), view(noise(torch, 9, 31, seed=1))
    assert_close(scaled_product(x, y + 1, 0.5) - x, 0.5 * x * (y + 1) - x)


def test_one_tensor_as_two_inputs_and_a_later_write():
    x = torch.arange(3.0)
    result = scaled_product(x, x, 1.0)
    x.zero_()
    assert result.tolist() == [0, 1, 4]


def test_a_kernel_with_its_own_main_grid_shape_and_dtype():
    row_sums = webgpu.kernel(ROW_SUMS, ["x", "columns"])
    x = torch.arange(12, dtype=torch.int32).view(3, 4)
    assert_close(row_sums(x, 4, shape=(3,), dtype=torch.float32, grid=3), x.sum(1).float())


def test_numbers_and_sizes_need_no_new_shader():
    x = torch.ones(8) + 1
    scaled_product(x, x, 1.0).tolist()
    with Counted() as counted:
        y = torch.ones(12) + 1
        assert scaled_product(y, y, 3.0).tolist() == [12] * 12
    assert counted.shaders_compiled == 0


def test_derivatives_transforms_and_compile():
    x, func = noise(torch, 3, 4), torch.func

    def outcomes(product):
        def function(x):
            return product(x, x.sin(), 0.5)

        slope, compiled = func.grad(lambda x: function(x).sum()), torch.compile(function)
        return [
            func.vmap(slope)(x),
            func.grad(lambda x: slope(x).sum())(x),
            func.jvp(function, (x,), (x + 1,)),
            [compiled(x + step) for step in range(5)],
        ]

    assert_close(outcomes(scaled_product), outcomes(lambda x, y, scale: scale * x * y))


def test_a_missing_derivative_is_an_error():
    double = webgpu.kernel("fn element(i: u32) -> f32 { return 2.0 * x[i]; }")
    with pytest.raises(RuntimeError, match="backward"):
        double(torch.ones(2, requires_grad=True)).sum().backward()


def test_bad_wgsl_raises_at_the_call_with_the_users_lines():
    broken = webgpu.kernel("fn element(i: u32) -> f32 {\n    return missing[i];\n}", name="broken")
    with pytest.raises(webgpu.ShaderError, match=r"(?s)broken.* 2 +return missing"):
        broken(torch.ones(2))
    assert (torch.ones(2) * 2).tolist() == [2, 2]


def test_bad_arguments():
    x = torch.ones(2)
    for error, mistake in [
        (ValueError, lambda: webgpu.kernel("", ["x", "x"])),
        (ValueError, lambda: webgpu.kernel("", ["result"])),
        (ValueError, lambda: scaled_product(x, x, 1.0, grid=70_000)),
        (TypeError, lambda: scaled_product(x, x)),
        (TypeError, lambda: scaled_product(x, x.half(), 1.0)),
        (TypeError, lambda: scaled_product(1.0, 1.0, 1.0)),
    ]:
        with pytest.raises(error):
            mistake()
