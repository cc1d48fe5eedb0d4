"""Medians and quantiles, against NumPy."""

import numpy as np
import pytest

import pmat
from pmat import PMAT
from pmat._ops.sorting.quantiles import _METHODS
from tests import paths
from tests.parity.harness import assert_same_bits, generator
from tests.parity.like_numpy import agrees

pytestmark = pytest.mark.filterwarnings("ignore:All-NaN slice")

LEVELS = np.arange(25) / 24


def gappy(shape):
    """Its first row has no NaN, and its second has nothing else."""
    x = generator(shape).normal(size=shape)
    x[1:][x[1:] > 0.8] = x[1] = np.nan
    return x


def check_on_the_host(function, x):
    with paths.entered(paths.PLAIN):
        ours, theirs = function(PMAT(x)).to_numpy(), np.asarray(function(x))
    np.testing.assert_allclose(ours, theirs, 1e-6 if theirs.dtype == "float32" else 1e-13, strict=True)


@pytest.mark.parametrize("method", _METHODS)
def test_each_method_at_and_between_its_steps(method):
    for length in (1, 2, 3, 12):
        x = gappy((5, length))
        for function in (np.quantile, np.nanquantile):
            for q in (LEVELS, 0.0, 0.25, 0.4, 1.0):
                check_on_the_host(lambda x: function(x, q, 1, method=method), x)  # noqa: B023


@pytest.mark.parametrize("length", [20, 21])
@paths.rehearsed
def test_on_every_path(length):
    x = gappy((5, length))
    agrees(lambda x: np.median(x, 1), x, into=lambda x, target: pmat.median(x, 1, target=target))
    agrees(lambda x: np.nanmedian(x, 1), x)
    agrees(lambda x: np.percentile(x, 35, 1), x)
    agrees(lambda x: np.quantile(x, [0.1, 0.8], 1), x)
    agrees(lambda x, q: np.nanpercentile(x, q, 1), x, np.array([10, 80.0]))


@pytest.mark.parametrize("axis", [None, 0, -1, (2, 0), ()])
@pytest.mark.parametrize("keepdims", [False, True])
def test_axes(axis, keepdims):
    x = generator(0).normal(size=(3, 4, 5))[::-1].transpose(1, 2, 0)
    for function in (np.median, np.nanmedian):
        check_on_the_host(lambda x: function(x, axis, keepdims=keepdims), x)  # noqa: B023
    for q in (0.3, [0.3], [[0.1, 0.2, 1]]):
        check_on_the_host(lambda x: np.quantile(x, q, axis, keepdims=keepdims), x)  # noqa: B023


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float32"])
def test_dtypes(dtype):
    x = generator(0).integers(0, 250, 10).astype(dtype)
    for function in (np.quantile, np.nanquantile, np.percentile):
        for q in (0.3, 1, [0.3, 0.5], [0, 1], np.float32(100 / 128), np.float64(0.3)):
            for method in ("linear", "nearest"):
                check_on_the_host(lambda x: function(x, q, method=method), x)  # noqa: B023
    for data in (x, x > 99, x + 1j * x[::-1]):
        check_on_the_host(np.median, data)


def test_weights():
    x, weights = gappy((5, 20)), generator(0).integers(0, 4, (5, 20)).astype(float)
    options = {"axis": 1, "method": "inverted_cdf"}
    agrees(lambda x, w: np.quantile(x, LEVELS, weights=w, **options), x, weights)
    check_on_the_host(lambda x: np.nanquantile(x, LEVELS, weights=weights, **options), x)
    check_on_the_host(lambda x: np.percentile(x, 30, weights=weights[0].tolist(), **options), x)
    # Running sums of tenths round to either side of the levels, but alike on every backend.
    pmat.testing.assert_parity(lambda x, w: np.quantile(x, LEVELS, weights=w, **options), x, weights / 10)


def test_no_step_overflows_and_infinities_stay(path):
    big = np.finfo(float).max
    x = PMAT([[big, big], [-big, big], [1, np.inf], [np.inf, np.inf], [-np.inf, 1], [-np.inf, np.inf]])
    halfway = [big, 0, np.inf, np.inf, -np.inf, np.nan]
    assert_same_bits(np.median(x, 1).to_numpy(), halfway)
    assert_same_bits(np.quantile(x, [0, 0.5, 1], 1).to_numpy(), [x[:, 0].tolist(), halfway, x[:, 1].tolist()])


def test_empty_lines_give_nan_and_no_lines_give_nothing(path):
    assert_same_bits(np.median(pmat.ones((2, 0), "int8"), 1).to_numpy(), [np.nan] * 2)
    assert_same_bits(np.nanquantile(pmat.ones(0, "float64"), [0.1, 0.2]).to_numpy(), [np.nan] * 2)
    assert np.median(pmat.ones((2, 0)), 0).shape == (0,)
    assert np.quantile(pmat.ones((2, 3)), [], 0).shape == (0, 3)


def test_one_line_with_gaps_and_a_lone_number(path):
    assert np.nanmedian(PMAT([np.nan, 4, 1, np.nan, 2, 9])).item() == 3
    assert np.isnan(np.nanpercentile(PMAT([np.nan, np.nan]), 30).item())
    assert np.median(PMAT(7.0)).item() == np.quantile(PMAT(7.0), 0.2).item() == 7


def test_a_result_is_on_the_backend_of_its_operands(cuda):
    x = PMAT(gappy((5, 20)))
    with pmat.use_backend("numpy"):
        results = [pmat.nanquantile(x, [0.1, 0.8], 1), pmat.quantile([1.0, 2], x[0, 0] * 0), pmat.isin(x, [])]
        results += [pmat.lexsort((x, x)), pmat.interp(1.5, [1.0, 2], x[0, :2]), *pmat.unique_all(x)]
    assert {each.typ for each in results} == {"cuda"}


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("np.median(x, 2)", IndexError, "median: axis 2 is out of range"),
        ("np.median(x, 0, out=x)", ValueError, "median: the result has shape"),
        (
            "np.quantile(x, [0.5, 1.5], 1, out=x[:, :2])",
            ValueError,
            "quantile: q must lie from 0 to 1, got 1.5",
        ),
        ("np.nanpercentile(x, np.nan)", ValueError, "nanpercentile: q must lie from 0 to 100"),
        ("np.quantile(x, x[0])", ValueError, "quantile: q must lie from 0 to 1"),
        ("pmat.fuse(lambda x: np.quantile(x, x[0] + 1))(x)", ValueError, "quantile: q must lie from 0 to 1"),
        ("np.quantile(x, 0.5, method='best')", ValueError, "quantile: method must be 'inverted_cdf', "),
        ("np.quantile(x, 0.5j)", TypeError, "quantile: .*complex"),
        ("np.quantile(x, 0.5, weights=x)", ValueError, "quantile: only the method 'inverted_cdf'"),
        ("np.quantile(x, 0.5, method='inverted_cdf', weights=[1])", ValueError, "quantile: weights of shape"),
        ("np.quantile(x, 0.5, method='inverted_cdf', weights=-x)", ValueError, "quantile: the weights must"),
    ],
)
def test_errors_name_the_op_and_write_nothing(path, call, error, message):
    x = PMAT([[3.0, 1, 2], [0, 5, 4]])
    with pytest.raises(error, match=f"^{message}"):
        eval(call)
    assert x.tolist() == [[3, 1, 2], [0, 5, 4]]
