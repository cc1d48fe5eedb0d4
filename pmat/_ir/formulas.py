"""Integers that note how they were computed, so that what was planned for some sizes can serve others.

A planner takes formulas as it would take extents and strides. Each comparison becomes a condition. For any
sizes that meet them all, the planner would have taken the same way, so its results are the formulas' values.
A use that cannot be noted, such as in a float, an index or a text, raises `TypeError`.
"""

from __future__ import annotations

import math
import numbers
import operator
from array import array
from collections.abc import Callable, Sequence
from enum import IntEnum
from itertools import chain
from typing import Any, NoReturn


class Operation(IntEnum):
    """pmat/_native/general.h has the same. The last four are conditions."""

    CONSTANT = 0
    ADD = 1
    SUBTRACT = 2
    MULTIPLY = 3
    DIVIDE = 4
    SHIFT = 5
    BIT_LENGTH = 6
    IS_LESS = 7
    IS_NOT_LESS = 8
    IS_EQUAL = 9
    IS_UNEQUAL = 10


class Worksheet:
    """Its places hold the inputs, and then a number for each line: an operation on two earlier places."""

    def __init__(self, inputs: Sequence[int]) -> None:
        self._places: dict[tuple[Operation, int, int], int] = {}
        self.inputs = [Formula(self, place, value) for place, value in enumerate(inputs)]

    def note(self, operation: Operation, left: Any, right: Any) -> int:
        return self._line(operation, self._place(left), self._place(right))

    def _place(self, number: Any) -> int:
        if type(number) is Formula:
            return number.place
        return self._line(Operation.CONSTANT, operator.index(number), 0)

    def _line(self, *line: Any) -> int:
        return self._places.setdefault(line, len(self.inputs) + len(self._places))

    def lines(self) -> bytes:
        """Raises `OverflowError` if a constant needs more than 64 bits."""
        return array("q", chain(*self._places)).tobytes()


def _value(number: Any) -> Any:
    return number.value if type(number) is Formula else number


def _arithmetic(operation: Operation, function: Callable[[int, int], int], *, reflected: bool = False) -> Any:
    def method(self: Formula, other: Any) -> Formula:
        left, right = (other, self) if reflected else (self, other)
        place = self.sheet.note(operation, left, right)
        return Formula(self.sheet, place, function(int(_value(left)), int(_value(right))))

    return method


class Formula:
    __slots__ = ("_hash", "place", "sheet", "value")
    __array_ufunc__ = None

    def __init__(self, sheet: Worksheet, place: int, value: int) -> None:
        self.sheet, self.place, self.value = sheet, place, value
        self._hash: int | None = None

    __add__ = __radd__ = _arithmetic(Operation.ADD, operator.add)
    __sub__ = _arithmetic(Operation.SUBTRACT, operator.sub)
    __rsub__ = _arithmetic(Operation.SUBTRACT, operator.sub, reflected=True)
    __mul__ = __rmul__ = _arithmetic(Operation.MULTIPLY, operator.mul)
    __floordiv__ = _arithmetic(Operation.DIVIDE, operator.floordiv)
    __rfloordiv__ = _arithmetic(Operation.DIVIDE, operator.floordiv, reflected=True)
    __rlshift__ = _arithmetic(Operation.SHIFT, operator.lshift, reflected=True)

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other

    def __rmod__(self, other: Any) -> Any:
        return other - other // self * self

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def bit_length(self) -> Formula:
        return Formula(self.sheet, self.sheet.note(Operation.BIT_LENGTH, self, 0), self.value.bit_length())

    def _is_less(self, left: Any, right: Any) -> bool:
        holds = bool(_value(left) < _value(right))
        if math.inf not in (_value(left), _value(right)):
            self.sheet.note(Operation.IS_LESS if holds else Operation.IS_NOT_LESS, left, right)
        return holds

    def __lt__(self, other: Any) -> bool:
        return self._is_less(self, other)

    def __gt__(self, other: Any) -> bool:
        return self._is_less(other, self)

    def __le__(self, other: Any) -> bool:
        return not self > other

    def __ge__(self, other: Any) -> bool:
        return not self < other

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Formula | numbers.Number) or _value(other) == math.inf:
            return False
        holds = bool(self.value == _value(other))
        self.sheet.note(Operation.IS_EQUAL if holds else Operation.IS_UNEQUAL, self, other)
        return holds

    def __bool__(self) -> bool:
        return self != 0

    def __hash__(self) -> int:
        """No cache may take it for its value. So planners may look a size up only among 0 and 1."""
        if self._hash is None:  # Only once, since a weak table hashes again as Python shuts down.
            self._hash = hash((id(self.sheet), self.place)) if abs(self) > 1 else self._refuse()
        return self._hash

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError("a formula has no fixed value")

    __str__ = __format__ = _refuse


class Later:
    """A call to be made once the formulas in its arguments, which may be nested tuples, have values."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.function, self.arguments = function, arguments
