from support.oracle import Case, cases, each_case, each_placement, of

CASES = [
    *cases(
        "torch.conv2d(x, w, b)",
        "torch.conv2d(x, w, b, stride=(2, 3), padding=(1, 2))",
        "torch.conv2d(x, w, None, stride=2, padding=3, dilation=(2, 3))",
        "torch.conv2d(x[0], w, padding='same', dilation=(2, 1)), torch.conv2d(x, w, padding='valid')",
        "torch.conv2d(x, w[:, :2], b, groups=2, stride=2)",
        "torch.conv2d(x, w[:4, :1], groups=4, padding=1)",
        "torch.conv2d(x, w[..., :1, :1], stride=3)",
        "torch.conv2d(x[..., :3, :2], w)",
        "torch.conv2d(x[:0], w, b)",
        "torch.conv1d(x[:, :, 0], w[..., 0], b, stride=2, padding=4)",
        "torch.conv2d(x[:, :3], w[:, :1], b, groups=3, stride=(3, 2), padding=(4, 1), dilation=(1, 3))",
        "torch.conv1d(x[:, :2, 0], w[:, :1, 0], groups=2, padding=1), torch.conv2d(x, w[..., :1, :1])",
        "torch.conv1d(x[0, :, 0], w[:, :2, 0], groups=2, dilation=3)",
        x=(2, 4, 7, 8),
        w=(6, 4, 3, 2),
        b=(6,),
    ),
    *cases(
        "torch.conv_transpose2d(x, w, b)",
        "torch.conv_transpose2d(x, w, b, stride=(2, 3), padding=1, output_padding=(1, 2))",
        "torch.conv_transpose2d(x[0], w, stride=2, dilation=2, groups=2)",
        "torch.conv_transpose1d(x[:, :, 0], w[..., 0], b, padding=2, output_padding=1, dilation=2)",
        x=(2, 4, 3, 5),
        w=(4, 3, 3, 2),
        b=(3,),
    ),
    *cases(
        "torch.conv3d(x, w, stride=(1, 2, 1), padding=1)",
        "torch.conv_transpose3d(x, w, stride=2)",
        x=(1, 2, 3, 4, 3),
        w=(2, 2, 2, 3, 2),
    ),
    Case("torch.conv2d(x, w)", x=of("bfloat16", 1, 3, 5, 5), w=of("bfloat16", 2, 3, 3, 3)),
]

KERNELS = [
    Case("torch.conv2d(x, w, b, padding=1).relu()", x=(1, 8, 12, 12), w=(64, 8, 3, 3), b=(64,)),
    Case("torch.conv2d(x, w, stride=2)", x=(3, 5, 17, 15), w=(50, 5, 3, 3)),
    Case("torch.conv2d(x, w, groups=5, padding=2)", x=(2, 5, 20, 21), w=(5, 1, 5, 5)),
    Case("torch.conv1d(x, w)", x=(2, 300, 6), w=(3, 300, 5)),  # few outputs and a long k, which is split
]

ERRORS = cases(
    "torch.conv2d(x[:, :3], w)",
    "torch.conv2d(x[0, 0], w)",
    "torch.conv2d(x[..., :2], w)",
    "torch.conv2d(x, w.half())",
    "torch.conv2d(x, w, w[0, 0, 0])",
    "torch.conv2d(x, w[:, :1], groups=4)",
    "torch.conv2d(x, w, stride=0)",
    "torch.conv2d(x, w, padding=-1)",
    "torch.conv2d(x, w, stride=2, padding='same')",
    "torch.conv_transpose2d(x, w.transpose(0, 1), output_padding=1)",
    x=(1, 4, 5, 5),
    w=(2, 4, 3, 3),
)


@each_placement(CASES)
def test_matches_torch(case, device, layout):
    case.check(layout)


@each_case(ERRORS)
def test_raises_as_torch_does(case, device):
    case.check_error()


@each_case(KERNELS)
def test_every_kernel(case, kernel_variants):
    case.check()
