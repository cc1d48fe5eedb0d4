"""Pairs of steps that an interrupt cannot come between."""

import operator
from collections.abc import Callable
from typing import Any, TypeVar

_T = TypeVar("_T")


def bracketed(enter: Callable[[], object], work: Callable[[], _T], leave: Callable[[], object]) -> _T:
    """As a `with` block. C takes the steps, so an exception lands before all, after all, or inside `work`."""
    steps = iter((enter, work, leave))
    try:
        results: list[Any] = [*map(operator.call, steps)]
    finally:
        if operator.length_hint(steps) == 1:
            leave()
    result: _T = results[1]
    return result
