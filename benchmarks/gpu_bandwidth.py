"""GPU kernels as a share of the bandwidth of a device-to-device copy, measured in the same run.

An op is credited with the fewest bytes that it could move: each large operand read once, and the result
written once. Run as `python -m benchmarks.gpu_bandwidth`.
"""

import argparse
import math
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

import pmat
from benchmarks.peers.libraries.with_pmat import chain
from benchmarks.report import DOCS, print_row, print_table
from benchmarks.timing import median_seconds
from pmat import PMAT

DTYPES = ("float32", "float64")
LEAST_KEPT = 0.9


class Case(NamedTuple):
    label: str
    call: Callable[[], object]
    elements_moved: int


class Buffers:
    def __init__(self, size: int, dtype: str) -> None:
        block = PMAT(np.random.default_rng(0).uniform(0.5, 2, min(size, 2**20)), dtype=dtype)
        self.size = size
        self.x, self.y, self.out = (pmat.empty(size, dtype) for _ in range(3))
        pmat.copyto(self.x.reshape(-1, block.size), block)
        pmat.copyto(self.y.reshape(-1, block.size), block[::-1])

    def shaped(self, rows: int, columns: int) -> list[PMAT]:
        return [each[: rows * columns].reshape(rows, columns) for each in (self.x, self.y, self.out)]

    def copier(self) -> Callable[[], object]:
        from pycuda.driver import memcpy_dtod

        return partial(memcpy_dtod, self.out.mat.ptr, self.x.mat.ptr, self.x.mat.nbytes)


@pmat.fuse
def standardise(x: PMAT, axis: int) -> PMAT:
    return (x - x.mean(axis, keepdims=True)) / x.std(axis, keepdims=True)


def elementwise_cases(buffers: Buffers, rows: int, columns: int, kind: str) -> Iterator[Case]:
    x, y, out = buffers.shaped(rows, columns)
    if kind == "square":
        yield Case("`add`", partial(x.add, y, target=out), 3 * x.size)
        for name in ("exp", "log", "tanh"):
            yield Case(f"`{name}`", partial(getattr(x, name), target=out), 2 * x.size)
        half = x[:, : columns // 2]
        yield Case(
            "`add`, half of each row", partial(half.add, 1, target=out[:, : columns // 2]), 2 * half.size
        )
        yield Case("`add`, reversed", partial(x[::-1, ::-1].add, 1, target=out), 2 * x.size)
        yield Case("`add`, C and Fortran order", partial(x.add, y.T, target=out), 3 * x.size)
    column, row = y[:, 0].copy(), y[0].copy()
    yield Case(f"`add_col_vec`, {kind}", partial(x.add_col_vec, column, target=out), 2 * x.size + rows)
    yield Case(f"`divide_by_row`, {kind}", partial(x.divide_by_row, row, target=out), 2 * x.size + columns)
    if kind in ("square", "odd"):
        yield Case(
            f"fused chain, {kind}", partial(chain, x, column, row, row.copy(), y, target=out), 3 * x.size
        )
    yield Case(f"transpose, {kind}", partial(pmat.copyto, out.reshape(columns, rows), x.T), 2 * x.size)


def line_cases(buffers: Buffers, rows: int, columns: int, kind: str) -> Iterator[Case]:
    x, _, out = buffers.shaped(rows, columns)
    reductions = ("sum", "max", "argmax", "var", "logsumexp") if kind == "square" else ("sum",)
    for name in reductions:
        for axis in (None, 0, 1) if (name, kind) == ("sum", "square") else (0, 1):
            result = getattr(x, name)(axis)
            call = partial(getattr(x, name), axis, target=result)
            yield Case(f"`{name}({axis})`, {kind}", call, x.size + result.size)
    if kind in ("rows", "wide"):
        axis = int(kind == "rows")
        yield Case(
            f"fused `(x - mean) / std` on axis {axis}, {kind}",
            partial(standardise, x, axis, target=out),
            2 * x.size,
        )
    for name in ("softmax", "cumsum"):
        for axis in (0, 1):
            yield Case(f"`{name}({axis})`, {kind}", partial(getattr(x, name), axis, target=out), 2 * x.size)


def shapes(size: int) -> dict[str, tuple[int, int]]:
    side = math.isqrt(size) // 64 * 64
    return {
        "square": (side, side),
        "odd": (side - 1, side - 3),
        "rows": (size // 1000, 1000),
        "tall": (size // 20, 20),
        "wide": (20, size // 80 * 4),
    }


def cases(buffers: Buffers) -> Iterator[Case]:
    for family in (elementwise_cases, line_cases):
        for kind, shape in shapes(buffers.size).items():
            yield from family(buffers, *shape, kind)


def recorded_shares() -> dict[str, list[float]]:
    """Those of the last run on a GPU, by label."""
    table = (DOCS / "performance.md").read_text(encoding="utf-8").partition("<!-- gpu-bandwidth:begin")[2]
    rows = re.findall(r"^\| (.+) \| (\d+)% \| (\d+)% \|$", table, re.MULTILINE)
    return {label: [int(each) / 100 for each in shares] for label, *shares in rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log2-size", type=int, choices=range(12, 32), default=27, metavar="N")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    size: int = 2**options.log2_size
    rounds, repeats = options.rounds, 2 * options.rounds
    pmat.set_backend("cuda")

    from pycuda.driver import Device

    every = [Buffers(size, dtype) for dtype in DTYPES]
    copies = [buffers.copier() for buffers in every]
    sizes = ", ".join(f"{kind} is {rows:,}×{columns:,}" for kind, (rows, columns) in shapes(size).items())
    print(f"{Device(0).name()}; {sizes}")
    print_table(["op", *DTYPES])

    def speed(buffers: Buffers, copy: Callable[[], object]) -> str:
        return f"{2 * buffers.x.mat.nbytes / median_seconds([copy], rounds, repeats)[0] / 1e9:,.0f}"

    def share(case: Case, copy: Callable[[], object]) -> float:
        copy_time, time = median_seconds([copy, case.call], rounds, repeats)
        return case.elements_moved / time / (2 * size / copy_time)

    def microseconds(dtype: str) -> str:
        small = pmat.ones((4, 4), dtype)
        (time,) = median_seconds([partial(small.add, small, target=small.copy())], rounds, 100 * repeats)
        return f"{1e6 * time:.1f}"

    print_row(["copy, GB/s", *map(speed, every, copies)])
    recorded, losses = recorded_shares(), []
    for row in zip(*map(cases, every), strict=True):
        label, shares = row[0].label, [*map(share, row, copies)]
        print_row([label, *(f"{each:.0%}" for each in shares)])
        for dtype, now, before in zip(DTYPES, shares, recorded.get(label, ()), strict=False):
            if now < LEAST_KEPT * before:
                losses.append(f"- {label}, {dtype}: {now:.0%}, from {before:.0%}")
    print_row(["4×4 `add`, µs for each call", *map(microseconds, DTYPES)])
    print(f"\nBelow {LEAST_KEPT} of their share in docs/performance.md:", *losses or ["none"], sep="\n")


if __name__ == "__main__":
    main()
