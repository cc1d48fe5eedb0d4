"""The built-in loops with no compiler, beside kernels that are compiled for this machine, and NumPy.

Run as `python -m benchmarks.built_in`.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import pmat
from benchmarks.report import print_table
from benchmarks.timing import median_seconds
from pmat.backends._numpy.loops import Loops


def _softmax(xp: Any, x: Any) -> Any:
    weights = xp.exp(x - x.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


CASES: dict[str, Callable[[Any, Any], Any]] = {
    "`x + x`": lambda xp, x: x + x,
    "`exp(x)`": lambda xp, x: xp.exp(x),
    "`exp(x[:, ::2])`": lambda xp, x: xp.exp(x[:, ::2]),
    "`x.sum(0)`": lambda xp, x: x.sum(0),
    "`x.var(1)`": lambda xp, x: x.var(1),
    "`x[:200] @ x`, reproducible": pmat.reproducible()(lambda xp, x: x[:200] @ x),
    "fused `tanh(2 * x + 1) * x`": lambda xp, x: xp.tanh(2 * x + 1) * x,
    "fused softmax, written out": _softmax,
}


def milliseconds(xp: Any, side: int, rounds: int) -> dict[str, float]:
    found = {}
    for dtype in ("float32", "float64"):
        x = xp.asarray(np.random.default_rng(0).normal(size=(side, side)).astype(dtype))
        for label, case in CASES.items():
            function: Any = partial(case, xp)
            if xp is pmat and label.startswith("fused"):
                function = pmat.fuse(function)
            found[f"{label}, {dtype}"] = 1000 * median_seconds([partial(function, x)], rounds)[0]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(milliseconds(pmat, options.side, options.rounds)))
        return

    def child(**variables: str) -> Any:
        command = [sys.executable, "-W", "ignore", "-m", __spec__.name, "--child", *sys.argv[1:]]
        return json.loads(subprocess.check_output(command, env={**os.environ, **variables}))

    columns = {"NumPy": milliseconds(np, options.side, options.rounds), "compiled": child(PMAT_LOOPS="off")}
    for level in reversed(Loops().levels):
        columns[f"`{level}`"] = child(PMAT_LOOPS=level, CXX="false")
    rows = [[label, *(f"{each[label]:.2f}" for each in columns.values())] for label in columns["NumPy"]]
    print_table(["milliseconds", *columns], rows)


if __name__ == "__main__":
    main()
