"""The built-in loops: what is made of them with no compiler, and when they are not used."""

import itertools
import shutil
import warnings
from importlib.util import find_spec

import numpy as np
import pytest

import pmat
from pmat import PMAT
from pmat._ops.elementwise.records import RECORDS
from pmat._ops.statistical.records import REDUCTIONS
from pmat._runtime.gate import apply
from pmat.backends._numpy import by_loops, loops
from tests import paths
from tests.machines import hosts
from tests.parity import harness
from tests.processes import ROOT, output_of, python

NO_COMPILER = {"PATH": "", "CXX": ""}
HIDE_ZIG = "import sys; sys.modules['ziglang'] = None\n"
FUSED = """
x = pmat.arange(70_000.0) / 1e4
chain = lambda x: pmat.sin(x.exp() * 0.3) + x
print((pmat.fuse(chain)(x) == chain(x)).all().item(), x.exp()[12345].item().hex())
"""

LAYOUTS = {
    "Fortran": lambda x: x.T.copy().T,
    "sliced": lambda x: pmat.repeat(x, 2, -1)[..., ::2],
    "reversed": lambda x: x[..., ::-1].copy()[..., ::-1],
}


@pytest.fixture(scope="module")
def backend():
    return hosts.without_a_compiler(hosts.built_loops())


@pytest.fixture
def bare(backend, monkeypatch):
    """Warnings are errors, so work that fell to NumPy's own bits would fail. Blocks are small and many."""
    monkeypatch.setattr(by_loops, "ELEMENTS_FOR_EACH_THREAD", 1500)
    with hosts.entered(backend):
        yield


def same(found, expected):
    harness.assert_same_bits(found.to_numpy(), expected.to_numpy())


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_function_has_the_bits_of_its_dense_loop_in_any_layout_and_dtype(bare, dtype):
    rng = harness.generator(dtype)
    x, y = (PMAT(harness.mixed_values(rng, (130, 131), dtype)) for _ in range(2))
    counts = PMAT(harness.ordinary_values(rng, x.shape, "int16" if dtype == "float32" else "int64"))
    for name in hosts.FUNCTIONS:

        def function(*operands, name=name, target=None):
            return apply(RECORDS[name], operands[: hosts.arity(name)], target)

        expected = function(x, y)
        for arrange in LAYOUTS.values():
            same(function(arrange(x), y), expected)
            same(function(x, y, target=arrange(pmat.zeros_like(x))), expected)
        same(function(x, y, target=pmat.empty(x.shape, "complex128")).real, expected.astype("float64"))
        same(function(counts, y), function(counts.astype(dtype), y))
        for part in (y[:1], y[:, :1], y[0, 0]):
            spread = pmat.broadcast_to(part, x.shape)
            same(function(spread, x), function(spread.copy(), x))
            same(function(x, part), function(x, spread.copy()))


@pytest.mark.parametrize("shape", [(1, 1), (3, 2), (1, 700), (900, 3), (2, 5000), (70, 130), (9, 20, 40)])
def test_lines_have_the_bits_of_their_dense_loop_in_any_layout_and_dtype(bare, shape):
    rng = harness.generator(shape)
    for dtype, name in itertools.product(("float32", "float64"), hosts.IN_ORDER):
        x, counts = PMAT(rng.uniform(-2.7, 2.7, shape), dtype=dtype), PMAT(rng.integers(-9, 9, shape))
        for axis in [*range(x.ndim), *([None, (0, -1)] if name in REDUCTIONS else [])]:
            expected = hosts.along(name, x, axis)
            for arrange in LAYOUTS.values():
                same(hosts.along(name, arrange(x), axis), expected)
            same(pmat.fuse(lambda *given: hosts.along(name, given[0] * 1, given[1]))(x, axis), expected)  # noqa: B023
            if dtype == "float64" and (found := hosts.along(name, counts, axis)).dtype == dtype:
                same(found, hosts.along(name, counts.astype(dtype), axis))


def test_segments_have_the_bits_of_a_compiled_kernel(backend):
    values, starts = harness.generator("segments").normal(size=3000), [0, 1, 4, 40, 76, 700]
    with hosts.entered(backend):
        found = np.add.reduceat(PMAT(values), starts)
    with paths.entered(paths.COMPILED):
        same(found, np.add.reduceat(PMAT(values), starts))


def test_every_record_whose_bits_numpy_lacks_is_in_the_build():
    script = r"""
        import gc, re
        from pmat import _build, random, training
        from pmat._ir.program import Function
        built = "".join(kernel.source for kernel in _build.wanted_kernels())
        for each in gc.get_objects():
            if issubclass(type(each), Function) and each.transcendental:
                print(each.name, bool(re.search(re.sub(r"\\{\w+\\}", ".+", re.escape(each.code)), built)))
    """
    found = output_of(script).splitlines()
    assert {"angle True", "log_total True", "weight True"} < set(found)
    assert [line for line in found if line.endswith("False")] == []


def test_a_wheel_gets_the_loops_that_a_checkout_does():
    """Its build cannot import the extension. Each build has a fresh process, unlike a test."""
    script = "from pmat import _build; print(*(kernel.symbol for kernel in _build.wanted_kernels()))"
    hiding = "import sys; sys.modules['pmat._native._extension'] = None; "
    wheel, checkout = (python("-c", first + script).stdout.split() for first in (hiding, ""))
    assert wheel == checkout != []


def test_a_fused_chain_has_the_bits_of_its_ops_and_no_large_temporary(bare):
    def chain(x, row):
        gate = pmat.maximum(x, row).sigmoid()
        return pmat.where(gate > 0.6, pmat.atan2(2.0, gate), x**2).relu(), gate

    rng = harness.generator("chain")
    x, row = PMAT(rng.normal(size=(300, 200))), PMAT(rng.normal(size=200), dtype="float32")
    for arranged in (x, x[:1, :1], *(arrange(x) for arrange in LAYOUTS.values())):
        part, before = row[: arranged.shape[1]], pmat.memory_stats()["allocations"]
        results = pmat.fuse(chain)(arranged, part)
        assert pmat.memory_stats()["allocations"] == before + 2
        for pair in zip(results, chain(arranged, part), strict=True):
            same(*pair)


def test_what_has_no_loop_says_so(bare):
    with pytest.warns(RuntimeWarning, match="cosh of complex128 runs on plain NumPy, .* no C.. compiler"):
        assert pmat.cosh(PMAT([0j])).item() == 1
    with warnings.catch_warnings(action="error"):
        assert (PMAT([1j]) + 1).item() == 1 + 1j


def test_no_compiler_is_no_news_and_a_broken_one_is(tmp_path):
    hosts.built_loops()
    expected = output_of(FUSED)
    assert expected.startswith("True")
    assert output_of(HIDE_ZIG + FUSED, **NO_COMPILER, PMAT_CACHE_DIR=tmp_path) == expected
    broken = python("-c", "import pmat" + FUSED, CXX="false")
    assert broken.stdout.strip() == expected
    assert broken.stderr.count("RuntimeWarning: pmat: running on the built-in loops alone") == 1
    assert not list(tmp_path.iterdir())


def test_a_compiler_is_not_run_for_what_is_built_in():
    hosts.built_loops()
    script = "x = pmat.ones((300, 300)); print((x * 2 - x).log().softmax(0).sum(1).max().item())"
    assert float(output_of(script, CXX="false")) == pytest.approx(1)


@pytest.mark.slow
def test_ziglang_compiles_where_nothing_else_does(tmp_path):
    if not find_spec("ziglang"):
        hosts.missing("ziglang is not installed")
    assert output_of(FUSED, **NO_COMPILER, PMAT_CACHE_DIR=tmp_path) == output_of(FUSED)
    assert list((tmp_path / "kernels").iterdir())


def test_loops_from_older_headers_never_run(tmp_path):
    hosts.built_loops()
    shutil.copytree(ROOT / "cuda_src", tmp_path, dirs_exist_ok=True)
    header = tmp_path / "math" / "transcendental.h"
    header.write_text(header.read_text() + "#define exp(x) fabs(x)\n")
    script = f"""
        import pathlib
        from pmat._ir import headers
        from pmat import __main__
        headers._source_folder = lambda: pathlib.Path({str(tmp_path)!r})
        print(PMAT([-3.0]).exp().item(), __main__._loops())
    """
    assert output_of(script).startswith("3.0 missing: the built-in loops were built from older source")


def test_a_damaged_library_is_done_without(tmp_path, monkeypatch):
    level = hosts.built_loops().level
    shutil.copy(loops.FOLDER / loops.POOL_FILE, tmp_path)
    (tmp_path / loops.library_file(level, "cpu/map.h")).write_text("not a library")
    monkeypatch.setattr(loops, "FOLDER", tmp_path)
    with (
        hosts.entered(hosts.without_a_compiler(hosts.built_loops())),
        pytest.warns(RuntimeWarning, match="log"),
    ):
        assert pmat.ones(1).log().item() == 0


def test_the_level_can_be_chosen_but_not_one_that_cannot_run(monkeypatch):
    hosts.built_loops()
    assert (
        "built-in loops   ready: baseline, of baseline" in python("-m", "pmat", PMAT_LOOPS=" Baseline").stdout
    )
    monkeypatch.delitem(loops.LEVELS, "avx2", raising=False)
    with pytest.raises(ValueError, match="PMAT_LOOPS: avx2 is not among the levels that run here"):
        hosts.built_loops("avx2")
