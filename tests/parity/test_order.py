"""Every path keeps to the order that the manual defines, whatever the layout, the threads and the teams."""

import functools
import math
import operator

import numpy as np
import pytest

import pmat
from pmat import PMAT
from pmat.backends import _selection
from pmat.backends._cuda import teams
from pmat.backends._numpy import lines
from tests import paths
from tests.integration.test_docs import samples
from tests.parity import harness
from tests.parity.harness import assert_same_bits
from tests.processes import ROOT

DEFINITION = {}
exec(next(each for each in samples(ROOT / "docs/reproducibility.md") if "def total" in each), DEFINITION)
total, running = DEFINITION["total"], DEFINITION["running"]

# From the elements in C order and the extents of the reduced axes to the result, in Python's floats.
REFERENCES = {
    "sum": total,
    "mean": lambda x, shape: total(x, shape) / len(x),
    "norm": lambda x, shape: math.sqrt(total([each * each for each in x], shape)),
    "prod": lambda x, shape: total(x, shape, operator.mul),
    "cumsum": lambda x, _: running(x),
    "cumprod": lambda x, _: running(x, operator.mul),
}
LENGTHS = [1, 2, 3, 7, 8, 9, 20, 37, 100, 255, 256, 257, 700, 1280, 4099]


def values_for(name, shape, dtype="float64"):
    """Their sizes differ so much that any other order shows in the bits, even of a float32 sum."""
    rng = harness.generator(name, shape)
    x = rng.normal(size=shape) + (1j * rng.normal(size=shape) if "complex" in dtype else 0)
    if "prod" in name:
        return (1 + x / 300).astype(dtype)
    if dtype == "float32" and name in ("sum", "mean", "cumsum"):
        x.flat[: x.size // 6 * 6 : 3] = np.resize([2.0**40, -(2.0**40)], x.size // 6 * 2)
    return x.astype(dtype)


def defined(name, x, axes):
    moved = np.moveaxis(x, axes, range(-len(axes), 0))
    shape = moved.shape[-len(axes) :]
    results = np.array(
        [REFERENCES[name](line, shape) for line in moved.reshape(-1, math.prod(shape)).tolist()]
    )
    if name.startswith("cum"):
        return np.moveaxis(results.reshape(moved.shape), -1, *axes).astype(x.dtype)
    return results.reshape(moved.shape[: -len(axes)]).astype(x.dtype)


def stored(x):
    """In both orders, and backwards, which no pack or vector can load."""
    return PMAT(x), PMAT(np.asfortranarray(x)), np.flip(PMAT(np.flip(x).copy()))


def same_everywhere(call, x, expected=None, has_exp=False):
    """Plain NumPy's `exp` is not pmat's, so there only the layouts are compared."""
    for path in (paths.COMPILED, paths.UNPOOLED, paths.PLAIN):
        with paths.entered(path):
            expected = None if has_exp and path == paths.PLAIN else expected
            for number, matrix in enumerate(stored(x)):
                actual = call(matrix).to_numpy()
                expected = actual if expected is None else expected
                try:
                    assert_same_bits(actual, expected)
                except AssertionError as failure:
                    failure.add_note(f"shape {x.shape} on {path}, layout {number}")
                    raise


@pytest.fixture
def replanned():
    paths.forget_plans()
    yield paths.forget_plans
    paths.forget_plans()


@pytest.mark.parametrize(
    ("name", "dtype"),
    [*((name, "float64") for name in REFERENCES), ("sum", "float32"), ("cumsum", "float32")],
)
def test_lines_of_every_length_follow_the_definition(name, dtype):
    for shape in [*((12, length) for length in LENGTHS), (2, 70_000)]:
        x = values_for(name, shape, dtype)
        same_everywhere(functools.partial(getattr(pmat, name), axis=1), x, defined(name, x, (1,)))


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((37, 511), (0, 1)), ((37, 512), (0, 1)), ((3, 40_000), (0, 1)), ((9000, 3), (0, 1)),
        ((5, 30, 20), (0, 1, 2)), ((5, 9, 600), (0, 2)), ((70, 9, 40), (0, 2)), ((3, 700, 16), (0, 1)),
    ],
)  # fmt: skip
def test_several_axes_follow_the_definition(shape, axes):
    x = values_for("sum", shape)
    same_everywhere(lambda x: x.sum(axes), x, defined("sum", x, axes))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_short_rows_in_fortran_order_follow_it(dtype):
    """The CPU transposes them by squares, and its pieces and tasks end inside a row."""
    for shape in ((8, 2), (9, 7), (19, 8), (131, 33), (70_001, 2), (7001, 21), (301, 499)):
        x = values_for("sum", shape, dtype)
        same_everywhere(lambda x: x.sum(), x, defined("sum", x, (0, 1)))
        same_everywhere(lambda x: x.var(), x)
    x = values_for("sum", (3, 45, 100), dtype)
    same_everywhere(
        lambda x: x.transpose(0, 2, 1).sum((1, 2)), x, defined("sum", x.transpose(0, 2, 1), (1, 2))
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_short_rows_that_lie_end_to_end_follow_it(dtype):
    """The CPU takes as many of them for one as divide a block's rows."""
    for shape in ((32, 2), (1001, 3), (600, 10), (280, 256), (9000, 9), (520, 70), (258, 1024)):
        x = values_for("sum", shape, dtype)
        with paths.entered(paths.COMPILED):
            assert_same_bits(PMAT(x).sum(0), defined("sum", x, (0,)))
            x[-1, 0] = np.finfo(dtype).max / 2
            for name in ("sum", "max", "var", "softmax", "log_softmax", "logsumexp"):
                by_rows, by_columns = (getattr(PMAT(x.copy(order)), name)(0) for order in "CF")
                assert_same_bits(by_rows, by_columns.to_numpy())


@pytest.mark.parametrize(
    ("shape", "axes"), [((37, 600), (0, 1)), ((3000, 3), (0, 1)), ((5, 40, 512), (0, 2))]
)
@paths.rehearsed
def test_a_fused_sum_of_several_axes_follows_it_too(shape, axes):
    x = values_for("sum", shape)
    weighted = pmat.fuse(lambda x, w: (x * w).sum(axes) * 2)
    same_everywhere(lambda m: weighted(m, PMAT(x[0])), x, defined("sum", x * x[0], axes) * 2)


@pytest.mark.parametrize("name", ["sum", "prod", "cumsum", "cumprod"])
@paths.rehearsed
def test_complex_numbers_follow_it(name):
    for length in (5, 700):
        x = values_for(name, (9, length), "complex128")
        same_everywhere(functools.partial(getattr(pmat, name), axis=1), x, defined(name, x, (1,)))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("var", "float32"), ("var", "float64"), ("nanstd", "float64"), ("logsumexp", "float32"),
        ("softmax", "float64"), ("log_softmax", "float32"),
    ],
)  # fmt: skip
@paths.rehearsed
def test_reductions_of_two_passes_have_one_result(name, dtype):
    op = getattr(PMAT, name, None) or getattr(pmat, name)
    for shape in ((12, 20), (12, 256), (12, 1300), (2, 70_000)):
        x = values_for(name, shape, dtype) * 3 + 100
        x[x > 103] = np.nan if "nan" in name else 103
        same_everywhere(lambda x: op(x, 1), x, has_exp=name not in ("var", "nanstd"))


@pytest.mark.parametrize("name", ["sum", "norm", "var", "cumsum"])
def test_blocks_at_the_ends_of_the_range_have_one_result(name):
    sizes = harness.generator().choice([0, 1e-310, 1e-200, 1, 1e150, 1e250, 1e306], (12, 8))
    sizes[:4] = np.minimum(sizes[:4], 1e-200)
    x = values_for(name, (12, 1600)) * sizes.repeat(200, 1)
    x[-2:, 900] = np.inf, np.nan
    same_everywhere(lambda x: getattr(x, name)(1), x)


@pytest.mark.parametrize("name", ["cumsum", "softmax"])
def test_a_scan_in_place_has_the_same_result(name):
    """No term may be read again once its place has been written."""
    x = values_for(name, (600, 20))
    x[301, 7], x[302, 7] = 1e300, -1e300
    with paths.entered(paths.COMPILED):
        expected = getattr(PMAT(np.asfortranarray(x)), name)(0).to_numpy()
        matrix = PMAT(x.copy())
        assert_same_bits(getattr(matrix, name)(0).to_numpy(), expected)
        assert_same_bits(getattr(matrix, name)(0, target=matrix).to_numpy(), expected)


def test_padding_changes_neither_a_zero_nor_an_infinite_product():
    for length in (1, 16, 256, 300):
        zeros, ones = np.full((12, length), -0.0), np.ones((9, length), "complex128")
        same_everywhere(lambda x: x.sum(1), zeros, np.zeros(12))
        same_everywhere(lambda x: x.cumsum(1), zeros, -zeros)
        ones[:, -1] = complex(np.inf, 2)
        same_everywhere(lambda x: pmat.prod(x, 1), ones, ones[:, -1])


@pytest.mark.parametrize("name", ["sum", "var", "cumsum", "softmax"])
def test_threads_and_teams_of_any_size_agree(name, replanned, monkeypatch):
    x = values_for(name, (8, 20_000))
    with paths.entered(paths.COMPILED):
        expected = getattr(PMAT(x), name)(1).to_numpy()
        toolchain = _selection._started["numpy"]._toolchain
    # A full grid of one block gives teams their fewest members, and cuts no line that need not be cut.
    for threads, grid in ((1, 1), (5, 2**20)):
        replanned()
        monkeypatch.setattr(toolchain, "threads", threads)
        for constant in ("FULL_GRID", "FEWEST_UNCUT_REDUCE", "FEWEST_UNCUT_SCAN"):
            monkeypatch.setattr(teams, constant, grid)
        same_everywhere(lambda x: getattr(x, name)(1), x, expected, has_exp=name == "softmax")


@pytest.mark.parametrize(
    ("name", "dtype"), [("sum", "float32"), ("sum", "float64"), ("norm", "float64"), ("prod", "float64")]
)
@pytest.mark.parametrize("cache_bytes", [0, 2**30])
def test_rows_follow_it_in_the_cache_and_beyond(name, dtype, cache_bytes, replanned, monkeypatch):
    """The CPU takes many rows one after the other, or else four distant ones abreast."""
    monkeypatch.setattr(lines, "_IN_CACHE", cache_bytes)
    for shape in ((13, 150), (70, 300), (19, 1024), (9, 2600), (8, 17_000), (1, 40_001)):
        x = values_for(name, shape, dtype)
        with paths.entered(paths.COMPILED):
            assert_same_bits(getattr(pmat, name)(PMAT(x), axis=1).to_numpy(), defined(name, x, (1,)))


@pytest.mark.parametrize("cache_bytes", [0, 2**30])
def test_a_long_piece_may_have_blocks_at_the_ends_of_the_range(cache_bytes, replanned, monkeypatch):
    monkeypatch.setattr(lines, "_IN_CACHE", cache_bytes)
    for shape in ((1, 35_000), (8, 17_000)):
        x = values_for("sum", shape)
        x[:, 3000:3300], x[:, 9000:9300] = 1e306, -1e306
        with paths.entered(paths.PLAIN):
            expected = PMAT(x).sum(1).to_numpy()
        with paths.entered(paths.COMPILED):
            assert_same_bits(PMAT(x).sum(1).to_numpy(), expected)


@pytest.mark.parametrize("name", ["sum", "norm"])
@pytest.mark.parametrize("cache_bytes", [0, 2**30])
def test_a_task_merges_only_rows_that_are_neighbours(name, cache_bytes, replanned, monkeypatch):
    monkeypatch.setattr(lines, "_IN_CACHE", cache_bytes)
    for shape in ((9, 512), (150, 700), (21, 2048), (3, 7, 600)):
        x = values_for(name, shape)
        extreme = x.copy()
        extreme[-2, ..., 300] *= 1e250
        for values in (x, extreme, x[::-1], x[::2]):
            with paths.entered(paths.PLAIN):
                expected = getattr(PMAT(values), name)().to_numpy()
            with paths.entered(paths.COMPILED):
                assert_same_bits(getattr(PMAT(values, copy=False), name)().to_numpy(), expected)


def test_columns_of_every_short_length_follow_it():
    """The CPU adds up to eight rows at once, and widens float32 in its own way."""
    for name, dtype in (("sum", "float32"), ("norm", "float32"), ("mean", "float64"), ("prod", "float64")):
        for length in range(1, 19):
            x = values_for(name, (length, 39), dtype)
            with paths.entered(paths.COMPILED):
                assert_same_bits(getattr(pmat, name)(PMAT(x), axis=0).to_numpy(), defined(name, x, (0,)))


@pytest.mark.parametrize("name", ["sum", "prod"])
def test_the_columns_of_a_strip_follow_it(name):
    """The CPU takes fewer rows at once, since it must fetch them itself."""
    for rows, columns in ((150, 255), (190, 203), (300, 160)):
        x = values_for(name, (rows, 300))
        with paths.entered(paths.COMPILED):
            actual = getattr(pmat, name)(PMAT(x)[:, :columns], axis=0)
            assert_same_bits(actual.to_numpy(), defined(name, x[:, :columns], (0,)))


def test_a_segment_is_summed_as_a_line():
    for width, lengths in ((12, [1, 3, 2, 300, 1, 7]), (12, [5] * 200 + [1500]), (2, [9, 70_000])):
        x, ends = values_for("sum", (width, sum(lengths))), np.cumsum(lengths)
        parts = [
            defined("sum", x[:, end - length : end], (1,)) for end, length in zip(ends, lengths, strict=True)
        ]
        same_everywhere(lambda x, at=ends - lengths: np.add.reduceat(x, at, 1), x, np.stack(parts, 1))


def test_bincount_adds_its_weights_one_by_one():
    weights = values_for("sum", (6000,))
    bins = harness.generator().integers(3, size=6000)
    expected = [functools.reduce(operator.add, weights[bins == each].tolist()) for each in range(3)]
    same_everywhere(lambda weights: pmat.bincount(PMAT(bins), weights), weights, np.array(expected))


def test_a_running_sum_never_falls_and_a_zero_leaves_it_alone(path):
    rng = harness.generator()
    x = rng.random(140_000) * rng.choice([0, 1e-16, 1e-12, 1], 140_000)
    steps = np.diff(PMAT(x).cumsum(0).to_numpy())
    assert (steps >= 0).all()
    assert not steps[x[1:] == 0].any()
