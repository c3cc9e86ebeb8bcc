"""Two adapters at once. Vulkan reads its list of drivers once, so the checks get their own process."""

import json
import re

import pytest
from support.processes import PYTHON, SCRIPTS, start, two_drivers

SCRIPT = SCRIPTS / "two_gpus.py"


@pytest.fixture(scope="module")
def failures():
    return json.loads(start([*PYTHON, SCRIPT], **two_drivers()).stdout)


@pytest.mark.parametrize("check", re.findall(r"^def (check_\w+)", SCRIPT.read_text(), re.MULTILINE))
def test_with_two_gpus(check, failures):
    assert failures[check] is None, failures[check]
