"""Steps that name what they take, and the script that is made of them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

from pmat._ir.failures import FAILURES, named_failure
from pmat._ir.layout import Layout
from pmat._ir.script import Script, Step

_REFUSALS = MemoryError, OverflowError, TypeError
"""A step's errors for which the function has better words. Any other may be a signal handler's."""


class DeclinedError(Exception):
    """A script found, before it had any effect, that this call needs the function."""


@dataclass(eq=False, slots=True)
class Value:
    """One that a script is given, a constant, or what a step gives."""

    call: Any = None
    arguments: Sequence[Value] = ()
    blame: tuple[str, Layout | None] | None = None
    """The name and the result that a failure of the step is reported with."""
    cost: float = math.inf
    """Of taking the step in vain, in bytes passed over. It is infinite if that would have an effect."""


def script_of(
    given: Sequence[Value],
    constants: Mapping[Value, Any],
    steps: Sequence[Value],
    wanted: Sequence[Value],
    harmless: int,
) -> Script:
    """It may decline in so many `harmless` steps. Its constants come in the order of their use."""
    used = dict.fromkeys([*(each for step in steps for each in step.arguments), *wanted])
    kept = [each for each in used if each in constants]
    places = {value: place for place, value in enumerate([*given, *kept, *steps])}
    return Script(
        tuple(constants[each] for each in kept),
        tuple(Step(step.call, tuple(places[each] for each in step.arguments)) for step in steps),
        tuple(places[each] for each in wanted),
        partial(fail, harmless, [*(step.blame for step in steps), None]),
    )


def fail(harmless: int, blames: Sequence[Any], number: int, error: BaseException) -> NoReturn:
    blame = blames[number]  # A step that has none may be a check of a number.
    if number < harmless and isinstance(error, _REFUSALS if blame else (*_REFUSALS, ValueError)):
        raise DeclinedError
    if blame and isinstance(error, FAILURES):
        raise named_failure(blame[0], blame[1], error) from error
    raise error
