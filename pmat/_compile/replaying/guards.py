"""Guards: all that a trace depended on, as a list of values to fetch and test.

Each guard's value goes in the next register, from which later guards may fetch. So guards follow paths from
the call, and need not hold what lies along them. The first register has the function, arguments and keywords.
pmat/_native/guards.h is the twin of `registers_of`.
"""

import numbers
from collections.abc import Sequence
from enum import IntEnum
from types import EllipsisType, NoneType
from typing import Any, NamedTuple

import numpy as np

from pmat._runtime.matrix import Matrix

MISSING: Any = object()

_ATOMS = (NoneType, str, bytes, numbers.Number, np.generic, np.dtype, range, EllipsisType)


class Fetch(IntEnum):
    ITEM = 0
    ATTRIBUTE = 1
    CALL = 2
    """The guard's `name` is a function of the holder."""


class Test(IntEnum):
    SAME = 0
    """It is the expected object, or an atom that acts alike."""
    REFERENT = 1
    """It is what the expected weak reference refers to."""
    FORM = 2
    """It has the expected type and, unless that is None, length or keys."""
    MATRIX = 3
    """It is a `PMAT`, of no subclass, with the expected layout."""
    AGAIN = 4
    """It is the object in the expected register."""


class Place(NamedTuple):
    holder: Any
    """A register's number, or else the object itself."""
    fetch: Fetch
    name: Any
    label: str
    """What a warning calls it."""

    def item(self, register: int, key: Any) -> "Place":
        return Place(register, Fetch.ITEM, key, f"{self.label}[{key!r}]")

    def attribute(self, register: int, name: str) -> "Place":
        return Place(register, Fetch.ATTRIBUTE, name, f"{self.label}.{name}")

    def outcome(self, register: int, function: Any) -> "Place":
        return Place(register, Fetch.CALL, function, self.label)

    def read(self, registers: Sequence[Any]) -> Any:
        holder = registers[self.holder] if type(self.holder) is int else self.holder
        if self.fetch is Fetch.CALL:
            return self.name(holder)
        try:
            if self.fetch is Fetch.ATTRIBUTE:
                return getattr(holder, self.name)
            return dict.get(holder, self.name, MISSING) if isinstance(holder, dict) else holder[self.name]
        except (AttributeError, LookupError, ValueError):  # The last is an empty cell's.
            return MISSING


class Guard(NamedTuple):
    place: Place
    test: Test
    expected: Any

    def passes(self, value: Any, registers: Sequence[Any]) -> bool:
        expected = self.expected
        if self.test is Test.SAME:
            return is_same(value, expected)
        if self.test is Test.REFERENT:
            return value is not None and value is expected()
        if self.test is Test.MATRIX:
            return type(value) is Matrix._facade and value._layout is expected
        if self.test is Test.AGAIN:
            return value is registers[expected]
        return type(value) is expected[0] and (expected[1] is None or is_same(contents(value), expected[1]))


def contents(container: Any) -> Any:
    """What `Test.FORM` compares."""
    return tuple(dict.keys(container)) if isinstance(container, dict) else len(container)


def is_atom(value: object) -> bool:
    """Whether it cannot change, and has no identity that matters."""
    if type(value) is slice:
        return is_atom((value.start, value.stop, value.step))
    if type(value) is tuple or type(value) is frozenset:
        return all(map(is_atom, value))
    return isinstance(value, _ATOMS) and not isinstance(value, np.void)


def is_same(value: Any, expected: Any) -> bool:
    """1, 1.0 and True differ, as do 0.0 and -0.0. NaN is the same as NaN."""
    if value is expected or type(value) is not type(expected):
        return value is expected
    if type(value) is tuple:
        return len(value) == len(expected) and all(map(is_same, value, expected))
    if not (is_atom(value) and is_atom(expected)):
        return False
    if isinstance(value, float | complex | np.inexact):
        return np.array(value).tobytes() == np.array(expected).tobytes()
    return bool(value == expected) and (isinstance(value, int | str | bytes) or repr(value) == repr(expected))


def registers_of(guards: Sequence[Guard], call: tuple[Any, ...]) -> list[Any]:
    """They end before the first guard that fails, so there are more than guards only if all pass."""
    registers = [call]
    for guard in guards:
        if not guard.passes(value := guard.place.read(registers), registers):
            break
        registers.append(value)
    return registers


def first_failure(guards: Sequence[Guard], call: tuple[Any, ...]) -> Guard | None:
    passed = len(registers_of(guards, call)) - 1
    return guards[passed] if passed < len(guards) else None


class Survey:
    """Guards that are being gathered, with the registers that they have in the call at hand."""

    def __init__(self, call: tuple[Any, ...]) -> None:
        self.guards: list[Guard] = []
        self.registers: list[Any] = [call]

    def add(self, place: Place, value: Any, test: Test, expected: Any) -> int:
        """Returns the value's register."""
        self.guards.append(Guard(place, test, expected))
        self.registers.append(value)
        return len(self.guards)

    def add_form(self, place: Place, value: Any, *, is_whole: bool = False) -> int:
        return self.add(place, value, Test.FORM, (type(value), contents(value) if is_whole else None))

    def add_same(self, place: Place) -> None:
        value = place.read(self.registers)
        self.add(place, value, Test.SAME, value)

    def copy(self) -> "Survey":
        twin = Survey(())
        twin.guards, twin.registers = [*self.guards], [*self.registers]
        return twin
