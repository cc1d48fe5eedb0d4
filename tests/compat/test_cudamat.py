"""Every name of the layer, against NumPy and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, special

import pmat
from pmat.compat import cudamat as cm
from pmat.compat.cudamat import CUDAMatException, CUDAMatrix
from tests.compat.checks import without_allocation
from tests.processes import output_of

RNG = np.random.default_rng(0)


def draw(*shape):
    """float64 values that float32 holds exactly, so that references round nothing on the way in."""
    return RNG.normal(size=shape).astype("float32").astype("float64")


A, B, ROW, COLUMN, RIGHT, KERNEL = draw(5, 7), draw(5, 7), draw(1, 7), draw(5, 1), draw(7, 3), draw(3, 5)
A[0, 0], A[1, 1], B[2, 2] = 0, 0.5, A[2, 2]
P = abs(A) + 0.25


def assert_holds(matrix, expected):
    values = matrix.asarray()
    assert (matrix.shape, values.shape, values.dtype) == (np.shape(expected), np.shape(expected), "float32")
    assert values.flags.f_contiguous
    assert_allclose(values, np.asarray(expected, "float64"), rtol=2e-6, atol=1e-6)


def uploaded(arguments):
    return [CUDAMatrix(each) if isinstance(each, np.ndarray) else each for each in arguments]


def blank(shape):
    return CUDAMatrix(np.full(shape, np.nan))


def name_of(case):
    return case[0].__qualname__


def soft(x, alpha):
    return np.sign(x) * np.maximum(0, abs(x) - alpha)


WITH_A_MATRIX_OR_A_NUMBER = {
    CUDAMatrix.add: np.add,
    CUDAMatrix.subtract: np.subtract,
    CUDAMatrix.mult: np.multiply,
    CUDAMatrix.divide: np.divide,
    CUDAMatrix.less_than: np.less,
    CUDAMatrix.greater_than: np.greater,
    CUDAMatrix.equals: np.equal,
    CUDAMatrix.minimum: np.minimum,
    CUDAMatrix.maximum: np.maximum,
}

# A call, its arguments, and its result.
IN_PLACE = [
    *((call, (A, val), op(A, val)) for call, op in WITH_A_MATRIX_OR_A_NUMBER.items() for val in (B, 0.5)),
    (CUDAMatrix.add_col_vec, (A, COLUMN), A + COLUMN),
    (CUDAMatrix.add_row_vec, (A, ROW), A + ROW),
    (CUDAMatrix.mult_by_col, (A, COLUMN), A * COLUMN),
    (CUDAMatrix.mult_by_row, (A, ROW), A * ROW),
    (CUDAMatrix.div_by_col, (A, COLUMN), A / COLUMN),
    (CUDAMatrix.div_by_row, (A, ROW), A / ROW),
    (CUDAMatrix.add_col_mult, (A, COLUMN, -2), A - 2 * COLUMN),
    (CUDAMatrix.add_scalar, (A, 3), A + 3),
    (CUDAMatrix.mult_by_scalar, (A, np.float64(3)), A * 3),
    (CUDAMatrix.div_by_scalar, (A, np.int8(3)), A / 3),
    (CUDAMatrix.apply_soft_threshold, (A, 0.5), soft(A, 0.5)),
    (CUDAMatrix.apply_sigmoid, (A,), special.expit(A)),
    (CUDAMatrix.apply_tanh, (A,), np.tanh(A)),
    (CUDAMatrix.reciprocal, (B,), 1 / B),
    (cm.sigmoid, (A,), special.expit(A)),
    (cm.tanh, (A,), np.tanh(A)),
    (cm.abs, (A,), abs(A)),
    (cm.log, (P,), np.log(P)),
    (cm.exp, (A,), np.exp(A)),
    (cm.sqrt, (P,), np.sqrt(P)),
    (cm.gamma, (P,), special.gamma(P)),
    (cm.lgamma, (P,), special.gammaln(P)),
    (cm.log_1_plus_exp, (A * 128,), np.logaddexp(0, A * 128)),
    (cm.soft_threshold, (A, 0.25), soft(A, 0.25)),
    (cm.pow, (A, 3), A**3),
    (cm.pow, (P, B), P**B),
    (cm.where, (A * (A < 0), B, P), np.where(A < 0, B, P)),
]

IMAGES = np.arange(32.0).reshape(2, 4, 4)
CROPS = np.stack([IMAGES[0, 2:4, 1:3].ravel(), IMAGES[1, 1:3, 0:2].ravel()], axis=1)

ALLOCATING = [
    *(
        (getattr(CUDAMatrix, name), (A, axis), getattr(A, name)(axis, keepdims=True))
        for name in ("sum", "mean", "min", "max", "argmin", "argmax")
        for axis in (0, 1)
    ),
    (cm.sum, (A, 0), A.sum(0, keepdims=True)),
    (cm.mean, (A, 1), A.mean(1, keepdims=True)),
    (CUDAMatrix.sign, (A,), np.sign(A)),
    (CUDAMatrix.transpose, (A,), A.T),
    (CUDAMatrix.get_row_slice, (A, 1, 3), A[1:3]),
    (CUDAMatrix.dot, (A, RIGHT), A @ RIGHT),
    (cm.dot, (A, RIGHT), A @ RIGHT),
    (cm.correlate, (A, KERNEL), ndimage.correlate(A, KERNEL, mode="constant")),
    (
        CUDAMatrix.generate_translations,
        (IMAGES.reshape(2, 16).T, 4, 2, np.array([[1, 0]]), np.array([[0, -1]])),
        CROPS,
    ),
]


def with_columns(start, end, values):
    return np.hstack([A[:, :start], values, A[:, end:]])


UPDATING = [
    (CUDAMatrix.assign, (A, B), B),
    (CUDAMatrix.assign, (A, 2), 0 * A + 2),
    (CUDAMatrix.assign_scalar, (A, -1.5), 0 * A - 1.5),
    (CUDAMatrix.set_col_slice, (A, 2, 4, B[:, :2]), with_columns(2, 4, B[:, :2])),
    (CUDAMatrix.set_row_slice, (A, 3, 5, B[:2]), np.vstack([A[:3], B[:2]])),
    (CUDAMatrix.add_mult, (A, B), A + B),
    (CUDAMatrix.add_mult, (A, B, 3), A + 3 * B),
    (CUDAMatrix.subtract_mult, (A, B, 3), A - 3 * B),
    (CUDAMatrix.add_sums, (ROW, A, 0), ROW + A.sum(0)),
    (CUDAMatrix.add_sums, (COLUMN, A, 1, 2, 0.5), COLUMN / 2 + 2 * A.sum(1, keepdims=True)),
    (CUDAMatrix.add_sums, (ROW * np.nan, A, 0, 2, 0), 2 * A.sum(0, keepdims=True)),
    (CUDAMatrix.add_dot, (B[:, :3], A, RIGHT), B[:, :3] + A @ RIGHT),
    (CUDAMatrix.add_dot, (B[:, :3], A, RIGHT, 2, 0.5), B[:, :3] / 2 + 2 * A @ RIGHT),
    (CUDAMatrix.subtract_dot, (B[:, :3], A, RIGHT, 2, 0.5), B[:, :3] / 2 - 2 * A @ RIGHT),
    (cm.learn.mult_by_sigmoid_deriv, (A, B), A * B * (1 - B)),
]


def assert_unchanged(matrices, arguments):
    for matrix, argument in zip(matrices, arguments, strict=True):
        if isinstance(matrix, CUDAMatrix):
            assert_holds(matrix, argument)


@pytest.mark.parametrize("case", IN_PLACE, ids=name_of)
def test_elementwise_calls_write_into_the_target_or_else_in_place(typ, case):
    call, arguments, expected = case
    matrices, target = uploaded(arguments), blank(expected.shape)
    assert without_allocation(call, *matrices, target) is target
    assert_holds(target, expected)
    assert_unchanged(matrices, arguments)
    assert without_allocation(call, *matrices) is matrices[0]
    assert_unchanged(matrices, (expected, *arguments[1:]))


@pytest.mark.parametrize("case", ALLOCATING, ids=name_of)
def test_other_calls_write_into_the_target_or_else_make_a_matrix(typ, case):
    call, arguments, expected = case
    matrices, target = uploaded(arguments), blank(expected.shape)
    assert without_allocation(call, *matrices, target=target) is target
    assert_holds(target, expected)
    with pmat.use_backend("numpy"):
        result = call(*matrices)
    assert_holds(result, expected)
    result.assign(target.assign(99))  # This fails unless the result is beside its operands.
    assert_unchanged(matrices, arguments)


@pytest.mark.parametrize("case", UPDATING, ids=name_of)
def test_updates_change_their_first_argument(typ, case):
    call, arguments, expected = case
    matrices = uploaded(arguments)
    assert without_allocation(call, *matrices) is matrices[0]
    assert_unchanged(matrices, (expected, *arguments[1:]))


def test_scaled_sums_and_products(typ):
    a, right = uploaded([A, RIGHT])
    assert_holds(a.sum(0, mult=-2), -2 * A.sum(0, keepdims=True))
    assert_holds(cm.sum(a, 0, None, 3), 3 * A.sum(0, keepdims=True))
    assert_holds(cm.dot(a, right, CUDAMatrix(B[:, :3]), 0.5, 2), B[:, :3] / 2 + 2 * A @ RIGHT)
    assert_holds(cm.dot(a, right, beta=5), A @ RIGHT)


def test_host_scalars(typ):
    a, b = uploaded([A, B])
    found = a.euclid_norm(), a.manhattan_norm(), cm.vdot(a, b)
    assert set(map(type, found)) == {float}
    assert found == pytest.approx((np.linalg.norm(A), abs(A).sum(), np.vdot(A, B)), rel=1e-6)
    assert a.allfinite() is True
    assert [CUDAMatrix(np.where(A == 0, bad, A)).allfinite() for bad in (np.nan, -np.inf)] == [False] * 2


def test_transposed_aliases(typ):
    a, b = uploaded([A, B])
    alias = without_allocation(lambda: a.T)
    a.mult(2)
    assert_holds(cm.dot(alias, b), 2 * A.T @ B)
    assert_holds(CUDAMatrix(ROW.T).add_sums(alias, 1), (ROW + 2 * A.sum(0)).T)
    b.set_trans(True)
    assert_holds(cm.dot(a, b), 2 * A @ B.T)
    assert_holds(b.sum(1), B.T.sum(1, keepdims=True))
    assert_holds(b, B)
    b.set_trans(False)
    assert_holds(cm.dot(b, a.T), 2 * B @ A.T)


def test_the_mirror_is_stale_until_it_is_copied(typ):
    source = np.asfortranarray(A, "float32")
    m = CUDAMatrix(source)
    source[:] = 0
    mirror = m.add(1).numpy_array
    assert_array_equal(mirror, A)
    without_allocation(m.copy_to_host)
    assert_array_equal(mirror, np.float32(A) + 1)
    mirror[:] = B
    assert_holds(m.copy(), A + 1)
    without_allocation(m.copy_to_device)
    mirror[:] = 0
    assert m.asarray() is mirror
    assert_array_equal(mirror, B)


def test_the_constructor_can_share_the_mirror_and_put_off_the_upload(typ):
    source = np.asfortranarray(A, "float32")
    m = CUDAMatrix(source, copy_to_device=False, copy_on_host=False)
    assert (m.shape, m.numpy_array is source) == (A.shape, True)
    source[:] = B
    m.copy_to_device()
    assert_array_equal(source, B)
    source.flags.writeable = False
    assert_holds(m.add(1), B + 1)


@pytest.mark.parametrize("data", [A.tolist(), A.astype(">f8"), A.astype("float16"), A > 0, A[::-1, ::2]])
def test_reformat_and_the_constructor_take_any_array(typ, data):
    assert_holds(CUDAMatrix(data), data)
    array = cm.reformat(data, copy=False)
    assert_array_equal(array, np.asarray(data, "float32"), strict=True)
    assert array.flags.f_contiguous
    assert cm.reformat(array, copy=False) is array
    assert not np.shares_memory(cm.reformat(array), array)


def test_copies_are_independent(typ):
    m = CUDAMatrix(A).add(1)
    plain, with_host = m.copy(), m.copy(include_host=True)
    m.assign(0).copy_to_host()
    assert plain.numpy_array is None
    assert_array_equal(with_host.numpy_array, A)
    assert_unchanged([plain, with_host], [A + 1] * 2)


def test_matrices_live_on_the_default_backend(typ):
    assert ("cuda" in repr(cm.empty((2, 3)))) == ("cuda" in repr(CUDAMatrix(A))) == (typ == "cuda")


def test_freeing_keeps_the_shape_the_mirror_and_the_slices(typ):
    m = CUDAMatrix(A)
    view = m.slice(0, 2)
    m.free_device_memory()
    with pytest.raises(CUDAMatException, match=r"^add: the matrix was freed"):
        m.add(1)
    assert_holds(view, A[:, :2])
    m.copy_to_device()
    assert_holds(m, A)
    before = pmat.memory_stats()["bytes_in_use"]
    m.free_device_memory()
    assert pmat.memory_stats()["bytes_in_use"] <= before - A.size * 4


def test_reshape_changes_the_matrix_in_fortran_order(typ):
    m = CUDAMatrix(A)
    assert without_allocation(m.reshape, (7, 5)) is m
    assert_array_equal(m.numpy_array, A.reshape(7, 5, order="F"))
    assert_holds(m, A.reshape(7, 5, order="F"))


def test_overwrite_keeps_the_memory_unless_the_shape_changes(typ):
    m = CUDAMatrix(A)
    view = m.slice(0, 2)
    assert_array_equal(without_allocation(m.overwrite, B).numpy_array, B)
    assert_holds(view, B[:, :2])
    assert_holds(m.overwrite(RIGHT), RIGHT)


def test_column_slices_are_views_unless_they_have_a_target(typ):
    m, target = CUDAMatrix(A), blank((5, 2))
    assert without_allocation(m.get_col_slice, 1, 3, target) is target
    without_allocation(m.get_col_slice, 1, 3).assign(0)
    without_allocation(m.slice, 3, 4).assign(0)
    assert_holds(target, A[:, 1:3])
    m.slice(5, 7, include_host=True).assign(1).copy_to_host()
    assert_array_equal(m.numpy_array, with_columns(5, 7, np.ones((5, 2))))
    assert_holds(m.slice(0, 5), with_columns(1, 4, np.zeros((5, 3)))[:, :5])


def test_slices_of_a_vector_are_its_elements(typ):
    row, column = uploaded([ROW, COLUMN])
    assert_holds(row.slice(2, 5), ROW[:, 2:5])
    assert_holds(column.slice(2, 5).mult(2), 2 * COLUMN[2:])
    assert_holds(column, COLUMN * [[1], [1], [2], [2], [2]])


INDICES = np.array([[2, -1, 7, 2.9, -8, -7, np.nan, 1e30]])


def test_select_columns_wraps_negative_indices_and_gives_nan_out_of_range(typ):
    (m, indices), target, gap = uploaded([A, INDICES]), cm.empty((5, 8)), np.full(5, np.nan)
    assert m.select_columns(indices, target) is target
    without_allocation(m.select_columns, indices, target.assign(0))
    assert_holds(target, np.stack([A[:, 2], A[:, 6], gap, A[:, 2], gap, A[:, 0], gap, gap], axis=1))
    assert_holds(m.select_columns(CUDAMatrix(np.arange(7)[None, ::-1]), m), A[:, ::-1])


def test_set_selected_columns_skips_indices_out_of_range(typ):
    source, expected = draw(5, 8), np.where(A > 0, np.nan, A)
    m, *arguments = uploaded([expected, INDICES, source])
    assert without_allocation(m.set_selected_columns, *arguments) is m
    expected[:, [6, 2, 0]] = source[:, [1, 3, 5]]
    assert_holds(m, expected)
    m.set_selected_columns(CUDAMatrix([[2, 1, 0]]), m.slice(0, 3))
    assert_holds(m, expected[:, [2, 1, 0, 3, 4, 5, 6]])


def test_draws_follow_the_seed_and_their_distributions(typ):
    def draws(seed):
        CUDAMatrix.init_random(seed)
        m = cm.empty((100, 200))
        return [without_allocation(fill).asarray().copy() for fill in (m.fill_with_rand, m.fill_with_randn)]

    uniform, normal = draws(4)
    assert 0 < uniform.min() < uniform.max() < 1
    assert_allclose(np.quantile(uniform, [0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=0.015)
    assert_allclose(np.quantile(normal, [0.1, 0.5, 0.9]), special.ndtri([0.1, 0.5, 0.9]), atol=0.04)
    with pmat.use_backend("numpy"):
        assert_array_equal(draws(4), [uniform, normal])
    assert (draws(5)[0] != uniform).mean() > 0.99


@pytest.mark.parametrize(
    ("call", "arguments", "cause"),
    [
        (CUDAMatrix.add, (A, ROW), r"shape \(5, 7\), not \(1, 7\)"),
        (CUDAMatrix.less_than, (A, [1]), "real number, not list"),
        (CUDAMatrix.add_scalar, (A, B), "real number, not CUDAMatrix"),
        (CUDAMatrix.mult, (A, 2, ROW), r"the target has \(1, 7\)"),
        (CUDAMatrix.div_by_col, (A, ROW), r"column vector .* not \(1, 7\)"),
        (CUDAMatrix.add_col_mult, (A, B, 2), r"shape \(5, 1\), not \(5, 7\)"),
        (CUDAMatrix.assign, (A, COLUMN), r"not \(5, 1\)"),
        (CUDAMatrix.subtract_mult, (A, ROW), r"not \(1, 7\)"),
        (CUDAMatrix.sum, (A, 2), "axis must be 0 or 1, not 2"),
        (CUDAMatrix.sum, (A, 0, ROW, "twice"), "mult must be a real number"),
        (CUDAMatrix.add_sums, (ROW, A, 1), r"shape \(5, 1\), not \(1, 7\)"),
        (CUDAMatrix.reshape, (A, (4, 9)), r"\(4, 9\)"),
        (CUDAMatrix.reshape, (A, (35,)), "2 dimensions"),
        (CUDAMatrix.slice, (A, 5, 8), "5:8 .* 0:7"),
        (CUDAMatrix.get_row_slice, (A, -2, 5), "-2:5 .* 0:5"),
        (CUDAMatrix.set_col_slice, (A, 0, 2, COLUMN), r"shape \(5, 2\), not \(5, 1\)"),
        (CUDAMatrix.transpose, (ROW, ROW), r"shape \(7, 1\), not \(1, 7\)"),
        (CUDAMatrix.select_columns, (A, COLUMN, B), r"indices must have shape \(1, 5\)"),
        (CUDAMatrix.set_selected_columns, (A, ROW, COLUMN), r"source must have shape \(5, 7\)"),
        (CUDAMatrix.overwrite, (A, [1, 2]), "2 dimensions"),
        (CUDAMatrix.init_random, (-1,), "seed"),
        (CUDAMatrix, ([1, 2],), "2 dimensions"),
        (CUDAMatrix, ([[1j]],), "complex"),
        (CUDAMatrix, ([np.array([1j])],), "complex"),
        (cm.empty, ((2, -3),), "negative"),
        (cm.dot, (A, B), "do not align"),
        (cm.vdot, (A, ROW), r"not \(1, 7\)"),
        (cm.exp, (2.0,), "mat must be a CUDAMatrix, not float"),
        (cm.where, (A, B, ROW), "else_mat must have shape"),
        (cm.correlate, (A, B[:2]), "odd"),
        (cm.learn.mult_by_sigmoid_deriv, (A, ROW), "acts must have shape"),
    ],
)
def test_errors_name_the_call_and_the_cause_and_change_nothing(typ, call, arguments, cause):
    matrices = uploaded(arguments)
    with pytest.raises(CUDAMatException, match=f"^{call.__name__}: .*{cause}"):
        call(*matrices)
    assert_unchanged(matrices, arguments)


def test_the_runtime_calls_leave_matrices_usable(typ):
    m = CUDAMatrix(A)
    for call in (cm.cublas_init, cm.init, cm.cuda_sync_threads, cm.cublas_shutdown, cm.shutdown):
        assert call() is None
        m.add(1)
    assert_holds(m, A + 5)


def test_install_and_the_choice_of_device(stand_in):
    script = """
        import os
        from pmat.compat import cudamat as layer
        layer.install(), layer.install()
        import cudamat.learn
        from cudamat import cudamat as inner, learn
        from cudamat.cudamat import CUDAMatrix
        from cudamat.learn import mult_by_sigmoid_deriv
        assert cudamat is inner is layer and cudamat.learn is learn is layer.learn

        assert (cudamat.empty((1, 2)).fill_with_rand().asarray() == pmat.random.Generator(0).uniform(
            (1, 2), 2**-32, dtype="float32").to_numpy()).all()
        cudamat.cuda_set_device(1)
        cudamat.cublas_init(max_ones=10)
        print(pmat.get_backend(), "cuda:1" in repr(CUDAMatrix([[1]]).sign()))
        try:
            cudamat.cuda_set_device(9)
        except cudamat.CUDAMatException as error:
            print(str(error).split()[0])
    """
    assert output_of(script, **stand_in, PMAT_BACKEND="cuda").split() == [
        "cuda:1",
        "True",
        "cuda_set_device:",
    ]
    assert output_of(script).split() == ["numpy", "False"]


@pytest.mark.parametrize("dtype", ["float64", "int64"])
def test_a_mirror_of_another_dtype_is_replaced(dtype):
    m = CUDAMatrix(A)
    m.numpy_array = np.ones(A.shape, dtype)
    m.copy_to_device()
    assert_holds(m, np.ones(A.shape))


def test_a_replay_follows_a_matrix_and_the_seed():
    def history(wrap):
        x, out = CUDAMatrix([[1, 2], [3, 4]]), cm.empty((2, 2))
        step = wrap(lambda: out.fill_with_rand().add_dot(x, x))
        for turned, scale in (False, 1), (False, 1), (True, 1), (True, 2):
            CUDAMatrix.init_random(0)
            x.set_trans(turned)
            if scale != 1:
                x.free_device_memory()
                x.overwrite(scale * np.eye(2))
            yield step().asarray().round(3).tolist()

    assert [*history(pmat.fuse(replay=True))] == [*history(lambda step: step)]
