import pickle
from pathlib import Path

import wgpu_tensor as torch

FIXTURE = Path(__file__).parent.parent / "fixtures" / "pickle-0.1.pkl"


def test_pickles_and_random_state_from_the_first_release_still_load(device):
    tensor, parameter, *names, state = pickle.loads(FIXTURE.read_bytes())
    assert (tensor.tolist(), tensor.dtype, tensor.device.type) == ([[1, 3], [2, 4]], torch.bfloat16, device)
    assert (type(parameter), parameter.item(), parameter.requires_grad) == (torch.nn.Parameter, 0.5, True)
    assert names == [torch.int8, torch.device("webgpu"), torch.Size([2])]

    resumed, original = torch.Generator().set_state(state), torch.Generator().manual_seed(7)
    torch.rand(1, generator=original)
    assert torch.rand(4, generator=resumed).tolist() == torch.rand(4, generator=original).tolist()
