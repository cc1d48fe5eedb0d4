"""The step is the program's own round of five updates."""

from benchmarks.programs import Array, Results
from benchmarks.programs.nmf import MOST_ROUNDS, five_updates, summary
from benchmarks.replayed import Library


def run(library: Library, counts: Array, w: Array, h: Array) -> Results:
    rounds = min(len(counts) // 5, MOST_ROUNDS)
    factors, divergences = library.plain(library.scan(five_updates, (w.copy(), h.copy()), rounds, counts))
    return summary(divergences, *factors)
