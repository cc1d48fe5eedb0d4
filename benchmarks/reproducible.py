"""The speed of reproducible mode, as a share of NumPy's on the host, and of the default mode's on a GPU."""

import argparse
import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import pmat
from benchmarks.report import print_table
from benchmarks.timing import median_seconds

_SECONDS_FOR_A_SAMPLE = 0.005
_BLAS_SPINS_FOR = 0.15  # Seconds after a call, during which its threads would slow pmat's.

_PRODUCTS = [
    *((side, side, side) for side in (512, 1024, 2048)),
    *((2048, 2048, 4), (16, 2048, 2048), (2048, 16, 2048), (200_000, 10, 10), (6, 500_000, 6)),
    *((side, side, 1) for side in (256, 1000, 1024, 3000)),
    *((500_000, 6, 1), (6, 500_000, 1), (1, 1024, 1024), (1, 3000, 3000)),
    *((1, length, 1) for length in (10_000, 100_000, 4_000_000)),
]
_FACTORISATIONS = [
    *((name, (1000, 1000)) for name in ("slogdet", "inv", "cholesky", "qr")),
    *(("inv", (100, 100)), ("qr", (100_000, 20))),
]

Case = tuple[str, Callable[..., Any], list[tuple[int, int]]]


def cases() -> Iterator[Case]:
    for m, k, n in _PRODUCTS:
        yield f"{m:,}×{k:,} times {k:,}×{n:,}", np.matmul, [(m, k), (k, n), (m, n)]
    for name, shape in _FACTORISATIONS:
        yield f"`{name}` of {shape[0]:,}×{shape[1]:,}", getattr(np.linalg, name), [shape]


def _dot(x: pmat.PMAT, y: pmat.PMAT, out: pmat.PMAT) -> None:
    x.dot(y, target=out)


def _seconds(call: Callable[[], object]) -> float:
    (once,) = median_seconds([call], 1)
    return (
        median_seconds([call], 3, round(_SECONDS_FOR_A_SAMPLE / once))[0]
        if once < _SECONDS_FOR_A_SAMPLE
        else once
    )


def _operand(shape: tuple[int, int], dtype: str, function: object) -> pmat.PMAT:
    x = pmat.random.Generator(0).normal(shape, dtype="float32").astype(dtype)
    return x + x.T + len(x) * pmat.eye(len(x), dtype=dtype) if function is np.linalg.cholesky else x


def shares(chosen: list[Case], dtype: str, rounds: int) -> list[float]:
    """From each side's best round. The two cannot take short turns, and a shared host's speed drifts."""
    calls = []
    for _, function, shapes in chosen:
        ours = [_operand(shape, dtype, function) for shape in shapes]
        theirs = [x.mat if x.device_id is None else x for x in ours]
        # NumPy's way to a matrix takes longer than the shortest of these products.
        own, other = (
            _dot if function is np.matmul and isinstance(x[0], pmat.PMAT) else function
            for x in (ours, theirs)
        )
        calls.append((partial(own, *ours), partial(other, *theirs)))
    ours_by_round, theirs_by_round = [], []
    for _ in range(rounds):
        time.sleep(_BLAS_SPINS_FOR)
        with pmat.reproducible():
            ours_by_round.append([_seconds(call) for call, _ in calls])
        theirs_by_round.append([_seconds(call) for _, call in calls])
    return list(np.min(theirs_by_round, axis=0) / np.min(ours_by_round, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtypes", nargs="+", default=["float32", "float64"])
    parser.add_argument("--only", default="", help="a regular expression for the cases")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--typ", help="default: what PMAT_BACKEND names")
    options = parser.parse_args()
    pmat.set_backend(options.typ)
    chosen = [case for case in cases() if re.search(options.only, case[0])]
    columns = [
        [f"{share:.2f}" for share in shares(chosen, dtype, options.rounds)] for dtype in options.dtypes
    ]
    print_table(["case", *options.dtypes], list(zip((case[0] for case in chosen), *columns, strict=True)))


if __name__ == "__main__":
    main()
