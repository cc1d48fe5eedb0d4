"""Sorts, partitions and searches. Orders are held to a definition that uses none of NumPy's sorts."""

import numpy as np
import pytest

import pmat
from pmat import PMAT
from tests import paths
from tests.parity.harness import assert_same_bits, generator, mixed_values
from tests.parity.like_numpy import agrees


def key(value, descending):
    value = -value if descending else value
    parts = (value.real, value.imag)
    return [part != part for part in parts] + [part if part == part else 0 for part in parts]


def stable_order(x, axis=-1, descending=False, kth=None):
    def of_line(line):
        keys = [key(value, descending) for value in line.tolist()]
        if kth is not None:
            pivot = sorted(keys)[kth]
            keys = [(each > pivot) - (each < pivot) for each in keys]
        return np.array(sorted(range(len(keys)), key=keys.__getitem__))

    return np.apply_along_axis(of_line, axis, x) if x.size else np.zeros(x.shape, np.int64)


def values_and_order(x, axis=-1, **options):
    order = stable_order(x, axis, **options)
    return np.take_along_axis(x, order, axis), order


def check_sorts(x, axis=-1, descending=False):
    options = {"axis": axis, "descending": descending}
    expected = values_and_order(x, **options)
    agrees(lambda x: (pmat.sort(x, **options), x.argsort(**options)), x, reference=lambda _: expected)


def partitions(x, kth, axis):
    return np.partition(x, kth, axis), x.argpartition(kth, axis)


def awkward(shape, dtype="float64", seed=0):
    rng = generator(shape, dtype, seed)
    if np.dtype(dtype).kind != "c":
        return mixed_values(rng, shape, dtype)
    return rng.choice([0, -0.0, 1, -2, np.nan, np.inf], (*shape, 2)).view(dtype)[..., 0]


@pytest.mark.parametrize("dtype", ["bool", "int16", "uint64", "float32", "float64", "complex128"])
def test_each_dtype_sorts_stably_both_ways(dtype):
    x = awkward((5, 70), dtype)
    check_sorts(x)
    check_sorts(x, 0, descending=True)
    check_sorts(x, descending=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((300, 1), 1), ((300, 7), 1), ((8, 150), 0), ((1792,), 0), ((1793,), 0), ((3600, 2), 0), ((1, 9000), 1)],
)
def test_lines_around_the_sizes_of_tiles(shape, axis):
    x = awkward(shape)
    check_sorts(x, axis)
    expected = values_and_order(x, axis, kth=shape[axis] // 3)
    agrees(lambda x: partitions(x, shape[axis] // 3, axis), x, reference=lambda _: expected, fuses=False)


@pytest.mark.parametrize("dtype", ["int64", "float64"])
def test_the_host_orders_keys_that_differ_only_in_their_last_bits(dtype):
    ends = np.array([-(2**62), 2**62], np.int64)
    x = np.append(ends, 2**61 + generator(0).integers(0, 50, 5000)).view(dtype)
    with paths.entered(paths.COMPILED):
        assert_same_bits(PMAT(x).argsort().to_numpy(), stable_order(x))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float32", "float64"])
def test_the_hosts_partition_at_every_length_of_batch_and_sample(dtype):
    rng = generator(dtype)
    for length in (*range(1, 19), 100, 2047, 2048, 40_000):
        shape = (9 if length <= 100 else 2, length)
        for x in (awkward(shape, dtype), np.sort(rng.uniform(0, 120, shape)).astype(dtype)):
            for kth, layout in zip((0, length // 2, length - 1, length // 9), "CCFC", strict=True):
                outcomes = []
                for path in (paths.PLAIN, paths.COMPILED):
                    with paths.entered(path):
                        matrix = PMAT(x).copy(layout)
                        values, order = partitions(matrix, kth, 1)
                        middle = np.quantile(matrix, kth / length, 1, method="lower")
                        matrix.partition(kth)
                        outcomes.append([each.to_numpy() for each in (values, order, middle, matrix)])
                for plain, compiled in zip(*outcomes, strict=True):
                    assert_same_bits(compiled, plain)


@pytest.mark.parametrize("dtype", ["bool", "uint64", "float32", "float64"])
def test_the_host_sorts_short_lines_by_counting(dtype):
    for length in (1, 2, 7, 8, 9, 16, 17, 32, 33):
        x = awkward((7, length), dtype)
        values, order = values_and_order(x)
        for layout in "CF":
            with paths.entered(paths.COMPILED):
                matrix = PMAT(x).copy(layout)
                assert_same_bits(matrix.argsort(), order)
                assert_same_bits(pmat.sort(matrix), values)
                matrix.sort()
                assert_same_bits(matrix, values)


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "float32", "float64"])
def test_threads_share_out_the_lines_of_an_order(dtype):
    x = awkward((3, 41, 67), dtype)
    for axis, descending in [(1, False), (2, False), (2, True)]:
        expected = stable_order(x, axis, descending)
        with paths.entered(paths.COMPILED):
            matrix, backwards = PMAT(x), pmat.empty(x.shape, int)[:, ::-1, ::-1]
            for target in (None, backwards, matrix if dtype == "int64" else None):
                assert_same_bits(pmat.argsort(matrix, axis, descending=descending, target=target), expected)


@pytest.mark.parametrize("dtype", ["int16", "float32", "float64"])
def test_threads_share_out_the_lines_of_a_sort(dtype):
    x = awkward((3, 41, 67), dtype)
    x[0] = np.abs(x[0])  # No zero is negative here,
    x[1, 0, :-1], x[1, 0, -1] = 0, -0.0  # and only the last one here.
    for axis in (1, 2):
        with paths.entered(paths.PLAIN):
            expected = pmat.sort(x, axis).to_numpy()
        with paths.entered(paths.COMPILED):
            matrix, backwards = PMAT(x), pmat.empty(x.shape, dtype)[:, ::-1, ::-1]
            assert_same_bits(pmat.sort(matrix, axis), expected)
            assert_same_bits(pmat.sort(matrix, axis, target=backwards), expected)
            matrix.sort(axis)
            assert_same_bits(matrix, expected)


@pytest.mark.parametrize("dtype", ["int8", "float64"])
def test_threads_share_the_partition_of_a_long_line(dtype):
    length = 70_001
    for x in (awkward((length,), dtype), np.sort(generator(dtype).uniform(0, 120, length)).astype(dtype)):
        for kth in (0, length // 2, length - 1):
            with paths.entered(paths.PLAIN):
                order = PMAT(x).argpartition(kth).to_numpy()
            with paths.entered(paths.COMPILED):
                for found, expected in zip(partitions(PMAT(x), kth, 0), (x[order], order), strict=True):
                    assert_same_bits(found.to_numpy(), expected)


def test_the_host_finds_that_a_long_line_is_in_order():
    with paths.entered(paths.COMPILED):
        assert_same_bits(pmat.arange(70_001).argsort().to_numpy(), np.arange(70_001))


@pytest.mark.parametrize("kth", [0, 9, -1, np.int8(3)])
def test_a_partition_keeps_the_order_on_each_side(kth):
    x = awkward((5, 70))
    agrees(lambda x: partitions(x, kth, 1), x, reference=lambda x: values_and_order(x, kth=kth))


def test_a_partition_at_several_places_is_a_sort():
    agrees(lambda x: partitions(x, [2, -4], 1), awkward((5, 70)), reference=values_and_order)


def test_views_targets_and_methods_in_place(path):
    x = awkward((6, 40))
    for view in (lambda x: x.T, lambda x: x[::-1, ::-3], lambda x: x[:0], lambda x: x[:, :0]):
        for axis in (0, -1):
            whole, expected = PMAT(x), x.copy()
            assert view(whole).sort(axis) is None
            view(expected)[...] = values_and_order(view(x), axis)[0]
            assert_same_bits(whole.to_numpy(), expected)
    m = PMAT(x)
    pmat.sort(m[:, :-1], target=m[:, 1:])
    assert_same_bits(m[:, 1:].to_numpy(), values_and_order(x[:, :-1])[0])
    m = PMAT(x)
    assert m.argsort(target=m) is m
    assert_same_bits(m.to_numpy(), stable_order(x).astype(float))
    m = PMAT(x)
    assert m.partition(7) is None
    assert_same_bits(m.to_numpy(), values_and_order(x, kth=7)[0])
    assert_same_bits(np.sort(PMAT(x).T, None).to_numpy(), values_and_order(x.T.ravel())[0])
    assert PMAT(3.0).argsort().tolist() == [0]


def test_lexsort_and_sort_complex():
    keys = generator(0).integers(0, 3, (3, 4, 30)).astype(float)
    agrees(
        lambda k: (np.lexsort(k), np.lexsort((k[0], k[1]), 0), np.lexsort(k[:, 0]), np.lexsort(k[:1])), keys
    )
    agrees(np.sort_complex, keys[0])


@pytest.mark.parametrize("entries", [0, 1, 16, 300])
def test_searchsorted(entries):
    table, x = np.sort(awkward((entries,))), awkward((3, 140))
    for values in (x, np.sort(x)):
        agrees(lambda t, x: [np.searchsorted(t, x, side) for side in ("left", "right")], table, values)
    agrees(np.searchsorted, table, x, into=pmat.searchsorted)


def test_searchsorted_takes_a_sorter_and_other_dtypes():
    x = generator(0).integers(0, 9, 30)
    agrees(lambda x, order: [x.searchsorted(v, sorter=order) for v in (3.5, [8.0, -1])], x, x.argsort())


@pytest.mark.parametrize("entries", [0, 1, 3, 9, 200])
def test_isin(entries):
    x, members = awkward((3, 140)), awkward((entries,), seed=1)
    agrees(np.isin, x, members, into=pmat.isin)
    agrees(lambda x, members: np.isin(x.T, members[::-1], invert=True), x, members)


@pytest.mark.parametrize("dtype", ["bool", "int8", "int64", "uint64"])
def test_isin_of_integers_on_the_host(dtype):
    x = awkward((500,), dtype)
    with paths.entered(paths.COMPILED):
        for members in (x[:40], *(np.sort(x)[part] for part in (np.s_[:20], np.s_[230:270], np.s_[-20:]))):
            expected = [value in members.tolist() for value in x.tolist()]
            assert pmat.isin(x, members).tolist() == expected
            assert (~pmat.isin(x, members, invert=True)).tolist() == expected


def test_interp():
    rng = generator(0)
    xp, fp = np.sort(rng.integers(-40, 40, 50) / 4), rng.normal(size=50)
    x = np.append(rng.normal(0, 6, 300), [*xp, np.nan, np.inf, -np.inf])
    close = {"tolerance": 1e-15}  # Some builds of NumPy fuse a multiply and an add here.
    agrees(np.interp, x, xp, fp, into=pmat.interp, **close)
    agrees(lambda x, xp, fp: np.interp(x, xp, fp, -7, fp[3]), x, xp, fp, **close)
    agrees(np.interp, x, xp, np.where(abs(fp) > 1, fp * np.inf, fp), **close)
    agrees(np.interp, x[:-3], xp[:1], fp[:1])
    agrees(lambda x, xp, fp: np.interp(x, xp, fp, period=-2.7), x[:300], fp, xp, tolerance=1e-13)
    agrees(np.interp, x[:300], xp, fp + 1j * xp, tolerance=1e-14, fuses=False)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("x.sort(2)", IndexError, "sort: axis 2 is out of range"),
        ("x.sort(None)", TypeError, "sort: axis must be an integer"),
        ("np.broadcast_to(x[0], (2, 3)).sort()", ValueError, "sort: the target is read-only"),
        ("x.argsort(kind='bubble')", ValueError, "argsort: kind must be"),
        ("x.argsort(order='age')", ValueError, "argsort: order must be None"),
        ("pmat.sort(x, target=x[0])", ValueError, "sort: the result has shape"),
        ("x.partition(3)", ValueError, "partition: kth 3 is out of range"),
        ("x.argpartition(1.0)", TypeError, "argpartition: kth must be an integer"),
        ("pmat.lexsort([])", TypeError, "lexsort: needs a sequence"),
        ("pmat.lexsort([x, x[0]])", ValueError, "lexsort: the keys must have one shape"),
        ("x.searchsorted(1)", ValueError, "searchsorted: the sorted matrix must be a vector"),
        ("x[0].searchsorted(1, 'up')", ValueError, "searchsorted: side must be"),
        ("x[0].searchsorted(1, sorter=[0, 1])", ValueError, "searchsorted: the sorter has shape"),
        ("x[0].searchsorted(1, sorter=[0, 1, 3])", IndexError, "searchsorted: index 3 is out of range"),
        ("pmat.isin(x, 1, kind='hash')", ValueError, "isin: kind must be"),
        ("pmat.isin(x, [], target=x[0])", ValueError, "isin: the result has shape"),
        ("pmat.interp(x, [1, 2], [1])", ValueError, "interp: xp and fp must be vectors"),
        ("pmat.interp(x, [], [])", ValueError, "interp: xp and fp must be vectors"),
        ("pmat.interp(x, [1], [1], period=0)", ValueError, "interp: period must not be 0"),
        ("pmat.interp(x, [1j], [1])", TypeError, "interp: .*complex"),
        ("pmat.interp(x, [1], [1], left=[1, 2], target=x)", ValueError, "interp: "),
    ],
)
def test_errors_name_the_op_and_write_nothing(path, call, error, message):
    x = PMAT([[3.0, 1, 2], [0, 5, 4]])
    with pytest.raises(error, match=f"^{message}"):
        eval(call)
    assert x.tolist() == [[3, 1, 2], [0, 5, 4]]
