import itertools
import math

import numpy as np
import pytest

import pmat
from pmat import PMAT
from tests import paths
from tests.parity import harness
from tests.parity.harness import Expected


def reference(images, source_w, target_w, off_x, off_y, fill):
    channels, pad = len(images) // source_w**2, (source_w - target_w) // 2
    source = images.reshape(source_w, source_w, channels, images.shape[1])
    result = np.full((target_w, target_w, *source.shape[2:]), fill, images.dtype)
    for image, row, column in itertools.product(range(images.shape[1]), range(target_w), range(target_w)):
        r, c = (
            pad + math.trunc(off_x.flat[image].item()) + row,
            pad + math.trunc(off_y.flat[image].item()) + column,
        )
        if 0 <= r < source_w and 0 <= c < source_w:
            result[row, column, :, image] = source[r, c, :, image]
    return Expected(result.reshape(target_w**2 * channels, images.shape[1]), images.dtype)


def check(inputs, source_w, target_w, layout, destination):
    def call(x, off_x, off_y, target=None):
        return x.generate_translations(source_w, target_w, off_x, off_y, target, fill=1)

    expected = reference(inputs[0], source_w, target_w, *inputs[1:], fill=1)
    harness.compare_paths("generate_translations", call, inputs, expected, layout, destination)


@pytest.mark.parametrize("dtype", [*harness.COMMON_DTYPES, "uint8"])
@paths.rehearsed
def test_every_layout_and_destination(dtype):
    rng = harness.generator(dtype)
    shapes = {"empty": (5, 3, 0), "1×n": (1, 1, 9), "n×1": (5, 3, 1)}
    for layout in harness.LAYOUTS:
        width, channels, batch = shapes.get(layout, (5, 3, 9))
        images = harness.mixed_values(rng, (width**2 * channels, batch), dtype)
        inputs = [images, rng.integers(-3, 4, (1, batch)), rng.integers(-3, 4, batch)]
        for destination in ("new", "target", "overlapping target"):
            check(inputs, width, max(width - 3, 1), layout, destination)


@pytest.mark.parametrize("layout", ["C", "Fortran"])
@pytest.mark.parametrize("target_w", [6, 8, 11])
def test_a_large_batch_with_fractional_and_far_offsets(layout, target_w):
    rng = harness.generator(target_w)
    off_x = rng.uniform(-4, 4, 700).astype("float32")
    off_y = rng.integers(-4, 5, 700)
    off_x[:2], off_y[2:4] = (1e30, -1e30), (2**63 - 1, -(2**63))
    check([harness.ordinary_values(rng, (128, 700), "float32"), off_x, off_y], 8, target_w, layout, "target")


@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64"])
def test_images_that_lie_side_by_side_and_move_a_little(dtype):
    """The CPU then goes by squares of pixels and images, and here neither count fills its last one."""
    rng = harness.generator(dtype)
    images = harness.ordinary_values(rng, (15 * 15 * 3, 101), dtype)
    for reach, target_w in ((1, 11), (4, 13), (20, 11)):
        offsets = rng.integers(-reach, reach + 1, (2, 101))
        with paths.entered(paths.COMPILED):
            crops = PMAT(images).generate_translations(15, target_w, *offsets, fill=1)
        reference(images, 15, target_w, *offsets, fill=1).check(crops.to_numpy(), paths.COMPILED)


@pytest.mark.parametrize(("width", "reach", "batch"), [(40, 20, 75), (9, 2, 1100)])
def test_such_images_in_groups_that_must_shrink_or_are_wide(width, reach, batch):
    rng = harness.generator(width)
    images = harness.ordinary_values(rng, (width * width * 3, batch), "float32")
    offsets = rng.integers(-reach, reach + 1, (2, batch))
    with paths.entered(paths.COMPILED):
        crops = PMAT(images).generate_translations(width, 6, *offsets, fill=1)
    reference(images, width, 6, *offsets, fill=1).check(crops.to_numpy(), paths.COMPILED)


def test_offset_zero_is_the_centre_and_off_x_moves_along_rows(path):
    images = PMAT(np.arange(16).reshape(16, 1).repeat(3, axis=1))
    crops = images.generate_translations(4, 2, [0, 1, 0], [0, 0, -1.9])
    assert crops.T.to_numpy().tolist() == [[5, 6, 9, 10], [9, 10, 13, 14], [4, 5, 8, 9]]


def correlation(x, kernel):
    """By its definition, with every product and partial sum rounded, in the C order of the kernel."""
    dtype = np.result_type(x, kernel)
    padded = np.pad(x.astype(dtype), [(extent // 2,) * 2 for extent in kernel.shape])
    total = np.zeros(x.shape, dtype)
    with np.errstate(all="ignore"):
        for (row, column), weight in np.ndenumerate(kernel.astype(dtype)):
            total = total + weight * padded[row : row + x.shape[0], column : column + x.shape[1]]
    return Expected(total, dtype)


def check_correlation(x, kernel, layout="C", destination="new"):
    harness.compare_paths(
        "correlate", PMAT.correlate, [x, kernel], correlation(x, kernel), layout, destination
    )


@pytest.mark.parametrize(
    "dtypes", ["bool bool", "int32 int32", "float32 float32", "float64 float64", "uint8 float32"]
)
def test_correlate_in_every_layout_and_destination(dtypes):
    rng, (dtype, kernel_dtype) = harness.generator(dtypes), dtypes.split()
    kernel = harness.ordinary_values(rng, (3, 5), kernel_dtype)
    for values in (harness.ordinary_values, harness.mixed_values):
        x = values(rng, harness.SHAPE, dtype)
        for layout, (part, _, _) in harness.LAYOUTS.items():
            for destination in ("new", "target", "overlapping target"):
                check_correlation(x[part], kernel, layout, destination)


@pytest.mark.parametrize("layout", ["C", "Fortran", "reversed"])
@pytest.mark.parametrize(
    ("shape", "kernel_shape"),
    [((270, 261), (3, 3)), ((40, 37), (19, 3)), ((37, 40), (3, 37)), ((2, 3), (21, 19)), ((300, 3), (1, 1))],
)
def test_correlate_across_tiles_and_with_large_kernels(shape, kernel_shape, layout):
    rng = harness.generator(shape)
    check_correlation(
        *(harness.ordinary_values(rng, each, "float32") for each in (shape, kernel_shape)), layout
    )


def test_correlate_is_centred_unflipped_and_padded_with_zeros(path):
    x = PMAT([[1.0, 2, 3], [4, 5, 6]])
    assert x.correlate([[100.0, 10, 1]]).to_numpy().tolist() == [[12, 123, 230], [45, 456, 560]]
    assert x.correlate([[1.0], [0], [10]]).to_numpy().tolist() == [[40, 50, 60], [1, 2, 3]]
    harness.assert_same_bits(x.correlate([[np.inf, 0, 0]])[0], np.array([np.nan, np.inf, np.inf]))


def test_correlate_onto_its_own_operands_and_into_a_narrower_target(path):
    values = harness.ordinary_values(harness.generator(), (5, 5), "float64")
    expected, x = correlation(values, values).values, PMAT(values)
    harness.assert_same_bits(x.correlate(x, target=pmat.empty((5, 5), "float32")), expected.astype("float32"))
    harness.assert_same_bits(pmat.fuse(lambda x: (x + 0).correlate(x) * 2)(x), 2 * expected)
    before = pmat.memory_stats()["allocations"]
    x.correlate(x, target=pmat.empty_like(x))
    assert pmat.memory_stats()["allocations"] == before + 1
    harness.assert_same_bits(x.correlate(x, target=x), expected)


@pytest.mark.parametrize(
    ("shape", "kernel_shape", "cause"),
    [
        ((4, 4), (2, 3), "odd"),
        ((4, 4), (0, 1), "odd"),
        ((4, 4), (3,), "2 dim"),
        ((4, 4), (), "2 dim"),
        ((4,), (1, 1), "2 dim"),
    ],
)
def test_correlate_refuses_other_shapes(shape, kernel_shape, cause):
    for path in paths.every_path():
        with paths.entered(path), pytest.raises(ValueError, match=f"^correlate: .*{cause}"):
            pmat.ones(shape).correlate(np.ones(kernel_shape))
