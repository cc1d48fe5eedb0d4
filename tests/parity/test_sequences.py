"""Blocks and native sequences against the same ops run eagerly, bit for bit."""

import re
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import pmat
from pmat import PMAT
from pmat._compile import executable
from pmat._compile.runs import Run, Sizes
from pmat._ir.kernels import Fourier
from pmat._native import extension
from pmat.backends._numpy import blocks, products, sequences
from pmat.backends._numpy.backend import NumpyBackend
from tests import paths
from tests.parity.harness import assert_same_bits
from tests.parity.test_fusion import compare, values

pytestmark = pytest.mark.skipif(extension is None, reason="blocks and sequences are the extension's")
PEOPLE = 67


@pytest.fixture(autouse=True)
def tiny_blocks(monkeypatch):
    monkeypatch.setattr(executable, "_SIZES", Sizes(least_saved=1, block=8 << 10, stretch=8))
    monkeypatch.setattr(executable, "thread_count", lambda: 2)
    executable.Executable.cache_clear()
    with paths.entered(paths.COMPILED):
        yield
    executable.Executable.cache_clear()


def runs_of(function, *arrays):
    text = pmat.fuse(function).explain(*map(PMAT, arrays))
    return [int(last) - int(first) + 1 for first, last in re.findall(r"kernels (\d+) to (\d+) run", text)]


def panel(x, tastes, picks, totals):
    chances = (x @ tastes).reshape(PEOPLE, 2, 3, -1).cumsum(2)
    picked = pmat.take_along_axis(chances, picks, 2)
    pmat.put_along_axis(chances, picks, picked * 3, 2)
    totals += chances.sum((1, 2))
    return picked, totals.sum(0)


def panel_data():
    picks = np.random.default_rng(0).integers(-3, 3, (PEOPLE, 2, 1, 1))
    return values(PEOPLE, 6, 5), values(PEOPLE, 5, 9), picks, values(PEOPLE, 9)


@pytest.fixture(params=["native", "in waves", "one by one"])
def every_way(request, monkeypatch):
    if request.param == "in waves":
        monkeypatch.setattr(sequences, "MOST_AT_ONCE", 0)
        monkeypatch.setattr(blocks, "_FEWEST_IN_WAVE", 1)
    if request.param == "one by one":
        monkeypatch.setattr(blocks, "native_form", lambda launch: None)
    paths.forget_plans()  # Or the same call would keep the launches of an earlier way.
    yield
    paths.forget_plans()


def test_products_scans_lookups_and_updates_in_one_run(every_way):
    with pmat.reproducible():
        assert runs_of(panel, *panel_data()) == [6]
        compare(panel, *panel_data())


def test_a_product_that_blas_takes_stays_out_and_a_middling_one_joins():
    def layer(x, w):
        return (x @ w).sum(1)

    assert runs_of(layer, values(300, 20), values(20, 20)) == []
    arrays = values(1501, 20), values(20, 20)
    assert runs_of(layer, *arrays) == [2] * bool(products._MATCHES_BLAS)
    compare(layer, *arrays)


def test_a_product_with_a_large_shared_factor_stays_whole(monkeypatch):
    monkeypatch.setattr(executable, "_SIZES", executable._SIZES._replace(largest_block=40_000))
    with pmat.reproducible():
        assert runs_of(lambda x, w: (x @ w).cumsum(1).sum(1), values(1501, 20), values(20, 20)) == [2]


def test_units_along_the_fast_axis():
    def shares(w, x):
        return (w @ x).reshape(3, -1).sum(0)

    arrays = values(5), values(5, 3 * 1501)
    with pmat.reproducible():
        assert runs_of(shares, *arrays) == [2]
        compare(shares, *arrays)


@pytest.mark.parametrize(("stretches", "units", "columns"), [(1, 4096, ()), (1, 16_390, (2,)), (3, 7001, ())])
def test_a_product_over_the_units_keeps_its_order(stretches, units, columns, every_way, monkeypatch):
    monkeypatch.setattr(executable, "_SIZES", Sizes(least_saved=1, stretch=4096))

    def gradient(x, w, out):
        errors = (x.T @ w).reshape(stretches, units, -1).cumsum(0).reshape(-1, *columns)
        x.dot(errors, target=out)
        return errors.cumsum(0)

    arrays = values(5, stretches * units), values(5, *columns), np.asfortranarray(values(5, *columns))
    with pmat.reproducible():
        assert runs_of(gradient, *arrays)[0] >= 3
        compare(gradient, *arrays)


def test_such_a_product_may_write_into_part_of_a_matrix_that_is_read():
    def gradient(x, w, flat):
        x.dot((x.T @ w).reshape(3, -1).cumsum(0).reshape(-1), target=flat[1:6])
        return flat * 2

    arrays = values(5, 3 * 7001), values(5), values(8)
    with pmat.reproducible():
        assert runs_of(gradient, *arrays) == [3]
        compare(gradient, *arrays)


@pytest.mark.parametrize("block", [256, 768])
@pytest.mark.parametrize(("stretches", "units"), [(1, 3072), (1, 3073), (2, 3072), (3, 3301), (4, 3136)])
def test_the_factors_of_such_a_product_may_lie_in_the_room(stretches, units, block, every_way, monkeypatch):
    monkeypatch.setattr(Run, "block_units", lambda run, threads: block if run.units == units else None)

    def products(x, w):
        rows = (x @ w).reshape(stretches, units, 2).cumsum(0).reshape(-1, 2)
        columns = (w.T @ x.T).reshape(2, stretches, units).cumsum(1).reshape(2, -1)
        return x.T @ rows, columns @ x, columns[::-1] @ rows[:, 1], rows.T @ rows

    arrays = values(stretches * units, 5), values(5, 2)
    with pmat.reproducible():
        compare(products, *arrays)
        text = pmat.fuse(products).explain(*map(PMAT, arrays))
    assert "kernels 1 to 8 run" in text
    temporaries = int(re.search(r"([\d,]+) bytes of temporaries", text)[1].replace(",", ""))
    assert temporaries < 2 * stretches * units * 2 * 8 or block == 256  # Then most runs cross a seam.


@pytest.mark.parametrize(("rows", "units"), [(2, 70_001), (7, 20_000), (13, 10_497)])
def test_a_thin_product_keeps_its_order_outside_reproducible_mode(rows, units, monkeypatch):
    monkeypatch.setattr(executable, "_SIZES", Sizes(least_saved=1, stretch=4096))

    def gradient(x, w):
        return x @ (w @ x).reshape(3, units).cumsum(0).reshape(-1)

    arrays = values(rows, 3 * units), values(rows)
    assert runs_of(gradient, *arrays) == [3] * bool(products._MATCHES_BLAS)
    compare(gradient, *arrays)


def test_a_lookup_by_arange_stays_in_its_own_rows():
    def picked(x, labels):
        rows = pmat.arange(len(x), dtype="int64")
        return x.cumsum(1)[rows, labels], x.cumsum(0).cumsum(1)[rows[::-1], labels]

    arrays = values(1501, 6), np.arange(1501) % 6
    assert runs_of(lambda *given: picked(*given)[0], *arrays) == [2]
    assert runs_of(lambda *given: picked(*given)[1], *arrays) == []
    compare(picked, *arrays)


def test_blocks_go_native_once_their_kernels_are_there(monkeypatch):
    monkeypatch.setattr(blocks, "_SECONDS_BETWEEN_PLANS", 0)
    expected = PMAT(x := values(1501, 6)).cumsum(1).sum(1).tolist()
    fused = pmat.fuse(lambda x: x.cumsum(1).sum(1))
    with mock.patch.object(blocks, "_one_by_one", wraps=blocks._one_by_one) as twin:
        with mock.patch.object(blocks, "native_form", return_value=None):
            assert fused(PMAT(x)).tolist() == expected
        assert fused(PMAT(x)).tolist() == expected
    assert twin.call_count == 1


def test_a_bad_index_that_the_run_computes_stops_the_call_before_any_write():
    def update(x, steps, out):
        out[...] = pmat.take_along_axis(x.cumsum(1), steps.cumsum(1), 1).cumsum(1)

    out = pmat.zeros((300, 6))
    with pytest.raises(IndexError, match=r"^take_along_axis: index 6 is out of range"):
        pmat.fuse(update)(pmat.ones((300, 6)), pmat.ones((300, 6), "int64"), out)
    assert not out.any()


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128", "int32", "bool"])
def test_small_products_have_the_bits_of_numpys_matmul(dtype):
    shapes = [((7, 5), (5, 9)), ((5,), (5, 9)), ((7, 5), (5,)), ((5,), (5,)), ((7, 1), (1, 9))]
    with paths.entered(paths.PLAIN):
        for left, right in [*shapes, ((2, 1, 7, 5), (3, 5, 9))]:
            for order in "CF" if len(left) < 3 else "C":
                a, b = (np.asarray(values(*each, dtype=dtype), order=order) for each in (left, right))
                assert_same_bits(PMAT(a) @ PMAT(b), np.asarray(a @ b))


def test_a_replay_allocates_only_its_results_in_any_thread():
    def step(x, w):
        return pmat.concatenate([(x[1:].T @ x[1:] @ w).cumsum(0), w]) * 3

    replayed, w = pmat.fuse(step, replay=True), PMAT(values(4))
    inputs = [PMAT(values(5, 4) + number) for number in range(8)]
    expected = [step(x, w).tolist() for x in inputs]
    replayed(inputs[0], w)
    before = pmat.memory_stats()["allocations"]
    replayed(inputs[1], w)
    assert pmat.memory_stats()["allocations"] == before + 1
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda x: replayed(x, w).tolist(), inputs * 20)) == expected * 20


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_a_replay_that_stops_between_two_sequences_names_what_it_wrote(error, monkeypatch):
    def step(x, early, late):
        x.cumsum(0, target=early)
        pmat.fft.rfft(early).real.cumsum(0, target=late)

    def fail(*arguments):
        raise error

    forms = NumpyBackend.kernels[Fourier]._replace(plain=lambda work: fail, cost=lambda work: -1)
    monkeypatch.setitem(NumpyBackend.kernels, Fourier, forms)
    paths.forget_plans()
    early, late = pmat.zeros(6), pmat.zeros(4)
    with pytest.raises(error) as caught:
        pmat.fuse(step, replay=True)(pmat.ones(6), early, late)
    paths.forget_plans()
    text = " ".join([str(caught.value), *getattr(caught.value, "__notes__", ())])
    assert text.endswith("may have changed: cumsum (float64 (6,))")
    assert (early.tolist(), late.tolist()) == ([1, 2, 3, 4, 5, 6], [0] * 4)
