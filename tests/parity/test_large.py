"""Shapes large enough for threads, tiles, packs, teams that span warps, and lines cut into segments."""

import functools

import numpy as np
import pytest

import pmat
from pmat import PMAT
from pmat.backends import _render
from pmat.backends._cuda import kernel
from pmat.backends._numpy import kernels
from tests import paths
from tests.parity import harness
from tests.parity.harness import assert_same_bits
from tests.parity.lines_reference import reference
from tools.measure_ulp import BINARY, BOUNDS

SHAPES = [(70_001, 1), (33_000, 2), (3, 22_001), (2100, 36), (50, 1400), (257, 259), (260, 264), (6, 12_000)]


def values_for(shape, dtype):
    return harness.ordinary_values(harness.generator(shape), shape, dtype)


def check_lines(name, values, axis, layout="C"):
    call = functools.partial(getattr(PMAT, name), axis=axis)
    destination = "in place" if name in ("cumsum", "softmax") and values.dtype.kind == "f" else "new"
    harness.compare_paths(name, call, [values], reference(name, values, axis), layout, destination)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("sum", "float32"), ("sum", "uint8"), ("var", "float64"), ("argmax", "int32"), ("argmin", "float32"),
        ("max", "float64"), ("all", "bool"), ("logsumexp", "float32"), ("cumsum", "float32"),
        ("cumsum", "int64"), ("softmax", "float32"), ("softmax", "float64"), ("log_softmax", "float32"),
    ],
)  # fmt: skip
@pytest.mark.slow
def test_tall_wide_and_square_lines(name, dtype):
    for shape in SHAPES:
        for axis in (0, 1):
            check_lines(name, values_for(shape, dtype), axis)


@pytest.mark.parametrize("name", ["sum", "argmax"])
@pytest.mark.parametrize("layout", ["Fortran", "sliced", "reversed"])
def test_whole_reductions_of_strided_matrices(name, layout):
    for shape in ((3, 22_001), (33_000, 2), (260, 264)):
        check_lines(name, values_for(shape, "int32"), None, layout)


def check_maps(values):
    rows, columns = values.shape
    x, turned = PMAT(values), PMAT(np.asfortranarray(values))
    assert_same_bits(x.add_row_vec(x[0]), values + values[0])
    assert_same_bits(x.add_col_vec(x[:, 0].copy()), values + values[:, :1])
    assert_same_bits(x.add(turned), values + values)
    assert_same_bits(turned.add(turned, target=pmat.empty_like(x)), values + values)
    assert_same_bits(x.T.copy("C"), values.T)
    assert_same_bits(x[:, : columns - 4 * (columns > 4)] + 1, values[:, : columns - 4 * (columns > 4)] + 1)
    assert_same_bits(x.reshape(-1)[1:] + x.reshape(-1)[:-1], values.ravel()[1:] + values.ravel()[:-1])
    assert_same_bits(x[::-1] > x, values[::-1] > values)
    assert_same_bits(pmat.arange(rows * columns, dtype="int64"), np.arange(rows * columns))


@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64"])
@pytest.mark.parametrize("path", [paths.PLAIN, paths.COMPILED, paths.UNPOOLED], indirect=True)
@pytest.mark.slow
@paths.rehearsed
def test_broadcasts_transposes_and_unaligned_views(path, dtype):
    for shape in [*SHAPES, (9, 7000)]:
        check_maps(values_for(shape, dtype))


@pytest.mark.parametrize("shape", [(1100, 4, 2), (3, 70, 20, 3)])
def test_broadcasts_along_two_short_axes(path, shape):
    values = values_for(shape, "float64")
    for index in (np.s_[..., :1], np.s_[..., :1, :], np.s_[..., :1, :, :1]):
        x = PMAT(values)
        assert_same_bits(x + x[index], values + values[index])


@pytest.mark.parametrize("axes", [(0, 2, 1), (2, 1, 0), (1, 0, 2), (1, 2, 0)])
def test_permuted_axes(path, axes):
    values = values_for((35, 40, 68), "float32")
    x, expected = PMAT(values).transpose(axes), values.transpose(axes)
    assert_same_bits(x.copy("C"), expected)
    assert_same_bits(x.argmax(1), expected.argmax(1))
    assert_same_bits(x.max((0, 2)), expected.max((0, 2)))
    assert_same_bits(x.astype("int64").cumsum(1), expected.astype("int64").cumsum(1))


@pytest.mark.parametrize("name", sorted(BOUNDS))
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_functions_have_the_same_bits_over_all_bit_patterns(name, dtype):
    rng = harness.generator(name, dtype)
    patterns = np.frombuffer(rng.bytes(50_000 * np.dtype(dtype).itemsize), dtype)
    x = np.concatenate([patterns, values_for((50_000,), dtype), 40 * values_for((50_001,), dtype)])
    inputs = [np.abs(x) if name == "pow" else x, rng.permutation(x)] if name in BINARY else [x]
    results = []
    for path in (paths.COMPILED, paths.CUDA):
        with paths.entered(path):
            results.append(getattr(pmat, name)(*map(PMAT, inputs)).to_numpy())
    assert_same_bits(*results)


@pytest.mark.parametrize("dtype", ["uint8", "float64"])
def test_streaming_stores_at_every_alignment(dtype, monkeypatch):
    monkeypatch.setattr(kernels, "SMALLEST_STREAMED", 0)
    values = values_for((31, 2503), dtype)
    with paths.entered(paths.COMPILED):
        for start in range(0, 70, 23):
            buffer = pmat.zeros(values.size + 70, dtype)
            PMAT(values).add_row_vec(
                values[0], target=buffer[start : start + values.size].reshape(values.shape)
            )
            assert_same_bits(buffer, np.pad((values + values[0]).ravel(), (start, 70 - start)))


@pytest.fixture(
    params=[(kernel, "MOST_BLOCKS", 3), (_render, "LARGEST_NARROW_INDEX", 0)],
    ids=["small grid", "64-bit indices"],
)
def as_if_huge(request, monkeypatch):
    """Makes the GPU kernels do with small matrices what they otherwise do only with gigabytes."""
    monkeypatch.setattr(*request.param)
    paths.forget_plans()
    yield
    paths.forget_plans()


@pytest.mark.usefixtures("as_if_huge")
@pytest.mark.slow
def test_grid_strides_and_wide_indices():
    for shape in ((260, 264), (3, 22_001), (2100, 36)):
        values = values_for(shape, "float32")
        with paths.entered(paths.UNPOOLED):
            check_maps(values)
        for name in ("argmax", "softmax", "cumsum"):
            for axis in (0, 1):
                check_lines(name, values, axis)
    with paths.entered(paths.UNPOOLED):
        numbers = values_for((64, 70), "int64")
        assert_same_bits(PMAT(numbers) @ numbers.T, numbers @ numbers.T)
        assert_same_bits(PMAT(numbers).generate_translations(8, 8, [0] * 70, [0] * 70), numbers)
