from support.processes import PYTHON, SCRIPTS, start


def test_spawned_workers_load_on_every_system():
    printed = start([*PYTHON, SCRIPTS / "spawned_workers.py"], WGPU_TENSOR_DEVICE="").stdout
    assert printed.strip() == "[0, 2, 4, 6, 8, 10, 12, 14] 2"
