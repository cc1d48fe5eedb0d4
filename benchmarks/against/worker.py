"""Times calls in whichever pmat is on the path. It may be an old one, so this uses little of it.

Each line of input is JSON: a row to prepare, or else a number of calls. The answer is the seconds for one,
or null if this pmat lacks the op.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np

import pmat
from pmat import PMAT

_ALTERNATIVES = 20
_WARMING = 0.005  # Seconds.
_VALUES = np.random.default_rng(0).uniform(0.999, 1.001, 100_003)  # Their products stay in range.


@pmat.fuse
def _logit_gradient(x: PMAT, beta: PMAT, chosen: PMAT) -> PMAT:
    probabilities = beta.dot(x).reshape(*chosen.shape).softmax(0)
    return x.dot((chosen - probabilities).reshape(-1))


def _prepared(
    op: str, axis: int | None, dtype: str, shape: list[int], order: str
) -> Callable[[], object] | None:
    rows, columns = shape
    values = np.resize(_VALUES.astype(dtype), shape if order == "C" else (columns, rows))
    values = values if order == "C" else values.T
    # Masks that decide nothing early.
    x = PMAT({"any": np.less, "all": np.greater}[op](values, 0) if op in ("any", "all") else values)
    if op == "logit_gradient":
        chosen = values[0].reshape(_ALTERNATIVES, -1).copy()
        return partial(_logit_gradient, x, PMAT(np.linspace(-1, 1, rows)), PMAT(chosen))
    method = getattr(x, op, None)
    return method and partial(method, axis, target=method(axis))


def _warm(call: Callable[[], object]) -> None:
    """A quick call gets its kernel only once it has recurred for a while."""
    end = time.perf_counter() + _WARMING
    while time.perf_counter() < end:
        call()


def _seconds(call: Callable[[], object], repeats: int) -> float:
    for _ in range(repeats // 4 + 1):  # To wake its threads and fill the caches.
        call()
    began = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - began) / repeats


def main() -> None:
    pmat.set_backend("numpy")
    print(json.dumps(pmat.__file__), flush=True)
    for request in map(json.loads, sys.stdin):
        if isinstance(request, list):
            call, request = _prepared(*request), 1
            if call:
                _warm(call)
        print(json.dumps(call and _seconds(call, request)), flush=True)


if __name__ == "__main__":
    main()
