"""The measures of time and memory that benchmarks share."""

import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import pmat


def median_seconds(calls: Sequence[Callable[[], object]], rounds: int, repeats: int = 1) -> list[float]:
    """Each call's median time. The calls take turns, so that a noisy moment costs them all alike."""
    samples: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds + 1):
        for call, times in zip(calls, samples, strict=True):
            pmat.synchronize()
            began = time.perf_counter()
            for _ in range(repeats):
                call()
            pmat.synchronize()
            times.append((time.perf_counter() - began) / repeats)
    return [statistics.median(times[1:]) for times in samples]  # The first round compiles and warms up.


def peak_growth(call: Callable[[], object]) -> int:
    """The most bytes that a call adds to this process's memory. It needs Linux."""

    def peak() -> int:
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])

    Path("/proc/self/clear_refs").write_text("5")  # Brings the recorded peak down to the present use.
    before = peak()
    call()
    return peak() - before
