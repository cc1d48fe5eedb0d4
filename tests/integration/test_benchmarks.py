"""Runs the benchmarks end to end at tiny sizes. Nothing here depends on how long anything takes."""

import numpy as np
import pytest

from benchmarks import gpu_bandwidth, report
from benchmarks.peers import checking
from tests.processes import ROOT, python

GPU_PEERS = ["-m", "benchmarks.peers", "--typ=cuda", "--log2-size=11", "--rounds=1", "--seconds=inf"]

# Enough of CuPy for its eager forms to run on the host. Its fusion is broken on purpose.
CUPY = """
from types import SimpleNamespace
from numpy import add, array, asarray as asnumpy, divide, empty, exp, multiply, subtract
__version__ = "0"
cuda = SimpleNamespace(runtime=SimpleNamespace(deviceSynchronize=lambda: None))
def fuse(function):
    return lambda *arguments: None
"""


@pytest.fixture
def peers(tmp_path):
    """A folder for PYTHONPATH that settles which peers there are, whatever is installed."""
    for name in ("torch", "jax", "numexpr"):
        (tmp_path / f"{name}.py").write_text("raise ImportError('not here')")
    (tmp_path / "cupy.py").write_text(CUPY)
    return tmp_path


def output_of(*arguments, **variables):
    result = python(*arguments, **variables)
    assert result.returncode == 0, result.stderr
    return result.stdout


def rows(output, label):
    return [line.strip("| ").split(" | ") for line in output.splitlines() if line.startswith(f"| {label}")]


def test_the_gpu_peers_run_and_no_absent_or_wrong_peer_goes_unreported(stand_in, peers):
    output = output_of(*GPU_PEERS, **stand_in, PYTHONPATH=peers)
    for name in ("PyTorch", "torch.compile", "JAX"):
        assert f"- {name} is missing: ImportError: not here" in output
    assert "- cupy.fuse failed at fused chain, float32, 32×64: WrongResult" in output
    against_cupy, against_compile, times = rows(output, "fused chain, float32")
    assert against_cupy[-1] in ("met", "**missed**")
    assert against_compile[-1] == "not measured"
    assert times[3] == "failed"
    assert rows(output, "fused softmax(0)")
    assert rows(output, "`add`, float32, 4×4")


def test_gpu_workloads_left_out_for_lack_of_time_are_named(stand_in, peers):
    result = python(*GPU_PEERS, "--seconds=0", **stand_in, PYTHONPATH=peers)
    assert result.returncode == 1
    assert "Not run, for lack of time (see `--seconds`): fused chain, float64" in result.stderr


def test_the_gpu_bandwidth_script_runs(stand_in):
    output = output_of("-m", "benchmarks.gpu_bandwidth", "--log2-size=12", "--rounds=1", **stand_in)
    assert rows(output, "`softmax(1)`, wide")
    recorded = gpu_bandwidth.recorded_shares()
    assert len(recorded) > 50
    assert all(rows(output, f"{label} |") for label in recorded)


def test_the_script_for_gradients_runs(peers):
    output = output_of("-m", "benchmarks.steps", "--only=10 dim", "--rounds=1", PYTHONPATH=peers, PMAT_JIT=0)
    speed, cost = rows(output, "log density")
    assert (speed[-1], len(cost)) == ("not measured", 3)


def test_the_script_for_the_hosts_time_counts_the_stand_ins_calls(stand_in):
    output = output_of("-m", "benchmarks.gpu_host_time", "--rounds=1", **stand_in)
    assert "not a GPU" in output
    assert int(rows(output, "a two-layer")[0][2]) < 8


def test_the_training_pieces_script_runs(stand_in):
    arguments = ["--typ=cuda", "--indices=64", "--images=8", "--side=16", "--rounds=1"]
    assert rows(output_of("-m", "benchmarks.training_pieces", *arguments, **stand_in), "an epoch")


def test_the_script_for_reproducible_mode_runs():
    output = output_of(
        "-m", "benchmarks.reproducible", "--only=^256|inv.*100×", "--dtypes=float64", "--rounds=1"
    )
    assert rows(output, "256×256 times")
    assert rows(output, "`inv`")


def test_reductions_are_timed_against_another_checkouts(tmp_path):
    script = "-m", "benchmarks.against"
    output = output_of(*script, ROOT, r"--only=\(0\), float32, 4×4", "--rounds=1", PMAT_JIT="0")
    assert [row[:2] for row in rows(output, "all")] == [["all", "2"]]
    assert "is not a checkout of pmat" in python(*script, tmp_path).stderr


def test_only_picks_workloads_from_each_part_of_the_cpu_run(peers):
    only = r"target add.*4×4|sweep fused chain, Fortran order, 16×|translations, C order.*4,096"
    output = output_of("-m", "benchmarks.peers", "--rounds=1", f"--only={only}", PYTHONPATH=peers)
    assert len(rows(output, "`add`")) == 3
    assert len(rows(output, "fused chain")) == 1
    verdict, _, floor = rows(output, "translations")
    assert verdict[2].startswith("pmat in Fortran order, ")
    assert floor[2] == verdict[1]
    assert floor[3].startswith("a copy of as many bytes, ")


@pytest.mark.parametrize("only", ["target add, ", "sweep add"])
def test_a_wrong_result_stops_the_benchmark(only, peers):
    script = """if True:
        import pmat, runpy
        pmat.PMAT.add = pmat.PMAT.subtract
        runpy.run_module("benchmarks.peers", run_name="__main__")
    """
    result = python("-c", script, f"--only={only}", PYTHONPATH=peers)
    assert (result.returncode, result.stdout) == (1, "")
    assert "Stopped at a wrong result" in result.stderr


@pytest.mark.parametrize(("dtype", "last"), [("float32", np.nan), ("float32", 1.001), ("float64", 1 + 1e-8)])
def test_one_wrong_element_is_enough(dtype, last):
    result, expected = np.ones(100_000, dtype), np.ones(100_000)
    checking.check("it", result, expected)
    result[-1] = last
    with pytest.raises(checking.WrongResult, match="it gives"):
        checking.check("it", result, expected)


def test_writing_changes_only_what_is_between_the_markers(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("before\n<!-- a:begin -->\nold\n<!-- a:end -->\nafter\n")
    for _ in range(2):
        report.write_into(page, {"a": "new", "b": "added"})
        assert page.read_text() == (
            "before\n<!-- a:begin -->\n\nnew\n\n<!-- a:end -->\nafter\n"
            "\n<!-- b:begin -->\n\nadded\n\n<!-- b:end -->\n"
        )


def test_programs_are_timed_and_weighed_at_ten_times_their_size():
    output = output_of("-m", "benchmarks.programs", "nmf", "--size=1", "--rounds=1", "--growth", PMAT_JIT="0")
    speed, growth = rows(output, "`nmf`")
    assert speed[2] == rows(output, "geometric mean")[0][2]
    assert all(float(cell.rstrip("×")) > 1 for cell in growth[3:5])  # Both libraries' memory.


def test_replayed_programs_are_timed_beside_the_peers_that_are_there(peers):
    (peers / "cupy.py").write_text(
        f"{CUPY}from numpy import asarray\ncuda.Device = lambda: SimpleNamespace(synchronize=lambda: None)"
    )
    command = ["-m", "benchmarks.replayed", "nmf", "--size=1", "--rounds=1", "--peers", "jax.jit", "CuPy"]
    ((_, ours, over_jax, over_cupy),) = rows(output_of(*command, PMAT_JIT="0", PYTHONPATH=peers), "`nmf`")
    assert (ours.count("("), over_jax) == (1, "n/a")
    assert float(over_cupy.strip("*")) > 0


def test_new_sizes_are_timed_beside_numpys():
    output = output_of("-m", "benchmarks.new_sizes", "st", "--rounds=1", PMAT_JIT="0")
    assert [line.split("`")[1] for line in output.splitlines() if "`" in line] == ["v.std()", "history"]


def test_small_calls_are_timed_beside_numpys():
    output = output_of("-m", "benchmarks.small_calls", "z += y", "--rounds=1", PMAT_JIT="0")
    assert [len(row) for row in rows(output, "`")] == [4]
