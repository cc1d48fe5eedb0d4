"""Shortcuts: a call that is like an earlier one skips the function's Python.

When a call recurs, the function runs with a journal open, which notes its allocations, views and launches.
The C extension keeps them as a script, under the layouts, types and options of the call. Whatever else may
sway a function spoils the journal: a look at a matrix's `_storage`, a matrix from elsewhere, a trace, or a
warning. Such a call always runs the function, as all do without the extension.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from functools import partial
from typing import Any, TypeVar, cast

from pmat._native import extension
from pmat._runtime import general
from pmat._runtime.scripting import Scripter, forget_arms
from pmat._runtime.steps import DeclinedError
from pmat._runtime.temporaries import operand_slots

_Function = TypeVar("_Function", bound=Callable[..., Any])

_blind: set[object] = set()


class Manner(IntEnum):
    """How the second argument counts in a call's key."""

    PLAIN = 0
    SUBSCRIPT = 1
    """By the layout of the view that its integers and slices take, and by its arrays."""
    PROTOCOL = 2
    """It is a function of NumPy's, and the caller's module counts too."""
    DRAW = 3
    """The first is a generator, which counts by its `_typ`. Integers count by value, even if it is blind."""
    ELEMENT = 4
    """With those after it, it is a subscript, if there is one for each axis."""
    GATE = 5
    """It is the gate's `apply`. That has plans, so it gets only general scripts."""


_ROLES = {Manner.SUBSCRIPT: {1: general.Role.SIZES}, Manner.GATE: {4: general.Role.OPTIONS}}


def blind(function: _Function) -> _Function:
    """Declare that a function never looks at the values of operands that are numbers or host arrays.

    One shortcut then serves any. Otherwise each number has its own, and a call with a host array has none.
    """
    _blind.add(function)
    return function


def is_blind(function: object) -> bool:
    return function in _blind


def shortcut(
    function: _Function,
    manner: Manner = Manner.PLAIN,
    *,
    op_of: Callable[..., object] | None = None,
    reads: type | None = None,
    reuse: Callable[..., Any] | None = None,
) -> _Function:
    """`function`, with the C extension in front of it. It must have no effect but on matrices.

    It is blind if the op is that `op_of` finds from its positional arguments. With `reads`, it returns what
    it reads of a matrix, as that type. An operator calls `reuse(spare, *operands)` instead if one of those is
    about to be freed.
    """
    if extension is None or type(function) is extension.Shortcut:
        return function

    def is_blind_for(*given: Any) -> bool:
        return is_blind(op_of(*given) if op_of else function)

    is_rehearsed = reads is None and manner != Manner.DRAW
    learn = partial(general.learn, function, is_blind_for, _ROLES.get(manner, {})) if is_rehearsed else None
    made = extension.Shortcut(function, partial(Scripter, is_blind_for, reads), learn, manner, reuse)
    return cast(_Function, blind(made) if is_blind(function) else made)


def reading(kind: type = object, manner: Manner = Manner.PLAIN) -> Callable[[_Function], _Function]:
    """`shortcut`, for a method that returns what it reads, as a `kind`."""
    return partial(shortcut, manner=manner, reads=kind)


def forget() -> None:
    if extension:
        extension.forget_shortcuts()
    forget_arms()
    general.forget()


if extension:
    extension.connect_shortcuts(DeclinedError, operand_slots)
