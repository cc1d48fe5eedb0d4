"""Whole programs with their steps replayed, beside the peers: results checked first, then timed in turns."""

import argparse
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import pmat
from benchmarks import programs, replayed, report
from benchmarks.peers import turns
from benchmarks.peers.libraries import describe
from benchmarks.programs import NAMES, Results
from benchmarks.replayed import Library
from benchmarks.replayed._libraries import PEERS, CuPy, Replay

OURS = "pmat"
USUAL_PEERS = {"numpy": ["jax.jit", "lax.scan"], "cuda": ["jax.jit", "CuPy"]}


class Times(NamedTuple):
    whole: float
    steps: float


class Entrant:
    """One library's run of one program."""

    def __init__(self, name: str, size: int, library: Library) -> None:
        self._library = library
        self._run: Callable[[], Results] = (
            programs.prepared(name, size, library.asarray)
            if isinstance(library, CuPy)
            else replayed.prepared(name, size, library)
        )
        self.shares: list[float] = []
        """Of each run's time, in its steps."""

    def __call__(self) -> Results:
        self._library.seconds, began = 0, time.perf_counter()
        self._library.wait(results := self._run())
        self.shares.append(self._library.seconds / (time.perf_counter() - began))
        return results


def _on_host(result: Any) -> Any:
    if isinstance(result, pmat.PMAT):
        return result.to_numpy()
    return result.get() if hasattr(result, "get") else result


def checked(name: str, size: int, libraries: dict[str, Library]) -> dict[str, Entrant]:
    """Those that can run the program, once each has agreed with NumPy's run of it unchanged."""
    expected, entrants = programs.prepared(name, size, np.asarray)(), {}
    for label, library in libraries.items():
        try:
            entrant = Entrant(name, size, library)
            for ours, theirs in zip(entrant(), expected, strict=True):
                np.testing.assert_allclose(_on_host(ours), theirs, 1e-6, 1e-8 * np.abs(theirs).max())
        except Exception as error:
            if label == OURS:
                raise
            print(f"{label} is left out of {name}: {describe(error)}", file=sys.stderr)
        else:
            entrants[label] = entrant
    return entrants


def timed(entrants: dict[str, Entrant], rounds: int) -> dict[str, Times]:
    wholes = turns.median_seconds([turns.Contender(each) for each in entrants.values()], rounds)
    return {
        label: Times(whole, whole * statistics.median(entrant.shares))
        for (label, entrant), whole in zip(entrants.items(), wholes, strict=True)
    }


def _over(ours: Times, theirs: Times | None) -> str:
    if theirs is None:
        return "n/a"
    ratios = [mine / other for mine, other in zip(ours, theirs, strict=True) if other]
    whole, *steps = (f"{each:.2f}" if each < 1 else f"**{each:.2f}**" for each in ratios)
    return " ".join([whole, *(f"({each})" for each in steps)])


def _row(name: str, times: dict[str, Times], peers: list[str]) -> list[str]:
    ours = times[OURS]
    own = f"{1000 * ours.whole:.1f} ({1000 * ours.steps:.1f})"
    return [f"`{name}`", own, *(_over(ours, times.get(peer)) for peer in peers)]


def _installed(peers: list[str], typ: str) -> dict[str, Library]:
    libraries: dict[str, Library] = {OURS: Replay(typ)}
    for peer in peers:
        try:
            libraries[peer] = PEERS[peer](typ)
        except (ImportError, RuntimeError, AssertionError) as error:  # The last two: it was built for no GPU.
            print(f"{peer} is missing: {error}", file=sys.stderr)
    return libraries


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.replayed", description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, help=", ".join(NAMES))
    parser.add_argument("--typ", choices=[*USUAL_PEERS], default="numpy")
    parser.add_argument("--size", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=5, help="0 only compiles and checks")
    parser.add_argument("--peers", nargs="*", choices=[*PEERS])
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    options = parser.parse_args()
    peers = USUAL_PEERS[options.typ] if options.peers is None else options.peers
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"no such program: {', '.join(sorted(unknown))}")
    if options.size < 1 or options.rounds < 0:
        parser.error("--size must be at least 1, and --rounds at least 0")
    if options.write and (set(options.names) != set(NAMES) or not options.rounds):
        parser.error("--write needs all the programs, and a round")

    pmat.set_backend(options.typ)
    libraries, rows = _installed(peers, options.typ), []
    header = ["program (its steps alone)", "pmat, ms", *(f"over {peer}" for peer in peers)]
    if options.rounds:
        report.print_table(header)
    failed = []
    for name in options.names:
        try:
            entrants = checked(name, options.size, libraries)
            if options.rounds:
                rows.append(_row(name, timed(entrants, options.rounds), peers))
                report.print_row(rows[-1])  # A run that is cut short has something to show.
        except Exception:
            traceback.print_exc()
            failed.append(name)
    if failed:
        sys.exit(f"These programs failed: {', '.join(failed)}")
    if options.write:
        section = f"{'gpu' if options.typ == 'cuda' else 'cpu'}-replayed"
        report.write_into(report.DOCS / "performance.md", {section: report.table(header, rows)})


if __name__ == "__main__":
    main()
