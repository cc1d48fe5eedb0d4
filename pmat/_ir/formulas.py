"""Integers that note how they were computed, so that what was done for some sizes can serve others.

An op and its planners take formulas as they would take extents and strides. Each comparison becomes a
condition. For any sizes that meet them all, the code would have taken the same way, so its results are the
formulas' values. A use that cannot be noted, such as in a float, a key or a text, raises `TypeError`.
"""

from __future__ import annotations

import numbers
import operator
from array import array
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, NoReturn, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Operation(IntEnum):
    """pmat/_native/worksheets.h has the same. The last four are conditions."""

    ADD = 0
    SUBTRACT = 1
    MULTIPLY = 2
    DIVIDE = 3
    SHIFT = 4
    BIT_LENGTH = 5
    SMALLER = 6
    LARGER = 7
    IS_LESS = 8
    IS_NOT_LESS = 9
    IS_EQUAL = 10
    IS_UNEQUAL = 11


class _Line(NamedTuple):
    operation: Operation
    result: int
    left: int
    right: int


class Worksheet:
    """Its places hold the inputs, and then constants, numbers that were read, and the results of lines."""

    def __init__(self, inputs: Sequence[int]) -> None:
        self._values = [*inputs]
        self._places: dict[int | tuple[Operation, int, int], int] = {}
        self._stages: list[list[_Line]] = [[]]
        """The lines before the first reading, and after each."""
        self._wanted: set[int] = set()
        self.inputs = [Formula(self, place, value) for place, value in enumerate(inputs)]

    def note(self, operation: Operation, left: Any, right: Any, value: int = 0) -> Formula:
        if not self._stages:
            raise TypeError("a formula was used after its worksheet was closed")
        if (line := (operation, self._place(left), self._place(right))) not in self._places:
            self._places[line] = place = 0 if operation >= Operation.IS_LESS else self._added(value)
            self._stages[-1].append(_Line(operation, place, *line[1:]))
        return Formula(self, self._places[line], value)

    def read(self, number: int) -> Formula:
        """Another input, which is known only once a script has got so far."""
        self._stages.append([])
        return Formula(self, self._added(number), number)

    def _added(self, value: int) -> int:
        self._values.append(value)
        return len(self._values) - 1

    def _place(self, number: Any) -> int:
        if type(number) is Formula:
            return number.place
        if (number := operator.index(number)) not in self._places:
            self._places[number] = self._added(number)
        return self._places[number]

    def places(self, wanted: Iterable[Any]) -> bytes:
        """Where a script finds these formulas and integers."""
        self._wanted.update(places := [*map(self._place, wanted)])
        return array("H", places).tobytes()

    def sheet(self) -> bytes:
        """The present values. Raises `OverflowError` if one needs more than 64 bits."""
        return array("q", self._values).tobytes()

    def fixes(self, formula: Formula) -> bool:
        """Whether it has been `fixed`."""
        return (Operation.IS_EQUAL, formula.place, self._places.get(formula.value)) in self._places

    def constants(self) -> list[int]:
        return [each for each in self._places if type(each) is int]

    def close(self) -> list[bytes]:
        """The lines of each stage, without those whose results nothing takes."""
        stages: list[bytes] = []
        while self._stages:
            kept = []
            for line in reversed(self._stages.pop()):
                if line.operation >= Operation.IS_LESS or line.result in self._wanted:
                    self._wanted |= {line.left, line.right}
                    kept.append(line)
            stages.insert(0, array("H", chain(*reversed(kept))).tobytes())
        return stages


def _value(number: Any) -> Any:
    return number.value if type(number) is Formula else number


def _arithmetic(
    operation: Operation, function: Callable[[int, int], int], neutral: int | None, *, reflected: bool = False
) -> Any:
    def method(self: Formula, other: Any) -> Any:
        if type(other) is int and other == neutral:
            return self
        if not isinstance(other, int | numbers.Integral):
            return NotImplemented
        left, right = (other, self) if reflected else (self, other)
        return self.sheet.note(operation, left, right, function(int(_value(left)), int(_value(right))))

    return method


class Formula:
    __slots__ = ("place", "sheet", "value")
    __array_ufunc__ = None
    __class__ = int  # type: ignore[assignment]  # For `isinstance`. C code, which reads the value, is not fooled.

    def __init__(self, sheet: Worksheet, place: int, value: int) -> None:
        self.sheet, self.place, self.value = sheet, place, value

    __add__ = __radd__ = _arithmetic(Operation.ADD, operator.add, 0)
    __sub__ = _arithmetic(Operation.SUBTRACT, operator.sub, 0)
    __rsub__ = _arithmetic(Operation.SUBTRACT, operator.sub, None, reflected=True)
    __mul__ = __rmul__ = _arithmetic(Operation.MULTIPLY, operator.mul, 1)
    __floordiv__ = _arithmetic(Operation.DIVIDE, operator.floordiv, 1)
    __rfloordiv__ = _arithmetic(Operation.DIVIDE, operator.floordiv, None, reflected=True)
    __rlshift__ = _arithmetic(Operation.SHIFT, operator.lshift, None, reflected=True)

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other

    def __rmod__(self, other: Any) -> Any:
        return other - other // self * self

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def bit_length(self) -> Formula:
        return self.sheet.note(Operation.BIT_LENGTH, self, 0, self.value.bit_length())

    def _noted(self, holds: object, if_so: Operation, if_not: Operation, left: Any, right: Any) -> bool:
        """A number beyond 64 bits, such as infinity, compares in one way with any value that fits in them."""
        if any(type(each) is not Formula and (each < -(2**63) or each >= 2**63) for each in (left, right)):
            self.sheet.note(Operation.IS_EQUAL, self, self)  # It fails if that does not.
        else:
            self.sheet.note(if_so if holds else if_not, left, right)
        return bool(holds)

    def _is_less(self, left: Any, right: Any) -> bool:
        holds = _value(left) < _value(right)
        return self._noted(holds, Operation.IS_LESS, Operation.IS_NOT_LESS, left, right)

    def __lt__(self, other: Any) -> bool:
        return self._is_less(self, other)

    def __gt__(self, other: Any) -> bool:
        return self._is_less(other, self)

    def __le__(self, other: Any) -> bool:
        return not self > other

    def __ge__(self, other: Any) -> bool:
        return not self < other

    def __eq__(self, other: Any) -> bool:
        if not isinstance(other, numbers.Number):
            return self._refuse() if hasattr(other, "__array__") else False
        return self._noted(self.value == _value(other), Operation.IS_EQUAL, Operation.IS_UNEQUAL, self, other)

    def __bool__(self) -> bool:
        return self != 0

    def _refuse(self, *_: object) -> NoReturn:
        raise _NoValueError("a formula has no fixed value")

    __repr__ = __str__ = __format__ = __hash__ = _refuse


class _NoValueError(TypeError):
    pass


def unless_formulas(cached: _Function) -> _Function:
    """Goes above an `lru_cache` that may be given sizes. A call with formulas then passes the cache by."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return cached(*arguments, **keywords)
        except _NoValueError:
            return cached.__wrapped__(*arguments, **keywords)  # type: ignore[attr-defined]

    return cast(_Function, call)


def _extreme(operation: Operation, function: Callable[[int, int], int], first: Any, second: Any) -> Any:
    formula, value = first if type(first) is Formula else second, function(_value(first), _value(second))
    return formula.sheet.note(operation, first, second, value) if type(formula) is Formula else value


smaller: Callable[[int, int], int] = partial(_extreme, Operation.SMALLER, min)
larger: Callable[[int, int], int] = partial(_extreme, Operation.LARGER, max)
"""`min` and `max` make a condition of which it is, and so need a script for each outcome. These do not."""


def sliced(extent: int, start: int | None, stop: int | None, step: int | None) -> tuple[int, int, int]:
    """The start, the length and the step of `range(extent)[start:stop:step]`."""
    step = 1 if step is None else step
    least, most = (0, extent) if step > 0 else (-1, extent - 1)

    def within(bound: int | None, usual: int) -> int:
        if bound is None:
            return usual
        return larger(bound + extent, least) if bound < 0 else smaller(bound, most)

    if step > 0:
        return (first := within(start, least)), larger(-((first - within(stop, most)) // step), 0), step
    return (first := within(start, most)), larger(-((within(stop, least) - first) // -step), 0), step


def as_int(number: Any) -> int:
    """`int`, which leaves a formula as it is."""
    return number if type(number) is Formula else int(number)  # type: ignore[return-value]


def fixed(number: Any) -> Any:
    """A formula's value, which becomes a condition. Anything else stays as it is."""
    return number.value if type(number) is Formula and number == number.value else number


def settled(size: Any) -> Any:
    """`fixed`, for the sizes that code treats as special cases."""
    return fixed(size) if type(size) is Formula and abs(size.value) <= 1 else size


class Later:
    """A call to be made once the formulas in its arguments, which may be nested tuples, have values."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self.function, self.arguments = function, arguments


class Template(NamedTuple):
    """A step of pmat/_native/worksheets.h, which acts as its model would if that had these numbers."""

    step: Callable[..., Any]
    model: Any
    numbers: Sequence[Any]
