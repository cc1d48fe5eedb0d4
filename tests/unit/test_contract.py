"""The rules on destinations, errors and allocation."""

import operator
import tracemalloc

import numpy as np
import pytest

import pmat
from pmat import PMAT
from pmat._runtime import transfer
from tests import paths
from tests.parity.harness import assert_same_bits

VALUES = np.arange(1.0, 7.0).reshape(2, 3)

# Each call is given x, a float64 2×3 matrix, and i, the same in int8.
# ruff: disable[E501]
BAD_CALLS = [
    ("x.exp(inplace=True, target=x)", ValueError, "exp: pass inplace=True or target=, not both"),
    ("x.exp(target=VALUES)", TypeError, "exp: can write only into a PMAT, not ndarray"),
    ("pmat.exp(VALUES, inplace=True)", TypeError, "exp: can write only into a PMAT, not ndarray"),
    ("x.log(target=x.T)", ValueError, "log: the result has shape (2, 3), but the target has (3, 2)"),
    ("x[0].add(1, target=x)", ValueError, "add: the result has shape (3,), but the target has (2, 3)"),
    ("x[0].add(x, inplace=True)", ValueError, "add: the result has shape (2, 3), but the target has (3,)"),
    ("x.sum(0, target=x[:1])", ValueError, "sum: the result has shape (3,), but the target has (1, 3)"),
    ("i.divide(2, inplace=True)", TypeError, "divide: cannot write float64 values into a int8 target"),
    ("x + x.T", ValueError, "add: shapes (2, 3) and (3, 2) do not broadcast together"),
    ("x.add('1')", TypeError, "add: dtype <U1 is not supported"),
    ("x.add(None)", TypeError, "add: dtype object is not supported"),
    ("x.add(k for k in range(3))", TypeError, "add: a generator is not an array of numbers; pass a list"),
    ("pmat.grad(pmat.sum)(VALUES.astype('float16'))", TypeError, "grad: argument 0 is float16, but a derivative needs"),
    ("x * VALUES.astype('float16')", TypeError, "mult: dtype float16 is not supported"),
    ("x & i", TypeError, "bitwise_and: not defined for float64 and int8"),
    ("-(x > 1)", TypeError, "negative: not defined for bool"),
    ("i.add(300, inplace=True)", ValueError, "add: 300 does not fit in int8"),
    ("i.fill(-129)", OverflowError, "fill: -129 does not fit in int8"),
    ("x.fill([1, 2, 3])", ValueError, "fill: the value must be a scalar, but has shape (3,)"),
    ("i.pow(-1, inplace=True)", ValueError, "pow: int8 values cannot be raised to -1"),
    ("x.add_row_vec(x)", ValueError, "add_row_vec: a row vector for shape (2, 3) has shape (1, 3) or (3,), not (2, 3)"),
    ("x.mult_by_col(x[:1, :1])", ValueError, "mult_by_col: a column vector for shape (2, 3) has shape (2, 1)"),
    ("x.divide_by_row(2)", ValueError, "divide_by_row: a row vector for shape (2, 3) has shape (1, 3)"),
    ("x[0].add_col_vec(x[0])", ValueError, "add_col_vec: the matrix must have 2 dimensions, but has shape (3,)"),
    ("x.sum(2)", ValueError, "sum: axis 2 is out of range for shape (2, 3)"),
    ("x.softmax(-3, inplace=True)", IndexError, "softmax: axis -3 is out of range for shape (2, 3)"),
    ("x.mean((0, -2))", ValueError, "mean: axes (0, -2) name one axis twice"),
    ("x.max(1.0)", TypeError, "max: axis must be an integer, got 1.0"),
    ("x.cumsum(0.5)", TypeError, "cumsum: axis must be an integer, got 0.5"),
    ("x.var(ddof='1')", TypeError, "var: ddof must be a number"),
    ("x @ x", ValueError, "dot: shapes (2, 3) and (2, 3) do not align: 3 is not 2"),
    ("x @ 2", ValueError, "dot: both operands need an axis, but have shapes (2, 3) and (); use *"),
    ("x.dot(x.T, beta=1)", ValueError, "dot: beta=1 scales the target's old values, so it needs target="),
    ("x.dot(x.T, alpha=x)", TypeError, "dot: alpha must be a real number, got PMAT"),
    ("x.reshape(4, -1)", ValueError, "reshape: cannot turn shape (2, 3) into (4, -1)"),
    ("x.reshape(-1, -1)", ValueError, "reshape: cannot turn shape (2, 3) into (-1, -1)"),
    ("x.reshape(6, order='K')", ValueError, "reshape: order must be 'C' or 'F', got 'K'"),
    ("x.transpose(0)", ValueError, "transpose: axes (0,) do not name every axis of shape (2, 3)"),
    ("x[0, 0, 0]", IndexError, "getitem: 3 indices are too many for shape (2, 3)"),
    ("x[..., ...]", IndexError, "getitem: an index can hold only one '...'"),
    ("x[x.T > 1]", IndexError, "getitem: a mask of shape (3, 2) does not match shape (2, 3) from axis 0"),
    ("x[:, 0.5]", IndexError, "getitem: an index is an integer, a slice, None, '...', or an array, not float"),
    ("x.__setitem__([0, 2], 1)", IndexError, "setitem: index 2 is out of range for axis 0 of shape (2, 3)"),
    ("x.slice_rows([0.0])", TypeError, "slice_rows: indices must be integers, not float64"),
    ("x.slice_columns(i)", ValueError, "slice_columns: indices must have shape (k,), (k, 1) or (1, k), not (2, 3)"),
    ("x[0].slice_rows([0])", ValueError, "slice_rows: the matrix must have 2 dimensions"),
    ("x.slice_rows_batch([0])", ValueError, "slice_rows_batch: indices must have shape (batch, T), not (1,)"),
    ("x.slice_rows_batch([[0]], [])", ValueError, "slice_rows_batch: the indices have 1 steps, but there are 0 targets"),
    ("x.slice_rows_batch([[0]], [None])", TypeError, "slice_rows_batch: can write only into a PMAT, not NoneType"),
    ("x.add_rows_slice([0], x)", ValueError, "add_rows_slice: the values have shape (2, 3), but the indices pick (1, 3)"),
    ("i.add_rows_slice([0, 1], i, 0.5)", TypeError, "add_rows_slice: cannot write float64 values into a int8 target"),
    ("x.repeat(-1)", ValueError, "repeat: repeats must not be negative, got -1"),
    ("x.repeat([1, 2], 1)", ValueError, "repeat: 2 counts do not match the 3 slices of shape (2, 3)"),
    ("x.flatten(1, 0)", ValueError, "flatten: "),
    ("x[[0.5]]", IndexError, "getitem: an array of indices holds integers or bools, not float64"),
    ("x[::0]", ValueError, "getitem: cannot use slice(None, None, 0)"),
    ("x.__setitem__(0, [1, 2])", ValueError, "setitem: cannot broadcast shape (2,) into shape (3,)"),
    ("x.overwrite(VALUES[0])", ValueError, "overwrite: the data has shape (3,), but the matrix has (2, 3)"),
    ("i.overwrite(VALUES)", TypeError, "overwrite: cannot write float64 values into a int8 target"),
    ("i.overwrite([[1, 2, 3], [4, 5, 600]])", ValueError, "overwrite: a value does not fit in int8"),
    ("pmat.copyto(x, VALUES.T)", ValueError, "copyto: cannot broadcast shape (3, 2) into shape (2, 3)"),
    ("pmat.copyto(VALUES, x)", TypeError, "copyto: can write only into a PMAT, not ndarray"),
    ("x.item()", ValueError, "item: needs exactly one element, but the shape is (2, 3)"),
    ("bool(x)", ValueError, "bool: needs exactly one element"),
    ("x.astype('float16')", TypeError, "astype: dtype float16 is not supported"),
    ("x.astype('floaty')", TypeError, "astype: 'floaty' is not a dtype"),
    ("x.to('opencl')", pmat.BackendError, "to: unknown backend 'opencl'; use 'numpy', 'cuda', 'cuda:N' or 'auto'"),
    ("pmat.zeros((2, -3))", ValueError, "zeros: shape (2, -3) has a negative dimension"),
    ("pmat.ones(2.5)", TypeError, "ones: a dimension must be an integer, got 2.5"),
    ("pmat.ones([1] * 65)", ValueError, "ones: 65 dimensions are more than the 64"),
    ("pmat.empty(2**55)", MemoryError, "empty: out of memory for a float64 result of shape (36028797018963968,)"),
    ("pmat.empty((2**40, 2**40))", MemoryError, "empty: out of memory"),
    ("pmat.arange(0, 1, 0)", ValueError, "arange: start, stop and step must be finite and the step not 0"),
    ("pmat.arange(300, dtype='int8')", ValueError, "arange: 299 does not fit in int8"),
    ("pmat.concatenate([x, x.T])", ValueError, "concatenate: shapes (2, 3) and (3, 2) differ outside axis 0"),
    ("pmat.concatenate([])", ValueError, "concatenate: needs at least one matrix"),
    ("pmat.trace(x, target=x)", ValueError, "trace: the result has shape (), but the target has (2, 3)"),
    ("pmat.digitize(x, [1], target=x.T)", ValueError, "digitize: the result has shape (2, 3), but the target"),
    ("pmat.histogram(x, range=7)", ValueError, "histogram: the range must be two finite numbers"),
    ("pmat.histogram(x, [1j, 2j])", TypeError, "histogram: not defined for complex numbers"),
    ("pmat.unwrap([1j, 2j])", TypeError, "unwrap: not defined for complex numbers"),
    ("pmat.unwrap(x, period='day')", TypeError, "unwrap: period must be a real number, got str"),
    ("pmat.where(x[0, 0])", ValueError, "where: a matrix of shape () has no axis"),
    ("pmat.linspace(0, 1, axis=1)", IndexError, "linspace: axis 1 is out of range for shape (50,)"),
    ("pmat.einsum('ij', x, casting='any')", ValueError, "einsum: casting must be 'no', 'equiv', 'safe', "),
    ("pmat.stack([x, x[0]])", ValueError, "stack: shapes (2, 3) and (3,) differ"),
    ("x.generate_translations(2, 1, 0, 0)", ValueError, "generate_translations: shape (2, 3) is not (2 * 2 * channels"),
    ("x.generate_translations(1, 0, 0, 0)", ValueError, "generate_translations: widths must be positive"),
    ("x.generate_translations(1, 1, x[0], x, x)", ValueError, "generate_translations: off_y must have shape (1, 3)"),
]  # fmt: skip
# ruff: enable[E501]


@pytest.mark.parametrize(("call", "kind", "text"), BAD_CALLS, ids=[call for call, _, _ in BAD_CALLS])
def test_errors_are_alike_on_every_path_and_change_nothing(call, kind, text):
    errors = set()
    for path in paths.every_path():
        with paths.entered(path):
            x, i = PMAT(VALUES), PMAT(VALUES.astype("int8"))
            with pytest.raises(kind) as caught:
                eval(call, {"pmat": pmat, "VALUES": VALUES, "x": x, "i": i})
            errors.add((caught.type, str(caught.value)))
            assert_same_bits(x + i, 2 * VALUES)
    assert len(errors) == 1
    assert errors.pop()[1].startswith(text)


@pytest.mark.parametrize("name", ["isclose", "digitize", "histogram", "linspace", "meshgrid", "union1d"])
def test_mixed_backends_are_refused_in_the_ops_own_name(cuda, name):
    with pytest.raises(ValueError, match=f"^{name}: the matrices are on different backends, cuda and numpy"):
        getattr(pmat, name)(PMAT([1.0]), PMAT([1.0], "numpy"))


def test_host_operands_go_to_the_targets_backend(cuda):
    target = pmat.empty(2, bool)
    with pmat.use_backend("numpy"):
        assert pmat.isclose([1.0, 2.0], 1.0, target=target).tolist() == [True, False]


BINARY_OPERATORS = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor"]


@pytest.mark.parametrize("name", BINARY_OPERATORS)
def test_operators_and_their_reflected_and_in_place_forms(path, name):
    a, b = (
        np.array(each, "float64" if name == "truediv" else "int64")
        for each in ([[7, 2], [3, 9]], [[2, 3], [5, 1]])
    )
    plain, in_place = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    for result in (plain(PMAT(a), PMAT(b)), plain(a, PMAT(b)), plain(a.tolist(), PMAT(b)), plain(PMAT(a), b)):
        assert isinstance(result, PMAT)
        assert_same_bits(result, plain(a, b))
    x = PMAT(a)
    assert in_place(x, PMAT(b)) is x
    assert_same_bits(x, plain(a, b))


@pytest.mark.parametrize("name", ["eq", "ne", "lt", "le", "gt", "ge"])
@paths.rehearsed
def test_comparisons_even_with_integers_beyond_the_dtype(path, name):
    compare, values = getattr(operator, name), np.uint8([0, 5, 255])
    for other in (5, -1, 256, 2**70, 4.5, np.int64(-1)):
        assert compare(PMAT(values), other).to_numpy().tolist() == [
            compare(v, other) for v in values.tolist()
        ]
        assert compare(other, PMAT(values)).to_numpy().tolist() == [
            compare(other, v) for v in values.tolist()
        ]


def test_unary_operators_and_foreign_types(path):
    x = PMAT([-1, 2])
    assert [each.to_numpy().tolist() for each in (-x, abs(x), ~x)] == [[1, -2], [1, 2], [0, -3]]
    assert operator.eq(x, None) is False
    with pytest.raises(TypeError, match="unsupported operand"):
        x + "text"
    with pytest.raises(TypeError, match=r"^numpy\.i0: .*to_numpy\(\)"):
        np.i0(x)


def test_optional_bounds_and_replacements(path):
    x = PMAT([-np.inf, -1, np.nan, 2, np.inf], dtype="float32")
    largest = np.finfo("float32").max
    assert_same_bits(x.nan_to_num(), np.float32([-largest, -1, 0, 2, largest]))
    assert_same_bits(x.nan_to_num(7, posinf=8, neginf=9), np.float32([9, -1, 7, 2, 8]))
    assert_same_bits(x.clip(0), np.float32([0, 0, np.nan, 2, np.inf]))
    assert_same_bits(x.clip(max=0), np.float32([-np.inf, -1, np.nan, 0, 0]))
    assert_same_bits(x.clip(), x)
    assert_same_bits(PMAT(np.uint8([3, 200])).clip(-1, 300), np.uint8([3, 200]))
    assert_same_bits(PMAT(np.uint8([3, 200])).nan_to_num(), np.uint8([3, 200]))
    assert_same_bits(pmat.where(x > 0, 1, 0.5), np.array([0.5, 0.5, 0.5, 1, 1]))
    assert_same_bits(x[1:2] * 1e300, np.float32([-np.inf]))


def test_functions_take_host_data_and_scalars(path):
    results = [
        pmat.sqrt(4),
        pmat.maximum(1, [0, 2.0]).sum() - 1,
        pmat.dot([1.0], [2.0]),
        pmat.mean(np.array([1, 3])),
    ]
    assert [(each.typ, each.item()) for each in results] == [(pmat.get_backend(), 2)] * 4


def test_only_real_overlap_costs_a_copy(path, monkeypatch):
    x, copies, copied = pmat.ones((6, 6)), [], transfer.copied
    monkeypatch.setattr(
        transfer, "copied", lambda name, source: copies.append(source.shape) or copied(name, source)
    )
    x.add(x, inplace=True)
    x[:].exp(target=x[:])
    x[:, ::2].add(x[:, 1::2], inplace=True)
    x[:, :3].dot(x[:3, 3:], target=pmat.empty((6, 3)))
    x[:, :3].mult(2, target=x[:, 3:])
    x.softmax(0, inplace=True)
    x[1:].sum(0, target=x[0])
    assert copies == []
    x.subtract_row_vec(x[0], inplace=True)
    assert copies == [(6,)]


INTO_A_TARGET = [
    "x.exp(target=out)",
    "x.sigmoid(inplace=True)",
    "x.T.add(x, target=out)",
    "x.maximum(0, target=out)",
    "x.divide_by_row(row, inplace=True)",
    "x.add_mult(out, 2, target=out)",
    "x.var(0, target=row)",
    "x.argmax(0, target=row)",
    "x.logsumexp(1, target=row)",
    "x.softmax(0, target=out)",
    "x.cumsum(1, inplace=True)",
    "x[:, :9].dot(x.T[:9], target=out, beta=1)",
    "x.T.dot(row, target=out[:, 0])",
    "out.overwrite(x)",
    "x[::2].T",
]


@pytest.mark.parametrize("call", INTO_A_TARGET)
@pytest.mark.parametrize("path", [paths.PLAIN, paths.COMPILED], indirect=True)
def test_an_op_into_a_target_needs_only_small_scratch(path, call):
    names = {"x": pmat.ones((2000, 2000)), "out": pmat.ones((2000, 2000)), "row": pmat.ones(2000)}
    eval(call, names)
    tracemalloc.start()
    try:
        eval(call, names)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2000 * 2000 * 8 / 10
