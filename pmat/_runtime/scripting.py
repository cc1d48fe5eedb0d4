"""The script that a shortcut makes of a journal.

Where the function reads back an integer, the script ends in a *branch*, which has a script for each value
that keeps recurring. For any other, the function runs from its start, so no earlier step may have an effect.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from pmat._ir import dtypes
from pmat._ir.layout import Layout
from pmat._ir.program import Program
from pmat._ir.script import Script
from pmat._native import extension
from pmat._runtime.matrix import Matrix
from pmat._runtime.noting import MOST_REPEATED_BYTES, Journal
from pmat._runtime.steps import Value, script_of

_MOST_ARMS = 4096  # Of all branches.

_arms: deque[tuple[_Branch, int]] = deque()
"""The oldest first."""


def forget_arms() -> None:
    _arms.clear()


class _Branch(dict[int, Script]):
    """For each number that was read, an *arm*: the script that goes on from there."""

    def __init__(self, state: Sequence[object]) -> None:
        self.state = state
        """The settings and the layouts that all its arms take for granted."""

    def add(self, number: int, arm: Script) -> None:
        self[number] = arm
        _arms.append((self, number))
        if len(_arms) > _MOST_ARMS:
            branch, oldest = _arms.popleft()
            branch.pop(oldest, None)


class _Kind(IntEnum):
    CONSTANT = 0
    APART = 1
    """The constant, unless the bytes that the first two matrices span on the host overlap."""
    ITSELF = 2
    """The result is the first matrix."""
    VIEW = 3
    """`call` takes the subscript's offset, if there is one, and the data. `constant` is the layout."""
    LOAD = 4
    """Of one element on the host, as a Python number."""
    STORE = 5
    """Of the number into one element on the host. `call` converts it, unless it has the element's 8 bytes."""
    MOVE = 6
    """Of the second matrix's only element into one element of the first, on the host."""


class _Direct(NamedTuple):
    """Stands for a script that does next to nothing. pmat/_native/direct.h reads its fields by position."""

    kind: _Kind
    call: Callable[..., Any] | None = None
    constant: Any = None


class _Reading(NamedTuple):
    """The place in a journal at which the function read an integer."""

    number: int
    value: Value
    harmless: int
    steps: int
    """How many of each kind had been noted."""
    passed: list[Value]
    """What an arm is given."""
    state: Sequence[object]


class Scripter(Journal):
    """The journal of a call that really runs."""

    def __init__(
        self,
        is_blind: Callable[..., bool],
        reads: type | None,
        arguments: Sequence[Any],
        count: int,
        *given: Any,
    ) -> None:
        super().__init__(is_blind(*arguments), count, *given)
        self._first: Layout | None = getattr(given[count], "_layout", None) if count else None
        self._reads = reads
        self._read: Value | None = None
        self._store: Value | None = None
        """A launch that only puts a value into one element."""
        self._readings: list[_Reading] = []

    def applied(self, plan: Any, target: Matrix, operands: Sequence[Any], arguments: Sequence[Any]) -> None:
        super().applied(plan, target, operands, arguments)
        if plan.out.size == 1 and plan.task.work == Program((plan.out.dtype,), (), plan.out.dtype):
            self._store = self._steps[-1]

    def read(self, name: str, x: Matrix, number: Any, find: Callable[[Any], Any]) -> None:
        """The function got `number` from the data of `x`, as `find` would."""
        if self._read or x._layout.backend.device_id is not None:
            self.spoil()
            return
        value = self._step(find, self._data_of(x), blame=(name, None), cost=x._layout.nbytes)
        if self._reads is None:
            self._branch(number, value)
        else:
            self._read = value if self._reads in (object, type(number)) else self._step(self._reads, value)

    def _branch(self, number: Any, value: Value) -> None:
        # A truth soon has both its arms, a count may be new in every call, and a float nearly always is.
        cost = sum(step.cost for step in self._steps)
        is_cheap = cost <= MOST_REPEATED_BYTES or (type(number) is bool and cost < math.inf)
        if not (isinstance(number, int) and is_cheap):
            self.spoil()
            return
        made = {data: getattr(x, "_layout", None) for x, data in self._data.values()}
        passed = [*dict.fromkeys([*self._given, *made, *(value for _, value in self._computed.values())])]
        state = (*self._settings, *made.values())
        self._readings.append(_Reading(number, value, len(self._harmless), len(self._steps), passed, state))
        self._is_blind = False  # One arm might look at a number that another does not.

    def script_for(self, result: Any, earlier: Script | None) -> tuple[Script | _Direct, bool] | None:
        """The script for this result, with the arms of the `earlier`, and whether it serves any numbers."""
        wanted = self._read or self._rebuilt(None if self._is_spoiled else result)
        is_sound = not self._is_spoiled and self._offset is None and self._arrays <= self._borrowed
        self.spoil()  # A thread that began meanwhile may have kept the context.
        if not is_sound:
            return None
        is_blind = self._is_blind and len(self._read_numbers) == len(self._numbers)
        for value, step in self._converted.items() if is_blind else ():
            del self._constants[value]
            value.call, value.arguments = step.call, step.arguments
            self._harmless.append(value)
        return self._as_direct(wanted) or self._rest(0, wanted, earlier), is_blind

    def _as_direct(self, result: Value) -> _Direct | None:
        steps = [*self._harmless, *self._steps]
        if not steps and result in self._constants:
            return _Direct(_Kind.CONSTANT, constant=self._constants[result])
        if (first := self._first) is None:
            return None
        if not steps:
            return _Direct(_Kind.ITSELF) if result is self._given[self._count] else None
        if result.call is extension.wrap:
            data, layout = result.arguments
            is_view = steps == [data, result] and [*data.arguments[-1:]] == self._given[:1]
            return _Direct(_Kind.VIEW, data.call, self._constants[layout]) if is_view else None
        if first.backend.device_id is not None:
            return None
        if result in self._constants and [step.call for step in steps] == [extension.require_apart]:
            is_pair = {*steps[0].arguments[-2:]} == {*self._given[:2]}
            return _Direct(_Kind.APART, constant=self._constants[result]) if is_pair else None
        return self._on_one_element(first.dtype, steps, result)

    def _on_one_element(self, dtype: dtypes.DType, steps: list[Value], result: Value) -> _Direct | None:
        data, offset = self._given[0], self._given[-1]
        if [*steps[0].arguments] == [offset, data]:  # The subscript's view.
            data, *steps = steps
        if steps == [result] and result.call is extension.item and [*result.arguments] == [data]:
            return _Direct(_Kind.LOAD)
        if steps[1:] != [self._store] or self._constants.get(result, result) is not None:
            return None
        scalar, store = steps
        if scalar.call is extension.require_apart:
            is_move = self._count == 2 and [*store.arguments] == [data, self._given[1]]
            return _Direct(_Kind.MOVE) if is_move and dtype != dtypes.BOOL else None  # Bools are normalised.
        if scalar not in self._converted or len(self._numbers) != 1 or [*store.arguments] != [data, scalar]:
            return None
        [(number, _)] = self._numbers.values()
        is_ready = np.dtype(type(number)) == dtype and dtype.itemsize == 8
        return _Direct(_Kind.STORE, None if is_ready else scalar.call)

    def _rest(self, turn: int, result: Value, earlier: Script | None) -> Script:
        """The script for all that follows so many readings."""
        if turn == len(self._readings):
            return self._part(turn, [result])
        reading = self._readings[turn]
        branch = earlier.constants[-1] if earlier and len(earlier.wanted) > 1 else None
        if earlier is None or branch is None or branch.state != reading.state:
            branch = _Branch(reading.state)
            earlier = self._part(turn, [self._constant(branch), reading.value, *reading.passed])
        known = branch.get(reading.number)
        if (arm := self._rest(turn + 1, result, known)) is not known:
            branch.add(reading.number, arm)
        return earlier

    def _part(self, turn: int, wanted: list[Value]) -> Script:
        """The script from one reading to the next. A branch is its last constant."""
        bounds = [(0, 0), *((each.harmless, each.steps) for each in self._readings), (None, None)]
        of_harmless, of_steps = map(slice, bounds[turn], bounds[turn + 1])
        given = self._readings[turn - 1].passed if turn else self._given
        harmless = self._harmless[of_harmless]
        return script_of(given, self._constants, [*harmless, *self._steps[of_steps]], wanted, len(harmless))
