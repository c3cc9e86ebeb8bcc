"""Classes are at the paths that PyTorch has them at, under the bases that programs test for or extend."""

import importlib

import pytest
import torch
from support.oracle import like_torch, noise

import wgpu_tensor
import wgpu_tensor.distributions

BASES = """
    batchnorm._BatchNorm batchnorm._NormBase conv._ConvNd conv._ConvTransposeNd dropout._DropoutNd
    instancenorm._InstanceNorm lazy.LazyModuleMixin loss._Loss loss._WeightedLoss padding._CircularPadNd
    padding._ConstantPadNd padding._ReflectionPadNd padding._ReplicationPadNd pooling._AdaptiveAvgPoolNd
    pooling._AdaptiveMaxPoolNd pooling._AvgPoolNd pooling._LPPoolNd pooling._MaxPoolNd pooling._MaxUnpoolNd
""".split()  # noqa: SIM905


def shared_classes(namespace):
    theirs, ours = getattr(torch, namespace), getattr(wgpu_tensor, namespace)
    names = [name for name, each in vars(theirs).items() if isinstance(each, type) and hasattr(ours, name)]
    return {getattr(theirs, name): getattr(ours, name) for name in names}


def at_path_of(their_class):
    found = wgpu_tensor
    for name in their_class.__module__.split(".")[1:]:
        found = getattr(found, name)
    assert found is importlib.import_module(f"wgpu_tensor.{their_class.__module__.removeprefix('torch.')}")
    return getattr(found, their_class.__name__)


@pytest.mark.parametrize("namespace", ["nn", "distributions"])
def test_each_class_is_at_pytorchs_path(namespace):
    classes = shared_classes(namespace)
    assert len(classes) > 30
    for theirs, ours in classes.items():
        assert at_path_of(theirs) is ours
        if hasattr(torch.nn.modules, theirs.__name__):
            assert getattr(wgpu_tensor.nn.modules, theirs.__name__) is ours


def test_layers_have_pytorchs_bases():
    layers = {
        theirs: ours for theirs, ours in shared_classes("nn").items() if issubclass(theirs, torch.nn.Module)
    }
    private = [eval(path, vars(torch.nn.modules).copy()) for path in BASES]
    for their_base in (*layers, *private):
        our_base = at_path_of(their_base)
        for theirs, ours in layers.items():
            if issubclass(theirs, their_base):
                assert issubclass(ours, our_base), (theirs, their_base)
            elif not theirs.__name__.startswith("Lazy"):  # here a lazy norm is already what it will become
                assert not issubclass(ours, our_base), (theirs, their_base)


@like_torch
def test_programs_extend_the_bases(lib):
    nn = lib.nn

    class Transposed(nn.modules.conv._ConvNd):
        def __init__(self):
            super().__init__(4, 6, (3, 2), (1, 1), (0, 0), (1, 1), True, (0, 0), 2, False, "zeros")

    class AnyRank(nn.modules.batchnorm._BatchNorm):
        def _check_input_dim(self, input):
            pass

    class Scale(nn.modules.lazy.LazyModuleMixin, nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.UninitializedParameter()

        def initialize_parameters(self, x):
            self.weight.materialize(x.shape[1:])
            nn.init.constant_(self.weight, 2)

        def forward(self, x):
            return x * self.weight

    x = noise(lib, 4, 3, 2)
    return (
        repr(Transposed()),
        tuple(Transposed().weight.shape),
        AnyRank(3)(x),
        Scale()(x),
        nn.LazyInstanceNorm1d()(x),
    )
