"""The journal of one call, and the script that a shortcut makes of it.

Where the function reads back an integer, the script ends in a *branch*, which has a script for each value
that keeps recurring. For any other, the function runs from its start, so no earlier step may have an effect.
"""

from __future__ import annotations

import inspect
import math
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple, NoReturn

import numpy as np

from pmat._ir import dtypes
from pmat._ir.failures import FAILURES, named_failure
from pmat._ir.layout import Layout
from pmat._ir.program import Program
from pmat._ir.script import Script, Step
from pmat._ir.task import Task
from pmat._native import extension
from pmat._process import journal
from pmat._runtime.matrix import Matrix, allocator

_MOST_STEPS = 128
_MOST_HELD_BYTES = 256 << 10  # A script frees its temporaries only when it ends.
MOST_REPEATED_BYTES = 256 << 10  # To pass over so many takes as long as the Python that a branch saves.
_MOST_COPIED_BYTES = 512  # Of an array that a script keeps.
_PASSES_OF_A_SORT = 16  # Or of anything else that is no map and no reduction.
_MOST_ARMS = 4096  # Of all branches.
_REFUSALS = MemoryError, OverflowError, TypeError, ValueError
"""A step's errors for which the function has better words. Any other may be a signal handler's."""
_IMMUTABLE = (type(None), type(NotImplemented), int, np.dtype)

_arms: deque[tuple[_Branch, int]] = deque()
"""The oldest first."""


def forget_arms() -> None:
    _arms.clear()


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
    LAUNCH = 7
    """Of `call` into a new matrix, as `constant` says. It alone depends on the settings."""


class _Launch(NamedTuple):
    """pmat/_native/direct.h reads its fields by position."""

    allocate: Callable[[], Any]
    layout: Layout
    places: bytes
    """Of the operands among the matrices. The place after those is the scalar's."""
    convert: Callable[[Any], Any] | None
    """Makes the scalar of the number."""
    scalar: Any
    fail: Callable[[int, BaseException], NoReturn]
    """Its steps are the conversion, the allocation and the launch."""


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


class Journal:
    is_rehearsal = False

    def __init__(
        self,
        is_blind: Callable[..., bool],
        reads: type | None,
        arguments: tuple[Any, ...],
        count: int,
        *given: Any,
    ) -> None:
        """`given` is the data of `count` matrices or arrays, those, the numbers, and an offset or None."""
        matrices, numbers = given[count : 2 * count], given[2 * count : -1]
        self._given = [Value() for _ in given]
        self._count = count
        self._first: Layout | None = getattr(matrices[0], "_layout", None) if matrices else None
        self._data = {id(x): (x, value) for x, value in zip(matrices, self._given, strict=False)}
        self._objects = {id(x): value for x, value in zip(matrices, self._given[count:], strict=False)}
        self._numbers = {
            id(n): (n, value) for n, value in zip(numbers, self._given[2 * count :], strict=False)
        }
        self._is_blind = len(self._numbers) == len(numbers) and is_blind(*arguments)
        self._arrays = {self._data[id(x)][1] for x in matrices if not isinstance(x, Matrix)}
        self._offset: int | None = given[-1]
        self._reads = reads
        self._read: Value | None = None
        self._store: Value | None = None
        """A launch that only puts a value into one element."""
        self._constants: dict[Value, Any] = {}
        self._converted: dict[Value, tuple[Callable[[Any], Any], Value]] = {}
        """For a constant that comes from one of the numbers, the converter and that number."""
        self._computed: dict[int, tuple[Any, Value]] = {}
        """By identity, the scalars that come from `journal.computed`."""
        self._read_numbers: set[Value] = set()
        """The numbers that a step takes."""
        self._harmless: list[Value] = []
        """The steps that have no effect and need only what is given. They come first, and may decline."""
        self._steps: list[Value] = []
        self._borrowed: set[Value] = set()
        """The caller's own arrays, and views of them. They may be read, but no result may be made of them."""
        self._own: set[Value] = set()
        """What the script allocates, and views of that."""
        self._readings: list[_Reading] = []
        self._settings: list[object] = []
        self._held_bytes = 0
        self._has_replayed = False
        self._is_spoiled = bool(self._arrays) and not is_blind(*arguments)

    def spoil(self) -> None:
        self._is_spoiled = True
        self._data.clear()
        if journal.current() is self:  # The rest of the function may take shortcuts of its own.
            journal.variable.set(None)

    def depends_on(self, table: dict[Any, Any], key: object) -> None:
        if not isinstance(value := table.get(key), Hashable):
            self.spoil()
        elif (setting := (id(table), key, value)) not in self._settings:
            self._check(extension.require_same, [table, key, value])
            self._settings.append(setting)

    def allocated(self, name: str, x: Matrix) -> None:
        allocate = self._constant(allocator(name, x._layout))
        self._own.add(data := self._step(extension.counted, allocate, blame=(name, x._layout), cost=0))
        self._made(x, data, is_new=True)

    def adopted(self, array: dtypes.HostArray, x: Matrix) -> None:
        layout = x._layout
        is_small = layout.nbytes <= _MOST_COPIED_BYTES and layout.is_dense("C") and layout.writeable
        if is_small and not self._arrays:  # Then the function made it from what the key holds.
            self._own.add(data := self._step(array.copy().copy, cost=0))
            self._is_blind = False
        else:
            self._borrowed.add(data := self._data_of(array))
        self._made(x, data)

    def viewed(self, source: Matrix, x: Matrix, byte_offset: int) -> None:
        data, layout = self._data_of(source), x._layout
        if self._offset is None:
            value = Value(layout.backend.viewer(layout, byte_offset), [data])
        else:
            if data is not self._given[0] or byte_offset != self._offset or not layout.size:
                self.spoil()
            value, self._offset = Value(layout.backend.sliding_viewer(layout), [self._given[-1], data]), None
        value.cost = 0
        (self._harmless if self._is_given(data) else self._steps).append(value)
        for kind in (self._borrowed, self._own):
            if data in kind:
                kind.add(value)
        self._made(x, value)

    def applied(self, plan: Any, target: Matrix, operands: Sequence[Any], arguments: Sequence[Any]) -> None:
        values = [
            self._data_of(each) if isinstance(each, Matrix) else self._scalar(each, argument)
            for each, argument in zip(operands, arguments, strict=True)
        ]
        for position, convert in plan.conversions:
            if values[position] in self._constants and (number := self._numbers.get(id(operands[position]))):
                self._converted[values[position]] = convert, number[1]
                self._read_numbers.add(number[1])
        out = self._data_of(target)
        for position, layout, may_coincide in plan.reads:
            self._require_apart(values[position], layout, out, plan.out, may_coincide)
        self._launch(plan.task, [out, *values], (plan.task.name, plan.out))
        if _only_stores(plan.task):
            self._store = self._steps[-1]

    def computed(self, function: Callable[..., Any], arguments: Sequence[Any], result: Any) -> None:
        values = [self._varying(each) for each in arguments]
        if any(values):
            pairs = zip(values, arguments, strict=True)
            self._harmless.append(value := Value(function, [v or self._constant(x) for v, x in pairs]))
            if isinstance(result, np.number):
                self._computed[id(result)] = result, value

    def _varying(self, x: Any) -> Value | None:
        if isinstance(x, Matrix):
            if (value := self._objects.get(id(x))) is None:
                self.spoil()
            return value
        if id(x) in self._numbers:
            self._read_numbers.add(self._numbers[id(x)][1])
        return (self._computed.get(id(x)) or self._numbers.get(id(x)) or (x, None))[1]

    def _scalar(self, operand: Any, converted: Any) -> Value:
        return self._computed[id(operand)][1] if id(operand) in self._computed else self._constant(converted)

    def drew(self, state: dtypes.HostArray, draw: Callable[..., Any]) -> None:
        """The last launch began with a key and a position. `draw(launch, state, ...)` finds them anew."""
        if (data := self._data_of(state)) in self._borrowed:
            self.spoil()
        self._borrowed.add(data)
        step = self._steps[-1]
        out, _, _, _, *parameters = step.arguments
        step.call, step.arguments = partial(draw, step.call), [data, out, *parameters]
        step.cost = math.inf

    def found_apart(self, source: Matrix, target: Matrix) -> None:
        data, out = self._data_of(source), self._data_of(target)
        self._require_apart(data, source._layout, out, target._layout, False)

    def _require_apart(
        self, data: Value, layout: Layout, out: Value, of_out: Layout, may_coincide: bool
    ) -> None:
        """What a script allocates lies as it did in this call, so only what it is given can overlap anew."""
        if self._has_replayed and self._is_given(out):  # A replay's result may be a view of that.
            self.spoil()
        elif self._is_given(data) and self._is_given(out) and not (may_coincide and data is out):
            self._check(extension.require_apart, [layout, of_out, may_coincide], data, out)

    def _check(self, call: Any, constants: Sequence[Any], *others: Value) -> None:
        self._harmless.append(Value(call, [*map(self._constant, constants), *others]))

    def launched(self, name: str, result: Layout | None, task: Task, operands: Sequence[Any]) -> None:
        values = [self._data_of(x) if isinstance(x, Matrix) else self._constant(x) for x in operands]
        self._launch(task, values, (name, result))

    def _launch(self, task: Task, values: list[Value], blame: tuple[str, Layout | None]) -> None:
        self._step(task.launch, *values, blame=blame, cost=self._cost(task, values, max))

    def _cost(self, task: Task, values: list[Value], of_all: Callable[[Iterable[int]], int]) -> float:
        if not (task.is_check or self._own.issuperset([values[0], *values[len(values) - task.results :]])):
            return math.inf
        cost = of_all(each.nbytes for each in (task.out, *task.operands) if isinstance(each, Layout))
        return cost * (1 if task.work or task.is_check else _PASSES_OF_A_SORT)

    def replayed(
        self, run: Callable[..., Any], matrices: Sequence[Matrix], results: Sequence[Matrix]
    ) -> None:
        """`run` takes the data of the matrices, and gives that of the results. It writes only those."""
        cost = _PASSES_OF_A_SORT * max(x._layout.nbytes for x in (*matrices, *results))
        has_target = any(x is result for x in matrices for result in results)
        data = self._step(run, *map(self._data_of, matrices), cost=math.inf if has_target else cost)
        if self._borrowed:
            self.spoil()
        for place, x in enumerate(results):
            if id(x) not in self._data:
                self._made(x, self._step(itemgetter(place), data, cost=0), is_new=True)
        self._has_replayed = True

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
        for value, (convert, number) in self._converted.items() if is_blind else ():
            del self._constants[value]
            value.call, value.arguments = (
                inspect.unwrap(convert),
                [number],
            )  # If it overflows, the script declines.
            self._harmless.append(value)
        return self._as_direct(wanted) or self._rest(0, wanted, earlier), is_blind

    def _as_direct(self, result: Value) -> _Direct | None:
        steps = [*self._harmless, *self._steps]
        if not steps and result in self._constants:
            return _Direct(_Kind.CONSTANT, constant=self._constants[result])
        if result.call is extension.wrap and (launch := self._as_one_launch(steps, result)):
            return launch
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

    def _as_one_launch(self, steps: list[Value], result: Value) -> _Direct | None:
        (out, layout), given = result.arguments, self._given[: self._count]
        if out.call is not extension.counted or steps[-3:-2] != [out] or self._readings:
            return None
        launch, operands = steps[-2], steps[-2].arguments[1:]
        scalar, *others = [each for each in operands if each not in given] or [self._constant(None)]
        is_converted = steps[:-3] == [scalar] and scalar in self._converted and len(self._numbers) == 1
        is_constant = not steps[:-3] and scalar in self._constants
        if [*launch.arguments[:1]] != [out] or others or not (is_converted or is_constant):
            return None
        parts = _Launch(
            self._constants[out.arguments[0]],
            self._constants[layout],
            bytes([*given, scalar].index(each) for each in operands),
            scalar.call,
            self._constants.get(scalar),
            partial(_fail, 1, [None, out.blame, launch.blame]),
        )
        return _Direct(_Kind.LAUNCH, launch.call, parts)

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
        steps = [*harmless, *self._steps[of_steps]]
        used = dict.fromkeys([*(each for step in steps for each in step.arguments), *wanted])
        constants = [each for each in used if each in self._constants]
        places = {value: place for place, value in enumerate([*given, *constants, *steps])}
        return Script(
            tuple(self._constants[each] for each in constants),
            tuple(Step(step.call, tuple(places[each] for each in step.arguments)) for step in steps),
            tuple(places[each] for each in wanted),
            partial(_fail, len(harmless), [*(step.blame for step in steps), None]),
        )

    def _rebuilt(self, result: Any) -> Value:
        if isinstance(result, Matrix):
            if id(result) not in self._objects:
                if self._data_of(result) in self._borrowed:
                    self.spoil()
                layout = self._constant(result._layout)
                self._objects[id(result)] = self._step(extension.wrap, self._data_of(result), layout)
            return self._objects[id(result)]
        if isinstance(result, _IMMUTABLE) or (type(result) is tuple and {*map(type, result)} <= {int}):
            return self._constant(result)
        if not isinstance(result, tuple | list):
            self.spoil()
            return Value()
        items = self._step(extension.pack, *map(self._rebuilt, result))
        return items if type(result) is tuple else self._step(getattr(result, "_make", type(result)), items)

    def _is_given(self, data: Value) -> bool:
        return data in self._given or data in self._harmless

    def _data_of(self, x: object) -> Value:
        if id(x) not in self._data:
            self.spoil()
            return Value()
        return self._data[id(x)][1]

    def _made(self, x: Matrix, data: Value, *, is_new: bool = False) -> None:
        if is_new and self._held_bytes > _MOST_HELD_BYTES:
            self.spoil()
        self._held_bytes += is_new * x._layout.nbytes
        if not self._is_spoiled:
            self._data[id(x)] = x, data

    def _constant(self, constant: Any) -> Value:
        self._constants[value := Value()] = constant
        return value

    def _step(self, call: Any, *arguments: Value, **details: Any) -> Value:
        self._steps.append(value := Value(call, arguments, **details))
        return value

    def __bool__(self) -> bool:
        """Whether there is any point in noting more."""
        if len(self._harmless) + len(self._steps) > _MOST_STEPS:
            self.spoil()
        return not self._is_spoiled


def _only_stores(task: Task) -> bool:
    return task.out.size == 1 and task.work == Program((task.out.dtype,), (), task.out.dtype)


def _fail(harmless: int, blames: list[Any], number: int, error: BaseException) -> NoReturn:
    if number < harmless and isinstance(error, _REFUSALS):
        raise DeclinedError
    if (blame := blames[number]) and isinstance(error, FAILURES):
        raise named_failure(blame[0], blame[1], error) from error
    raise error
