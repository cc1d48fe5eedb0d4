"""A few workloads from 4×4 to 16M elements, in both orders."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks.peers import workloads
from benchmarks.peers.contest import Contest, Outcome
from benchmarks.report import Sections, dimensions, ratio, table

DTYPE = "float32"
SIDES = (4, 16, 64, 256, 1024, 4096)
ORDERS: dict[workloads.Order, str] = {"C": "C order", "F": "Fortran order"}
WORKLOADS: dict[str, Callable[..., workloads.Workload]] = {
    "fused chain": workloads.chain,
    "add": partial(workloads.elementwise, "add"),
    "exp": partial(workloads.elementwise, "exp"),
    "sum(0)": partial(workloads.total, 0),
    "softmax(1)": partial(workloads.softmax, 1),
}


class Line(NamedTuple):
    workload: str
    order: workloads.Order


Sweep = dict[Line, dict[int, Outcome]]
"""Outcomes by the side of the square matrix."""


def measure(contest: Contest) -> Sweep:
    sweep: Sweep = {}
    for name, make in WORKLOADS.items():
        for order, order_name in ORDERS.items():
            for side in SIDES:
                label = f"sweep {name}, {order_name}, {dimensions((side, side))}"
                if contest.wants(label):
                    outcome = contest.run(label, partial(make, (side, side), DTYPE, order))
                    sweep.setdefault(Line(name, order), {})[side] = outcome
    return sweep


def _cell(outcome: Outcome | None) -> str:
    if outcome is None or (peer := outcome.fastest_peer()) is None:
        return "n/a"
    text = ratio(outcome.speed_over(peer))
    return text if outcome.ours <= outcome.peers[peer] else f"**{text}** {peer}"


def tables(sweep: Sweep) -> Sections:
    header = [f"speed over the fastest peer, {DTYPE}", *(dimensions((side, side)) for side in SIDES)]
    rows = [
        [f"{line.workload}, {ORDERS[line.order]}", *(_cell(outcomes.get(side)) for side in SIDES)]
        for line, outcomes in sweep.items()
    ]
    return {"cpu-sweep": table(header, rows)} if rows else {}
