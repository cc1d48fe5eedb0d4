"""The benchmark of single functions has a case for each, and runs. Nothing here depends on a time."""

import inspect
import re

import numpy as np
import pytest

import pmat
import pmat._interop.numpy
from benchmarks import report
from benchmarks.functions import __main__ as script
from benchmarks.functions import timing
from benchmarks.functions.cases import CASES, Case, Operands
from benchmarks.peers.checking import WrongResult
from pmat import PMAT
from pmat._ops.elementwise.records import UFUNCS
from pmat._ops.spellings import FUNCTIONS
from tests import paths

CODE = "\n".join(case.ours for case in CASES)
# These compute nothing on arrays, or NumPy has nothing to set beside them, or NumPy's own code serves them.
UNTIMED = """
    available_backends get_backend set_backend use_backend reproducible synchronize memory_stats to to_device
    constant convert_to_tensor wrap_constants fuse grad value_and_grad vjp custom_vjp stop_gradient checkpoint
    jacobian hessian spawn generate_translations save load can_cast common_type einsum_path
    frombuffer fromfile fromiter fromstring genfromtxt loadtxt
"""


def public(owner):
    members = {name: getattr(owner, name) for name in getattr(owner, "__all__", dir(owner))}
    return {
        name: each
        for name, each in members.items()
        if callable(each) and not inspect.isclass(each) and name[0] != "_" and name not in UNTIMED.split()
    }


def test_every_public_function_and_method_has_a_case():
    names = set(re.findall(r"\b(?:np|pmat)\.([\w.]+)\(", CODE))
    called = {eval(name) for name in re.findall(r"\b((?:np|pmat)\.[\w.]+)\(", CODE)}
    ops = {UFUNCS.get(each) or FUNCTIONS.get(each) for each in called}
    missing = [
        f"np: {each!r}" for each in {*FUNCTIONS, *UFUNCS} - called if each.__name__ not in UNTIMED.split()
    ]
    for prefix, module in {"": pmat, "linalg.": pmat.linalg, "fft.": pmat.fft}.items():
        missing += [
            prefix + n for n, op in public(module).items() if prefix + n not in names and op not in ops
        ]
    for kind, owner in {PMAT: r"\b(?!np|pmat|rng)\w+", pmat.random.Generator: "rng"}.items():
        methods, used = public(kind), re.findall(rf"(?<![\w.]){owner}\.(\w+)\(", CODE)
        missing += [
            f"{kind.__name__}.{n}" for n, each in methods.items() if each not in map(methods.get, used)
        ]
    assert not missing, f"add cases for these to benchmarks/functions/cases.txt: {missing}"


def test_every_case_runs_and_agrees_with_numpy():
    operands = Operands(16)
    with paths.entered(paths.PLAIN), np.errstate(all="ignore"):
        for case in CASES:
            assert min(timing.seconds(case, operands, 1)) > 0


@pytest.mark.parametrize(
    ("ours", "theirs"), [("x + 1e-3", "x"), ("m", "m[1:]"), ("x += 1", "x -= 1"), ("m, m", "m, n")]
)
def test_a_wrong_result_is_not_timed(ours, theirs):
    with paths.entered(paths.PLAIN), pytest.raises(WrongResult, match="differs from NumPy's at 16 elements"):
        timing.seconds(Case("", ours, theirs, True), Operands(16), 1)


def test_the_summary_counts_the_cases_over_their_limits_and_is_written(tmp_path, monkeypatch):
    (page := tmp_path / "performance.md").write_text("")
    monkeypatch.setattr(report, "DOCS", tmp_path)
    monkeypatch.setattr(timing, "seconds", lambda case, *_: [1.4e-4 if "gumbel" in case.ours else 1e-4, 1e-4])
    monkeypatch.setattr("sys.argv", ["functions", "fft", "random", "--sizes", "16", "10000", "--write"])
    with paths.entered(paths.PLAIN):
        script.main()
    assert re.search(r"\| random \| \d+ \| 1\.0\d \(0\) \| 1\.0\d \(1\) \|", page.read_text())
    assert (
        "1 are over, 1 by more than 2 µs. The worst of those: `rng.gumbel(size, loc=0.0)` 1.4."
        in page.read_text()
    )


def test_a_case_that_seems_over_is_timed_again_and_that_stands(monkeypatch, capsys):
    times = iter([2.0, 1.0, 1.3, 3.0])  # Twice for each size.
    monkeypatch.setattr(timing, "seconds", lambda *_: [next(times), 1.0])
    monkeypatch.setattr("sys.argv", ["functions", "--only", "^A.T$", "--sizes", "10000", "100000"])
    with paths.entered(paths.PLAIN):
        script.main()
    summary = capsys.readouterr().out
    assert "| all | 1 | 1.00 (0) | 3.00 (1) |" in summary
    assert "From 100,000 elements up 1 are over at some size" in summary


def test_a_case_that_is_over_is_set_beside_the_dispatch_alone(monkeypatch, capsys):
    monkeypatch.setattr(timing, "seconds", lambda *_: [4e-7, 2e-7])
    floors = {"np.shape(A)": 2.2e-7, "np.ndim(A)": 3e-7}
    monkeypatch.setattr(timing, "floor_seconds", lambda case, *_: floors.get(case.ours))
    monkeypatch.setattr("sys.argv", ["functions", "--only", "^A.T$|np.shape|np.ndim", "--sizes", "10000"])
    with paths.entered(paths.PLAIN):
        script.main()
    summary = capsys.readouterr().out
    assert "3 are over, 0 by more than 2 µs. No array type can meet 1, which leaves 2." in summary
    assert summary.splitlines()[-2:] == [
        "| `np.shape(A)` | 10,000 | 240 | 220 | 180 | yes |",
        "| `np.ndim(A)` | 10,000 | 240 | 300 | 100 | no |",
    ]


def test_only_a_call_that_numpy_hands_on_has_a_floor():
    handed_on = ["np.shape(A)", "np.add(x, 1)", "np.zeros(size, like=x)"]
    others = ["A.T", "pmat.real(A)", "np.zeros(size)", "np.abs(x[1:])", "np.abs(A.T)"]
    cases = [Case("", code, code, True) for code in handed_on + others]
    assert [case.ours for case in cases if timing.floor_seconds(case, Operands(16), 1)] == handed_on
