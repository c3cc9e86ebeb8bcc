"""What a release pickled still opens, and new pickles name nothing that may move."""

import inspect
import pickle

import pytest
from fixtures import pickled
from fixtures.writers import FOLDER

import wgpu_tensor as torch
from wgpu_tensor import _pytree
from wgpu_tensor.testing import assert_close

INSTANCES = pickle.loads((FOLDER / "instances-0.1.pkl").read_bytes())


def assert_same(got, want):
    (got, got_tree), (want, want_tree) = _pytree.flatten(got), _pytree.flatten(want)
    assert got_tree == want_tree
    for first, second in zip(got, want, strict=True):
        if torch.is_tensor(second):
            assert_close(first, second)
        else:
            assert first == second


def test_every_name_of_the_first_release_opens():
    stored = pickle.loads((FOLDER / "names-0.1.pkl").read_bytes())
    assert len(stored) > 1500
    names = pickled.names()
    for path, found in stored.items():
        today = names[path]
        if inspect.ismethod(today):  # whose pickle holds a copy of its object
            assert found.__func__ is today.__func__, path
        elif inspect.isroutine(today):
            assert inspect.unwrap(found) is inspect.unwrap(today), path
        elif inspect.isclass(today):
            assert found is today, path
        else:
            assert type(found) is type(today), path


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("name", INSTANCES)
def test_an_object_of_the_first_release_works_on(name, device):
    make, probe = pickled.RECIPES[name]
    assert_same(probe(pickle.loads(INSTANCES[name])), probe(make()))
