"""The time of every public function and method over NumPy's, on the CPU, in one run.

Each case goes to stderr as it is timed, and the summary to stdout.
"""

import argparse
import re
import statistics
import sys
from typing import NamedTuple

import numpy as np

import pmat
from benchmarks.functions import timing
from benchmarks.functions.cases import CASES, Case, Operands
from benchmarks.peers import report
from benchmarks.peers.checking import WrongResult

FAMILIES = list(dict.fromkeys(case.family for case in CASES))
_FEWEST_LARGE = 10_000
_FEWEST_BULK = 100_000  # From here up, the work of a call should hide its fixed cost.
_SECOND_LOOK = 4  # Times as many rounds.
_WORST_SHOWN = 6
_DISPATCHED = "np.abs(x)", "np.shape(x)", "np.empty(16, like=x)"
_NEAR = 2e-6  # Seconds. A view misses by the fixed cost of a call at any size, and would crowd out the rest.


class Timed(NamedTuple):
    case: Case
    ours: float
    limit: float
    ratio: float
    """Of pmat's time to NumPy's."""

    @property
    def is_over(self) -> bool:
        return self.ours > self.limit

    @property
    def is_far(self) -> bool:
        return self.ours > self.limit + _NEAR


def _timed(case: Case, operands: Operands, rounds: int) -> Timed:
    """A case that seems over is timed again, for longer, and that stands whichever way it falls."""
    size = operands["size"]
    for turns in (rounds, _SECOND_LOOK * rounds):
        ours, theirs = timing.seconds(case, operands, turns)
        limit = 1.2 * theirs if size >= _FEWEST_LARGE else 1.5 * theirs + 0.5e-6
        if not (timed := Timed(case, ours, limit, ours / theirs)).is_over:
            break
    times = f"{report.duration(ours):>10} {report.duration(theirs):>10} {timed.ratio:6.2f}"
    print(f"{size:>10,} {times} {'over' * timed.is_over:4} {case.ours}", file=sys.stderr)
    return timed


def _cell(timed: list[Timed]) -> str:
    mean = statistics.geometric_mean(each.ratio for each in timed)
    return f"{mean:.2f} ({sum(each.is_over for each in timed)})"


def summary(found: dict[int, list[Timed]]) -> str:
    rows = []
    for family in (*FAMILIES, "all"):
        columns = [[x for x in timed if family in (x.case.family, "all")] for timed in found.values()]
        if columns[0]:
            rows.append([family, str(len(columns[0])), *map(_cell, columns)])
    header = ["time over NumPy's: geometric mean (cases over the limit)", "cases", *map("{:,}".format, found)]
    lines = [report.table(header, rows), ""]
    for size, timed in found.items():
        over = sorted((each for each in timed if each.is_over), key=lambda each: -each.ratio)
        far = [each for each in over if each.is_far]
        worst = "; ".join(f"`{each.case.ours}` {each.ratio:.1f}" for each in far[:_WORST_SHOWN])
        line = f"- At {size:,} elements {len(over)} are over, {len(far)} by more than {_NEAR * 1e6:g} µs."
        lines.append(f"{line} The worst of those: {worst}." if far else line)
    if bulk := [each for size, timed in found.items() if size >= _FEWEST_BULK for each in timed]:
        over_at_any = {each.case for each in bulk if each.is_over}
        far_at_any = {each.case for each in bulk if each.is_far}
        lines.append(
            f"- From {_FEWEST_BULK:,} elements up {len(over_at_any)} are over at some size, "
            f"{len(far_at_any)} by more than {_NEAR * 1e6:g} µs."
        )
    floors = (f"{report.duration(timing.dispatch_seconds(code))} for `{code}`" for code in _DISPATCHED)
    lines.append(f"- NumPy's dispatch to an array type that does nothing takes {', '.join(floors)}.")
    return "\n".join(lines).strip()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.functions", description=__doc__)
    parser.add_argument("families", nargs="*", default=FAMILIES, help=", ".join(FAMILIES))
    parser.add_argument("--sizes", type=int, nargs="+", default=[16, 10_000, 100_000, 1_000_000])
    parser.add_argument("--rounds", type=int, default=9, help="the most turns that each library takes")
    either = parser.add_mutually_exclusive_group()
    either.add_argument(
        "--only", default="", metavar="PATTERN", help="a regular expression to find in a case"
    )
    either.add_argument("--write", action="store_true", help="put the summary in docs/performance.md")
    options = parser.parse_args()
    if unknown := set(options.families) - set(FAMILIES):
        parser.error(f"there is no family {unknown.pop()!r}")
    if min(options.sizes) < 16:
        parser.error("--sizes must be at least 16")
    try:
        cases = [
            case for case in CASES if case.family in options.families and re.search(options.only, case.ours)
        ]
    except re.error as error:
        parser.error(f"--only is not a regular expression: {error}")
    if not cases:
        parser.error(f"no case matches {options.only!r}")

    found = {}
    with pmat.use_backend("numpy"), np.errstate(all="ignore"):
        for size in options.sizes:
            operands = Operands(size)
            found[size] = [_timed(case, operands, options.rounds) for case in cases]
    print(text := summary(found))
    if options.write:
        report.write_into(report.DOCS / "performance.md", {"cpu-ops": text})


if __name__ == "__main__":
    try:
        main()
    except WrongResult as error:
        sys.exit(f"Stopped at a wrong result. {error}")
