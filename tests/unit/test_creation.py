import numpy as np
import pytest

import pmat
from pmat import PMAT
from tests.parity.harness import assert_same_bits

VALUES = np.arange(6).reshape(2, 3)


@pytest.mark.parametrize("shape", [(), 3, (2, 3), [0, 2], np.array([2, 1, 2])])
def test_filled_matrices(path, shape):
    assert_same_bits(pmat.zeros(shape), np.zeros(shape))
    assert_same_bits(pmat.ones(shape, "bool"), np.ones(shape, "bool"))
    assert_same_bits(pmat.full(shape, 7), np.full(shape, 7.0))
    assert (pmat.empty(shape, "int8").shape, pmat.empty(shape).dtype) == (np.empty(shape).shape, "float64")


def test_like_forms(path):
    x = PMAT(VALUES, dtype="int32")
    assert_same_bits(pmat.zeros_like(x), np.zeros((2, 3), "int32"))
    assert_same_bits(pmat.ones_like(VALUES, "float32"), np.ones((2, 3), "float32"))
    assert_same_bits(pmat.full_like(x.T, [1, 2]), np.int32([[1, 2]] * 3))
    assert (pmat.empty_like(x).dtype, pmat.empty_like(x, typ="numpy").typ) == ("int32", "numpy")
    assert pmat.empty_like(VALUES).typ == pmat.get_backend()


@pytest.mark.parametrize(
    "bounds", [(5,), (0,), (-3,), (2, 11, 3), (5, -5, -2), (1, 2, 0.1), (0.3, -7, -0.7), (2.5,)]
)
def test_arange(path, bounds):
    assert_same_bits(pmat.arange(*bounds), np.arange(*bounds, dtype="float64"))


def test_arange_of_integers_is_exact(path):
    assert pmat.arange(2**64 - 1, 2**64 - 4, -1, "uint64").to_numpy().tolist() == [
        2**64 - 1,
        2**64 - 2,
        2**64 - 3,
    ]
    assert_same_bits(pmat.arange(-128, 128, 85, "int8"), np.int8([-128, -43, 42, 127]))


@pytest.mark.parametrize(
    "arguments", [(3,), (0,), (2, 4), (4, 2), (3, 4, 2), (4, 3, -2), (2, 2, 5), (2, 2, -5), (3, 0)]
)
def test_eye(path, arguments):
    assert_same_bits(pmat.eye(*arguments), np.eye(*arguments))


def test_floatx(path, monkeypatch):
    monkeypatch.setenv("PMAT_FLOATX", " Float32 ")
    assert pmat.config.floatX == "float32"
    assert {x.dtype.name for x in (pmat.zeros(1), pmat.full(1, 2), pmat.arange(2), pmat.eye(1))} == {
        "float32"
    }
    monkeypatch.setitem(vars(pmat.config), "floatX", "float64")
    assert pmat.ones(1).dtype == "float64"
    pmat.config.floatX = "int8"
    with pytest.raises(TypeError, match=r"^ones: pmat.config.floatX must be float32 or float64"):
        pmat.ones(1)


def test_ascontiguousarray(path):
    x = PMAT(VALUES)
    assert pmat.ascontiguousarray(x) is x
    for source in (x.T, x[:, ::2], VALUES.T):
        result = pmat.ascontiguousarray(source)
        assert result.mat.flags.c_contiguous
        assert_same_bits(result, source)


def test_copyto_broadcasts_and_casts_into_the_same_buffer(path):
    x = pmat.zeros((3, 4), "float32")
    pmat.copyto(x[:, 1:3], VALUES.T)
    pmat.copyto(x[:, 3], 7)
    assert pmat.copyto(x[:, 0], PMAT([9], "numpy")).shape == (3,)
    assert x.to_numpy().tolist() == [[9, 0, 3, 7], [9, 1, 4, 7], [9, 2, 5, 7]]


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_joining(path, axis):
    parts = [VALUES, np.float32(VALUES[::-1]) / 2, np.asfortranarray(VALUES)]
    matrices = [PMAT(parts[0]), parts[1], PMAT(parts[2])]
    assert_same_bits(pmat.concatenate(matrices, axis), np.concatenate(parts, axis))
    assert_same_bits(pmat.stack(iter(matrices), axis), np.stack(parts, axis))


def test_joining_empty_parts_scalars_and_into_a_source(path):
    x = PMAT(VALUES)
    assert_same_bits(pmat.concatenate([x[:0], x, x[:0]]), VALUES)
    assert_same_bits(pmat.stack([x[0, 1], 5]), np.array([1, 5]))
    assert pmat.concatenate([x[1:], x[:1]], target=x) is x
    assert_same_bits(x, VALUES[::-1])
