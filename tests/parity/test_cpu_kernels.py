"""The edges of the CPU kernels that are vectorised by hand, or that stream or keep values."""

import numpy as np
import pytest

import pmat
from pmat import PMAT
from pmat.backends._numpy import kernels, lines, products
from tests import paths
from tests.parity import harness
from tests.parity.harness import assert_same_bits
from tests.processes import output_of


@pytest.fixture(autouse=True)
def compiled():
    with paths.entered(paths.COMPILED):
        yield


def whole_numbers(shape, dtype):
    """Their sums are exact in any order."""
    return harness.generator(shape).integers(-9, 10, shape).astype(dtype)


def planted(length, dtype, background, first, second):
    """Row i has `first` in place i, and `second` a few places on, wrapping round."""
    values, places = np.full((length, length), background, dtype), np.arange(length)
    values[places, (places + 7) % length] = second
    values[places, places] = first
    return values


@pytest.mark.parametrize(
    ("name", "dtype"), [("argmin", "float32"), ("argmax", "float64"), ("argmax", "int32")]
)
def test_the_first_extreme_is_found_in_every_place(name, dtype):
    best = 5 if name == "argmax" else -5
    pairs = [(best, best), (best, best // 2)]
    if "float" in dtype:
        pairs += [(np.nan, np.nan), (np.nan, best), (np.inf, -np.inf)]
    for length in (8, 16, 17, 31, 32, 33, 63, 64, 100):
        for pair in pairs:
            values = planted(length, dtype, 1, *pair)
            assert_same_bits(getattr(PMAT(values), name)(1), getattr(values, name)(1))
    for place in (0, 4095, 4096, 8191, 8200):
        values = np.ones((9, 8201), dtype)
        values[:, place:] = best
        assert_same_bits(getattr(PMAT(values), name)(1), np.full(9, place))
        assert getattr(PMAT(values), name)().item() == place


@pytest.mark.parametrize("dtype", ["float64", "int32"])
def test_the_first_extreme_is_found_when_memory_is_not_walked_in_order(dtype):
    """Short rows are taken several as one, and Fortran order row by row within each piece."""
    for shape in ((64, 2), (1001, 3), (9000, 10), (300, 40)):
        values = harness.generator(shape).integers(0, shape[0] // 2, shape).astype(dtype)
        for _ in range(2):
            assert_same_bits(PMAT(values).argmax(0), values.argmax(0))
            assert PMAT(values).T.argmax().item() == values.T.argmax()
            values[[5, -9], [1, 0]] = np.nan if dtype == "float64" else shape[0]


@pytest.mark.parametrize(("name", "dtype", "sign"), [("max", "float64", 1), ("min", "float32", -1)])
def test_extremes_honour_nan_and_zeros_in_every_place(name, dtype, sign):
    for length in (8, 19, 31, 32, 45, 100):
        for first, second in ((3.0, 2.0), (np.nan, 2.0), (0.0, -0.0), (-0.0, -0.0), (np.inf, -np.inf)):
            values = sign * planted(length, dtype, -1, first, second)
            assert_same_bits(getattr(PMAT(values), name)(1), values.diagonal())


def test_any_and_all_see_every_place_and_every_true_byte():
    for length in (32, 70, 127, 128, 300):
        lone = planted(length, "uint8", 0, 2, 0).view(bool)
        assert_same_bits(PMAT(lone, copy=False).any(1), np.ones(length, bool))
        assert_same_bits(PMAT(~lone).all(1), np.zeros(length, bool))
    for place in (0, 16_384, 32_768, 299_999):
        lone = np.arange(300_000) == place
        assert (PMAT(lone).any().item(), PMAT(~lone).all().item()) == (True, False)
    assert (pmat.zeros(300_000, bool).any().item(), pmat.ones(300_000, bool).all().item()) == (False, True)


@pytest.mark.parametrize(("position", "truth", "rare"), [("argmax", "any", 128), ("argmin", "all", 0)])
def test_a_mask_is_decided_by_its_first_rare_flag(position, truth, rare):
    """The longest line is cut into segments, of which those after a decision are skipped."""
    for length in (5, 32, 45, 256, 300):
        flags = planted(length, "uint8", 128 - rare, rare, rare)
        assert_same_bits(
            getattr(PMAT(flags.view(bool), copy=False), position)(1), getattr(flags, position)(1)
        )
    for places in ([], [0], [255, 256], [256], [300_000, 300_001, 599_999], [599_999]):
        flags = np.full((1000, 600), not rare)
        flags.flat[places] = rare
        for mask in (PMAT(flags), PMAT(np.asfortranarray(flags))):
            for name in (position, truth):
                assert getattr(mask, name)().item() == getattr(flags, name)()
    # In Fortran order, the flag that comes first in memory is not the first.
    flags.flat[[599, 600]] = rare
    assert getattr(PMAT(np.asfortranarray(flags)), position)().item() == 599


def test_counts_of_flags_do_not_wrap_round():
    for length in (31, 33, 8160, 8200, 70_001):
        for share in (0, 0.5, 1):
            flags = harness.generator(length).random((3, length)) < share
            assert_same_bits(PMAT((flags * np.uint8(2)).view(bool), copy=False).sum(1), flags.sum(1))


def test_rows_summed_abreast_take_each_element_once():
    for shape in ((7, 39), (8, 32), (9, 47), (10, 4097), (35, 8195)):
        values = whole_numbers(shape, "float32")
        buffer = pmat.zeros(shape[0] + 4, "float32")
        PMAT(values)[::-1].sum(1, target=buffer[2:-2])
        assert_same_bits(buffer, np.pad(values.sum(1)[::-1], 2))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_matvec_in_every_shape_of_block_and_segment(order, dtype, monkeypatch):
    monkeypatch.setattr(products, "_FEWEST_WITH_VECTOR", 0)
    monkeypatch.setattr(products, "_SHORTEST_MATVEC_ROW", 0)
    for rows, length in ((1, 270_001), (10, 70_003), (5, 3), (2, 257), (23, 13), (2051, 25), (4100, 2)):
        matrix, vector = (whole_numbers(shape, dtype) for shape in ((rows + 1, length + 1), (length,)))
        x, old = PMAT(np.asarray(matrix, order=order))[1:, 1:], whole_numbers((rows, 2), dtype)
        expected = matrix[1:, 1:] @ vector
        assert_same_bits(x.dot(vector, target=pmat.full(rows, np.nan, dtype)) + 0, expected + 0)
        assert_same_bits(PMAT(vector[::-1])[::-1].dot(x.T) + 0, expected + 0)
        target = PMAT(old)
        x.dot(PMAT(np.repeat(vector, 2))[::2], target=target[:, 0], alpha=2, beta=-3)
        x.dot(vector, target=target[:, 1], alpha=2, beta=-3)
        assert_same_bits(target + 0, 2 * expected[:, None] - 3 * old + 0)


@pytest.mark.parametrize(
    ("source_w", "target_w", "count", "order"),
    [(5, 3, 67, "F"), (32, 24, 67, "F"), (40, 45, 67, "F"), (7, 6, 1101, "C")],
)
def test_streamed_translations_equal_the_plain_ones(source_w, target_w, count, order, monkeypatch):
    monkeypatch.setattr(kernels, "SMALLEST_STREAMED", 0)
    images = np.asarray(whole_numbers((3 * source_w**2, count), "float32"), order=order)
    offsets = harness.generator(source_w).integers(-source_w, source_w, (2, count))

    def translated():
        buffer = pmat.zeros(3 * target_w**2 * count + 5, "float32")
        target = buffer[3:-2].reshape(-1, count, order=order)
        PMAT(images).generate_translations(source_w, target_w, *offsets, target, fill=77)
        return buffer.to_numpy()

    streamed = translated()
    with paths.entered(paths.PLAIN):
        assert_same_bits(streamed, translated())


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize(
    ("shape", "in_strips"),
    [((1100, 203), False), ((20_001, 6), False), ((100_003, 1), False), ((2, 300, 301), True)],
)
def test_a_softmax_has_the_same_bits_in_segments_and_in_strips(shape, in_strips, name, dtype, monkeypatch):
    if in_strips:
        limits = {"SMALLEST_STREAMED": 0, "_STRIP": 40_000, "_NARROWEST_STRIP": 128, "_FEWEST_STRIPS": 4}
        for constant, value in limits.items():
            monkeypatch.setattr(lines, constant, value)
    x = harness.generator(shape).normal(0, 9, shape).astype(dtype)
    x[..., 7, -1], x[..., 1:-1:9], x[..., 290, 2:-1:9], x[..., 5, 3:-1:9] = -np.inf, -np.inf, np.inf, np.nan
    # Four lines of one stay whole, each along memory.
    whole = PMAT(np.ascontiguousarray(np.broadcast_to(x.mT, (4, *x.mT.shape))))
    expected = getattr(whole, name)(-1)[0].to_numpy().mT
    buffer, in_place = pmat.zeros(x.size + 5, dtype), PMAT(x)
    getattr(in_place, name)(-2, target=buffer[3:-2].reshape(shape))
    assert_same_bits(buffer, np.pad(expected.ravel(), (3, 2)))
    assert_same_bits(getattr(in_place, name)(-2, inplace=True), expected)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_fused_softmax_is_right_whether_or_not_its_weights_can_be_kept(axis):
    @pmat.fuse
    def residual(x, chosen):
        return chosen - x.softmax(axis)

    shapes = [(20, 700), (70, 200), (300, 300)] if axis == 0 else [(40, 50), (9, 16_384), (9, 16_385)]
    for shape in shapes:
        x, chosen = (harness.generator(shape, seed).normal(size=shape) for seed in (0, 1))
        weights, target = np.exp(x), PMAT(chosen)
        residual(PMAT(x), target, target=target)
        expected = chosen - weights / weights.sum(axis, keepdims=True)
        np.testing.assert_allclose(target.to_numpy(), expected, rtol=0, atol=2e-15)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_remainders_are_exact_where_the_quotient_rounds_up(dtype):
    rng, info = harness.generator(dtype), np.finfo(dtype)
    scales = rng.choice([info.smallest_subnormal * 1000, 1, -1, info.max / 2**60], 30_000)
    b = (rng.uniform(0.5, 2, 30_000) * scales).astype(dtype)
    multiples = (b * np.floor(2 ** rng.uniform(0, info.nmant + 3, 30_000))).astype(dtype)
    for a in (multiples, np.nextafter(multiples, 0), -np.nextafter(multiples, np.inf)):
        assert_same_bits(PMAT(a) % b, a % b)
        assert_same_bits(PMAT(a) // b, a // b)


def test_kernels_fit_a_small_thread_stack():
    script = """
        import threading
        x = pmat.ones((300, 300))
        residual = pmat.fuse(lambda x: x - x.softmax(0))
        calls = [lambda: residual(x), lambda: x.var(0), lambda: residual(x.T), lambda: (x * 1j).sum(1)]
        [call() for call in calls]
        threading.stack_size(96 << 10)
        thread = threading.Thread(target=lambda: print([call().shape for call in calls]))
        thread.start(), thread.join()
    """
    assert output_of(script) == "[(300, 300), (300,), (300, 300), (300,)]"


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_products_across_rows_keep_the_care_for_factors_of_one(dtype):
    z = np.exp(1j * harness.generator(0).normal(size=(21, 23))).astype(dtype)
    z[:, 1], z[:, 6], z[:, 9], z[5, 13] = 1, 1, 1, 1
    z[4, 1], z[7, 6], z[2, 9] = complex(np.inf, 2), complex(-0.0, 3), complex(3, -0.0)
    product = PMAT(z).prod(0)
    assert product[1].item() == complex(np.inf, 2)
    with paths.entered(paths.PLAIN):
        assert_same_bits(product, PMAT(z).prod(0).to_numpy())
