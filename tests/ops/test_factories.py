from support.oracle import DTYPES, Case, cases, each_case, each_placement, of

CASES = [
    *cases(
        "torch.tensor(3), torch.tensor(2.5), torch.tensor(True), torch.tensor(1j)",
        "torch.tensor([[1, 2], [3, 4.5]]), torch.tensor([True, 2]), torch.tensor(range(4))",
        "torch.tensor([]), torch.tensor([[], []]), torch.tensor([], dtype=torch.int8)",
        "torch.tensor([2**63 - 1, -2**63, 2**53 + 1])",
        "torch.tensor([1.9, -1.9], dtype=torch.int32), torch.tensor([0, 2], dtype=torch.bool)",
        "torch.tensor([1 / 3, 70000.0, nan], dtype=torch.float16)",
        "torch.tensor([1 / 3, 257.0, -inf], dtype=torch.bfloat16)",
        "torch.tensor([torch.tensor(1.0), torch.tensor(2.0)])",
        "torch.tensor(np.int16(4)), torch.tensor([np.float32(1), np.float32(2)])",
        "torch.tensor([1.0], requires_grad=True), torch.ones(2, requires_grad=True)",
        "torch.as_tensor([1, 2]), torch.as_tensor([1, 2], dtype=torch.float16)",
        "torch.zeros(2, 3), torch.zeros((2, 3)), torch.zeros([2]), torch.zeros(()), torch.zeros(size=(1, 2))",
        "torch.zeros(0), torch.ones(2, 0, 3), torch.empty(0, 2)",
        "torch.empty(2, 3).shape, torch.empty(2, 3).stride(), torch.empty(2, dtype=torch.int8).dtype",
        "torch.full((2,), 7), torch.full((2,), 7.0), torch.full((2,), True), torch.full((2,), 1 + 2j)",
        "torch.full((3,), -inf), torch.full((3,), nan), torch.full((3,), 2**40 + 1)",
        "torch.arange(5), torch.arange(2, 11, 3), torch.arange(5, -5, -2), torch.arange(0)",
        "torch.arange(2.5), torch.arange(0, 1, 0.1), torch.arange(1, -1, -0.3)",
        "torch.arange(2**40, 2**40 + 3), torch.arange(250, dtype=torch.uint8)",
        "torch.arange(7, dtype=torch.float16), torch.arange(300, dtype=torch.bfloat16)",
        "torch.arange(torch.tensor(4))",
        "torch.linspace(-1, 1, 7), torch.linspace(3, 9, 1), torch.linspace(0, 1, 0)",
        "torch.linspace(0, 10, 4, dtype=torch.int32), torch.linspace(0.1, 0.7, 13)[-1] == 0.7",
        "torch.logspace(0, 2, 5), torch.logspace(0, 3, 4, base=2)",
        "torch.FloatTensor([1, 2]), torch.LongTensor([[1], [2]]), torch.Tensor([1])",
        "torch.eye(3), torch.eye(2, 4, dtype=torch.int32), torch.eye(3, 1, dtype=torch.bool), torch.eye(0)",
    ),
    *cases(*(f"torch.ones(7, dtype=torch.{name}), torch.zeros(5, dtype=torch.{name})" for name in DTYPES)),
    *cases(
        "torch.zeros_like(x), torch.ones_like(x, dtype=torch.int16), torch.full_like(x, 2.5)",
        "torch.empty_like(x).stride(), torch.rand_like(x).stride(), torch.randn_like(x).stride()",
        "torch.ones_like(x, memory_format=torch.contiguous_format)",
        "x.clone(), x.clone(memory_format=torch.contiguous_format), x.contiguous()",
        "torch.as_tensor(x) is x, x.to(torch.float32) is x, x.to(x.device) is x, x.to(x, copy=True) is x",
        "x.shape, x.size(), x.size(-1), x.ndim, x.dim(), x.numel(), len(x), x.shape.numel()",
        "x.stride(), x.stride(-1), x.storage_offset(), x.is_contiguous(), x.element_size(), x.nbytes",
        "x.is_floating_point(), x.is_complex(), torch.is_tensor(x), torch.is_tensor(1), torch.numel(x)",
        x=(2, 3, 4),
    ),
    Case("y = x.to(memory_format=torch.channels_last); y, y + 1, y.clone(), y.contiguous()", x=(2, 3, 4, 5)),
    Case("x.new_zeros(2, 1), x.new_ones((3,)), x.new_full((2,), 5), x.new_tensor([1.5])", x=of("int16", 2)),
]

ERRORS = cases(
    "torch.tensor([[1, 2], [3]])",
    "torch.tensor(None)",
    "torch.tensor([1], requires_grad=True)",
    "torch.tensor([300], dtype=torch.int8)",
    "torch.zeros(-1)",
    "torch.zeros(2.5)",
    "torch.full((2,), 300, dtype=torch.uint8)",
    "torch.arange(0, 5, 0)",
    "torch.arange(5, 0)",
    "torch.arange(0, inf)",
    "torch.linspace(0, 1, -1)",
    "torch.eye(-1)",
    "torch.zeros(2, device='abacus')",
    "torch.ones(2).item()",
    "bool(torch.ones(2))",
    "bool(torch.ones(0))",
    "len(torch.tensor(1))",
    "list(torch.tensor(1))",
    "[1, 2][torch.tensor(1.0)]",
    "torch.ones(2).size(1)",
)


@each_placement(CASES)
def test_matches_torch(case, device, layout):
    case.check(layout)


@each_case(ERRORS)
def test_raises_as_torch_does(case, device):
    case.check_error()
