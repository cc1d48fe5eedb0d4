import collections
import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import pmat
from pmat import PMAT
from pmat.training import Feed
from tests import paths
from tests.processes import output_of
from tests.training.checks import assert_same, assert_warm_steps_allocate_nothing, endless

TEN = np.arange(10)
IMAGES = np.arange(60).reshape(10, 2, 3)


def digits(batches):
    return " ".join("".join(map(str, batch.to_numpy())) for batch in batches)


def stream(feed):
    return np.concatenate([batch.to_numpy() for batch in feed.batches()])


def test_batches_wrap_and_the_next_epoch_goes_on(path):
    feed = Feed(TEN, 4)
    assert (len(feed), feed.epoch_size, feed.batch_size) == (3, 3, 4)
    assert digits(feed.batches()) == "0123 4567 8901"
    assert digits(feed) == "2345 6789 0123"
    feed.reset()
    assert digits(feed.batches()) == "0123 4567 8901"


def test_epoch_size_counts_batches(path):
    feed = Feed(TEN, 3, epoch_size=2)
    assert [digits(feed), digits(feed)] == ["012 345", "678 901"]


def test_a_batch_may_be_larger_than_the_data(path):
    feed = Feed([0, 1, 2], 7)
    assert [digits(feed), digits(feed)] == ["0120120", "1201201"]
    assert digits(Feed([5], 3, shuffle=True)) == "555"


def test_reading_ahead_loses_no_batch(path):
    feed = Feed(TEN, 2)
    assert digits(itertools.islice(feed, 2)) == "01 23"
    epoch = feed.batches()
    assert digits([next(epoch)]) == "45"
    feed.reset()
    assert digits([next(epoch)]) == "01"
    assert digits([next(feed.batches())]) == "23"
    assert digits(epoch) == "45 67 89"


def test_data_changed_between_epochs_is_seen(path):
    data = np.zeros(4, int)
    feed = Feed(data, 2)
    next(feed.batches())
    data[:] = 1
    assert digits(feed) == "11 11"
    data[:] = 2
    assert digits(feed) == "22 22"


def test_each_array_wraps_from_its_own_rows(path):
    pair = collections.namedtuple("Pair", "left right")
    *_, (left, right) = Feed((IMAGES, -IMAGES), 4)
    *_, named = Feed(pair(IMAGES, TEN), 4)
    *_, batch = Feed({"x1": IMAGES, "x2": IMAGES / 2, "y": TEN > 0}, 4)
    rows = [8, 9, 0, 1]
    assert (type(Feed((TEN,)).buffers), list(batch)) == (tuple, ["x1", "x2", "y"])
    assert_same(left, IMAGES[rows])
    assert_same(right, -IMAGES[rows])
    assert_same(named.right, TEN[rows])
    assert_same(batch["x2"], IMAGES[rows] / 2)
    assert_same(batch["y"], TEN[rows] > 0)


def test_buffers_are_reused_and_the_caller_may_spoil_them(path):
    data = TEN.copy()
    feed, seen = Feed({"x": data}, 4), []
    for batch in feed:
        assert batch["x"] is feed.buffers["x"]
        seen.append(batch["x"].copy())
        batch.pop("x").fill(7)
    assert digits(seen) == "0123 4567 8901"
    np.testing.assert_array_equal(data, TEN)


@pytest.mark.parametrize("count", [2, 16, 17, 1000, 4099])
def test_a_shuffled_pass_visits_every_row_once(count):
    passes = stream(Feed(np.arange(count), 7, epoch_size=count, shuffle=True, seed=1)).reshape(7, count)
    assert (np.sort(passes) == np.arange(count)).all()
    assert len(np.unique(passes, axis=0)) == (2 if count == 2 else 7)


def test_every_order_is_equally_likely():
    passes = stream(Feed(np.arange(5), 5 * 12_000, epoch_size=1, shuffle=True, seed=0)).reshape(-1, 5)
    counts = np.unique(passes, axis=0, return_counts=True)[1]
    assert len(counts) == 120
    assert ((counts - 100) ** 2 / 100).sum() < 173  # The 99.9th percentile of chi-square with 119 degrees.


def test_a_long_shuffle_keeps_no_trace_of_the_order():
    rows = stream(Feed(np.arange(40_000), 40_000, shuffle=True, seed=0))
    for lag in (1, 2, 200):
        assert abs(np.corrcoef(rows[lag:], rows[:-lag])[0, 1]) < 0.02  # Four standard errors.
    assert abs(np.corrcoef(rows, np.arange(40_000))[0, 1]) < 0.02


def test_a_seed_gives_the_same_aligned_batches_everywhere(path):
    with paths.entered(paths.PLAIN):
        expected = stream(Feed(TEN, 4, shuffle=True, seed=5))
    feed = Feed((TEN, PMAT(IMAGES)), 4, shuffle=True, seed=5)
    for (labels, images), rows in zip(feed, expected.reshape(3, 4), strict=True):
        assert_same(labels, rows)
        assert_same(images, IMAGES[rows])
    assert (stream(Feed(TEN, 4, shuffle=True, seed=6)) != expected).any()


def test_without_a_seed_feeds_differ_but_reset_repeats(path):
    feed, other = (Feed(np.arange(50), 20, shuffle=True) for _ in range(2))
    first = stream(feed)
    feed.reset()
    assert (stream(feed) == first).all()
    assert (stream(other) != first).any()


@pytest.mark.parametrize(
    ("stored", "dtype", "expected"),
    [
        ("f8 i8 ?", None, "f8 i8 ?"),
        ("f8 i8 ?", "float32", "f4 i8 ?"),
        ("f8 i8 u1", "int32", "f8 i4 i4"),
        ("u1", "float32", "f4"),
        ("u1 u1", "float32", "f4 f4"),
        ("u1 i8", ("float32", None), "f4 i8"),
        ("f8 i8", ("int16", "float64"), "i2 f8"),
        ("f2 >i4", "float32", "f4 i4"),
    ],
)
def test_dtype_leaves_labels_alone_unless_asked(path, stored, dtype, expected):
    batch = next(Feed(tuple(TEN.astype(code) for code in stored.split()), 2, dtype=dtype).batches())
    for matrix, code in zip(batch, expected.split(), strict=True):
        assert_same(matrix, TEN[:2].astype(code))


def test_dtype_by_key_converts_as_astype_does(path):
    batch = next(Feed({"x": [np.nan, 300.0], "y": [1, 2]}, 2, dtype={"x": "uint8"}).batches())
    assert_same(batch["x"], np.array([0, 255], "uint8"))
    assert_same(batch["y"], np.array([1, 2]))


SOURCES = {
    "dense": lambda: IMAGES,
    "fortran": lambda: np.asfortranarray(IMAGES),
    "reversed": lambda: IMAGES[::-1].copy()[::-1],
    "big-endian": lambda: IMAGES.astype(">i8"),
    "list": IMAGES.tolist,
    "matrix": lambda: PMAT(IMAGES),
    "transposed matrix": lambda: PMAT(IMAGES.T.copy()).T,
    "host matrix": lambda: PMAT(IMAGES, "numpy"),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("dtype", [None, "float32"])
@pytest.mark.parametrize("to_host", [False, True])
def test_any_source_is_fed_without_allocating(path, source, dtype, to_host):
    typ = "numpy" if to_host else pmat.get_backend()
    feed = Feed(SOURCES[source](), 4, dtype=dtype, typ=typ)
    assert feed.buffers.typ == typ
    np.testing.assert_array_equal(stream(feed), IMAGES[np.arange(12) % 10].astype(dtype or int), strict=True)
    assert_warm_steps_allocate_nothing(endless(feed).__next__)


@pytest.mark.parametrize("order", "CF")
def test_a_gradient_sees_each_batch_of_its_function(path, order):
    feed = Feed(np.arange(12.0).reshape(6, 2).copy(order), 2)
    gradient = pmat.grad(lambda w: sum((batch * w).sum() for batch in feed))(pmat.ones(2, "float64"))
    assert gradient.tolist() == [30, 36]


def test_pandas_objects_are_fed_by_position():
    frame = pd.DataFrame({"a": [1.0, 2, 3], "b": [4.0, 5, 6]}, index=[2, 0, 1])
    rows, column = next(Feed((frame, frame["b"]), 2).batches())
    assert_same(rows, np.array([[1.0, 4], [2, 5]]))
    assert_same(column, np.array([4.0, 5]))


def test_a_matrix_is_fed_where_it_is(cuda):
    assert Feed(PMAT(TEN, "numpy")).buffers.typ == "numpy"
    device = PMAT(TEN)
    with pmat.use_backend("numpy"):
        assert [matrix.typ for matrix in Feed((TEN, device)).buffers] == ["cuda", "cuda"]


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    ("stored", "dtype", "row", "order"),
    [("u1", None, (), "C"), ("f4", None, (256,), "C"), ("u1", "f4", (16, 16), "C"), (">f2", "f4", (4,), "F")],
)
def test_a_memory_map_larger_than_ram_is_streamed(path, tmp_path, shuffle, stored, dtype, row, order):
    file, row_bytes = tmp_path / "sparse", np.empty(row, stored).nbytes
    data = np.memmap(file, stored, "w+", shape=(2**40 // row_bytes, *row), order=order)
    file.unlink()  # The map keeps it, and no terabyte file is left for a backup to find.
    data[5] = 3
    stream(Feed(data[:8], 8, shuffle=shuffle, dtype=dtype))  # Compiling is not what is measured.

    tracemalloc.start()
    try:
        rows = stream(Feed(data, 8, epoch_size=3, shuffle=shuffle, seed=0, dtype=dtype))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2**20
    assert (rows.shape, rows.dtype) == ((24, *row), dtype or stored)
    assert np.flatnonzero(rows.reshape(24, -1).any(axis=1)).tolist() == ([] if shuffle else [5])


def test_the_next_batch_is_uploaded_before_this_one_is_used(cuda):
    feed, before = Feed(TEN, 4), pmat.memory_stats()["uploads"]
    assert [pmat.memory_stats()["uploads"] - before for _ in feed] == [2, 3, 3]


def test_batches_are_right_while_work_is_still_queued(cuda):
    feed, context = Feed(np.arange(40.0), 4), pmat.Context()
    totals = pmat.zeros((2, 10))
    with context:
        for step, batch in enumerate(feed):
            batch.sum(target=totals[0, step])
    for step, batch in enumerate(feed):
        with context:
            batch.sum(target=totals[1, step])
    assert_same(totals, np.tile(np.arange(40.0).reshape(10, 4).sum(axis=1), (2, 1)))


def test_feeding_one_gpu_from_another(stand_in):
    script = """
        from pmat.training import Feed
        feed = Feed((PMAT(np.arange(5), "cuda:0"), np.arange(5)), 2, dtype="float32", typ="cuda:1")
        for x, y in feed:
            print(x.device_id, y.device_id, (x + y).to_numpy())
    """
    assert output_of(script, **stand_in).splitlines() == ["1 1 [0. 2.]", "1 1 [4. 6.]", "1 1 [8. 0.]"]


@pytest.mark.parametrize(
    ("data", "options", "error", "text"),
    [
        (np.empty((0, 3)), {}, ValueError, r"data has no rows: its shape is \(0, 3\)"),
        ((TEN, 3), {}, ValueError, r"data\[1\] has no rows"),
        ({}, {}, ValueError, "data is an empty dict"),
        ({"x": TEN, "y": TEN[:9]}, {}, ValueError, r"data\['x'\] has 10, data\['y'\] has 9"),
        ([IMAGES, TEN], {}, ValueError, "pass several arrays as a tuple or a dict"),
        (((TEN, TEN), TEN[:2]), {}, TypeError, "cannot be nested"),
        (["a"], {}, TypeError, "must hold real numbers"),
        (np.ma.masked_less(TEN, 1), {}, ValueError, "masked cells"),
        (TEN.astype("f2"), {}, TypeError, "float16 is not supported.*dtype="),
        (TEN, {"batch_size": 0}, ValueError, "batch_size must be at least 1"),
        (TEN, {"batch_size": 2.0}, TypeError, "batch_size must be an integer"),
        (TEN, {"epoch_size": 0}, ValueError, "epoch_size must be at least 1"),
        (TEN, {"seed": -1}, ValueError, "seed must be at least 0"),
        (TEN, {"typ": "tpu"}, pmat.BackendError, "unknown backend"),
        (TEN, {"dtype": "real"}, TypeError, "is not a dtype"),
        ((IMAGES, TEN), {"dtype": "float32"}, ValueError, "cannot tell which"),
        ((TEN, TEN), {"dtype": ("f4",)}, ValueError, "a tuple of 1"),
        ({"x": TEN}, {"dtype": {"z": "f4"}}, ValueError, r"the keys \['z'\]"),
    ],
)
def test_errors(data, options, error, text):
    with pytest.raises(error, match=rf"^Feed: .*{text}"):
        Feed(data, **options)


def test_a_gradient_passes_through_a_feed_of_a_matrix(path):
    data = pmat.zeros(4, "float64")
    feed = Feed(data, 2, epoch_size=1)
    gradient = pmat.grad(lambda x: data.overwrite(x)[3] + next(iter(feed)).sum())(data)
    assert gradient.tolist() == [1, 1, 0, 1]


def test_a_feed_can_be_made_of_a_value_that_is_traced_or_differentiated():
    def loss(x):
        return sum(batch.sum() for batch in Feed((2 * x).T, 1))

    assert pmat.fuse(loss)(pmat.ones((2, 2, 2))).item() == 16
    assert pmat.grad(loss)(pmat.ones((2, 2, 2))).ravel().tolist() == [2] * 8
