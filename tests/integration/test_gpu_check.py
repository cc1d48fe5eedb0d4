"""The parts of `make gpu-check` that need no GPU."""

import os
import sys
import time
from types import SimpleNamespace

import pytest

from tests.processes import python
from tools import gpu_check
from tools.gpu_check import Stage, Step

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


AFTER_A_FAULT = """
from pmat.backends._cuda import driver

def test_that_faults():
    driver.function = lambda name: lambda: 700
    raise RuntimeError("an illegal address")

def test_after_it():
    assert driver.function.__name__ == "function"
"""


def test_a_fault_of_the_gpu_is_shown_at_once_and_fails_no_later_test(tmp_path):
    (tmp_path / "test_it.py").write_text(AFTER_A_FAULT)
    options = [each for each in gpu_check.PYTEST[1:] if each != "--real-gpu"]
    printed = python(*options, "-p", "xdist.plugin", "-n1", tmp_path, PYTEST_DISABLE_PLUGIN_AUTOLOAD=1).stdout
    assert "RuntimeError: an illegal address" in printed.partition("= FAILURES =")[0]
    assert "1 passed" in printed


def test_a_step_that_fails_or_never_ends_costs_no_other_its_result(tmp_path, monkeypatch):
    monkeypatch.setattr(gpu_check, "time", clock := SimpleNamespace(monotonic=lambda: 0, sleep=time.sleep))
    os.mkfifo(pipe := tmp_path / "pipe")
    endless = f"import signal; print('so far'); open('{pipe}', 'w').close(); signal.pause()"
    steps = [
        Step("endless", [sys.executable, "-c", endless]),
        Step("absent", ["no-such-program"]),
        Step("orphaning", ["sh", "-c", f"cat {pipe}; sleep 600 & echo left one"]),
    ]
    outcomes = gpu_check.side_by_side(steps, 10)
    absent, orphaning = sorted([next(outcomes), next(outcomes)])
    assert (str(absent), str(orphaning)) == ("absent: FAILED in 0 s", "orphaning: passed in 0 s")
    assert orphaning.output == "left one\n"
    clock.monotonic = lambda: 11
    assert [(str(each), each.output) for each in outcomes] == [("endless: STOPPED after 11 s", "so far\n")]


def test_each_stage_gets_its_share_of_what_the_earlier_ones_left(monkeypatch):
    now, limits = [0], []

    def side_by_side(steps, seconds):
        limits.append(seconds)
        now[0] += min(seconds, 20)
        return []

    monkeypatch.setattr(gpu_check, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(gpu_check, "side_by_side", side_by_side)
    gpu_check.run([Stage(seconds, []) for seconds in (60, 10, 30)], 100)
    assert limits == [60, 20, 60]


def test_only_a_benchmark_without_a_target_may_run_out_of_time():
    endless = [Step("endless", ["sleep", "600"])]
    assert gpu_check.run([Stage(gpu_check.SPARE, endless)], time.monotonic())
    assert not gpu_check.run([Stage(10, endless)], time.monotonic())
    assert not gpu_check.run([Stage(gpu_check.SPARE, [Step("failing", ["false"])])], time.monotonic() + 100)


def test_all_fits_in_9_minutes_and_each_target_is_rehearsed_and_then_timed_alone():
    first, *later = gpu_check.stages()
    assert sum(stage.seconds for stage in (gpu_check.BUILD, first, *later)) <= gpu_check.SECONDS < 540
    rehearsed = {each.name for each in first.steps if each.is_rehearsal}
    timed = {f"{alone.name}, rehearsed" for seconds, (alone,) in later[1:] if seconds > gpu_check.SPARE}
    assert rehearsed == timed
    assert len(timed) == 7


@pytest.mark.slow
def test_the_tests_that_it_names_exist():
    """pytest runs none if one is missing."""
    names = [*gpu_check.SANITIZED, gpu_check.FILLS_THE_DEVICE]
    assert python("-m", "pytest", "--collect-only", "-m", "", *names).returncode == 0


def test_graphs_come_first_and_steps_can_be_chosen():
    (_, (first,)), (_, (second,)) = gpu_check.chosen(["peers", "graphs"])
    assert any(word.endswith("test_graphs.py") for word in first.command)
    assert second.name == "peers"
    assert gpu_check.chosen([]) == gpu_check.stages()
    with pytest.raises(SystemExit, match="no step's name has 'pears'"):
        gpu_check.chosen(["pears"])


def test_without_pycuda_the_suite_skips_cuda_and_says_why(tmp_path):
    (tmp_path / "test_it.py").write_text("def test_paths(path): pass")
    script = "import sys, pytest; sys.modules['pycuda'] = None; sys.exit(pytest.main())"
    command = "-c", script, "-p", "tests.conftest", "-p", "no:cacheprovider", tmp_path
    result = python(*command, PYTEST_DISABLE_PLUGIN_AUTOLOAD=1, CI="", PMAT_BACKEND="")
    assert (result.returncode, result.stderr) == (0, "")
    assert "CUDA did NOT run: Python lacks pycuda" in result.stdout
    assert "2 passed, 1 skipped" in result.stdout
