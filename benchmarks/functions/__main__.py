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
from benchmarks import report
from benchmarks.functions import timing
from benchmarks.functions.cases import CASES, Case, Operands
from benchmarks.peers.checking import WrongResult

FAMILIES = list(dict.fromkeys(case.family for case in CASES))
_FEWEST_LARGE = 10_000
_FEWEST_BULK = 100_000  # From here up, the work of a call should hide its fixed cost.
_SECOND_LOOK = 4  # Times as many rounds.
_WORST_SHOWN = 6
_NEAR = 2e-6  # Seconds. A view misses by the fixed cost of a call at any size, and would crowd out the rest.


class Timed(NamedTuple):
    case: Case
    ours: float
    limit: float
    ratio: float
    """Of pmat's time to NumPy's."""
    floor: float | None = None
    """NumPy's dispatch alone, if the case is over and is a call that NumPy hands on."""

    @property
    def is_over(self) -> bool:
        return self.ours > self.limit

    @property
    def is_far(self) -> bool:
        return self.ours > self.limit + _NEAR

    @property
    def is_out_of_reach(self) -> bool:
        """Whether no array type can meet the limit."""
        return self.floor is not None and self.floor > self.limit


def _timed(case: Case, operands: Operands, rounds: int) -> Timed:
    """A case that seems over is timed again, for longer, and that stands whichever way it falls."""
    size = operands["size"]
    for turns in (rounds, _SECOND_LOOK * rounds):
        ours, theirs = timing.seconds(case, operands, turns)
        limit = 1.2 * theirs if size >= _FEWEST_LARGE else 1.5 * theirs + 0.5e-6
        if not (timed := Timed(case, ours, limit, ours / theirs)).is_over:
            break
    else:
        timed = timed._replace(floor=timing.floor_seconds(case, operands, turns))
    times = f"{report.duration(ours):>10} {report.duration(theirs):>10} {timed.ratio:6.2f}"
    floor = f"  # dispatch alone: {report.duration(timed.floor)}" if timed.floor else ""
    print(f"{size:>10,} {times} {'over' * timed.is_over:4} {case.ours}{floor}", file=sys.stderr)
    return timed


def _cell(timed: list[Timed]) -> str:
    mean = statistics.geometric_mean(each.ratio for each in timed)
    return f"{mean:.2f} ({sum(each.is_over for each in timed)})"


def _floors(found: dict[int, list[Timed]]) -> str:
    """A row for each case that has a floor, and each verdict. It is from a large size if one has it."""
    rows: dict[tuple[Case, bool], list[str]] = {}
    for size in sorted(found, key=lambda size: size < _FEWEST_LARGE):
        for each in found[size]:
            if each.floor is not None:
                times = (f"{1e9 * time:,.0f}" for time in (each.limit, each.floor, each.ours - each.floor))
                row = [f"`{each.case.ours}`", f"{size:,}", *times, "no" if each.is_out_of_reach else "yes"]
                rows.setdefault((each.case, each.is_out_of_reach), row)
    header = ["over the limit", "elements", "limit, ns", "dispatch alone", "pmat adds", "is there room?"]
    return report.table(header, rows.values()) if rows else ""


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
        line += f" The worst of those: {worst}." * bool(far)
        beyond = sum(each.is_out_of_reach for each in over)
        line += f" No array type can meet {beyond}, which leaves {len(over) - beyond}." * bool(beyond)
        lines.append(line)
    if bulk := [each for size, timed in found.items() if size >= _FEWEST_BULK for each in timed]:
        over_at_any = {each.case for each in bulk if each.is_over}
        far_at_any = {each.case for each in bulk if each.is_far}
        lines.append(
            f"- From {_FEWEST_BULK:,} elements up {len(over_at_any)} are over at some size, "
            f"{len(far_at_any)} by more than {_NEAR * 1e6:g} µs."
        )
    return "\n".join([*lines, "", _floors(found)]).strip()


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
