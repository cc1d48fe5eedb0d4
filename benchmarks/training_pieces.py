"""What lookups and translations cost, and whether a feed's uploads hide behind the work.

Run as `python -m benchmarks.training_pieces`.
"""

import argparse
from collections.abc import Iterator
from functools import partial

import numpy as np

import pmat
from benchmarks.report import print_table
from benchmarks.timing import median_seconds
from pmat import PMAT
from pmat.training import Feed

WIDTH = 100
Row = tuple[str, float, str, float]
"""A case and its time, then the case to compare it with and that one's time."""


def lookups(count: int, rounds: int) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    values = PMAT(rng.random((count, WIDTH), np.float32))
    table, larger = pmat.zeros((count, WIDTH), "float32"), pmat.zeros((30 * count, WIDTH), "float32")
    spread = rng.integers(count, size=count)
    even, crowded, far = PMAT(spread), PMAT(np.where(rng.random(count) < 0.5, 7, spread)), PMAT(30 * spread)
    copy, gather, scatter, in_larger, with_crowd = median_seconds(
        [
            partial(pmat.copyto, table, values),
            partial(table.slice_rows, even, pmat.empty_like(values)),
            partial(table.add_rows_slice, even, values),
            partial(larger.add_rows_slice, far, values),
            partial(table.add_rows_slice, crowded, values),
        ],
        rounds,
    )
    yield "`slice_rows`", gather, "a copy of as many rows", copy
    yield "`add_rows_slice`", scatter, "a copy of as many rows", copy
    yield "the same, in a table 30 times as large", in_larger, "`add_rows_slice`", scatter
    yield "the same, with half the indices equal", with_crowd, "`add_rows_slice`", scatter


def translations(count: int, rounds: int) -> Iterator[Row]:
    """From 32×32 pixels of 3 channels to 24×24."""
    rng = np.random.default_rng(0)
    images, offsets = PMAT(rng.random((count, 3072), np.float32)).T, PMAT(rng.integers(-4, 5, (2, count)))
    crops = [partial(images.copy(order).generate_translations, 32, 24, *offsets) for order in "CF"]
    in_c_order, in_fortran_order = median_seconds([partial(crop, crop()) for crop in crops], rounds)
    yield f"translations of {count:,} images in C order", in_c_order, "Fortran order", in_fortran_order


def feeding(side: int, rounds: int) -> Iterator[Row]:
    data = np.random.default_rng(0).random((8 * side, side), np.float32)
    feed, weights = Feed(data, side), PMAT(data[:side])
    batch, out = pmat.empty_like(weights), pmat.empty_like(weights)

    def work(x: PMAT) -> None:
        for _ in range(4):
            x.dot(weights, target=out)

    def fed() -> None:
        for each in feed.batches():
            assert isinstance(each, PMAT)
            work(each)

    def in_turn() -> None:
        for start in range(0, len(data), side):
            work(pmat.copyto(batch, data[start : start + side]))

    fed_time, turn_time = median_seconds([fed, in_turn], rounds)
    yield "an epoch from a `Feed`", fed_time, "uploading and working in turn", turn_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--indices", type=int, default=150_000)
    parser.add_argument("--images", type=int, default=4096)
    parser.add_argument("--side", type=int, default=2048, help="the feed's batches are this square")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--typ", help="default: what PMAT_BACKEND names")
    options = parser.parse_args()
    pmat.set_backend(options.typ)
    rows = [*lookups(options.indices, options.rounds), *translations(options.images, options.rounds)]
    if pmat.get_backend() != "numpy":
        rows += feeding(options.side, options.rounds)
    cells = [[case, f"{1e3 * time:.2f}", other, f"{time / base:.2f}"] for case, time, other, base in rows]
    print_table(["case", "ms", "compared with", "time ratio"], cells)


if __name__ == "__main__":
    main()
