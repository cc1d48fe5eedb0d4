"""The host's time to queue an op or a replayed step. Run as `python -m benchmarks.gpu_host_time`.

On a GPU that includes the driver's time. The stand-in's own time is left out, and its calls are counted.
"""

import argparse
import itertools
import statistics
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import numpy as np

import pmat
from benchmarks.report import print_table
from pmat import PMAT
from tests import fake_gpu

CALLS_IN_A_ROUND = 40
"""Too few to fill the driver's queue, which would make the host wait for the device."""


def chain(x: PMAT, c: PMAT, r: PMAT, d: PMAT, y: PMAT) -> PMAT:
    return ((x + c) * r).exp() / d - y


def cases() -> dict[str, Callable[[], object]]:
    rng = np.random.default_rng(0)
    x, out, data, hidden, last = (
        PMAT(rng.uniform(0.5, 1, shape), dtype="float32")
        for shape in [(4, 4), (4, 4), (320, 32), (32, 32), (32, 32)]
    )

    def loss(weights: tuple[PMAT, PMAT], batch: PMAT) -> PMAT:
        return (((batch @ weights[0]).tanh() @ weights[1] - batch) ** 2).mean()

    @pmat.fuse(replay=True)
    def train(batch: PMAT) -> object:
        value, gradients = pmat.value_and_grad(loss)((hidden, last), batch)
        for weights, gradient in zip((hidden, last), gradients, strict=True):
            weights -= 1e-4 * gradient
        return value

    batches = itertools.cycle([data[start : start + 32] for start in range(0, 320, 32)])
    return {
        "`x + x`": lambda: x + x,
        "`add` with a target": partial(x.add, x, target=out),
        "`sum`": x.sum,
        "a product by cuBLAS": lambda: hidden @ last,
        "the five-op chain, replayed": partial(pmat.fuse(chain, replay=True), x, x[:, :1], x[0], x[1], x),
        "a two-layer network's step on a new batch, replayed": lambda: train(next(batches)),
    }


def measure(call: Callable[[], object], rounds: int) -> list[str]:
    """Median microseconds, and driver calls if they can be counted."""
    is_counted, samples = fake_gpu.is_active(), []
    for _ in range(rounds + 1):
        pmat.synchronize()
        before = fake_gpu.read_counters() if is_counted else None
        began = time.perf_counter_ns()
        for _ in range(CALLS_IN_A_ROUND):
            call()
        elapsed = time.perf_counter_ns() - began
        spent = fake_gpu.read_counters() - before if before else None
        samples.append(elapsed - (spent.nanoseconds if spent else 0))
    microseconds = statistics.median(samples[1:]) / CALLS_IN_A_ROUND / 1000
    return [f"{microseconds:.1f}", f"{spent.calls / CALLS_IN_A_ROUND:.0f}" if spent else "not counted"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    rounds = max(parser.parse_args().rounds, 1)
    pmat.set_backend("cuda")

    rows = {label: (call, [label]) for label, call in cases().items()}
    # Once a context has been used, every launch is ordered against the other streams. So that comes last.
    for context in (nullcontext(), pmat.Context()):
        with context:
            for call, cells in rows.values():
                cells += measure(call, rounds)

    from pycuda.driver import Device

    print(Device(0).name())
    header = ["call", "µs", "driver calls", "µs in a context", "driver calls"]
    print_table(header, [cells for _, cells in rows.values()])


if __name__ == "__main__":
    main()
