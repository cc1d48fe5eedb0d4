"""Ordinary input in an unusual form."""

import array
import math
import pickle
from collections import deque
from fractions import Fraction

import numpy as np
import pytest

import pmat
from pmat import PMAT
from pmat.compat import cudamat
from pmat.random import Generator
from tests import paths
from tests.interoperation.checks import assert_matrices_like, evaluate, lines, no_downloads

DATA = {
    "x": np.arange(12.0).reshape(3, 4) / 7,
    "f": np.array([1, 2, 3], "float32"),
    "u": np.array([0, 1, 255], "uint8"),
    "m": np.array([True, False, True]),
}


@pytest.fixture
def plain():
    with paths.entered(paths.PLAIN):
        yield


# Rank 0

WITH_NUMBERS = """
    pmat.arange(two), pmat.arange(half, two, half), pmat.eye(two, two, one), pmat.full((two, one), half)
    x.dot(x.T, alpha=half), x.dot(x.T, target=pmat.ones((3, 3)), beta=two), f.dot(f, alpha=half)
    x.add_rows_slice([0], x[1], half), x.add_rows_batch_slice([[0]], [x[1:2]], two)
    x.sum(one), x.repeat(two, one), x.repeat([one, two, one], 0), x.reshape(two, -1), x[one:, :two]
    x.T.generate_translations(two, two, [0, 1, 0], [0, 0, 1], fill=half)
    rng.uniform(two, half, two), rng.normal(3, one, half), rng.integers(3, one, two), rng.bernoulli(9, half)
    Generator(two).uniform(2), Generator([one, two]).uniform(2), rng.spawn(two)[1].uniform(2)
    np.pad(x, two), np.pad(x, (one, two), constant_values=half), np.pad(x, 1, constant_values=(one, half))
    np.roll(x, one), np.roll(x, (one, two), (0, one)), np.tile(x, two), np.tile(x, (two, one))
    np.repeat(x, two), np.split(x, two, one), np.array_split(x, [one, two]), np.hsplit(x, two)
    np.sum(f, initial=half), np.max(x, 0, None, False, half), np.add.reduce(x, one, initial=half)
    np.var(x, ddof=one), np.std(x, correction=one), np.nanstd(x, one, ddof=one), np.nansum(x, axis=(one,))
    np.round(x, two), np.diff(x, two), np.diag(f, one), np.triu(x, one), np.rot90(x, one), np.trace(x, one)
    np.linalg.norm(f, one), np.linalg.vector_norm(f, ord=half), np.tensordot(x, x.T, one)
    np.arange(one, two, half, like=x), np.tri(two, like=x), np.count_nonzero(x, one), np.average(x, one)
    np.isclose(x, 1, atol=half), np.nan_to_num(x / 0, nan=half), np.cumulative_sum(x, axis=one)
"""


def values_of(result):
    return (result.dtype, result.tolist()) if isinstance(result, PMAT) else list(map(values_of, result))


def with_numbers(call, box):
    numbers = {"one": box(1), "two": box(2), "half": box(0.5)}
    return evaluate(call, PMAT, DATA, pmat=pmat, Generator=Generator, rng=Generator(0), **numbers)


@pytest.mark.parametrize("box", [PMAT, np.array])
@pytest.mark.parametrize("call", lines(WITH_NUMBERS))
def test_rank_0_stands_for_a_number(plain, call, box):
    assert values_of(with_numbers(call, box)) == values_of(with_numbers(call, lambda number: number))


def test_rank_0_on_a_gpu_stands_for_a_number(cuda):
    call = "pmat.arange(two), np.roll(x, one), np.pad(x, one, constant_values=half), rng.normal(2, half)"
    assert values_of(with_numbers(call, PMAT)) == values_of(with_numbers(call, lambda number: number))


def test_rank_0_stands_for_a_number_in_cudamat(plain):
    assert cudamat.CUDAMatrix(np.ones((1, 1))).mult_by_scalar(PMAT(0.5)).asarray().tolist() == [[0.5]]


@pytest.mark.parametrize(
    "call",
    lines("""
        pmat.arange(s)
        pmat.zeros((s, 1))
        x.dot(x.T, alpha=s)
        x.sum(s)
        x.repeat(s)
        Generator(0).normal(s)
        np.roll(x, s)
        np.round(x, s)
        round(s)
        round(s, 1)
    """),
)
def test_a_fused_function_cannot_read_the_number(plain, call):
    fused = pmat.fuse(lambda s: evaluate(call, PMAT, DATA, pmat=pmat, Generator=Generator, s=s + 0))
    with pytest.raises(TypeError, match=r"^[\w.]+: a matrix has no values yet"):
        fused(PMAT(1))


def test_a_fused_function_can_pad_with_a_result_and_print_it(plain):
    @pmat.fuse
    def padded(x):
        assert f"{x.max()}" == str(x.max()) == "PMAT(<traced>, shape=(), dtype=int64)"
        return np.pad(x, 1, constant_values=x.max())

    assert padded(PMAT([1, 2])).tolist() == [2, 1, 2, 2]


@pytest.mark.parametrize("scalar", [np.float64(2.5), np.float32(0.26), np.int8(-15)], ids=repr)
def test_rank_0_rounds_and_prints_as_a_numpy_scalar(plain, scalar):
    def forms(s):
        return [str(s), f"{s}", f"{s:6.2f}", *map(repr, (round(s), round(s, 1), round(s, -1)))]

    assert forms(PMAT(scalar)) == forms(scalar)


def test_other_ranks_print_their_repr_and_do_not_round(path):
    x = PMAT([1.5])
    assert (str(x), f"{x}", str(x[0])) == (repr(x), repr(x), "1.5")
    with pytest.raises(TypeError, match=r"^round: needs a matrix of shape \(\)"):
        round(x)


# Python's numbers


@pytest.mark.parametrize("name", ["less", "less_equal", "greater", "greater_equal", "equal", "not_equal"])
def test_an_integer_out_of_range_compares_on_either_side(plain, name):
    for number in (-1, 256, 2**70, -(10**400)):
        for options in ("", ", dtype=bool", ", where=m, out=m"):
            call = f"np.{name}(n, u{options}), np.{name}(u, n{options})"
            # Every integer on one side of the range gives the same answer.
            small = {**DATA, "u": DATA["u"].astype(int)}
            expected = evaluate(call, np.copy, small, n=-1 if number < 0 else 256)
            assert_matrices_like(evaluate(call, PMAT, DATA, n=number), expected)


def test_a_negative_integer_is_less_than_unsigned_ones(path):
    assert np.less(-1, PMAT(DATA["u"])).tolist() == [True] * 3


@pytest.mark.parametrize(
    "call",
    lines("""
        np.concatenate([f, 2.0], axis=None), np.concatenate([2, u, True], None)
        np.concatenate([m, 2], None), np.concatenate([f, np.float64(2)], None)
        np.concatenate([u, 0.1], None), np.concatenate([f, [2.0]], None)
        np.concatenate([f, 0.1], None, dtype=float), np.concatenate([f, 0.1], None, x[0])
        np.append(f, 2.0), np.hstack([f, 2.0]), np.block([f, 2.0]), np.stack([f[0], 2.0]), np.kron(f, 2.0)
    """),
)
def test_a_python_number_is_joined_as_in_numpy(plain, call):
    assert_matrices_like(evaluate(call, PMAT, DATA), evaluate(call, np.copy, DATA))


def test_a_number_that_does_not_fit_is_not_joined(plain):
    with pytest.raises(OverflowError, match=r"^concatenate: .* does not fit in uint8"):
        np.concatenate([PMAT(DATA["u"]), -1], None)


# High ranks


@pytest.mark.parametrize("rank", [33, 64])
def test_the_highest_ranks(path, rank):
    values, ones = DATA["x"], (1,) * (rank - 2)
    high = {"x": values.reshape(3, *ones, 4), "e": np.empty((0,) * rank)}
    call = "np.tile(x, 2), np.tile(e, [2] * e.ndim), np.repeat(x, 2), np.repeat(x, 2, 1)"
    assert_matrices_like(evaluate(call, PMAT, high), evaluate(call, np.copy, high))
    x, e = PMAT(high["x"]), PMAT(high["e"])
    assert_matrices_like(np.kron(x, x), np.kron(values, values).reshape(9, *ones, 16))
    assert np.kron(e, x).shape == e.shape
    long = np.arange(2000).reshape(*ones, 1, 2000)
    assert repr(PMAT(long)).startswith("PMAT(" + np.array2string(long, separator=", ", prefix="PMAT("))


# Generators


@pytest.mark.parametrize(
    ("call", "order"),
    [
        ("normal(0, 1, size=5)", "shape, mean, std"),
        ("normal(loc=1, scale=2)", "shape, mean, std"),
        ("normal(0, 1, (2, 3))", "shape, mean, std"),
        ("normal(2, 1, (2, 3))", "shape, mean, std"),
        ("poisson(5)", r"shape, \*, lam"),
        ("exponential(2)", r"shape, \*, scale"),
        ("gumbel(3, scale=2)", r"shape, \*, loc, scale"),
        ("gamma(shape=2, scale=3)", r"shape, \*, alpha, scale"),
        ("choice(5, 3)", r"shape, \*, a, p, replace, axis"),
        ("multivariate_normal([0], [[1]])", r"shape, \*, mean, cov"),
        ("uniform(-1, 1, 5)", "shape, low, high"),
        ("uniform(0.0, 1.0, 5)", "shape, low, high"),
        ("uniform(size=5)", "shape, low, high"),
        ("integers(10)", "shape, low, high"),
        ("integers(0, 10, 5)", "shape, low, high"),
        ("integers(0, 10, 5, 'int8')", "shape, low, high"),
        ("bernoulli(0.3, size=5)", "shape, p"),
    ],
)
def test_a_call_that_is_typed_for_numpy_is_shown_the_order(call, order):
    name, rng = call.partition("(")[0], Generator(0)
    with pytest.raises(
        (TypeError, ValueError), match=rf"^{name}: .* order of arguments is {name}\({order}\)$"
    ):
        eval(f"rng.{call}")
    assert rng.state == Generator(0).state


def test_spawned_streams_are_uncorrelated(plain):
    parent = Generator(7)
    family = [*parent.spawn(3), *parent.spawn(3), parent, Generator([7, 1])]
    family += family[0].spawn(2)
    draws = np.array([each.uniform(10_000).to_numpy() for each in family])
    assert np.unique(draws).size == draws.size
    assert np.abs(np.corrcoef(draws) - np.eye(len(family))).max() < 0.04  # Four standard errors.


def test_an_interrupted_spawn_spends_nothing(monkeypatch):
    def interrupt(self, *arguments):
        raise KeyboardInterrupt

    parent = Generator(7)
    monkeypatch.setattr(Generator, "_start", interrupt)
    with pytest.raises(KeyboardInterrupt):
        parent.spawn(3)
    assert parent.state["position"] == 0


def test_a_state_spawns_the_same_children():
    parent, restored = Generator(7, "numpy"), Generator()
    parent.spawn(2)
    restored.state = parent.state
    children = parent.spawn(2)
    assert [each.state for each in children] == [each.state for each in restored.spawn(1) + restored.spawn(1)]
    assert "typ='numpy'" in repr(pickle.loads(pickle.dumps(children[0])))
    # Users' runs depend on this key.
    assert children[0].state["key"] == "af8d8f6a3c69fbe27b7f92e373c72161"


def test_a_bad_spawn_changes_nothing():
    rng = Generator(0)
    for count, error in (-1, ValueError), (1.0, TypeError), (2**64, ValueError):
        with pytest.raises(error, match=r"^spawn: "):
            rng.spawn(count)
    assert (rng.spawn(0), rng.state) == ([], Generator(0).state)


# Masks


@pytest.mark.parametrize(
    "call",
    ["x.slice_rows(m)", "x.add_rows_slice(m, x)", "np.take(x, m, 0)"],
)
def test_a_mask_is_not_sent_to_astype(plain, call):
    with pytest.raises((IndexError, TypeError), match="not bool; for a mask, pass ") as caught:
        evaluate(call, PMAT, DATA)
    advice = str(caught.value).rpartition("pass ")[2]
    assert (
        PMAT(DATA["x"])[eval(advice, {"np": np, "mask": PMAT(DATA["m"])})].tolist() == DATA["x"][::2].tolist()
    )


# Rounding


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_rounding_at_the_ends_of_the_float_range(path, dtype):
    limits = np.finfo(dtype)
    values = np.array(
        [limits.max, -limits.max / 1e4, 1.2345, -0.0, limits.tiny, limits.smallest_subnormal], dtype
    )
    x = PMAT(np.append(values, np.array([np.inf, np.nan], dtype)))
    with no_downloads():
        unchanged, zeros, large = np.round(x, 400), np.round(x, -(10**400)), np.round(x, 6)[:2]
    assert unchanged.to_numpy().tobytes()[: -x.dtype.itemsize] == x[:-1].to_numpy().tobytes()
    assert repr(zeros.tolist()) == repr([0.0, -0.0, 0.0, -0.0, 0.0, 0.0, math.inf, math.nan])
    assert large.tolist() == values[:2].tolist()
    places = math.ceil(-math.log10(limits.tiny)) + 2  # 10**places does not fit in the dtype.
    nearest = float(round(Fraction(float(limits.tiny)), places))
    assert np.round(x, places)[4].item() == pytest.approx(nearest, rel=2 * float(limits.eps), abs=0)


def assert_rounds_exactly(dtype):
    limits = np.iinfo(dtype)
    values = [n for n in (-25, -15, -5, 0, 14, 15, 25, 51) if n >= limits.min]
    values += [limits.min, limits.min + 14, limits.max // 2, limits.max - 14, limits.max]
    for places in (400, *range(0, -22, -1), -400):
        expected = [min(max(round(n, places), limits.min), limits.max) for n in values]
        result = np.round(PMAT(values, dtype=dtype), places)
        assert (result.dtype, result.tolist()) == (dtype, expected), places


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint64"])
def test_integers_round_exactly_and_saturate(plain, dtype):
    assert_rounds_exactly(dtype)


@pytest.mark.parametrize("dtype", ["uint32", "int64"])
def test_integers_round_exactly_on_every_path(path, dtype):
    assert_rounds_exactly(dtype)


@pytest.mark.parametrize("other", [deque([1, 5]), array.array("q", [1, 5]), memoryview(np.array([1, 5]))])
def test_the_standard_librarys_sequences_are_operands(plain, other):
    x = PMAT([1, 2])
    assert ((x == other).tolist(), (x[1] * other).tolist()) == ([True, False], [2, 10])
    x -= other
    assert x.tolist() == [0, -3]


def test_they_keep_their_own_operators_on_the_left(plain):
    history = deque([1], maxlen=2)
    history += PMAT([2, 3])
    assert (history.maxlen, (history - PMAT(1)).tolist()) == (2, [1, 2])
    assert array.array("d", [0]) * PMAT(2) == array.array("d", [0, 0])


def test_a_masked_cell_in_a_deque_is_refused():
    with pytest.raises(ValueError, match=r"^PMAT: the masked array has 1 masked cells"):
        PMAT(deque([np.ma.array([1, 2], mask=[0, 1])]))


def test_numpys_broadcast_views_are_read_without_a_warning(plain):
    row, column = np.broadcast_arrays([1, 2], [[10], [20]])
    assert (PMAT(row) + column).tolist() == [[11, 12], [21, 22]]
