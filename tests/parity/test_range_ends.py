"""Reductions against exact arithmetic, where the answer fits in a float but a step on the way may not."""

import mpmath
import numpy as np
import pytest

import pmat
from pmat import PMAT
from tests.parity import harness

NAN, INF = np.nan, np.inf
EXACT = mpmath.mp.clone()
EXACT.prec = 4400  # Holds any sum of squares of floats.


def mean(line):
    return EXACT.fsum(line) / len(line)


def variance(line):
    centre = mean(line)
    return mean([(x - centre) ** 2 for x in line])


def size_of_sum(line):
    return EXACT.fsum(map(abs, line))


# The op, its exact value, and the size that its error is relative to, if that is not the value's own.
CASES = {
    "sum": (np.sum, EXACT.fsum, size_of_sum),
    "mean": (np.mean, mean, lambda line: size_of_sum(line) / len(line)),
    "norm": (pmat.norm, lambda line: EXACT.sqrt(EXACT.fdot(line, line)), None),
    "var": (np.var, variance, None),
    "std": (np.std, lambda line: EXACT.sqrt(variance(line)), None),
    "cumsum": (lambda x, axis: x.cumsum(axis)[(slice(None),) * axis + (-1,)], EXACT.fsum, size_of_sum),
}


def lines_at_the_ends(dtype, length):
    """One in each row: large, tiny and mixed sizes, sums that return into range, and constants."""
    rng, info = harness.generator(dtype, length), np.finfo(dtype)
    top, bottom = float(info.max), float(info.smallest_subnormal)
    sizes = [top, top / 3, top**0.65, top**0.5, 1, bottom**0.5, bottom**0.65, bottom * 1000]
    rows = [rng.uniform(-1, 1, length) * size for size in sizes]
    rows += [np.full(length, size) for size in (top, top**0.65, 0.1, bottom**0.65, 0)]
    rows += [rng.uniform(-1, 1, length) * np.sort(rng.choice(sizes, length))[::step] for step in (1, -1)]
    rows += [np.where(np.arange(length) < length // 2, size, -size) for size in (top / 2, top**0.65)]
    rows.append(top**0.65 * (1 + info.eps * rng.integers(0, 4, length)))
    return np.array(rows, dtype)


def assert_close(actual, lines, value, size):
    info = np.finfo(actual.dtype)
    for number, (got, line) in enumerate(zip(actual.tolist(), lines.tolist(), strict=True)):
        terms = [EXACT.mpf(x) for x in line if x == x]
        exact = value(terms)
        adding = np.finfo("float64").eps * (4 + len(line) / 2) * (size(terms) if size else exact)
        error = float(info.eps) * abs(exact) + adding + float(info.smallest_subnormal)
        if np.isinf(got):
            assert np.sign(got) * exact + error > float(info.max), (number, got)
        else:
            assert abs(got - exact) <= error, (number, got, float(exact))


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("dtype", "length"), [("float64", 3), ("float64", 301), ("float32", 40)])
def test_each_reduction_agrees_with_exact_arithmetic(path, name, dtype, length):
    (op, *exact), lines = CASES[name], lines_at_the_ends(dtype, length)
    results = [
        op(PMAT(lines), 1),
        op(PMAT(lines.T.copy()), 0),
        pmat.fuse(lambda x: op(x * 1, 1))(PMAT(lines)),
    ]
    for result in results:
        assert_close(result.to_numpy(), lines, *exact)


@pytest.mark.parametrize("name", CASES)
def test_pieces_of_every_size_merge(path, name):
    op, *exact = CASES[name]
    for sizes in ([1e-300, 1e-200, 0], [1e-200, 1, 1e-200], [1e-300, 1, 1e200], [1e308, 1e308, -1.7e308]):
        # Each value is repeated, so the exact result follows from the three alone.
        short, repeats = np.array([sizes]), 2**13
        result = op(PMAT(short.repeat(repeats, 1)), 1).to_numpy()
        growth = {"sum": repeats, "cumsum": repeats, "norm": repeats**0.5}.get(name, 1)
        expected = float(exact[0]([EXACT.mpf(x) for x in sizes]) * growth)
        assert result[0] == pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize(("name", "op"), [("mean", np.nanmean), ("var", np.nanvar), ("std", np.nanstd)])
def test_the_forms_that_skip_nan_agree_too(path, name, op):
    lines = lines_at_the_ends("float64", 70)
    lines[harness.generator().random(lines.shape) < 0.3] = NAN
    assert_close(op(PMAT(lines), 1).to_numpy(), lines, *CASES[name][1:])


@pytest.mark.parametrize(
    ("call", "values", "right"),
    [
        (pmat.norm, [3 * 2.0**670, 4 * 2.0**670], 5 * 2.0**670),
        (pmat.norm, [3 * 2.0**-670, 4 * 2.0**-670], 5 * 2.0**-670),
        (pmat.norm, [INF, 1e200], INF),
        (pmat.sum, [1e308, 1e308, -1e308], 1e308),
        (pmat.sum, [1e308, 1e308, -INF], -INF),
        (pmat.mean, [1e308, 1e308], 1e308),
        (pmat.var, [1e308, 1e308], 0),
        (pmat.std, [2e200, -2e200], 2e200),
        (pmat.std, [1e200] * 50_001, 0),
        (pmat.fuse(lambda x: x.var() * 1), [1e15, 1e15 + 0.125], 1 / 256),
        (np.nanvar, [1e15, NAN, 1e15 + 0.125], 1 / 256),
        (np.nanstd, [0.1] * 6 + [NAN], 0),
        (np.nanstd, [NAN, NAN], NAN),
        (lambda x: x.cumsum(0), [1e-300, 1e308, 1e308, -1e308], [1e-300, 1e308, INF, 1e308]),
        (lambda x: np.average(x, weights=[2.0, 6.0]), [1e308, 1e308], 1e308),
        (lambda x: np.average(x, weights=[2.0**1023] * 2), [1.0, 2.0], 1.5),
        (lambda x: np.average(x, weights=[2.0**-700] * 2), [2.0**-700, 3 * 2.0**-700], 2.0**-699),
        (lambda x: np.average(x, weights=[0.0, 3.0]), [1e300, 2.0**-1000], 2.0**-1000),
        (lambda x: np.linalg.norm(x, 3), [1e200, 1], 1e200),
        (lambda x: np.linalg.norm(x, -3), [1e-200, 1], 1e-200),
    ],
)
def test_known_answers(path, call, values, right):
    harness.assert_same_bits(call(PMAT(values)), np.float64(right))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("padding", [0, 20_000])
def test_terms_far_below_the_peak_are_not_lost(path, dtype, padding):
    x, tail = PMAT([-INF] * padding + [-40, 0], dtype=dtype), 4.248354255291589e-18
    for run in (lambda f: f(x), lambda f: pmat.fuse(lambda: f(x + 0))()):
        results = [run(pmat.logsumexp).item(), -run(lambda x: x.log_softmax(0))[-1].item()]
        assert results == pytest.approx([tail, tail], rel=2 * float(np.finfo(dtype).eps), abs=0)


@pytest.mark.parametrize("op", [np.mean, np.sum, np.var, np.std, np.nanmean, np.nansum, np.nanvar, np.nanstd])
def test_a_wider_out_gets_all_its_digits(path, op):
    values = np.float32([1, 2**-30, 0])
    assert op(PMAT(values), out=pmat.empty(())).item() == pytest.approx(op(values.astype(float)), rel=1e-15)
