"""The time of whole programs over NumPy's, in one run. Run as `python -m benchmarks.programs [name ...]`."""

import argparse
import statistics
import tracemalloc
from collections.abc import Callable

import numpy as np

import pmat
from benchmarks import report
from benchmarks.programs import NAMES, Results, prepared
from benchmarks.timing import median_seconds
from pmat._native import extension

PLOT = "performance-programs.png"
GROWTH = 10


def _both(name: str, size: int) -> list[Callable[[], Results]]:
    return [prepared(name, size, convert) for convert in (pmat.asarray, np.asarray)]


def _peak_bytes(call: Callable[[], Results]) -> int:
    """Beyond the inputs. NumPy reports its arrays to `tracemalloc`, and matrices on the host are such."""
    if extension:
        extension.clear_shelves()  # The small arrays that it keeps for reuse would go uncounted.
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def _speed(times: dict[str, list[float]]) -> str:
    ratios = [ours / theirs for ours, theirs in times.values()]
    rows = [[f"`{name}`", f"{1000 * t:.0f}", f"{ours / t:.2f}"] for name, (ours, t) in times.items()]
    rows.append(["geometric mean", "", f"{statistics.geometric_mean(ratios):.2f}"])
    return report.table(["program", "NumPy, ms", "pmat over NumPy"], rows)


def _growth(times: dict[str, list[float]], size: int, rounds: int) -> str:
    rows = []
    for name, before in times.items():
        small, large = _both(name, size), _both(name, GROWTH * size)
        after = median_seconds(large, rounds)
        peaks = [[_peak_bytes(call) for call in calls] for calls in (small, large)]
        growths = [new / old for pair in ((before, after), peaks) for old, new in zip(*pair, strict=True)]
        overs = [ours / theirs for ours, theirs in (after, peaks[1])]
        rows.append([f"`{name}`", *(f"{each:.1f}×" for each in growths), *(f"{each:.2f}" for each in overs)])
    header = [
        "pmat's time",
        "NumPy's",
        "pmat's memory",
        "NumPy's",
        "time over NumPy's",
        "memory over NumPy's",
    ]
    return report.table([f"at {GROWTH} times the size", *header], rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.programs", description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, help=", ".join(NAMES))
    parser.add_argument("--size", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--growth", action="store_true", help=f"also time and memory at {GROWTH} times the size"
    )
    parser.add_argument("--write", action="store_true", help="update docs/performance.md and its plot")
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"no such program: {', '.join(sorted(unknown))}")
    if min(options.size, options.rounds) < 1:
        parser.error("--size and --rounds must be at least 1")
    if options.write:
        if set(options.names) != set(NAMES):
            parser.error("--write needs all the programs")
        from benchmarks.programs import _chart  # Only this needs matplotlib.

    times = {name: median_seconds(_both(name, options.size), options.rounds) for name in options.names}
    sections = {"programs": _speed(times)}
    print(sections["programs"], flush=True)
    if options.growth:
        sections["programs-growth"] = _growth(times, options.size, options.rounds)
        print(f"\n{sections['programs-growth']}")
    if options.write:
        _chart.save(times, report.DOCS / PLOT)
        plot = {"programs-plot": f"![Each program's time over NumPy's]({PLOT})"}
        report.write_into(report.DOCS / "performance.md", plot | sections)


if __name__ == "__main__":
    main()
