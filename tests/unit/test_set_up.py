"""The order of set-up's steps. None of them really runs."""

import subprocess
import threading
from pathlib import Path
from unittest import mock

import pytest

from tools import set_up


@pytest.fixture
def steps(monkeypatch, tmp_path):
    steps = mock.Mock(**{"_obstacle_to_cuda.return_value": None, "build_wheel.return_value": Path("a.whl")})
    for name in ("_pip", "_build_loops", "_fetch_headers", "_has_real_gpu", "_obstacle_to_cuda"):
        monkeypatch.setattr(set_up, name, getattr(steps, name))
    monkeypatch.setattr(set_up.build_pycuda, "build_wheel", steps.build_wheel)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("CI", raising=False)
    return steps


def test_pycuda_is_built_beside_the_installs_and_the_loops_and_only_once(steps, tmp_path):
    loops_began = threading.Event()
    steps._build_loops.side_effect = loops_began.set
    steps.build_wheel.side_effect = lambda _: loops_began.wait(60) and Path("a.whl")
    set_up.set_up("test", tmp_path)
    base, extra, cuda, _ = steps._pip.call_args_list
    assert base == mock.call("install", "--editable", str(set_up.ROOT), PMAT_LOOPS="off")
    assert ("pytest-xdist" in extra.args, "a.whl" in cuda.args) == (True, True)
    order = [name for name, *_ in steps.mock_calls if name in ("_pip", "_build_loops")]
    assert order.index("_build_loops") >= 2  # No install may replace NumPy under it.

    steps.reset_mock()
    set_up.set_up("test", tmp_path)
    assert steps.mock_calls == [mock.call._build_loops()]


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"_obstacle_to_cuda.return_value": "there is no g"}, "there is no g"),
        ({"build_wheel.side_effect": subprocess.CalledProcessError(1, "pip")}, "could not be built"),
    ],
)
def test_without_cuda_it_says_why_and_fails_in_ci(steps, tmp_path, monkeypatch, capsys, fault, reason):
    steps.configure_mock(**fault)
    set_up.set_up("test", tmp_path)
    assert reason in capsys.readouterr().err
    monkeypatch.setenv("CI", "true")
    with pytest.raises(SystemExit, match=reason):
        set_up.set_up("test", tmp_path)


def test_loops_that_fail_to_build_fail_the_set_up(steps, tmp_path):
    steps._build_loops.side_effect = subprocess.CalledProcessError(1, "build")
    with pytest.raises(subprocess.CalledProcessError):
        set_up.set_up("test", tmp_path)
