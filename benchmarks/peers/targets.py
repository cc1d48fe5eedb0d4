"""Tables of workloads against their speed targets."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from benchmarks.peers.contest import Outcome, Part, Twin
from benchmarks.peers.workloads import Workload
from benchmarks.report import Sections, duration, ratio, table, verdict

_LEAST_TIME_FOR_A_SHARE = 20e-6


class Target(NamedTuple):
    speed: float | None
    """The least speed over the peer. `None` reports the ratio without judging it."""
    peer: str | None = None
    """`None` means the fastest."""


class Case(NamedTuple):
    label: str
    make: Callable[[], Workload]
    targets: Sequence[Target]
    twin: Twin | None = None
    parts: Sequence[Part] = ()


def _target_row(label: str, outcome: Outcome, target: Target) -> list[str]:
    peer = target.peer or outcome.fastest_peer()
    speed = outcome.speed_over(peer)
    against = f"{peer}, {outcome.cell(peer)}" if peer else "no peer"
    cells = [label, duration(outcome.ours), against, ratio(speed)]
    if target.speed is None:
        return [*cells, "none", ""]
    return [*cells, f"{target.speed:g}×", verdict(None if speed is None else speed >= target.speed)]


def _floor_row(case: Case, outcome: Outcome) -> list[str]:
    target = case.targets[0]
    speed = outcome.speed_over(target.peer or outcome.fastest_peer())
    allowed = duration(outcome.ours * speed / target.speed) if speed and target.speed else "n/a"
    parts = "; ".join(f"{name}, {duration(seconds)}" for name, seconds in outcome.parts.items())
    return [case.label, allowed, duration(outcome.ours), parts]


def _share_of_copy(outcome: Outcome) -> str:
    # For a tiny matrix, a copy's time is that of the call and says nothing about bandwidth.
    return f"{outcome.ceiling / outcome.ours:.0%}" if outcome.ceiling > _LEAST_TIME_FOR_A_SHARE else "n/a"


def tables(prefix: str, results: Sequence[tuple[Case, Outcome]], peers: Sequence[str]) -> Sections:
    if not results:
        return {}
    verdicts = [_target_row(case.label, got, target) for case, got in results for target in case.targets]
    times = [
        [case.label, duration(got.ours), *map(got.cell, peers), _share_of_copy(got)] for case, got in results
    ]
    sections = {
        f"{prefix}-targets": table(["workload", "pmat", "peer", "speed over it", "target", ""], verdicts),
        f"{prefix}-times": table(["workload", "pmat", *peers, "pmat's share of copy bandwidth"], times),
    }
    if floors := [_floor_row(case, got) for case, got in results if got.parts]:
        header = ["workload", "its target allows", "pmat", "each part alone"]
        sections[f"{prefix}-floors"] = table(header, floors)
    return sections
