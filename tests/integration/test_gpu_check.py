"""The parts of `make gpu-check` that need no GPU."""

import sys
import time

import pytest

from tests.processes import python
from tools import gpu_check

TESTS = """
import subprocess, sys, pytest

@pytest.mark.parametrize("path", ["plain", "compiled", "cuda"])
def test_paths(path):
    assert path == "cuda"

def test_here():
    import dask.array

def test_in_a_subprocess():
    result = subprocess.run([sys.executable, "-I", "-S", "-c", "import dask"], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")

def test_a_real_fault():
    import pmat.nothing
"""


def test_a_missing_package_skips_its_tests_and_hides_no_other_failure(tmp_path):
    (tmp_path / "conftest.py").write_text("import sys\nsys.modules['dask'] = None")
    (tmp_path / "test_at_import.py").write_text("import dask.array")
    (tmp_path / "test_others.py").write_text(TESTS)
    options = [each for each in gpu_check.PYTEST[1:] if each != "--real-gpu"]
    printed = python(*options, tmp_path, PYTEST_DISABLE_PLUGIN_AUTOLOAD=1).stdout
    assert "1 failed, 1 passed, 3 skipped, 2 deselected" in printed
    assert "dask is not installed" in printed
    assert "No module named 'pmat.nothing'" in printed


def test_a_step_is_stopped_at_the_deadline_of_the_whole_run():
    step = gpu_check.Step("endless", [sys.executable, "-c", "import signal; signal.pause()"])
    assert gpu_check.run(step, time.monotonic())[:2] == (False, "FAILED: stopped after 0 s")
    assert gpu_check.run(step._replace(leaves=60), time.monotonic() + 60)[1] == "FAILED: stopped after 0 s"


def test_the_rest_of_the_suite_gets_at_least_300_seconds_of_the_9_minutes():
    limits = [max(step.seconds for step in steps) for steps in gpu_check.stages()]
    suite = limits.index(gpu_check.SECONDS)
    assert {step.leaves for step in gpu_check.stages()[suite]} == {limits[suite + 1]}
    assert 300 + sum(limits[:suite]) + limits[suite + 1] <= gpu_check.SECONDS < 540


def test_graphs_come_first_and_steps_can_be_chosen():
    ((first,), (second,)) = gpu_check.chosen(["peers", "graphs"])
    assert any(word.endswith("test_graphs.py") for word in first.command)
    assert second.name == "peers"
    assert gpu_check.chosen([]) == gpu_check.stages()
    with pytest.raises(SystemExit, match="no step's name has 'pears'"):
        gpu_check.chosen(["pears"])
