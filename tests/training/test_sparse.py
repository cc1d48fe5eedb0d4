import tracemalloc

import numpy as np
import pytest

import pmat
from pmat import PMAT
from pmat.training import SparseGradient
from tests.training.checks import assert_same, assert_warm_steps_allocate_nothing

VALUES = np.arange(1.0, 10).reshape(3, 3)
ROWS, COLUMNS, STEPS = np.array([3, 0, -1]), np.array([[2, 2]], "uint8"), np.array([[0, 1], [1, 1], [2, 0]])


def record(gradient, wrap=PMAT):
    gradient.add_rows_slice(wrap(ROWS), wrap(VALUES))
    gradient.add_columns_slice(wrap(COLUMNS), wrap(np.arange(8.0).reshape(4, 2)), alpha=0.5)
    gradient.add_rows_batch_slice(wrap(STEPS), wrap(np.stack([VALUES, 2 * VALUES])), -1)
    return gradient.add_rows_batch_slice(wrap(STEPS), [wrap(VALUES.T), wrap(VALUES)])


def expected_gradient():
    dense = np.zeros((4, 3))
    np.add.at(dense, ROWS, VALUES)
    np.add.at(dense.T, COLUMNS[0], np.arange(8.0).reshape(4, 2).T / 2)
    np.add.at(dense, STEPS.T, [VALUES.T - VALUES, -VALUES])
    return dense


@pytest.mark.parametrize("wrap", [PMAT, np.asarray])
def test_it_records_what_a_dense_gradient_would_gain(path, wrap):
    gradient, matrix = record(SparseGradient((4, 3)), wrap), pmat.ones((4, 3))
    assert_same(record(pmat.zeros((4, 3)), wrap), expected_gradient())
    assert gradient.apply(matrix, -2) is matrix
    assert_same(matrix, 1 - 2 * expected_gradient())
    assert_same(gradient.to_dense(), expected_gradient())
    gradient.clear()
    assert_same(gradient.add_rows_slice([], np.empty((0, 3))).to_dense(), np.zeros((4, 3)))


@pytest.mark.parametrize("wrap", [PMAT, np.array])
def test_a_later_change_to_a_recorded_buffer_does_not_reach_it(path, wrap):
    buffers = []

    def kept(data):
        buffers.append(wrap(data))
        return buffers[-1]

    gradient = record(SparseGradient((4, 3)), kept)
    for buffer in buffers:
        buffer.fill(0)
    assert_same(gradient.to_dense(), expected_gradient())


def test_gradients_add_up_across_backends(path):
    host = record(SparseGradient((4, 3), typ="numpy"), np.asarray)
    total = SparseGradient((4, 3)).add(host)
    host.clear()
    assert_same(total.add(total).to_dense(), 2 * expected_gradient())


def test_the_cost_does_not_follow_the_size_of_the_table(tmp_path):
    table = np.memmap(tmp_path / "sparse", "float64", "w+", shape=(2**35, 3))
    (tmp_path / "sparse").unlink()

    def update(rows):
        gradient = SparseGradient(rows.shape).add_rows_slice([-1, 5, -1], VALUES)
        gradient.apply(PMAT(rows, copy=False))

    update(np.zeros((6, 3)))
    tracemalloc.start()
    try:
        update(table)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(table[[-1, 5, 6]], [VALUES[0] + VALUES[2], VALUES[1], np.zeros(3)])


def test_it_allocates_nothing_once_warm(path):
    gradient, matrix = SparseGradient((4, 3), "float32"), pmat.zeros((4, 3), "float32")
    rows, steps, values, columns = PMAT(ROWS), PMAT(STEPS), PMAT(VALUES), pmat.ones((4, 3))

    def step():
        gradient.clear()
        gradient.add_rows_slice(rows, values, 2).add_columns_slice(steps[:, :1], columns)
        gradient.add_rows_batch_slice(steps, [values, values]).apply(matrix, -0.1)

    assert_warm_steps_allocate_nothing(step)


@pytest.mark.parametrize(
    ("method", "arguments", "error", "text"),
    [
        ("add_rows_slice", ([0, 1, 4], VALUES), IndexError, "index 4 is out of range for 4 rows"),
        ("add_columns_slice", ([-4], np.ones((4, 1))), IndexError, "index -4 is out of range for 3 columns"),
        ("add_rows_slice", (np.full(3, 2**64 - 1, "uint64"), VALUES), IndexError, "out of range"),
        ("add_rows_slice", ([0.0, 1, 2], VALUES), TypeError, "must be integers"),
        ("add_rows_slice", (STEPS, VALUES), ValueError, r"not \(3, 2\)"),
        ("add_rows_slice", ([0, 1], VALUES), ValueError, r"values must have shape \(2, 3\), not \(3, 3\)"),
        ("add_rows_slice", (ROWS, VALUES, "2"), TypeError, "alpha must be a real number"),
        ("add_rows_batch_slice", (ROWS, [VALUES]), ValueError, r"shape \(batch, T\)"),
        ("add_rows_batch_slice", (STEPS, [VALUES]), ValueError, "2 steps, but the values 1"),
        ("add_rows_batch_slice", (STEPS, [VALUES, VALUES[1:]]), ValueError, "values must have shape"),
        ("apply", (VALUES,), ValueError, r"the gradient has shape \(4, 3\)"),
        ("apply", (np.zeros((4, 3), int),), TypeError, "int64"),
        ("add", (VALUES,), TypeError, "only another SparseGradient"),
    ],
)
def test_an_error_records_nothing(path, method, arguments, error, text):
    gradient = record(SparseGradient((4, 3)))
    with pytest.raises(error, match=rf"^SparseGradient: .*{text}"):
        getattr(gradient, method)(PMAT(arguments[0]), *arguments[1:])
    assert_same(gradient.to_dense(), expected_gradient())


def test_mixed_backends_are_an_error(cuda):
    gradient = SparseGradient((3, 3))
    with pytest.raises(ValueError, match=r"^SparseGradient: the matrices are on different backends"):
        gradient.add_rows_slice([0, 1, 2], PMAT(VALUES, "numpy"))
    with pytest.raises(ValueError, match=r"^SparseGradient: .* on cuda:0, but .* on numpy"):
        gradient.apply(PMAT(VALUES, "numpy"))


def test_a_replayed_function_clears_it_in_every_call():
    gradient = SparseGradient((1, 1))
    clear = pmat.fuse(lambda: gradient.clear(), replay=True)
    for _ in range(3):
        clear()
        assert gradient.add_rows_slice([0], [[1]]).to_dense().item() == 1
