"""The time of reductions and scans on the CPU, over their time in another checkout.

Each checkout has a process of its own, and they take turns. Each row's best times and median ratio go to
stderr, and the summary to stdout. Build the C extension in both, or the small rows compare only that.
To see how much is noise, name this checkout.
"""

import argparse
import json
import math
import os
import re
import statistics
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks.against.rows import SETS, Row
from benchmarks.report import duration, print_table

_HERE = Path(__file__).resolve().parent
_MOST_TIME = 1.1
_LEAST_TURN, _LONGEST_VISIT = 0.0003, 0.02  # Seconds.
_MOST_TURNS, _FEWEST_TURNS = 5, 1
_SURELY_UNDER = 0.9  # Such rows sit out further rounds.


class Worker:
    def __init__(self, checkout: Path, stack: ExitStack) -> None:
        self._checkout = checkout
        self._process = stack.enter_context(
            subprocess.Popen(
                [sys.executable, _HERE / "worker.py"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | {"PYTHONPATH": str(checkout), "PMAT_WAIT_FOR_COMPILER": "1"},
                text=True,
            )
        )
        if Path(found := self._answer()).resolve().parent != checkout / "pmat":
            sys.exit(f"Python does not import pmat from {checkout}, but from {found}")

    def _answer(self) -> Any:
        assert self._process.stdout
        if not (line := self._process.stdout.readline()):
            sys.exit(f"The process for {self._checkout} has failed")
        return json.loads(line)

    def seconds(self, request: Row | int) -> Any:
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return self._answer()


def _visit(workers: Sequence[Worker], row: Row) -> list[list[float]]:
    """Their times in each of some turns. There are none if one lacks the op."""
    if None in (once := [worker.seconds(row) for worker in workers]):
        return []
    repeats = [math.ceil(_LEAST_TURN / each) for each in once]
    count = min(max(int(_LONGEST_VISIT / sum(once)), _FEWEST_TURNS), _MOST_TURNS)
    return [[worker.seconds(n) for worker, n in zip(workers, repeats, strict=True)] for _ in range(count)]


def _ratio(turns: list[list[float]]) -> float:
    """A shared host's memory changes speed from moment to moment, so only neighbouring times compare."""
    return statistics.median(ours / theirs for ours, theirs in turns)


def _turns(checkouts: Sequence[Path], rows: list[Row], rounds: int) -> dict[Row, list[list[float]]]:
    """A process may be short of a core for seconds on end, so each round has new ones and visits all rows."""
    turns: dict[Row, list[list[float]]] = {row: [] for row in rows}
    for done in range(1, rounds + 1):
        # Of two alike, the one that goes first can be a twelfth slower on large data.
        order = slice(None, None, 1 if done % 2 else -1)
        with ExitStack() as stack:
            workers = [Worker(each, stack) for each in checkouts[order]]
            for row in rows:
                turns[row] += [times[order] for times in _visit(workers, row)]
        if done % 2 == 0:
            rows = [row for row in rows if turns[row] and _ratio(turns[row]) > _SURELY_UNDER]
    return {row: times for row, times in turns.items() if times}


def _cells(ratios: list[float]) -> list[str]:
    over = sum(each > _MOST_TIME for each in ratios)
    return [str(len(ratios)), f"{statistics.median(ratios):.2f}", f"{max(ratios):.2f}", str(over)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.against", description=__doc__)
    parser.add_argument("checkout", type=Path, help="the folder that holds the other pmat/")
    parser.add_argument(
        "--rows", choices=SETS, default="usual", help="`shapes` has tall, wide and Fortran order"
    )
    parser.add_argument("--only", default="", metavar="PATTERN", help="a regular expression to find in a row")
    parser.add_argument("--rounds", type=int, default=6)
    options = parser.parse_args()
    if not (options.checkout / "pmat" / "__init__.py").is_file():
        parser.error(f"{options.checkout} is not a checkout of pmat")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    try:
        rows = [row for row in dict.fromkeys(SETS[options.rows]) if re.search(options.only, row.label)]
    except re.error as error:
        parser.error(f"--only is not a regular expression: {error}")

    groups: dict[str, list[float]] = {}
    checkouts = _HERE.parents[1], options.checkout.resolve()
    for row, turns in _turns(checkouts, rows, options.rounds).items():
        groups.setdefault(row.group, []).append(ratio := _ratio(turns))
        ours, theirs = map(min, zip(*turns, strict=True))
        times = f"{duration(ours):>10} {duration(theirs):>10} {ratio:6.2f}"
        print(f"{times} {'over' * (ratio > _MOST_TIME):4} {row.label}", file=sys.stderr)
    if not groups:
        parser.error(f"no row that both checkouts can run matches {options.only!r}")
    groups["all"] = [ratio for ratios in groups.values() for ratio in ratios]
    header = ["time, over that in the other checkout", "rows", "median", "most", f"over {_MOST_TIME}"]
    print_table(header, [[group, *_cells(ratios)] for group, ratios in groups.items()])


if __name__ == "__main__":
    main()
