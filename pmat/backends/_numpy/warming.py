"""Launches that give way to better ones. Plans and scripts keep their launches, so these change in place."""

from collections.abc import Callable
from functools import partial
from itertools import cycle
from time import perf_counter
from typing import Any

from pmat._ir.kernels import Launch
from pmat._native import extension

FEWEST_CALLS = 32  # They cost about as much as to find a kernel.
SAMPLED = 16  # Of so many quick calls one is timed, since the timing may take longer than the call.
_QUICK = 1e-5  # Seconds.


def _redirect(switch: "partial[Any]", function: Callable[..., object], *leading: object) -> None:
    """Make `switch` call `function`, with no Python between them."""
    # With a dict of its own, it is not merged into a `partial` that is made of it.
    switch.__setstate__((function, leading, None, {}))  # type: ignore[attr-defined]


def watched(launch: Launch, note: Callable[[float], None], successor: Callable[[], Launch | None]) -> Launch:
    """`launch`, until there is a `successor`. `note` is told the seconds that it takes meanwhile."""
    calls, spent, stands_for = 0, 0.0, 1
    # Threads may each find one. The first stays, since a call through a `partial` only borrows its function.
    successors: list[Launch] = []

    def timed(*arguments: Any) -> None:
        nonlocal calls, spent, stands_for
        if not successors and (better := successor()):
            successors.append(better)
        if successors:
            _redirect(switch, successors[0])
            switch(*arguments)
            return
        started = perf_counter()
        launch(*arguments)
        seconds = perf_counter() - started
        note(stands_for * seconds)
        calls, spent = calls + 1, spent + seconds
        if extension and calls == FEWEST_CALLS and spent < calls * _QUICK:
            stands_for = SAMPLED
            _redirect(switch, extension.call_next, cycle([timed, *[launch] * (SAMPLED - 1)]))

    _redirect(switch := partial(timed), timed)
    return switch


def warming(launch: Launch, better: Callable[[], Launch], seconds: float = 0) -> Launch:
    """`launch`, until it has had `FEWEST_CALLS` and taken so long in all. Then what `better` returns."""
    calls, spent, wanted = 0, 0.0, FEWEST_CALLS

    def note(more: float) -> None:
        nonlocal calls, spent
        calls, spent = calls + 1, spent + more

    def successor() -> Launch | None:
        nonlocal wanted
        if calls < wanted or spent < seconds:
            return None
        wanted = 1000 * calls  # If this is interrupted, the next calls are not held up by it too.
        return better()

    return watched(launch, note, successor)
