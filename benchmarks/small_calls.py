"""The fixed cost of a call: its time on 4x4 beside NumPy's. Run as `python -m benchmarks.small_calls`."""

import argparse
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

import pmat
from benchmarks.report import print_table

CALLS = """
x + y; x * 2.0; scalar * x; x + array; x.T + y; x ** 2; x > 0; -x; z += y; s + s; x @ y; v @ v; i + 1; m & m
x.shape; x.dtype; len(x); x.T; x[3]; x[1, 2]; x[:, None]; x[1:3]; x.reshape(-1); x[i]; x[m]
z[1] = v; z[1, 2] = 3.0; z[1] += v; z[m] = 0; z[i] = y; float(s); bool(s); s.item(); x.copy(); x.astype("f4")
x.sum(); x.sum(0); x.max(axis=1, keepdims=True); x.argmax(); m.any(); x.cumsum(0)
np.exp(x); np.add(x, y, out=z); np.maximum(x, 0); np.logaddexp(0, x); np.where(m, x, 0.0); np.clip(x, 0, 1)
np.sum(x, axis=0); np.dot(x, y); np.einsum("ij,ij->i", x, y); np.linalg.norm(x); np.linalg.solve(x, v)
np.zeros_like(x); np.zeros((4, 4), like=x); np.concatenate([x, y]); np.split(x, 2); np.sort(v); np.nonzero(m)
"""
FACTOR, MICROSECONDS = 1.5, 0.5
_REPEATS = 1000


def _names(convert: Callable[[Any], Any]) -> dict[str, Any]:
    a = np.random.default_rng(0).uniform(0.5, 1.5, (4, 4))
    arrays = {"x": a, "y": a.T, "z": a, "v": a[0], "m": a > 1, "i": np.array([2, 0, 1, 3])}
    names = {name: convert(array.copy()) for name, array in arrays.items()}
    return {**names, "s": names["x"].sum(), "scalar": np.float64(2), "array": a, "np": np}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.small_calls", description=__doc__)
    parser.add_argument("text", nargs="?", default="", help="time only the calls that have this in them")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()

    rows = []
    for call in CALLS.strip().replace("\n", "; ").split("; "):
        if options.text in call:
            timers = [timeit.Timer(call, "global z", globals=_names(f)) for f in (pmat.asarray, np.asarray)]
            rounds = [[1e6 * t.timeit(_REPEATS) / _REPEATS for t in timers] for _ in range(options.rounds)]
            ours, theirs = map(min, zip(*rounds, strict=True))
            verdict = "met" if ours <= FACTOR * theirs + MICROSECONDS else "**missed**"
            rows.append([f"`{call}`", f"{theirs:.2f}", f"{ours:.2f}", verdict])
    print_table(["call", "NumPy, µs", "pmat, µs", f"within {FACTOR}× and {MICROSECONDS} µs"], rows)


if __name__ == "__main__":
    main()
