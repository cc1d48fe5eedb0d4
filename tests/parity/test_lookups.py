"""Gathers against NumPy's indexing, and scatter-adds against `np.add.at`, bit for bit."""

import numpy as np
import pytest

import pmat
from pmat import PMAT
from tests import paths
from tests.parity import harness
from tests.parity.harness import Expected, assert_same_bits

DTYPES = [*harness.COMMON_DTYPES, "uint8"]
TABLE = np.arange(12.0).reshape(4, 3)


def exactly(values):
    return Expected(values, values.dtype)


def indices_for(rng, extent, shape):
    return rng.integers(-extent, extent, shape) if extent else np.zeros((0, *shape[1:]), int)


@pytest.mark.parametrize("dtype", DTYPES)
@paths.rehearsed
def test_gathers_in_every_layout_and_destination(dtype):
    rng = harness.generator(dtype)
    for layout, (part, _, _) in harness.LAYOUTS.items():
        table = harness.mixed_values(rng, harness.SHAPE, dtype)[part]
        rows, columns = (indices_for(rng, extent, (9,)) for extent in table.shape)
        steps = indices_for(rng, len(table), (5, 2))
        for destination in ("new", "target", "overlapping target"):
            for name, idx, expected in (
                ("slice_rows", rows, table[rows]),
                ("slice_columns", columns, table[:, columns]),
            ):
                harness.compare_paths(
                    name, getattr(PMAT, name), [table, idx], exactly(expected), layout, destination
                )
        harness.compare_paths(
            "slice_rows_batch", PMAT.slice_rows_batch, [table, steps], exactly(table[steps.T]), layout
        )


def added(table, key, values, alpha):
    result = table.copy()
    with np.errstate(all="ignore"):
        np.add.at(result, key, values if alpha == 1 else alpha * values)
    return result


@pytest.mark.parametrize("dtype", DTYPES)
@paths.rehearsed
def test_scatters_in_every_layout(dtype):
    rng, alpha = harness.generator(dtype), {"b": 1, "f": -0.3}.get(np.dtype(dtype).kind, 3)
    for layout, (part, _, _) in harness.LAYOUTS.items():
        table = harness.ordinary_values(rng, harness.SHAPE, dtype)[part]
        rows, columns = (indices_for(rng, extent, (30,)) for extent in table.shape)
        for name, idx, key in (
            ("add_rows_slice", rows, rows),
            ("add_columns_slice", columns, np.s_[:, columns]),
        ):
            values = harness.ordinary_values(rng, table[key].shape, dtype)

            def call(x, idx, values, inplace, name=name):
                return getattr(x, name)(idx, values, alpha)

            expected = exactly(added(table, key, values, alpha))
            harness.compare_paths(name, call, [table, idx, values], expected, layout, "in place")


@pytest.mark.parametrize("path", [paths.PLAIN, paths.COMPILED, paths.UNPOOLED], indirect=True)
@pytest.mark.parametrize(("count", "width"), [(257, 300), (2049, 37), (17_000, 5), (17_000, 1)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.slow
def test_many_duplicates_add_up_in_index_order(path, count, width, order):
    rng = harness.generator(count, width)
    idx = np.where(rng.random(count) < 0.5, 7, rng.integers(-500, 500, count)).astype("int32")
    table = rng.standard_normal((500, width), "float32").copy(order)
    values = rng.standard_normal((count, width), "float32")
    assert_same_bits(PMAT(table).add_rows_slice(idx, values, 0.1), added(table, idx, values, 0.1))
    assert_same_bits(PMAT(table).T.add_columns_slice(idx, values.T).T, added(table, idx, values, 1))
    assert_same_bits(PMAT(table).slice_rows(idx), table[idx])
    assert_same_bits(PMAT(table.T).slice_columns(idx), table.T[:, idx])


def test_wider_values_are_rounded_into_the_table_at_each_step(path):
    table, values = np.float32([[1.0]]), np.full((50, 1), 2.0**-24 + 2.0**-40)
    assert_same_bits(PMAT(table).add_rows_slice([0] * 50, values), added(table, [0] * 50, values, 1))
    alpha = np.float64(1 / 3)
    assert_same_bits(PMAT(table).add_rows_slice([0, 0], table, alpha), added(table, [0, 0], table, alpha))


@pytest.mark.parametrize("dtype", ["int8", "uint16", "uint64"])
@pytest.mark.parametrize("shape", [(3,), (3, 1), (1, 3)])
def test_index_dtypes_and_shapes(path, dtype, shape):
    idx = np.array([3, 0, 3], dtype).reshape(shape)
    assert_same_bits(PMAT(TABLE).slice_rows(PMAT(idx)), TABLE[[3, 0, 3]])
    assert_same_bits(PMAT(TABLE).add_rows_slice(idx, 1), TABLE + [[1], [0], [0], [2]])  # noqa: RUF005


def test_batches_as_one_matrix_or_a_list(path):
    rng = harness.generator()
    idx, values = rng.integers(-4, 4, (300, 5)), rng.standard_normal((5, 300, 3))
    targets = [pmat.empty((300, 3)) for _ in range(5)]
    assert PMAT(TABLE).slice_rows_batch(idx, targets) is targets
    assert_same_bits(pmat.stack(targets), TABLE[idx.T])
    for form in (PMAT(values), [PMAT(step) for step in values]):
        x = PMAT(TABLE)
        assert x.add_rows_batch_slice(idx, form, alpha=2) is x
        assert_same_bits(x, added(TABLE, idx.T, values, 2))


def test_overlap_with_the_table_or_the_indices(path):
    x = PMAT(TABLE)
    x.slice_rows_batch([[3, 0], [2, 1]], [x[:2], x[2:]])
    assert_same_bits(x, TABLE[[3, 2, 0, 1]])
    x = PMAT(TABLE)
    x.add_rows_batch_slice([[2, 0], [3, 1]], [x[:2], x[2:]])
    assert_same_bits(x, TABLE + TABLE[[2, 3, 0, 1]])
    numbers = PMAT([[1], [2], [0]])
    assert numbers.add_rows_slice(numbers, numbers).to_numpy().tolist() == [[1], [3], [2]]


@pytest.mark.parametrize("stray", [4, -5, 2**63 - 1, -(2**63), 2**40, np.uint64(2**64 - 1)])
@pytest.mark.parametrize("count", [2, 40_000, 140_000])
def test_an_index_out_of_range_writes_nothing(path, stray, count):
    idx = np.zeros(count, type(stray))
    idx[-1] = stray
    x, out = PMAT(TABLE), pmat.zeros((count, 3))
    calls = {
        "slice_rows": lambda: x.slice_rows(idx, out),
        "getitem": lambda: x[idx],
        "add_rows_slice": lambda: x.add_rows_slice(idx, 1),
        "slice_rows_batch": lambda: x.slice_rows_batch(
            idx.reshape(2, -1).T, [out[: count // 2], out[count // 2 :]]
        ),
        "add_rows_batch_slice": lambda: x.add_rows_batch_slice(idx.reshape(2, -1).T, [1, 1]),
    }
    for name, call in calls.items():
        with pytest.raises(
            IndexError, match=rf"^{name}: index {stray} is out of range for axis 0 of shape \(4, 3\)"
        ):
            call()
    assert_same_bits(x, TABLE)
    assert not out.any()


def test_a_bad_last_step_writes_nothing(path):
    x, first = PMAT(TABLE), pmat.zeros((1, 3))
    with pytest.raises(ValueError, match=r"^slice_rows_batch: the result has shape \(1, 3\)"):
        x.slice_rows_batch([[1, 2]], [first, pmat.zeros((2, 3))])
    with pytest.raises(ValueError, match=r"^add_rows_batch_slice: the values have shape \(2,\)"):
        x.add_rows_batch_slice([[1, 2]], [first + 1, pmat.ones(2)])
    assert_same_bits(x, TABLE)
    assert not first.any()


def test_empty_tables_and_indices(path):
    assert PMAT(TABLE).slice_rows([]).shape == (0, 3)
    assert_same_bits(PMAT(TABLE).add_columns_slice([], pmat.zeros((4, 0))), TABLE)
    with pytest.raises(IndexError):
        pmat.zeros((0, 3)).add_rows_slice([0], 1)
    with pytest.raises(IndexError):
        pmat.zeros((2, 0)).slice_rows([2])


def test_an_integer_array_as_the_first_index(path):
    values = np.arange(60).reshape(4, 3, 5)
    x, grid = PMAT(values), np.array([[3, -4], [1, 1]])
    for key in ([2, 0], grid, (grid, 1), (grid, ..., slice(1, 4)), (range(1, 3), None), []):
        assert_same_bits(x[key], values[key])
    assert_same_bits(x[PMAT(grid)], values[grid])
    assert_same_bits(x[PMAT(2)], values[2])
    assert_same_bits(x[0, 0][grid], values[0, 0][grid])


@pytest.mark.parametrize("layout", harness.LAYOUTS)
def test_repeat(layout):
    values = harness.ordinary_values(harness.generator(), harness.SHAPE, "float32")[
        harness.LAYOUTS[layout][0]
    ]
    for axis in (None, 0, -1):
        each = np.arange(values.size if axis is None else values.shape[axis]) % 3
        for repeats in (0, 3, each):
            for destination in ("new", "target", "overlapping target"):

                def call(x, target=None, repeats=repeats, axis=axis):
                    return x.repeat(repeats, axis, target=target)

                harness.compare_paths(
                    "repeat", call, [values], exactly(values.repeat(repeats, axis)), layout, destination
                )


def test_flatten(path):
    values = np.arange(120).reshape(2, 3, 4, 5)
    x = PMAT(values)
    assert_same_bits(x.T.flatten(), values.T.ravel())
    assert_same_bits(x.flatten(1, -2), values.reshape(2, 12, 5))
    assert (x[0, 0, 0, 0].flatten().shape, x[:0].flatten(1).shape) == ((1,), (0, 60))
    x.flatten(1).fill(0)
    assert not x.any()
