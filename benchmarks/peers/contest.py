"""Runs a workload in every library: builds each form, checks it, and then times them all in turns."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from benchmarks.peers.checking import WrongResult, check
from benchmarks.peers.libraries import describe
from benchmarks.peers.libraries.base import Library
from benchmarks.peers.turns import Contender, median_seconds
from benchmarks.peers.workloads import Workload
from benchmarks.report import duration

OURS, COPY = "pmat", "copy"


class Twin(NamedTuple):
    """The same work in another layout, with which pmat takes the place of the peers."""

    name: str
    make: Callable[[], Workload]


class Part(NamedTuple):
    """Some of a workload's work, which pmat does by itself, in turns with the whole."""

    name: str
    make: Callable[[], Workload]
    times: int = 1


@dataclass
class Outcome:
    ours: float
    peers: dict[str, float]
    ceiling: float
    """The time to move the workload's fewest bytes at the speed of the fastest copy."""
    failed: list[str]
    parts: dict[str, float]

    def fastest_peer(self) -> str | None:
        return min(self.peers, key=self.peers.__getitem__, default=None)

    def speed_over(self, peer: str | None) -> float | None:
        return self.peers[peer] / self.ours if peer in self.peers else None

    def cell(self, peer: str) -> str:
        if peer in self.peers:
            return duration(self.peers[peer])
        return "failed" if peer in self.failed else "n/a"


def _checked_forms(library: Library, workload: Workload) -> Iterator[tuple[str, Contender]]:
    operands = [library.upload(each) for each in workload.operands]
    out, dtype = library.upload(workload.blank()), workload.operands[0].dtype
    for call in library.forms(workload, out, operands):
        result = call()
        library.wait(result)
        answer = library.download(result[workload.checked] if workload.is_sampled else result)
        if answer.dtype != dtype:
            raise WrongResult(f"{library.name} gives {answer.dtype}, not {dtype}")
        check(library.name, answer, workload.expected)
        yield library.name, Contender(call, library.wait, every_round=library.name == OURS)
    if library.copy is not None:
        source = workload.operands[0]
        copy = library.copy(out if workload.shape == source.shape else library.upload(source), operands[0])
        library.wait(copy())
        yield COPY, Contender(copy, library.wait, every_round=True)


@dataclass
class Contest:
    ours: Library
    peers: list[Library]
    rounds: int
    only: re.Pattern[str]
    failures: list[str] = field(default_factory=list)

    def wants(self, label: str) -> bool:
        return bool(self.only.search(label.replace("`", "")))

    def run(
        self, label: str, make: Callable[[], Workload], twin: Twin | None = None, parts: Sequence[Part] = ()
    ) -> Outcome:
        """A wrong result of pmat's stops everything. A peer's is reported, and that peer is not timed."""
        workload, failed = make(), []
        try:
            entries = list(_checked_forms(self.ours, workload))
            for other in filter(None, (twin, *parts)):
                forms = _checked_forms(self.ours, other.make())
                entries += [(other.name, contender) for name, contender in forms if name == OURS]
        except WrongResult as error:
            raise WrongResult(f"{label}: {error}") from None
        for peer in [] if twin else self.peers:
            try:
                entries += list(_checked_forms(peer, workload)) if peer.offers(workload) else []
            except Exception as error:
                failed.append(peer.name)
                self.failures.append(f"{peer.name} failed at {label}: {describe(error)}")
                progress(self.failures[-1])

        best: dict[str, float] = {}
        times = median_seconds([contender for _, contender in entries], self.rounds)
        for (name, _), seconds in zip(entries, times, strict=True):
            best[name] = min(seconds, best.get(name, seconds))
        alone = {part.name: part.times * best.pop(part.name) for part in parts}
        progress(f"{label}: " + ", ".join(f"{name} {duration(seconds)}" for name, seconds in best.items()))
        ceiling = best.pop(COPY) * workload.bytes_moved / (2 * workload.operands[0].nbytes)
        return Outcome(best.pop(OURS), best, ceiling, failed, alone)


def progress(line: str) -> None:
    print(line.replace("`", ""), file=sys.stderr, flush=True)
