"""Whether a thread or task is in reproducible mode. Every plan is found, and prepared, under one mode."""

from collections.abc import Callable
from contextvars import ContextVar, copy_context
from functools import cache, partial
from typing import Any, TypeVar

from pmat._process import environment
from pmat.errors import BackendError

_T = TypeVar("_T")

chosen: ContextVar[bool | None] = ContextVar("pmat_reproducible", default=None)
"""None leaves it to the environment. That is read only once, so this value alone can key a cache."""

_by_default = cache(environment.reproducible_enabled)


def is_on() -> bool:
    return _by_default() if (choice := chosen.get()) is None else choice


def run_as(on: bool, function: Callable[..., _T], *arguments: Any) -> _T:
    context = copy_context()
    context.run(chosen.set, on)
    return context.run(function, *arguments)


def in_this_mode(function: Callable[..., _T]) -> Callable[..., _T]:
    """For work that is put off until the present `with reproducible()` block may have ended."""
    return function if (on := chosen.get()) is None else partial(run_as, on, function)


def refusal(cause: str, name: str = "") -> BackendError:
    """A backend gives no name, since the gate adds the op's."""
    return BackendError(
        f"{name}{': ' * bool(name)}reproducible mode cannot promise its bits, because {cause}; "
        "to go without, call it inside `with pmat.reproducible(False):`"
    )
