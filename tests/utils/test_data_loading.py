"""Datasets, samplers and the DataLoader."""

from collections import Counter, OrderedDict, namedtuple

import numpy as np
import pytest
import torch
from support.both_libraries import assert_matches_torch, assert_same, noise, work_of

import wgpu_tensor
from wgpu_tensor.utils import data

Pair = namedtuple("Pair", "left right")


def namespace(lib):
    class Stream(lib.utils.data.IterableDataset):
        def __iter__(self):
            return (lib.tensor([index, -index]) for index in range(7))

        def __len__(self):
            return 7

    class Doubled(lib.utils.data.TensorDataset):
        def __getitem__(self, index):
            return 2 * self.tensors[0][index]

    class Batched(lib.utils.data.Dataset):
        def __getitems__(self, indices):
            return [index + 100 * len(indices) for index in indices]

    x, y = lib.tensor(noise(0, 10, 3)), lib.arange(10)
    mixed = [
        {
            "array": noise(index, 2),
            "pair": Pair(index, index % 2 == 0),
            "nested": OrderedDict(
                scalar=np.int16(index), items=(f"row{index}", [x[index], np.float32(index)])
            ),
        }
        for index in range(5)
    ]
    table = lib.utils.data.TensorDataset(x, y)
    return vars(lib.utils.data) | locals()


@pytest.mark.parametrize(
    "code",
    [
        "DataLoader(table, 4)",
        "DataLoader(table, 4, drop_last=True)",
        "DataLoader(table, 2, sampler=[7, -1, 7, 0, 3])",
        "DataLoader(table, 2, sampler=lib.tensor([7, 1, 2]))",
        "DataLoader(table, batch_sampler=[[1], [5, 2, 9]])",
        "DataLoader(table, None)",
        "DataLoader(table, None, sampler=BatchSampler(SequentialSampler(table), 6, False))",
        "DataLoader(table, 3, collate_fn=len)",
        "DataLoader(x, 4)",
        "DataLoader(Subset(Subset(table, range(1, 9)), lib.tensor([6, 0, 3])), 2)",
        "DataLoader(table + Subset(table, [4, 2]), 5)",
        "DataLoader(StackDataset(first=table, second=range(10)), 6)",
        "DataLoader(Subset(Doubled(x), [1, 2, 3]), 2)",
        "DataLoader(Subset(Batched(), [4, 5, 6]), 2)",
        "DataLoader(mixed, 2)",
        "DataLoader(mixed, None)",
        "DataLoader(Stream(), 3)",
        "DataLoader(Stream() + Stream(), 4, drop_last=True)",
        "DataLoader(Stream(), None)",
        "DataLoader([], 3)",
    ],
)
def test_batches_match_torch(code, device):
    def program(lib):
        loader = eval(code, namespace(lib))
        return len(loader), loader.batch_size, list(loader), list(loader)

    assert_matches_torch(program, rtol=0, atol=0)


@pytest.mark.parametrize(
    "code",
    [
        "DataLoader(table, 0)",
        "DataLoader(table, shuffle=True, sampler=[0])",
        "DataLoader(table, 2, batch_sampler=[[0]])",
        "DataLoader(table, None, drop_last=True)",
        "DataLoader(table, num_workers=-1)",
        "DataLoader(Stream(), shuffle=True)",
        "DataLoader([], shuffle=True)",
        "setattr(DataLoader(table), 'batch_size', 2)",
        "list(DataLoader(table, sampler=[10]))",
        "default_collate([[1], [1, 2]])",
        "default_collate([np.ones(1), np.ones(2)])",
        "default_collate([x[:1], x[:2]])",
        "default_collate([np.array(['a'])])",
        "default_collate([None])",
        "TensorDataset(x, y[1:])",
        "ConcatDataset([])",
        "(table + table)[20]",
        "(table + table)[-21]",
        "random_split(table, [5, 6])",
        "random_split(table, [1.5, -0.5])",
        "RandomSampler(table, replacement=1)",
        "list(WeightedRandomSampler([1, -1], 2))",
        "list(WeightedRandomSampler([1, 1], 3, replacement=False))",
    ],
)
def test_bad_input_raises_what_torch_does(code, device):
    with pytest.raises((AssertionError, IndexError, RuntimeError, TypeError, ValueError)) as expected:
        eval(code, namespace(torch) | {"np": np})
    with pytest.raises(expected.type):
        eval(code, namespace(wgpu_tensor) | {"np": np})


@pytest.mark.parametrize(
    "samples", [[1e9 + 0.5, 2], [2**62 + 1, 2], [1, 2.5], [True, False], [np.ones(2) / 3], [np.float64(0.1)]]
)
def test_collation_keeps_torchs_dtypes(samples, device):
    assert_matches_torch(lambda lib: lib.utils.data.default_collate(samples), rtol=0, atol=0)


def test_shuffling_is_fresh_each_epoch_and_follows_the_seed(device):
    def epochs(seed, generator=None):
        wgpu_tensor.manual_seed(seed)
        loader = data.DataLoader(range(50), 16, shuffle=True, generator=generator)
        return [wgpu_tensor.cat(list(loader)).tolist() for _ in range(2)]

    first, second = epochs(1)
    assert sorted(first) == sorted(second) == list(range(50))
    assert first != second
    assert epochs(1) == [first, second] != epochs(2)
    assert epochs(1, wgpu_tensor.Generator().manual_seed(9)) == epochs(
        2, wgpu_tensor.Generator().manual_seed(9)
    )


def test_random_samplers():
    wgpu_tensor.manual_seed(0)
    assert sorted(Counter(data.RandomSampler(range(4), num_samples=10)).values()) == [2, 2, 3, 3]
    drawn = Counter(data.RandomSampler(range(4), replacement=True, num_samples=8000))
    assert drawn.total() == 8000 and all(abs(drawn[index] - 2000) < 200 for index in range(4))
    drawn = Counter(data.WeightedRandomSampler([1, 0, 3], 4000))
    assert drawn[1] == 0 and abs(drawn[2] - 3000) < 150
    assert sorted(data.WeightedRandomSampler([1, 0, 99], 2, replacement=False)) == [0, 2]
    order = list(data.SubsetRandomSampler(range(10, 40)))
    assert order != sorted(order) == list(range(10, 40))


@pytest.mark.parametrize("lengths", [[3, 20], [0.8, 0.2], [0.3, 0.3, 0.4], [0.1] * 10])
def test_random_split(lengths):
    parts = data.random_split(range(23), lengths)
    assert list(map(len, parts)) == list(map(len, torch.utils.data.random_split(range(23), lengths)))
    assert sorted(sample for part in parts for sample in part) == list(range(23))


def test_samples_made_on_the_host_are_uploaded_as_one_batch(gpu, monkeypatch):
    rows = noise(0, 64, 256)

    class Rows(data.Dataset):
        def __len__(self):
            return len(rows)

        def __getitem__(self, index):
            return wgpu_tensor.tensor(rows[index]).view(16, 16).t()

    uploads, upload, doubled = [], gpu.gpu.upload, []
    monkeypatch.setattr(gpu.gpu, "upload", lambda *given: (uploads.append(given[1].nbytes), upload(*given)))
    work = work_of(lambda: (doubled.extend(2 * each for each in data.DataLoader(Rows(), 32)), gpu.flush()))
    assert uploads == [32 * 256 * 4] * 2
    assert (work["dispatches"], work["read_backs"]) == (2, 0)
    assert_same(wgpu_tensor.cat(doubled), torch.tensor(2 * rows).view(64, 16, 16).mT)


def test_a_tensor_dataset_on_the_device_uploads_only_indices(gpu):
    table = data.TensorDataset(wgpu_tensor.randn(128, 5), wgpu_tensor.arange(128))
    batches = []
    loader = data.DataLoader(data.random_split(table, [64, 64])[0], 64, shuffle=True)
    work = work_of(lambda: (batches.extend(loader), gpu.flush()))
    assert (work["dispatches"], work["bytes_uploaded"], work["read_backs"]) == (2, 64 * 8, 0)
    ((x, index),) = batches
    assert_same(x, table.tensors[0][index], 0, 0)
