"""What a release pickled still opens, and new pickles name nothing that may move."""

import inspect
import io
import pickle
import re
import subprocess
import sys

import pytest
from fixtures import pickled
from fixtures.writers import FOLDER
from support.public_api import is_ours

import wgpu_tensor as torch
from wgpu_tensor._api.namespaces import is_public
from wgpu_tensor._support import pytree
from wgpu_tensor.testing import assert_close

INSTANCES = pickle.loads((FOLDER / "instances-0.1.pkl").read_bytes())


def assert_same(got, want):
    (got, got_tree), (want, want_tree) = pytree.flatten(got), pytree.flatten(want)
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
        # Then one function with two names, so the pickle holds the first. Both give the same values.
        today = names[re.sub(r"conj_physical$", "conj", path)]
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


def modules_named(value):
    named = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(module)
            return super().find_class(module, name)

    loaded = Noting(io.BytesIO(pickle.dumps(value))).load()
    return loaded, {module for module in named if module.startswith("wgpu_tensor")}


def test_every_public_class_and_function_is_pickled_by_a_public_path():
    for path, each in pickled.names().items():
        if inspect.isfunction(each) or (inspect.isclass(each) and is_ours(each)):
            loaded, modules = modules_named(each)
            assert loaded is each and all(map(is_public, modules)), (path, modules)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("name", pickled.RECIPES)
def test_an_object_is_pickled_by_public_paths(name, device):
    make, probe = pickled.RECIPES[name]
    loaded, modules = modules_named(make())
    assert all(map(is_public, modules)), modules
    assert_same(probe(loaded), probe(make()))


@pytest.mark.parametrize("written", ["then", "now"])
def test_a_new_process_needs_no_import_to_open_them(written, tmp_path):
    names = (FOLDER / "names-0.1.pkl").read_bytes()
    with torch.device("cpu"):
        now = [pickle.dumps(make()) for make, _ in pickled.RECIPES.values()]
    (tmp_path / "all").write_bytes(pickle.dumps(now if written == "now" else [*INSTANCES.values(), names]))
    script = "import pickle, sys; [pickle.loads(each) for each in pickle.load(open(sys.argv[1], 'rb'))]"
    subprocess.run([sys.executable, "-c", script, tmp_path / "all"], check=True)
