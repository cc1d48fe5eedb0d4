"""The layer's own rules, against NumPy."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pmat
from pmat.compat import urbansim
from pmat.compat.urbansim import PMAT
from tests.compat.checks import without_allocation
from tests.processes import output_of

A = np.asfortranarray([[-1.5, 2.0, 0.0], [4.0, -5.0, -6.25]])
ROW, COLUMN = np.array([2.0, -4.0, 0.5]), np.array([[3.0], [-2.0]])
COUNTS = np.asfortranarray([[1, 2, 3], [4, 5, 6]])


def matrix(values, typ):
    return PMAT(np.array(values), typ)


def assert_holds(result, expected, typ):
    assert (type(result), result.typ, type(result.get_mat())) == (PMAT, typ, np.ndarray)
    assert_allclose(result.get_mat(), np.asarray(expected), rtol=1e-15, strict=True)


@pytest.mark.parametrize("values", [A, A.T, COUNTS, A > 0, ROW, np.float64(0), A.astype(">f8")])
def test_a_matrix_holds_any_input_and_is_always_true(typ, values):
    m = PMAT(values, typ)
    assert_holds(m, values.astype(values.dtype.newbyteorder("=")), typ)
    assert (m.shape(), m.size(), m.mat.shape, bool(m)) == (values.shape, values.size, values.shape, True)
    assert str(m) == str(values)


def test_the_default_is_the_host_and_shares_memory(typ):
    m = PMAT(A.T)
    assert m.typ == "numpy"
    assert np.shares_memory(m.mat, A)
    assert np.shares_memory(m.get_mat(), A)


@pytest.mark.parametrize("order", "CF")
def test_reshape_changes_the_matrix_in_fortran_order(typ, order):
    m = PMAT(A.copy(order), typ)
    assert m.reshape(-1, 2) is m
    assert_holds(m, A.reshape(3, 2, order="F"), typ)


def test_products_and_transposes(typ):
    m = matrix(A, typ)
    assert_holds(m.multiply(m.transpose()), A @ A.T, typ)
    assert_holds(m.multiply(PMAT(ROW)), A @ ROW, typ)
    assert_holds(PMAT(2.0).multiply(m), 2 * A, typ)
    m.transpose().clamptomin(9)
    assert_holds(m, A, typ)


@pytest.mark.parametrize("axis", [0, 1])
def test_along_an_axis(typ, axis):
    m = matrix(A, typ)
    assert_holds(m.sum(axis), A.sum(axis, keepdims=True), typ)
    assert_holds(m.max(axis), A.max(axis), typ)
    assert_holds(m.argmax(axis), A.argmax(axis), typ)
    assert_holds(m.cumsum(axis), A.cumsum(axis), typ)


def test_firstpositive_counts_zero_and_gives_0_for_none(typ):
    m = matrix(np.asfortranarray([[-1.0, -1.0, 3.0], [0.0, -2.0, 1.0]]), typ)
    assert_holds(m.firstpositive(axis=0), [1, 0, 0], typ)


def test_sums_are_float64_and_a_single_one_is_on_the_host(typ):
    assert_holds(matrix(COUNTS, typ).sum(0, shorten=1), [[5.0, 7.0, 9.0]], typ)
    assert_holds(matrix(np.float32([2**24, 1]), typ).sum(0), [[2.0**24 + 1]], "numpy")
    assert_holds(matrix(A, typ).sum(axis=1).sum(axis=0), [[A.sum()]], "numpy")


@pytest.mark.parametrize(
    ("name", "reference", "other"),
    [
        ("subtract", operator.sub, ROW),
        ("element_add", operator.add, A),
        ("element_multiply", operator.mul, 3.0),
        ("add_row_vec", operator.add, ROW[None]),
        ("add_col_vec", operator.add, COLUMN),
        ("multiply_by_row", operator.mul, A),
        ("multiply_by_col", operator.mul, COLUMN),
        ("divide_by_row", operator.truediv, ROW[None]),
    ],
)
def test_arithmetic_broadcasts_and_reuses_memory_when_asked(typ, name, reference, other):
    m, operand, expected = matrix(A, typ), matrix(other, typ), reference(A, other)
    assert_holds(getattr(m, name)(operand), expected, typ)
    assert_holds(getattr(m, name)(PMAT(other)), expected, typ)
    assert_holds(getattr(PMAT(A.copy("F")), name)(operand, inplace=True), expected, typ)
    assert_holds(m, A, typ)

    assert without_allocation(getattr(m, name), operand, inplace=True) is m
    assert_holds(m, expected, typ)
    assert_holds(operand, other, typ)


@pytest.mark.parametrize("name", ["exp", "log"])
def test_exp_and_log(typ, name):
    m, expected = matrix(COUNTS / 4, typ), getattr(np, name)(COUNTS / 4)
    assert_holds(getattr(m, name)(), expected, typ)
    assert getattr(m, name)(inplace=True) is m
    assert_holds(m, expected, typ)


def test_only_a_gpu_puts_a_floor_under_log(typ):
    floor = -np.inf if typ == "numpy" else np.log(1e-300)
    assert_holds(matrix([0.0, -1.0, np.nan, np.inf], typ).log(), [floor, np.nan, np.nan, np.inf], typ)


@pytest.mark.parametrize(
    ("values", "name", "others", "expected"),
    [
        (COUNTS, "exp", [], np.exp(COUNTS)),
        (COUNTS, "divide_by_row", [COUNTS], np.ones((2, 3))),
        (np.float32(A), "subtract", [A / 3], A - A / 3),
        (ROW, "subtract", [A], ROW - A),
        (COLUMN, "element_add", [A], COLUMN + A),
    ],
)
def test_inplace_gives_a_new_matrix_where_the_dtype_or_shape_would_change(
    typ, values, name, others, expected
):
    m = matrix(values, typ)
    assert_holds(getattr(m, name)(*map(PMAT, others), inplace=True), expected, typ)
    assert_holds(m, values, typ)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("inftoval", [7, 7, np.nan, 1, 8]),
        ("nantoval", [-np.inf, np.inf, 7, 1, 8]),
        ("clamptomin", [7, np.inf, np.nan, 7, 8]),
    ],
)
def test_replacing_values(typ, name, expected):
    m, counts = matrix([-np.inf, np.inf, np.nan, 1, 8], typ), matrix([1, 8], typ)
    assert getattr(m, name)(7) is None
    assert_holds(m, expected, typ)
    getattr(counts, name)(7.0)
    assert_holds(counts, np.int64(expected[3:]), typ)


def test_read_only_memory_is_left_alone():
    values = A.copy()
    values.flags.writeable = False
    m = PMAT(values)
    assert_holds(m.subtract(m, inplace=True), 0 * A, "numpy")
    m.clamptomin(0)
    assert_holds(m, np.maximum(A, 0), "numpy")
    assert (values == A).all()


def test_random_draws_from_the_global_state(typ):
    np.random.seed(3)  # noqa: NPY002
    assert_holds(urbansim.random(5, typ), np.random.RandomState(3).rand(1, 5), typ)


def test_bad_input_is_refused_before_any_write(typ):
    m = matrix(A, typ)
    with pytest.raises(ValueError, match=r"^subtract: .*\(2, 3\).*\(3, 2\)"):
        m.subtract(PMAT(A.T), inplace=True)
    with pytest.raises(ValueError, match=r"^reshape: "):
        m.reshape(4, -1)
    with pytest.raises(pmat.BackendError, match="unknown backend 'gpu'"):
        PMAT(A, "gpu")
    assert_holds(m, A, typ)


def test_initialize_gpu_says_when_there_is_none(stand_in):
    script = """
        from pmat.compat import urbansim
        try:
            urbansim.initialize_gpu()
        except pmat.BackendError:
            print("refused")
    """
    assert output_of(script, **stand_in, FAKE_GPU_DEVICES=0) == "refused"


def test_float16_is_widened_and_mat_can_be_assigned(typ):
    m = matrix(A.astype("float16"), typ)
    assert_holds(m, A.astype("float32"), typ)
    m.mat = COUNTS
    assert_holds(m, COUNTS, typ)
